"""How many lanes stay busy in uneven loops depends on the data, so a kernel samples that whenever it ticks."""

import ctypes
import math
from typing import NamedTuple

from .assembly import Reg, constant
from .tile import Tile

SYMBOL = "occupancy"
DEFINITION = f"@{SYMBOL} = global [3 x i64] zeroinitializer"
_GROUP = 8  # lanes
_ENOUGH_SAMPLES = 64


def sample(tile: Tile) -> None:
    """Counts the sample, the groups that have an active lane, and those lanes."""
    code, active = tile.code, tile.active_set()
    count = int(active.element[1:]) // _GROUP
    groups = code.define(f"i{_GROUP}", count, f"bitcast {active} to <{count} x i{_GROUP}>")
    busy = [constant("i64", 1), tile.operations.pack(code.compare("ne", groups, 0)), active]
    for number, bits in enumerate(busy):
        total = code.resize(code.intrinsic("ctpop", bits), "i64", signed=False)
        code.do(f"atomicrmw add {code.address('i64', Reg('ptr', 0, '@' + SYMBOL), number)}, {total} monotonic")


class Waiting(NamedTuple):
    """By what factor a tile's time exceeds that of its lanes' own work, for two sizes of tile."""

    in_a_group: float
    size: int
    in_the_tile: float

    def in_tile_of(self, size: int) -> float:
        slope = math.log(self.in_the_tile / self.in_a_group, self.size / _GROUP) if self.size > _GROUP else 0.2
        return max(float(self.in_a_group * (size / _GROUP) ** slope), 1)


def measured_waiting(address: int, size: int) -> Waiting | None:
    """From the samples of a kernel whose tiles have that size, once there are enough."""
    samples, groups, lanes = (ctypes.c_int64 * 3).from_address(address)
    if samples < _ENOUGH_SAMPLES:
        return None
    return Waiting(groups * min(size, _GROUP) / lanes, size, samples * size / lanes)
