"""Sorting and searching arrays."""

from typing import Any

import numpy as np

from ..primitives import refuse
from ..sequences.sorting import first_where, sort_in_place
from .making import as_array, as_numpy, tabulate
from .ranks import implements_by_rank
from .shapes import axis_last, flattened


def _nan_last(a: Any, b: Any) -> Any:
    return (a < b) | ((b != b) & (a == a))


@implements_by_rank((np.ndarray, "sort"))
def _sort_array(a: Any, axis: int = -1, kind: Any = None, *, stable: Any = None) -> None:
    rows = axis_last(a, axis)
    if rows.ndim == 1:
        sort_in_place(rows, _nan_last)
    else:
        for row in rows:
            _sort_array(row)


@implements_by_rank(np.sort)
def _sorted_array(a: Any, axis: Any = -1, kind: Any = None, *, stable: Any = None) -> Any:
    made = as_array(a).flatten() if axis is None else np.array(a)
    made.sort(-1 if axis is None else axis)
    return made


@implements_by_rank(np.argsort, (np.ndarray, "argsort"))
def _argsort(a: Any, *, kind: Any = None, stable: Any = None) -> Any:
    if np.ndim(a) > 1:
        refuse("argsort an array that has several axes", "Take one row at a time.")
    values = flattened(a)
    order = np.arange(len(values))
    sort_in_place(order, lambda j, k: _nan_last(values[j], values[k]))
    return order


@implements_by_rank(np.unique)
def _unique(ar: Any) -> Any:
    ordered, kept = np.sort(ar, axis=None), 0
    for x in ordered:
        if not kept or _nan_last(ordered[kept - 1], x):
            ordered[kept], kept = x, kept + 1
    return ordered[:kept]


def _for_each(function: Any, x: Any) -> Any:
    """Of a scalar or of an array's elements, as NumPy scalars."""
    values = as_array(x)
    return tabulate(values.shape, lambda *index: function(values[index]))


@implements_by_rank(np.searchsorted, (np.ndarray, "searchsorted"))
def _search_sorted(a: Any, v: Any, side: str = "left") -> Any:
    if np.ndim(a) != 1 or side not in ("left", "right"):
        raise ValueError("np.searchsorted takes an array with one axis, and a side of 'left' or 'right'")

    def place(x: Any) -> Any:
        def is_past(item: Any) -> Any:
            return _nan_last(x, as_numpy(item)) if side == "right" else not _nan_last(as_numpy(item), x)

        return np.int64(first_where(is_past, a, 0, len(a)))

    return _for_each(place, v)


implements_by_rank(np.isin)(
    lambda element, test_elements: _for_each(lambda x: np.any(as_array(test_elements) == x), element)
)


@implements_by_rank(np.interp)
def _interpolate(x: Any, xp: Any, fp: Any, left: Any = None, right: Any = None) -> Any:
    if len(xp) != len(fp) or not len(xp):
        raise ValueError("np.interp takes xp and fp of one length, which is not 0")
    if isinstance(fp[0], (complex, np.complexfloating)):
        refuse("interpolate complex numbers", "Take their real and imaginary parts in turn.")

    def value_at(point: Any) -> Any:
        at = np.float64(point)
        k = first_where(lambda knot: at < knot, xp, 0, len(xp)) - 1
        if at != at:
            return at
        if k < 0:
            return np.float64(fp[0] if left is None else left)
        x0, y0 = np.float64(xp[k]), np.float64(fp[k])
        if at == x0 or k == len(xp) - 1:
            return y0 if at == x0 or right is None else np.float64(right)
        return (fp[k + 1] - y0) / (xp[k + 1] - x0) * (at - x0) + y0

    return _for_each(value_at, x)
