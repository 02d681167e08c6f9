"""What is particular to other captured collections: stdlib buffers, named strings, and lists that a loop stores."""

import array
import operator
from dataclasses import replace
from functools import partial
from itertools import product
from typing import Any

import numpy as np

from ..data.composites import Made, MadeList, take_apart
from ..data.heap import Heap, on_host
from ..data.stdlib_buffers import Unboxed
from ..data.texts import PooledText
from ..frontend.compiler import Compiler
from ..frontend.numbers import boolean
from ..frontend.rules import RULES, Rule, implements, intrinsic, lowers
from ..frontend.values import Static, Val
from . import strings  # noqa: F401  # its rules come first
from .local_lists import SmallList
from .operators import contains_by_search
from .primitives import refuse
from .tuples import compare_sequences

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
        positions, items = range(len(values))[key], list(value)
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


def _compare_texts(compare: Any, in_loop: Rule, c: Compiler, a: Val, b: Val) -> Val:
    """`mode == "fast"` is settled on the host, so only the branch that is taken gets compiled."""
    if any(isinstance(each, PooledText) for each in (a, b)) and all(known := [on_host(c, a), on_host(c, b)]):
        return boolean(c.sources.pin(c.sources.read("{}({}, {})", compare, *known)))
    return c.call(Static(in_loop), a, b)


for _compare in (operator.eq, operator.ne):
    _key = str, f"__{_compare.__name__}__"
    lowers(_key, pure=True)(partial(_compare_texts, _compare, RULES[_key]))


@take_apart.register
def _(value: SmallList, heap: Heap) -> tuple[Made, tuple[Val, ...]]:
    heap.c.disown(value.identity)  # a later change would miss the copy
    return MadeList(list, tuple(range(len(value.items)))), value.items
