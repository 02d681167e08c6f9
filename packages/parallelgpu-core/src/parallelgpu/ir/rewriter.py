"""Copies a body through a Builder. A pass overrides the statements that it changes."""

from collections.abc import MutableMapping, Sequence
from dataclasses import replace

from .builder import Builder
from .folding import FALSE, TRUE
from .nodes import (
    Atomic,
    Barrier,
    Block,
    Body,
    Fail,
    If,
    Jump,
    Kernel,
    Load,
    Loop,
    Op,
    Repeat,
    Statement,
    Storage,
    Store,
    Value,
    next_serial,
    walk,
)
from .types import Type


class Rewriter:
    """The copy alone folds constants, shares operations, and drops dead branches and needless blocks."""

    def __init__(self, build: Builder | None = None) -> None:
        self.build = build or Builder()
        self.values: MutableMapping[Value, Value] = {}  # old to new; one that is absent stands for itself
        self._shares_loads = False  # only in a whole kernel, where all writes are seen
        self._epochs: dict[Storage, int] = {}  # on the way here; it is replaced, never changed
        self._arrivals: dict[Block, list[dict[Storage, int]]] = {}  # the same, at each jump
        self._exchanged: list[Storage] = []  # those that other lanes may have written, after a barrier
        self._blocks: dict[Block, Block] = {}
        self._jumps: dict[Block, list[Jump]] = {}
        self._loops: list[Loop] = []

    def rewrite(self, kernel: Kernel) -> Kernel:
        self._shares_loads = True
        if kernel.lanes:
            self._exchanged = [storage for storage in kernel.written() if storage.space != "private"]
        self.body(kernel.body)
        return replace(kernel, body=self.build.body)

    def body(self, body: Body) -> None:
        build = self.build
        for statement in body:
            build.location = getattr(statement, "location", build.location)
            self.statement(statement)
            if type(statement) is not Op and not build.reachable:
                break

    def args(self, statement: Statement) -> list[Value]:
        return [*map(self.values.get, statement.args, statement.args)]

    def statement(self, statement: Statement) -> None:
        if type(statement) is Op:  # as most are
            self.values[statement] = self.op(statement, self.args(statement))
            return
        build = self.build
        match statement:
            case If():
                self.branch(statement, *self.args(statement))
            case Fail():
                build.fail(self.args(statement))
            case Load():
                storage, offset = self.place(statement)
                epoch = self._epochs.get(statement.storage, -1) if self._shares_loads else None
                self.values[statement] = build.load(statement.type, storage, offset, epoch)
            case Store():
                build.store(*self.place(statement), self.args(statement)[1], statement.item)
                self.touch(statement.storage)
            case Atomic():
                self.values[statement] = build.atomic(statement.name, *self.place(statement), *self.args(statement)[1:])
                self.touch(statement.storage)
            case Block():
                self.block(statement)
            case Jump():
                target = self._blocks[statement.target]
                build.body.append(jump := Jump(target, self._passed(statement, target.params)))
                self._jumps[target].append(jump)
                self._arrivals[target].append(self._epochs)
            case Loop():
                self.loop(statement)
            case Repeat():
                build.repeat(self._passed(statement, self._loops[-1].params))
            case Barrier():
                build.barrier(statement.location)
                for storage in self._exchanged:
                    self.touch(storage)

    def touch(self, storage: Storage) -> None:
        """Notes that earlier loads from a storage may be out of date."""
        self._epochs = self._epochs | {storage: next_serial()}

    def op(self, op: Op, args: list[Value]) -> Value:
        return self.build.typed_op(op.name, tuple(args), op.type, op.exact)

    def place(self, access: Load | Store | Atomic) -> tuple[Storage, Value]:
        return access.storage, self.args(access)[0]

    def param_type(self, param: Value) -> Type:
        """A pass may give a block's or a loop's parameter another integer type that holds all its values."""
        return param.type

    def branch(self, branch: If, condition: Value) -> None:
        if condition is TRUE:
            self.body(branch.body)
        elif condition is not FALSE:
            epochs = self._epochs
            with self.build.nest(If((condition,), rare=branch.rare)):
                self.body(branch.body)
            self._epochs = epochs

    def block(self, block: Block) -> None:
        copy = self._blocks[block] = Block([Value(self.param_type(param)) for param in block.params])
        self._jumps[copy], self._arrivals[copy] = [], []
        with self.build.inside(copy.body):
            self.body(block.body)
        self._meet(self._arrivals.pop(copy))
        results = self.close(copy, self._jumps[copy])
        if self.build.reachable:
            self._bind(block.params, results)

    def close(self, block: Block, jumps: list[Jump]) -> Sequence[Value]:
        """Appends a rebuilt block, and gives the values of its parameters."""
        if not jumps or jumps == block.body[-1:]:
            self.build.body += block.body[: len(block.body) - len(jumps)]
            return jumps[0].args if jumps else ()
        for at, branch in enumerate(block.body if len(jumps) == 1 else ()):
            if isinstance(branch, If) and branch.body[-1] is jumps[0] and not branch.rare:
                # The one way on becomes the main path, so that an `assert` has the form of a check.
                self.build.body += block.body[:at]
                self.build.body.append(If((self.build.op("not", *branch.args),), block.body[at + 1 :]))
                self.build.body += branch.body[:-1]
                return jumps[0].args
        self.build.body.append(block)
        results: dict[tuple[Value, ...], Value] = {}
        columns = list(zip(*(jump.args for jump in jumps), strict=True))
        for param, column in zip(block.params, columns, strict=True):
            from_outside = len(set(column)) == 1 and column[0].serial < block.serial
            results.setdefault(column, column[0] if from_outside else param)
        return [results[column] for column in columns]

    def loop(self, loop: Loop) -> None:
        changing = [old is not new for old, new in zip(loop.params, loop.body[-1].args, strict=True)]
        params = [Value(self.param_type(param)) for param in loop.params]
        copy = Loop(params, self._passed(loop, params))
        self._loops.append(copy)
        for statement in walk(loop.body):
            if type(statement) is Store or type(statement) is Atomic:
                self.touch(statement.storage)
            elif type(statement) is Barrier:
                for storage in self._exchanged:
                    self.touch(storage)
        with self.build.inside(copy.body):
            self._bind(loop.params, [p if used else a for p, a, used in zip(params, copy.args, changing, strict=True)])
            self.body(loop.body)
        self._loops.pop()
        if isinstance(copy.body[-1], Repeat):
            self.build.body.append(copy)
        else:  # it has one round. To copy that again would double the work at each depth
            start = Block(params)
            start.body.append(Jump(start, copy.args))
            self.build.body += [start, *copy.body]

    def _meet(self, arrivals: list[dict[Storage, int]]) -> None:
        self._epochs, *others = arrivals or [self._epochs]
        differences = (each.items() ^ self._epochs.items() for each in others if each is not self._epochs)
        for storage in {storage for difference in differences for storage, _ in difference}:
            self.touch(storage)

    def _passed(self, statement: Statement, params: list[Value]) -> tuple[Value, ...]:
        pairs = zip(self.args(statement), params, strict=True)
        return tuple([self.build.cast(arg, param.type, exact=True) for arg, param in pairs])

    def _bind(self, params: list[Value], values: Sequence[Value]) -> None:
        for param, value in zip(params, values, strict=True):
            self.values[param] = self.build.cast(value, param.type, exact=True)
