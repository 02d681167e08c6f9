"""Lets a lane park its iteration in an uneven loop, and go on with it in the next tile.

Meanwhile the lanes that have finished take new iterations. All that a parked lane knows lies in private storages.
"""

from dataclasses import dataclass, replace

from parallelgpu.ir import (
    BOOL,
    ENDINGS,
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
    """Changes the kernel in place."""
    parking, kernel = Parking(loop, _cell(TRUE), Value(BOOL)), lowered.kernel
    was_parked, end = Load(BOOL, parking.parked, (_FIRST,)), Block()
    end.body = kernel.body if isinstance(kernel.body[-1], ENDINGS) else [*kernel.body, _leave(end)]
    _resume(parking, end.body, kernel.indices, was_parked, end)
    body: Body = [was_parked, Store(parking.parked, (_FIRST, FALSE)), end]
    return replace(lowered, kernel=replace(kernel, body=body)), parking


def _resume(parking: Parking, body: Body, given: list[Value], was_parked: Value, around: Block) -> None:
    """Takes parked lanes past what comes before the loop in a body, and out of the body again when they park."""
    at, holder = next((at, x) for at, x in enumerate(body) if isinstance(x, NESTING) and parking.loop in walk([x]))
    before, rest, known = body[:at], body[at:], {*given, *defined_in(body[:at])}
    kept = [*dict.fromkeys(arg for each in walk(rest) for arg in each.args if arg in known)]
    firsts = holder.args if holder is parking.loop else ()
    stores = [Store(_cell(value), (_FIRST, value)) for value in (*kept, *firsts)]
    loads = [Load(store.type, store.storage, (_FIRST,)) for store in stores]
    kept_loads, first_loads = loads[: len(kept)], loads[len(kept) :]
    substitute(rest, dict(zip(kept, kept_loads, strict=True)))
    match holder:
        case Loop() if holder is parking.loop:
            _pause(parking, first_loads, around)
        case Loop():
            _resume(parking, holder.body, holder.params, resuming := Value(BOOL), around)
            holder.params, holder.args = [*holder.params, resuming], (*holder.args, was_parked)
            holder.body[-1].args += (FALSE,)
        case Block():
            _resume(parking, holder.body, [], was_parked, holder)
            parks = Load(BOOL, parking.parked, (_FIRST,))
            rest[1:1] = parks, If((parks,), [_leave(around)])
        case If():
            _resume(parking, holder.body, [], was_parked, around)
    skipped = Block()
    skipped.body = [If((was_parked,), [_leave(skipped)]), *before, *stores, _leave(skipped)]
    body[:] = [skipped, *loads, *rest] if before or loads else rest


def _pause(parking: Parking, firsts: list[Load], around: Block) -> None:
    loop = parking.loop
    loop.args = tuple(firsts)
    stores = [Store(first.storage, (_FIRST, param)) for first, param in zip(firsts, loop.params, strict=True)]
    loop.body.insert(0, If((parking.is_sparse,), [*stores, Store(parking.parked, (_FIRST, TRUE)), _leave(around)]))


def _cell(value: Value) -> Storage:
    return Storage("parked", "private", value.type, 1)


def _leave(block: Block) -> Jump:
    return Jump(block, tuple(const(param.type, 0) for param in block.params))
