"""The NumPy functions that make an array, or another view of one."""

import math
import operator
from collections.abc import Iterator
from dataclasses import replace
from functools import partial, reduce
from typing import Any

import numpy as np

from .. import ir
from ..data.arrays import Array
from ..frontend.compiler import Compiler, unsupported
from ..frontend.failures import constant_of
from ..frontend.numbers import canonical, integer
from ..frontend.rules import implements, intrinsic
from ..frontend.values import Function, Sequence, Static, Union, Val
from .conversions import cast
from .elementwise import assign, elements, elementwise
from .local_arrays import ONE, ZERO, Shape, dense_strides, new_array, visit
from .primitives import fail_like
from .tuples import index_of, items_of


def _extents(c: Compiler, shape: Val) -> Shape:
    return tuple(index_of(c, each) for each in (items_of(c, shape) if isinstance(shape, Sequence) else (shape,)))


@intrinsic
def _allocate(c: Compiler, shape: Val, dtype: Static) -> Val:
    extents = _extents(c, shape)
    for extent in extents:
        c.check(c.build.op("lt", extent, 0), lambda: c.fail_with(ValueError, "negative dimensions are not allowed"))
    return new_array(c, extents, dtype.object)


def _closure(c: Compiler, function: Val) -> Iterator[Val]:
    for cell in function.cells if isinstance(function, Function) else ():
        if cell in c.state:
            yield c.state[cell]
            yield from _closure(c, c.state[cell])


@intrinsic
def tabulate(c: Compiler, shape: Val, function: Val) -> Val:
    """The array of `function(*index)`, whose class must not depend on the index."""
    extents, before = _extents(c, shape), c.checkpoint()
    sample = c.call(function, *[integer(0)] * len(extents))
    c.restore(before)
    if not extents:
        return c.call(function)
    if isinstance(sample, Union):
        open_choices = (each for each in map(c.narrowed, _closure(c, function)) if isinstance(each, Union))
        choice = next(open_choices, None) or unsupported("make an array whose dtype varies by element")
        return c.split(choice, lambda _: tabulate.function(c, shape, function))
    dtype = np.dtype(sample.python_type)

    def compute(element: Array, index: Shape) -> None:
        element.store(c, cast(c, c.call(function, *map(integer, index)), canonical(dtype)))

    return visit(c, new_array(c, extents, dtype), compute)  # type: ignore[no-any-return]


@implements(np.empty)
def _empty(shape: Any, dtype: Any = None) -> Any:
    return _allocate(shape, np.dtype(dtype))


@implements(np.full)
def _full(shape: Any, fill_value: Any, dtype: Any = None) -> Any:
    made = _empty(shape, _class_of(fill_value) if dtype is None else dtype)
    assign(made, fill_value)
    return made


@implements(np.full_like)
def _full_like(a: Any, fill_value: Any, dtype: Any = None) -> Any:
    return _full(np.shape(a), fill_value, _class_of(a) if dtype is None else dtype)


implements(np.zeros)(lambda shape, dtype=None: _full(shape, 0, np.dtype(dtype)))
implements(np.ones)(lambda shape, dtype=None: _full(shape, 1, np.dtype(dtype)))
implements(np.zeros_like, np.empty_like)(lambda a, dtype=None: _full_like(a, 0, dtype))
implements(np.ones_like)(lambda a, dtype=None: _full_like(a, 1, dtype))
implements((np.ndarray, "fill"))(lambda a, value: assign(a, value))


def _is_nested(items: Any) -> bool:
    return isinstance(items, (list, tuple, range))


@implements(np.shape)
def _shape_of(a: Any) -> Any:
    if not _is_nested(a):
        return a.shape if isinstance(a, np.ndarray) else ()
    return (len(a), *_shape_of(a[0])) if len(a) else (0,)


implements(np.ndim)(lambda a: len(np.shape(a)))
implements(np.size)(lambda a: math.prod(np.shape(a)))


def _class_of(items: Any) -> Any:
    """The scalar class of `np.array(items)`."""
    if not _is_nested(items):
        return (items.dtype if isinstance(items, np.ndarray) else np.dtype(type(items))).type
    if not len(items):
        return np.float64
    common = _class_of(items[0])
    for item in items:
        common = np.result_type(common, _class_of(item)).type
    return common


def _copy_items(target: Any, items: Any) -> None:
    if not (np.ndim(items) if target.ndim else not _is_nested(items)) or (target.ndim and len(items) != len(target)):
        raise ValueError("setting an array element with a sequence: the items have different shapes")
    if not _is_nested(items):
        assign(target, items)
    elif target.ndim:
        for position, item in enumerate(items):
            _copy_items(target[position, ...], item)


@implements(np.array, np.copy, (np.ndarray, "copy"))
def _array(object: Any, dtype: Any = None) -> Any:
    made = _empty(np.shape(object), _class_of(object) if dtype is None else dtype)
    _copy_items(made, object)
    return made


@implements(np.asarray, np.asanyarray)
def as_array(a: Any, dtype: Any = None) -> Any:
    return a if isinstance(a, np.ndarray) and (dtype is None or a.dtype == np.dtype(dtype)) else _array(a, dtype)


@intrinsic
def converted(c: Compiler, cls: Static, value: Val) -> Val:
    """As an array's elements are cast."""
    return cast(c, value, canonical(np.dtype(cls.object)))  # type: ignore[no-any-return]


implements((np.ndarray, "astype"))(lambda a, dtype: elementwise(partial(converted, np.dtype(dtype)), a))


@implements(np.copyto)
def _copy_to(dst: Any, src: Any, casting: str = "same_kind") -> None:
    source = src if isinstance(src, np.ndarray) or not _is_nested(src) else np.array(src)
    weak = type(source) in (int, float, complex)
    if not np.can_cast(np.result_type(type(source)(0), dst.dtype) if weak else _class_of(source), dst.dtype, casting):
        fail_like(np.copyto, np.empty((), dst.dtype), np.empty((), _class_of(source)), casting)
    assign(dst, source)


@implements((np.ndarray, "tolist"))
def _to_list(a: Any) -> Any:
    return a.item() if a.ndim == 0 else [_to_list(row) for row in a]


def only_element(a: Any) -> Any:
    for element in elements(a):
        if a.size == 1:
            return element
        break
    raise ValueError(f"an array of size {a.size} is not one value: use a.any() or a.all() for its truth")


def _scalar(a: Any) -> Any:
    if a.ndim:
        raise TypeError("only 0-dimensional arrays can be converted to Python scalars")
    return a[()]


implements((np.ndarray, "item"))(lambda a: only_element(a).item())
implements((np.ndarray, "__bool__"))(lambda a: bool(only_element(a)))
implements((np.ndarray, "__float__"))(lambda a: float(_scalar(a)))
implements((np.ndarray, "__int__"))(lambda a: int(_scalar(a)))


@implements(np.arange)
def _arange(start: Any, stop: Any = None, step: Any = 1, dtype: Any = None) -> Any:
    if stop is None:
        start, stop = 0, start
    cls = np.result_type(np.int64, type(start), type(stop), type(step)).type
    whole = issubclass(cls, np.integer)
    count = len(range(start, stop, step)) if whole else max(0, math.ceil((stop - start) / step))
    first = np.dtype(cls if dtype is None else dtype).type(start)
    second = type(first)(start + step)
    return tabulate(count, lambda k: second if k == 1 else first + converted(type(first), k) * (second - first))


@implements(np.linspace)
def _linspace(start: Any, stop: Any, num: int = 50, endpoint: bool = True) -> Any:
    cls = type(np.positive(start + stop + 0.0))
    first, last = cls(start), cls(stop)
    step = (last - first) / max(1, num - endpoint)
    return tabulate(num, lambda k: last if endpoint and 0 < k == num - 1 else k * step + first)


@implements(np.eye)
def _eye(N: int, M: int | None = None, k: int = 0, dtype: Any = None) -> Any:  # noqa: N803
    return tabulate((N, N if M is None else M), lambda row, column: np.dtype(dtype).type(column - row == k))


implements(np.identity)(lambda n, dtype=None: _eye(n, n, 0, dtype))


# Views


def axis_of(axis: Any, rank: int) -> int:
    if not -rank <= axis < rank:
        raise np.exceptions.AxisError(axis, rank)
    return operator.index(axis) % rank


@intrinsic
def _permuted(c: Compiler, array: Array, axes: Val) -> Val:
    if not axes.is_constant:
        unsupported("choose an axis that varies")
    order = constant_of(axes)
    if sorted(order) != list(range(len(array.shape))):
        c.fail_like(np.transpose, array, axes)
    return replace(array, shape=tuple(array.shape[k] for k in order), strides=tuple(array.strides[k] for k in order))


@implements(np.transpose)
def _transpose(a: Any, axes: Any = None) -> Any:
    a = as_array(a)
    return a.T if axes is None else _permuted(a, tuple(axis_of(axis, a.ndim) for axis in axes))


def _as_tuple(args: Any) -> Any:
    return args[0] if len(args) == 1 and _is_nested(args[0]) else args


implements((np.ndarray, "transpose"))(lambda a, *axes: _transpose(a, _as_tuple(axes) if axes else None))


def axes_of(axis: Any, rank: int) -> Any:
    return tuple(axis_of(each, rank) for each in (axis if isinstance(axis, tuple) else (axis,)))


def axis_last(a: Any, axis: Any) -> Any:
    last = axes_of(axis, a.ndim)
    return _permuted(a, (*(k for k in range(a.ndim) if k not in last), *last))


@implements(np.flip)
def _flip(m: Any, axis: Any = None) -> Any:
    a = as_array(m)
    return a[tuple(slice(None, None, -1 if axis is None or k in axes_of(axis, a.ndim) else 1) for k in range(a.ndim))]


@intrinsic
def _reshaped(c: Compiler, array: Array, shape: Val) -> Val:
    """The shape has the array's size."""
    op, extents = c.build.op, _extents(c, shape)

    def view(of: Any) -> Val:
        return replace(of, shape=extents, strides=dense_strides(c, extents, of.strides[-1] if of.strides else ZERO))  # type: ignore[no-any-return]

    def copy() -> Val:
        # NumPy may make a view here too, so a change through this one is refused.
        return replace(view(c.apply(np.array, array)), writable=False)  # type: ignore[type-var]

    dense = dense_strides(c, tuple(map(c.known, array.shape)), array.strides[-1] if array.strides else ONE)
    is_dense = reduce(partial(op, "and"), map(partial(c.decided, "eq"), array.strides, dense), ir.TRUE)
    return c.choose(is_dense, lambda: view(array), copy)


@implements(np.reshape)
def _reshape(a: Any, /, shape: Any) -> Any:
    a, wanted = as_array(a), tuple(shape) if _is_nested(shape) else (shape,)
    given = math.prod(1 if extent < 0 else extent for extent in wanted)
    extents = tuple(a.size // max(given, 1) if extent < 0 else extent for extent in wanted)
    if math.prod(extents) != a.size or sum(extent < 0 for extent in wanted) > 1:
        fail_like(np.reshape, a, wanted)
    return _reshaped(a, extents)


implements((np.ndarray, "reshape"))(lambda a, *shape: _reshape(a, _as_tuple(shape)))
implements((np.ndarray, "flatten"))(lambda a: _reshaped(a.copy(), a.size))
implements(np.ravel, (np.ndarray, "ravel"))(lambda a: _reshaped(as_array(a), np.size(a)))


# Joining and choosing


@implements(np.concatenate)
def _concatenate(arrays: Any, axis: int = 0) -> Any:
    parts = tuple(map(as_array, arrays))
    along, first = axis_of(axis, parts[0].ndim), parts[0].shape
    size, start = sum(part.shape[along] for part in parts), 0
    made = _empty((*first[:along], size, *first[along + 1 :]), np.result_type(*(part.dtype for part in parts)))
    for part in parts:
        place = made[(slice(None),) * along + (slice(start, start + part.shape[along]),)]
        if place.shape != part.shape:
            fail_like(np.concatenate, parts, axis)
        assign(place, part)
        start += part.shape[along]
    return made


@implements(np.stack)
def _stack(arrays: Any, axis: int = 0) -> Any:
    parts = tuple(map(as_array, arrays))
    along = axis_of(axis, parts[0].ndim + 1)
    return _concatenate(tuple(part[(slice(None),) * along + (None,)] for part in parts), along)


def _with_rank(rank: int, a: Any) -> Any:
    array = as_array(a)
    return array[(None,) * (rank - array.ndim)] if array.ndim < rank else array


@implements(np.hstack)
def _hstack(arrays: Any) -> Any:
    parts = tuple(_with_rank(1, each) for each in arrays)
    return _concatenate(parts, 0 if parts[0].ndim == 1 else 1)


implements(np.vstack)(lambda arrays: _concatenate(tuple(_with_rank(2, each) for each in arrays)))
implements(np.column_stack)(
    lambda arrays: _concatenate(tuple(each if np.ndim(each) > 1 else _with_rank(2, each).T for each in arrays), 1)
)
implements(np.append)(lambda arr, values: _concatenate((np.ravel(arr), np.ravel(values))))
implements(np.expand_dims)(lambda a, axis: as_array(a)[(slice(None),) * axis_of(axis, np.ndim(a) + 1) + (None,)])


@implements(np.diag)
def _diag(v: Any) -> Any:
    a = as_array(v)
    if a.ndim == 1:
        return tabulate((len(a), len(a)), lambda row, column: a[row] if row == column else a.dtype.type(0))
    if a.ndim != 2:
        fail_like(np.diag, a)
    return _read_only(tabulate(min(a.shape), lambda k: a[k, k]))


implements(np.ix_)(
    lambda *args: tuple(
        as_array(each)[(..., *(None,) * (len(args) - 1 - k))][(None,) * k] for k, each in enumerate(args)
    )
)


@implements(np.unravel_index)
def _unravel(indices: Any, shape: Any) -> Any:
    if not 0 <= operator.index(indices) < math.prod(shape):
        fail_like(np.unravel_index, indices, shape)
    return tuple(np.int64(indices) // math.prod(shape[k + 1 :]) % shape[k] for k in range(len(shape)))


@implements(np.roll)
def _roll(a: Any, shift: int) -> Any:
    flat = np.ravel(a)
    return tabulate(flat.size, lambda k: flat[(k - shift) % max(flat.size, 1)]).reshape(np.shape(a))


@implements(np.flatnonzero)
def _flat_nonzero(a: Any) -> Any:
    return _array([position for position, x in enumerate(elements(as_array(a))) if x], np.int64)


@implements(np.nonzero, (np.ndarray, "nonzero"))
def _nonzero(a: Any) -> Any:
    flat, shape = _flat_nonzero(a), np.shape(a)
    if len(shape) == 1:
        return (flat,)
    return tuple(np.array(flat // math.prod(shape[k + 1 :]) % shape[k]) for k in range(len(shape)))


def _pick(cls: type, condition: Any, x: Any, y: Any) -> Any:
    return converted(cls, x) if condition else converted(cls, y)


def _operand_type(x: Any) -> Any:
    """For `np.result_type`, in which a Python number is weak."""
    return type(x)(0) if type(x) in (int, float, complex) else _class_of(x)


@implements(np.where)
def _where(condition: Any, *choices: Any) -> Any:
    if not choices:
        return _nonzero(condition)
    x, y = choices
    return elementwise(partial(_pick, np.result_type(_operand_type(x), _operand_type(y))), condition, x, y)


def _part(get: Any, a: Any) -> Any:
    """NumPy gives a view, so a change through this copy is refused."""
    return _read_only(elementwise(get, a))


@intrinsic
def _read_only(c: Compiler, array: Array) -> Val:
    return replace(array, writable=False)


implements((np.ndarray, "real"), is_property=True)(lambda a: _part(np.real, a) if a.dtype.kind == "c" else a)
implements((np.ndarray, "imag"), is_property=True)(lambda a: _part(np.imag, a))
implements((np.ndarray, "conj"), (np.ndarray, "conjugate"))(lambda a: np.conjugate(a))
implements(np.real)(lambda val: val.real)
implements(np.imag)(lambda val: val.imag)
