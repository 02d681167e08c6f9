"""The NumPy functions that make an array."""

import math
import operator
from collections.abc import Iterator
from functools import partial
from typing import Any

import numpy as np

from ...data.arrays import Array
from ...errors import unsupported
from ...frontend.compiler import Compiler
from ...frontend.numbers import canonical, integer
from ...frontend.rules import implements, intrinsic
from ...frontend.values import Function, Sequence, Static, Union, Val
from ..primitives import fail_like
from ..scalars.conversions import cast
from ..sequences.indexes import index_of
from ..sequences.tuples import items_of
from .assignment import assign, require_scalar
from .formulas import elements, elementwise
from .local import Shape, new_array, visit


def extents_of(c: Compiler, shape: Val) -> Shape:
    return tuple(index_of(c, each) for each in (items_of(c, shape) if isinstance(shape, Sequence) else (shape,)))


@intrinsic
def _allocate(c: Compiler, shape: Val, dtype: Static) -> Val:
    extents = extents_of(c, shape)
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
    extents, before = extents_of(c, shape), c.checkpoint()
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
    made = _empty(shape, class_of(fill_value) if dtype is None else dtype)
    _cast_into(made, fill_value)
    return made


def _cast_into(target: Any, value: Any) -> None:
    """Unlike an assignment, this wraps a NumPy scalar that is out of range."""
    assign(target, converted(target.dtype, value) if isinstance(value, np.generic) else value)


@implements(np.full_like)
def _full_like(a: Any, fill_value: Any, dtype: Any = None) -> Any:
    return _full(np.shape(a), fill_value, class_of(a) if dtype is None else dtype)


implements(np.zeros)(lambda shape, dtype=None: _full(shape, 0, np.dtype(dtype)))
implements(np.ones)(lambda shape, dtype=None: _full(shape, 1, np.dtype(dtype)))
implements(np.zeros_like, np.empty_like)(lambda a, dtype=None: _full_like(a, 0, dtype))
implements(np.ones_like)(lambda a, dtype=None: _full_like(a, 1, dtype))
implements((np.ndarray, "fill"))(lambda a, value: assign(a, value))


def is_nested(items: Any) -> bool:
    return isinstance(items, (list, tuple, range))


@implements(np.shape)
def _shape_of(a: Any) -> Any:
    if isinstance(a, np.ndarray):
        return a.shape
    if is_nested(a):
        return (len(a), *_shape_of(a[0])) if len(a) else (0,)
    require_scalar(a)
    return ()


implements(np.ndim)(lambda a: len(np.shape(a)))
implements(np.size)(lambda a: math.prod(np.shape(a)))


def class_of(items: Any) -> Any:
    """The scalar class of `np.array(items)`."""
    if not is_nested(items):
        return (items.dtype if isinstance(items, np.ndarray) else np.dtype(type(items))).type
    if not len(items):
        return np.float64
    common = class_of(items[0])
    for item in items:
        common = np.result_type(common, class_of(item)).type
    return common


def _copy_items(target: Any, items: Any) -> None:
    if not (np.ndim(items) if target.ndim else not is_nested(items)) or (target.ndim and len(items) != len(target)):
        raise ValueError("setting an array element with a sequence: the items have different shapes")
    if not is_nested(items):
        assign(target, items)
    elif target.ndim:
        for position, item in enumerate(items):
            _copy_items(target[position, ...], item)


@implements(np.array, np.copy, (np.ndarray, "copy"))
def _array(object: Any, dtype: Any = None) -> Any:
    made = _empty(np.shape(object), class_of(object) if dtype is None else dtype)
    (_copy_items if is_nested(object) else _cast_into)(made, object)
    return made


@implements(np.asarray, np.asanyarray)
def as_array(a: Any, dtype: Any = None) -> Any:
    return a if isinstance(a, np.ndarray) and (dtype is None or a.dtype == np.dtype(dtype)) else _array(a, dtype)


def as_numpy(x: Any) -> Any:
    """An array as it is, and a number as NumPy's scalar."""
    return x if isinstance(x, (np.ndarray, np.generic)) else np.array(x) if is_nested(x) else class_of(x)(x)


@intrinsic
def converted(c: Compiler, cls: Static, value: Val) -> Val:
    """As an array's elements are cast."""
    return cast(c, value, canonical(np.dtype(cls.object)))  # type: ignore[no-any-return]


implements((np.ndarray, "astype"))(lambda a, dtype: elementwise(partial(converted, np.dtype(dtype)), a))


@implements(np.copyto)
def _copy_to(dst: Any, src: Any, casting: Any = "same_kind") -> None:
    source = src if isinstance(src, np.ndarray) or not is_nested(src) else np.array(src)
    weak = type(source) in (int, float, complex)
    if not np.can_cast(np.result_type(type(source)(0), dst.dtype) if weak else class_of(source), dst.dtype, casting):
        fail_like(np.copyto, np.empty((), dst.dtype), np.empty((), class_of(source)), casting)
    _cast_into(dst, source)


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
    is_exact = all(type(each) in (int, np.int64) for each in (start, stop, step))  # narrower bounds may wrap
    count = len(range(start, stop, step)) if is_exact else max(0, math.ceil((stop - start) / step))
    first = np.dtype(cls if dtype is None else dtype).type(start)
    second = type(first)(start + step) if count else first
    return tabulate(count, lambda k: second if k == 1 else first + converted(type(first), k) * (second - first))


@implements(np.linspace)
def _linspace(start: Any, stop: Any, num: int = 50, endpoint: bool = True) -> Any:
    cls = type(np.positive(start + stop + 0.0))
    first, last = cls(start), cls(stop)
    num = operator.index(num)
    step = (last - first) / max(1, num - endpoint)
    return tabulate(num, lambda k: last if endpoint and 0 < k == num - 1 else k * step + first)


@implements(np.eye)
def _eye(N: int, M: int | None = None, k: int = 0, dtype: Any = None) -> Any:  # noqa: N803
    return tabulate((N, N if M is None else M), lambda row, column: np.dtype(dtype).type(column - row == k))


implements(np.identity)(lambda n, dtype=None: _eye(n, n, 0, dtype))
