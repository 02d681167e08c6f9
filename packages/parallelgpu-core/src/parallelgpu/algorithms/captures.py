"""Teaches loops to capture this package's objects."""

from ..data.registry import Registry
from . import totals  # noqa: F401  # importing it enters its rule in the table
from .buffers import Buffer, capture_buffer
from .random import Random, refuse_capture
from .sweeps import Constant, Scratch, capture_constant, capture_scratch


def register_algorithms(registry: Registry) -> None:
    registry.register_capturer(Buffer, capture_buffer)
    registry.register_capturer(Constant, capture_constant)
    registry.register_capturer(Random, refuse_capture)
    registry.register_capturer(Scratch, capture_scratch)
