"""Finds the shared updates that a thread can gather in a variable, and apply once when it has finished."""

from dataclasses import dataclass

from ...ir import Access, Atomic, Const, Kernel, Op, Storage, Type, Value, const, walk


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
    """Accumulations at an invariant offset, in storages where no other access could notice their delay."""
    used = {arg for each in walk(kernel.body) for arg in each.args}
    updates: dict[Atomic, Accumulator] = {}
    observed = set(kernel.private_storages())
    for each in walk(kernel.body):
        if isinstance(each, Atomic) and each not in used and each.name not in ("cas", "exchange"):
            updates[each] = Accumulator.of(each)
        elif isinstance(each, Access):
            observed.add(each.storage)
    if not updates or kernel.lanes:
        return {}
    invariant = {*kernel.params, *invariant_operations(kernel)}
    return {
        update: mine
        for update, mine in updates.items()
        if mine.storage not in observed
        and (isinstance(mine.offset, Const) or mine.offset in invariant)
        and all(mine.commutes_with(other) for other in updates.values() if other.storage is mine.storage)
    }
