"""Compiles one call of a Python function, by running its statements on Vals."""

import builtins
from collections.abc import Callable
from functools import partial
from typing import TYPE_CHECKING, Any, NoReturn

from .. import ir
from ..bytecode import parse, syntax
from ..errors import CompileError, Location
from .choices import Redo
from .failures import replay
from .flow import Checkpoint, Join, Register
from .iteration import iterate
from .loops import loop
from .merging import options_of
from .sources import Source
from .totals import CapturedNames, Total, refuse
from .values import (
    UNBOUND,
    Deferred,
    Function,
    Host,
    HostCell,
    LocalCell,
    Mapping,
    Pending,
    Static,
    Union,
    Val,
    is_static,
)

if TYPE_CHECKING:
    from .compiler import Compiler

_BUILTINS = dict(vars(builtins))  # as the library's own functions expect them


def _contents(cell: Any) -> Any:
    try:
        return cell.cell_contents
    except ValueError:
        return UNBOUND.object


class _Registers(dict[str, Register]):
    def __init__(self, owner: int) -> None:
        self.owner = owner

    def __missing__(self, name: str) -> Register:
        return self.setdefault(name, Register(self.owner, name))


class Frame:
    def __init__(self, c: "Compiler", function: Function, on_yield: Callable[[Val], Any] | None = None) -> None:
        self.c, self.function, self.on_yield = c, function, on_yield
        self.caller, self.place = c.location, c.place
        self.parsed = parse(function.code)
        self.exit = Join()
        self.serial = ir.next_serial()
        self.registers = _Registers(self.serial)
        self.line, self.location = -1, self.caller  # of the latest statement
        self.joins: dict[syntax.Label, Join] = {}
        self.cells: dict[str, HostCell | LocalCell] = dict(zip(function.code.co_freevars, function.cells, strict=True))
        self.doomed = False
        self.is_recursive = function.code in c.recursive

    def call(self, arguments: dict[str, Val]) -> Val:
        c, code = self.c, self.function.code
        for name in code.co_cellvars:
            c.state[self.cell(name)] = UNBOUND
        for name, value in arguments.items():
            c.state[self.cell(name) if name in code.co_cellvars else self.registers[name]] = value
            self.note(name, value, code.co_firstlineno)
        try:
            result = c.until(self.exit, lambda: self.run(self.parsed.body))
        finally:
            c.place = self.place
        if code.co_cellvars:
            self.drop_cells(result)
        return result

    def drop_cells(self, result: Val) -> None:
        """Unless a function that outlives the call uses one."""
        state, own = self.c.state, set(self.cells.values()) - set(self.function.cells)
        for value in (result, *(value for slot, value in state.items() if slot not in own)):
            if any(isinstance(each, Function) and own.intersection(each.cells) for each in value.nested(self.serial)):
                return
        for cell in own:
            state.pop(cell, None)

    def cell(self, name: str) -> HostCell | LocalCell:
        return self.cells.setdefault(name, LocalCell())

    def run(self, body: syntax.Body) -> None:
        c, position = self.c, 0
        starts: list[tuple[int, Checkpoint]] = []  # of the current statement, and of those that made a Choice
        while position < len(body):
            statement = body[position]
            starts.append((position, start := c.checkpoint()))
            c.place = statement, self.place
            try:
                self.arrive(statement.line)
                self.statement(statement)
            except Redo as redo:
                while starts and starts[-1][1].serial > redo.born:
                    starts.pop()
                if self.doomed or not starts:
                    raise
                redo.learn()
                position, start = starts[-1]
                c.restore(start)
                continue
            if c.latest_choice < start.serial:
                starts.pop()
            position += 1

    def arrive(self, line: int) -> None:
        """Errors in the library's own functions belong to the line that called them."""
        if line != self.line and not self.function.home.fixed:
            code = self.function.code
            self.line, self.location = line, Location(code.co_filename, line, code.co_name, self.caller)
        self.c.location = self.c.build.location = self.location
        self.c.budget.step()

    def statement(self, statement: syntax.Statement) -> None:
        c = self.c
        match statement:
            case syntax.Call():
                self.write(statement.target, self.evaluate(statement))
                self.forget(statement.dying)
            case syntax.Assign():
                self.write(statement.target, UNBOUND if statement.source is None else self.read(statement.source))
                self.forget(statement.dying)
            case syntax.If():
                truth = c.truth(self.read(statement.condition))
                self.forget(statement.dying)
                if self.is_recursive:
                    truth = c.as_in_this_call(truth)
                c.when(truth if statement.when else c.build.op("not", truth), lambda: self.run(statement.body))
            case syntax.Jump():
                c.leave(self.joins[statement.label])
            case syntax.Block():
                c.until(self.join(statement.label), lambda: self.run(statement.body))
            case syntax.Return():
                c.leave(self.exit, self.read(statement.value))
            case syntax.While():
                loop(c, self.join(statement.label), lambda: self.run(statement.body), self.slots(statement))
            case syntax.For():
                self.loop_over(statement)
            case syntax.MakeFunction():
                cells = tuple(map(self.cell, statement.code.co_freevars))
                defaults = self.read(statement.defaults), self.read(statement.keyword_defaults)
                self.write(statement.target, Function(statement.code, self.function.home, cells, *defaults))
            case syntax.Yield(each=True) if self.on_yield:
                iterate(c, self.read(statement.value), self.on_yield, unroll=True)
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

    def slots(self, statement: syntax.While | syntax.For) -> list[Register]:
        return [self.registers[name] for name in sorted(statement.assigned)]

    # Variables

    def read(self, operand: syntax.Operand | syntax.Global | syntax.Cell) -> Val:
        c = self.c
        if isinstance(operand, syntax.Literal):
            return c.constant(operand.value)
        if isinstance(operand, str):
            name, value = operand, c.state.get(self.registers[operand], UNBOUND)
        elif self.is_total(operand):
            return Total(operand.name, self.holder(operand))
        else:
            name = operand.name
            value = self.read_cell(name) if isinstance(operand, syntax.Cell) else self.read_global(operand)
            if isinstance(value, Function):
                c.budget.mentions[id(value.code)] = self.parsed.outer_reads[operand]
        if not isinstance(value, Union) and not is_static(value, UNBOUND.object):
            return value
        value = c.narrowed(value)
        if not any(is_static(option, UNBOUND.object) for option in options_of(value)):
            return value
        error = UnboundLocalError if name == operand or name in self.function.code.co_cellvars else NameError

        def bound(option: Val) -> Val:
            if is_static(option, UNBOUND.object):
                c.fail_with(error, "name {!r} is not defined here", Static(name))
            return option

        return c.split(value, bound)

    def read_global(self, name: syntax.Global) -> Val:
        c, key = self.c, (self.function.home.variable, name.name)
        if key not in c.globals:
            c.globals[key] = self.look_up(name)
        return c.globals[key]

    def look_up(self, name: syntax.Global) -> Val:
        """A later call also notices a builtin that has been replaced, or hidden by a new global."""
        c, sources, home, word = self.c, self.c.sources, self.function.home, name.name
        if home.fixed:
            return c.constant(sources[home].__globals__.get(word, _BUILTINS.get(word, UNBOUND.object)))
        c.service(CapturedNames).note(sources[scope := self.holder(name)], word, "read")
        if word in sources[scope]:
            return c.capture(sources.read("{}[{}]", scope, word, label=word))
        defaults = sources.read("{}.__builtins__", home)
        if word in sources[defaults]:
            otherwise = sources.read("{}[{}]", defaults, word)
        else:
            otherwise = sources.read("{}.get({}, {})", defaults, word, UNBOUND.object)
        return c.capture(sources.read("{}.get({}, {})", scope, word, otherwise, label=word))

    def read_cell(self, name: str) -> Val:
        cell, sources = self.cell(name), self.c.sources
        if isinstance(cell, LocalCell):
            return self.c.state.get(cell, UNBOUND)
        cells = sources.read("{}.__closure__", cell.function)
        self.c.service(CapturedNames).note(sources[cells][cell.position], name, "read")
        if _contents(sources[cells][cell.position]) is UNBOUND.object:
            return self.c.capture(sources.read("{}({}[{}])", _contents, cells, cell.position, label=name))
        return self.c.capture(sources.read("{}[{}].cell_contents", cells, cell.position, label=name))

    def write(self, target: str | syntax.Global | syntax.Cell, value: Val) -> None:
        if isinstance(target, str) and target[0] == "$":
            self.c.state[self.registers[target]] = value
            return
        if isinstance(value, Total) and isinstance(target, str):
            refuse(value.name)
        self.note(target if isinstance(target, str) else target.name, value)
        if isinstance(target, str):
            self.c.state[self.registers[target]] = value
        elif isinstance(target, syntax.Cell) and isinstance(cell := self.cell(target.name), LocalCell):
            self.c.state[cell] = value
        else:
            self.c.split(value, partial(self.c.service(CapturedNames).assign, self.holder(target), target.name))
        if isinstance(value, Pending) and not self.function.home.fixed:
            value.on_naming(self.c)

    def note(self, name: str, value: Val, line: int = 0) -> None:
        """Of each value that a variable of the user's gets. A statement that is compiled again replaces its notes."""
        c, code = self.c, self.function.code
        if self.function.home.fixed:
            return
        c.budget.admit(name, value)
        if c.namings is not None and name.isidentifier():
            location = Location(code.co_filename, line, code.co_name) if line else c.location
            c.namings[c.place, name, line] = location, name, value

    def is_total(self, name: syntax.Global | syntax.Cell) -> bool:
        if name not in self.parsed.outer_targets:
            return False
        return isinstance(name, syntax.Global) or not isinstance(self.cell(name.name), LocalCell)

    def holder(self, name: syntax.Global | syntax.Cell) -> Source:
        """Gives the globals or the cell that hold a captured name."""
        if isinstance(name, syntax.Global):
            return self.c.sources.read("{}.__globals__", self.function.home)
        return self.c.sources.read("{}.__closure__[{}]", *self.cell(name.name))  # type: ignore[misc]

    def forget(self, names: tuple[str, ...]) -> None:
        for name in names:
            self.c.state.pop(self.registers[name], None)

    # Calls, and code that can only raise

    def evaluate(self, call: syntax.Call) -> Val:
        function, args = self.read(call.function), list(map(self.read, call.args))
        for arg in args:
            if isinstance(arg, Total):
                return refuse(arg.name) if call.keywords else arg.updated(function, args)
        named = {}
        if count := len(call.keywords):
            args, named = args[:-count], dict(zip(call.keywords, args[-count:], strict=True))
        if not self.doomed:
            return self.c.call(function, *args, **named)
        try:
            with self.c.attempt():
                return self.c.call(function, *args, **named)
        except CompileError:
            return Deferred(function, tuple(args), Mapping.of(named))

    def raise_from(self, doomed: syntax.Doomed) -> None:
        """What cannot be compiled on the way to a `raise` is left for the host to do if it is ever reached."""
        c, self.doomed = self.c, True
        start = c.checkpoint()
        try:
            self.run(doomed.body)
        except (CompileError, Redo):
            c.restore(start)
            self.leave_to_host(doomed)
        finally:
            self.doomed = False

    def leave_to_host(self, doomed: syntax.Doomed) -> NoReturn:
        c = self.c
        variables: dict[Any, Val] = {name: c.state.get(self.registers[name], UNBOUND) for name in doomed.live}
        for statement in syntax.walk(doomed.body):
            if isinstance(statement, syntax.Assign) and isinstance(cell := statement.source, syntax.Cell):
                variables[cell] = self.read_cell(cell.name)
        c.fail(Deferred(Static(replay), (Static(doomed), Mapping.of(variables), Host(self.function.home, object))))

    # for

    def loop_over(self, statement: syntax.For) -> None:
        c, iterable = self.c, self.read(statement.iterable)
        for slot in [slot for slot in c.state if isinstance(slot, Register) and slot.owner == self.serial]:
            if slot.name not in statement.label.live:
                del c.state[slot]

        def run(item: Val) -> None:
            self.write(statement.target, item)
            c.until(self.join(statement.label), lambda: self.run(statement.body))
            self.arrive(statement.line)

        iterate(c, iterable, run, self.slots(statement), unroll=self.on_yield is not None)
