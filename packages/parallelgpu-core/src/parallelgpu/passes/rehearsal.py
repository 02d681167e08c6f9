"""A kernel's checks without its effects. Once they have passed, the kernel cannot fail and needs no rollback."""

import math
from dataclasses import replace
from typing import NamedTuple

from ..ir import OPERATIONS, Atomic, Kernel, Load, Loop, Op, Rewriter, Statement, Storage, Store, walk
from .deadcode import remove_dead_code

_LOAD, _SLOW_OPERATION, _ROUNDS = 4, 30, 300  # in cheap operations; the last is a guess at an inner loop's length


class Rehearsal(NamedTuple):
    kernel: Kernel  # takes the same arguments as the original
    cost: float  # of an iteration, in cheap operations


def rehearsal_of(kernel: Kernel) -> Rehearsal | None:
    """None if a check depends on what the loop writes."""
    stripper = _Stripper(kernel)
    checks = remove_dead_code(stripper.rewrite(kernel))
    statements = list(walk(checks.body))
    if not stripper.stale.isdisjoint(statements):
        return None
    loops = [_ROUNDS for each in statements if isinstance(each, Loop)]
    cost = sum(map(_cost, statements)) * math.prod(loops[:3])
    return Rehearsal(replace(checks, params=kernel.params, storages=kernel.storages), cost)


def _cost(statement: Statement) -> int:
    if isinstance(statement, Op):
        return _SLOW_OPERATION if OPERATIONS[statement.name].slow else 1
    return _LOAD if isinstance(statement, Load) else 0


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
