"""Loads. None touches an aligned word that is outside its storage."""

from collections.abc import Callable
from functools import partial

from parallelgpu.ir import I32, Load, Storage, Type

from .assembly import Reg, Variable, constant, ramp, vector_type, word
from .crosswise import is_transposed, load_columns
from .lines import Lines
from .memory import Memory
from .plan import Plan
from .records import load_record
from .spacing import load_spaced
from .tables import Table, cut_from_words
from .tile import Tile, stored
from .uniformity import LANES
from .windows import load_window


class Loads:
    def __init__(self, plan: Plan, tile: Tile, lines: Lines, memory: Memory) -> None:
        self._tile, self._code, self._lines, self._memory = tile, tile.code, lines, memory
        self._crosswise = {each for each, step in plan.row_steps.items() if is_transposed(tile.layout, step)}
        self._speculative = plan.speculative  # these may be out of bounds, in which case their value is not used
        self._lookups, self._tables, self._records = plan.lookups, dict[Storage, Table](), plan.records
        self._windows = plan.windows.tried

    def load(self, load: Load) -> list[Reg]:
        tile, offset = self._tile, load.args[0]
        if (record := self._records.get(load)) and load is next(iter(record.fields)):
            parts, count = self._try_window(record.fields, self._load_record), len(tile.own(offset))
            self._memory.fetched.update({x: parts[at * count :][:count] for at, x in enumerate(record.fields)})
        if load in self._memory.fetched:
            parts = self._memory.fetched.pop(load)
        elif load in self._memory.buffered:
            parts = [self._code.load(stored(load.type), tile.layout.lanes, at) for at in self._memory.buffered[load]]
        elif load.storage.space == "private":
            parts = self._load_private(load)
        elif not tile.shapes[offset] & LANES:
            parts = [self._load_scalar(load, row) for row in self._lines.rows(offset)]
        elif self._lines.steps.is_dense(offset):
            parts = self._load_along_line(load)
        elif load in self._crosswise and load not in self._speculative:
            parts = self._load_crosswise(load)
        else:
            is_lookup = load in self._lookups and tile.layout.lanes * max(load.type.size, 4) >= 64
            parts = self._try_window({load: 0}, self._look_up if is_lookup else self._gather)
        return [tile.from_memory(load.type, part) for part in parts]

    def _may_load_all(self, load: Load) -> bool:
        return self._tile.mask.whole is not None and load not in self._speculative

    def _has_own_mask(self, load: Load) -> bool:
        return self._tile.shapes[load] == self._tile.full and load not in self._speculative

    def _load_scalar(self, load: Load, row: int) -> Reg:
        code, element = self._code, stored(load.type)
        start, offset = self._memory.spans[load.storage].start, self._lines.get(load.args[0], row).start
        if load in self._speculative or (self._tile.shapes[load] and not self._may_load_all(load)):
            start, last = self._memory.limits(load.storage, load.type)
            offset = code.intrinsic("umin", offset, last)
        return code.load(element, 0, code.address(element, start, offset), self._memory.spans[load.storage].alias_class)

    def _load_along_line(self, load: Load) -> list[Reg]:
        """Loads whole vectors where they are in bounds, since masked loads escape some processors' prefetching."""
        tile, code, element = self._tile, self._code, stored(load.type)
        lanes, step, offset = tile.layout.lanes, self._memory.step(load), load.args[0]
        addresses, conditions = self._memory.locate(load, load.type, tile.shapes[load], not self._may_load_all(load))
        edge = code.label("edge")
        if conditions:
            code.require(self._lines.all_of(conditions), edge, expect=True)
        parts = [load_spaced(code, element, lanes, step, address) for address in addresses]
        if not conditions:
            return parts
        # A clamp or a remainder leaves the line in every row, but the bounds only at the ends of the storage.
        is_doubtful = offset in self._lines.steps.doubtful
        if step == 1 and not is_doubtful and self._has_own_mask(load) and tile.target.masks(load.type):
            return self._or_else(parts, edge, partial(self._load_active, addresses), load)
        often = is_doubtful and tile.target.gathers and load.type.size >= 4
        return self._or_else(parts, edge, self._gather if often else self._load_one_by_one, load)

    def _or_else(self, parts: list[Reg], label: str, slowly: Callable[[Load], list[Reg]], load: Load) -> list[Reg]:
        """Joins the quick way, which gave `parts`, with a slow one that starts at a label."""
        code = self._code
        result = Variable(code, parts)
        code.goto(after := code.label("loaded"))
        code.start(label)
        result.set(slowly(load))
        code.enter(after)
        return result.get()

    def _try_window(self, fields: dict[Load, int], slowly: Callable[[Load], list[Reg]]) -> list[Reg]:
        if (first := next(iter(fields))) not in self._windows:
            return slowly(first)
        apart = self._code.label("apart")
        return self._or_else(load_window(self._tile, self._memory, fields, apart), apart, slowly, first)

    def _load_record(self, first: Load) -> list[Reg]:
        record = self._records[first]
        return load_record(self._tile, self._memory, record, all(map(self._has_own_mask, record.fields)))

    def _load_active(self, addresses: list[Reg], load: Load) -> list[Reg]:
        pairs = zip(addresses, self._tile.active_bits(), strict=True)
        return [self._code.load_masked(stored(load.type), at, bits) for at, bits in pairs]

    def _load_one_by_one(self, load: Load) -> list[Reg]:
        """Slow, but little code."""
        tile, code, offset, element = self._tile, self._code, load.args[0], stored(load.type)
        (start, last), width, shape = self._memory.limits(load.storage, load.type), tile.layout.width, tile.shapes[load]
        rows, results = self._lines.rows(offset), tile.buffer(0)
        spilled = tile.spill(offset, 1, shape) if offset in self._lines.steps.doubtful else None
        with code.counting(word(width)) as lane:
            for row in rows:
                place = code.binary("add", lane, row * width)
                if spilled:
                    position = code.resize(tile.pick(offset, spilled, place), "i64")
                else:
                    distance = code.binary("mul", lane, self._memory.step(load))
                    position = code.binary("add", self._lines.get(offset, row).start, distance)
                value = code.load(element, 0, code.address(element, start, code.intrinsic("umin", position, last)))
                code.store(code.address(element, results, place), value)
        return [code.load(element, tile.layout.lanes, at) for at in tile.spread(load.type, results, shape)]

    def _load_crosswise(self, load: Load) -> list[Reg]:
        tile, code = self._tile, self._code
        partly = code.label("partly")
        if not tile.mask.whole:
            code.require(tile.all_active(), partly)
        vectors = [
            load_columns(code, stored(load.type), tile.layout.rows, each)
            for each in self._memory.columns(load, load.type)
        ]
        parts = [vectors[vector][row] for row, vector in tile.cells(tile.full)]
        return parts if tile.mask.whole else self._or_else(parts, partly, self._gather, load)

    def _look_up(self, load: Load) -> list[Reg]:
        code, storage = self._code, load.storage
        if storage not in self._tables:
            self._tables[storage] = Table(code, self._memory.spans[storage])
        code.require(self._tables[storage].is_small, large := code.label("large"))
        parts = self._tables[storage].look_up(self._tile.own(load.args[0]), load.type.size)
        parts = [code.convert("bitcast", part, stored(load.type)) for part in parts]
        return self._or_else(parts, large, self._gather, load)

    def _gather(self, load: Load) -> list[Reg]:
        tile, code = self._tile, self._code
        offsets = tile.own(load.args[0])
        if self._has_own_mask(load):
            return self._gather_active(load, offsets)
        start, last = self._memory.limits(load.storage, load.type)
        if load.args[0].type is I32:
            last = code.resize(code.intrinsic("umin", last, I32.high), "i32")
        last, everywhere = code.splat(last, tile.layout.lanes), constant("i1", 1, tile.layout.lanes)
        return [self._gather_part(load.type, start, code.intrinsic("umin", each, last), everywhere) for each in offsets]

    def _gather_active(self, load: Load, offsets: list[Reg]) -> list[Reg]:
        tile, start = self._tile, self._memory.spans[load.storage].start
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
        return cut_from_words(code, words, offsets, type_.size)

    def _load_private(self, load: Load) -> list[Reg]:
        tile, code, offset = self._tile, self._code, load.args[0]
        if not tile.shapes[offset]:
            return [
                code.load(stored(load.type), tile.layout.lanes, at, self._memory.spans[load.storage].alias_class)
                for at in self._memory.private_parts(load, load.type)
            ]
        lanes, offsets = tile.layout.lanes, []
        for number, part in enumerate(tile.get(offset, tile.full)):
            scaled = code.binary("mul", code.resize(part, "i32"), tile.layout.size)
            offsets.append(code.binary("add", scaled, ramp("i32", number * lanes, lanes)))
        return self._gather_active(load, offsets)
