"""Sorting, which is stable, and `bisect`."""

import bisect
import operator
from functools import partial
from typing import Any

import numpy as np

from ...frontend.rules import implements
from ...frontend.scratch import MAX_IN_REGISTERS
from ..keyed.local_sets import in_any_order
from ..primitives import fail_like, is_constant, select


def sort_in_place(items: Any, before: Any) -> None:
    merged, width = items.copy(), 1
    count = len(merged)  # a constant for a short row
    if is_constant(count) and count <= MAX_IN_REGISTERS:  # a network of exchanges needs no branch and no memory
        for end in tuple(range(1, count)):
            for k in tuple(range(end, 0, -1)):
                a, b = items[k - 1], items[k]
                swap = before(b, a)
                items[k - 1], items[k] = select(swap, b, a), select(swap, a, b)
        return
    while width < count:
        for start in range(0, count, 2 * width):
            middle, end = min(start + width, count), min(start + 2 * width, count)
            left, right = start, middle
            for k in range(start, end):
                from_right = right < end and (left == middle or bool(before(items[right], items[left])))
                merged[k] = items[select(from_right, right, left)]
                left, right = left + 1 - from_right, right + from_right
        for k in range(count):
            items[k] = merged[k]
        width *= 2


@implements((list, "sort"))
def _sort_list(items: Any, /, *, key: Any = None, reverse: bool = False) -> None:
    keyed = items if key is None else [(key(item), item) for item in items]
    key_of: Any = (lambda item: item) if key is None else (lambda pair: pair[0])
    if any(_holds_nan(key_of(each)) for each in keyed):
        raise ValueError("a NaN has no place in an order: leave it out, or use np.sort")
    sort_in_place(keyed, lambda a, b: key_of(b) < key_of(a) if reverse else key_of(a) < key_of(b))
    if key is not None:
        for position, pair in enumerate(keyed):
            items[position] = pair[1]


def _holds_nan(key: Any) -> Any:
    if isinstance(key, (tuple, list)):
        return any(_holds_nan(part) for part in key)
    return isinstance(key, (float, np.floating)) and key != key


@implements(sorted)
def _sorted(iterable: Any, /, *, key: Any = None, reverse: bool = False) -> Any:
    items = list(in_any_order(iterable) if key is None else iterable)
    items.sort(key=key, reverse=reverse)
    return items


def first_where(is_past: Any, items: Any, low: int, high: int) -> int:
    while low < high:
        middle = (low + high) >> 1
        past = is_past(items[middle])
        low, high = select(past, low, middle + 1), select(past, middle, high)
    return low


def _bisect(right: bool, a: Any, x: Any, lo: int = 0, hi: Any = None, *, key: Any = None) -> int:
    if lo < 0:
        fail_like(bisect.bisect, (), 0, lo)

    def is_past(item: Any) -> Any:
        found = item if key is None else key(item)
        return x < found if right else not found < x

    end = -1 if hi is None else operator.index(hi)
    return first_where(is_past, a, operator.index(lo), len(a) if end == -1 else end)


def _insort(right: bool, a: Any, x: Any, lo: int = 0, hi: Any = None, *, key: Any = None) -> None:
    a.insert(_bisect(right, a, x if key is None else key(x), lo, hi, key=key), x)


implements(bisect.bisect_left)(partial(_bisect, False))
implements(bisect.bisect_right)(partial(_bisect, True))
implements(bisect.insort_left)(partial(_insort, False))
implements(bisect.insort_right)(partial(_insort, True))
