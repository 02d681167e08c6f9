from collections.abc import Sequence

from parallelgpu.ir import Kernel

from .lowering import lower
from .plan import Plan
from .target import Target
from .tile import Layout


class Planner:
    def __init__(self, kernel: Kernel, target: Target) -> None:
        self.lowered, self.target = lower(kernel, target), target

    def choose(self, extents: Sequence[int]) -> Layout:
        axis, lanes = len(extents) - 1, self.target.vector_bits // 32
        return Layout(axis, lanes, 4) if extents[-1] >= 4 * lanes else Layout(axis, lanes, ragged=True)

    def plan(self, layout: Layout) -> Plan:
        return Plan(self.lowered, layout)
