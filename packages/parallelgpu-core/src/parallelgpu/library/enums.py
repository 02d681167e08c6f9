"""Enums. A member is a constant, and a variable that holds one of several is a Union."""

import enum
from typing import Any

import numpy as np

from ..frontend.compiler import Compiler
from ..frontend.rules import implements, intrinsic, lowers
from ..frontend.values import Static, Val
from .primitives import fail_like
from .special_methods import is_in_python


def plain_value(c: Compiler, value: Val, other: Val, method: str) -> Val:
    """A member that is also an int or a float, as it takes part in an operation with `other`."""
    member = value.object if isinstance(value, Static) else None
    if not (isinstance(member, enum.Enum) and isinstance(member, int | float)):
        return value
    if is_in_python(type(member), method) and getattr(type(member), method).__module__ != "enum":
        return value
    is_strong = issubclass(other.python_type, np.generic | np.ndarray)  # to NumPy, only an exact int or float is weak
    return c.constant(np.array(member.real)[()] if is_strong else member.real)


@intrinsic
def _named_members(c: Compiler, cls: Static) -> Val:
    return c.constant(tuple(cls.object.__members__.values()))


@implements((enum.EnumType, "__call__"))
def _member_with(cls: Any, value: Any) -> Any:
    for member in _named_members(cls):
        if value is member if isinstance(value, enum.Enum) else value == member.value:
            return member
    if issubclass(cls, enum.Flag):
        raise ValueError(f"a parallel loop makes only the named members of {cls.__name__}, and {value} is none")
    if (member := cls._missing_(value)) is None:
        fail_like(cls, value)
    return member


@lowers((enum.EnumType, "__iter__"))
def _members(c: Compiler, cls: Static) -> Val:
    return c.constant(tuple(cls.object))
