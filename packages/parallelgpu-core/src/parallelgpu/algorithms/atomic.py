"""Indivisible updates of one element of an array, a buffer or a list. Each returns the element's old value.

The operand is first converted to the element's type. They also work in plain Python.
"""

import builtins
import operator
import threading
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from ..frontend.rules import implements
from . import cells

_lock = threading.RLock()


def add(array: Any, index: Any, value: Any) -> Any:
    return _update("add", operator.add, array, index, value)


def min(array: Any, index: Any, value: Any) -> Any:
    """As the builtin, so a NaN operand changes nothing."""
    return _update("min", builtins.min, array, index, value)


def max(array: Any, index: Any, value: Any) -> Any:
    """As the builtin, so a NaN operand changes nothing."""
    return _update("max", builtins.max, array, index, value)


def and_(array: Any, index: Any, value: Any) -> Any:
    return _update("and", operator.and_, array, index, value)


def or_(array: Any, index: Any, value: Any) -> Any:
    return _update("or", operator.or_, array, index, value)


def xor(array: Any, index: Any, value: Any) -> Any:
    return _update("xor", operator.xor, array, index, value)


def exchange(array: Any, index: Any, value: Any) -> Any:
    return _update("exchange", _second, array, index, value)


def compare_exchange(array: Any, index: Any, expected: Any, desired: Any) -> Any:
    """Stores `desired` if the element equals `expected`, or both are NaN."""
    with _lock:
        old = array[index]
        expected, desired = _like(old, expected), _like(old, desired)
        array[index] = desired if _matches(old, expected) else old
        return old


def _update(name: str, combine: Callable[[Any, Any], Any], array: Any, index: Any, value: Any) -> Any:
    with _lock, np.errstate(all="ignore"):
        old = array[index]
        array[index] = combine(old, _like(old, value))
        return old


def _second(old: Any, new: Any) -> Any:
    return new


def _like(old: Any, value: Any) -> Any:
    if isinstance(old, (int, np.integer)) and isinstance(value, (float, np.floating)):
        raise TypeError(f"an atomic update of an integer cannot take the float {value}")
    return type(old)(value)


def _matches(old: Any, expected: Any) -> Any:
    return (old == expected) | ((old != old) & (expected != expected))


@implements(_update)
def _update_in_a_loop(name: str, combine: Any, array: Any, index: Any, value: Any) -> Any:
    cell, old, operand = cells.find(array, index, partial(_like, value=value))
    if cells.has_instruction(cell, name):
        old = cells.apply(cell, name, operand)
        if type(old) is int:
            cells.check_fits(combine(old, operand))
        return old
    while True:
        new = combine(old, operand)
        if name != "exchange" and cells.are_identical(new, old):
            return old
        seen = cells.apply(cell, "cas", old, new)
        if cells.are_identical(seen, old):
            return old
        old = seen


@implements(compare_exchange)
def _compare_exchange_in_a_loop(array: Any, index: Any, expected: Any, desired: Any) -> Any:
    cell, old, desired = cells.find(array, index, partial(_like, value=desired))
    old = _like(old, expected)
    while True:  # more than once only for floats that match but have other bits
        seen = cells.apply(cell, "cas", old, desired)
        if not isinstance(seen, (float, np.floating)) or cells.are_identical(seen, old) or not _matches(seen, old):
            return seen
        old = seen
