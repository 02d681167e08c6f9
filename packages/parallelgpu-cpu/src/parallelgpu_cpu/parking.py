"""Lets a lane park its iteration in an uneven loop, and go on with it in the next tile.

Meanwhile the lanes that have finished take new iterations. All that a parked lane knows lies in private storages.
"""

from dataclasses import dataclass, replace

from parallelgpu.ir import (
    BOOL,
    FALSE,
    I32,
    NESTING,
    TRUE,
    Block,
    Body,
    If,
    Jump,
    Load,
    Loop,
    Storage,
    Store,
    Value,
    const,
    walk,
)

from .counting import defined_in, substitute
from .lowering import Lowered

_FIRST = const(I32, 0)


@dataclass(frozen=True)
class Parking:
    loop: Loop
    parked: Storage  # a bool for each lane, which the kernel sets and the grid reads
    is_sparse: Value  # which the grid sets before each pass, if too few lanes are active


def park(lowered: Lowered, loop: Loop) -> tuple[Lowered, Parking]:
    """Changes the kernel in place. No other loop may lie around this one."""
    parking, kernel = Parking(loop, _cell(TRUE), Value(BOOL)), lowered.kernel
    was_parked, end = Load(BOOL, parking.parked, (_FIRST,)), Block()
    end.body = kernel.body if isinstance(kernel.body[-1], Loop | Jump) else [*kernel.body, Jump(end, ())]
    _Parker(parking, was_parked).resume(end.body, kernel.indices, end)
    body: Body = [was_parked, Store(parking.parked, (_FIRST, FALSE)), end]
    return replace(lowered, kernel=replace(kernel, body=body)), parking


def _cell(value: Value) -> Storage:
    return Storage("parked", "private", value.type, 1)


def _leave(block: Block) -> Jump:
    return Jump(block, tuple(const(param.type, 0) for param in block.params))


class _Parker:
    def __init__(self, parking: Parking, was_parked: Value) -> None:
        self._parking, self._was_parked, self._loop = parking, was_parked, parking.loop

    def resume(self, body: Body, given: list[Value], around: Block) -> None:
        """Takes parked lanes past what comes before the loop in a body, and out of it again when they park."""
        loop = self._loop
        at, holder = next((at, x) for at, x in enumerate(body) if isinstance(x, NESTING) and loop in walk([x]))
        before, rest, known = body[:at], body[at:], {*given, *defined_in(body[:at])}
        kept = [*dict.fromkeys(arg for each in walk(rest) for arg in each.args if arg in known)]
        values = [*kept, *loop.args] if holder is loop else kept
        loads = [Load(value.type, _cell(value), (_FIRST,)) for value in values]
        stores = [Store(load.storage, (_FIRST, value)) for load, value in zip(loads, values, strict=True)]
        substitute(rest, dict(zip(kept, loads, strict=False)))
        skipped = Block()
        skipped.body = [If((self._was_parked,), [_leave(skipped)]), *before, *stores, _leave(skipped)]
        if holder is loop:
            self._pause(loads[len(kept) :], around)
        else:
            self.resume(holder.body, [], holder if isinstance(holder, Block) else around)
        if isinstance(holder, Block):
            parks = Load(BOOL, self._parking.parked, (_FIRST,))
            rest[1:1] = parks, If((parks,), [_leave(around)])
        body[:] = [skipped, *loads, *rest] if before or loads else rest

    def _pause(self, firsts: list[Load], around: Block) -> None:
        loop, parking = self._loop, self._parking
        loop.args = tuple(firsts)
        stores = [Store(first.storage, (_FIRST, param)) for first, param in zip(firsts, loop.params, strict=True)]
        loop.body.insert(0, If((parking.is_sparse,), [*stores, Store(parking.parked, (_FIRST, TRUE)), _leave(around)]))
