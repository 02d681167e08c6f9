"""Turns a kernel's failure record into the exception that plain Python raises."""

import operator
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from .. import ir
from ..bytecode import syntax
from ..errors import GpuError, Location
from .numbers import Number
from .sources import Source
from .values import Deferred, Val


@dataclass(frozen=True)
class Reader:
    """Supplies what `Val.to_python` needs. An empty one serves for constants."""

    scalars: Mapping[ir.Value, Any] = field(default_factory=dict)
    objects: Mapping[str, Any] = field(default_factory=dict)

    def scalar(self, value: ir.Value) -> Any:
        return value.value if isinstance(value, ir.Const) else self.scalars[value]

    def source(self, source: Source) -> Any:
        return self.objects[source.variable]


def constant_of(value: Val) -> Any:
    return value.to_python(Reader())


def recorded_leaves(value: Val) -> list[ir.Value]:
    """The IR values that the host needs in order to rebuild a Val."""
    return [x for x in dict.fromkeys(value.leaves()) if not isinstance(x, ir.Const) and isinstance(x, ir.Value)]


def to_word(build: ir.Builder, value: ir.Value) -> ir.Value:
    return build.cast(build.bitcast(value, ir.unsigned(value.type)), ir.U64)


def from_word(type_: ir.Type, word: int) -> Any:
    return np.array(ir.unsigned(type_).wrap(word), ir.unsigned(type_).dtype).view(type_.dtype).item()


def read_back(value: Val, words: Sequence[int], objects: Mapping[str, Any]) -> Reader:
    """`words` start with those of the value's recorded leaves."""
    pairs = zip(recorded_leaves(value), words, strict=False)
    return Reader({leaf: from_word(leaf.type, word) for leaf, word in pairs}, objects)


@dataclass(frozen=True)
class Site:
    """A place where an iteration can fail."""

    location: Location | None
    error: Val  # on the host it is an exception or its class, or it raises one

    def exception(self, words: Sequence[int], objects: Mapping[str, Any], iteration: str) -> BaseException:
        read = read_back(self.error, words, objects)
        try:
            with np.errstate(all="ignore"):
                outcome = self.error.to_python(read)
            if isinstance(self.error, Misuse):
                raise GpuError("parallelgpu found an error where Python finds none; please report this")
            raise outcome
        except BaseException as raised:
            error = raised.with_traceback(None)
        if isinstance(self.error, Misuse) and all(isinstance(arg, Number) for arg in self.error.args):
            error.add_note(f"The operands were {', '.join(repr(arg.to_python(read)) for arg in self.error.args)}.")
        error.add_note(f"In iteration {iteration} of a parallel loop:\n{self.location or ''}".rstrip(":\n"))
        return error


class Misuse(Deferred):
    """A call that raises. The host makes it again, so the exception and its words are Python's own."""


class _Leave(Exception):
    def __init__(self, label: syntax.Label) -> None:
        self.label = label


def replay(doomed: syntax.Doomed, variables: dict[Any, Any], home: Any) -> Any:
    """Runs code that can only raise, such as pytest's explanation of an assert, and gives its exception."""

    def read(operand: Any) -> Any:
        if isinstance(operand, syntax.Global):
            return {**home.__builtins__, **home.__globals__}[operand.name]
        return operand.value if isinstance(operand, syntax.Literal) else variables[operand]

    def run(body: syntax.Body) -> None:
        for statement in body:
            match statement:
                case syntax.Assign():
                    variables[statement.target] = statement.source and read(statement.source)
                case syntax.Call() if read(statement.function) not in (operator.setitem, setattr):
                    args = list(map(read, statement.args))
                    keywords = {name: args.pop() for name in reversed(statement.keywords)}
                    variables[statement.target] = read(statement.function)(*args, **keywords)
                case syntax.If() if bool(read(statement.condition)) == statement.when:
                    run(statement.body)
                case syntax.Jump():
                    raise _Leave(statement.label)
                case syntax.Block():
                    try:
                        run(statement.body)
                    except _Leave as leave:
                        if leave.label is not statement.label:
                            raise
                case syntax.Raise():
                    raise read(statement.exception)

    return run(doomed.body)


def overflow_error(origins: list[Location | None], origin: int) -> OverflowError:
    error = OverflowError("a Python int in a parallel loop does not fit in 64 bits")
    error.add_note(f"It was computed here:\n{origins[origin]}\nMask it with &, reduce it with %, or use floats.")
    return error
