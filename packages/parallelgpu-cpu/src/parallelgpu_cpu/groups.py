"""Runs a group as one tile. Its lanes take turns in the vector lanes, which are always in step."""

import math
from collections.abc import Sequence
from dataclasses import replace

from parallelgpu.backend import fold_lanes
from parallelgpu.ir import Kernel

from .guesses import Scalars
from .occupancy import Waiting
from .planner import Choice, Planner
from .target import Target
from .tile import Layout

_MOST_REGISTERS = 4  # for a 32-bit value


class GroupPlanner(Planner):
    """The tile's own lanes become the last axes of the space, with the tile's sides for their extents."""

    def __init__(self, kernel: Kernel, target: Target, threads: int) -> None:
        self._shape, first = list(kernel.lanes.values()), len(kernel.indices)
        layout = _tile_for(self._shape, target)
        folded = fold_lanes(kernel, layout.sides(len(self._shape)), lockstep=True)
        self._layout = replace(layout, axis=first + layout.axis)
        super().__init__(replace(folded, indices=[*folded.indices, *folded.lanes]), target, threads)

    def choose(self, extents: Sequence[int], scalars: Scalars, waiting: Waiting | None = None) -> Choice:
        choice = Choice(self._constants([*extents, *self._shape], scalars), self._layout)
        if choice not in self._chosen:
            self._chosen.append(choice)
        return choice


def _tile_for(shape: list[int], target: Target) -> Layout:
    """The largest that leaves few lanes idle. A tile never reaches beyond the group."""
    layouts = [Layout(len(shape) - 1)]
    for axis in reversed(range(len(shape))):
        layouts += [
            Layout(axis, target.vector_bits // bits, vectors, rows)
            for bits in (32, 64)
            for vectors in (1, 2, 4)
            for rows in ((1, 2, 4) if axis else (1,))
            if vectors * rows <= _MOST_REGISTERS
        ]

    def time(layout: Layout) -> float:
        sides = list(zip(shape, layout.sides(len(shape)), strict=True))
        if any(extent < side for extent, side in sides):
            return math.inf
        turns = math.prod(-(-extent // side) for extent, side in sides)
        uneven, strided = any(extent % side for extent, side in sides), layout.axis < len(shape) - 1
        return turns * (1 + layout.vectors * layout.rows) * (1 + uneven / 2) * (1 + 3 * strided)

    return min(layouts, key=time)
