"""How many lanes stay busy in uneven loops depends on the data, so a kernel samples that whenever it ticks."""

import ctypes
import math
from typing import NamedTuple

from .assembly import Function, Reg, word
from .tile import Tile

SYMBOL = "occupancy"
_COUNTERS = ("samples", "groups", "lanes", "passes", "iterations")
DEFINITION = f"@{SYMBOL} = global [{len(_COUNTERS)} x i64] zeroinitializer"
_GROUP = 8  # lanes
_ENOUGH_SAMPLES = 64


def count(code: Function, **amounts: Reg) -> None:
    for name, amount in amounts.items():
        address = code.address("i64", Reg("ptr", 0, "@" + SYMBOL), _COUNTERS.index(name))
        code.do(f"atomicrmw add {address}, {amount} monotonic")


def sample(tile: Tile, passes: int) -> None:
    """Counts the active lanes, and the groups that have one. It stands for that many `passes` of the main loop."""
    code, active = tile.code, tile.active_set()
    length = int(active.element[1:]) // _GROUP
    groups = code.define(f"i{_GROUP}", length, f"bitcast {active} to <{length} x i{_GROUP}>")
    busy, lanes = code.ones(tile.operations.pack(code.compare("ne", groups, 0))), code.ones(active)
    count(code, samples=word(1), groups=busy, lanes=lanes, passes=code.binary("mul", lanes, passes))


class Waiting(NamedTuple):
    """By what factor a tile's time exceeds that of its lanes' own work, for two sizes of tile."""

    in_a_group: float
    size: int
    in_the_tile: float
    passes: float  # of the main loop, in the mean iteration

    def in_tile_of(self, size: int) -> float:
        slope = math.log(self.in_the_tile / self.in_a_group, self.size / _GROUP) if self.size > _GROUP else 0.2
        return max(float(self.in_a_group * (size / _GROUP) ** slope), 1)


def measured_waiting(address: int, size: int) -> Waiting | None:
    """From the samples of a kernel whose tiles have that size, once there are enough."""
    samples, groups, lanes, passes, iterations = (ctypes.c_int64 * len(_COUNTERS)).from_address(address)
    if samples < _ENOUGH_SAMPLES:
        return None
    return Waiting(groups * min(size, _GROUP) / lanes, size, samples * size / lanes, passes / iterations)
