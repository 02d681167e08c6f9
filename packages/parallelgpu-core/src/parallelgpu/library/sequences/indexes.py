"""Slice objects, and the index arithmetic that all sequences share."""

import operator
from types import NoneType
from typing import Any

import numpy as np

from ... import ir
from ...data.arrays import ONE
from ...errors import unsupported
from ...frontend.compiler import Compiler
from ...frontend.numbers import Number, integer, is_huge
from ...frontend.ranges import Range
from ...frontend.rules import intrinsic, lowers
from ...frontend.values import NONE, Sequence, Static, Val, is_static, value_class
from ..scalars.conversions import as_index, is_big_constant

_FAR = 2**62  # beyond every length, yet safe to add to one


@value_class
class Slice(Val):
    start: Val
    stop: Val
    step: Val

    @property
    def python_type(self) -> type:
        return slice

    def attribute(self, c: Compiler, name: str) -> Val | None:
        return getattr(self, name) if name in ("start", "stop", "step") else None

    def to_python(self, read: Any) -> Any:
        return slice(*(part.to_python(read) for part in (self.start, self.stop, self.step)))

    @property
    def is_constant(self) -> bool:
        return self.start.is_constant and self.stop.is_constant and self.step.is_constant


@lowers(slice)
def _slice(c: Compiler, *bounds: Val) -> Val:
    return Slice(NONE, bounds[0], NONE) if len(bounds) == 1 else Slice(*(*bounds, NONE)[:3])


def index_of(c: Compiler, key: Val) -> ir.Value:
    """`as_index`, for a key that may be a Union."""
    index: Any = c.split(key, lambda option: integer(as_index(c, option)))
    return index.bits  # type: ignore[no-any-return]


@intrinsic
def one_int(c: Compiler, value: Val) -> Val:
    """`operator.index`, for a parameter in which NumPy would also take None or several."""
    if issubclass(value.python_type, tuple | list | range | NoneType):
        unsupported("give None or a sequence for an axis, a shift or an index of this function", "Pass one int.")
    return c.apply(operator.index, value)


def position_in(c: Compiler, key: Val, length: ir.Value, message: str) -> ir.Value:
    """The position that an index means. `message` has a {} for the index, and one for the length."""
    index = index_of(c, key)
    position = c.build.op("from_end", index, length)
    outside = c.build.op("outside", position, length)
    c.check(outside, lambda: c.fail_with(IndexError, message, integer(index), integer(length)))
    return position


def item_at(c: Compiler, items: Sequence, key: Val, kind: str) -> Val:
    return items.item(c, position_in(c, key, items.length(c), kind + " index out of range: {} of {} items"))


def bound_of(c: Compiler, bound: Val) -> ir.Value:
    """A slice takes any integer, however large."""

    def clamped(option: Val) -> Val:
        if is_big_constant(option):
            return integer(_FAR if option.object > 0 else -_FAR)
        if isinstance(option, Number) and option.cls is np.uint64:
            return integer(c.build.cast(c.build.op("min", option.bits, _FAR), ir.I64))
        if isinstance(option, Number) and option.cls is int:
            return integer(c.build.op("select", is_huge(c.build, option), _FAR, c.fitting(option).bits))
        return integer(as_index(c, option))

    found: Any = c.split(bound, clamped)
    return found.bits  # type: ignore[no-any-return]


def positions_in(c: Compiler, key: Val, length: ir.Value) -> Range:
    """`range(length)[key]`, for a slice."""
    if isinstance(key, Static):
        key = Slice(*(c.constant(getattr(key.object, name)) for name in ("start", "stop", "step")))
    bounds: Any = key
    op = c.build.op
    step = ONE if is_static(bounds.step, None) else bound_of(c, bounds.step)
    c.check(op("eq", step, 0), lambda: c.fail_with(ValueError, "slice step cannot be zero"))
    falling = op("lt", step, 0)
    low, high = op("select", falling, -1, 0, to=ir.I64), op("select", falling, op("sub", length, 1), length)

    def clipped(bound: Val, if_falling: ir.Value, if_rising: ir.Value) -> ir.Value:
        if is_static(bound, None):
            return op("select", falling, if_falling, if_rising)
        return op("min", op("max", op("from_end", bound_of(c, bound), length), low), high)

    return Range(clipped(bounds.start, high, low), clipped(bounds.stop, low, high), step)


@intrinsic
def sliced_positions(c: Compiler, length: Number, key: Val) -> Val:
    """`positions_in`, for plain rules. Unlike a slice of a range, it takes a step of any size."""
    return positions_in(c, key, length.bits)
