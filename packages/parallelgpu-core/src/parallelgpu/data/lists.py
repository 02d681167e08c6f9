"""Captured lists, which may hold any kind of value. The items of a pool's members lie end to end in one column."""

import operator
from collections import deque
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

import numpy as np

from .. import ir
from ..frontend.compiler import Compiler
from ..frontend.sources import Source
from ..frontend.values import Sequence, Val, value_class
from .arrays import ZERO
from .heap import Heap, Member, heap_of
from .packing import Packing, once
from .schema import Column, Indices, Link, Pool

MIN_RUN = 6  # changed items in a row, on average, for which assigning slices is quicker than assigning items


@once
def lengths_of(packing: Packing, pool: Pool) -> Indices:
    members = packing.members(pool)
    return np.fromiter(map(len, members), np.int64, len(members))


@once
def starts(packing: Packing, pool: Pool) -> Indices:
    """The first slot of each member, and then the end of the last."""
    found = np.zeros(len(packing.members(pool)) + 1, np.int64)
    np.cumsum(lengths_of(packing, pool), out=found[1:])
    return found


def _is_rectangular(packing: Packing, pool: Pool) -> bool:
    members = packing.members(pool)
    return operator.countOf(map(len, members), _width(packing, pool)) == len(members)


@once
def _width(packing: Packing, pool: Pool) -> int:
    return next(map(len, packing.members(pool)), 0)


def span(heap: Heap, pool: Pool, handle: ir.Value) -> tuple[ir.Value, ir.Value]:
    """The first slot and the length of a member."""
    op, pool = heap.c.build.op, pool.current
    if heap.assume(_is_rectangular, pool):
        width = heap.number(f"len({pool.label})", _width, pool)
        return op("mul", handle, width), width
    heap.table(pool.label, starts, pool).holds_starts = True
    start, length = (heap.look_up(ir.I64, handle, pool.label, table, pool) for table in (starts, lengths_of))
    return start, op("max", length, ZERO)  # so that interval analysis knows its sign


@dataclass(frozen=True)
class Rows(Link):
    is_told_by_type = True

    def member(self, heap: Heap, pool: Pool, handle: ir.Value) -> Val:
        return Row(pool, handle)

    def gather(self, members: list[Any], field: Any) -> list[Any]:
        if len(members) == 1 and type(members[0]) is list:
            return members[0]
        items: list[Any] = []
        deque(map(items.extend, members), 0)
        return items

    def scatter(self, packing: Packing, column: Column, slots: Indices, values: list[Any]) -> None:
        rows, bounds = packing.members(column.pool), starts(packing, column.pool)
        low, high = bounds.searchsorted((slots[0], slots[-1]), "right")
        if low == high and slots[-1] - slots[0] < len(slots):
            first = slots[0] - bounds[low - 1]
            list.__setitem__(rows[low - 1], slice(first, first + len(values)), values)
            return
        begins = np.ones(len(slots), bool)  # a run of neighbours in one row
        begins[1:] = np.diff(slots) != 1
        begins[slots.searchsorted(bounds[low:high])] = True
        runs = np.flatnonzero(begins)
        by_slices = len(runs) * MIN_RUN < len(slots)
        firsts = slots[runs] if by_slices else slots
        handles = bounds[low:high].searchsorted(firsts, "right") + (low - 1)
        offsets = firsts - bounds[handles]
        positions: Iterable[Any] = offsets.tolist()
        new: Iterable[Any] = values
        if by_slices:
            ends = np.append(runs[1:], len(slots))
            positions = map(slice, positions, (offsets + ends - runs).tolist())
            new = map(values.__getitem__, map(slice, runs.tolist(), ends.tolist()))
        deque(map(list.__setitem__, map(rows.__getitem__, handles.tolist()), positions, new), 0)


@value_class
class Row(Member, Sequence):
    def length(self, c: Compiler) -> ir.Value:
        return span(heap_of(c, self.pool), self.pool, self.handle)[1]

    def item(self, c: Compiler, position: ir.Value) -> Val:
        return heap_of(c, self.pool).load(*self._place(c, position))

    def set_item(self, c: Compiler, position: ir.Value, value: Val) -> None:
        heap_of(c, self.pool).store(*self._place(c, position), value)

    def _place(self, c: Compiler, position: ir.Value) -> tuple[Column, ir.Value]:
        heap = heap_of(c, self.pool)
        return heap.column(self.pool, "items"), c.build.op("add", span(heap, self.pool, self.handle)[0], position)


def capture_row(c: Compiler, source: Source) -> Val:
    return Row(*c.service(Heap).enter(Rows(type(c.sources[source])), source))
