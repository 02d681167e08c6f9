"""A grid whose tiles are the lanes that were parked, and a new iteration in each of the others."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial, reduce

from parallelgpu.ir import BOOL, I64

from .assembly import ELEMENTS, Reg, Variable, constant, numbers, word
from .grid import Grid
from .lines import Lines
from .parking import Parking
from .plan import Plan
from .tile import Mask, Tile

MOST_REFILLED = 32  # lanes of a vector, each of which counts the idle ones in an i32
LEAST_BUSY = 11 / 16  # the share of the lanes below which they park


class RefillingGrid(Grid):
    """It claims single iterations. When there are none left, further tiles run the parked lanes to their end."""

    def __init__(
        self, plan: Plan, tile: Tile, lines: Lines, extents: list[Reg], origin: Reg, parking: Parking, flags: Reg
    ) -> None:
        super().__init__(plan, tile, lines, extents, origin)
        self._parking, self._flags = parking, tile.spread(BOOL, flags, tile.full)
        self._least_active = word(0)
        for at in self._flags:
            self._code.store(at, constant("i8", 0, tile.layout.lanes))
        self._positions = Variable(self._code, tile.filled(I64, -1, tile.full))  # of each lane's latest iteration

    @contextmanager
    def tiles(self, begin_run: Callable[[], None]) -> Iterator[str]:
        tile, code, done = self._tile, self._code, self._code.label("done")
        with self._runs() as (outer, first, length):
            stop, column = code.binary("add", first, length), Variable(code, [first])
            top = code.enter(code.label("tile"))
            [start] = column.get()
            room = code.intrinsic("umin", code.binary("sub", stop, start), tile.layout.size)
            self._corner = [*outer, start]
            column.set([following := code.binary("add", start, self._fill(room))])
            wanted = code.select(code.compare("eq", length, 0), code.ones(tile.active_set()), tile.layout.size)
            self._least_active = code.binary("udiv", code.binary("mul", wanted, int(16 * LEAST_BUSY)), 16)
            begin_run()  # only now are there indices
            yield done
            code.start(done)
            code.require(code.compare("eq", following, stop), top)

    def begin_pass(self) -> None:
        tile, code = self._tile, self._code
        tile.values[self._parking.is_sparse] = [code.compare("ult", code.ones(tile.active_set()), self._least_active)]

    def _fill(self, room: Reg) -> Reg:
        """Gives the idle lanes up to `room` iterations along a row, and tells how many they took."""
        tile, code, lanes, indices = self._tile, self._code, self._tile.layout.lanes, self._plan.kernel.indices
        spread, below = partial(code.splat, lanes=lanes), numbers("i32", [(1 << lane) - 1 for lane in range(lanes)])
        parked, taken, room = self._parked(), constant("i32", 0), code.resize(room, "i32")
        turns, fresh = [], []
        for part in parked:
            idle = code.binary("xor", part, -1)
            bits = code.resize(tile.operations.pack(idle), "i32", signed=False)
            before = code.intrinsic("ctpop", code.binary("and", spread(bits), below))
            turns.append(turn := code.binary("add", spread(taken), before))
            fresh.append(code.binary("and", idle, tile.operations.to_flags(code.compare("ult", turn, spread(room)))))
            taken = code.binary("add", taken, code.intrinsic("ctpop", bits))

        def counting_from(start: Reg) -> list[Reg]:
            return [code.binary("add", spread(start), code.resize(turn, start.element)) for turn in turns]

        for index, number in zip(indices, self._corner, strict=True):
            first = code.resize(number, ELEMENTS[index.type])
            tile.values[index] = counting_from(first) if index is indices[-1] else [first]
        if self._can_fail:
            tile.mask, tile.alive = Mask(fresh), Variable(code, tile.filled(BOOL, 1, tile.full))
            self._positions.set(tile.blend(counting_from(self._position(self._corner)), self._positions.get()))
        tile.mask = Mask(tile.combine("or", parked, fresh))
        return code.resize(code.intrinsic("umin", taken, room), "i64")

    def _parked(self) -> list[Reg]:
        return [self._tile.read(BOOL, self._tile.layout.lanes, at) for at in self._flags]

    def _has_work(self, claimed: Reg) -> Reg:
        return self._code.binary("or", claimed, self._tile.any(self._parked()))

    def _first_position(self, of_active: bool) -> Reg:
        """A new chunk may come before all the parked lanes, and have no lane yet."""
        tile, code, parts = self._tile, self._code, self._positions.get()
        parts = tile.blend(parts, tile.filled(I64, -1, tile.full)) if of_active else parts
        first = code.reduce("umin", reduce(partial(code.intrinsic, "umin"), parts))
        return first if of_active else code.intrinsic("umin", first, self._position(self._corner))
