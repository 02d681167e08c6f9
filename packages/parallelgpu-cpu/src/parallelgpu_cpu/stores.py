"""Stores. None writes for an inactive lane, not even the value that is already there."""

from functools import partial, reduce

from parallelgpu.ir import Const, Load, Store, Type, Value

from .assembly import Reg, Variable, ramp
from .counting import terms_of
from .crosswise import is_transposed, store_columns
from .lines import Lines
from .memory import Memory
from .plan import Plan
from .records import store_record
from .spacing import store_spaced
from .tile import Tile, stored

_PIECE, _FEW_FLAGS = 16, 1 << 17  # bytes


class Stores:
    def __init__(self, plan: Plan, tile: Tile, lines: Lines, memory: Memory) -> None:
        self._tile, self._code, self._lines, self._memory = tile, tile.code, lines, memory
        self._crosswise = {each for each, step in plan.row_steps.items() if is_transposed(tile.layout, step)}
        self._bypassed, self._neighbours = plan.bypassed(tile.layout), plan.neighbours
        self._fixed = plan.fixed

    def store(self, store: Store) -> None:
        tile, (offset, value) = self._tile, store.args
        step = self._memory.step(store) if self._lines.steps.is_dense(offset) else 0
        if not tile.layout.lanes:
            self._store_scalar(store)
        elif store in self._memory.buffered:
            for address, part in zip(self._memory.buffered[store], self._stored_parts(value, tile.full), strict=True):
                self._code.store(address, part)
        elif store.storage.space == "private":
            self._store_private(store)
        elif not tile.shapes[offset] | tile.shapes[value]:
            self._store_scalar(store)
        elif abs(step) == 1 or (step and (tile.target.masks(value.type) or store in self._neighbours)):
            if stores := self._neighbours.get(store, [store]):
                self._store_along_line(stores)
        elif store in self._neighbours:
            if stores := self._neighbours[store]:
                fields = [self._stored_parts(each.args[1], tile.full) for each in stores]
                store_record(tile, self._memory, stores[0], fields)
        elif store in self._crosswise:
            self._store_crosswise(store)
        else:
            self._scatter(store)

    def _store_scalar(self, store: Store) -> None:
        offset, value = store.args
        start, index = self._memory.spans[store.storage].start, self._lines.get(offset, 0).start
        address, [scalar] = self._code.address(stored(value.type), start, index), self._stored_parts(value, 0)
        self._store_one(store, address, scalar, self._memory.spans[store.storage].alias_class)

    def _store_one(self, store: Store, address: Reg, value: Reg, note: str = "") -> None:
        """A flag that is already set goes to a spare place, so that threads do not fight over its cache line."""
        code = self._code
        if self._is_flag(store):
            place, note = Variable(code, [address]), ""
            with code.when(code.compare("ule", self._memory.spans[store.storage].size, _FEW_FLAGS)):
                is_set = code.compare("eq", code.load(value.element, 0, address), value)
                place.set([code.select(is_set, code.reserve(value.element), address)])
            [address] = place.get()
        code.store(address, value, note)

    def _is_flag(self, store: Store) -> bool:
        """Whether many iterations probably set one element to the same constant, as in `seen[label[i]] = True`."""
        offset, value = store.args
        if not isinstance(value, Const) or value.type.kind == "f" or store.storage.space != "global":
            return False
        terms = [each for each in terms_of((offset, 1)) if each and each not in self._fixed]
        return all(isinstance(each, Load) for each in terms)

    def _store_along_line(self, stores: list[Store]) -> None:
        """The stores are to adjacent fields."""
        tile, code, type_, step = self._tile, self._code, stores[0].type, self._memory.step(stores[0])
        addresses, conditions = self._memory.locate(stores[0], type_, tile.full, check_bounds=False)
        parts = list(zip(*(self._stored_parts(each.args[1], tile.full) for each in stores), strict=True))
        scattered, after = code.label("scattered"), code.label("stored")
        if conditions:
            code.require(self._lines.all_of(conditions), scattered, expect=True)
        bypasses = step == 1 and stores[0].storage in self._bypassed and tile.layout.lanes * type_.size >= _PIECE
        if tile.mask.whole or bypasses or not tile.target.mask_registers:  # AVX2's masked stores are slow on AMD
            with tile.if_all_active(after):
                if bypasses:
                    self._store_past_caches(addresses, [part for (part,) in parts], type_, after)
                for address, fields in zip(addresses, parts, strict=True):
                    store_spaced(code, address, fields, step, None)
        is_done = tile.mask.is_full or tile.target.masks(type_)
        if is_done and not tile.mask.is_full:
            for address, fields, bits in zip(addresses, parts, tile.active_bits(), strict=True):
                store_spaced(code, address, fields, step, bits)
        if conditions or not is_done:
            code.goto(after if is_done else scattered)
            code.start(scattered)
            for store in stores:
                self._scatter(store)
        code.enter(after)

    def _store_past_caches(self, addresses: list[Reg], parts: list[Reg], type_: Type, after: str) -> None:
        """If the addresses are aligned, as NumPy's allocations are, to a piece."""
        code, count = self._code, _PIECE // type_.size
        bits = reduce(partial(code.binary, "or"), [code.convert("ptrtoint", each, "i64") for each in addresses])
        with code.when(code.compare("eq", code.binary("and", bits, _PIECE - 1), 0)):
            for address, part in zip(addresses, parts, strict=True):
                for first in range(0, part.lanes, count):
                    piece = code.shuffle(part, ramp("i32", first, count))
                    at = code.address(part.element, address, first)
                    code.do(f"store {piece}, {at}, align {_PIECE}, !nontemporal !{{i32 1}}")
            code.leave_for(after)

    def _store_crosswise(self, store: Store) -> None:
        tile, code, value = self._tile, self._code, store.args[1]
        after, parts = code.label("stored"), self._stored_parts(value, tile.full)
        with tile.if_all_active(after):
            for vector, addresses in enumerate(self._memory.columns(store, value.type)):
                store_columns(code, parts[vector :: tile.layout.vectors], addresses)
        if not tile.mask.is_full:
            self._scatter(store)
        code.enter(after)

    def _scatter(self, store: Store) -> None:
        with self._memory.each_address(store, store.type) as (_, address, [value]):
            self._store_one(store, address, self._tile.to_memory(store.type, value))

    def _store_private(self, store: Store) -> None:
        tile, code, (offset, value) = self._tile, self._code, store.args
        if tile.shapes[offset]:
            self._scatter(store)
            return
        addresses, parts = self._memory.private_parts(store, value.type), self._stored_parts(value, tile.full)
        if not tile.mask.whole:
            parts = tile.blend(parts, [code.load(stored(value.type), tile.layout.lanes, at) for at in addresses])
        for address, part in zip(addresses, parts, strict=True):
            code.store(address, part)

    def _stored_parts(self, value: Value, shape: int) -> list[Reg]:
        return [self._tile.to_memory(value.type, part) for part in self._tile.get(value, shape)]
