"""The NumPy functions that rearrange arrays, join them, or find positions in them."""

import itertools
import math
import operator
from dataclasses import replace
from functools import partial, reduce
from typing import Any

import numpy as np

from ... import ir
from ...data.arrays import ONE, ZERO, Array
from ...errors import unsupported
from ...frontend.compiler import Compiler
from ...frontend.failures import constant_of
from ...frontend.rules import intrinsic
from ...frontend.values import NONE, Val
from ..primitives import fail_like, refuse
from ..sequences.indexes import one_int
from .assignment import assign
from .formulas import elements
from .local import Shape, dense_strides
from .making import as_array, extents_of, is_nested, tabulate
from .ranks import implements_by_rank


def axis_of(axis: Any, rank: int) -> int:
    index: int = one_int(axis)
    if not -rank <= index < rank:
        raise np.exceptions.AxisError(index, rank)
    return index % rank


@intrinsic
def _permuted(c: Compiler, array: Array, axes: Val) -> Val:
    if not axes.is_constant:
        unsupported("choose an axis that varies")
    order = constant_of(axes)
    if sorted(order) != list(range(len(array.shape))):
        c.fail_like(np.transpose, array, axes)
    return replace(array, shape=tuple(array.shape[k] for k in order), strides=tuple(array.strides[k] for k in order))


@implements_by_rank(np.transpose)
def _transpose(a: Any, axes: Any = None) -> Any:
    a = as_array(a)
    return a.T if axes is None else _permuted(a, tuple(axis_of(axis, a.ndim) for axis in axes))


def _as_tuple(args: Any) -> Any:
    return args[0] if len(args) == 1 and is_nested(args[0]) else args


implements_by_rank((np.ndarray, "transpose"))(lambda a, *axes: _transpose(a, _as_tuple(axes) if axes else None))


def axes_of(axis: Any, rank: int) -> Any:
    return tuple(axis_of(each, rank) for each in (axis if isinstance(axis, tuple) else (axis,)))


def axis_last(a: Any, axis: Any) -> Any:
    last = axes_of(axis, a.ndim)
    return _permuted(a, (*(k for k in range(a.ndim) if k not in last), *last))


@implements_by_rank(np.flip)
def _flip(m: Any, axis: Any = None) -> Any:
    a = as_array(m)
    return a[tuple(slice(None, None, -1 if axis is None or k in axes_of(axis, a.ndim) else 1) for k in range(a.ndim))]


@intrinsic
def _reshaped(c: Compiler, array: Array, shape: Val, needs_neighbours: Val = NONE) -> Val:
    """The shape has the array's size. It is a view where NumPy's is; `ravel` needs elements next to each other."""
    axes = [axis for axis in zip(map(c.known, array.shape), array.strides, strict=True) if axis[0] is not ONE]
    old, strides = tuple(zip(*axes, strict=True)) or ((), ())
    extents, step = extents_of(c, shape), strides[-1] if axes and needs_neighbours is NONE else _step_of(array)

    def view(of: Any, step: ir.Value) -> Array:
        return replace(of, shape=extents, strides=dense_strides(c, extents, step))  # type: ignore[no-any-return]

    def copy() -> Val:
        # A temporary may lie in another order in NumPy, which then makes a view, so a change to this one is refused.
        made: Any = c.apply(np.array, array)
        return replace(view(made, _step_of(made)), writable=False)

    def uneven() -> Val:
        if needs_neighbours is not NONE or len(extents) < 2:
            return copy()
        fits, found = _split_strides(c, old, strides, extents)
        return c.choose(fits, lambda: replace(array, shape=extents, strides=found), copy)

    are_dense = map(partial(c.decided, "eq"), strides, dense_strides(c, old, step))
    return c.choose(reduce(partial(c.build.op, "and"), [ir.TRUE, *are_dense]), lambda: view(array, step), uneven)


def _split_strides(c: Compiler, old: Shape, strides: Shape, new: Shape) -> tuple[ir.Value, Shape]:
    """Whether each evenly spaced run of the old axes ends where a new axis does, and the new strides if so."""
    op, spans = c.build.op, dense_strides(c, new, ONE)  # a span is the elements in one step of an axis
    fits: ir.Value = ir.TRUE
    unit: ir.Value = ONE  # the span of the current run's last axis
    step: ir.Value = ZERO  # and its stride
    found: list[ir.Value] = [ZERO] * len(new)
    for extent, stride, span in reversed([*zip(old, strides, dense_strides(c, old, ONE), strict=True)]):
        is_uneven = op("or", op("eq", span, 1), op("ne", stride, op("mul", step, op("quot", span, unit))))
        starts_run = op("and", is_uneven, op("ne", extent, 1))
        unit, step = op("select", starts_run, span, unit), op("select", starts_run, stride, step)
        fits = op("and", fits, reduce(partial(op, "or"), [op("eq", each, unit) for each in spans]))
        scaled = [op("mul", step, op("quot", each, unit)) for each in spans]
        found = [op("select", op("le", unit, x), y, z) for x, y, z in zip(spans, scaled, found, strict=True)]
    return fits, tuple(found)


def _step_of(array: Array) -> ir.Value:
    return ir.const(ir.I64, array.dtype.itemsize // array.unit)


def flattened(a: Any) -> Any:
    """`np.ravel`, to be read at once, which needs no copy of a column."""
    return _reshaped(as_array(a), np.size(a))


def _extents(shape: Any) -> Any:
    return tuple(map(operator.index, shape if is_nested(shape) else (shape,)))


@implements_by_rank(np.reshape)
def _reshape(a: Any, /, shape: Any) -> Any:
    a, wanted = as_array(a), _extents(shape)
    given = math.prod(1 if extent < 0 else extent for extent in wanted)
    extents = tuple(a.size // max(given, 1) if extent < 0 else extent for extent in wanted)
    if math.prod(extents) != a.size or sum(extent < 0 for extent in wanted) > 1:
        fail_like(np.reshape, a, wanted)
    return _reshaped(a, extents)


implements_by_rank((np.ndarray, "reshape"))(lambda a, *shape: _reshape(a, _as_tuple(shape)))
implements_by_rank((np.ndarray, "flatten"))(lambda a: _reshaped(a.copy(), a.size))
implements_by_rank(np.ravel, (np.ndarray, "ravel"))(lambda a: _reshaped(as_array(a), np.size(a), True))


@implements_by_rank(np.concatenate)
def _concatenate(arrays: Any, axis: int = 0) -> Any:
    parts = tuple(map(as_array, arrays))
    along, first = axis_of(axis, parts[0].ndim), parts[0].shape
    size, start = sum(part.shape[along] for part in parts), 0
    made = np.empty((*first[:along], size, *first[along + 1 :]), np.result_type(*(part.dtype for part in parts)))
    for part in parts:
        place = made[(slice(None),) * along + (slice(start, start + part.shape[along]),)]
        if place.shape != part.shape:
            fail_like(np.concatenate, parts, axis)
        assign(place, part)
        start += part.shape[along]
    return made


@implements_by_rank(np.stack)
def _stack(arrays: Any, axis: int = 0) -> Any:
    parts = tuple(map(as_array, arrays))
    along = axis_of(axis, parts[0].ndim + 1)
    return _concatenate(tuple(part[(slice(None),) * along + (None,)] for part in parts), along)


def _with_rank(rank: int, a: Any) -> Any:
    array = as_array(a)
    return array[(None,) * (rank - array.ndim)] if array.ndim < rank else array


@implements_by_rank(np.hstack)
def _hstack(arrays: Any) -> Any:
    parts = tuple(_with_rank(1, each) for each in arrays)
    return _concatenate(parts, 0 if parts[0].ndim == 1 else 1)


implements_by_rank(np.vstack)(lambda arrays: _concatenate(tuple(_with_rank(2, each) for each in arrays)))
implements_by_rank(np.column_stack)(
    lambda arrays: _concatenate(tuple(each if np.ndim(each) > 1 else _with_rank(2, each).T for each in arrays), 1)
)
implements_by_rank(np.append)(lambda arr, values: _concatenate((flattened(arr), flattened(values))))
implements_by_rank(np.expand_dims)(
    lambda a, axis: as_array(a)[(slice(None),) * axis_of(axis, np.ndim(a) + 1) + (None,)]
)


@implements_by_rank(np.diag)
def _diag(v: Any) -> Any:
    a = as_array(v)
    if a.ndim == 1:
        return tabulate((len(a), len(a)), lambda row, column: a[row] if row == column else a.dtype.type(0))
    if a.ndim != 2:
        fail_like(np.diag, a)
    return _diagonal(a)


@intrinsic
def _diagonal(c: Compiler, matrix: Array) -> Val:
    length, stride = c.build.op("min", *map(c.known, matrix.shape)), c.build.op("add", *matrix.strides)
    return replace(matrix, shape=(length,), strides=(stride,), writable=False)


implements_by_rank(np.ix_)(
    lambda *args: tuple(
        as_array(each)[(..., *(None,) * (len(args) - 1 - k))][(None,) * k] for k, each in enumerate(args)
    )
)


@implements_by_rank(np.unravel_index)
def _unravel(indices: Any, shape: Any) -> Any:
    shape = _extents(shape)
    if not 0 <= one_int(indices) < math.prod(shape):
        fail_like(np.unravel_index, indices, shape)
    return tuple(np.int64(indices) // math.prod(shape[k + 1 :]) % shape[k] for k in range(len(shape)))


@implements_by_rank(np.roll)
def _roll(a: Any, shift: int, axis: Any = None) -> Any:
    source, shift = flattened(a) if axis is None else as_array(a), one_int(shift)
    along = 0 if axis is None else axis_of(axis, source.ndim)

    def at(*index: int) -> Any:
        return source[*index[:along], (index[along] - shift) % max(source.shape[along], 1), *index[along + 1 :]]

    return tabulate(source.shape, at).reshape(np.shape(a))


@implements_by_rank(np.ndindex)
def _indices(*shape: Any) -> Any:
    extents = _extents(_as_tuple(shape))
    if any(extent < 0 for extent in extents):
        raise ValueError("negative dimensions are not allowed")
    return itertools.product(*map(range, extents))


@implements_by_rank(np.ndenumerate)
def _indexed(arr: Any) -> Any:
    a = as_array(arr)
    return ((index, a[index]) for index in _indices(a.shape))


@implements_by_rank(np.flatnonzero)
def _flat_nonzero(a: Any) -> Any:
    return np.array([position for position, x in enumerate(elements(as_array(a))) if x], np.int64)


@implements_by_rank(np.nonzero, (np.ndarray, "nonzero"))
def _nonzero(a: Any) -> Any:
    flat, shape = _flat_nonzero(a), np.shape(a)
    if not shape:
        fail_like(np.nonzero, a)
    if len(shape) == 1:
        return (flat,)
    return tuple(np.array(flat // math.prod(shape[k + 1 :]) % shape[k]) for k in range(len(shape)))


implements_by_rank(np.argwhere)(lambda a: _stack(_nonzero(_with_rank(1, a)), 1)[:, : np.ndim(a)])


@implements_by_rank(np.fill_diagonal)
def _fill_diagonal(a: Any, val: Any) -> None:
    if a.ndim > 2 or np.ndim(val):
        refuse("fill the diagonal of anything but a matrix with anything but a number")
    if a.ndim < 2:
        raise ValueError("array must be at least 2-d")
    for k in range(min(a.shape)):
        a[k, k] = val
