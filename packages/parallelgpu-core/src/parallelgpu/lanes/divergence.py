"""Finds what differs between the lanes of a group, and refuses a barrier that only some of them might reach."""

from collections import defaultdict
from collections.abc import Iterable

from ..errors import CompileError, Location
from ..ir import Atomic, Barrier, Block, Body, If, Jump, Kernel, Load, Loop, Op, Repeat, Value


def divergent_barrier(location: Location | None) -> CompileError:
    return CompileError(
        "every lane of a group must reach this call, but whether one does depends on the lane",
        "Move it out of the `if` or the loop, and guard the other statements instead of leaving early.",
        location,
    )


class Divergence:
    """A failure parts no lanes, as it ends their whole group."""

    def __init__(self, kernel: Kernel) -> None:
        self.varying: set[Value] = set(kernel.lanes)
        self.forks: set[Jump] = set()  # those that some lanes may take without the others
        self._around: list[If | Block | Loop] = []
        self._waiting: set[If | Block] = set()  # other lanes may be at the end of these
        self._left = defaultdict[Loop, set[If | Block]](set)  # the same, from earlier rounds
        self._agreed: dict[Value, Value] = {}  # what lanes that arrive apart have all given a block's parameter
        known = -1
        while known < (known := len(self.varying) + len(self.forks)):
            self._visit(kernel.body)

    def _visit(self, body: Body) -> None:
        varying = self.varying
        for statement in body:
            match statement:
                case Op() | Load() if not varying.isdisjoint(statement.args):
                    varying.add(statement)
                case Load() if statement.storage.space == "private":
                    varying.add(statement)
                case Atomic():
                    varying.add(statement)
                case Barrier() if self._waiting:
                    raise divergent_barrier(statement.location)
                case If() | Block() | Loop():
                    self._nested(statement)
                case Jump():
                    self._jump(statement)
                case Repeat() if isinstance(loop := self._around[-1], Loop):
                    self._pass(loop.params, statement.args)
                    self._left[loop] |= self._waiting

    def _nested(self, statement: If | Block | Loop) -> None:
        if isinstance(statement, Loop):
            self._pass(statement.params, statement.args)
            self._waiting |= self._left[statement]
        elif not self.varying.isdisjoint(statement.args):
            self._waiting.add(statement)
        self._around.append(statement)
        self._visit(statement.body)
        self._waiting -= {self._around.pop()}

    def _jump(self, jump: Jump) -> None:
        block = jump.target
        self._pass(block.params, jump.args)
        crossed = self._around[self._around.index(block) + 1 :]
        if not self._waiting.isdisjoint(crossed):
            self.forks.add(jump)
            self._waiting.add(block)
        if block in self._waiting:
            repeats = any(isinstance(each, Loop) for each in crossed)
            for param, arg in zip(block.params, jump.args, strict=True):
                if self._agreed.setdefault(param, arg) is not arg or (repeats and arg.serial > block.serial):
                    self.varying.add(param)

    def _pass(self, params: list[Value], args: Iterable[Value]) -> None:
        self.varying.update(param for param, arg in zip(params, args, strict=True) if arg in self.varying)
