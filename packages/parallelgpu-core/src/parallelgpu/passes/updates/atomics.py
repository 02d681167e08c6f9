"""Makes updates indivisible: by one atomic operation, by a loop of compare-and-swap, or by taking turns."""

from collections import ChainMap
from collections.abc import Mapping, MutableMapping, Sequence
from contextlib import ExitStack
from dataclasses import replace
from functools import partial, reduce
from itertools import takewhile
from typing import TypeAlias

from ...ir import (
    BOOL,
    I64,
    U8,
    Atomic,
    Block,
    Body,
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
    walk,
)
from .replays import Update

Values: TypeAlias = MutableMapping[Value, Value]
_NATIVE = {"add": "iuf", "sub": "iuf", "min": "iu", "max": "iu", "and": "iu", "or": "iu", "xor": "iu"}


def make_indivisible(kernel: Kernel, updates: Mapping[Store, Update], has_narrow_atomics: bool) -> Kernel:
    own = {each.storage for each in updates} - {each.storage for each in walk(kernel.body) if isinstance(each, Atomic)}
    kernel = replace(kernel, own_updates=tuple(each for each in kernel.storages if each in own))
    kernel = _Atomiser(updates, has_narrow_atomics).rewrite(kernel)
    return Rewriter().rewrite(kernel)  # which drops the labels that nothing needs


class _Atomiser(Rewriter):
    def __init__(self, updates: Mapping[Store, Update], has_narrow_atomics: bool) -> None:
        super().__init__()
        self.updates, self._has_narrow_atomics = updates, has_narrow_atomics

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
        build, storage = self.build, update.store.storage
        self.touch(storage)
        type_ = update.store.type
        has_instructions = type_.size >= 4 or (self._has_narrow_atomics and type_.kind != "f")
        if not (has_instructions and (native := _native_form(update))):
            self._swap_until_done(update, offset)
            return
        name, operand = native[0], self.values.get(native[1], native[1])
        if name == "sub":
            name, operand = "add", build.op("neg", operand) if operand.type.kind == "f" else build.op("sub", 0, operand)
        old = build.atomic(name, storage, offset, operand)
        with build.nest(checked := Block()):
            _Replayer(build, self.values, update, offset, old, checked).replay()  # for its checks
            if build.reachable:
                build.jump(checked)

    def _swap_until_done(self, update: Update, offset: Value) -> None:
        build, storage, type_ = self.build, update.store.storage, update.store.type
        word = U8 if type_ is BOOL else unsigned(type_)
        first = self.values[update.loads[-1]] if update.loads else build.load(type_, storage, offset)
        loop = Loop([expected := Value(word)], (build.bitcast(first, word),))
        with build.nest(done := Block()), build.nest(loop):
            with build.nest(chosen := Block([desired := Value(word)])):
                for each in (update, *update.rivals):
                    with build.nest(declined := Block()):
                        new = _Replayer(build, self.values, each, offset, expected, declined).replay()
                        if build.reachable:
                            build.jump(chosen, [build.bitcast(new, word)])
                build.jump(done)
            _leave_if(build, build.op("eq", desired, expected), done)
            seen = build.atomic("cas", storage, offset, expected, desired)
            _leave_if(build, build.op("eq", seen, expected), done)
            build.repeat([seen])


def _native_form(update: Update) -> tuple[str, Value] | None:
    """The name of the one operation that makes the update, and its operand."""
    new = update.store.args[1]
    if update.is_guarded or not isinstance(new, Op):
        return None
    if new.type.kind not in _NATIVE.get(new.name, ""):
        return None
    left, right = new.args[::-1] if new.args[1] in update.loads and new.name != "sub" else new.args
    is_fixed = right not in update.loads and not any(right in step.results for step in update.steps)
    return (new.name, right) if left in update.loads and is_fixed else None


class _Replayer(Rewriter):
    """Computes an update from the `old` value at an `offset`, and leaves `declined` if it stores nothing there."""

    def __init__(
        self, build: Builder, values: Values, update: Update, offset: Value, old: Value, declined: Block
    ) -> None:
        super().__init__(build)
        self.values = ChainMap({load: build.bitcast(old, load.type) for load in update.loads}, values)
        self._update, self._offset, self._old, self._declined = update, offset, old, declined
        self._exits = {each for step in update.steps for each in step.exits}

    def replay(self) -> Value:
        build, declined = self.build, self._declined
        for step in self._update.steps:
            if not step.is_branch:
                self.statement(step.statement)
            else:
                [condition] = self.args(step.statement)
                _leave_if(build, build.op("not", condition) if step.is_entered else condition, declined)
            if not build.reachable:
                break
        offset, new = self.args(self._update.store)
        if build.reachable:
            _leave_if(build, build.op("ne", build.cast(offset, self._offset.type), self._offset), declined)
        return new

    def body(self, body: Body) -> None:
        super().body(list(takewhile(lambda each: each not in self._exits, body)))
        if self.build.reachable:
            self.build.jump(self._declined)

    def statement(self, statement: Statement) -> None:
        build = self.build
        super().statement(statement)
        if isinstance(statement, Load) and statement in self._update.candidates:
            is_same = build.op("eq", build.cast(self.args(statement)[0], self._offset.type), self._offset)
            old = build.bitcast(self._old, statement.type)
            self.values[statement] = build.op("select", is_same, old, self.values[statement])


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
