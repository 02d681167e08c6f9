"""Gathers the updates of a captured name in a few words of memory, and applies them once the loop has succeeded.

Each class of operand has its own words, so the name ends with the class that plain Python would give it.
"""

import operator
from dataclasses import replace
from functools import cache
from types import CellType
from typing import Any

import numpy as np

from .. import ir
from ..data.storages import Storages
from ..errors import CompileError
from ..frontend import totals
from ..frontend.compiler import Compiler
from ..frontend.numbers import Complex, Number, boolean, is_huge
from ..frontend.rules import intrinsic, lowers
from ..frontend.values import Static, Val
from ..library.scalars.arithmetic import strong
from .ordering import from_ordinal, ordinal
from .sweeps import Scratch, quietly, widened

_FUNCTIONS: dict[str, Any] = {name: getattr(operator, f"__{name}__") for name in ("add", "and", "or", "xor")}
_FUNCTIONS |= {"min": min, "max": max}
_UNUSED = np.zeros(1, np.uint32).view(Scratch)


class Tally:
    """`cls` is the operands' class, and `dtype` that of their bits."""

    def __init__(self, holder: Any, name: str, operation: str, cls: type, dtype: np.dtype[Any], blank: Scratch) -> None:
        self.holder, self.name, self.function, self.cls, self.dtype = holder, name, _FUNCTIONS[operation], cls, dtype
        self.words, self.used = blank.copy(), _UNUSED.copy()

    @quietly
    def commit(self) -> None:
        if not self.used.item():
            return
        new = self._applied(_current(self.holder, self.name), *self.words.tolist())
        if isinstance(self.holder, CellType):
            self.holder.cell_contents = new
        else:
            self.holder[self.name] = new

    def _applied(self, old: Any, first: Any, second: Any) -> Any:
        if self.function in (min, max):
            return self.function(old, self.cls(from_ordinal(first, self.dtype)))
        gathered = complex(first, second) if self.dtype.kind == "c" else first
        if self.function is operator.add and self.dtype.kind in "biu":
            gathered = (second << 32) + ir.I64.wrap(first - (second << 32))
        cls = type(self.function(old, self.cls(0)))
        exact = self.function(int(old) if isinstance(old, (np.integer, np.bool_)) else old, gathered)
        return np.uint64(exact % 2**64).astype(cls) if issubclass(cls, np.integer) else cls(exact)


@cache
def _blank(operation: str, word: ir.Type) -> Scratch:
    return np.full(2, word.wrap(-1) if operation in ("min", "and") else 0, word.dtype).view(Scratch)


def _current(holder: Any, name: str) -> Any:
    try:
        return holder.cell_contents if isinstance(holder, CellType) else holder[name]
    except (ValueError, KeyError):
        raise NameError(f"name {name!r} is not defined: give it a value before the loop") from None


@lowers(totals.accumulate)
def _accumulate(c: Compiler, total: totals.Place, operation: Static, operand: Val) -> None:
    holder = c.sources[total.holder]
    kind = type(_current(holder, total.name))
    template = "type({0}.cell_contents) is {2}" if isinstance(holder, CellType) else "type({0}[{1}]) is {2}"
    c.sources.require(template, total.holder, total.name, kind)
    if not (issubclass(kind, int | float | complex | np.number | np.bool_) and isinstance(operand, Number | Complex)):
        raise CompileError(
            f"a loop can keep only a total of numbers in `{total.name}`, "
            f"not update a {kind.__name__} with a {operand.python_type.__name__}",
            "Update the elements of an array instead, or gather results with gpu.collect().",
        )
    function = _FUNCTIONS.get(operation.object, operator.sub)
    try:
        function(kind(0), operand.python_type(0))
    except TypeError:
        c.fail_like(function, c.constant(kind(0)), operand)
    if issubclass(kind, np.integer) and operand.python_type is int:
        c.apply(function, c.constant(kind(0)), operand)  # which fails for an int that the class cannot hold
    c.apply(_update, total, operation, operand)


def _update(total: Any, operation: str, operand: Any) -> None:
    if isinstance(operand, (float, complex)):
        _contribute(total, operation, type(operand), operand if isinstance(operand, np.generic) else strong(operand))
    elif not isinstance(operand, int):
        _contribute(total, operation, type(operand), operand)
    elif _needs_unsigned(operand):
        _contribute(total, operation, int, np.uint64(operand))
    else:
        _contribute(total, operation, type(operand), np.int64(operand))


def _contribute(total: Any, operation: str, cls: type, number: Any) -> None:
    words = _words(operation, number)
    if operation == "sub":
        _gather(total, "add", cls, number, *(-word for word in words))
    elif operation == "add" or number == number:  # min and max pass over a NaN
        _gather(total, operation, cls, number, *words)


def _words(operation: str, number: Any) -> Any:
    if operation == "min" or operation == "max":
        return (ordinal(number),)
    wide = widened(number)
    if isinstance(wide, np.inexact):
        return (wide.real, wide.imag) if isinstance(wide, np.complexfloating) else (wide,)
    if operation != "add" and operation != "sub":
        return (wide,)
    # The sum of the rounded upper halves says how often the sum of the whole words has wrapped.
    return np.int64(wide), np.int64((wide >> 31) + 1 >> 1)


@intrinsic
def _needs_unsigned(c: Compiler, number: Number) -> Val:
    return boolean(is_huge(c.build, number))


@intrinsic
def _gather(c: Compiler, total: totals.Place, operation: Static, cls: Static, number: Val, *words: Number) -> None:
    sources, dtype = c.sources, np.dtype(number.python_type)
    blank = _blank(operation.object, words[0].bits.type)
    details = total.holder, total.name, operation.object, cls.object, dtype, blank
    tally = sources.read("{}({}, {}, {}, {}, {}, {})", Tally, *details, label=total.name)
    used, gathered = (c.capture(sources.read(part, tally)).storage for part in ("{}.used", "{}.words"))  # type: ignore[attr-defined]
    backings = c.service(Storages).backings
    backings[used] = replace(backings[used], commit=sources.read("{}.commit", tally))
    c.build.atomic("or", used, ir.const(ir.I64, 0), ir.const(ir.U32, 1))
    for position, word in enumerate(words):
        if word.bits is not ir.const(ir.I64, 0) or not position:
            c.build.atomic(operation.object, gathered, ir.const(ir.I64, position), word.bits)
