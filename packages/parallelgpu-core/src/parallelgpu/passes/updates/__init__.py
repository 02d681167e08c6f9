"""A statement that updates an element from its own value is indivisible, wherever iterations may share the element."""

from .atomics import make_indivisible, run_in_order
from .verdicts import Updates

__all__ = ["Updates", "make_indivisible", "run_in_order"]
