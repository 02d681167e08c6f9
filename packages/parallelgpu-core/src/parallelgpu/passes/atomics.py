"""Makes updates indivisible: by one atomic operation, by a loop of compare-and-swap, or by taking turns."""

from collections import ChainMap
from collections.abc import Mapping, Sequence
from contextlib import ExitStack
from dataclasses import replace
from functools import partial, reduce

from ..ir import (
    BOOL,
    I64,
    U8,
    Block,
    Builder,
    If,
    Kernel,
    Load,
    Loop,
    Op,
    Param,
    Rewriter,
    Statement,
    Store,
    Value,
    const,
    unsigned,
)
from .updates import Guard, Update, results

_NATIVE = {"add": "iuf", "sub": "iuf", "min": "iu", "max": "iu", "and": "iu", "or": "iu", "xor": "iu"}


def make_indivisible(kernel: Kernel, updates: Mapping[Store, Update]) -> Kernel:
    return _Atomiser(updates).rewrite(kernel)


class _Atomiser(Rewriter):
    def __init__(self, updates: Mapping[Store, Update]) -> None:
        super().__init__()
        self.updates = updates

    def statement(self, statement: Statement) -> None:
        if not (isinstance(statement, Store) and (update := self.updates.get(statement))):
            super().statement(statement)
            return
        build, (offset, _) = self.build, self.args(statement)
        if not update.neighbours:
            self._apply(update, offset)
            return
        others = [build.cast(self.values.get(each, each), offset.type) for each in update.neighbours]
        overtaken = reduce(partial(build.op, "or"), [build.op("eq", offset, other) for other in others])
        with build.nest(done := Block()):
            with build.nest(If((overtaken,), rare=True)):  # this iteration has just set the element itself
                super().statement(statement)
                build.jump(done)
            self._apply(update, offset)
            build.jump(done)

    def _apply(self, update: Update, offset: Value) -> None:
        build, load, new = self.build, update.load, update.store.args[1]
        self.touch(storage := update.store.storage)
        native = isinstance(new, Op) and new.type.size >= 4 and new.type.kind in _NATIVE.get(new.name, "")
        if isinstance(new, Op) and native and not any(isinstance(step, Guard) for step in update.steps):
            left, right = new.args[::-1] if new.args[1] is load and new.name != "sub" else new.args
            if left is load and right is not load and not any(right in results(step) for step in update.steps):
                operand = self.values.get(right, right)
                if new.name == "sub":
                    operand = build.op("neg", operand) if new.type.kind == "f" else build.op("sub", 0, operand)
                old = build.atomic("add" if new.name == "sub" else new.name, storage, offset, operand)
                self._replay(update, offset, old, None)  # for its checks
                return
        self._swap_until_done(update, offset)

    def _swap_until_done(self, update: Update, offset: Value) -> None:
        build, storage, type_ = self.build, update.store.storage, update.store.args[1].type
        word = U8 if type_ is BOOL else unsigned(type_)
        first = self.values[update.load] if update.load else build.load(type_, storage, offset)
        loop = Loop([expected := Value(word)], (build.bitcast(first, word),))
        with build.nest(done := Block()), build.nest(loop):
            new = self._replay(update, offset, build.bitcast(expected, type_), done)
            if build.reachable:
                desired = build.bitcast(new, word)
                _leave_if(build, build.op("eq", desired, expected), done)
                seen = build.atomic("cas", storage, offset, expected, desired)
                _leave_if(build, build.op("eq", seen, expected), done)
                build.repeat([seen])

    def _replay(self, update: Update, offset: Value, old: Value, done: Block | None) -> Value:
        """The value to store, computed again from another old one."""
        copier = _Replayer(self.build, update, offset, old)
        copier.values = ChainMap({update.load: old} if update.load else {}, self.values)
        for step in update.steps:
            if not isinstance(step, Guard):
                copier.statement(step)
            elif done:
                condition = copier.values[step.args[0]]
                _leave_if(self.build, self.build.op("not", condition) if step.taken else condition, done)
        return copier.args(update.store)[1]


class _Replayer(Rewriter):
    def __init__(self, build: Builder, update: Update, offset: Value, old: Value) -> None:
        super().__init__(build)
        self.update, self.offset, self.old = update, offset, old

    def statement(self, statement: Statement) -> None:
        super().statement(statement)
        if isinstance(statement, Load) and statement in self.update.candidates:
            op, offset = self.build.op, self.build.cast(self.args(statement)[0], self.offset.type)
            self.values[statement] = op("select", op("eq", offset, self.offset), self.old, self.values[statement])


def _leave_if(build: Builder, condition: Value, block: Block) -> None:
    with build.nest(If((condition,))):
        build.jump(block)


def run_in_order(kernel: Kernel, extents: Sequence[Param]) -> Kernel:
    """A kernel whose one iteration runs all of another's."""
    copier = Rewriter()
    build = copier.build
    with ExitStack() as nesting:
        for index, extent in zip(kernel.indices, extents, strict=True):
            nesting.enter_context(build.nest(finished := Block()))
            nesting.enter_context(build.nest(Loop([position := Value(I64)], (const(I64, 0),))))
            _leave_if(build, build.op("le", extent, position), finished)
            copier.values[index] = build.cast(position, index.type, exact=True)
            nesting.callback(build.repeat, [build.op("add", position, 1, exact=True)])
        with build.nest(iteration := Block()):
            copier.body(kernel.body)
            if build.reachable:
                build.jump(iteration)
    params = list(dict.fromkeys([*kernel.params, *extents]))
    return replace(kernel, indices=[Value(index.type) for index in kernel.indices], params=params, body=build.body)
