"""A kernel's checks without its effects. Once they have passed, the kernel cannot fail and needs no rollback."""

from dataclasses import replace
from typing import NamedTuple

from ..ir import (
    NESTING,
    OPERATIONS,
    Atomic,
    Const,
    If,
    Kernel,
    Load,
    Loop,
    Op,
    Rewriter,
    Statement,
    Storage,
    Store,
    Value,
    const,
    walk,
)
from .deadcode import remove_dead_code

_LOAD, _SLOW_OPERATION, _ROUNDS = 4, 30, 300  # in cheap operations; the last is a guess at an inner loop's length


class Rehearsal(NamedTuple):
    kernel: Kernel  # takes the same scalars and storages as the original
    axes: list[int]  # those of the original's space that it has, since they decide whether it fails
    cost: float  # of an iteration, in cheap operations


def rehearsal_of(kernel: Kernel) -> Rehearsal | None:
    """None if a check depends on what the loop writes."""
    stripper = _Stripper(kernel)
    checks = remove_dead_code(stripper.rewrite(kernel))
    statements = list(walk(checks.body))
    if not stripper.stale.isdisjoint(statements):
        return None
    cost = sum(map(_cost, checks.body))
    deciding = _deciding(checks)
    axes = [axis for axis, index in enumerate(kernel.indices) if index in deciding] or [0]
    indices, first = [kernel.indices[axis] for axis in axes], Rewriter()
    first.values.update({index: const(index.type, 0) for index in kernel.indices if index not in indices})
    checks = replace(first.rewrite(checks), indices=indices, params=kernel.params, storages=kernel.storages)
    return Rehearsal(checks, axes, cost)


def _deciding(checks: Kernel) -> set[Value]:
    """Leaves out what only words a failure. A rank grows with each index, so the lowest is where those are 0."""
    statements, found = list(walk(checks.body)), set[Value]()
    wording = {x for each in statements if isinstance(each, If) and each.is_check for x in walk(each.body)}
    for each in reversed(statements):
        if each not in wording and (each in found or not isinstance(each, Op | Load)):
            found.update(each.args)
    return found


def _cost(statement: Statement) -> float:
    if isinstance(statement, NESTING):
        return sum(map(_cost, statement.body)) * (_rounds(statement) if isinstance(statement, Loop) else 1)
    if isinstance(statement, Op):
        return _SLOW_OPERATION if OPERATIONS[statement.name].slow else 1
    return _LOAD if isinstance(statement, Load) else 0


def _rounds(loop: Loop) -> float:
    match next((each.args for each in loop.body if isinstance(each, If)), ()):
        case [Op(name="le", args=(Const(value=stop), _))] if all(isinstance(each, Const) for each in loop.args):
            return float(max(stop, 1))
    return _ROUNDS


class _Stripper(Rewriter):
    def __init__(self, kernel: Kernel) -> None:
        super().__init__()
        self.stale = set[object]()  # the loads that might have seen a write
        self._changed = {each.storage for each in walk(kernel.body) if isinstance(each, Atomic)}

    def touch(self, storage: Storage) -> None:
        super().touch(storage)
        self._changed.add(storage)

    def statement(self, statement: Statement) -> None:
        if not isinstance(statement, Load | Store | Atomic) or statement.storage.space != "global":
            super().statement(statement)
        elif isinstance(statement, Store):
            self.touch(statement.storage)
        else:
            loaded = self.values[statement] = self.build.load(statement.type, *self.place(statement))
            if statement.storage in self._changed:
                self.stale.add(loaded)
