"""Gathers the updates of a captured name in a few words of memory, and applies them once the loop has succeeded.

Each class of operand has its own words, so the name ends with the class that plain Python would give it.
Applying them must not fail, since the arrays are written by then. Whatever could fail is checked in the loop.
"""

import operator
from collections.abc import Sequence
from dataclasses import replace
from functools import cache, lru_cache, partial, reduce
from types import CellType
from typing import Any, cast

import numpy as np

from .. import ir
from ..data.arrays import ZERO
from ..data.lessons import Lessons, Recompile
from ..data.storages import Storages
from ..errors import CompileError
from ..frontend import totals
from ..frontend.compiler import Compiler
from ..frontend.numbers import Complex, Number, boolean, is_huge
from ..frontend.rules import intrinsic, lowers
from ..frontend.sources import Source
from ..frontend.values import Static, Val
from ..library.scalars.arithmetic import strong
from .frozen import as_scalar
from .ordering import from_ordinal, ordinal
from .sweeps import Scratch, quiet, widened
from .ties import rank_in, tie_breaker, zero_in, zero_word

_FUNCTIONS: dict[str, Any] = {name: getattr(operator, f"__{name}__") for name in ("add", "and", "or", "xor")}
_EXTREMES = {"min": min, "max": max, "rmin": lambda old, new: min(new, old), "rmax": lambda old, new: max(new, old)}
_FUNCTIONS |= _EXTREMES
_BEATEN_BY_ZERO = {"min": ">", "max": "<", "rmin": ">=", "rmax": "<="}
_UNUSED = np.zeros(1, np.uint32).view(Scratch)


class Tally:
    """`cls` is the operands' class, and `dtype` that of their bits."""

    __slots__ = ("cls", "dtype", "holder", "name", "operation", "used", "words")

    def __init__(self, holder: Any, name: str, operation: str, cls: type, dtype: np.dtype[Any], blank: Scratch) -> None:
        self.holder, self.name, self.operation = holder, name, operation
        self.cls, self.dtype = cls, dtype
        self.words, self.used = blank.copy(), _UNUSED.copy()

    def rank(self) -> int:
        """Of the iteration that gave an extreme."""
        return rank_in(self.words.item(1), self.operation)

    def commit(self, *others: "Tally") -> None:
        """The others are of the same name, and were used."""
        if not self.used:
            return
        apply = _compared if self.operation in _EXTREMES else _combined
        new = quiet().run(apply, _current(self.holder, self.name), (self, *others))
        if isinstance(self.holder, CellType):
            self.holder.cell_contents = new
        else:
            self.holder[self.name] = new

    def extreme(self) -> Any:
        word, _, zero = self.words.tolist()
        extreme = from_ordinal(word, self.dtype)
        return self.cls(zero_in(zero) if not extreme and self.dtype.kind == "f" else extreme)

    def gathered(self) -> Any:
        """As a Python number."""
        first, second, _ = self.words.tolist()
        if (kind := self.dtype.kind) == "c":
            return complex(first, second)
        if kind != "f" and self.operation == "add":
            return (second << 32) + ir.I64.wrap(first - (second << 32))
        return first


def _compared(old: Any, tallies: Sequence[Tally]) -> Any:
    """Extremes of several classes may be equal, so they are applied in the order of their iterations."""
    for tally in sorted(tallies, key=Tally.rank) if len(tallies) > 1 else tallies:
        old = _FUNCTIONS[tally.operation](old, tally.extreme())
    return old


def _combined(old: Any, tallies: Sequence[Tally]) -> Any:
    """Only the final class wraps or rounds, or the sum of one class would be cut short before it met a wider one."""
    function = _FUNCTIONS[tallies[0].operation]
    cls: Any = type(old)
    for tally in tallies:
        cls = _promoted(function, cls, tally.cls)
    exact = old
    if isinstance(old, np.generic):
        exact = cls(old) if isinstance(old, np.inexact) else int(old)
    for tally in tallies:
        exact = function(exact, tally.gathered())
    try:
        return cls(exact)
    except OverflowError:  # where plain Python's NumPy integer has wrapped
        return np.uint64(exact % 2**64).astype(cls)


@lru_cache
def _promoted(function: Any, one: Any, other: Any) -> type:
    return type(function(one(0), other(0)))


class _Mixed(list[Tally]):
    """The tallies of the names that have several."""

    def __init__(self, body: object) -> None:
        super().__init__()

    def commit(self) -> None:
        names: dict[tuple[int, str], list[Tally]] = {}
        for tally in self:
            if tally.used:
                names.setdefault((id(tally.holder), tally.name), []).append(tally)
        for first, *others in names.values():
            first.commit(*others)


def _updates_of(c: Compiler, total: totals.Place) -> list[tuple[str, type]]:
    """Each operation and class of operand that a name meets, anywhere in the loop."""
    key = Tally, id(c.sources[total.holder]), total.name
    return cast(list[tuple[str, type]], c.service(Lessons).setdefault(key, []))


@cache
def _blank(operation: str, word: ir.Type) -> Scratch:
    """Only -0.0 adds nothing to every float."""
    return np.full(3, word.wrap(-1) if operation in ("min", "and") else -0.0, word.dtype).view(Scratch)


def _current(holder: Any, name: str) -> Any:
    try:
        return holder.cell_contents if isinstance(holder, CellType) else holder[name]
    except (ValueError, KeyError):
        raise NameError(f"name {name!r} is not defined: give it a value before the loop") from None


def _old_value(c: Compiler, total: totals.Place) -> Source:
    template = "{0}.cell_contents" if isinstance(c.sources[total.holder], CellType) else "{0}[{1}]"
    return c.sources.read(template, total.holder, total.name)


@lowers(totals.accumulate)
def _accumulate(c: Compiler, total: totals.Place, operation: Static, operand: Val) -> None:
    if operation.object in ("add", "sub"):  # the others may give the operand's own class
        operand = as_scalar(c, operand)
    kind = type(_current(c.sources[total.holder], total.name))
    c.sources.require("type({}) is {}", old := _old_value(c, total), kind)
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
    update, updates = (operation.object.replace("sub", "add"), operand.python_type), _updates_of(c, total)
    if update not in updates:
        updates.append(update)
        if len(updates) > 1:
            raise Recompile
    final = operand.python_type if operation.object in _EXTREMES else _final_class(total.name, kind, updates)
    if operand.python_type not in (int, bool):
        if kind is int:
            _require_fit(c, function, old, final)
    elif issubclass(narrowest := kind if issubclass(kind, np.integer) else final, np.integer):
        c.apply(function, c.constant(narrowest(0)), operand)  # which fails for an int that the class cannot hold
    c.apply(_update, total, operation, operand)


def _final_class(name: str, kind: type, updates: list[tuple[str, type]]) -> type:
    classes = [cls for _, cls in updates]
    try:
        return reduce(partial(_promoted, _FUNCTIONS[updates[0][0]]), classes, kind)
    except TypeError:
        raise CompileError(
            f"a loop cannot combine {' and '.join(cls.__name__ for cls in classes)} in the total `{name}`",
            "Convert the operands to one class.",
        ) from None


def _require_fit(c: Compiler, function: Any, old: Source, cls: type) -> None:
    """Fails if a total starts as an int that is too large to meet the class."""
    limits = np.iinfo(cls if issubclass(cls, np.integer) and function not in _EXTREMES.values() else np.int64)
    low, high = limits.min, min(limits.max, ir.I64.high)
    if low <= c.sources[old] <= high:
        c.sources.require(f"{low} <= {{}} <= {high}", old)  # which a shortcut tests natively
    elif c.sources.pin(c.sources.read("{}({}, {}, {})", _overflows, function, old, cls(0))):
        c.fail_like(function, Static(c.sources.pin(old)), c.constant(cls(0)))


def _overflows(function: Any, old: int, zero: Any) -> bool:
    try:
        quiet().run(function, old, zero)
    except OverflowError:
        return True
    return False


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
    if operation == "sub":
        _gather(total, "add", cls, number, *(-word for word in _words(operation, number)))
    elif not operation.endswith(("min", "max")):
        _gather(total, operation, cls, number, *_words(operation, number))
    elif number == number:
        tie = tie_breaker(total, operation, number) if _may_tie(total) else None
        _gather(total, operation, cls, number, ordinal(number), tie)
        if isinstance(number, np.floating) and _zero_may_win(total, operation) and number == 0:
            _gather(total, operation, cls, number, None, None, zero_word(total, operation, number))
    elif operation.startswith("r"):  # a NaN that comes second is passed over
        raise ValueError("a NaN before a total in min() or max() makes the order matter: put the total first")


@intrinsic
def _may_tie(c: Compiler, total: totals.Place) -> Val:
    return boolean(len(_updates_of(c, total)) > 1)


@intrinsic
def _zero_may_win(c: Compiler, total: totals.Place, operation: Static) -> Val:
    """It cannot in the usual `peak = 0.0`, which spares the loop a test of each operand."""
    test = f"bool({{}} {_BEATEN_BY_ZERO[operation.object]} 0)"
    return boolean(c.sources.pin(c.sources.read(test, _old_value(c, total))))


def _words(operation: str, number: Any) -> Any:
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
def _gather(c: Compiler, total: totals.Place, operation: Static, cls: Static, number: Val, *given: Val) -> None:
    """Each of the tally's words takes the number given for it, or stays as it is for None."""
    sources, dtype = c.sources, np.dtype(number.python_type)
    words = {position: word.bits for position, word in enumerate(given) if isinstance(word, Number)}
    blank = _blank(atomic := operation.object.removeprefix("r"), words[min(words)].type)
    details = total.holder, total.name, operation.object, cls.object, dtype, blank
    tally = sources.read("{}({}, {}, {}, {}, {}, {})", Tally, *details, label=total.name)
    used, gathered = (c.capture(sources.read(part, tally)).storage for part in ("{}.used", "{}.words"))  # type: ignore[attr-defined]
    backings, committer = c.service(Storages).backings, tally
    if len(_updates_of(c, total)) > 1:
        sources.read("{}.append({})", committer := sources.read("{}({})", _Mixed, sources.BODY), tally)
    backings[used] = replace(backings[used], commit=sources.read("{}.commit", committer))
    c.build.atomic("or", used, ir.const(ir.I64, 0), ir.const(ir.U32, 1))
    for position, word in words.items():
        if word is not ZERO or not position:
            c.build.atomic(atomic, gathered, ir.const(ir.I64, position), word)
