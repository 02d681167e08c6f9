"""Indexing NumPy arrays, and their attributes."""

from dataclasses import replace
from functools import partial, reduce

import numpy as np

from ... import ir
from ...data.arrays import ONE, ZERO, Array
from ...data.composites import PooledTuple
from ...errors import unsupported
from ...frontend.compiler import Compiler
from ...frontend.numbers import boolean, canonical, integer
from ...frontend.rules import lowers
from ...frontend.values import NONE, Pending, Static, Tuple, Union, Val, is_static
from ..scalars.conversions import for_store
from ..sequences.indexes import position_in
from ..sequences.tuples import items_of
from .assignment import assign, is_itself, require_writable
from .fancy_indexing import chooses_several, gather, scatter
from .formulas import outline
from .operators import LatestUpdate
from .structured import assign_records, field_of
from .windows import start_count_step


def view_of(c: Compiler, array: Array, key: Val) -> tuple[Array, bool]:
    """`array[key]` as a view, and whether that stands for a single element."""
    keys = list(key.items) if isinstance(key, Tuple) else [key]
    used = sum(not (is_static(each, None) or is_static(each, ...)) for each in keys)
    if sum(is_static(each, ...) for each in keys) > 1:
        c.fail_with(IndexError, "an index can only have a single ellipsis ('...')")
    if used > len(array.shape):
        message = "too many indices for array: array is {}-dimensional, but {} were indexed"
        c.fail_with(IndexError, message, integer(len(array.shape)), integer(used))
    view, axis, original_axis = array, 0, 0
    for each in keys:
        if is_static(each, ...):
            axis, original_axis = (at + len(array.shape) - used for at in (axis, original_axis))
            continue
        if is_static(each, None):
            view = with_axis(view, axis, ONE, ZERO)
        elif each.python_type is slice:
            start, count, step = start_count_step(c, each, view.shape[axis])
            view = with_axis(view.at(c, axis, start), axis, count, c.build.op("mul", view.strides[axis], step))
        else:
            message = f"index {{}} is out of bounds for axis {original_axis} with size {{}}"
            view = view.at(
                c, axis, position_in(c, c.split(each, lambda x: _integer_key(c, x)), view.shape[axis], message)
            )
            axis -= 1
        axis, original_axis = axis + 1, original_axis + (not is_static(each, None))
    return view, not view.shape and not any(is_static(each, ...) for each in keys)


def with_axis(array: Array, axis: int, extent: ir.Value, stride: ir.Value) -> Array:
    shape = (*array.shape[:axis], extent, *array.shape[axis:])
    return replace(array, shape=shape, strides=(*array.strides[:axis], stride, *array.strides[axis:]))


def _unpooled(c: Compiler, key: Val) -> Val:
    return Tuple(items_of(c, key)) if isinstance(key, PooledTuple) else key


def _integer_key(c: Compiler, key: Val) -> Val:
    if issubclass(key.python_type, bool | np.bool_ | np.ndarray | list | tuple):
        unsupported(f"index an array with a {key.python_type.__name__}", "Index with integers, in a loop if need be.")
    if not c.has_method(key, "__index__"):
        c.fail_like(np.empty(0).__getitem__, key)
    return key


@lowers((np.ndarray, "__getitem__"))
def _get_item(c: Compiler, array: Array, key: Val) -> Val:
    if issubclass(key.python_type, str):
        return field_of(c, array, key)
    if chooses_several(key := _unpooled(c, key)):
        return gather(c, array, key)
    view, is_element = view_of(c, array, key)
    return view.load(c) if is_element else view


@lowers((np.ndarray, "__setitem__"), unions=True, low_bits=True)
def _set_item(c: Compiler, array: Array, key: Val, value: Val) -> Val | None:
    if isinstance(array, Pending):
        array.give_up()
    may_be_itself = isinstance(value, Union) or value is c.service(LatestUpdate).result

    def store(key: Val) -> Val:
        require_writable(c, array)
        if chooses_several(key := _unpooled(c, key)):
            return scatter(c, array, key, value)
        is_field = issubclass(key.python_type, str)
        view, is_element = (field_of(c, array, key), False) if is_field else view_of(c, array, key)
        if view.dtype.names:
            return assign_records(c, view, value)
        if not is_element:
            skips = c.truth(c.split(value, lambda x: boolean(is_itself(c, view, x)))) if may_be_itself else ir.FALSE
            return c.choose(skips, lambda: NONE, lambda: c.apply(assign, view, value))
        view.store(c, c.split(value, lambda option: for_store(c, option, canonical(view.dtype))))
        return NONE

    return c.split(key, store)


@lowers((np.ndarray, "shape"), is_property=True, low_bits=True)
def _shape(c: Compiler, array: Array) -> Val:
    return Tuple(tuple(map(integer, outline(array).shape)))


@lowers((np.ndarray, "ndim"), is_property=True, low_bits=True)
def _rank(c: Compiler, array: Array) -> Val:
    return integer(len(outline(array).shape))


@lowers((np.ndarray, "size"), is_property=True, low_bits=True)
def _size(c: Compiler, array: Array) -> Val:
    return integer(reduce(partial(c.build.op, "mul"), outline(array).shape, ONE))


@lowers((np.ndarray, "dtype"), is_property=True, low_bits=True)
def _dtype(c: Compiler, array: Array) -> Val:
    return Static(outline(array).dtype)


@lowers((np.ndarray, "T"), is_property=True)
def _transposed(c: Compiler, array: Array) -> Val:
    return replace(array, shape=array.shape[::-1], strides=array.strides[::-1])
