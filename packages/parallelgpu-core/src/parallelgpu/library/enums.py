"""Enums. A member is a constant, and a variable that holds one of several is a Union."""

import enum
from typing import Any

import numpy as np

from ..frontend.compiler import Compiler
from ..frontend.rules import implements, lowers
from ..frontend.values import Static, Val
from .primitives import fail_like


def plain_value(c: Compiler, value: Val, other: Val) -> Val:
    """A member that is also an int, a float or a str, as it takes part in an operation with `other`."""
    if not (
        isinstance(value, Static) and isinstance(value.object, enum.Enum) and isinstance(value.object, int | float)
    ):
        return value
    is_strong = issubclass(other.python_type, np.generic | np.ndarray)  # to NumPy, only an exact int or float is weak
    return c.constant(np.array(value.object.value)[()] if is_strong else value.object.value)


@implements((enum.EnumType, "__call__"))
def _member_with(cls: Any, value: Any) -> Any:
    for member in cls:
        if value is member if isinstance(value, enum.Enum) else value == member.value:
            return member
    if issubclass(cls, enum.Flag):
        raise ValueError(f"a parallel loop makes only the named members of {cls.__name__}, and {value} is none")
    fail_like(cls, value)


@lowers((enum.EnumType, "__iter__"))
def _members(c: Compiler, cls: Static) -> Val:
    return c.constant(tuple(cls.object))
