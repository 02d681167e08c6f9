"""Loads, stores and atomic updates. None touches a word outside its storage, or writes for an inactive lane."""

from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial, reduce
from typing import NamedTuple

from parallelgpu.ir import I32, Access, Atomic, Load, Storage, Store, Type, Value, walk

from .assembly import Reg, Variable, constant, ramp, vector_type, word
from .crosswise import is_transposed, load_columns, store_columns
from .lines import Lines
from .plan import Plan
from .spacing import load_spaced, store_spaced
from .tile import Tile, stored
from .uniformity import LANES

_PIECE = 16  # bytes


class Span(NamedTuple):
    start: Reg
    size: Reg  # in bytes
    alias_class: str


class Memory:
    """A private storage interleaves the tile's lanes, so that a uniform offset is a contiguous access."""

    def __init__(self, tile: Tile, lines: Lines, plan: Plan) -> None:
        self._tile, self._code, self._lines = tile, tile.code, lines
        self._crosswise = plan.crosswise if is_transposed(tile.layout) else set()
        self._speculative = plan.speculative  # these may be out of bounds, in which case their value is not used
        read = {each.storage for each in walk(plan.kernel.body) if isinstance(each, Load)}
        self._bypassed = set(plan.kernel.storages) - read if tile.layout.bypasses_caches else set()
        self._neighbours = plan.neighbours
        self.spans: dict[Storage, Span] = {}
        self.buffered: dict[Access, list[Reg]] = {}  # the addresses of the parts, for a stream

    def load(self, load: Load) -> list[Reg]:
        tile, offset = self._tile, load.args[0]
        if load in self.buffered:
            parts = [self._code.load(stored(load.type), tile.layout.lanes, at) for at in self.buffered[load]]
        elif load.storage.space == "private":
            parts = self._load_private(load)
        elif not tile.shapes[offset] & LANES:
            parts = [self._load_scalar(load, row) for row in self._lines.rows(offset)]
        elif self._lines.steps.is_dense(offset):
            parts = self._load_along_line(load)
        elif load in self._crosswise:
            parts = self._load_crosswise(load)
        else:
            parts = self._gather(load)
        return [tile.from_memory(load.type, part) for part in parts]

    def store(self, store: Store) -> None:
        tile, (offset, value) = self._tile, store.args
        step = self._step(store) if self._lines.steps.is_dense(offset) else 0
        if not tile.layout.lanes:
            self._store_scalar(store)
        elif store in self.buffered:
            for address, part in zip(self.buffered[store], self._stored_parts(value, tile.full), strict=True):
                self._code.store(address, part)
        elif store.storage.space == "private":
            self._store_private(store)
        elif not tile.shapes[offset] | tile.shapes[value]:
            self._store_scalar(store)
        elif abs(step) == 1 or (step and (tile.target.masks(value.type) or store in self._neighbours)):
            if stores := self._neighbours.get(store, [store]):
                self._store_along_line(stores)
        elif store in self._crosswise:
            self._store_crosswise(store)
        else:
            self._scatter(store)

    def atomic(self, atomic: Atomic) -> list[Reg]:
        tile = self._tile
        is_counter = atomic.name == "add" and atomic.type.kind != "f" and not tile.shapes[atomic.args[0]]
        if is_counter and tile.layout.lanes and atomic.storage.space != "private":
            return self._add_at_once(atomic)
        with self._each_address(atomic, atomic.type) as (lane, address, operands):
            old = self.update(atomic, address, operands)
            if not tile.layout.lanes:
                return [old]
            tile.put_result(lane, atomic.type, old)
        return tile.results(atomic.type)

    def _add_at_once(self, atomic: Atomic) -> list[Reg]:
        """One update for the tile. Each lane's old value then includes what the lanes before it added."""
        tile, code, lanes = self._tile, self._code, self._tile.layout.lanes
        zeros = tile.filled(atomic.type, 0, tile.full)
        total, befores = tile.filled(atomic.type, 0, 0)[0], []
        for amounts in tile.blend(tile.get(atomic.args[1], tile.full), zeros):
            running = amounts
            for power in range(lanes.bit_length() - 1):
                running = code.binary(
                    "add", running, code.shuffle(zeros[0], ramp("i32", lanes - 2**power, lanes), running)
                )
            befores.append(code.binary("add", code.binary("sub", running, amounts), code.splat(total, lanes)))
            total = code.binary(
                "add", total, code.define(total.element, 0, f"extractelement {running}, i32 {lanes - 1}")
            )
        address = code.address(
            total.element, self.spans[atomic.storage].start, self._lines.get(atomic.args[0], 0).start
        )
        old = code.splat(self.update(atomic, address, [total]), lanes)
        return [code.binary("add", old, before) for before in befores]

    def update(self, atomic: Atomic, address: Reg, operands: list[Reg]) -> Reg:
        """One indivisible update. LLVM's float addition compares bits, so it ends on a NaN too."""
        code, element, kind = self._code, operands[0].element, atomic.type.kind
        if atomic.name == "cas":
            instruction = f"cmpxchg {address}, {operands[0]}, {operands[1]} monotonic monotonic"
            pair = code.define(f"{{{element}, i1}}", 0, instruction)
            return code.define(element, 0, f"extractvalue {pair}, 0")
        name = {"exchange": "xchg"}.get(atomic.name, atomic.name)
        prefix = "f" if kind == "f" else "u" if kind == "u" and name in ("min", "max") else ""
        return code.define(element, 0, f"atomicrmw {prefix}{name} {address}, {operands[0]} monotonic")

    def count(self, storage: Storage, type_: Type) -> Reg:
        return self._code.binary("udiv", self.spans[storage].size, type_.size)

    def limits(self, storage: Storage, type_: Type) -> tuple[Reg, Reg]:
        """An address and a last offset, between which any element may be read even if the storage is empty."""
        code = self._code
        with code.at_entry():
            count = self.count(storage, type_)
            start = code.select(code.compare("eq", count, 0), Reg("ptr", 0, "%block"), self.spans[storage].start)
            return start, code.intrinsic("usub.sat", count, 1)

    # Loads

    def _may_load_all(self, load: Load) -> bool:
        return self._tile.mask.whole is not None and load not in self._speculative

    def _has_own_mask(self, load: Load) -> bool:
        return self._tile.shapes[load] == self._tile.full and load not in self._speculative

    def _load_scalar(self, load: Load, row: int) -> Reg:
        code, element = self._code, stored(load.type)
        start, offset = self.spans[load.storage].start, self._lines.get(load.args[0], row).start
        if load in self._speculative or (self._tile.shapes[load] and not self._may_load_all(load)):
            start, last = self.limits(load.storage, load.type)
            offset = code.intrinsic("umin", offset, last)
        return code.load(element, 0, code.address(element, start, offset), self.spans[load.storage].alias_class)

    def _load_along_line(self, load: Load) -> list[Reg]:
        """Loads whole vectors where they are in bounds, since masked loads escape some processors' prefetching."""
        tile, code, element = self._tile, self._code, stored(load.type)
        lanes, step, offset = tile.layout.lanes, self._step(load), load.args[0]
        addresses, conditions = self._locate(load, load.type, tile.shapes[load], not self._may_load_all(load))
        edge, after = code.label("edge"), code.label("loaded")
        if conditions:
            code.require(self._lines.all_of(conditions), edge, expect=True)
        parts = [load_spaced(code, element, lanes, step, address) for address in addresses]
        if not conditions:
            return parts
        result = Variable(code, parts)
        code.goto(after)
        code.start(edge)
        # A clamp or a remainder leaves the line in every row, but the bounds only at the ends of the storage.
        often = offset in self._lines.steps.doubtful and tile.target.gathers and load.type.size >= 4
        result.set(self._gather(load) if often else self._load_one_by_one(load))
        code.enter(after)
        return result.get()

    def _load_one_by_one(self, load: Load) -> list[Reg]:
        """Slow, but little code."""
        tile, code, offset, element = self._tile, self._code, load.args[0], stored(load.type)
        (start, last), width, shape = self.limits(load.storage, load.type), tile.layout.width, tile.shapes[load]
        rows, results = self._lines.rows(offset), tile.buffer(0)
        spilled = tile.spill(offset, 1, shape) if offset in self._lines.steps.doubtful else None
        with code.counting(word(width)) as lane:
            for row in rows:
                place = code.binary("add", lane, row * width)
                if spilled:
                    position = code.resize(tile.pick(offset, spilled, place), "i64")
                else:
                    distance = code.binary("mul", lane, self._step(load))
                    position = code.binary("add", self._lines.get(offset, row).start, distance)
                value = code.load(element, 0, code.address(element, start, code.intrinsic("umin", position, last)))
                code.store(code.address(element, results, place), value)
        return [code.load(element, tile.layout.lanes, at) for at in tile.spread(load.type, results, shape)]

    def _load_crosswise(self, load: Load) -> list[Reg]:
        tile, code = self._tile, self._code
        partly, after = code.label("partly"), code.label("loaded")
        if not tile.mask.whole:
            code.require(tile.all_active(), partly)
        vectors = [
            load_columns(code, stored(load.type), tile.layout.rows, each) for each in self._columns(load, load.type)
        ]
        parts = [vectors[vector][row] for row, vector in tile.cells(tile.full)]
        if tile.mask.whole:
            return parts
        result = Variable(code, parts)
        code.goto(after)
        code.start(partly)
        result.set(self._gather(load))
        code.enter(after)
        return result.get()

    def _gather(self, load: Load) -> list[Reg]:
        tile, code = self._tile, self._code
        offsets = tile.own(load.args[0])
        if self._has_own_mask(load):
            return self._gather_active(load, offsets)
        start, last = self.limits(load.storage, load.type)
        if load.args[0].type is I32:
            last = code.resize(code.intrinsic("umin", last, I32.high), "i32")
        last, everywhere = code.splat(last, tile.layout.lanes), constant("i1", 1, tile.layout.lanes)
        return [self._gather_part(load.type, start, code.intrinsic("umin", each, last), everywhere) for each in offsets]

    def _gather_active(self, load: Load, offsets: list[Reg]) -> list[Reg]:
        tile, start = self._tile, self.spans[load.storage].start
        pairs = zip(offsets, tile.active_bits(), strict=True)
        if tile.target.gathers:
            return [self._gather_part(load.type, start, offset, bits) for offset, bits in pairs]
        # Inactive lanes read element 0, which saves a branch for each lane.
        everywhere = constant("i1", 1, tile.layout.lanes)
        return [
            self._gather_part(load.type, start, self._code.select(bits, each, 0), everywhere) for each, bits in pairs
        ]

    def _gather_part(self, type_: Type, start: Reg, offsets: Reg, bits: Reg) -> Reg:
        code, element = self._code, stored(type_)
        if type_.size < 4 and self._tile.target.gathers:
            return self._gather_within_words(type_, start, offsets, bits)
        vector, addresses = vector_type(element, offsets.lanes), code.address(element, start, offsets)
        operands = f"{addresses.type} align {type_.size} {addresses.name}, {bits}, {vector} zeroinitializer"
        return code.define(element, offsets.lanes, f"call {vector} @llvm.masked.gather({operands})")

    def _gather_within_words(self, type_: Type, start: Reg, offsets: Reg, bits: Reg) -> Reg:
        """An aligned word lies in one page, so its other bytes can be read too."""
        code, scale = self._code, type_.size.bit_length() - 1
        before = code.binary("lshr", code.binary("and", code.convert("ptrtoint", start, offsets.element), 3), scale)
        offsets = code.binary("add", offsets, code.splat(before, offsets.lanes))
        first = code.intrinsic("ptrmask", start, word(-4))
        words = self._gather_part(I32, first, code.binary("lshr", offsets, 2 - scale), bits)
        shifts = code.binary("and", code.binary("shl", code.resize(offsets, "i32"), 3 + scale), 31)
        return code.resize(code.binary("lshr", words, shifts), stored(type_))

    def _load_private(self, load: Load) -> list[Reg]:
        tile, code, offset = self._tile, self._code, load.args[0]
        if not tile.shapes[offset]:
            return [
                code.load(stored(load.type), tile.layout.lanes, at, self.spans[load.storage].alias_class)
                for at in self._private_parts(load, load.type)
            ]
        lanes, offsets = tile.layout.lanes, []
        for number, part in enumerate(tile.get(offset, tile.full)):
            scaled = code.binary("mul", code.resize(part, "i32"), tile.layout.size)
            offsets.append(code.binary("add", scaled, ramp("i32", number * lanes, lanes)))
        return self._gather_active(load, offsets)

    # Stores

    def _store_scalar(self, store: Store) -> None:
        offset, value = store.args
        start, index = self.spans[store.storage].start, self._lines.get(offset, 0).start
        address = self._code.address(stored(value.type), start, index)
        self._code.store(address, self._stored_parts(value, 0)[0], self.spans[store.storage].alias_class)

    def _store_along_line(self, stores: list[Store]) -> None:
        """The stores are to adjacent fields."""
        tile, code, type_, step = self._tile, self._code, stores[0].args[1].type, self._step(stores[0])
        addresses, conditions = self._locate(stores[0], type_, tile.full, check_bounds=False)
        parts = list(zip(*(self._stored_parts(each.args[1], tile.full) for each in stores), strict=True))
        partly, scattered, after = code.label("partly"), code.label("scattered"), code.label("stored")
        if conditions:
            code.require(self._lines.all_of(conditions), scattered, expect=True)
        if tile.mask.whole or not tile.target.mask_registers:  # AVX2's masked stores are slow on AMD
            code.require(tile.all_active(), partly, expect=True if tile.mask.whole else None)
            if step == 1 and stores[0].storage in self._bypassed and tile.layout.lanes * type_.size >= _PIECE:
                self._store_past_caches(addresses, [part for (part,) in parts], type_, after)
            for address, fields in zip(addresses, parts, strict=True):
                store_spaced(code, address, fields, step, None)
            code.goto(after)
            code.start(partly)
        if masked := tile.target.masks(type_):
            for address, fields, bits in zip(addresses, parts, tile.active_bits(), strict=True):
                store_spaced(code, address, fields, step, bits)
        if conditions or not masked:
            code.goto(after if masked else scattered)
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
                    piece, at = (
                        code.shuffle(part, ramp("i32", first, count)),
                        code.address(part.element, address, first),
                    )
                    code.do(f"store {piece}, {at}, align {_PIECE}, !nontemporal !{{i32 1}}")
            code.leave_for(after)

    def _store_crosswise(self, store: Store) -> None:
        tile, code, value = self._tile, self._code, store.args[1]
        partly, after, parts = code.label("partly"), code.label("stored"), self._stored_parts(value, tile.full)
        code.require(tile.all_active(), partly)
        for vector, addresses in enumerate(self._columns(store, value.type)):
            store_columns(code, parts[vector :: tile.layout.vectors], addresses)
        code.goto(after)
        code.start(partly)
        self._scatter(store)
        code.enter(after)

    def _scatter(self, store: Store) -> None:
        type_ = store.args[1].type
        with self._each_address(store, type_) as (_, address, [value]):
            self._code.store(address, self._tile.to_memory(type_, value))

    def _store_private(self, store: Store) -> None:
        tile, code, (offset, value) = self._tile, self._code, store.args
        if tile.shapes[offset]:
            self._scatter(store)
            return
        addresses, parts = self._private_parts(store, value.type), self._stored_parts(value, tile.full)
        if not tile.mask.whole:
            parts = tile.blend(parts, [code.load(stored(value.type), tile.layout.lanes, at) for at in addresses])
        for address, part in zip(addresses, parts, strict=True):
            code.store(address, part)

    def _stored_parts(self, value: Value, shape: int) -> list[Reg]:
        return [self._tile.to_memory(value.type, part) for part in self._tile.get(value, shape)]

    # Addresses

    def _locate(self, access: Access, type_: Type, shape: int, check_bounds: bool) -> tuple[list[Reg], list[Reg]]:
        """Where each part starts, for a dense offset, and the conditions on which it does."""
        tile, code, offset, element = self._tile, self._code, access.args[0], stored(type_)
        step = self._step(access)
        addresses: list[Reg] = []
        conditions: list[Reg] = []
        for row, vector in tile.cells(shape):
            if not vector:
                line = self._lines.get(offset, row)
                lowest, _ = self._lines.ends(offset, line.start)
                first = code.address(element, self.spans[access.storage].start, lowest)
                conditions += line.conditions
                if check_bounds:
                    with code.at_entry():
                        reach = abs(step) * (tile.layout.width - 1)
                        starts = code.intrinsic("usub.sat", self.count(access.storage, type_), reach)
                    conditions.append(code.compare("ult", lowest, starts))
            place = vector if step > 0 else tile.layout.vectors - 1 - vector
            addresses.append(code.address(element, first, place * tile.layout.lanes * abs(step)))
        return addresses, conditions

    def _columns(self, access: Access, type_: Type) -> list[list[Reg]]:
        """The address of each lane in the first row, vector by vector."""
        tile, code, offset, start = self._tile, self._code, access.args[0], self.spans[access.storage].start
        spilled, lanes = tile.spill(offset, 1, LANES), tile.layout.lanes
        addresses = [
            code.address(stored(type_), start, tile.pick(offset, spilled, word(k))) for k in range(tile.layout.width)
        ]
        return [addresses[first : first + lanes] for first in range(0, len(addresses), lanes)]

    def _step(self, access: Access) -> int:
        return self._lines.steps.of(access.args[0]) or 0

    def _private_parts(self, access: Access, type_: Type) -> list[Reg]:
        code = self._code
        offset = code.binary("mul", self._lines.get(access.args[0], 0).start, self._tile.layout.size)
        return self._tile.spread(
            type_, code.address(stored(type_), self.spans[access.storage].start, offset), self._tile.full
        )

    @contextmanager
    def _each_address(self, access: Access, type_: Type) -> Iterator[tuple[Reg, Reg, list[Reg]]]:
        """Gives each active lane's number, address and other operands."""
        code = self._code
        with self._tile.each_lane(access.args) as (lane, [offset, *operands]):
            offset = code.resize(offset, "i64")
            if access.storage.space == "private":
                offset = code.binary("add", code.binary("mul", offset, self._tile.layout.size), lane)
            yield lane, code.address(stored(type_), self.spans[access.storage].start, offset), operands
