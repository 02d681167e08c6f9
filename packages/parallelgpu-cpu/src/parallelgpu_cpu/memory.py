"""Where a tile's accesses lie."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import NamedTuple

from parallelgpu.ir import Access, Storage, Type

from .assembly import Reg, word
from .lines import Lines
from .target import AHEAD, LINE
from .tile import Tile, stored
from .uniformity import LANES


class Span(NamedTuple):
    start: Reg
    size: Reg  # in bytes
    alias_class: str


class Memory:
    """A private storage interleaves the tile's lanes, so that a uniform offset is a contiguous access."""

    def __init__(self, tile: Tile, lines: Lines, sweeps: set[Access]) -> None:
        self._tile, self._code, self._lines, self._sweeps = tile, tile.code, lines, sweeps
        self.spans: dict[Storage, Span] = {}
        self.buffered: dict[Access, list[Reg]] = {}  # the addresses of the parts, for a stream
        self.fetched: dict[Access, list[Reg]] = {}  # or the parts themselves, in an unrolled strip or a record

    def count(self, storage: Storage, type_: Type) -> Reg:
        return self._code.binary("udiv", self.spans[storage].size, type_.size)

    def limits(self, storage: Storage, type_: Type) -> tuple[Reg, Reg]:
        """An address and a last offset, between which any element may be read even if the storage is empty."""
        code = self._code
        with code.at_entry():
            count = self.count(storage, type_)
            start = code.select(code.compare("eq", count, 0), Reg("ptr", 0, "%block"), self.spans[storage].start)
            return start, code.intrinsic("usub.sat", count, 1)

    def step(self, access: Access) -> int:
        return self._lines.steps.of(access.args[0]) or 0

    def is_contiguous(self, access: Access) -> bool:
        return self.step(access) == 1 and access.args[0] not in self._lines.steps.doubtful

    def locate(self, access: Access, type_: Type, shape: int, check_bounds: bool) -> tuple[list[Reg], list[Reg]]:
        """Where each part starts, for a dense offset, and the conditions on which it does."""
        tile, code, offset, element = self._tile, self._code, access.args[0], stored(type_)
        step = self.step(access)
        addresses: list[Reg] = []
        conditions: list[Reg] = []
        for row, vector in tile.cells(shape):
            if not vector:
                line = self._lines.get(offset, row)
                lowest, _ = self._lines.ends(offset, line.start)
                first = code.address(element, self.spans[access.storage].start, lowest)
                conditions += line.conditions
                if access in self._sweeps:
                    for byte in range(0, tile.layout.width * abs(step) * type_.size, LINE):
                        code.prefetch(first, byte + (AHEAD if step > 0 else -AHEAD))
                if check_bounds:
                    with code.at_entry():
                        reach = abs(step) * (tile.layout.width - 1)
                        starts = code.intrinsic("usub.sat", self.count(access.storage, type_), reach)
                    conditions.append(code.compare("ult", lowest, starts))
            place = vector if step > 0 else tile.layout.vectors - 1 - vector
            addresses.append(code.address(element, first, place * tile.layout.lanes * abs(step)))
        return addresses, conditions

    def columns(self, access: Access, type_: Type) -> list[list[Reg]]:
        """The address of each lane in the first row, vector by vector."""
        tile, code, offset, start = self._tile, self._code, access.args[0], self.spans[access.storage].start
        spilled, lanes = tile.spill(offset, 1, LANES), tile.layout.lanes
        addresses = [
            code.address(stored(type_), start, tile.pick(offset, spilled, word(k))) for k in range(tile.layout.width)
        ]
        return [addresses[first : first + lanes] for first in range(0, len(addresses), lanes)]

    def private_parts(self, access: Access, type_: Type) -> list[Reg]:
        code = self._code
        offset = code.binary("mul", self._lines.get(access.args[0], 0).start, self._tile.layout.size)
        return self._tile.spread(
            type_, code.address(stored(type_), self.spans[access.storage].start, offset), self._tile.full
        )

    @contextmanager
    def each_address(self, access: Access, type_: Type) -> Iterator[tuple[Reg, Reg, list[Reg]]]:
        """Gives each active lane's number, address and other operands."""
        code = self._code
        with self._tile.each_lane(access.args) as (lane, [offset, *operands]):
            offset = code.resize(offset, "i64")
            if access.storage.space == "private":
                offset = code.binary("add", code.binary("mul", offset, self._tile.layout.size), lane)
            yield lane, code.address(stored(type_), self.spans[access.storage].start, offset), operands
