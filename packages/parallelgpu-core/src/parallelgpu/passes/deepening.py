"""Makes inner loops one more axis of the space, as `for c in range(width)` can be in a loop over rows.

Lanes and threads then run along the row. Each point of the new space runs the whole body, with one pass in place of
each such *sweep*. This is right only if no two points meet.
"""

import math
from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

from ..ir import (
    I64,
    NESTING,
    OPERATIONS,
    U64,
    Access,
    Atomic,
    Body,
    Fail,
    If,
    Kernel,
    Loop,
    Op,
    Param,
    Rewriter,
    Statement,
    Store,
    Value,
    escapes,
    walk,
)
from .addresses import Addresses
from .induction import Count, count_of
from .intervals import ZERO
from .ranges import Ranges
from .symbols import value_of

_SHORTEST = 16  # passes; fewer would leave lanes idle, and are better unrolled
_LONGEST = 2**20  # passes of other loops that a point may waste


class Deepened(NamedTuple):
    """The rank of a failure is its old one times `extent`, plus the number of the pass."""

    kernel: Kernel
    extent: Param  # of the new axis, which is the last


def deepen(kernel: Kernel, extents: Sequence[Param], addresses: Addresses, guessing: bool) -> Deepened | None:
    """If its sweeps have all the effects, and are all as long. Unless `guessing`, failures must keep their order."""
    statements, ranges, assumptions = list(walk(kernel.body)), addresses.ranges, addresses.ranges.assumptions
    if kernel.lanes or not (sweeps := dict(_sweeps(kernel.body, addresses))) or any(map(_links_passes, statements)):
        return None
    swept = set(walk(list(sweeps)))
    rest = [each for each in statements if each not in swept]
    if Store in map(type, rest) or not _is_cheap_to_repeat(rest, sweeps):
        return None
    may_reorder = guessing and _most_passes(kernel.body, sweeps, ranges) <= _LONGEST
    if not may_reorder and _reorders_failures(statements, sweeps, ranges):
        return None
    lengths = [x for count in sweeps.values() if (x := addresses.distance(count.start, count.stop)) is not None]
    if len(lengths) < len(sweeps) or not assumptions.decides(_SHORTEST, passes := lengths[0]):
        return None
    if not all(assumptions.decides(each, passes) and assumptions.decides(passes, each) for each in lengths):
        return None
    if not assumptions.holds(math.prod(map(assumptions.symbol, extents), start=passes), I64.high):
        return None
    index, extent = Value(I64), assumptions.define(passes, "passes")
    deeper = _Deepener(sweeps, index, extent).rewrite(kernel)
    deeper.indices, deeper.params = [*kernel.indices, index], [*kernel.params, extent]
    return Deepened(deeper, extent)


def _sweeps(body: Body, addresses: Addresses) -> Iterator[tuple[Loop, Count]]:
    for each in body:
        if isinstance(each, Loop) and (count := _count_of_sweep(each, addresses)):
            yield each, count
        elif isinstance(each, NESTING):
            yield from _sweeps(each.body, addresses)


def _count_of_sweep(loop: Loop, addresses: Addresses) -> Count | None:
    """If it carries nothing but a counter, runs to its end, and stores somewhere else in each pass."""
    if len(loop.params) != 1 or not (count := addresses.ranges.induction.whole_count(loop)):
        return None
    stores = [each for each in walk(loop.body) if isinstance(each, Store) and each in addresses.ranges.operands]
    moves = [any(term.variable is count.cursor for term in addresses.of(each).form.terms) for each in stores]
    return count if moves and all(moves) else None


def _links_passes(statement: Statement) -> bool:
    return isinstance(statement, Atomic) or (isinstance(statement, Access) and statement.storage.space != "global")


def _is_cheap_to_repeat(rest: list[Statement], sweeps: Mapping[Loop, Count]) -> bool:
    """Whether what lies outside the sweeps costs little beside one pass of each."""
    loops = [each for each in rest if isinstance(each, Loop)]
    tests = {next((x for x in each.body if isinstance(x, If)), None) for each in loops}
    branches = {each for each in rest if isinstance(each, If) and not (each.rare or each.is_check or each in tests)}
    dear = {*branches, *(each for each in rest if isinstance(each, Op) and OPERATIONS[each.name].approximate)}
    insides = [set(walk(each.body)) for each in loops]
    return all(x.isdisjoint(dear) and not x.isdisjoint(sweeps) for x in insides)


def _reorders_failures(statements: list[Statement], sweeps: Mapping[Loop, Count], ranges: Ranges) -> bool:
    """The lowest point to fail has the row's first failure if the row is one run of one sweep, and what precedes it."""
    first = next(each for each in statements if isinstance(each, Loop))
    after = statements[statements.index(first) + len(list(walk([first]))) :]
    suspects = after if list(sweeps) == [first] else statements
    return any(ranges.is_open_check(x) or (isinstance(x, Fail) and x in ranges.operands) for x in suspects)


def _most_passes(body: Body, sweeps: Mapping[Loop, Count], ranges: Ranges) -> float:
    """For one point, whatever the data. It may enter loops that a later point's failure would have kept it from."""
    most = 1.0
    for each in body:
        if isinstance(each, NESTING) and each in ranges.operands:
            own = _passes(each, ranges) if isinstance(each, Loop) and each not in sweeps else 1.0
            most = max(most, own * _most_passes(each.body, sweeps, ranges))
    return most


def _passes(loop: Loop, ranges: Ranges) -> float:
    if not ((count := count_of(loop)) and value_of(ranges.induction.steps.get(count.cursor, ZERO).low) > 0):
        return math.inf
    start, stop = ranges.operands[loop][loop.params.index(count.cursor)], ranges.operands[loop.body[0]][0]
    return max(value_of(stop.high) - value_of(start.low), 1)


class _Deepener(Rewriter):
    def __init__(self, sweeps: Mapping[Loop, Count], index: Value, extent: Param) -> None:
        super().__init__()
        self._sweeps, self._index, self._extent = sweeps, index, extent

    def statement(self, statement: Statement) -> None:
        build = self.build
        if isinstance(statement, Loop) and (count := self._sweeps.get(statement)):
            test, leave, *rest, _ = statement.body
            self.values[count.cursor] = build.op("add", *self.args(statement), self._index, exact=True)
            self.body([test, *rest, *escapes([leave])])
        elif isinstance(statement, Fail):
            rank, *words = self.args(statement)
            rank = build.op("mul", rank, build.cast(self._extent, U64))
            build.fail([build.op("add", rank, build.cast(self._index, U64)), *words])
        else:
            super().statement(statement)
