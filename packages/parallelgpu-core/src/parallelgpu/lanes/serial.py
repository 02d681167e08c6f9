"""Turns a group into one ordinary iteration, which any device can run."""

from collections.abc import Iterable
from dataclasses import replace

from ..ir import (
    I32,
    U8,
    Access,
    Atomic,
    Barrier,
    Kernel,
    Load,
    Rewriter,
    Statement,
    Store,
    Value,
    const,
    unsigned,
)
from .folding import fold_lanes


def without_lanes(kernel: Kernel, contended: Iterable[Load] = ()) -> Kernel:
    """Each lane makes the `contended` loads in its own turn."""
    if not kernel.lanes:
        return kernel
    folded = fold_lanes(kernel, [1] * len(kernel.lanes), lockstep=True, contended=contended)
    return replace(_Privatiser(folded).rewrite(folded), lanes={})


class _Privatiser(Rewriter):
    """A private storage is only accessed as one type, so a group's becomes one of unsigned words."""

    def __init__(self, kernel: Kernel) -> None:
        super().__init__()
        self.values.update(dict.fromkeys(kernel.lanes, const(I32, 0)))
        self._private = {
            each: replace(each, space="private", type=unsigned(each.type or U8)) for each in kernel.group_storages()
        }

    def statement(self, statement: Statement) -> None:
        if isinstance(statement, Access) and statement.storage in self._private:
            self._access(statement, *self.args(statement))
        elif not isinstance(statement, Barrier):
            super().statement(statement)

    def _access(self, access: Access, offset: Value, *operands: Value) -> None:
        build, storage = self.build, self._private[access.storage]
        word = storage.type or U8
        if isinstance(access, Store):
            build.store(storage, offset, build.bitcast(operands[0], word))
            return
        old = self.values[access] = build.bitcast(build.load(word, storage, offset), access.type)
        if isinstance(access, Atomic):
            new = operands[-1]
            if access.name == "cas":
                new = build.op("select", build.op("eq", old, operands[0]), new, old)
            elif access.name != "exchange":
                new = build.op(access.name, old, new)
            build.store(storage, offset, build.bitcast(new, word))
