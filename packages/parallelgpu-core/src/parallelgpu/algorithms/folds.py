"""`Gpu.reduce` and `Gpu.scan`, which keep their values in order: each iteration folds one run of neighbours."""

import dataclasses
import operator
from collections.abc import Callable
from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np

from ..frontend.compiler import Compiler
from ..frontend.merging import options_of
from ..frontend.numbers import Complex, Number
from ..frontend.rules import Rule
from ..frontend.values import Host, Identity, Record, Static, Tuple, Val
from ..library.conversions import cast
from ..spaces import Axes, axes_of, extents_of
from .buffers import Data, as_data
from .results import Results
from .spills import restore, spill, spilled_value
from .sweeps import (
    ceiling,
    element,
    flat,
    is_small,
    nearby,
    point,
    ranked,
    result_like,
    scratch,
    scratch_like,
    sweep,
    unravel,
)

if TYPE_CHECKING:
    from ..runtime.engine import Engine

Combine = Callable[[Any, Any], Any]


def _run_length(engine: "Engine", count: int, costly: bool = False) -> int:
    """Odd, as runs that start a power of two apart compete for the same lines of a cache."""
    runs, shortest = (1 << 16, 33) if engine.is_gpu else (1 << 9, 1025)
    return max(count // runs, 1 if costly else shortest) | 1


def reduce_in_order(engine: "Engine", source: Any, combine: Combine, identity: Any, value: Any) -> Any:
    if not callable(combine) or not (value is None or callable(value)):
        raise TypeError("reduce takes an array or a space, a function of two values, and their identity")
    axes: Axes = axes_of(source) if value else ()
    if value is None:
        data = flat(engine, as_data(source))
        axes, value = data.shape, partial(element, data)
    extents, _ = tuple(extents_of(axes)), engine.device
    if not (count := int(np.prod(extents))):
        return identity
    size = _run_length(engine, count, costly=True)
    folded = Results((ceiling(count, size),), partial(scratch, engine))
    sweep(engine, folded.shape, axes, _fold_values, combine, value, identity, axes, extents, count, size, folded)
    while (count := folded.shape[0]) > 1:
        size = _run_length(engine, count)
        earlier, folded = folded, Results((ceiling(count, size),), folded.make)
        sweep(engine, folded.shape, (count,), _fold_totals, combine, earlier, count, size, folded)
    return spilled_value(folded)


def _fold_values(
    combine: Any, value: Any, identity: Any, axes: Any, extents: Any, count: int, size: int, folded: Any, run: int
) -> None:
    """Only the first run starts from the identity, so one that is not neutral counts once, as in a plain fold."""
    total, step = _local(identity), 0
    while True:
        rank = run * size + step
        item = _local(ranked(rank, value, *point(axes, unravel(rank, extents))))
        total = ranked(rank, combine, total, item)
        if step == 0 and run > 0:
            total = _promoted(item, total)
        step += 1
        if step >= size or run * size + step >= count:
            spill(folded, run, total)
            return


def _fold_totals(combine: Any, earlier: Any, count: int, size: int, folded: Any, run: int) -> None:
    total = restore(earlier, run * size)
    for at in range(run * size + 1, min((run + 1) * size, count)):
        total = combine(total, restore(earlier, at))
    spill(folded, run, total)


def _as_local(c: Compiler, value: Any) -> Val:
    """A captured object as a copy that the loop owns, so that it can be kept and changed like the others."""
    cls = value.python_type
    if isinstance(value, Tuple):
        return value.map_parts(lambda item: c.call(Static(_local), item))  # type: ignore[no-any-return]
    if isinstance(value, Record | Static) or not (dataclasses.is_dataclass(cls) or isinstance(value, Host)):
        return value  # type: ignore[no-any-return]
    if dataclasses.is_dataclass(cls):
        names = tuple(field.name for field in dataclasses.fields(cls))
    else:
        names = c.sources.pin(c.sources.read("tuple(getattr({}, '__dict__', ()))", value.source))
    fields = [c.call(Static(_local), c.apply(getattr, value, Static(name))) for name in names]
    return Record(cls, names, tuple(fields), Identity())


def _as_promoted(c: Compiler, item: Val, combined: Val) -> Val:
    """An item in the classes that combining gave, such as a uint8 as the int64 that its sum starts from."""

    def convert(option: Val) -> Val:
        if isinstance(option, Number | Complex) and isinstance(combined, Number | Complex):
            wanted = combined.python_type
            return (
                option
                if option.python_type is wanted
                else c.apply(int, option)
                if wanted is int
                else cast(c, option, wanted)
            )
        if isinstance(option, Tuple | Record) and option.anatomy()[0] == combined.anatomy()[0]:
            pairs = zip(option.anatomy()[1], combined.anatomy()[1], strict=True)
            return option.with_parts([_as_promoted(c, a, b) if isinstance(a, Val) else a for a, b in pairs])  # type: ignore[arg-type]
        return option

    return c.split(item, convert) if len(options_of(combined)) == 1 else item


_local = Rule(_as_local, "local")
_promoted = Rule(_as_promoted, "promoted", unions=True)


def scan(engine: "Engine", source: Any, combine: Combine) -> Any:
    data, _ = as_data(source), engine.device
    if data.ndim != 1:
        raise ValueError(f"scan takes an array with one axis, not {data.ndim}: reshape it, or scan each row")
    if not callable(combine):
        raise TypeError(f"combine is a function of two values, not {combine!r:.80}")
    return result_like(engine, data, scanned(engine, nearby(engine, data), combine))


def scanned(engine: "Engine", data: Data, combine: Combine = operator.add) -> Any:
    count = len(data)
    if combine is operator.add and is_small(data) and data.dtype.kind in "biufc":
        with np.errstate(all="ignore"):
            return np.add.accumulate(data, dtype=data.dtype.type)
    size, out = _run_length(engine, count), scratch_like(engine, data, data.shape, data.dtype)
    runs, totals = ceiling(count, size), data
    if runs > 1:
        totals = scratch_like(engine, data, (runs - 1,), data.dtype)
        sweep(engine, runs - 1, (count,), _total_run, combine, data, size, totals)
        totals = scanned(engine, totals, combine)
    if runs:
        sweep(engine, runs, (count,), _scan_run, combine, data, size, totals, out)
    return out


def _total_run(combine: Any, data: Any, size: int, totals: Any, run: int) -> None:
    total = data[run * size]
    for step in range(1, size):
        total = ranked(run * size + step, combine, total, data[run * size + step])
    totals[run] = total


def _scan_run(combine: Any, data: Any, size: int, totals: Any, out: Any, run: int) -> None:
    first = run * size
    total = ranked(first, combine, totals[run - 1], data[first]) if run > 0 else data[first]
    out[first] = total
    for at in range(first + 1, min(first + size, len(data))):
        total = ranked(at, combine, total, data[at])
        out[at] = total
