"""The dtype that `np.array` would give a function's results, where their class depends on the path taken.

A loop notes which classes occurred. It keeps each value as every dtype that may turn out to be the answer and that
no wider one holds exactly, which is nearly always just one.
"""

from collections.abc import Iterator, Sequence
from functools import reduce
from typing import Any, NamedTuple

import numpy as np

from .. import ir
from ..frontend.compiler import Compiler
from ..frontend.failures import constant_of
from ..frontend.merging import options_of
from ..frontend.numbers import Number, is_huge, is_negative
from ..frontend.values import Union, Val

Dtype = np.dtype[Any]
DTYPES = tuple(map(np.dtype, ("?", "i1", "i2", "i4", "i8", "u1", "u2", "u4", "u8", "f2", "f4", "f8", "c8", "c16")))
# A set of classes has a bit for each of those, and these for Python's ints.
_SMALL, _NEGATIVE, _HUGE = (1 << len(DTYPES) + k for k in range(3))
_SIGNED, _UNSIGNED = np.dtype(np.int64), np.dtype(np.uint64)


def promoted(classes: int) -> Dtype:
    """Unlike NumPy, this keeps ints from 2**63 up exact."""
    dtypes = [dtype for position, dtype in enumerate(DTYPES) if classes >> position & 1]
    if classes & (_SMALL | _NEGATIVE | _HUGE):
        dtypes.append(_UNSIGNED if classes & _HUGE else _SIGNED)
    return np.result_type(*dtypes)


class Typing(NamedTuple):
    """Of values that must end up with one dtype."""

    outcomes: tuple[tuple[Dtype, int], ...]  # each possible dtype, and the column that holds it
    columns: tuple[Dtype, ...]
    usual: Dtype  # where there is no value

    @property
    def varies(self) -> bool:
        return len(self.outcomes) > 1

    def decide(self, classes: int) -> tuple[Dtype, int]:
        dtype = promoted(classes) if classes else self.usual
        if dtype == _UNSIGNED and classes & _NEGATIVE:
            raise OverflowError("no 64-bit dtype holds both the negative results and those from 2**63 up")
        return dtype, dict(self.outcomes)[dtype]


def typing_of(c: Compiler, values: Sequence[Val]) -> Typing:
    """Each value is a number, or a Union of them."""
    offers = [[(kind, option) for option in options_of(value) for kind in _classes(c, option)] for value in values]
    sets = reduce(lambda sets, offer: {each | kind for each in sets for kind, _ in offer}, offers, {0})
    for kind in {kind for offer in offers for kind, _ in offer}:  # other iterations may take other paths
        sets |= {each | kind for each in sets}
    outcomes = sorted({promoted(classes) for classes in sets if classes} or {np.dtype(float)}, key=DTYPES.index)
    # An int that is a small constant, as in `x if x > 0 else 0`, needs no column of its own.
    varying = [kind for offer in offers for kind, option in offer if not _is_small_constant(option)]
    needs_integers = any(promoted(kind).kind in "iu" for kind in varying)

    def holder(outcome: Dtype) -> Dtype:
        if outcome == _SIGNED and _UNSIGNED in outcomes and all(each & ~(_SMALL | _HUGE) == 0 for each in sets):
            return _UNSIGNED
        kinds = "iu" if needs_integers and outcome.kind in "iu" else "biufc"
        return next(each for each in outcomes[::-1] if np.can_cast(outcome, each) and each.kind in kinds)

    columns = tuple(dict.fromkeys(map(holder, outcomes)))
    usual = _SIGNED if any(each & _HUGE for each in sets) and _SIGNED in outcomes else outcomes[-1]
    return Typing(tuple((each, columns.index(holder(each))) for each in outcomes), columns, usual)


def _is_small_constant(number: Val) -> bool:
    return number.python_type is int and number.is_constant and abs(constant_of(number)) < 2**15


def _classes(c: Compiler, number: Val) -> Iterator[int]:
    cls = number.python_type
    if cls is not int:
        narrow = cls in (float, complex) and c.python_float is ir.F32
        yield 1 << DTYPES.index(np.dtype(("f4" if cls is float else "c8") if narrow else cls))
    elif not isinstance(number, Number):
        yield 1 << DTYPES.index(np.dtype(float))
    else:
        yield _SMALL
        if number.unsigned is not ir.TRUE and not (number.is_constant and constant_of(number) >= 0):
            yield _NEGATIVE
        if number.unsigned is not ir.FALSE:
            yield _HUGE


def classes_taken(c: Compiler, value: Val) -> ir.Value:
    """A u32 with the bit of a value's class."""
    op = c.build.op
    if isinstance(value, Union):
        taken = [classes_taken(c, option) for option in value.options]
        return reduce(
            lambda rest, k: op("select", op("eq", value.tag, k), taken[k], rest), range(1, len(taken)), taken[0]
        )
    if not (isinstance(value, Number) and value.cls is int):
        return ir.const(ir.U32, next(_classes(c, value)))
    signed = op("select", is_negative(c.build, value), _NEGATIVE, _SMALL, to=ir.U32)
    return op("select", is_huge(c.build, value), _HUGE, signed)
