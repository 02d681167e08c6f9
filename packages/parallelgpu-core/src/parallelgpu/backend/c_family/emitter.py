"""Writes a kernel as C. No name or text of the user's reaches the source.

The space is seen as a table: its last axis gives the columns, and the others together the rows. One launch
covers a box of that table, with a thread for each iteration, or for each lane of it. Its arguments are a pointer for
each global storage, then `status` if the kernel can fail, then `scratch` if it has large private storages, and last
a struct of all the numbers.
"""

import hashlib
import math
import struct
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, replace
from itertools import zip_longest

from ... import ir
from .accumulations import TABLE_LENGTH, Accumulator, find_accumulators, find_tables, invariant_operations
from .branches import quick_ways
from .dialect import Dialect
from .expressions import Expressions
from .status import report_failure

LOCAL_BYTES = 1024  # of private storages in a thread's own memory, which a GPU reserves for every thread it can hold
_BOX_FIELDS = ("column", "row", "columns", "rows", "column_turns", "row_turns")


@dataclass(frozen=True)
class Source:
    text: str
    entry: str
    pointers: int
    numbers: struct.Struct  # the box, the extents between the first and last, storages' byte offsets, the scalars
    record_length: int
    scratch_bytes: int  # for each iteration of a box
    takes_turns: bool  # whether a thread can run several iterations, which pays when it accumulates
    group: tuple[int, int] | None  # the threads of an iteration that has lanes, across and down
    group_bytes: int  # that they share


def emit(kernel: ir.Kernel, dialect: Dialect) -> Source:
    return _Emitter(kernel, dialect).source()


def _stored(type_: ir.Type) -> ir.Type:
    return ir.U8 if type_ is ir.BOOL else type_


class _Emitter:
    def __init__(self, kernel: ir.Kernel, dialect: Dialect) -> None:
        self.kernel, self.dialect = kernel, dialect
        self.spellers = {space: Expressions(dialect, space) for space in (dialect.global_space, dialect.group_space)}
        self.spell = self.spellers[dialect.global_space]
        across, down, *_ = *reversed(kernel.lanes.values()), 1, 1
        self.group = (across, down) if kernel.lanes else None
        self.group_words = {each: -(-each.count * (each.type or ir.U8).size // 8) for each in kernel.group_storages()}
        self.record_length = kernel.record_length()
        self.accumulators = find_accumulators(kernel)
        self.tables = find_tables(kernel) if dialect.barrier else {}
        self.hoisted = dict.fromkeys(invariant_operations(kernel) if self.accumulators else ())
        self.expected = dict(quick_ways(kernel.body)) if dialect.expect else {}
        self.axes = list(zip(("column", "row"), dialect.axes, strict=True))[: max(1, len(kernel.indices))]
        self.in_scratch: dict[ir.Storage, int] = {}  # to the bytes that an iteration has in scratch before it
        self.scratch_bytes = 0
        self.accessed: dict[ir.Type, None] = {}
        self.names: dict[object, str] = {}
        self.place_type = ir.I64 if dialect.wide_offsets else ir.I32  # of a thread's column and row in its box
        self.widened: dict[ir.Value, ir.Value] = {}  # an i32 that follows the last index, to an equal i64
        self.lines: list[str] = []
        self.depth = 1

    def must_keep_order(self, loop: ir.Loop) -> bool:
        has_floats = any(isinstance(each, ir.Op) and each.type.kind == "f" for each in ir.walk(loop.body))
        return has_floats and not self.kernel.fast_math and bool(self.kernel.storages or self.record_length)

    def source(self) -> Source:
        kernel, space = self.kernel, self.dialect.global_space
        self.thread()
        written = kernel.written()
        pointers = [
            (f"{'' if each in written else 'const '}char", f"memory{k}") for k, each in enumerate(kernel.storages)
        ]
        pointers += [("u64", "status")] * bool(self.record_length) + [("char", "scratch")] * bool(self.in_scratch)
        # A compiler may keep what a restricted pointer leads to in a register, even over a barrier.
        marks = ["" if kernel.lanes and type_ == "char" else self.dialect.restrict for type_, _ in pointers]
        parameters = [f"{space}{type_} *{mark} {name}" for (type_, name), mark in zip(pointers, marks, strict=True)]

        fields = [(ir.I64, name) for name in _BOX_FIELDS]
        fields += [(ir.I64, f"extent{axis}") for axis in range(1, len(kernel.indices) - 1)]
        fields += [(ir.I64, f"start{k}") for k in range(len(kernel.storages))]
        fields += [(param.type, f"scalar{k}") for k, param in enumerate(kernel.params)]
        codes = [{ir.I64: "q", ir.U64: "Q"}.get(type_, type_.dtype.char) for type_, _ in fields]

        body = "\n".join(self.lines)
        head = self.dialect.prelude
        head += "".join(f"typedef {each} __attribute__((may_alias)) any_{each};\n" for each in self.accessed)
        head += f"typedef struct {{ {' '.join(f'{_stored(type_)} {name};' for type_, name in fields)} }} Numbers;\n"
        head += "".join(speller.helpers(body) for speller in self.spellers.values())
        head += f"\n{self.dialect.entry} " + (self.dialect.group_shape.format(*self.group) + " " if self.group else "")
        tail = f"({', '.join([*parameters, 'const Numbers given'])}) {{\n{body}\n}}\n"
        entry = f"loop_{hashlib.sha256((head + tail).encode()).hexdigest()[:16]}"  # tells loops apart in a profiler
        return Source(
            text=head + entry + tail,
            entry=entry,
            pointers=len(pointers),
            numbers=struct.Struct(f"@{''.join(codes)}0q"),
            record_length=self.record_length,
            scratch_bytes=self.scratch_bytes * math.prod(kernel.lanes.values()),
            takes_turns=bool(self.accumulators or self.tables),
            group=self.group,
            group_bytes=8 * sum(self.group_words.values()),
        )

    def line(self, text: str) -> None:
        self.lines.append("  " * self.depth + text)

    @contextmanager
    def braces(self, opening: str = "") -> Iterator[None]:
        self.line(f"{opening} {{".lstrip())
        self.depth += 1
        yield
        self.depth -= 1
        self.line("}")

    def name(self, thing: object, prefix: str = "v") -> str:
        if isinstance(thing, ir.Const):
            return self.spell.literal(thing)
        return self.names.setdefault(thing, f"{prefix}{len(self.names)}")

    def define(self, value: ir.Value, expression: str) -> None:
        self.line(f"{value.type} {self.name(value)} = {expression};")

    def thread(self) -> None:
        for k, param in enumerate(self.kernel.params):
            self.define(param, f"given.scalar{k}")
        for k, storage in enumerate(self.kernel.storages):
            self.names[storage] = f"(memory{k} + given.start{k})"
        if self.accumulators or self.tables:
            self.take_turns()
        elif self.group:
            self.lane()
        else:
            for name, axis in self.axes:
                self.line(f"{self.place_type} {name} = {axis.thread};")
                if self.dialect.overhangs:
                    self.line(f"if ({name} >= ({self.place_type})given.{name}s) return;")
            self.iteration()

    def lane(self) -> None:
        for storage, words in self.group_words.items():
            self.line(self.dialect.group_variable.format(self.name(storage, "shared"), max(words, 1)))
        for name, axis in self.axes:
            self.line(f"{self.place_type} {name} = {axis.group};")
        for lane, axis in zip(reversed(self.kernel.lanes), self.dialect.axes, strict=False):
            self.define(lane, axis.lane)
        if self.dialect.wide_offsets:
            last = next(reversed(self.kernel.lanes))
            self.define(self.widened.setdefault(last, ir.Value(ir.I64)), self.dialect.axes[0].lane)
        self.iteration()

    def take_turns(self) -> None:
        """Each group walks over a patch of the box, then applies what its threads have accumulated."""
        for op in self.hoisted:
            self.operation(op)
        accumulators = dict.fromkeys(self.accumulators.values())
        for each in accumulators:
            self.line(f"{each.type} {self.name(each, 'total')} = {self.name(each.identity)};")
        tables = list(dict.fromkeys(self.tables.values()))
        for each in tables:
            self.line(
                self.dialect.group_variable.format(self.name((each,), "table"), TABLE_LENGTH * each.type.size // 8)
            )
            with self.across_a_table() as at:
                self.line(f"*({self.in_table(each, at)}) = {self.name(each.identity)};")
        if tables:
            self.line(f"{self.dialect.barrier};")
        with ExitStack() as loops:
            for name, axis in reversed(self.axes):
                turn, turns = f"{name}_turn", f"(i32)given.{name}_turns"
                loops.enter_context(self.braces(f"for (i32 {turn} = 0; {turn} < {turns}; {turn}++)"))
                block = f"({axis.group} * {turns} + {turn})"
                self.line(f"{self.place_type} {name} = {block} * {axis.group_size} + {axis.lane};")
                self.line(f"if ({name} >= ({self.place_type})given.{name}s) continue;")
            self.iteration()
        if tables:
            self.line(f"{self.dialect.barrier};")
        for each in accumulators:
            self.publish(each, each.offset, self.name(each))
        for each in tables:
            with self.across_a_table() as at:
                self.define(total := ir.Value(each.type), f"*({self.in_table(each, at)})")
                self.publish(each, at, self.name(total))

    def publish(self, way: Accumulator, offset: ir.Value, total: str) -> None:
        update = self.spell.atomic(way.name, way.type, self.pointer(way.storage, way.type, offset), total)
        identity = self.name(way.identity)
        if way.type.kind == "f":
            total, identity = (self.spell.bitcast(value, ir.unsigned(way.type)) for value in (total, identity))
        self.line(f"if ({total} != {identity}) {update};")  # an offset that was never reached may be out of bounds

    @contextmanager
    def across_a_table(self) -> Iterator[ir.Value]:
        """The threads of a group share out its elements."""
        (across, down), at = self.dialect.axes, self.name(position := ir.Value(ir.I32))
        first, step = f"{down.lane} * {across.group_size} + {across.lane}", f"{across.group_size} * {down.group_size}"
        with self.braces(f"for (i32 {at} = {first}; {at} < {TABLE_LENGTH}; {at} += {step})"):
            yield position

    def in_table(self, table: Accumulator, offset: ir.Value) -> str:
        self.accessed[table.type] = None
        return f"({self.dialect.group_space}any_{table.type} *){self.name((table,))} + {self.name(offset)}"

    def iteration(self) -> None:
        self.indices()
        self.private_storages()
        if not self.record_length:
            self.body(self.kernel.body)
            return
        self.line(f"u64 {', '.join(f'word{k}' for k in range(self.record_length))};")
        with self.braces():
            self.body(self.kernel.body)
        self.line("goto done;")
        with self.braces("failed:"):
            for line in report_failure(self.spell, self.record_length):
                self.line(line)
        self.line("done:;")

    def indices(self) -> None:
        *leading, last = self.kernel.indices
        self.define(last, f"({last.type})given.column + column")
        if self.dialect.wide_offsets and last.type is ir.I32:
            self.define(self.widened.setdefault(last, ir.Value(ir.I64)), "given.column + column")
        if len(leading) > 1:
            self.line("u64 rest = given.row + row;")
            for axis in range(len(leading) - 1, 0, -1):
                self.define(leading[axis], f"rest % (u64)given.extent{axis}")
                self.line(f"rest /= (u64)given.extent{axis};")
            self.define(leading[0], "rest")
        elif leading:
            self.define(leading[0], f"({leading[0].type})given.row + row")

    def private_storages(self) -> None:
        local_bytes = 0
        for storage in sorted(self.kernel.private_storages(), key=lambda each: each.count):
            type_ = _stored(storage.type or ir.U8)
            size = storage.count * type_.size
            if local_bytes + size <= LOCAL_BYTES:
                local_bytes += size
                self.line(f"{type_} {self.name(storage, 'array')}[{max(storage.count, 1)}];")
            else:
                self.in_scratch[storage] = self.scratch_bytes
                self.scratch_bytes += size + -size % 8
        if self.in_scratch:
            self.line("i64 slots = given.columns * given.rows;")
            self.line(f"i64 slot = {'row * given.columns + ' if len(self.axes) > 1 else ''}column;")
            for lane, extent in self.kernel.lanes.items():
                self.line(f"slots *= {extent}, slot = slot * {extent} + {self.name(lane)};")

    def space(self, storage: ir.Storage) -> str:
        return self.dialect.group_space if storage.space == "group" else self.dialect.global_space

    def pointer(self, storage: ir.Storage, type_: ir.Type, offset: ir.Value) -> str:
        type_, at = _stored(type_), self.name(self.widened.get(offset, offset))
        if storage in self.in_scratch:  # interleaved, so that adjacent threads touch adjacent elements
            start, at = f"(scratch + {self.in_scratch[storage]} * slots)", f"({at} * slots + slot)"
        elif storage.space == "private":
            return f"{self.name(storage)} + {at}"
        else:
            start = self.name(storage)
        self.accessed[type_] = None
        return f"({self.space(storage)}any_{type_} *){start} + {at}"

    def body(self, body: ir.Body, loop: ir.Loop | None = None) -> None:
        for statement in body:
            args = [self.name(arg) for arg in statement.args]
            match statement:
                case ir.Op() if statement not in self.hoisted:
                    self.operation(statement)
                case ir.Load():
                    self.define(statement, f"*({self.pointer(statement.storage, statement.type, statement.args[0])})")
                case ir.Store(storage, (offset, value)):
                    self.line(f"*({self.pointer(storage, value.type, offset)}) = {args[1]};")
                case ir.Atomic():
                    self.atomic(statement, args[1:])
                case ir.If():
                    if statement in self.expected:
                        args[0] = self.dialect.expect.format(args[0], int(self.expected[statement]))
                    with self.braces(f"if ({args[0]})"):
                        self.body(statement.body)
                case ir.Block():
                    for param in statement.params:
                        self.line(f"{param.type} {self.name(param)};")
                    with self.braces():
                        self.body(statement.body)
                    self.line(f"{self.name(statement, 'end')}:;")
                case ir.Jump():
                    self.assign(statement.target.params, args)
                    self.line(f"goto {self.name(statement.target, 'end')};")
                case ir.Loop():
                    for param, first in zip(statement.params, args, strict=True):
                        self.define(param, first)
                    with self.braces("for (;;)"):
                        if self.dialect.keeps_order and self.must_keep_order(statement):
                            self.line(self.dialect.keeps_order.format("memory0" if self.kernel.storages else "status"))
                        self.body(statement.body, statement)
                case ir.Repeat() if loop:
                    copies = [ir.Value(param.type) for param in loop.params]  # as the parameters may swap
                    for copy, arg in zip(copies, args, strict=True):
                        self.define(copy, arg)
                    self.assign(loop.params, [self.name(copy) for copy in copies])
                case ir.Barrier():
                    self.line(f"{self.dialect.barrier};")
                case ir.Fail():
                    for k, word in zip_longest(range(self.record_length), args, fillvalue="0"):
                        self.line(f"word{k} = {word};")
                    self.line("goto failed;")

    def operation(self, op: ir.Op) -> None:
        wide = [self.widened.get(arg, arg) for arg in op.args]
        args = wide if op.name == "cast" and op.type is ir.I64 else op.args
        may_fuse = self.kernel.fast_math and op.name in ("add", "sub") and op.type.kind == "f"
        self.define(op, self.spell.operation(op, list(map(self.term if may_fuse else self.name, args))))
        if not (self.dialect.wide_offsets and op.exact and op.type is ir.I32):
            return
        if op.name == "cast" and op.args[0].type is ir.I64:
            self.widened[op] = op.args[0]
        elif op.name in ("add", "sub", "mul") and any(arg in self.widened for arg in op.args):
            twin = self.widened[op] = replace(op, type=ir.I64)
            self.define(twin, self.spell.operation(twin, [f"(i64){self.name(arg)}" for arg in wide]))

    def term(self, value: ir.Value) -> str:
        """A product is spelled out, since C fuses operations only within one expression."""
        if isinstance(value, ir.Op) and value.name == "mul":
            return " * ".join(map(self.name, value.args))
        return self.name(value)

    def assign(self, params: list[ir.Value], values: list[str]) -> None:
        for param, value in zip(params, values, strict=True):
            self.line(f"{self.name(param)} = {value};")

    def atomic(self, update: ir.Atomic, operands: list[str]) -> None:
        name, type_ = update.name, update.type
        if update in self.accumulators:
            total = self.name(self.accumulators[update])
            self.line(f"{total} = {self.spell.update(name, type_, total, *operands)};")
            return
        pointer = self.pointer(update.storage, type_, update.args[0])
        if table := self.tables.get(update):
            speller, offset = self.spellers[self.dialect.group_space], update.args[0]
            nearby = speller.atomic(name, type_, self.in_table(table, offset), *operands)
            self.line(f"if ({self.name(offset)} < {TABLE_LENGTH}) {nearby};")
            self.line(f"else {self.spell.atomic(name, type_, pointer, *operands)};")
        elif update.storage.space != "private":
            self.define(update, self.spellers[self.space(update.storage)].atomic(name, type_, pointer, *operands))
        else:
            self.define(update, f"*({pointer})")
            self.line(f"*({pointer}) = {self.spell.update(name, type_, self.name(update), *operands)};")
