"""Finds the shared updates that a thread or a group can gather, and apply once when it has finished."""

from dataclasses import dataclass, replace

from ...ir import I32, Access, Atomic, Const, Kernel, Op, Storage, Type, Value, const, walk

TABLE_LENGTH, _MOST_TABLES = 1024, 2  # at most 16 KiB, which leaves a GPU room for several groups


@dataclass(frozen=True)
class Accumulator:
    name: str  # of the atomic
    type: Type
    storage: Storage
    offset: Value

    @classmethod
    def of(cls, update: Atomic) -> "Accumulator":
        return cls(update.name, update.type, update.storage, update.args[0])

    @property
    def identity(self) -> Const:
        if self.type.kind == "f":
            return const(self.type, -0.0)
        return const(self.type, {"min": self.type.high, "max": self.type.low, "and": -1}.get(self.name, 0))

    def commutes_with(self, other: "Accumulator") -> bool:
        if (self.name, self.type) == (other.name, other.type):
            return True
        if not (isinstance(self.offset, Const) and isinstance(other.offset, Const)):
            return False
        mine, theirs = self.offset.value * self.type.size, other.offset.value * other.type.size
        return bool(mine + self.type.size <= theirs or theirs + other.type.size <= mine)


def invariant_operations(kernel: Kernel) -> list[Op]:
    """Those that give one value throughout a launch, in program order."""
    known: dict[Value, None] = dict.fromkeys(kernel.params)
    for each in walk(kernel.body):
        if isinstance(each, Op) and all(isinstance(arg, Const) or arg in known for arg in each.args):
            known[each] = None
    return [each for each in known if isinstance(each, Op)]


def find_accumulators(kernel: Kernel) -> dict[Atomic, Accumulator]:
    """Accumulations at an invariant offset, which a thread can gather in a variable."""
    if not (updates := _deferrable(kernel)):
        return {}
    invariant = {*kernel.params, *invariant_operations(kernel)}
    return {
        update: mine for update, mine in updates.items() if isinstance(mine.offset, Const) or mine.offset in invariant
    }


def find_tables(kernel: Kernel) -> dict[Atomic, Accumulator]:
    """The other accumulations, whose first `TABLE_LENGTH` elements a group can gather in its own memory."""
    fixed, start = find_accumulators(kernel), const(I32, 0)
    tables = {
        update: replace(mine, offset=start) for update, mine in _deferrable(kernel).items() if update not in fixed
    }
    kept = list(dict.fromkeys(tables.values()))[:_MOST_TABLES]
    return {update: table for update, table in tables.items() if table in kept}


def _deferrable(kernel: Kernel) -> dict[Atomic, Accumulator]:
    """Those in storages where no other access could notice their delay."""
    used = {arg for each in walk(kernel.body) for arg in each.args}
    updates: dict[Atomic, Accumulator] = {}
    observed = set(kernel.private_storages())
    for each in () if kernel.lanes else walk(kernel.body):
        if isinstance(each, Atomic) and each not in used and each.name not in ("cas", "exchange"):
            updates[each] = Accumulator.of(each)
        elif isinstance(each, Access):
            observed.add(each.storage)
    return {
        update: mine
        for update, mine in updates.items()
        if mine.storage not in observed
        and all(mine.commutes_with(other) for other in updates.values() if other.storage is mine.storage)
    }
