"""The operators of `range`."""

import operator
from functools import partial
from typing import Any

import numpy as np

from ...data.arrays import ONE, ZERO
from ...frontend.compiler import Compiler
from ...frontend.numbers import Number, is_huge
from ...frontend.ranges import Range
from ...frontend.rules import implements, lowers
from ...frontend.values import Static, Val
from ..equality import contains_by_search
from ..scalars.conversions import is_big_constant
from ..scalars.ints import from_integer
from .indexes import index_of, item_at, positions_in


def _fitting(c: Compiler, bound: Val) -> Val:
    """Python's ranges take ints of any size, so one that is too large is no IndexError."""
    fail = partial(c.fail_with, OverflowError, "a range in a parallel loop takes ints that fit in 64 bits, signed")
    if isinstance(bound, Number) and bound.kind != "f":
        c.check(is_huge(c.build, c.fitting(from_integer(c, bound))), fail)
    return fail() if is_big_constant(bound) else bound


@lowers(range, unions=True)
def _range(c: Compiler, *args: Val) -> Val:
    if not 1 <= len(args) <= 3:
        c.fail_like(range, *args)
    bounds = [c.pinned.get(bound := index_of(c, c.split(arg, partial(_fitting, c))), bound) for arg in args]
    start, stop, step = [ZERO] * (len(args) == 1) + bounds + [ONE] * (len(args) < 3)
    c.check(c.build.op("eq", step, 0), lambda: c.fail_like(range, *args))
    return Range(start, stop, step)


@lowers((range, "__getitem__"))
def _range_item(c: Compiler, whole: Range, key: Val) -> Val:
    if key.python_type is not slice:
        return item_at(c, whole, key, "range object")
    part = positions_in(c, key, whole.length(c))
    return c.apply(_subrange, whole, part, c.apply(getattr, key, Static("step")))


def _subrange(whole: range, positions: range, step: Any) -> range:
    """`step` is the slice's own, which `positions` may have clamped."""
    start, stop = whole.start + positions.start * whole.step, whole.start + positions.stop * whole.step
    return range(start, stop, whole.step * (1 if step is None else operator.index(step)))


@implements((range, "__contains__"))
def _in_range(items: range, x: Any) -> Any:
    if not isinstance(x, (int, float, np.integer, np.floating)):
        return contains_by_search(items, x)
    inside = items.start <= x < items.stop if items.step > 0 else items.stop < x <= items.start
    return inside and int(x) == x and (int(x) - items.start) % items.step == 0


@implements((range, "__bool__"))
def _is_not_empty(items: range) -> bool:
    return len(items) > 0
