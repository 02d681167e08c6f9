"""Prepares a kernel for the CPU, and chooses the tile that suits it."""

from collections.abc import Sequence

from parallelgpu.ir import NESTING, Body, Fail, If, Kernel, Load, Loop

from .lines import Steps
from .target import Target
from .tile import Layout
from .uniformity import Uniformity


class Plan:
    """All that is known about a kernel in one layout."""

    def __init__(self, kernel: Kernel, speculative: set[Load], layout: Layout) -> None:
        self.kernel, self.speculative, self.layout = kernel, speculative, layout
        self.uniformity = Uniformity(kernel, layout.index_shapes(kernel.indices))
        self.steps = Steps(kernel, self.uniformity)
        self.fuel: dict[Loop | None, int] = {None: 4}  # for one pass of each loop, and for the rest of a tile
        self._weigh(kernel.body, None)

    def is_rare(self, branch: If) -> bool:
        return isinstance(branch.body[-1], Fail)

    def _weigh(self, body: Body, loop: Loop | None) -> None:
        for statement in body:
            self.fuel[loop] += self.layout.vectors * self.layout.rows
            if isinstance(statement, Loop):
                self.fuel[statement] = 4
                self._weigh(statement.body, statement)
            elif isinstance(statement, NESTING):
                self._weigh(statement.body, loop)


class Planner:
    def __init__(self, kernel: Kernel, target: Target) -> None:
        self.kernel, self.target = kernel, target

    def choose(self, extents: Sequence[int]) -> Layout:
        axis, lanes = len(extents) - 1, self.target.vector_bits // 32
        return Layout(axis, lanes, 4) if extents[-1] >= 4 * lanes else Layout(axis, lanes, ragged=True)

    def plan(self, layout: Layout) -> Plan:
        return Plan(self.kernel, set(), layout)
