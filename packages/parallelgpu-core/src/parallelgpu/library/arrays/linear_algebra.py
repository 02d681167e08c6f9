"""Products, norms and small linear systems."""

import math
import operator
from typing import Any

import numpy as np

from ..primitives import fail_like, refuse, select
from .formulas import elementwise
from .making import as_array, converted, tabulate
from .ranks import implements_by_rank
from .reductions import fold, reduction, squared_size
from .shapes import flattened


def _inner(a: Any, b: Any) -> Any:
    products = a * b
    return fold(operator.add, 0, products, products.dtype)


@implements_by_rank(np.matmul, (np.ndarray, "__matmul__"))
def _matmul(a: Any, b: Any, /) -> Any:
    a, b = as_array(a), as_array(b)
    if a.ndim > 2 or b.ndim > 2:
        refuse("multiply stacks of matrices", "Multiply one pair at a time, in a loop.")
    if not a.ndim or not b.ndim or a.shape[-1] != b.shape[0]:
        fail_like(np.matmul, a, b)
    if b.ndim == 1:
        return _inner(a, b) if a.ndim == 1 else tabulate(len(a), lambda row: _inner(a[row], b))
    return tabulate(a.shape[:-1] + b.shape[1:], lambda *index: _inner(a[index[:-1]], b[:, index[-1]]))


implements_by_rank((np.ndarray, "__rmatmul__"))(lambda b, a: _matmul(a, b))


@implements_by_rank((np.ndarray, "__imatmul__"))
def _matmul_in_place(a: Any, b: Any) -> Any:
    product = a @ b
    if np.shape(product) != a.shape:
        raise ValueError("the result of @= must have the shape of its left operand")
    np.copyto(a, product)
    return a


@implements_by_rank(np.dot, (np.ndarray, "dot"))
def _dot(a: Any, b: Any) -> Any:
    return _matmul(a, b) if np.ndim(a) and np.ndim(b) else as_array(a) * as_array(b)


implements_by_rank(np.inner)(lambda a, b: _dot(a, np.transpose(b)))
implements_by_rank(np.vdot)(lambda a, b: _matmul(np.conjugate(flattened(a)), flattened(b)))
implements_by_rank(np.outer)(lambda a, b: flattened(a)[:, None] * flattened(b))


@implements_by_rank(np.cross)
def _cross(a: Any, b: Any) -> Any:
    u, v = as_array(a), as_array(b)
    if u.ndim > 1 or v.ndim > 1:
        refuse("take the cross product of anything but two vectors")
    if u.size != 3 or v.size != 3:
        raise ValueError("np.cross in a parallel loop takes vectors of 3 elements")
    return np.array((u[1] * v[2] - u[2] * v[1], u[2] * v[0] - u[0] * v[2], u[0] * v[1] - u[1] * v[0]))


@implements_by_rank(np.trace, (np.ndarray, "trace"))
def _trace(a: Any) -> Any:
    if np.ndim(a) > 2:
        refuse("take the trace of anything but a matrix")
    if np.ndim(a) < 2:  # as on the path where sum() of matrices has found none
        raise ValueError("diag requires an array of at least two dimensions")
    return np.diag(a).sum()


@implements_by_rank(np.convolve)
def _convolve(a: Any, v: Any, mode: str = "full") -> Any:
    x, y = as_array(a), as_array(v)
    short, long = min(len(x), len(y)), max(len(x), len(y))
    if not short or mode not in ("full", "same", "valid"):
        fail_like(np.convolve, x, y, mode)
    skipped = 0 if mode == "full" else (short - 1) // 2 if mode == "same" else short - 1

    def at(position: int) -> Any:
        k = position + skipped
        low, high = max(0, k - len(y) + 1), min(k + 1, len(x))
        return _inner(x[low:high], y[k + 1 - high : k + 1 - low][::-1])

    return tabulate(long + short - 1 if mode == "full" else long if mode == "same" else long - short + 1, at)


def _as_inexact(a: Any) -> Any:
    return a if a.dtype.kind in "fc" else a.astype(np.float64)


def _norm_of(a: Any, ord: Any = None) -> Any:
    x = _as_inexact(a)
    if ord is not None and not a.ndim:
        raise ValueError("Improper number of dimensions to norm.")
    if ord is not None and a.ndim > 1:
        refuse("take a matrix norm other than the default")
    if ord is None or ord == 2:
        return np.sqrt(np.sum(elementwise(squared_size, x)))
    if ord == math.inf or ord == -math.inf:
        return abs(x).max() if ord > 0 else abs(x).min()
    if ord == 0:
        return converted(x.real.dtype, np.count_nonzero(x))
    return abs(x).sum() if ord == 1 else (abs(x) ** ord).sum() ** (1 / ord)


_norm_along = reduction()(_norm_of)


@implements_by_rank(np.linalg.norm)
def _norm(x: Any, ord: Any = None, axis: Any = None, keepdims: bool = False) -> Any:
    return _norm_along(x, axis, keepdims=keepdims, ord=ord)


def _eliminate(m: Any) -> Any:
    """Makes the leading square of a matrix upper triangular, with partial pivoting. Gives its determinant."""
    size, width = m.shape
    determinant = m.dtype.type(1)
    for column in range(size):
        for row in range(column + 1, size):
            swap = abs(m[row, column]) > abs(m[column, column])
            determinant = select(swap, -determinant, determinant)
            for k in range(column, width):
                m[row, k], m[column, k] = select(swap, m[column, k], m[row, k]), select(swap, m[row, k], m[column, k])
        pivot = m[column, column]
        determinant *= pivot
        for row in range(column + 1, size):
            factor = select(pivot == 0, pivot, m[row, column] / pivot)
            for k in range(column + 1, width):
                m[row, k] -= factor * m[column, k]
    return determinant


def _square(a: Any) -> Any:
    m = _as_inexact(as_array(a))
    if m.ndim > 2:
        refuse("solve a stack of matrices", "Take one at a time, in a loop.")
    if m.ndim < 2 or m.shape[0] != m.shape[1]:
        fail_like(np.linalg.det, m)
    return m


implements_by_rank(np.linalg.det)(lambda a: _eliminate(_square(a).copy()))


@implements_by_rank(np.linalg.solve)
def _solve(a: Any, b: Any) -> Any:
    sides = _as_inexact(as_array(b))
    m = np.concatenate((_square(a), sides[:, None] if sides.ndim == 1 else sides), axis=1)
    size, width = m.shape
    _eliminate(m)
    for row in reversed(range(size)):
        if m[row, row] == 0:
            raise np.linalg.LinAlgError("Singular matrix")
        for side in range(size, width):
            for k in range(row + 1, size):
                m[row, side] -= m[row, k] * m[k, side]
            m[row, side] /= m[row, row]
    return (m[:, size] if sides.ndim == 1 else m[:, size:]).copy()


implements_by_rank(np.linalg.inv)(lambda a: _solve(a, np.eye(len(a), dtype=_square(a).dtype)))


@implements_by_rank(np.polyval)
def _polyval(p: Any, x: Any) -> Any:
    coefficients = as_array(p)
    result = np.zeros_like(x)[()] + coefficients.dtype.type(0)
    for coefficient in coefficients:
        result = result * x + coefficient
    return result
