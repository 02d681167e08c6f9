"""Makes an inner loop one more axis of the space, as `for c in range(width)` can be in a loop over rows.

Lanes and threads then run along the row. This is right only if no two iterations of the new kernel meet.
"""

import math
from collections.abc import Sequence
from typing import NamedTuple

from ..ir import (
    I64,
    U64,
    Access,
    Atomic,
    Fail,
    Kernel,
    Loop,
    Param,
    Rewriter,
    Statement,
    Store,
    Value,
    escapes,
    walk,
)
from .addresses import Addresses
from .induction import Count
from .intervals import ONE

_SHORTEST = 16  # passes; fewer would leave lanes idle, and are better unrolled


class Deepened(NamedTuple):
    """The rank of a failure is its old one times `extent`, plus the number of the pass."""

    kernel: Kernel
    extent: Param  # of the new axis, which is the last


def deepen(kernel: Kernel, extents: Sequence[Param], addresses: Addresses) -> Deepened | None:
    """If one loop has all the effects, carries nothing from pass to pass, and is as long in each iteration."""
    statements, assumptions = list(walk(kernel.body)), addresses.ranges.assumptions
    loop = next((each for each in statements if isinstance(each, Loop)), None)
    if kernel.lanes or not loop or len(loop.params) != 1 or not (count := addresses.counts.get(loop.params[0])):
        return None
    if count.cursor.type is not I64 or addresses.ranges.induction.steps[count.cursor] != ONE:
        return None
    if not _has_all_effects(loop, statements) or not _each_store_moves(count, addresses):
        return None
    if (passes := addresses.distance(count.start, count.stop)) is None or not assumptions.decides(_SHORTEST, passes):
        return None
    if not assumptions.holds(math.prod(map(assumptions.symbol, extents), start=passes), I64.high):
        return None
    index, extent = Value(I64), assumptions.define(passes, "passes")
    deeper = _Deepener(loop, count, index, extent).rewrite(kernel)
    deeper.indices, deeper.params = [*kernel.indices, index], [*kernel.params, extent]
    return Deepened(deeper, extent)


def _has_all_effects(loop: Loop, statements: list[Statement]) -> bool:
    """Then each pass may repeat what comes before the loop. Local lists and atomics would link the passes."""
    start = statements.index(loop)
    before, after = statements[:start], statements[start + len(list(walk([loop]))) :]
    return not (
        any(isinstance(each, Store) for each in before)
        or any(isinstance(each, Store | Fail | Loop) for each in after)
        or any(isinstance(x, Atomic) or (isinstance(x, Access) and x.storage.space != "global") for x in statements)
        or escapes(loop.body[2:])
    )


def _each_store_moves(count: Count, addresses: Addresses) -> bool:
    stores = [each for accesses in addresses.accesses.values() for each in accesses if isinstance(each, Store)]
    moves = [any(term.variable is count.cursor for term in addresses.of(each).form.terms) for each in stores]
    return bool(moves) and all(moves)


class _Deepener(Rewriter):
    def __init__(self, loop: Loop, count: Count, index: Value, extent: Param) -> None:
        super().__init__()
        self._loop, self._count, self._index, self._extent = loop, count, index, extent

    def statement(self, statement: Statement) -> None:
        build = self.build
        if statement is self._loop:
            test, leave, *rest, _ = self._loop.body
            self.values[self._count.cursor] = build.op("add", *self.args(statement), self._index, exact=True)
            self.body([test, *rest, *escapes([leave])])
        elif isinstance(statement, Fail):
            rank, *words = self.args(statement)
            rank = build.op("mul", rank, build.cast(self._extent, U64))
            build.fail([build.op("add", rank, build.cast(self._index, U64)), *words])
        else:
            super().statement(statement)
