"""The NumPy functions and methods that reduce an array, whole or along an axis, and their running forms."""

import math
import operator
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from ..primitives import each_option, fail_like, is_constant, refuse, select
from .formulas import elements, elementwise
from .making import as_array, converted, tabulate
from .ranks import implements_by_rank
from .shapes import axes_of, axis_last, axis_of, flattened


def reduction(*functions: Any) -> Callable[[Any], Any]:
    """Gives `axis` and `keepdims` to a function of a whole array, and registers it as a method too."""

    def register(whole: Any) -> Any:
        def along(a: Any, axis: Any = None, *, keepdims: bool = False, **options: Any) -> Any:
            a = as_array(a)
            if axis is None:
                return np.full((1,) * a.ndim, whole(a, **options)) if keepdims else whole(a, **options)
            return each_option(partial(along_axes, axis, keepdims, options), a)

        def along_axes(axis: Any, keepdims: bool, options: Any, a: Any) -> Any:
            rows, gone = axis_last(a, axis), axes_of(axis, a.ndim)
            result = tabulate(rows.shape[: a.ndim - len(gone)], lambda *index: whole(rows[index], **options))
            if keepdims:
                return np.asarray(result)[tuple(None if k in gone else slice(None) for k in range(a.ndim))]
            return result

        methods = [(np.ndarray, each.__name__) for each in functions if hasattr(np.ndarray, each.__name__)]
        implements_by_rank(*functions, *methods)(along)
        return along

    return register


def _accumulator(a: Any, dtype: Any) -> Any:
    """The scalar class in which NumPy adds and multiplies."""
    kind = a.dtype.kind
    return np.dtype(
        dtype if dtype is not None else np.uint64 if kind == "u" else np.int64 if kind in "bi" else a.dtype
    ).type


def fold(combine: Any, start: int, a: Any, dtype: Any = None) -> Any:
    cls = _accumulator(a, dtype)
    result = np.float32(start) if cls is np.float16 else cls(start)
    for x in elements(a):
        result = combine(result, converted(cls, x))
    return converted(cls, result)


reduction(np.sum)(lambda a, dtype=None: fold(operator.add, 0, a, dtype))
reduction(np.prod)(lambda a, dtype=None: fold(operator.mul, 1, a, dtype))
reduction(np.any)(lambda a: fold(operator.or_, 0, a, np.bool_))
reduction(np.all)(lambda a: fold(operator.and_, 1, a, np.bool_))
reduction(np.count_nonzero)(lambda a: fold(operator.add, 0, a != 0))
reduction(np.nansum)(lambda a: fold(operator.add, 0, np.where(a != a, 0, a)))


def _inexact(a: Any) -> Any:
    return a.dtype.type if a.dtype.kind in "fc" else np.float64


def _mean(a: Any, dtype: Any = None) -> Any:
    cls = _inexact(a) if dtype is None else np.dtype(dtype).type
    return converted(cls, fold(operator.add, 0, a, np.float32 if cls is np.float16 else cls) / a.size)


reduction(np.mean)(_mean)
reduction(np.nanmean)(lambda a: converted(_inexact(a), np.nansum(a) / np.count_nonzero(a == a)))


def squared_size(x: Any) -> Any:
    return x.real * x.real + x.imag * x.imag if isinstance(x, np.complexfloating) else x * x


def _variance(a: Any, ddof: int = 0) -> Any:
    return np.sum(elementwise(squared_size, a - _mean(a))) / max(a.size - ddof, 0)


reduction(np.var)(_variance)
reduction(np.std)(lambda a, ddof=0: np.sqrt(_variance(a, ddof)))


def least(cls: Any, sign: int) -> Any:
    """What no value of the class is below, or for a sign of -1, above."""
    if issubclass(cls, np.integer):
        return cls(np.iinfo(cls).min if sign > 0 else np.iinfo(cls).max)
    return cls(sign < 0 if cls is np.bool_ else -sign * math.inf)


def _extreme(function: Any, better: Any, start: Any, a: Any) -> Any:
    if not a.size:
        fail_like(function, a)
    for x in elements(a):
        start = better(start, x)
    return start


reduction(np.min, np.amin)(lambda a: _extreme(np.min, np.minimum, least(a.dtype.type, -1), a))
reduction(np.max, np.amax)(lambda a: _extreme(np.max, np.maximum, least(a.dtype.type, 1), a))
reduction(np.nanmin)(lambda a: _extreme(np.min, np.fmin, a.dtype.type(math.nan), a) if a.dtype.kind == "f" else a.min())
reduction(np.nanmax)(lambda a: _extreme(np.max, np.fmax, a.dtype.type(math.nan), a) if a.dtype.kind == "f" else a.max())
reduction(np.ptp)(lambda a: a.max() - a.min())


def _position_of_extreme(function: Any, beats: Any, best: Any, a: Any) -> Any:
    """The first NaN wins."""
    if not a.size:
        fail_like(function, a)
    found = position = np.int64(0)
    for x in elements(a):
        wins = beats(x, best) | ((x != x) & (best == best))
        best, found, position = select(wins, x, best), select(wins, position, found), position + 1
    return found


reduction(np.argmin)(lambda a: _position_of_extreme(np.argmin, operator.lt, least(a.dtype.type, -1), a))
reduction(np.argmax)(lambda a: _position_of_extreme(np.argmax, operator.gt, least(a.dtype.type, 1), a))


@reduction(np.median)
def _median(a: Any) -> Any:
    ordered, middle = np.sort(a, axis=None), a.size // 2
    if not a.size or ordered[-1] != ordered[-1]:
        return _inexact(a)(math.nan)
    return (
        _mean(ordered[middle : middle + 1]) if a.size % 2 else _mean(np.array((ordered[middle - 1], ordered[middle])))
    )


def _quantile(values: Any, q: Any) -> Any:
    a = as_array(values)
    if np.ndim(q):
        return np.array([_quantile(a, q=each) for each in as_array(q)])
    if not 0 <= q <= 1:
        raise ValueError("Quantiles must be in the range [0, 1], and percentiles in [0, 100]")
    ordered, position = np.sort(a, axis=None), (a.size - 1) * (q + 0.0)
    if isinstance(q, (int, np.integer)):
        return ordered[-1 if q or ordered[-1] != ordered[-1] else 0]
    below = math.floor(position)
    low, high, share = ordered[below], ordered[min(below + 1, a.size - 1)], position - below
    found = low + (high - low) * share if share < 0.5 else high - (high - low) * (1 - share)
    return found if ordered[-1] == ordered[-1] else type(found)(math.nan)


implements_by_rank(np.quantile)(lambda a, q: _quantile(a, q))
implements_by_rank(np.percentile)(lambda a, q: _quantile(a, q=np.true_divide(q, 100) if np.ndim(q) else q / 100))


@implements_by_rank(np.trapezoid)
def _trapezoid(y: Any, x: Any = None, dx: float = 1.0) -> Any:
    heights = as_array(y)
    return ((dx if x is None else np.diff(x)) * (heights[..., 1:] + heights[..., :-1]) / 2.0).sum(-1)


@implements_by_rank(np.bincount)
def _bin_count(x: Any, /, weights: Any = None, minlength: int = 0) -> Any:
    if any(k < 0 for k in x) or minlength < 0 or (weights is not None and len(weights) != len(x)):
        raise ValueError("np.bincount takes integers that are not negative, and as many weights")
    counts = np.zeros(max(max(map(int, x), default=-1) + 1, minlength), np.int64 if weights is None else np.float64)
    for position, k in enumerate(x):
        counts[k] += 1 if weights is None else weights[position]
    return counts


@implements_by_rank(np.average)
def _average(a: Any, *, weights: Any = None) -> Any:
    if weights is None:
        return np.mean(a)
    if np.shape(a) != np.shape(weights):
        raise TypeError("Axis must be specified when shapes of a and weights differ.")
    cls = np.result_type(_inexact(as_array(a)), as_array(weights).dtype)
    total = np.sum(weights, dtype=cls)
    if total == 0:
        raise ZeroDivisionError("Weights sum to zero, can't be normalized")
    return np.sum(np.multiply(as_array(a, cls), weights)) / total


def _running(combine: Any, a: Any, axis: Any = None, dtype: Any = None) -> Any:
    made = np.array(flattened(a) if axis is None else a, _accumulator(as_array(a), dtype))
    _run_along(combine, axis_last(made, 0 if axis is None else axis))
    return made


def _run_along(combine: Any, rows: Any) -> None:
    if rows.ndim > 1:
        for row in rows:
            _run_along(combine, row)
    else:
        for k in range(1, len(rows)):
            rows[k] = combine(rows[k - 1], rows[k])


implements_by_rank(np.cumsum, (np.ndarray, "cumsum"))(
    lambda a, axis=None, dtype=None: _running(operator.add, a, axis, dtype)
)
implements_by_rank(np.cumprod, (np.ndarray, "cumprod"))(
    lambda a, axis=None, dtype=None: _running(operator.mul, a, axis, dtype)
)


@implements_by_rank(np.diff)
def _differences(a: Any, n: int = 1, axis: int = -1) -> Any:
    a = as_array(a)
    if not is_constant(n):
        refuse("take differences of an order that varies", "Call np.diff in a loop.")
    if n < 0:
        raise ValueError("np.diff takes an order that is not negative")
    if n == 0:
        return a
    before = (slice(None),) * axis_of(axis, a.ndim)
    first = (np.not_equal if a.dtype.kind == "b" else np.subtract)(a[*before, 1:], a[*before, :-1])
    return first if n == 1 else _differences(first, n - 1, axis)


@implements_by_rank(np.gradient)
def _gradient(f: Any, spacing: Any = 1.0, /) -> Any:
    y = as_array(f)
    y = as_array(y, np.float64) if y.dtype.kind in "iu" else y
    if y.ndim > 1 or np.ndim(spacing):
        refuse("take the gradient of anything but a vector with one spacing")
    if y.size < 2:
        raise ValueError("np.gradient takes at least 2 elements")
    slopes = np.empty_like(y)
    slopes[1:-1] = (y[2:] - y[:-2]) / (2.0 * spacing)
    slopes[0], slopes[-1] = (y[1] - y[0]) / spacing, (y[-1] - y[-2]) / spacing
    return slopes
