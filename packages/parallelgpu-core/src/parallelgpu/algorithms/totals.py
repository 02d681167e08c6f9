"""Gathers the updates of a captured name in a few words of memory, and applies them once the loop has succeeded.

Applying them must not fail, since the arrays are written by then. Whatever could fail is checked in the loop.
A total whose answer may depend on the order of its classes is updated in turn instead.
"""

import operator
from dataclasses import replace
from functools import cache, partial, reduce
from types import CellType
from typing import Any, cast

import numpy as np

from .. import ir
from ..data.arrays import ZERO
from ..data.heap import Heap
from ..data.lessons import Lessons, Recompile
from ..data.lists import Row
from ..data.storages import Storages
from ..errors import CompileError
from ..frontend import totals
from ..frontend.compiler import Compiler
from ..frontend.numbers import Complex, Number, boolean, is_huge
from ..frontend.rules import intrinsic, lowers
from ..frontend.sources import Source
from ..frontend.values import Static, Val
from ..library.scalars.arithmetic import strong
from . import atomic
from .frozen import as_scalar
from .ordering import ordinal
from .sweeps import Scratch, quiet, widened
from .tallies import EXTREMES, FUNCTIONS, Box, Boxes, Mixed, Tally, boxed, current_value, promoted, unboxed
from .ties import tie_breaker, zero_word

_BEATEN_BY_ZERO = {"min": ">", "max": "<", "rmin": ">=", "rmax": "<="}
_LOSSLESS = bool, float, np.float64, complex
# For the sum of a total's Python ints; and the size of those that no loop runs long enough to fill the rest with.
_ROOM: dict[type, tuple[int, int]] = {np.int32: (2**31 - 1, 0), np.int64: (2**62, 2**12)}


def _updates_of(c: Compiler, total: totals.Place) -> list[tuple[str, type]]:
    """Each operation and class of operand that a name meets, anywhere in the loop."""
    key = Tally, id(c.sources[total.holder]), total.name
    return cast(list[tuple[str, type]], c.service(Lessons).setdefault(key, []))


@cache
def _blank(operation: str, word: ir.Type) -> Scratch:
    """Only -0.0 adds nothing to every float."""
    return np.full(3, word.wrap(-1) if operation in ("min", "and") else -0.0, word.dtype).view(Scratch)


def _old_value(c: Compiler, total: totals.Place) -> Source:
    template = "{0}.cell_contents" if isinstance(c.sources[total.holder], CellType) else "{0}[{1}]"
    return c.sources.read(template, total.holder, total.name)


@lowers(totals.accumulate)
def _accumulate(c: Compiler, total: totals.Place, operation: Static, operand: Val) -> None:
    if operation.object in ("add", "sub"):  # the others may give the operand's own class
        operand = as_scalar(c, operand)
    kind: Any = type(current_value(c.sources[total.holder], total.name))
    c.sources.require("type({}) is {}", old := _old_value(c, total), kind)
    if not (issubclass(kind, int | float | complex | np.number | np.bool_) and isinstance(operand, Number | Complex)):
        raise CompileError(
            f"a loop can keep only a total of numbers in `{total.name}`, "
            f"not update a {kind.__name__} with a {operand.python_type.__name__}",
            "Update the elements of an array instead, or gather results with gpu.collect().",
        )
    function = FUNCTIONS.get(operation.object, operator.sub)
    try:
        function(kind(0), operand.python_type(0))
    except TypeError:
        c.fail_like(function, c.constant(kind(0)), operand)
    update, updates = (operation.object.replace("sub", "add"), operand.python_type), _updates_of(c, total)
    if update not in updates:
        updates.append(update)
        if len(updates) > 1:
            raise Recompile
    final = operand.python_type if operation.object in EXTREMES else _final_class(total.name, kind, updates)
    early = promoted(function, kind, operand.python_type)  # its class while it has met no other operands
    if operation.object not in EXTREMES and _takes_turns(c, total, early, final):
        c.ordered, box = True, c.sources.read("{}({}, {})", Box, total.holder, total.name, label=total.name)
        c.apply(_update_in_turn, Row(*c.service(Heap).enter(Boxes(Box), box)), Static(function), operand)
        return
    if operand.python_type not in (int, bool):
        if kind is int:
            _require_fit(c, function, old, final)
    elif issubclass(narrowest := kind if issubclass(kind, np.integer) else final, np.integer):
        c.apply(function, c.constant(narrowest(0)), operand)  # which fails for an int that the class cannot hold
    if update[0] == "add" and early is int and final in _ROOM:
        room = c.capture(c.sources.read("{}({}, {}, {})", _room_for_ints, total.holder, total.name, final))
        c.apply(_use_room, room, operand, c.constant(_ROOM[final][1]), Static(total.name), Static(final.__name__))
    c.apply(_update, total, operation, operand)


def _takes_turns(c: Compiler, total: totals.Place, early: type, final: type) -> bool:
    """It does if any of its `early` classes may wrap, round or overflow before it has met the final one."""
    lessons, key = c.service(Lessons), (Box, id(c.sources[total.holder]), total.name)
    may_stray = issubclass(final, np.integer) if early is int else early not in (final, *_LOSSLESS)
    if may_stray and early is int and final in _ROOM:
        may_stray = c.sources.pin(c.sources.read(f"abs({{}}) > {_ROOM[final][0]}", _old_value(c, total)))
    if may_stray and key not in lessons:
        lessons[key] = True
        raise Recompile
    return key in lessons


def _update_in_turn(box: Any, function: Any, operand: Any) -> None:
    _for_each_class(_replace_item, box, function, box[0], operand)


@intrinsic
def _for_each_class(c: Compiler, function: Val, *args: Val) -> None:
    """Keeps the results apart, since a Python float that met a float32 in one variable would be rounded."""
    c.call(function, *args)


def _replace_item(box: Any, function: Any, item: Any, operand: Any) -> None:
    box[0] = boxed(function(unboxed(item), operand))


def _room_for_ints(holder: Any, name: str, final: type) -> Scratch:
    return np.full(1, _ROOM[final][0] - abs(current_value(holder, name)), np.int64).view(Scratch)


def _use_room(room: Any, operand: Any, negligible: int, name: str, final: str) -> None:
    """Python adds ints exactly until the first NumPy operand, and raises if that cannot hold their sum."""
    if (size := abs(operand)) > negligible and atomic.add(room, 0, -size) < size:
        raise OverflowError(f"the Python ints added to `{name}` may exceed {final}: convert its operands to one class")


def _final_class(name: str, kind: type, updates: list[tuple[str, type]]) -> type:
    classes = [cls for _, cls in updates]
    try:
        return reduce(partial(promoted, FUNCTIONS[updates[0][0]]), classes, kind)
    except TypeError:
        raise CompileError(
            f"a loop cannot combine {' and '.join(cls.__name__ for cls in classes)} in the total `{name}`",
            "Convert the operands to one class.",
        ) from None


def _require_fit(c: Compiler, function: Any, old: Source, cls: type) -> None:
    """Fails if a total starts as an int that is too large to meet the class."""
    limits = np.iinfo(cls if issubclass(cls, np.integer) and function not in EXTREMES.values() else np.int64)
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
    blank = _blank(combining := operation.object.removeprefix("r"), words[min(words)].type)
    details = total.holder, total.name, operation.object, cls.object, dtype, blank
    tally = sources.read("{}({}, {}, {}, {}, {}, {})", Tally, *details, label=total.name)
    used, gathered = (c.capture(sources.read(part, tally)).storage for part in ("{}.used", "{}.words"))  # type: ignore[attr-defined]
    backings, committer = c.service(Storages).backings, tally
    if len(_updates_of(c, total)) > 1:
        sources.read("{}.append({})", committer := sources.read("{}({})", Mixed, sources.BODY), tally)
    backings[used] = replace(backings[used], commit=sources.read("{}.commit", committer))
    c.build.atomic("or", used, ir.const(ir.I64, 0), ir.const(ir.U32, 1))
    for position, word in words.items():
        if word is not ZERO or not position:
            c.build.atomic(combining, gathered, ir.const(ir.I64, position), word)
