"""The operators of `range`."""

from typing import Any

import numpy as np

from ...data.arrays import ONE, ZERO
from ...frontend.compiler import Compiler
from ...frontend.ranges import Range
from ...frontend.rules import implements, lowers
from ...frontend.values import Val
from ..equality import contains_by_search
from .indexes import index_of, item_at, positions_in


@lowers(range, unions=True)
def _range(c: Compiler, *args: Val) -> Val:
    if not 1 <= len(args) <= 3:
        c.fail_like(range, *args)
    bounds = [c.pinned.get(bound := index_of(c, arg), bound) for arg in args]
    start, stop, step = [ZERO] * (len(args) == 1) + bounds + [ONE] * (len(args) < 3)
    c.check(c.build.op("eq", step, 0), lambda: c.fail_like(range, *args))
    return Range(start, stop, step)


@lowers((range, "__getitem__"))
def _range_item(c: Compiler, whole: Range, key: Val) -> Val:
    if key.python_type is not slice:
        return item_at(c, whole, key, "range object")
    op, part = c.build.op, positions_in(c, key, whole.length(c))
    overflows = op("mul_overflows", whole.step, part.step)
    c.check(overflows, lambda: c.fail_with(OverflowError, "the step of this slice of a range is too large"))
    start, stop = (op("add", whole.start, op("mul", bound, whole.step)) for bound in (part.start, part.stop))
    return Range(start, stop, op("mul", whole.step, part.step))


@implements((range, "__contains__"))
def _in_range(items: range, x: Any) -> Any:
    if not isinstance(x, (int, float, np.integer, np.floating)):
        return contains_by_search(items, x)
    inside = items.start <= x < items.stop if items.step > 0 else items.stop < x <= items.start
    return inside and int(x) == x and (int(x) - items.start) % items.step == 0


@implements((range, "__bool__"))
def _is_not_empty(items: range) -> bool:
    return len(items) > 0
