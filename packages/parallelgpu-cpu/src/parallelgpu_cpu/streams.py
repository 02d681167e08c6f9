"""A loop that walks along a different row in each lane would gather and scatter in every pass.

Instead, a strip of passes works on a buffer, which is a square of those rows transposed.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial, reduce
from typing import NamedTuple

from parallelgpu.ir import I64, Access, Atomic, Load, Storage, Store, Type

from .assembly import Reg, Variable, constant, vector_type, word
from .counting import Count, Terms
from .crosswise import load_square
from .lines import Steps
from .target import AHEAD, LINE, Target
from .tile import Tile, stored

_LONGEST_STRIP = 16
_LARGEST_PREFETCH = 1 << 17  # bytes of a tile


@dataclass(eq=False)
class Stream:
    """Accesses at one offset, which is the loop's counter plus `base`."""

    accesses: list[Access]
    type: Type
    base: Terms

    @property
    def storage(self) -> Storage:
        return self.accesses[0].storage

    @property
    def is_read(self) -> bool:
        return isinstance(self.accesses[0], Load)

    @property
    def is_written(self) -> bool:
        return any(isinstance(each, Store) for each in self.accesses)


def find_streams(count: Count, runs_whole: bool, steps: Steps, target: Target) -> list[Stream]:
    streams = []
    for places in count.cacheable():
        writes = [each for accesses in places.values() for each in accesses if not isinstance(each, Load)]
        # A strip's elements are all written back, so every pass must set its own.
        in_every_pass = runs_whole and all(each in count.rest for each in writes)
        if writes and (len(places) > 1 or not in_every_pass or any(isinstance(each, Atomic) for each in writes)):
            continue
        for (offset, type_), accesses in places.items():
            factor, base = count.advance(accesses[0]) or (0, {})
            if factor == 1 and not steps.is_dense(offset) and (not writes or target.masks(type_)):
                streams.append(Stream(accesses, type_, base))
    return streams


def strip_length(streams: list[Stream], lanes: int, target: Target) -> int:
    return min(lanes, _LONGEST_STRIP, *(target.vector_bits // 8 // each.type.size for each in streams))


class Kept(NamedTuple):
    strips: Variable  # that this tile has filled
    start: Reg
    room: int  # bytes


class StreamBuffer:
    """Made at the start of the loop. It holds the tile's elements for one pass, then those for the next.

    For a revisited stream it holds many strips, which are `kept` for the loop's next run.
    """

    def __init__(
        self, stream: Stream, ends: list[Reg], tile: Tile, limits: tuple[Reg, Reg], side: int, kept: Kept | None
    ) -> None:
        self._stream, self._tile, self._code, self._side = stream, tile, tile.code, side
        code, offset, lanes = tile.code, stream.accesses[0].args[0], tile.layout.lanes
        self.shape = tile.full if stream.is_written else tile.shapes[offset]
        self._size, self._element = lanes * len(tile.cells(self.shape)), stored(stream.type)
        self._start, self._last = limits
        self._kept, self._most_kept = kept, kept.room // (self._size * side * stream.type.size) - 1 if kept else 0
        strip = f"[{self._size} x {vector_type(self._element, side)}]"
        self._buffer = kept.start if kept else code.reserve(strip, aligned=True)
        self._offsets = code.reserve(f"[{self._size} x i64]", aligned=True)  # of each lane's first element
        self._first, end = (code.resize(each, "i64") for each in ends)
        offsets = [code.binary("add", base, code.splat(self._first, lanes)) for base in self._add_up(stream.base)]
        if self.shape == tile.full and not kept:  # for which a later run may have other lanes
            offsets = tile.blend(offsets, [constant("i64", 0, lanes)] * len(offsets))
        for place, part in enumerate(offsets):
            code.store(code.address("i64", self._offsets, place * lanes), part)
        highest = code.reduce("umax", reduce(partial(code.intrinsic, "umax"), offsets))
        self._room = code.intrinsic("usub.sat", code.intrinsic("usub.sat", self._last, side - 2), highest)
        if tile.layout.prefetches:
            self._plan_prefetching(code.binary("sub", end, self._first))
        self._done = word(0)  # passes before this strip

    def addresses(self, number: Reg) -> list[Reg]:
        """Of each part, for a pass of the strip."""
        code, lanes = self._code, self._tile.layout.lanes
        first = code.address(self._element, self._buffer, code.binary("mul", number, self._size))
        return [code.address(self._element, first, place) for place in range(0, self._size, lanes)]

    def room_from(self, counter: Reg) -> Reg:
        """A strip lies within the storage if it starts fewer than this many passes on."""
        return self._code.intrinsic("usub.sat", self._room, self._code.binary("sub", counter, self._first))

    def row_starts(self) -> list[Reg]:
        offsets = [offset for lane in range(0, self._size, self._side) for offset in self._firsts(word(lane))]
        return [self._code.address(self._element, self._start, offset) for offset in offsets]

    def fetch(self, starts: list[Reg], counter: Reg) -> list[list[Reg]]:
        """The parts for each pass of a strip that lies within the storage, with no use of the buffer."""
        code, squares, count = self._code, [], self._tile.layout.lanes // self._side
        self._done = code.binary("sub", counter, self._first)
        for lane in range(0, self._size, self._side):
            rows = [code.address(self._element, start, self._done) for start in starts[lane : lane + self._side]]
            self._prefetch(word(lane), rows)
            squares.append(load_square(code, self._element, rows))
        columns = zip(*squares, strict=True)
        return [[code.join(each[at : at + count]) for at in range(0, len(each), count)] for each in columns]

    def begin(self, counter: Reg) -> None:
        """Fills the buffer for the strip that starts at a counter."""
        code = self._code
        self._done = code.binary("sub", counter, self._first)
        if not self._stream.is_read:
            return
        near_the_end, after = code.label("edge"), code.label("filled")
        if self._kept:
            number = code.intrinsic("umin", code.binary("udiv", self._done, self._side), self._most_kept)
            self._buffer = code.address(
                self._element, self._kept.start, code.binary("mul", number, self._size * self._side)
            )
            code.require(code.compare("uge", number, self._kept.strips.get()[0]), after)
            self._kept.strips.set([code.intrinsic("umin", code.binary("add", number, 1), self._most_kept)])
        code.require(code.compare("ult", self._done, self._room), near_the_end, expect=True)
        with self._squares() as (lane, rows, columns):
            self._prefetch(lane, rows)
            for at, column in zip(columns, load_square(code, self._element, rows), strict=True):
                code.store(at, column)
        code.goto(after)
        code.start(near_the_end)
        self._fill_one_by_one()
        code.enter(after)

    def end(self, passes: Reg) -> None:
        """Writes back what the lanes that are still active have stored."""
        if not self._stream.is_written:
            return
        code, side, active = self._code, self._side, self._tile.active_set()
        done = code.resize(code.binary("sub", code.binary("shl", word(1), passes), 1), f"i{side}")
        with self._squares() as (lane, rows, columns):
            lanes = code.resize(code.binary("lshr", active, code.resize(lane, active.element)), "i64")
            if not self._stream.is_read:
                self._prefetch(lane, rows)
            transposed = load_square(code, self._element, columns)
            for number, (at, row) in enumerate(zip(rows, transposed, strict=True)):
                bits = code.select(code.compare("ne", code.binary("and", lanes, 1 << number), 0), done, 0)
                mask = code.define("i1", side, f"bitcast {bits} to <{side} x i1>")
                code.do(f"call void @llvm.masked.store({row}, {at}, {mask})")

    @contextmanager
    def _squares(self) -> Iterator[tuple[Reg, list[Reg], list[Reg]]]:
        """Gives each square's first lane, its rows' addresses in the storage and its columns' in the buffer."""
        code, side = self._code, self._side
        start = code.address(self._element, self._start, self._done)
        with code.counting(word(self._size // side)) as square:
            lane = code.binary("mul", square, side)
            corner = code.address(self._element, self._buffer, lane)
            rows = [code.address(self._element, start, offset) for offset in self._firsts(lane)]
            yield lane, rows, [code.address(self._element, corner, k * self._size) for k in range(side)]

    def _firsts(self, lane: Reg) -> list[Reg]:
        """The offsets at which a square's rows start in the first strip."""
        code = self._code
        offsets = code.address("i64", self._offsets, lane)
        return [code.load("i64", 0, code.address("i64", offsets, row)) for row in range(self._side)]

    def _plan_prefetching(self, passes: Reg) -> None:
        """The processor cannot follow so many rows. Those of the next tile are probably as far apart as these."""
        code, size = self._code, self._stream.type.size
        first, second = (code.load("i64", 0, code.address("i64", self._offsets, lane)) for lane in (0, 1))
        gap = code.binary("sub", second, first)
        tile_bytes = code.binary("mul", gap, self._tile.layout.width * size)
        are_short = code.compare("ult", passes, _LARGEST_PREFETCH // (self._size * size))
        self._ahead = code.select(are_short, tile_bytes, 4 * LINE)
        self._are_adjacent = code.binary("and", are_short, code.compare("ule", code.binary("sub", gap, passes), 4))
        distance = code.binary("add", tile_bytes, AHEAD)
        self._next_tile = code.address("i8", code.address(self._element, self._start, first), distance)

    def _prefetch(self, lane: Reg, rows: list[Reg]) -> None:
        """Memory is quickest in its own order, so rows that adjoin are fetched as one."""
        if not self._tile.layout.prefetches:
            return
        code, apart, after = self._code, self._code.label("apart"), self._code.label("prefetched")
        code.require(self._are_adjacent, apart)
        fetched = code.binary("add", code.binary("mul", self._done, self._size), code.binary("mul", lane, self._side))
        start = code.address(self._element, self._next_tile, fetched)
        for byte in range(0, self._side**2 * self._stream.type.size, LINE):
            code.prefetch(start, byte)
        code.goto(after)
        code.start(apart)
        for row in rows:
            code.prefetch(row, self._ahead)
        code.enter(after)

    def _fill_one_by_one(self) -> None:
        code = self._code
        with code.counting(word(self._size * self._side)) as place:
            first = code.load("i64", 0, code.address("i64", self._offsets, code.binary("urem", place, self._size)))
            distance = code.binary("add", self._done, code.binary("udiv", place, self._size))
            offset = code.intrinsic("umin", code.binary("add", first, distance), self._last)
            value = code.load(self._element, 0, code.address(self._element, self._start, offset))
            code.store(code.address(self._element, self._buffer, place), value)

    def _add_up(self, terms: Terms) -> list[Reg]:
        tile, code = self._tile, self._code
        totals = tile.filled(I64, I64.wrap(terms.get(None, 0)), self.shape)
        for value, factor in terms.items():
            if value:
                parts = [code.resize(part, "i64", value.type.kind == "i") for part in tile.get(value, self.shape)]
                totals = tile.combine("add", totals, [code.binary("mul", part, I64.wrap(factor)) for part in parts])
        return totals
