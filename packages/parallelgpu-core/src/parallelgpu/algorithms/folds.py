"""`Gpu.reduce` and `Gpu.scan`, which keep their values in order: each iteration folds one run of neighbours."""

import math
import operator
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from ..frontend.compiler import Compiler
from ..frontend.numbers import Complex, Number
from ..frontend.rules import Rule
from ..frontend.values import Tuple, Val
from ..library.scalars.conversions import cast
from ..runtime.engine import Engine
from ..spaces import Axes, axes_of, extents_of
from .buffers import Data, as_data, holds_objects
from .frozen import Frozen, freeze, thaw
from .results import Results
from .spills import restore, spill, spilled_value
from .sweeps import (
    ceiling,
    elements_of,
    is_small,
    nearby,
    point,
    ranked,
    result_like,
    scratch_like,
    sweep,
    unravel,
)

Combine = Callable[[Any, Any], Any]
_accumulate = np.errstate(all="ignore")(np.add.accumulate)


def _run_length(engine: Engine, count: int, costly: bool = False) -> int:
    """Odd, as runs that start a power of two apart compete for the same lines of a cache."""
    runs, shortest = (1 << 16, 33) if engine.is_gpu else (1 << 9, 1025)
    return max(count // runs, 1 if costly else shortest) | 1


def reduce_in_order(engine: Engine, source: Any, combine: Combine, identity: Any, value: Any) -> Any:
    if not callable(combine) or not (value is None or callable(value)):
        raise TypeError("reduce takes an array or a space, a function of two values, and their identity")
    costly = value is not None
    axes, value = (axes_of(source), value) if costly else _values_in(source)
    extents = extents_of(axes)
    if not (count := math.prod(extents)):
        return identity
    size = _run_length(engine, count, costly)
    folded = Results(engine, (ceiling(count, size),))
    sweep(engine, folded.shape, axes, _fold_values, combine, value, identity, axes, extents, count, size, folded)
    while (count := folded.shape[0]) > 1:
        size = _run_length(engine, count)
        earlier, folded = folded, Results(engine, (ceiling(count, size),))
        sweep(engine, folded.shape, (count,), _fold_totals, combine, earlier, count, size, folded)
    return spilled_value(folded)


def _values_in(source: Any) -> tuple[Axes, Callable[..., Any]]:
    """A list's items keep their own classes, as Python's ints would wrap in an array."""
    if hasattr(source, "__array__"):
        if not holds_objects(data := as_data(source)):
            return elements_of(data)
        source = data.ravel().tolist()
    items = source if isinstance(source, list | range) else list(source)
    return (len(items),), partial(operator.getitem, items)


def _fold_values(
    combine: Any, value: Any, identity: Any, axes: Any, extents: Any, count: int, size: int, folded: Any, run: int
) -> None:
    """Only the first run starts from the identity, so one that is not neutral counts once, as in a plain fold."""
    total, step = freeze(identity), 0
    while True:
        rank = run * size + step
        item = freeze(ranked(rank, value, *point(axes, unravel(rank, extents))))
        total = freeze(ranked(rank, combine, thaw(total), thaw(item)))
        if step == 0 and run > 0:
            total = _promoted(item, total)
        step += 1
        if step >= size or run * size + step >= count:
            spill(folded, run, total)
            return


def _fold_totals(combine: Any, earlier: Any, count: int, size: int, folded: Any, run: int) -> None:
    total = restore(earlier, run * size)
    for at in range(run * size + 1, min((run + 1) * size, count)):
        total = freeze(combine(thaw(total), thaw(restore(earlier, at))))
    spill(folded, run, total)


def _as_promoted(c: Compiler, item: Val, combined: Val) -> Val:
    """An item in the classes that combining gave, such as a uint8 as the int64 that its sum starts from."""

    def convert(option: Val) -> Val:
        cls = combined.python_type
        if isinstance(option, Number | Complex) and isinstance(combined, Number | Complex):
            return c.apply(int, option) if cls is int else cast(c, option, cls)
        if not (isinstance(option, Tuple | Frozen) and isinstance(combined, Tuple | Frozen)):
            return option
        if (option.cls, len(option.items)) != (combined.cls, len(combined.items)):
            return option
        return replace(combined, items=tuple(map(partial(_as_promoted, c), option.items, combined.items)))

    return c.split(item, convert)


_promoted = Rule(_as_promoted, "promoted", unions=True)


def scan(engine: Engine, source: Any, combine: Combine) -> Any:
    data = as_data(source)
    if data.ndim != 1:
        raise ValueError(f"scan takes an array with one axis, not {data.ndim}: reshape it, or scan each row")
    if not callable(combine):
        raise TypeError(f"combine is a function of two values, not {combine!r:.80}")
    return result_like(engine, data, scanned(engine, nearby(engine, data), combine))


def scanned(engine: Engine, data: Data, combine: Combine = operator.add) -> Any:
    count = len(data)
    if combine is operator.add and is_small(data) and data.dtype.kind in "biufc":
        return _accumulate(data, dtype=data.dtype.type)
    size, out = _run_length(engine, count), scratch_like(engine, data, data.shape, data.dtype)
    runs, totals = ceiling(count, size), data
    if runs > 1:
        totals = scratch_like(engine, data, (runs - 1,), data.dtype)
        sweep(engine, (runs - 1,), (count,), _total_run, combine, data, size, totals)
        totals = scanned(engine, totals, combine)
    if runs:
        sweep(engine, (runs,), (count,), _scan_run, combine, data, size, totals, out)
    return out


def _total_run(combine: Any, data: Any, size: int, totals: Any, run: int) -> None:
    total = _as_element(totals, run, data[run * size])
    for step in range(1, size):
        total = _as_element(totals, run, ranked(run * size + step, combine, total, data[run * size + step]))
    totals[run] = total


def _scan_run(combine: Any, data: Any, size: int, totals: Any, out: Any, run: int) -> None:
    first = run * size
    total = ranked(first, combine, totals[run - 1], data[first]) if run > 0 else data[first]
    out[first] = total = _as_element(out, first, total)
    for at in range(first + 1, min(first + size, len(data))):
        out[at] = total = _as_element(out, at, ranked(at, combine, total, data[at]))


def _as_element(array: Any, at: int, value: Any) -> Any:
    """A tuple for a record gets the names of its fields by way of the array."""
    if not isinstance(array[at], np.void):
        return value
    array[at] = value
    return array[at]
