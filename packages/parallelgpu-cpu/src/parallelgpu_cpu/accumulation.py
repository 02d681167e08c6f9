"""Keeps accumulations away from shared memory until a thread has finished its share of a launch."""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial, reduce

from parallelgpu.ir import Atomic, Loop, Storage, Value

from . import atomics
from .assembly import ELEMENTS, Reg, Variable, constant
from .copies import Copy
from .grid import WORKER
from .memory import Memory
from .plan import Plan
from .sharing import Sharing
from .tile import Mask, Tile


class Accumulators:
    """An offset that is fixed for the launch gets a total in each lane. A small storage gets a copy in each thread."""

    def __init__(self, plan: Plan, tile: Tile, memory: Memory, sharing: Sharing, iterations: Reg) -> None:
        self._tile, self._code, self._memory, self._sharing = tile, tile.code, memory, sharing
        self._own, self._accumulations, self._subtotals = plan.kernel.own_updates, plan.accumulations, plan.subtotals
        self._totals: dict[Atomic, Variable] = {}
        self._copies: dict[Storage, Copy] = {}
        for storage, updates in plan.accumulations.items():
            for update in updates:
                if plan.is_total(update):
                    self._totals[update] = Variable(self._code, _identities(tile, update))
                elif storage not in self._copies:
                    self._copies[storage] = Copy(tile, memory, update, storage in self._own)
        with self._code.at_entry():
            self._decide(iterations)

    def _decide(self, iterations: Reg) -> None:
        """Every thread comes to the same answers."""
        code, sharing, many = self._code, self._sharing, self._code.convert("uitofp", iterations, "double")
        self._has_copy: dict[Storage, Reg] = {}
        for storage, copy in self._copies.items():
            each = sharing.elements_under_locks if copy.is_own else sharing.elements_by_atomics
            self._has_copy[storage] = copy.is_worthwhile(code.binary("fmul", many, each))
        never_atomic = [each for each in self._copies if self.is_plain(each)]
        may_have_help = constant("i1", int(not (sharing.is_alone and self._own)))
        self._has_help = reduce(partial(code.binary, "and"), [self._has_copy[x] for x in never_atomic], may_have_help)
        self._has_copy |= dict.fromkeys(never_atomic, self._has_help)  # a thread that is alone needs none
        self.sizes_of_copies = {  # 0 where a launch makes none
            copy.storage: code.select(self._has_copy[storage], self._memory.spans[storage].size, 0)
            for storage, copy in self._copies.items()
        }

    def begin(self) -> None:
        """Once the copies have their memory. One that is not made then stands for the storage itself."""
        code, spans = self._code, self._memory.spans
        if self._own:
            with code.when(code.binary("xor", self._has_help, -1)):
                code.call("void", "parallelgpu_go_alone", WORKER)
        for storage, copy in self._copies.items():
            copy.clear()
            with code.at_entry():
                start = code.select(self._has_copy[storage], spans[copy.storage].start, spans[storage].start)
            spans[copy.storage] = spans[copy.storage]._replace(start=start)

    def is_plain(self, storage: Storage) -> bool:
        """Whether its updates never need an atomic instruction."""
        is_copied = storage in self._copies and self._sharing.prefers_alone
        return storage.space == "group" or (storage in self._own and (is_copied or self._sharing.is_alone))

    def takes(self, atomic: Atomic) -> bool:
        return atomic.storage in self._accumulations

    def add(self, tile: Tile, memory: Memory, update: Atomic) -> None:
        """An inner loop may have a tile of its own."""
        code, offset = self._code, update.args[0]
        if update in self._totals:
            pairs = zip(self._totals[update].get(), _contributions(tile, update), strict=True)
            self._totals[update].set([atomics.combine(code, update, *pair) for pair in pairs])
        elif not tile.shapes[offset]:
            self._add_once(update, tile.own(offset)[0], self._reduce(update, _contributions(tile, update)))
        else:
            for moved, is_plain in self._destinations(update):
                if is_plain and memory.is_contiguous(update):
                    self._add_vectors(tile, memory, moved)
                    continue
                with memory.each_address(moved, update.type) as (_, address, operands):
                    atomics.update(code, moved, address, operands, is_plain)

    def open(self, loop: Loop) -> None:
        self._totals |= {x: Variable(self._code, _identities(self._tile, x)) for x in self._subtotals_of(loop)}

    def close(self, loop: Loop) -> None:
        """Makes the updates that the loop has added up."""
        tile, code, mask = self._tile, self._code, self._tile.mask
        for update in self._subtotals_of(loop):
            total = Value(update.type)
            tile.shapes[total], tile.values[total] = tile.full, self._totals[update].get()
            touched = [atomics.is_touched(code, update, part) for part in tile.values[total]]
            if tile.layout.lanes:
                tile.mask = Mask(list(map(tile.operations.to_flags, touched)))
            with code.when(tile.any(tile.mask.parts) if tile.layout.lanes else touched[0]):
                self.add(tile, self._memory, replace(update, args=(update.args[0], total)))
        tile.mask = mask

    def _subtotals_of(self, loop: Loop) -> list[Atomic]:
        return [update for update, own in self._subtotals.items() if own is loop]

    def flush(self) -> None:
        for update in (each for each in self._totals if each not in self._subtotals):
            total = self._reduce(update, self._totals[update].get())
            with self._code.when(atomics.is_touched(self._code, update, total)):
                self._add_once(update, self._tile.own(update.args[0])[0], total)
        for copy in self._copies.values():
            copy.merge()

    def _add_once(self, update: Atomic, offset: Reg, total: Reg) -> None:
        for moved, is_plain in self._destinations(update):
            address = self._code.address(ELEMENTS[update.type], self._memory.spans[moved.storage].start, offset)
            atomics.update(self._code, moved, address, [total], is_plain)

    def _add_vectors(self, tile: Tile, memory: Memory, update: Atomic) -> None:
        """One after another, since the rows of a tile may meet."""
        addresses, _ = memory.locate(update, update.type, tile.full, check_bounds=False)
        masks = [None] * len(addresses) if tile.mask.is_full else tile.active_bits()
        for address, part, mask in zip(addresses, tile.get(update.args[1], tile.full), masks, strict=True):
            atomics.update_vector(self._code, update, address, part, mask)

    def _destinations(self, update: Atomic) -> Iterator[tuple[Atomic, bool]]:
        """Branches to each place where the update may go, and tells whether it is plain there."""
        code, is_plain = self._code, self.is_plain(update.storage)
        if not (copy := self._copies.get(update.storage)):
            yield update, is_plain
        elif is_plain:
            yield replace(update, storage=copy.storage), True
        else:
            shared, after = code.label("shared"), code.label("accumulated")
            code.require(self._has_copy[update.storage], shared, expect=True)
            yield replace(update, storage=copy.storage), True
            code.goto(after)
            code.start(shared)
            yield update, False
            code.enter(after)

    def _reduce(self, update: Atomic, parts: list[Reg]) -> Reg:
        total = reduce(partial(atomics.combine, self._code, update), parts)
        start = [constant(total.element, atomics.identity(update))] if update.type.kind == "f" else []
        return self._code.reduce(atomics.operation(update), total, *start) if total.lanes else total


def _identities(tile: Tile, update: Atomic) -> list[Reg]:
    return tile.filled(update.type, atomics.identity(update), tile.full)


def _contributions(tile: Tile, update: Atomic) -> list[Reg]:
    parts = tile.get(update.args[1], tile.full)
    return tile.blend(parts, _identities(tile, update)) if tile.layout.lanes else parts
