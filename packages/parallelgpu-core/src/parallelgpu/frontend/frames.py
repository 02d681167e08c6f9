"""Compiles one call of a Python function, by running its statements on Vals."""

import builtins
from collections.abc import Callable
from typing import TYPE_CHECKING, Any, NoReturn, cast

from .. import ir
from ..bytecode import parse, syntax
from ..errors import CompileError, Location
from .failures import replay
from .flow import Join, Register
from .merging import options_of
from .numbers import Number, integer
from .values import (
    NONE,
    UNBOUND,
    Deferred,
    Function,
    Generator,
    Host,
    HostCell,
    LocalCell,
    Mapping,
    Sequence,
    Static,
    Union,
    Val,
    is_static,
)

if TYPE_CHECKING:
    from .compiler import Compiler

MAX_UNROLLED = 16  # items


def _contents(cell: Any) -> Any:
    try:
        return cell.cell_contents
    except ValueError:
        return UNBOUND.object


class Frame:
    def __init__(self, c: "Compiler", function: Function, on_yield: Callable[[Val], Any] | None = None) -> None:
        self.c, self.function, self.on_yield = c, function, on_yield
        self.caller = c.location
        self.exit = Join()
        self.serial = ir.next_serial()
        self.joins: dict[syntax.Label, Join] = {}
        self.cells: dict[str, HostCell | LocalCell] = dict(zip(function.code.co_freevars, function.cells, strict=True))
        self.doomed = False

    def call(self, arguments: dict[str, Val]) -> Val:
        c, code = self.c, self.function.code
        for name in code.co_cellvars:
            c.state[self.cell(name)] = UNBOUND
        for name, value in arguments.items():
            c.state[self.cell(name) if name in code.co_cellvars else Register(self.serial, name)] = value
        return c.until(self.exit, lambda: self.run(parse(code).body))

    def cell(self, name: str) -> HostCell | LocalCell:
        return self.cells.setdefault(name, LocalCell())

    def run(self, body: syntax.Body) -> None:
        for statement in body:
            self.arrive(statement.line)
            self.statement(statement)

    def arrive(self, line: int) -> None:
        """Errors in the library's own functions belong to the line that called them."""
        code = self.function.code
        own = Location(code.co_filename, line, code.co_name, self.caller)
        self.c.step(self.caller if self.function.home.fixed else own)

    def statement(self, statement: syntax.Statement) -> None:
        c = self.c
        match statement:
            case syntax.Call():
                self.write(statement.target, self.evaluate(statement))
            case syntax.Assign():
                self.write(statement.target, UNBOUND if statement.source is None else self.read(statement.source))
            case syntax.If():
                truth = c.truth(self.read(statement.condition))
                c.when(truth if statement.when else c.build.op("not", truth), lambda: self.run(statement.body))
            case syntax.Jump():
                c.leave(self.joins[statement.label])
            case syntax.Block():
                c.until(self.join(statement.label), lambda: self.run(statement.body))
            case syntax.Return():
                c.leave(self.exit, self.read(statement.value))
            case syntax.While():
                c.loop(self.join(statement.label), lambda: self.run(statement.body), self.slots(statement))
            case syntax.For():
                self.loop_over(statement)
            case syntax.MakeFunction():
                cells = tuple(map(self.cell, statement.code.co_freevars))
                defaults = self.read(statement.defaults), self.read(statement.keyword_defaults)
                self.write(statement.target, Function(statement.code, self.function.home, cells, *defaults))
            case syntax.Yield() if self.on_yield:
                self.on_yield(self.read(statement.value))
            case syntax.Raise():
                c.fail(self.read(statement.exception))
            case syntax.Doomed():
                self.raise_from(statement)
            case syntax.Unsupported():
                raise CompileError(f"a loop body cannot use {statement.construct}", statement.advice)

    def join(self, label: syntax.Label) -> Join:
        join = self.joins[label] = Join(self.serial, label.live)
        return join

    def slots(self, loop: syntax.While | syntax.For) -> list[Register]:
        return [Register(self.serial, name) for name in sorted(loop.assigned)]

    # Variables

    def read(self, operand: syntax.Operand | syntax.Global | syntax.Cell) -> Val:
        c, error = self.c, NameError
        match operand:
            case str():
                name, value, error = operand, c.state.get(Register(self.serial, operand), UNBOUND), UnboundLocalError
            case syntax.Literal():
                return c.constant(operand.value)
            case syntax.Global(name):
                otherwise = vars(builtins).get(name, UNBOUND.object)
                scope = c.sources.read("{}.__globals__", self.function.home)
                value = c.capture(c.sources.read("{}.get({}, {})", scope, name, otherwise, label=name))
            case syntax.Cell(name):
                value = self.read_cell(name)
                error = UnboundLocalError if name in self.function.code.co_cellvars else NameError
        if not any(is_static(option, UNBOUND.object) for option in options_of(value)):
            return value

        def bound(option: Val) -> Val:
            if is_static(option, UNBOUND.object):
                c.fail_with(error, "name {!r} is not defined here", Static(name))
            return option

        return c.split(value, bound)

    def read_cell(self, name: str) -> Val:
        cell, sources = self.cell(name), self.c.sources
        if isinstance(cell, LocalCell):
            return self.c.state.get(cell, UNBOUND)
        cells = sources.read("{}.__closure__", cell.function)
        if _contents(sources[cells][cell.position]) is UNBOUND.object:
            return self.c.capture(sources.read("{}({}[{}])", _contents, cells, cell.position, label=name))
        return self.c.capture(sources.read("{}[{}].cell_contents", cells, cell.position, label=name))

    def write(self, target: str | syntax.Global | syntax.Cell, value: Val) -> None:
        if isinstance(target, str):
            self.c.state[Register(self.serial, target)] = value
        elif isinstance(target, syntax.Cell) and isinstance(cell := self.cell(target.name), LocalCell):
            self.c.state[cell] = value
        else:
            raise CompileError(
                f"a loop cannot assign to the captured name `{target.name}`",
                "Store into an element of an array or a list instead.",
            )

    # Calls, and code that can only raise

    def evaluate(self, call: syntax.Call) -> Val:
        function, args = self.read(call.function), list(map(self.read, call.args))
        split = len(args) - len(call.keywords)
        positional, named = tuple(args[:split]), Mapping(call.keywords, tuple(args[split:]))
        if not self.doomed:
            return self.c.call(function, *positional, **named.as_dict())
        try:
            with self.c.attempt():
                return self.c.call(function, *positional, **named.as_dict())
        except CompileError:
            return Deferred(function, positional, named)

    def raise_from(self, doomed: syntax.Doomed) -> None:
        """What cannot be compiled on the way to a `raise` is left for the host to do if it is ever reached."""
        c, self.doomed = self.c, True
        try:
            with c.attempt():
                self.run(doomed.body)
        except CompileError:
            self.leave_to_host(doomed)
        finally:
            self.doomed = False

    def leave_to_host(self, doomed: syntax.Doomed) -> NoReturn:
        c = self.c
        variables: dict[Any, Val] = {name: c.state.get(Register(self.serial, name), UNBOUND) for name in doomed.live}
        variables |= {syntax.Cell(name): self.read_cell(name) for name in _cells_read(doomed.body)}
        c.fail(Deferred(Static(replay), (Static(doomed), Mapping.of(variables), Host(self.function.home, object))))

    # for

    def loop_over(self, loop: syntax.For) -> None:
        c, iterable = self.c, self.read(loop.iterable)
        for slot in [slot for slot in c.state if isinstance(slot, Register) and slot.owner == self.serial]:
            if slot.name not in loop.label.live:
                del c.state[slot]

        def run(item: Val) -> None:
            self.write(loop.target, item)
            c.until(self.join(loop.label), lambda: self.run(loop.body))
            self.arrive(loop.line)

        iterate(c, iterable, run, self.slots(loop), unroll=self.on_yield is not None)


def _cells_read(body: syntax.Body) -> list[str]:
    names = [
        each.source.name for each in body if isinstance(each, syntax.Assign) and isinstance(each.source, syntax.Cell)
    ]
    return names + [
        name for each in body if isinstance(each, syntax.If | syntax.Block) for name in _cells_read(each.body)
    ]


def iterate(
    c: "Compiler",
    iterable: Val,
    run: Callable[[Val], Any],
    changing: list[Register] | None = None,
    unroll: bool = False,
) -> Val:
    """Compiles `run(item)` for each item. `unroll` asks to unroll any short sequence of constant length."""
    if isinstance(iterable, Union):
        return c.split(iterable, lambda option: iterate(c, option, run, changing, unroll))
    if isinstance(iterable, Generator):
        c.spend(iterable)
        return Frame(c, iterable.function, run).call(iterable.arguments.as_dict())
    if not isinstance(iterable, Sequence):
        return iterate(c, c.call(Static(iter), iterable), run, changing, unroll)

    c.spend(iterable)
    done = Join()
    with c.held(iterable) as sequence, c.held(integer(iterable.first_cursor())) as counter:

        def step() -> None:
            current: Any = c.state[sequence]
            cursor = cast(Number, c.state[counter]).bits
            c.when(current.is_past_end(c, cursor), lambda: c.leave(done))
            c.state[counter] = integer(current.next_cursor(c, cursor))
            run(current.item_at_cursor(c, cursor))

        def steps() -> None:
            length = iterable.length(c) if unroll or iterable.unrolls else None
            if isinstance(length, ir.Const) and length.value <= MAX_UNROLLED:
                for _ in range(length.value + 1):
                    step()
            c.loop(Join(), step, [counter, *(changing or ())])

        c.until(done, steps)
    return NONE
