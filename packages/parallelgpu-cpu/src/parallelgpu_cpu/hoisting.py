"""Moves work out of the loops that it does not depend on. The outermost loop is the launch itself."""

from parallelgpu.ir import Block, Body, Fail, If, Kernel, Load, Loop, Op, Value


class Hoisting:
    """Changes the kernel's body in place."""

    def __init__(self, kernel: Kernel) -> None:
        self.prologue: Body = []  # needs only the launch's scalars and storages
        self.speculative: set[Load] = set()  # now run even where the kernel would not have reached them
        self._constant = set(kernel.storages) - kernel.written()
        self._depths: dict[Value, int] = dict.fromkeys(kernel.indices, 1)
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
            elif isinstance(statement, Block):
                self._depths.update(dict.fromkeys(statement.params, depth))
                self._visit(statement.body)
            elif isinstance(statement, If) and not isinstance(statement.body[-1], Fail):
                self._visit(statement.body)
            home.append(statement)
