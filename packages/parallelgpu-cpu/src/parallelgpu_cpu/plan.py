"""What is known about a kernel in one layout, and what it is likely to cost there."""

from dataclasses import replace

from parallelgpu.ir import NESTING, Body, If, Loop, Statement, Value

from .lines import Steps
from .lowering import Lowered
from .tile import Layout
from .uniformity import LANES, ROWS, Uniformity


class Analysis:
    """What holds for every layout with lanes along `axis`, whatever its size. An axis of None means no lanes."""

    def __init__(self, lowered: Lowered, axis: int | None, has_rows: bool) -> None:
        self.kernel, self.prologue, self.speculative = lowered.kernel, lowered.prologue, lowered.speculative
        self.fixed: set[Value] = {*self.kernel.params, *(each for each in self.prologue if isinstance(each, Value))}
        whole = replace(self.kernel, body=self.prologue + self.kernel.body)
        shapes = {} if axis is None else {whole.indices[axis]: LANES}
        if axis and has_rows:
            shapes[whole.indices[axis - 1]] = ROWS
        self.uniformity = Uniformity(whole, shapes)
        self.uneven = self.uniformity.uneven
        self.steps = Steps(whole, self.uniformity)


class Plan:
    def __init__(self, analysis: Analysis, layout: Layout) -> None:
        self.kernel, self.prologue, self.speculative = analysis.kernel, analysis.prologue, analysis.speculative
        self.fixed, self.uniformity, self.steps = analysis.fixed, analysis.uniformity, analysis.steps
        self.layout = layout
        self.fuel: dict[Loop | None, int] = {None: 4}  # for one pass of each loop, and for the rest of a tile
        self._weigh(self.kernel.body, None)

    def _weigh(self, body: Body, loop: Loop | None) -> None:
        for statement in body:
            self.fuel[loop] += self.layout.vectors * self.layout.rows
            if isinstance(statement, Loop):
                self.fuel[statement] = 4
                self._weigh(statement.body, statement)
            elif isinstance(statement, NESTING) and not is_rare(statement):
                self._weigh(statement.body, loop)


def is_rare(statement: Statement) -> bool:
    """Whether this is a branch to a failure, or to a slow path."""
    if not isinstance(statement, If):
        return False
    return statement.rare or statement.is_check
