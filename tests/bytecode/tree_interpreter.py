"""Runs a syntax tree on real values, as the oracle for `parse`."""

import builtins
import inspect
import types

from parallelgpu.bytecode import parse, syntax


class UnsupportedError(BaseException):
    """The run reached an `Unsupported` statement."""


def interpret(function, /, *args, **keywords):
    """Calls `function` by way of its tree. Functions that it makes are interpreted too."""
    code = function.__code__
    bound = inspect.signature(function, follow_wrapped=False).bind(*args, **keywords)
    bound.apply_defaults()
    frame = Frame(function, dict(zip(code.co_freevars, function.__closure__ or (), strict=True)))
    for given, value in bound.arguments.items():
        name = given.replace("implicit", ".")  # how `inspect` spells a comprehension's argument
        frame.write(syntax.Cell(name) if name in code.co_cellvars else name, value)
    steps = frame.run(parse(code).body)
    if code.co_flags & inspect.CO_GENERATOR:
        return steps
    if list(steps):
        raise SystemError("a plain function yielded")
    return frame.result


class Frame:
    def __init__(self, function, cells):
        self.globals, self.cells, self.registers = function.__globals__, cells, {}
        self.result = None

    def cell(self, name):
        return self.cells.setdefault(name, types.CellType())

    def read(self, source):
        match source:
            case syntax.Literal(value):
                return value
            case syntax.Global(name) if name in self.globals:
                return self.globals[name]
            case syntax.Global(name) if hasattr(builtins, name):
                return getattr(builtins, name)
            case syntax.Cell(name) if self.cell(name) != types.CellType():
                return self.cell(name).cell_contents
            case str() if source in self.registers:
                return self.registers[source]
        raise (UnboundLocalError if isinstance(source, str) else NameError)(source)

    def write(self, target, value):
        match target:
            case syntax.Global(name):
                self.globals[name] = value
            case syntax.Cell(name):
                self.cell(name).cell_contents = value
            case _:
                self.registers[target] = value

    def unbind(self, target):
        match target:
            case syntax.Global(name):
                del self.globals[name]
            case syntax.Cell(name):
                del self.cell(name).cell_contents
            case _:
                self.registers.pop(target, None)

    def keep_only(self, live):
        """Forgets every other register, so that a register missing from `live` shows as a wrong result."""
        self.registers = {name: value for name, value in self.registers.items() if name in live}

    def run(self, body):
        """Yields what the body yields. Returns the label that it jumps to, or None once it has returned."""
        for statement in body:
            match statement:
                case syntax.Assign(_, target, None):
                    self.unbind(target)
                case syntax.Assign(_, target, source):
                    self.write(target, self.read(source))
                case syntax.Call():
                    self.write(statement.target, self.call(statement))
                case syntax.MakeFunction():
                    self.write(statement.target, self.make_function(statement))
                case syntax.Yield(_, value, each):
                    yield from self.read(value) if each else [self.read(value)]
                case syntax.Unsupported():
                    raise UnsupportedError(statement)
                case syntax.Return(_, value):
                    self.result = self.read(value)
                    return None
                case syntax.Raise(_, exception):
                    raise self.read(exception)
                case syntax.Jump(_, label):
                    self.keep_only(label.live)
                    return label
                case syntax.If(_, condition, when, inner):
                    if bool(self.read(condition)) == when:
                        return (yield from self.run(inner))
                case syntax.Block(_, label, inner):
                    if (reached := (yield from self.run(inner))) is not label:
                        return reached
                case syntax.While(_, label, inner):
                    self.keep_only(label.live)
                    while (reached := (yield from self.run(inner))) is label:
                        pass
                    return reached
                case syntax.For(_, label, target, iterable, inner):
                    items = self.read(iterable)
                    self.keep_only(label.live)
                    for item in items:
                        self.write(target, item)
                        if (reached := (yield from self.run(inner))) is not label:
                            return reached
                case syntax.Doomed(_, inner, live):
                    self.keep_only(live)
                    yield from self.run(inner)
        raise SystemError("a body fell through")

    def call(self, statement):
        function = self.read(statement.function)
        args = [self.read(arg) for arg in statement.args]
        count = len(args) - len(statement.keywords)
        return function(*args[:count], **dict(zip(statement.keywords, args[count:], strict=True)))

    def make_function(self, statement):
        closure = tuple(self.cell(name) for name in statement.code.co_freevars)
        function = types.FunctionType(statement.code, self.globals, None, self.read(statement.defaults), closure)
        function.__kwdefaults__ = self.read(statement.keyword_defaults)
        return lambda *args, **keywords: interpret(function, *args, **keywords)
