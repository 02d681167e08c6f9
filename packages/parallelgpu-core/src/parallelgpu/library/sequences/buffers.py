"""The operators and methods of a captured `bytearray`, `array.array` or `memoryview`."""

import array
import operator
from dataclasses import replace
from itertools import product
from typing import Any

import numpy as np

from ...data.stdlib_buffers import Unboxed
from ...frontend.compiler import Compiler
from ...frontend.numbers import boolean
from ...frontend.rules import implements, intrinsic
from ...frontend.values import Val
from ..equality import contains_by_search
from ..primitives import refuse
from .comparing import compare_sequences
from .indexes import sliced_positions

BUFFERS = (bytearray, array.array, memoryview)


def _methods(name: str, classes: tuple[type, ...] = BUFFERS) -> list[tuple[type, str]]:
    return [(cls, name) for cls in classes]


@intrinsic
def unwrap(c: Compiler, buffer: Unboxed) -> Val:
    return buffer.array


@intrinsic
def _rewrap(c: Compiler, buffer: Unboxed, values: Any) -> Val:
    return replace(buffer, array=values)


@intrinsic
def _is_writable(c: Compiler, buffer: Unboxed) -> Val:
    return boolean(buffer.array.writable)


@implements(*_methods("__getitem__"))
def _get_item(buffer: Any, key: Any) -> Any:
    if not isinstance(key, slice):
        return unwrap(buffer)[operator.index(key)].item()
    part = unwrap(buffer)[key]
    return _rewrap(buffer, part if isinstance(buffer, memoryview) else part.copy())


@implements(*_methods("__setitem__"))
def _set_item(buffer: Any, key: Any, value: Any) -> None:
    if not _is_writable(buffer):
        raise TypeError("cannot modify read-only memory")
    values = unwrap(buffer)
    if isinstance(key, slice):
        positions, items = sliced_positions(len(values), key), list(value)
        if len(positions) != len(items):
            raise ValueError(f"a parallel loop cannot put {len(items)} items in the place of {len(positions)}")
        for position, item in zip(positions, items, strict=False):
            values[position] = _checked(buffer, item)
    else:
        values[operator.index(key)] = _checked(buffer, value)


def _checked(buffer: Any, value: Any) -> Any:
    dtype = unwrap(buffer).dtype
    if not np.issubdtype(dtype, np.integer):
        return float(value) if np.issubdtype(dtype, np.floating) else value
    whole, low, high = operator.index(value), np.iinfo(dtype).min, np.iinfo(dtype).max
    if not low <= whole <= high:
        raise (OverflowError if isinstance(buffer, array.array) else ValueError)(f"{whole} is not from {low} to {high}")
    return whole


@implements(*_methods("__eq__"))
def _equal(a: Any, b: Any) -> Any:
    if isinstance(a, bytearray) and isinstance(b, BUFFERS) and unwrap(b).dtype != np.uint8:
        refuse("compare a bytearray with a buffer of wider items", "Compare list() of each.")
    return compare_sequences(array.array if isinstance(a, array.array) else (bytes, *BUFFERS), operator.eq, a, b)


@implements(*_methods("__ne__"))
def _unequal(a: Any, b: Any) -> Any:
    return not a == b  # noqa: SIM201


@implements(*_methods("__contains__", BUFFERS[:2]))
def _contains(buffer: Any, wanted: Any) -> bool:
    if isinstance(wanted, (bytes, bytearray)):
        refuse("search a bytearray for several bytes", "Capture bytes() of it.")
    return contains_by_search(buffer, wanted)


@implements(*product(BUFFERS[:2], ("append", "extend", "insert", "pop", "__iadd__")))
def _resize(buffer: Any, *args: Any) -> None:
    refuse("resize a captured buffer", "Use gpu.collect(), or gpu.append_buffer().")
