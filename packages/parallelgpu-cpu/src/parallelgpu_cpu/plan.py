"""What is known about a kernel in one layout, and what it is likely to cost there."""

from dataclasses import replace

from parallelgpu.ir import NESTING, Body, Fail, If, Loop, Op, Statement, Value

from .lines import Steps
from .lowering import Lowered
from .operations import calls_libm
from .tile import Layout
from .uniformity import Uniformity


class Plan:
    def __init__(self, lowered: Lowered, layout: Layout) -> None:
        self.kernel, self.prologue, self.speculative = lowered.kernel, lowered.prologue, lowered.speculative
        self.layout = layout
        self.fixed: set[Value] = {*self.kernel.params, *(each for each in self.prologue if isinstance(each, Value))}
        whole = replace(self.kernel, body=self.prologue + self.kernel.body)
        self.uniformity = Uniformity(whole, layout.index_shapes(whole.indices))
        self.steps = Steps(whole, self.uniformity)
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
    """Whether this is a branch to a failure, or to nothing but a call of the C library."""
    if not isinstance(statement, If):
        return False
    first = statement.body[0]
    return isinstance(statement.body[-1], Fail) or (
        len(statement.body) == 2 and isinstance(first, Op) and calls_libm(first)
    )
