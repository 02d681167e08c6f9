"""Enums. A member is a constant, and a variable that holds one of several is a Union, or else `Flags`."""

import enum
from collections.abc import Iterator
from functools import partial
from typing import Any

import numpy as np

from ..data.composites import Made, take_apart
from ..data.heap import Heap
from ..data.packing import Packing
from ..frontend.compiler import Compiler
from ..frontend.failures import Reader, constant_of
from ..frontend.rules import implements, intrinsic, lowers
from ..frontend.values import Static, Val, value_class
from .primitives import fail_like
from .special_methods import is_in_python


@value_class
class Flags(Val):
    """An `IntFlag` whose bits vary, and need not be those of a named member."""

    cls: Any
    value: Val

    @property
    def python_type(self) -> Any:
        return self.cls

    def attribute(self, c: Compiler, name: str) -> Val | None:
        return self.value if name in ("value", "_value_") else None

    def to_python(self, read: Reader) -> Any:
        return self.cls(self.value.to_python(read))


class _MadeFlags(Made):
    def assemble(self, heap: Heap, parts: tuple[Any, ...]) -> Val:
        return Flags(self.cls, *parts)

    def make(self, packing: Packing, parts: Iterator[tuple[Any, ...]]) -> list[Any]:
        return [self.cls(value) for (value,) in parts]


@take_apart.register
def _(value: Flags, heap: Heap) -> tuple[Made, tuple[Val, ...]]:
    return _MadeFlags(value.cls, ("value",)), (value.value,)


def _of_value(function: Any, flags: Any) -> Any:
    return function(flags.value)


_AS_INT: dict[str, Any] = {"__int__": int, "__index__": int, "__float__": float, "__bool__": bool}
for _name, _function in (_AS_INT | {"bit_count": int.bit_count, "bit_length": int.bit_length}).items():
    implements((enum.IntFlag, _name))(partial(_of_value, _function))


def bitwise_result(c: Compiler, a: Val, b: Val, bits: Val) -> Val:
    """What `&`, `|` or `^` gives for two operands whose plain values give `bits`."""
    cls: Any = b.python_type if a.python_type is int else a.python_type
    if not (issubclass(cls, enum.Flag) and issubclass(b.python_type, int)):
        return bits
    if not issubclass(cls, enum.IntFlag) or cls._boundary_ is not enum.KEEP:
        return c.apply(cls, bits)
    return Flags(cls, c.apply(_not_negative, bits))


def _not_negative(bits: int) -> int:
    if bits < 0:
        raise ValueError(f"a parallel loop makes no flag from {bits}, which is negative: use the member's .value")
    return bits


def plain_value(c: Compiler, value: Val, other: Val, method: str) -> Val:
    """A member that is also an int or a float, as it takes part in an operation with `other`."""
    cls = value.python_type if isinstance(value, Static | Flags) else object
    if not (issubclass(cls, enum.Enum) and issubclass(cls, int | float)):
        return value
    if is_in_python(cls, method) and getattr(cls, method).__module__ != "enum":
        return value
    is_strong = issubclass(other.python_type, np.generic | np.ndarray)  # to NumPy, only an exact int or float is weak
    if isinstance(value, Flags):
        return c.apply(np.int64, value.value) if is_strong else value.value
    real = constant_of(value).real
    return c.constant(np.array(real)[()] if is_strong else real)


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
