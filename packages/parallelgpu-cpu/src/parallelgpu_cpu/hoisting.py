"""Moves work out of the loops that it does not depend on. The outermost loop is the launch itself."""

from collections.abc import Iterable

from parallelgpu.ir import BOOL, Block, Body, Fail, If, Kernel, Load, Loop, Op, Store, Value, walk

from .counting import count_of


class Hoisting:
    """Changes the kernel's body in place."""

    def __init__(self, kernel: Kernel, corners: Iterable[Value]) -> None:
        self.prologue: Body = []  # needs only the launch's scalars and storages
        self.speculative: set[Load] = set()  # now run even where the kernel would not have reached them
        self._constant = set(kernel.storages) - kernel.written()
        self._depths: dict[Value, int] = dict.fromkeys([*kernel.indices, *corners], 1)
        self._before_loops = [self.prologue]
        self._visit(kernel.body)

    def _visit(self, body: Body) -> None:
        statements, depth = body[:], len(self._before_loops)
        body.clear()
        for statement in statements:
            home = body
            if isinstance(statement, Op) or (isinstance(statement, Load) and statement.storage in self._constant):
                needed = self._depths[statement] = max(self._depths.get(arg, 0) for arg in statement.args)
                if needed < depth:
                    home = self._before_loops[needed]
                    if isinstance(statement, Load):
                        self.speculative.add(statement)
            elif isinstance(statement, Value):
                self._depths[statement] = depth
            elif isinstance(statement, Loop):
                self._depths.update(dict.fromkeys(statement.params, depth + 1))
                self._before_loops.append(body)
                self._visit(statement.body)
                self._before_loops.pop()
                self._hoist_checks(statement, body, depth)
            elif isinstance(statement, Block):
                self._depths.update(dict.fromkeys(statement.params, depth))
                self._visit(statement.body)
            elif isinstance(statement, If) and not isinstance(statement.body[-1], Fail):
                self._visit(statement.body)
            home.append(statement)

    def _hoist_checks(self, loop: Loop, before: Body, depth: int) -> None:
        """A check that would be the first to fail, and in the first pass, can fail before the loop."""
        if not (count := count_of(loop)):
            return
        for statement in count.rest:
            if isinstance(statement, Op | Load | Store):
                continue
            if not (isinstance(statement, If) and statement.is_check):
                return
            if any(self._depths.get(arg, 0) > depth for each in walk([statement]) for arg in each.args):
                return
            runs = Op(BOOL, "lt", (count.first, count.end))
            fails = Op(BOOL, "and", (runs, *statement.args))
            self._depths.update({runs: depth, fails: depth})
            before += [runs, fails, If((fails,), statement.body)]
            loop.body.remove(statement)
