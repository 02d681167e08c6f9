"""Keeps accumulations away from shared memory until a thread has finished its share of a launch."""

from collections import defaultdict
from collections.abc import Iterator
from contextlib import AbstractContextManager
from functools import partial, reduce

from parallelgpu.ir import Access, Atomic, Const, Kernel, Storage, Type, Value, walk

from . import atomics
from .assembly import ELEMENTS, Reg, Variable
from .grid import WORKER
from .memory import Memory
from .tile import Tile

_LARGEST_COPY = 1 << 23  # bytes for each thread
_ALWAYS_WORTH_A_COPY = 256  # elements
_SCATTERING = 0x61C8864680B583EB  # 2**64 over the golden ratio, negated


def find_accumulations(kernel: Kernel) -> dict[Storage, list[Atomic]]:
    """The storages that a kernel does nothing with but accumulate, in one way."""
    used = {arg for statement in walk(kernel.body) for arg in statement.args}
    accesses = defaultdict(list)
    for statement in walk(kernel.body):
        if isinstance(statement, Access) and statement.storage.space == "global":
            accesses[statement.storage].append(statement)
    found = {}
    for storage, statements in accesses.items():
        updates = [each for each in statements if isinstance(each, Atomic) and each not in used]
        ways = {(each.name, each.type) for each in updates}
        if updates == statements and len(ways) == 1 and updates[0].name not in ("cas", "exchange"):
            found[storage] = updates
    return found


def _identity(name: str, type_: Type) -> float:
    return {"add": -0.0, "min": type_.high, "max": type_.low, "and": -1}.get(name, 0)


class Accumulators:
    """An offset that is fixed for the launch gets a total in each lane. A small storage gets a copy in each thread."""

    def __init__(self, tile: Tile, memory: Memory, kernel: Kernel, fixed: set[Value], iterations: Reg) -> None:
        self._tile, self._code, self._memory = tile, tile.code, memory
        self._totals: dict[Atomic, Variable] = {}
        self._copies: dict[Storage, tuple[Atomic, Storage]] = {}
        self.sizes_of_copies: dict[Storage, Reg] = {}  # 0 where a launch makes none
        self._taken: set[Atomic] = set()
        for storage, updates in find_accumulations(kernel).items():
            self._taken.update(updates)
            for update in updates:
                if isinstance(offset := update.args[0], Const) or offset in fixed:
                    self._totals[update] = Variable(self._code, self._identities(update, tile.full))
                elif storage not in self._copies:
                    self._copies[storage] = update, (copy := Storage(storage.name))
                    self.sizes_of_copies[copy] = self._size_of_copy(update, iterations)

    def clear_copies(self) -> None:
        """Once they have their memory."""
        for update, copy in self._copies.values():
            with self._code.counting(self._memory.count(copy, update.type)) as offset:
                self._code.store(self._address(copy, update, offset), self._identities(update, 0)[0])

    def takes(self, atomic: Atomic) -> bool:
        return atomic in self._taken

    def add(self, update: Atomic) -> None:
        tile = self._tile
        if update in self._totals:
            pairs = zip(self._totals[update].get(), self._contributions(update), strict=True)
            self._totals[update].set([self._combine(update, *pair) for pair in pairs])
        elif tile.shapes[update.args[0]]:
            for storage in self._destinations(update):
                with tile.each_lane(update.args) as (_, operands):
                    self._apply(update, storage, *operands)
        else:
            total = self._reduce(update, self._contributions(update))
            for storage in self._destinations(update):
                self._apply(update, storage, tile.own(update.args[0])[0], total)

    def flush(self) -> None:
        for update, totals in self._totals.items():
            with self._if_touched(update, total := self._reduce(update, totals.get())):
                for storage in self._destinations(update):
                    self._apply(update, storage, self._tile.own(update.args[0])[0], total)
        for update, copy in self._copies.values():
            self._merge(update, copy)

    def _size_of_copy(self, update: Atomic, iterations: Reg) -> Reg:
        """A copy costs a pass to fill and another to merge, so it needs enough iterations to pay for them."""
        code = self._code
        with code.at_entry():
            worthwhile = code.intrinsic("umax", code.binary("lshr", iterations, 1), _ALWAYS_WORTH_A_COPY)
            limit = code.intrinsic("umin", worthwhile, _LARGEST_COPY // update.type.size)
            fits = code.compare("ule", self._memory.count(update.storage, update.type), limit)
            return code.select(fits, self._memory.spans[update.storage].size, 0)

    def _destinations(self, update: Atomic) -> Iterator[Storage]:
        """Branches to the copy if the launch has one, and else to the storage itself."""
        code, shared, after = self._code, self._code.label("shared"), self._code.label("accumulated")
        if update.storage in self._copies:
            _, copy = self._copies[update.storage]
            code.require(code.compare("ne", self.sizes_of_copies[copy], 0), shared, expect=True)
            yield copy
            code.goto(after)
            code.start(shared)
        yield update.storage
        code.enter(after)

    def _merge(self, update: Atomic, copy: Storage) -> None:
        """Each thread starts at a place of its own, since atomics are cheap only while no other wants their line."""
        code, element, count = self._code, ELEMENTS[update.type], self._memory.count(copy, update.type)
        seed = code.binary("mul", code.convert("ptrtoint", WORKER, "i64"), _SCATTERING)
        start = code.binary("lshr", code.binary("mul", code.binary("lshr", seed, 32), count), 32)
        with code.counting(count) as number:
            offset = code.binary("add", start, number)
            offset = code.intrinsic("umin", offset, code.binary("sub", offset, count))
            with self._if_touched(update, total := code.load(element, 0, self._address(copy, update, offset))):
                self._apply(update, update.storage, offset, total)

    def _identities(self, update: Atomic, shape: int) -> list[Reg]:
        return self._tile.filled(update.type, _identity(update.name, update.type), shape)

    def _contributions(self, update: Atomic) -> list[Reg]:
        tile = self._tile
        parts = tile.get(update.args[1], tile.full)
        return tile.blend(parts, self._identities(update, tile.full)) if tile.layout.lanes else parts

    def _operation(self, update: Atomic) -> str:
        prefixes = {"f": "f", "i": "s", "u": "u"} if update.name in ("min", "max") else {"f": "f"}
        return prefixes.get(update.type.kind, "") + update.name

    def _combine(self, update: Atomic, a: Reg, b: Reg) -> Reg:
        apply = self._code.intrinsic if update.name in ("min", "max") else self._code.binary
        return apply(self._operation(update), a, b)

    def _reduce(self, update: Atomic, parts: list[Reg]) -> Reg:
        total = reduce(partial(self._combine, update), parts)
        if not total.lanes:
            return total
        start = self._identities(update, 0) if update.type.kind == "f" else []
        return self._code.reduce(self._operation(update), total, *start)

    def _address(self, storage: Storage, update: Atomic, offset: Reg) -> Reg:
        return self._code.address(ELEMENTS[update.type], self._memory.spans[storage].start, offset)

    def _apply(self, update: Atomic, storage: Storage, offset: Reg, operand: Reg) -> None:
        address = self._address(storage, update, offset)
        if storage is update.storage:
            atomics.update(self._code, update, address, [operand])
        else:
            self._code.store(address, self._combine(update, self._code.load(operand.element, 0, address), operand))

    def _if_touched(self, update: Atomic, total: Reg) -> AbstractContextManager[None]:
        """The offset of an untouched total may be out of bounds, or its element not this loop's to write."""
        code, bits = self._code, f"i{update.type.bits}"
        pair = [code.convert("bitcast", each, bits) for each in (total, self._identities(update, 0)[0])]
        return code.when(code.compare("ne", *pair))
