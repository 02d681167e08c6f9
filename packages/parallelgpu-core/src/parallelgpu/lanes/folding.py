"""Runs a group on fewer threads than it has lanes.

The barriers, and the control flow round them, are alike for all lanes and form the *spine*, which each thread runs
once. What lies between is a *phase*, which a thread runs in turn for each of its lanes. A value that varies and
outlives its phase is computed again where it is needed, if that is cheap, or else kept in a private storage.
"""

import math
from collections import ChainMap, Counter
from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from functools import partial

from ..ir import (
    ENDINGS,
    I32,
    NESTING,
    U64,
    Access,
    Barrier,
    Block,
    Body,
    Builder,
    Const,
    Fail,
    If,
    Jump,
    Kernel,
    Load,
    Loop,
    Op,
    Repeat,
    Rewriter,
    Statement,
    Storage,
    Value,
    const,
    escapes,
    walk,
)
from .divergence import Divergence
from .stretches import remove_idle_barriers

_LONGEST_RECIPE = 40  # operations
_FIRST = const(I32, 0)


def fold_lanes(kernel: Kernel, shape: Sequence[int], lockstep: bool = False, contended: Iterable[Load] = ()) -> Kernel:
    """An equal kernel whose groups have the given shape, which is nowhere larger than the kernel's own.

    Its lanes fail all together, or else after the last barrier, so a barrier never waits for one that has failed.
    That is left to a device whose lanes run in `lockstep`: it must end a group that reaches a barrier incomplete.
    """
    votes = not lockstep and kernel.record_length() > 0 and _has_barrier(kernel.body)
    if list(shape) == list(kernel.lanes.values()) and not votes:
        return kernel
    folder = _Folder(kernel, shape, votes, Divergence(kernel, contended))
    folded = replace(kernel, body=folder.build.body, lanes=dict(zip(folder.threads, shape, strict=True)))
    return remove_idle_barriers(Rewriter().rewrite(folded))


def _has_barrier(body: Body) -> bool:
    return any(isinstance(each, Barrier) for each in walk(body))


def _defined(statements: Iterable[Statement]) -> list[Value]:
    results = (each.params if isinstance(each, Block | Loop) else [each] for each in statements)
    return [value for values in results for value in values if isinstance(value, Value)]


class _Vote:
    """A failing thread keeps its record and raises a flag, which all threads read between two barriers."""

    def __init__(self, build: Builder, length: int) -> None:
        self._build, self._places = build, [const(I32, word) for word in range(length)]
        self._record, self._flag = Storage("failure", "private", U64, length), Storage("failed", "group", I32, 1)
        self._note([const(U64, U64.high)] * length, 0)  # which loses to every real record
        build.barrier()

    def note(self, record: Sequence[Value]) -> None:
        self._note(record, 1)

    def take(self) -> None:
        build = self._build
        build.barrier()
        failed = build.op("ne", build.load(I32, self._flag, _FIRST), 0)
        build.barrier()
        with build.nest(If((failed,))):
            build.fail([build.load(U64, self._record, place) for place in self._places])

    def _note(self, record: Sequence[Value], flag: int) -> None:
        for place, word in zip(self._places, record, strict=False):
            self._build.store(self._record, place, word)
        self._build.store(self._flag, _FIRST, const(I32, flag))


class _Turn(Rewriter):
    """Copies statements for one of a thread's lanes."""

    def __init__(self, folder: "_Folder", number: Value, lanes: dict[Value, Value]) -> None:
        super().__init__(folder.build)
        self._folder, self.number = folder, number
        self.values = ChainMap(lanes, folder.uniform)
        self.on_failure: Callable[[list[Value]], None] = self.build.fail

    def fetch(self, value: Value) -> Value:
        """One from outside the phase."""
        if isinstance(value, Op) and value in self._folder.recipes and value not in self.values:
            self.values[value] = self.op(value, list(map(self.fetch, value.args)))
        elif value in self._folder.varying and value not in self.values:
            self.values[value] = self.build.load(value.type, self._folder.slot(value), self.number)
        return self.values.get(value, value)

    def copy(self, body: Body) -> None:
        statements = list(walk(body))
        inside = set(_defined(statements))
        for arg in (arg for statement in statements for arg in statement.args if arg not in inside):
            self.fetch(arg)
        self.body(body)

    def statement(self, statement: Statement) -> None:
        if isinstance(statement, Fail):
            self.on_failure(self.args(statement))
        elif isinstance(statement, Jump) and statement.target in self._folder.stand_ins:
            super().statement(Jump(self._folder.stand_ins[statement.target], statement.args))
        else:
            super().statement(statement)

    def place(self, access: Access) -> tuple[Storage, Value]:
        storage, offset = super().place(access)
        if storage.space != "private":
            return storage, offset
        op = partial(self.build.op, exact=True)
        start = op("mul", self.build.cast(self.number, offset.type), storage.count)
        return self._folder.for_each_turn(storage), op("add", start, offset)


class _Folder:
    def __init__(self, kernel: Kernel, shape: Sequence[int], votes: bool, divergence: Divergence) -> None:
        self.build, self.threads = Builder(), [Value(I32) for _ in shape]
        self.varying, self._forks = divergence.varying, divergence.forks
        self.uniform: dict[Value, Value] = {each: each for each in (*kernel.indices, *kernel.params)}  # old to new
        self.recipes: dict[Value, int] = dict.fromkeys(kernel.lanes, 0)  # with their lengths
        self.stand_ins: dict[Block, Block] = {}  # in the current phase, for blocks of the spine
        self._axes = list(zip(kernel.lanes.items(), self.threads, shape, strict=True))
        self._turns = math.prod(-(-extent // width) for (_, extent), _, width in self._axes)
        self._uses = Counter(arg for statement in walk(kernel.body) for arg in statement.args)
        self._storages: dict[Value | Storage, Storage] = {}
        self._blocks: dict[Block, Block] = {}
        self._around: list[tuple[Block, Body]] = []  # each with what follows it
        self._vote = _Vote(self.build, kernel.record_length()) if votes else None
        self._last_meeting = next((each for each in kernel.body[::-1] if _has_barrier([each])), None)
        end = Block(body=kernel.body[:])
        if not (end.body and isinstance(end.body[-1], ENDINGS)):
            end.body.append(Jump(end, ()))
        self._control([], end, [], None)

    def slot(self, value: Value) -> Storage:
        return self._storages.setdefault(value, Storage("kept over a barrier", "private", value.type, self._turns))

    def for_each_turn(self, storage: Storage) -> Storage:
        return self._storages.setdefault(storage, replace(storage, count=storage.count * self._turns))

    def _spine(self, body: Body, loop: Loop | None = None) -> None:
        phase: Body = []
        for position, statement in enumerate(body):
            if isinstance(statement, Op) and self._hoist(statement):
                continue
            forks = [jump in self._forks for jump in escapes([statement])]
            if any(forks) and (all(forks) or isinstance(statement, Loop)) and not _has_barrier([statement]):
                self._scatter(phase, body[position:])
                return
            if forks or isinstance(statement, ENDINGS) or _has_barrier([statement]):
                self._control(phase, statement, body[position + 1 :], loop)
                phase = []
            elif not phase and self._is_uniform(statement):
                (turn := self._first_turn()).copy([statement])
                self.uniform.update({value: turn.values[value] for value in _defined([statement])})
            else:
                phase.append(statement)

    def _hoist(self, op: Op) -> bool:
        """Whether an operation can do without the current phase."""
        if not all(isinstance(arg, Const) or arg in self.uniform or arg in self.recipes for arg in op.args):
            return False
        if op not in self.varying:
            self.uniform[op] = self.build.op(op.name, *self._uniforms(op.args), to=op.type, exact=op.exact)
            return True
        length = 1 + sum(self.recipes.get(arg, 0) for arg in op.args)
        if length <= _LONGEST_RECIPE and op.args[-1].type.kind != "f":
            self.recipes[op] = length
        return op in self.recipes

    def _is_uniform(self, statement: Statement) -> bool:
        """The first lane can word a failure for all."""
        if isinstance(statement, If) and statement.is_check:
            return statement.args[0] not in self.varying
        if isinstance(statement, NESTING):
            return self.varying.isdisjoint([*statement.args, *_defined([statement])]) and all(
                map(self._is_uniform, statement.body)
            )
        return isinstance(statement, Op | Load | Jump | Repeat) and statement not in self.varying

    def _uniforms(self, values: Iterable[Value]) -> list[Value]:
        return [self.uniform.get(value, value) for value in values]

    def _first_turn(self) -> _Turn:
        return _Turn(self, _FIRST, {lane: thread for (lane, _), thread, _ in self._axes})

    def _control(self, phase: Body, statement: Statement, following: Body, loop: Loop | None) -> None:
        build = self.build
        receiver = statement.target if isinstance(statement, Jump) else statement
        receiver = loop if isinstance(statement, Repeat) and loop else receiver
        params = receiver.params if isinstance(receiver, Block | Loop) else []
        passed = dict(zip(params, statement.args, strict=False))
        self._phase(phase, {param: arg for param, arg in passed.items() if param in self.varying and arg is not param})
        args = self._uniforms(arg for param, arg in passed.items() if param not in self.varying)
        match statement:
            case Barrier():
                build.barrier(statement.location)
            case If():
                with build.nest(If(tuple(self._uniforms(statement.args)), rare=statement.rare)):
                    self._spine(statement.body)
            case Block():
                self._around.append((statement, following))
                with build.nest(self._blocks.setdefault(statement, Block(self._fresh(params)))):
                    self._spine(statement.body)
                self._around.pop()
            case Loop():
                with build.nest(Loop(self._fresh(params), tuple(args))):
                    self._spine(statement.body, statement)
            case Jump():
                build.jump(self._blocks[statement.target], args)
            case Repeat():
                build.repeat(args)
            case Fail():
                self._first_turn().copy([statement])
        if statement is self._last_meeting:
            self._vote = None

    def _fresh(self, params: list[Value]) -> list[Value]:
        return [self.uniform.setdefault(param, Value(param.type)) for param in params if param not in self.varying]

    def _scatter(self, phase: Body, rest: Body) -> None:
        """The lanes part ways in `rest`. All that lies between there and the block where they meet joins the phase."""
        targets = {jump.target for jump in escapes(rest)}
        for block, following in reversed(self._around):
            if targets == {block}:
                results = [Value(param.type) for param in block.params]
                self.varying.update(new for new, old in zip(results, block.params, strict=True) if old in self.varying)
                self._uses.update(results)
                whole = self.stand_ins[block] = Block(results, rest)
                self._control([*phase, whole], Jump(block, tuple(results)), [], None)
                self.stand_ins.clear()
                return
            if block in targets:
                rest = [self.stand_ins.setdefault(block, Block(block.params, rest)), *following]
                targets = targets - {block} | {jump.target for jump in escapes(following)}

    def _phase(self, body: Body, moves: dict[Value, Value]) -> None:
        """Afterwards each key of `moves` has its value."""
        if not (body or moves):
            return
        build = self.build
        inner = Counter(arg for statement in walk(body) for arg in statement.args) + Counter(moves.values())
        lasting = [value for value in _defined(body) if self._uses[value] > inner[value]]
        carried = [value for value in lasting if value not in self.varying]
        kept = {value: value for value in lasting if value in self.varying} | moves
        vote = self._vote if any(isinstance(each, Fail) for each in walk(body)) else None
        done = Block([Value(value.type) for value in carried])

        def give_up(vote: _Vote, record: list[Value]) -> None:
            vote.note(record)
            build.jump(done, [const(value.type, 0) for value in carried])

        def run(turn: _Turn, end: Block) -> None:
            if vote:
                turn.on_failure = partial(give_up, vote)
            turn.copy(body)
            if build.reachable:
                for slot, value in [(self.slot(target), turn.fetch(source)) for target, source in kept.items()]:
                    build.store(slot, turn.number, value)
                build.jump(end, [turn.values[value] for value in carried])

        with build.nest(done):
            self._take_turns(_FIRST, {}, done, run)
        self.uniform.update(zip(carried, done.params, strict=True))
        if vote:
            vote.take()

    def _take_turns(
        self, number: Value, lanes: dict[Value, Value], end: Block, run: Callable[[_Turn, Block], None]
    ) -> None:
        """Loops over the next axis. Every thread has a lane in its first turn, so the test comes last."""
        if len(lanes) == len(self._axes):
            run(_Turn(self, number, lanes), end)
            return
        build, op = self.build, partial(self.build.op, exact=True)
        (lane, extent), thread, width = self._axes[len(lanes)]
        if width == extent:
            self._take_turns(number, lanes | {lane: thread}, end, run)
            return
        turn, turns = Value(I32), -(-extent // width)
        with build.nest(Loop([turn], (_FIRST,))):
            place = op("add", op("mul", turn, width), thread)
            number = op("add", op("mul", number, turns), turn)
            with build.nest(inner := Block([Value(param.type) for param in end.params])):
                self._take_turns(number, lanes | {lane: place}, inner, run)
            is_last = build.op("le", extent - width, place) if extent % width else build.op("le", turns - 1, turn)
            with build.nest(If((is_last,))):
                build.jump(end, inner.params)
            build.repeat([op("add", turn, 1)])
