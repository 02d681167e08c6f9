"""Finds what differs between the lanes of a group, and refuses a barrier that only some of them might reach."""

from collections import defaultdict
from collections.abc import Hashable, Iterable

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

    def __init__(self, kernel: Kernel, contended: Iterable[Load] = ()) -> None:
        """Another lane may change what a `contended` load reads, so it varies even if its offset does not."""
        self.varying: set[Value] = {*kernel.lanes, *contended}
        self.forks: set[Jump] = set()  # those that some lanes may take without the others
        self._around: list[If | Block | Loop] = []
        self._waiting: set[If | Block] = set()  # other lanes may be at the end of these
        self._left = defaultdict[If | Block | Loop, set[If | Block]](set)  # the same, at its end or its next round
        self._agreed: dict[Value, Value] = {}  # what lanes that arrive apart have all given a block's parameter
        self._equals = _Equals(kernel.body)
        known = -1
        while known < (known := len(self.varying) + sum(map(len, self._left.values()))):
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
        before = self._waiting
        if isinstance(statement, Loop):
            self._pass(statement.params, statement.args)
            self._waiting = before | self._left[statement]
        elif not self.varying.isdisjoint(statement.args):
            self._waiting = before | {statement}
        self._around.append(statement)
        self._visit(statement.body)
        self._around.pop()
        self._waiting = (before | self._left[statement]).intersection(self._around)

    def _jump(self, jump: Jump) -> None:
        block = jump.target
        self._pass(block.params, jump.args)
        crossed = self._around[self._around.index(block) + 1 :]
        if not self._waiting.isdisjoint(crossed):
            self.forks.add(jump)
            self._waiting = self._waiting | {block}
        for each in (block, *self._waiting):
            self._left[each] |= self._waiting
        for param, arg in zip(block.params, jump.args, strict=True) if block in self._waiting else ():
            origin = self._equals.passed(arg, block)
            if not origin or self._agreed.setdefault(param, origin) is not origin:
                self.varying.add(param)

    def _pass(self, params: list[Value], args: Iterable[Value]) -> None:
        self.varying.update(param for param, arg in zip(params, args, strict=True) if arg in self.varying)


class _Equals:
    """Gives one origin to values that are computed alike on different paths."""

    def __init__(self, body: Body) -> None:
        self._origins: dict[Value, Value | None] = {}
        self._operations: dict[Hashable, Value] = {}
        self._depths: dict[Value | Block, int] = {}  # of the innermost loop with whose rounds a value may change
        self._visit(body, 0)

    def passed(self, arg: Value, block: Block) -> Value | None:
        """None if it matters in which round of a loop a lane leaves with it."""
        return None if self._depths.get(arg, 0) > self._depths[block] else self._origin(arg)

    def _origin(self, value: Value) -> Value:
        return self._origins.get(value) or value

    def _visit(self, body: Body, depth: int) -> None:
        depths = self._depths
        for statement in body:
            match statement:
                case Op():
                    key = statement.name, statement.type, *map(self._origin, statement.args)
                    self._origins[statement] = self._operations.setdefault(key, statement)
                    depths[statement] = max(depths.get(arg, 0) for arg in statement.args)
                case Load() | Atomic():
                    depths[statement] = depth
                case Jump():
                    for param, arg in zip(statement.target.params, statement.args, strict=True):
                        origin = self.passed(arg, statement.target)
                        if self._origins.setdefault(param, origin) is not origin:
                            self._origins[param] = None
                case If():
                    self._visit(statement.body, depth)
                case Block():
                    depths.update(dict.fromkeys([statement, *statement.params], depth))
                    self._visit(statement.body, depth)
                case Loop():
                    depths.update(dict.fromkeys(statement.params, depth + 1))
                    self._visit(statement.body, depth + 1)
