"""Finds what differs between the iterations of a tile: values, and the ways out of blocks."""

from collections import defaultdict

from parallelgpu.ir import Atomic, Barrier, Block, Body, Fail, If, Jump, Kernel, Load, Loop, Op, Repeat, Value, walk

from .operations import calls_libm

# A value's shape says along which axes of the tile it varies.
UNIFORM, LANES, ROWS = 0, 1, 2


class Uniformity:
    """A uniform value is the same in all *active* lanes, so a loop's counter stays uniform while lanes leave."""

    def __init__(self, kernel: Kernel, index_shapes: dict[Value, int]) -> None:
        self.shapes: dict[Value, int] = defaultdict(int, index_shapes)
        self.full = sum(index_shapes.values())
        self.divergent: set[Block] = set()  # lanes reach its end at different times
        self.leaky: set[If | Block | Loop] = set()  # some lanes may jump to an outer place while others stay
        self.failing: set[If | Block | Loop] = set()  # some lanes may fail in it while others stay
        self.outlives_failures = any(type(each) is Fail and not each.is_final for each in walk(kernel.body))
        self._around: list[If | Block | Loop] = []
        self._changed = True
        while self._changed:
            self._changed = False
            self._visit(kernel.body)

    def _visit(self, body: Body) -> None:
        shapes = self.shapes
        for statement in body:
            match statement:
                case Op():
                    shape = UNIFORM
                    for arg in statement.args:
                        shape |= shapes[arg]
                    shapes[statement] = self.full if shape & LANES and calls_libm(statement) else shape
                case Load():
                    private = statement.storage.space == "private"
                    shapes[statement] = self.full if private else shapes[statement.args[0]]
                case Atomic():
                    shapes[statement] = self.full
                case If() | Block() | Loop():
                    if isinstance(statement, Loop):
                        self._pass(statement.params, statement.args)
                    self._around.append(statement)
                    self._visit(statement.body)
                    self._around.pop()
                case Jump():
                    self._jump(statement)
                case Repeat():
                    loop = self._around[-1]
                    if isinstance(loop, Loop):
                        self._pass(loop.params, statement.args)
                    if self.outlives_failures:  # lanes past a failure are dropped here
                        self._leave(None)
                case Fail():
                    self._leave(None)
                case Barrier() if self.outlives_failures:
                    self._leave(None)

    def _jump(self, jump: Jump) -> None:
        block = jump.target
        self._pass(block.params, jump.args)
        if self._leave(block) and block not in self.divergent:
            self.divergent.add(block)
            self.shapes.update(dict.fromkeys(block.params, self.full))
            self._changed = True

    def _leave(self, target: Block | None) -> bool:
        """Whether other lanes may be waiting on the way out to a block, or out of the kernel."""
        forked = False
        for statement in reversed(self._around):
            if statement is target:
                break
            if statement in self.divergent or (isinstance(statement, If) and self.shapes[statement.args[0]]):
                forked = True
            if forked:
                (self.leaky if target else self.failing).add(statement)
        return forked

    def _pass(self, params: list[Value], args: tuple[Value, ...]) -> None:
        for param, arg in zip(params, args, strict=True):
            if self.shapes[arg] & ~self.shapes[param]:
                self.shapes[param] |= self.shapes[arg]
                self._changed = True
