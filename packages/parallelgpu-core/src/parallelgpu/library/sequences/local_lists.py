"""Lists made in a loop body. One stays in registers for as long as its length is known when compiling."""

from collections.abc import Hashable
from dataclasses import replace
from typing import Any, cast

from ... import ir
from ...data.arrays import ONE, ZERO
from ...data.births import next_birth
from ...data.composites import Made, MadeList, numbered, take_apart
from ...data.heap import Heap
from ...frontend.compiler import Compiler
from ...frontend.failures import Reader
from ...frontend.iteration import repeat, unroll_around, unroll_to_know
from ...frontend.scratch import MAX_IN_REGISTERS, MAX_SELECTED, Room, Shelf, check_room
from ...frontend.values import NONE, Identity, Sequence, Val, value_class


@value_class
class LocalList(Sequence):
    identity: Identity

    @property
    def python_type(self) -> type:
        return list

    @property
    def shelf(self) -> Shelf:
        return cast(Shelf, self.identity.choice).leader

    def family(self) -> tuple[Hashable, Any]:
        return list, self.shelf

    def append(self, c: Compiler, value: Val) -> None:
        raise NotImplementedError

    def truncate(self, c: Compiler, count: ir.Value) -> None:
        """`count` is at most the length."""
        raise NotImplementedError


@value_class
class SmallList(LocalList):
    items: tuple[Val, ...]
    birth: Val = NONE
    unrolls = True

    def length(self, c: Compiler) -> ir.Value:
        return ir.const(ir.I64, len(self.items))

    def item(self, c: Compiler, position: ir.Value) -> Val:
        if not self.items:
            c.fail_like([].pop)
        if isinstance(position, ir.Const):
            return self.items[int(position.value)]
        self._allow_varying(c, position)
        found = self.items[0]
        for at, item in list(enumerate(self.items))[1:]:
            found = c.select(c.build.op("eq", position, at), item, found)
        return found

    def set_item(self, c: Compiler, position: ir.Value, value: Val) -> None:
        if not isinstance(position, ir.Const):
            self._allow_varying(c, position)
        self._become(c, [c.select(c.build.op("eq", position, at), value, old) for at, old in enumerate(self.items)])

    def append(self, c: Compiler, value: Val) -> None:
        if len(self.items) >= MAX_IN_REGISTERS or not unroll_around(c, self.identity.serial):
            self.shelf.require(taken=True, grows=True)
        self._become(c, [*self.items, value])

    def truncate(self, c: Compiler, count: ir.Value) -> None:
        self._become(c, list(self.items[: count.value]) if isinstance(count, ir.Const) else self.shelf.take())

    def _allow_varying(self, c: Compiler, position: ir.Value) -> None:
        unroll_to_know(c, position)
        if len(self.items) > MAX_SELECTED:
            self.shelf.take()

    def _become(self, c: Compiler, items: list[Val]) -> None:
        c.mutate(self.identity, replace(self, items=tuple(items)))

    def to_python(self, read: Reader) -> Any:
        return [item.to_python(read) for item in self.items]


@value_class
class Span(Val):
    """Where a list's items are. Only on a packed shelf do they move, and have a capacity of their own."""

    first: ir.Value
    count: ir.Value
    capacity: ir.Value


@value_class
class StoredList(LocalList):
    room: Room
    span: Span | None  # None if the shelf keeps it

    def _span(self, c: Compiler) -> Span:
        span = self.span or cast(Span, self.shelf.columns("span").load(c, self.room.start))
        return span if self.shelf.is_packed else replace(span, first=self.room.start)

    def _set_span(self, c: Compiler, span: Span) -> None:
        if self.identity.ambiguous:
            self.shelf.require(keeps_lengths=True)
        if self.span is None:
            self.shelf.columns("span").store(c, self.room.start, span)
        else:
            c.mutate(self.identity, replace(self, span=span))

    def length(self, c: Compiler) -> ir.Value:
        return self._span(c).count

    def item(self, c: Compiler, position: ir.Value) -> Val:
        return self.shelf.columns().load(c, c.build.op("add", self._span(c).first, position))

    def set_item(self, c: Compiler, position: ir.Value, value: Val) -> None:
        self.shelf.columns().store(c, c.build.op("add", self._span(c).first, position), value)

    def append(self, c: Compiler, value: Val) -> None:
        self.shelf.require(grows=True)
        op, old = c.build.op, self._span(c)
        span, count = old, op("add", old.count, 1)
        if self.shelf.is_packed:
            span = cast(Span, c.choose(op("lt", old.count, old.capacity), lambda: old, lambda: self._grown(c, old)))
        else:
            check_room(c, count)
        self._set_span(c, Span(span.first, count, span.capacity))
        self.shelf.columns().store(c, op("add", span.first, old.count), value)

    def _grown(self, c: Compiler, full: Span) -> Val:
        op, shelf = c.build.op, self.shelf

        def extended() -> Val:
            shelf.pack(c, ONE)
            return replace(full, capacity=op("add", full.capacity, 1))

        def moved() -> Val:
            capacity = op("mul", full.capacity, 2)
            first = shelf.pack(c, capacity)
            repeat(c, full.count, lambda at: shelf.columns().store(c, op("add", first, at), self.item(c, at)))
            return Span(first, full.count, capacity)

        return c.choose(op("eq", op("add", full.first, full.capacity), shelf.top(c)), extended, moved)

    def truncate(self, c: Compiler, count: ir.Value) -> None:
        self._set_span(c, replace(self._span(c), count=count))

    def to_python(self, read: Reader) -> Any:
        return [...]


def stored_list(c: Compiler, count: ir.Value) -> StoredList:
    """Its items are yet to be set."""
    shelf = c.choice(Shelf).leader
    room = shelf.allocate(c, count)
    span = Span(room.start, count, c.build.op("max", count, 1) if shelf.is_packed else ZERO)
    if shelf.keeps_lengths:
        shelf.columns("span").store(c, room.start, span)
    return StoredList(Identity(shelf), room, None if shelf.keeps_lengths else span)


def new_list(c: Compiler, items: tuple[Val, ...]) -> LocalList:
    shelf = c.choice(Shelf).leader
    if not shelf.taken:
        return SmallList(Identity(shelf), items, next_birth(c))
    made = stored_list(c, ir.const(ir.I64, len(items)))
    for position, item in enumerate(items):
        made.set_item(c, ir.const(ir.I64, position), item)
    return made


def capped_product(c: Compiler, a: ir.Value, b: ir.Value) -> ir.Value:
    """Of two sizes, which must not wrap round to one that fits."""
    op = c.build.op
    return op("select", op("mul_overflows", a, b), ir.I64.high, op("mul", a, b))


def repeated_list(c: Compiler, items: Sequence, times: ir.Value) -> LocalList:
    op, length = c.build.op, items.length(c)
    count = capped_product(c, length, op("max", times, 0))
    if isinstance(count, ir.Const) and count.value <= MAX_IN_REGISTERS:
        return new_list(c, tuple(items.item(c, op("mod", at, length)) for at in range(count.value)))
    made = stored_list(c, count)
    repeat(c, count, lambda at: made.set_item(c, at, items.item(c, op("mod", at, length))))
    return made


@take_apart.register
def _(value: SmallList, heap: Heap) -> tuple[Made, tuple[Val, ...]]:
    heap.c.disown(value.identity)  # a later change would miss the copy
    return numbered(value) or (MadeList(list, tuple(range(len(value.items)))), value.items)
