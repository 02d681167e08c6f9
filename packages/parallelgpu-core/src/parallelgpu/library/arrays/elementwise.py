"""The NumPy functions that work element by element, but are no ufuncs."""

import math
import operator
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from ...data.arrays import Array
from ...frontend.compiler import Compiler
from ...frontend.failures import constant_of
from ...frontend.numbers import Number
from ...frontend.rules import implements, intrinsic
from ...frontend.values import Val
from ..primitives import refuse
from ..scalars.rounding import power_of_ten
from .formulas import elementwise
from .local import SmallArray
from .making import as_array, as_numpy, class_of, converted, is_nested
from .ranks import implements_by_rank
from .reductions import least


def _pick(cls: Any, condition: Any, x: Any, y: Any) -> Any:
    return converted(cls, x) if condition else converted(cls, y)


def _operand_type(x: Any) -> Any:
    """For `np.result_type`, in which a Python number is weak."""
    return type(x)(0) if type(x) in (int, float, complex) else class_of(x)


@implements_by_rank(np.where)
def _where(condition: Any, *choices: Any) -> Any:
    if not choices:
        return np.nonzero(condition)
    x, y = choices
    chosen = elementwise(partial(_pick, np.result_type(_operand_type(x), _operand_type(y))), condition, x, y)
    return chosen if isinstance(chosen, np.ndarray) else np.array(chosen)


@intrinsic
def _read_only(c: Compiler, array: Array) -> Val:
    return replace(array, writable=False)


@intrinsic
def _part(c: Compiler, array: Array, position: Number) -> Val:
    """The view of the real parts of a complex array, or of the imaginary parts, which follow them."""
    if isinstance(array, SmallArray):
        array.cells.shelf.take()
    dtype = np.empty(0, array.dtype).real.dtype
    return replace(
        array, dtype=dtype, offset=c.build.op("add", array.offset, constant_of(position) * dtype.itemsize // array.unit)
    )


implements((np.ndarray, "real"), is_property=True)(lambda a: _part(a, 0) if a.dtype.kind == "c" else a)
implements((np.ndarray, "imag"), is_property=True)(
    lambda a: _part(a, 1) if a.dtype.kind == "c" else _read_only(np.zeros_like(a))
)
implements((np.ndarray, "conj"), (np.ndarray, "conjugate"))(lambda a: np.conjugate(a) if a.dtype.kind == "c" else a)
implements(np.real)(lambda val: (np.array(val) if is_nested(val) else val).real)
implements(np.imag)(lambda val: (np.array(val) if is_nested(val) else val).imag)


@implements(np.angle)
def _angle(z: Any, deg: bool = False) -> Any:
    angle = np.atan2(np.imag(z), np.real(z))
    return angle * (180 / math.pi) if deg else angle


@implements(np.round, np.around, (np.generic, "round"), (np.ndarray, "round"))
def _numpy_round(a: Any, decimals: int = 0) -> Any:
    if isinstance(a, (np.ndarray, list, tuple)):
        return elementwise(partial(_numpy_round, decimals=decimals), a)
    x, decimals = as_numpy(a), operator.index(decimals)
    if isinstance(x, np.bool_) and not decimals:
        return np.rint(x)
    if isinstance(x, np.integer):
        return x if decimals >= 0 else type(x)(np.round(np.float64(x), decimals))
    scale = power_of_ten(abs(decimals))
    return np.rint(x * scale) / scale if decimals >= 0 else np.rint(x / scale) * scale


def _finite(nan: Any, high: Any, low: Any, x: Any) -> Any:
    if not isinstance(x, np.floating) or np.isfinite(x):
        return x
    limit = np.finfo(x.dtype).max
    return type(x)(nan if x != x else (limit if high is None else high) if x > 0 else -limit if low is None else low)


@implements(np.nan_to_num)
def _nan_to_num(x: Any, *, nan: float = 0.0, posinf: Any = None, neginf: Any = None) -> Any:
    if as_array(x).dtype.kind == "c":
        refuse("call np.nan_to_num on complex numbers")
    return elementwise(partial(_finite, nan, posinf, neginf), as_array(x))


@implements(np.clip, (np.ndarray, "clip"))
def _clip(a: Any, a_min: Any = None, a_max: Any = None, *, min: Any = None, max: Any = None, out: Any = None) -> Any:
    x = as_numpy(a)
    low, high = _bound(x, min if a_min is None else a_min, -1), _bound(x, max if a_max is None else a_max, 1)
    return elementwise(_clipped, x, low, high) if out is None else np.positive(_clip(x, low, high), out=out)


def _bound(x: Any, bound: Any, side: int) -> Any:
    """A Python int beyond the range of an integer dtype bounds nothing."""
    if bound is None:
        return least(x.dtype.type, -side)
    if type(bound) is int and x.dtype.kind in "iu":
        return max(bound, int(np.iinfo(x.dtype).min)) if side < 0 else min(bound, int(np.iinfo(x.dtype).max))
    return bound


def _clipped(x: Any, low: Any, high: Any) -> Any:
    return np.minimum(high, np.maximum(low, x))


def _is_close(rtol: Any, atol: Any, equal_nan: bool, x: Any, y: Any) -> Any:
    y = y if isinstance(y, (np.inexact, float, complex)) else np.float64(y)
    near = np.less_equal(abs(x - y), atol + rtol * abs(y)) & np.isfinite(y)
    return near | (x == y) | (np.isnan(x) & np.isnan(y) & equal_nan)


@implements(np.isclose)
def _are_close(a: Any, b: Any, rtol: float = 1e-5, atol: float = 1e-8, equal_nan: bool = False) -> Any:
    return elementwise(partial(_is_close, rtol, atol, equal_nan), a, b)


implements(np.allclose)(lambda *args, **options: bool(np.all(np.isclose(*args, **options))))
implements(np.array_equal)(lambda a1, a2: np.shape(a1) == np.shape(a2) and bool(np.all(np.equal(a1, a2))))
implements((np.ndarray, "__contains__"))(lambda a, wanted: bool(np.any(a == wanted)))
