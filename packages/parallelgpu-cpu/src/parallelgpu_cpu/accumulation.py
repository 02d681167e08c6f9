"""Keeps accumulations away from shared memory until a thread has finished its share of a launch."""

from collections import defaultdict
from functools import partial, reduce

from parallelgpu.ir import Access, Atomic, Const, Kernel, Storage, Type, Value, walk

from . import atomics
from .assembly import ELEMENTS, Reg, Variable
from .memory import Memory
from .tile import Tile

_LARGEST_COPY = 1 << 23  # bytes for each thread
_ALWAYS_WORTH_A_COPY = 256  # elements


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
        self._copies: dict[Storage, tuple[Atomic, Reg]] = {}  # the address is null if there is no copy
        self._taken: set[Atomic] = set()
        for storage, updates in find_accumulations(kernel).items():
            self._taken.update(updates)
            for update in updates:
                if isinstance(offset := update.args[0], Const) or offset in fixed:
                    self._totals[update] = Variable(self._code, self._identities(update, tile.full))
                elif storage not in self._copies:
                    self._copies[storage] = update, self._make_copy(update, iterations)

    def takes(self, atomic: Atomic) -> bool:
        return atomic in self._taken

    def add(self, update: Atomic) -> None:
        tile, code = self._tile, self._code
        if update in self._totals:
            pairs = zip(self._totals[update].get(), self._contributions(update), strict=True)
            self._totals[update].set([self._combine(update, *pair) for pair in pairs])
            return
        _, copy = self._copies[update.storage]
        shared, after = code.label("shared"), code.label("accumulated")
        total = None if tile.shapes[update.args[0]] else self._reduce(update, self._contributions(update))
        code.require(self._exists(copy), shared, expect=True)
        for private in (True, False):
            if total:
                self._apply(update, private, tile.own(update.args[0])[0], total)
            else:
                with tile.each_lane(update.args) as (_, operands):
                    self._apply(update, private, *operands)
            code.goto(after)
            code.start(shared if private else after)

    def flush(self) -> None:
        code = self._code
        for update, totals in self._totals.items():
            self._publish(update, self._tile.own(update.args[0])[0], self._reduce(update, totals.get()))
        for update, copy in self._copies.values():
            element = ELEMENTS[update.type]
            with code.when(self._exists(copy)):
                with code.counting(self._memory.count(update.storage, update.type)) as offset:
                    self._publish(update, offset, code.load(element, 0, code.address(element, copy, offset)))
                code.call("void", "PyMem_RawFree", copy)

    def _make_copy(self, update: Atomic, iterations: Reg) -> Reg:
        """A copy costs a pass to fill and another to merge, so it needs enough iterations to pay for them."""
        code, count = self._code, self._memory.count(update.storage, update.type)
        worthwhile = code.intrinsic("umax", code.binary("lshr", iterations, 1), _ALWAYS_WORTH_A_COPY)
        copy = Variable(code, [Reg("ptr", 0, "null")])
        limit = code.intrinsic("umin", worthwhile, _LARGEST_COPY // update.type.size)
        with code.when(code.compare("ule", count, limit)):
            copy.set([start := code.call("ptr", "PyMem_RawMalloc", self._memory.spans[update.storage].size)])
            with code.counting(code.select(self._exists(start), count, 0)) as offset:
                code.store(code.address(ELEMENTS[update.type], start, offset), self._identities(update, 0)[0])
        return copy.get()[0]

    def _exists(self, copy: Reg) -> Reg:
        return self._code.compare("ne", copy, Reg("ptr", 0, "null"))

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

    def _apply(self, update: Atomic, private: bool, offset: Reg, operand: Reg) -> None:
        code = self._code
        start = self._copies[update.storage][1] if private else self._memory.spans[update.storage].start
        address = code.address(operand.element, start, offset)
        if private:
            code.store(address, self._combine(update, code.load(operand.element, 0, address), operand))
        else:
            atomics.update(code, update, address, [operand])

    def _publish(self, update: Atomic, offset: Reg, total: Reg) -> None:
        """An untouched total is skipped: its offset may be out of bounds, or its element not this loop's to write."""
        code, bits = self._code, f"i{update.type.bits}"
        pair = [code.convert("bitcast", each, bits) for each in (total, self._identities(update, 0)[0])]
        with code.when(code.compare("ne", *pair)):
            self._apply(update, False, offset, total)
