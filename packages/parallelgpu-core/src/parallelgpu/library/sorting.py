"""Sorting and searching, for lists and arrays. Every sort is stable."""

import bisect
import heapq
import operator
from functools import partial
from typing import Any

import numpy as np

from ..frontend.rules import implements
from ..frontend.scratch import MAX_IN_REGISTERS
from .array_making import as_array, tabulate
from .array_shapes import axis_last
from .containers import in_any_order
from .primitives import fail_like, is_constant, refuse, select


def _sort(items: Any, before: Any) -> None:
    count = len(items)
    if is_constant(count) and count <= MAX_IN_REGISTERS:  # a network of exchanges needs no branch and no memory
        for end in tuple(range(1, count)):
            for k in tuple(range(end, 0, -1)):
                a, b = items[k - 1], items[k]
                swap = before(b, a)
                items[k - 1], items[k] = select(swap, b, a), select(swap, a, b)
        return
    merged, width = items.copy(), 1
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
    _sort(keyed, lambda a, b: key_of(b) < key_of(a) if reverse else key_of(a) < key_of(b))
    if key is not None:
        for position, pair in enumerate(keyed):
            items[position] = pair[1]


def _holds_nan(key: Any) -> Any:
    if isinstance(key, tuple):
        return any(_holds_nan(part) for part in key)
    return isinstance(key, (float, np.floating)) and key != key


@implements(sorted)
def _sorted(iterable: Any, /, *, key: Any = None, reverse: bool = False) -> Any:
    items = list(in_any_order(iterable) if key is None else iterable)
    items.sort(key=key, reverse=reverse)
    return items


def _nan_last(a: Any, b: Any) -> Any:
    return (a < b) | ((b != b) & (a == a))


@implements((np.ndarray, "sort"))
def _sort_array(a: Any, axis: int = -1, kind: Any = None, *, stable: Any = None) -> None:
    rows = axis_last(a, axis)
    if rows.ndim == 1:
        _sort(rows, _nan_last)
    else:
        for row in rows:
            _sort_array(row)


@implements(np.sort)
def _sorted_array(a: Any, axis: Any = -1, kind: Any = None, *, stable: Any = None) -> Any:
    made = as_array(a).flatten() if axis is None else np.array(a)
    made.sort(-1 if axis is None else axis)
    return made


@implements(np.argsort, (np.ndarray, "argsort"))
def _argsort(a: Any, *, kind: Any = None, stable: Any = None) -> Any:
    values = as_array(a)
    if values.ndim != 1:
        refuse("argsort an array that has several axes", "Take one row at a time.")
    order = np.arange(len(values))
    _sort(order, lambda j, k: _nan_last(values[j], values[k]))
    return order


@implements(np.unique)
def _unique(ar: Any) -> Any:
    ordered, kept = np.sort(ar, axis=None), 0
    for x in ordered:
        if not kept or _nan_last(ordered[kept - 1], x):
            ordered[kept], kept = x, kept + 1
    return ordered[:kept]


# Searching


def _first_where(is_past: Any, items: Any, low: int, high: int) -> int:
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

    return _first_where(is_past, a, operator.index(lo), len(a) if hi is None else operator.index(hi))


def _insort(right: bool, a: Any, x: Any, lo: int = 0, hi: Any = None, *, key: Any = None) -> None:
    a.insert(_bisect(right, a, x if key is None else key(x), lo, hi, key=key), x)


implements(bisect.bisect_left)(partial(_bisect, False))
implements(bisect.bisect_right)(partial(_bisect, True))
implements(bisect.insort_left)(partial(_insort, False))
implements(bisect.insort_right)(partial(_insort, True))


def _for_each(function: Any, x: Any) -> Any:
    """Of a scalar or of an array's elements, as NumPy scalars."""
    values = as_array(x)
    return tabulate(values.shape, lambda *index: function(values[index]))


@implements(np.searchsorted, (np.ndarray, "searchsorted"))
def _search_sorted(a: Any, v: Any, side: str = "left") -> Any:
    if np.ndim(a) != 1 or side not in ("left", "right"):
        raise ValueError("np.searchsorted takes an array with one axis, and a side of 'left' or 'right'")

    def place(x: Any) -> Any:
        is_past = (lambda item: _nan_last(x, item)) if side == "right" else (lambda item: not _nan_last(item, x))
        return np.int64(_first_where(is_past, a, 0, len(a)))

    return _for_each(place, v)


implements(np.isin)(lambda element, test_elements: _for_each(lambda x: np.any(as_array(test_elements) == x), element))


@implements(np.interp)
def _interpolate(x: Any, xp: Any, fp: Any, left: Any = None, right: Any = None) -> Any:
    if len(xp) != len(fp) or not len(xp):
        raise ValueError("np.interp takes xp and fp of one length, which is not 0")

    def value_at(point: Any) -> Any:
        at = np.float64(point)
        k = _first_where(lambda knot: at < knot, xp, 0, len(xp)) - 1
        if at != at:
            return at
        if k < 0:
            return np.float64(fp[0] if left is None else left)
        x0, y0 = np.float64(xp[k]), np.float64(fp[k])
        if at == x0 or k == len(xp) - 1:
            return y0 if at == x0 or right is None else np.float64(right)
        return (fp[k + 1] - y0) / (xp[k + 1] - x0) * (at - x0) + y0

    return _for_each(value_at, x)


# Heaps. Items move exactly as in CPython, since a program may look at the list.


def _rise(heap: Any, top: int, position: int, item: Any) -> None:
    while position > top and item < heap[parent := (position - 1) >> 1]:
        heap[position], position = heap[parent], parent
    heap[position] = item


def _sink(heap: Any, top: int, item: Any) -> None:
    """Makes a hole at a leaf by moving the smaller children up, and lets the item rise from there."""
    position = top
    while (child := 2 * position + 1) < len(heap):
        if child + 1 < len(heap) and not heap[child] < heap[child + 1]:
            child += 1
        heap[position], position = heap[child], child
    _rise(heap, top, position, item)


@implements(heapq.heappush)
def _push(heap: Any, item: Any, /) -> None:
    heap.append(item)
    _rise(heap, 0, len(heap) - 1, item)


@implements(heapq.heapreplace)
def _replace(heap: Any, item: Any, /) -> Any:
    smallest = heap[0]
    _sink(heap, 0, item)
    return smallest


@implements(heapq.heappop)
def _pop(heap: Any, /) -> Any:
    last = heap.pop()
    return _replace(heap, last) if heap else last


@implements(heapq.heapify)
def _heapify(heap: Any, /) -> None:
    for top in reversed(range(len(heap) // 2)):
        _sink(heap, top, heap[top])


implements(heapq.heappushpop)(lambda heap, item: _replace(heap, item) if heap and heap[0] < item else item)
implements(heapq.nsmallest)(lambda n, iterable, key=None: sorted(iterable, key=key)[: max(n, 0)])
implements(heapq.nlargest)(lambda n, iterable, key=None: sorted(iterable, key=key, reverse=True)[: max(n, 0)])
