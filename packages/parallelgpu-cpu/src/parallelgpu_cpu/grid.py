"""Walks the tiles that a thread claims, in row-major order, and keeps in touch with the scheduler."""

import math
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial, reduce

from parallelgpu.ir import BOOL, Fail, Loop, Value

from . import occupancy
from .assembly import ELEMENTS, Reg, Variable, word
from .lines import Lines
from .plan import Plan
from .tile import Mask, Tile

# Fuel is roughly instructions. A launch that ends on its first tank never leaves the caller's thread.
_FIRST_TANK, _TANK, _LEAST_CHUNK = 5_000, 200_000, 25_000
WORKER = Reg("ptr", 0, "%worker")


class Grid:
    def __init__(self, plan: Plan, tile: Tile, lines: Lines, extents: list[Reg], origin: Reg) -> None:
        self._plan, self._tile, self._lines, self._code = plan, tile, lines, tile.code
        self._extents, self._origin, self._can_fail = extents, origin, plan.uniformity.outlives_failures
        self._sides = [1] * len(extents) if plan.parking else tile.layout.sides(len(extents))
        self._fuel = Variable(self._code, [word(_FIRST_TANK)])
        self._finished = self._code.label("finished")
        self._ends: dict[tuple[Value, ...], str] = {}  # a label for the record of each final failure
        self._corner: list[Reg] = []  # the indices of the tile's first lane
        self._record = self._code.reserve(f"[{plan.kernel.record_length()} x i64]")

    @contextmanager
    def tiles(self, begin_run: Callable[[], None]) -> Iterator[str]:
        """Sets the indices and the mask for each tile. Gives the label that ends one."""
        code, done = self._code, self._code.label("done")
        with self._runs() as (outer, first, length):
            stop, column = code.binary("add", first, length), Variable(code, [first])
            places = [self._place(axis, number) for axis, number in enumerate(outer)]
            for axis, (corner, _) in enumerate(places):
                self._set_index(axis, corner)
            begin_run()
            top = code.enter(code.label("tile"))
            [number] = column.get()
            self._begin([*places, self._place(len(outer), number)])
            yield done
            code.start(done)
            column.set([following := code.binary("add", number, 1)])
            code.require(code.compare("eq", following, stop), top, expect=False)

    @contextmanager
    def _runs(self) -> Iterator[tuple[list[Reg], Reg, Reg]]:
        """A run is the tiles of one chunk that differ only along the last axis. Gives its first tile and length."""
        code = self._code
        sides = zip(self._extents, self._sides, strict=True)
        counts = [code.binary("udiv", code.binary("add", extent, side - 1), side) for extent, side in sides]
        skipped = code.binary("udiv", self._origin, self._sides[0])
        total = reduce(partial(code.binary, "mul"), counts[1:], code.binary("sub", counts[0], skipped))

        claim = code.enter(code.label("claim"))
        start, end, bound = self._claim(total)
        row, *inner = self._unravel(start, counts)
        numbers, tiles = [code.binary("add", row, skipped), *inner], code.binary("sub", end, start)
        if self._can_fail:
            self._corner = [self._place(axis, number)[0] for axis, number in enumerate(numbers)]
            self._finish_past(bound)
        if self._plan.is_sampled:
            occupancy.count(code, iterations=code.binary("mul", tiles, self._tile.layout.size))

        if inner:
            cursor, left = Variable(code, numbers), Variable(code, [tiles])
            run = code.enter(code.label("run"))
            *outer, first = cursor.get()
            length = code.intrinsic("umin", left.get()[0], code.binary("sub", counts[-1], first))
            yield outer, first, length
            left.set([rest := code.binary("sub", left.get()[0], length)])
            cursor.set(self._next_run(outer, counts))
            code.require(code.compare("eq", rest, 0), run)
        else:
            yield [], numbers[0], tiles
        code.goto(claim)
        for record, label in self._ends.items():
            code.start(label)
            self.report([self._tile.own(each)[0] for each in record])
            code.goto(self._finished)
        code.start(self._finished)

    def begin_pass(self) -> None:
        """Of the main loop."""

    def fuel_for(self, loop: Loop | None) -> int:
        """For one pass of a loop, or for the rest of a tile."""
        layout = self._tile.layout
        if not layout.lanes and loop in self._plan.vectorisable:  # LLVM runs several passes at once
            return 1 + self._plan.sizes[loop] * self._plan.vectorisable[loop] // self._tile.target.vector_bits
        registers = max(layout.lanes * 32 // self._tile.target.vector_bits, 1)  # for a value of the usual size
        return 4 + self._plan.sizes[loop] * registers * layout.vectors * layout.rows

    def burn(self, passes: Reg, loop: Loop, resume: str | None = None) -> None:
        """Uses up fuel. When it is gone, asks whether the active lanes are still wanted; if not, goes to `resume`."""
        code, each = self._code, self.fuel_for(loop)
        self._fuel.set([fuel := code.binary("sub", self._fuel.get()[0], code.binary("mul", passes, each))])
        with code.when(code.compare("slt", fuel, 0), expect=False):
            self._fuel.set([word(_TANK)])
            if resume and self._plan.is_sampled:
                occupancy.sample(self._tile, _TANK // each if loop is self._plan.main_loop else 0)
            bound = code.call("i64", "parallelgpu_tick", WORKER, keeps_registers=True)
            if not self._can_fail:
                code.require(code.compare("ne", bound, 0), self._finished)
                return
            self._finish_past(bound)
            if resume and self._tile.layout.lanes:
                with code.when(code.compare("uge", self._first_position(of_active=True), bound)):
                    self._tile.retire()
                    code.leave_for(resume)

    def end_for(self, failure: Fail) -> str:
        """The label at which a final failure ends the launch."""
        return self._ends.setdefault(failure.args, self._code.label("failed"))

    def report(self, record: list[Reg]) -> None:
        code = self._code
        for number, value in enumerate(record):
            code.store(code.address("i64", self._record, number), value)
        code.call("void", "parallelgpu_report", WORKER, self._record, word(8 * len(record)), keeps_registers=True)

    def _finish_past(self, bound: Reg) -> None:
        self._code.require(self._code.compare("ult", self._first_position(of_active=False), bound), self._finished)

    def _claim(self, total: Reg) -> tuple[Reg, Reg, Reg]:
        code, fuel = self._code, self.fuel_for(None)
        # With a loop, any one tile may be the heavy one. Without, a small chunk is not worth moving to another cache.
        few, most = 1 + _FIRST_TANK // fuel, 1 + 2 * _TANK // fuel
        least = 1 if len(self._plan.sizes) > 1 else 1 + _LEAST_CHUNK // fuel
        sizes = [word(each * self._tile.layout.size // math.prod(self._sides)) for each in (few, least, most)]
        chunk = code.call("{i64, i64, i64}", "parallelgpu_claim", WORKER, total, *sizes)
        start, end, bound = (code.define("i64", 0, f"extractvalue {chunk}, {field}") for field in range(3))
        code.require(self._has_work(code.compare("ult", start, end)), self._finished)
        return start, end, bound

    def _has_work(self, claimed: Reg) -> Reg:
        return claimed

    def _unravel(self, number: Reg, counts: list[Reg]) -> list[Reg]:
        inner = []
        for count in counts[:0:-1]:
            inner.append(self._code.binary("urem", number, count))
            number = self._code.binary("udiv", number, count)
        return [number, *inner[::-1]]

    def _next_run(self, outer: list[Reg], counts: list[Reg]) -> list[Reg]:
        code, cursor, carry = self._code, [word(0)], word(1)
        for axis in reversed(range(len(outer))):
            number = code.binary("add", outer[axis], carry)
            within = code.compare("ult", number, counts[axis])
            cursor.insert(0, code.select(within, number, 0))
            carry = code.select(within, word(0), 1)
        return cursor

    def _place(self, axis: int, number: Reg) -> tuple[Reg, Reg | None]:
        """Where a tile starts along an axis, and how much of it repeats the tile before."""
        code, side = self._code, self._sides[axis]
        start = code.binary("mul", number, side)
        if side == 1 or self._tile.layout.ragged:
            return start, None
        corner = code.intrinsic("umin", start, code.binary("sub", self._extents[axis], side))
        return corner, code.binary("sub", start, corner)

    def _set_index(self, axis: int, corner: Reg) -> None:
        self._lines.set_index(index := self._plan.kernel.indices[axis], corner)
        if index in self._plan.corners:
            self._tile.values[self._plan.corners[index]] = [self._code.resize(corner, ELEMENTS[index.type])]

    def _begin(self, places: list[tuple[Reg, Reg | None]]) -> None:
        tile, code, layout = self._tile, self._code, self._tile.layout
        self._corner = [corner for corner, _ in places]
        self._set_index(len(places) - 1, self._corner[-1])
        if not layout.lanes:
            return
        if self._can_fail:
            tile.alive = Variable(code, tile.filled(BOOL, 1, tile.full))
        corner, repeated = places[layout.axis]
        if repeated is None:
            left = code.intrinsic("umin", code.binary("sub", self._extents[layout.axis], corner), layout.width)
            tile.mask = Mask(tile.compare_lanes("slt", left))
            return
        if self._plan.may_repeat:
            tile.mask = tile.every_lane()
            return
        parts, overlap = tile.compare_lanes("sge", repeated), repeated
        if layout.rows > 1 and (repeated_rows := places[layout.axis - 1][1]):
            parts, overlap = [], code.binary("or", repeated, repeated_rows)
            for row in range(layout.rows):
                skipped = code.select(code.compare("ule", repeated_rows, row), repeated, layout.width)
                parts += tile.compare_lanes("sge", skipped)
        tile.mask = Mask(parts, code.compare("eq", overlap, 0))

    def _first_position(self, of_active: bool) -> Reg:
        """In row-major order, among the tile's iterations or its active ones."""
        return self._position(self._first_active() if of_active else self._corner)

    def _first_active(self) -> list[Reg]:
        code, layout, indices = self._code, self._tile.layout, list(self._corner)
        lane = self._tile.lowest(self._tile.active_set())
        indices[layout.axis] = code.binary("add", indices[layout.axis], code.binary("urem", lane, layout.width))
        if layout.rows > 1:
            row = code.binary("udiv", lane, layout.width)
            indices[layout.axis - 1] = code.binary("add", indices[layout.axis - 1], row)
        return indices

    def _position(self, indices: list[Reg]) -> Reg:
        position = indices[0]
        for index, extent in zip(indices[1:], self._extents[1:], strict=True):
            position = self._code.binary("add", self._code.binary("mul", position, extent), index)
        return position
