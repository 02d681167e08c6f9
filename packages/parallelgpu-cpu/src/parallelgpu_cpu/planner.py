"""Chooses how to lay a kernel's iterations out over the vector lanes."""

import math
from collections.abc import Iterator, Sequence
from functools import cache

from parallelgpu.ir import Kernel

from .costs import Costs
from .lowering import lower
from .plan import Analysis, Plan
from .target import Target
from .tile import Layout

_MOST_LANES = 256
_WORTH_A_LARGER_TILE = 0.93  # which takes longer to compile


class Planner:
    def __init__(self, kernel: Kernel, target: Target) -> None:
        self._lowered, self._target = lower(kernel, target), target
        self._analysis = cache(self._analyse)
        self._costs = cache(self._estimate)

    def choose(self, extents: Sequence[int]) -> Layout:
        best, least = Layout(len(extents) - 1), math.inf
        for layout in sorted(self.candidates(extents), key=lambda each: each.vectors * each.rows):
            larger = layout.vectors * layout.rows > best.vectors * best.rows
            if (cycles := self.cycles(layout, extents)) < least * (_WORTH_A_LARGER_TILE if larger else 1):
                best, least = layout, cycles
        return best

    def plan(self, layout: Layout) -> Plan:
        return Plan(self._analysis(layout.axis if layout.lanes else None, layout.rows > 1), layout)

    def cycles(self, layout: Layout, extents: Sequence[int]) -> float:
        """For each iteration, counting the lanes that the edges of the space leave idle."""
        sides = zip(extents, layout.sides(len(extents)), strict=True)
        padding = math.prod(-(-extent // side) * side / extent for extent, side in sides)
        return self._costs(layout.axis, layout.axis > 0).cycles(layout) * padding

    def candidates(self, extents: Sequence[int]) -> Iterator[Layout]:
        last = len(extents) - 1
        yield Layout(last)
        for axis in range(last, -1, -1):
            for lanes in (self._target.vector_bits // bits for bits in (64, 32, 16, 8)):
                if extents[axis] < lanes:
                    yield Layout(axis, lanes, ragged=True)
                    break
                for vectors in (1, 2, 4):
                    for rows in (1, 2, 4) if axis else (1,):
                        layout = Layout(axis, lanes, vectors, rows)
                        if layout.width <= extents[axis] and rows <= extents[axis - 1] and layout.size <= _MOST_LANES:
                            yield layout

    def _analyse(self, axis: int | None, has_rows: bool) -> Analysis:
        return Analysis(self._lowered, axis, has_rows)

    def _estimate(self, axis: int, has_rows: bool) -> Costs:
        return Costs(self._analysis(axis, has_rows), self._target)
