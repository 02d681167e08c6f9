"""Tuples, unpacking, slice objects, and the index arithmetic that all sequences share."""

import operator
import sys
from collections.abc import Callable
from functools import partial
from typing import Any, cast

from .. import ir
from ..bytecode import intrinsics
from ..errors import CompileError, GpuError
from ..frontend.compiler import Compiler, unsupported
from ..frontend.failures import constant_of
from ..frontend.iteration import iterate
from ..frontend.numbers import Number, boolean, integer, is_huge
from ..frontend.ranges import Range
from ..frontend.rules import implements, lowers
from ..frontend.values import NONE, NOT_IMPLEMENTED, Sequence, Static, Tuple, Val, is_static, value_class
from .conversions import as_index, is_big_constant
from .operators import matches

MAX_TUPLE = 256  # items in a tuple that is made of another sequence
MAX_SPREAD = 8  # items in `f(*items)`, where their number varies between iterations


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


@value_class
class LongTuple(Sequence):
    """Its length is not known when compiling. Nothing else refers to its list, which therefore never changes."""

    contents: Sequence
    is_rigid = True

    @property
    def python_type(self) -> type:
        return tuple

    def length(self, c: Compiler) -> ir.Value:
        return self.contents.length(c)

    def item(self, c: Compiler, position: ir.Value) -> Val:
        return self.contents.item(c, position)

    def to_python(self, read: Any) -> Any:
        return tuple(self.contents.to_python(read))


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


def _bound_of(c: Compiler, bound: Val) -> ir.Value:
    """A slice takes any int, however large."""
    if is_big_constant(bound):
        return ir.const(ir.I64, ir.I64.high if bound.object > 0 else ir.I64.low)
    if isinstance(bound, Number) and bound.cls is int:
        return c.build.op("select", is_huge(c.build, bound), ir.I64.high, c.fitting(bound).bits)
    return index_of(c, bound)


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
        return op("min", op("max", op("from_end", _bound_of(c, bound), length), low), high)

    return Range(clipped(bounds.start, high, low), clipped(bounds.stop, low, high), step)


def items_of(c: Compiler, iterable: Val) -> tuple[Val, ...]:
    """The items of something whose length is known when compiling."""
    if isinstance(iterable, Tuple):
        return iterable.items
    if isinstance(iterable, Sequence) and (count := c.known(length := iterable.length(c))) is not length:
        return _first_items(c, iterable, constant_of(integer(count)))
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


def _first_items(c: Compiler, items: Sequence, count: int) -> tuple[Val, ...]:
    c.spend(items)
    return c.in_turn(lambda at: items.item(c, ir.const(ir.I64, at)), range(count))


def spread(c: Compiler, iterable: Val, use: Callable[[tuple[Val, ...]], Val]) -> Val:
    """`use` of the items, compiled once for each number of them that there may be."""
    if not isinstance(iterable, Sequence):
        return c.split(_tuple(c, iterable), lambda items: spread(c, items, use))
    count = c.as_in_this_call(iterable.length(c))
    if not isinstance(count, ir.Const):
        message = f"`*` in a parallel loop spreads at most {MAX_SPREAD} items where their number varies, not {{}}"
        c.check(c.build.op("lt", MAX_SPREAD, count), lambda: c.fail_with(GpuError, message, integer(count)))
    elif count.value > MAX_TUPLE:
        unsupported(f"spread more than {MAX_TUPLE} items with `*`", "Pass the sequence itself.")
    return c.switch(count, MAX_SPREAD + 1, lambda each: use(_first_items(c, iterable, each)))


@lowers(intrinsics.make_tuple, unions=True, low_bits=True)
def _make_tuple(c: Compiler, *items: Val) -> Val:
    return Tuple(items)


@lowers(tuple)
def _tuple(c: Compiler, iterable: Val | None = None) -> Val:
    if iterable is None:
        return Tuple(())
    try:
        with c.attempt():
            return Tuple(items_of(c, iterable))
    except CompileError:
        return c.split(c.apply(list, iterable), lambda items: LongTuple(cast(Sequence, items)))


@lowers(tuple.__new__)
def _new_tuple(c: Compiler, cls: Static, iterable: Val) -> Val:
    if not (isinstance(cls.object, type) and issubclass(cls.object, tuple)):
        c.fail_like(tuple.__new__, cls)
    return Tuple(items_of(c, iterable), cls.object)


def _wrong_count(found: int, wanted: int) -> None:
    intrinsics.unpack(range(min(found, wanted + 1)), wanted)


@lowers(intrinsics.unpack)
def _unpack(c: Compiler, items: Val, count: Number) -> Val:
    if not isinstance(items, Sequence):
        return c.apply(intrinsics.unpack, _tuple(c, items), count)
    length = items.length(c)
    c.check(c.build.op("ne", length, count.bits), lambda: c.fail_like(_wrong_count, integer(length), count))
    return Tuple(_first_items(c, items, constant_of(count)))


@lowers(intrinsics.is_sequence)
def _is_sequence(c: Compiler, subject: Val) -> Val:
    return boolean(issubclass(subject.python_type, tuple | list | range))


@lowers((tuple, "__getitem__"))
def _get_item(c: Compiler, items: Sequence, key: Val) -> Val:
    if key.python_type is not slice:
        return items.item(c, position_in(c, key, items.length(c), "tuple index out of range: {} of {} items"))
    if key.is_constant and isinstance(items, Tuple):
        return Tuple(items.items[constant_of(key)])
    return c.apply(_by_way_of_lists, Static(operator.getitem), items, key)


def _by_way_of_lists(operation: Any, items: Any, other: Any) -> Any:
    return tuple(operation(list(items), list(other) if isinstance(other, tuple) else other))


@lowers((tuple, "__add__"))
def _concatenate(c: Compiler, a: Val, b: Val) -> Val:
    if not issubclass(b.python_type, tuple):
        return NOT_IMPLEMENTED
    if LongTuple in (type(a), type(b)):
        return c.apply(_by_way_of_lists, Static(operator.add), a, b)
    return Tuple(items_of(c, a) + items_of(c, b))


@lowers((tuple, "__mul__"), (tuple, "__rmul__"))
def _repeat(c: Compiler, items: Val, times: Val) -> Val:
    if not isinstance(times, Number) or times.kind == "f":
        return NOT_IMPLEMENTED
    if times.is_constant and isinstance(items, Tuple) and len(items.items) * int(constant_of(times)) <= MAX_TUPLE:
        return Tuple(items.items * constant_of(times))
    return c.apply(_by_way_of_lists, Static(operator.mul), items, times)


def compare_sequences(kind: Any, compare: Any, a: Any, b: Any) -> Any:
    """The first pair of items that differ decides."""
    if not isinstance(b, kind):
        return NotImplemented
    for left, right in zip(a, b, strict=False):
        if not matches(left, right):
            return compare is operator.ne if compare is operator.eq or compare is operator.ne else compare(left, right)
    return compare(len(a), len(b))


def _comparison(kind: type, compare: Any, c: Compiler, a: Val, b: Val) -> Val:
    return c.apply(compare_sequences, Static(kind), Static(compare), a, b)


@implements((tuple, "index"), (list, "index"))
def _index(items: Any, wanted: Any, start: int = 0, stop: int = sys.maxsize, /) -> int:
    within = range(len(items))[start:stop]
    for position, item in enumerate(items):
        if within.start <= position < within.stop and matches(item, wanted):
            return position
    raise ValueError(f"{wanted!r} is not in {type(items).__name__}")


implements(operator.indexOf)(lambda items, wanted: _index(items, wanted))


@implements((tuple, "count"), (list, "count"), operator.countOf)
def _count(items: Any, wanted: Any) -> int:
    return sum(1 for item in items if matches(item, wanted))


for _kind in (tuple, list):
    for _name in ("eq", "ne", "lt", "le", "gt", "ge"):
        lowers((_kind, f"__{_name}__"))(partial(_comparison, _kind, getattr(operator, _name)))
