"""Tuples, unpacking, slice objects, and the index arithmetic that all sequences share."""

import operator
from functools import partial
from typing import Any

from .. import ir
from ..bytecode import intrinsics
from ..frontend.compiler import Compiler, unsupported
from ..frontend.failures import constant_of
from ..frontend.frames import iterate
from ..frontend.numbers import Number, boolean, integer
from ..frontend.ranges import Range
from ..frontend.rules import implements, lowers
from ..frontend.values import NONE, NOT_IMPLEMENTED, Sequence, Static, Tuple, Val, is_static, value_class
from .conversions import as_index

MAX_TUPLE = 256  # items in a tuple that is made of another sequence


@value_class
class Slice(Val):
    start: Val
    stop: Val
    step: Val

    @property
    def python_type(self) -> type:
        return slice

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


def position_in(c: Compiler, key: Val, length: ir.Value, message: str) -> ir.Value:
    """The position that an index means. `message` has a {} for the index, and one for the length."""
    index = index_of(c, key)
    position = c.build.op("from_end", index, length)
    outside = c.build.op("outside", position, length)
    c.check(outside, lambda: c.fail_with(IndexError, message, integer(index), integer(length)))
    return position


def positions_in(c: Compiler, key: Val, length: ir.Value) -> Range:
    """`range(length)[key]`, for a slice."""
    if isinstance(key, Static):
        key = Slice(*(c.constant(getattr(key.object, name)) for name in ("start", "stop", "step")))
    bounds: Any = key
    op = c.build.op
    step = ir.const(ir.I64, 1) if is_static(bounds.step, None) else index_of(c, bounds.step)
    c.check(op("eq", step, 0), lambda: c.fail_with(ValueError, "slice step cannot be zero"))
    falling = op("lt", step, 0)
    low, high = op("select", falling, -1, 0, to=ir.I64), op("select", falling, op("sub", length, 1), length)

    def clipped(bound: Val, if_falling: ir.Value, if_rising: ir.Value) -> ir.Value:
        if is_static(bound, None):
            return op("select", falling, if_falling, if_rising)
        return op("min", op("max", op("from_end", index_of(c, bound), length), low), high)

    return Range(clipped(bounds.start, high, low), clipped(bounds.stop, low, high), step)


def items_of(c: Compiler, iterable: Val) -> tuple[Val, ...]:
    """The items of something whose length is known when compiling."""
    if isinstance(iterable, Tuple):
        return iterable.items
    with c.held(Tuple(())) as slot:

        def add(item: Val) -> None:
            found = c.state[slot]
            if not isinstance(found, Tuple) or len(found.items) >= MAX_TUPLE:
                unsupported("make a tuple whose length is not known when compiling", "Use a list.")
            c.state[slot] = Tuple((*found.items, item))

        iterate(c, iterable, add, unroll=True)
        found = c.state[slot]
    if not isinstance(found, Tuple):
        unsupported("make a tuple whose length is not known when compiling", "Use a list.")
    return found.items


@lowers(intrinsics.make_tuple, unions=True, low_bits=True)
def _make_tuple(c: Compiler, *items: Val) -> Val:
    return Tuple(items)


@lowers(tuple)
def _tuple(c: Compiler, iterable: Val | None = None) -> Val:
    return Tuple(items_of(c, iterable) if iterable else ())


@lowers(tuple.__new__)
def _new_tuple(c: Compiler, cls: Static, iterable: Val) -> Val:
    if not (isinstance(cls.object, type) and issubclass(cls.object, tuple)):
        c.fail_like(tuple.__new__, cls)
    return Tuple(items_of(c, iterable), cls.object)


def _wrong_count(found: int, wanted: int) -> None:
    intrinsics.unpack(range(min(found, wanted + 1)), wanted)


@lowers(intrinsics.unpack)
def _unpack(c: Compiler, items: Val, count: Number) -> Val:
    sequence = items if isinstance(items, Sequence) else Tuple(items_of(c, items))
    c.spend(sequence)
    length = sequence.length(c)
    c.check(c.build.op("ne", length, count.bits), lambda: c.fail_like(_wrong_count, integer(length), count))
    return Tuple(c.in_turn(lambda at: sequence.item(c, ir.const(ir.I64, at)), range(constant_of(count))))


@lowers(intrinsics.is_sequence)
def _is_sequence(c: Compiler, subject: Val) -> Val:
    return boolean(issubclass(subject.python_type, tuple | list | range))


@lowers((tuple, "__getitem__"))
def _get_item(c: Compiler, items: Sequence, key: Val) -> Val:
    if key.python_type is not slice:
        return items.item(c, position_in(c, key, items.length(c), "tuple index out of range: {} of {} items"))
    if not (key.is_constant and isinstance(items, Tuple)):
        unsupported("slice a tuple by bounds that vary", "Use a list or an array.")
    return Tuple(items.items[constant_of(key)])


@lowers((tuple, "__add__"))
def _concatenate(c: Compiler, a: Val, b: Val) -> Val:
    return Tuple(items_of(c, a) + items_of(c, b)) if issubclass(b.python_type, tuple) else NOT_IMPLEMENTED


@lowers((tuple, "__mul__"), (tuple, "__rmul__"))
def _repeat(c: Compiler, items: Val, times: Val) -> Val:
    if not times.is_constant:
        unsupported("repeat a tuple a number of times that varies", "Use a list.")
    return Tuple(items_of(c, items) * constant_of(times))


def compare_sequences(kind: Any, compare: Any, a: Any, b: Any) -> Any:
    """The first pair of items that differ decides."""
    if not isinstance(b, kind):
        return NotImplemented
    for left, right in zip(a, b, strict=False):
        if not left == right:  # noqa: SIM201
            return compare is operator.ne if compare is operator.eq or compare is operator.ne else compare(left, right)
    return compare(len(a), len(b))


def _comparison(kind: type, compare: Any, c: Compiler, a: Val, b: Val) -> Val:
    return c.apply(compare_sequences, Static(kind), Static(compare), a, b)


@implements((tuple, "index"), (list, "index"))
def _index(items: Any, wanted: Any) -> int:
    for position, item in enumerate(items):
        if item == wanted:
            return position
    raise ValueError(f"{wanted!r} is not in {type(items).__name__}")


@implements((tuple, "count"), (list, "count"))
def _count(items: Any, wanted: Any) -> int:
    return sum(1 for item in items if item == wanted)


for _kind in (tuple, list):
    for _name in ("eq", "ne", "lt", "le", "gt", "ge"):
        lowers((_kind, f"__{_name}__"))(partial(_comparison, _kind, getattr(operator, _name)))
