"""`Gpu.collect`: one loop keeps each result in its own slot, and another closes the gaps."""

import math
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np

from ..frontend.compiler import Compiler
from ..frontend.merging import options_of
from ..frontend.rules import Rule
from ..frontend.values import Val, is_static
from ..library.primitives import primitive
from ..spaces import Axes, axes_of, extents_of
from .buffers import Data
from .folds import scanned
from .results import Results, store_result
from .sweeps import Scratch, Sweep, ceiling, own_rank, scratch, sweep

if TYPE_CHECKING:
    from ..runtime.engine import Engine

SLAB = 1 << 22  # points for one round, so that a search through a huge space needs little memory
_WORD = 64  # flags
_GATHER_BITS = np.uint64(0x0102040810204080)  # takes the low bit of each of 8 bytes to the top byte


def collect(engine: "Engine", space: Any, function: Callable[..., Any]) -> np.ndarray[Any, Any]:
    if not callable(function):
        raise TypeError(f"collect takes a space and then a function, not {function!r:.80}")
    axes = axes_of(space)
    size = SLAB if math.prod(extents_of(axes)) <= SLAB else _slab_size(engine, axes, function)
    parts = [_collect_slab(engine, slab, function) for slab in _slabs(axes, size)]
    found = [part for part in parts if len(part)] or parts[:1]
    if len(found) == 1:
        return found[0]
    # A slab of Python ints is unsigned only if one of them needs that.
    kinds = {part.dtype for part in found}
    unsigned = kinds == {np.dtype(np.int64), np.dtype(np.uint64)} and all(part.min() >= 0 for part in found)
    return np.concatenate(found, dtype=np.uint64 if unsigned else None, casting="unsafe")


def _slab_size(engine: "Engine", axes: Axes, function: Callable[..., Any]) -> float:
    """Enough to repay copying what the function captures. If it changes the host's data, which a failure in a
    later slab could not undo, the whole space is one slab."""
    loop, (_, places, commits) = engine.find(axes, Sweep(_evaluate, function, Results((1,), Scratch), Scratch(1, bool)))
    written, copied = loop.trace.kernel.written(), 0
    for storage, backing, place in zip(loop.trace.kernel.storages, loop.trace.backings, places, strict=True):
        if commits or (storage in written and not backing.temporary and place.memory is None):
            return math.inf
        if place.memory is None and (backing.temporary or not engine.device.shares_host_memory):
            copied += place.layout.size
    return max(SLAB, copied)


def _slabs(axes: Axes, size: float) -> Iterator[Axes]:
    """In row-major order."""
    if math.prod(extents_of(axes)) <= size:
        yield axes
        return
    first, rest = axes[0] if isinstance(axes[0], range) else range(axes[0]), axes[1:]
    rows = max(int(size) // math.prod(extents_of(rest)), 1)
    for start in range(0, len(first), rows):
        for inner in _slabs(rest, size):
            yield first[start : start + rows], *inner


def _collect_slab(engine: "Engine", axes: Axes, function: Callable[..., Any]) -> np.ndarray[Any, Any]:
    count = math.prod(extents_of(axes))
    results, flags = Results((count,), partial(scratch, engine)), flags_for(engine, count)
    sweep(engine, axes, axes, _evaluate, function, results, flags)
    columns = compacted(engine, results.columns, flags, count, results.make)
    return results.to_array(columns, (len(columns[0]) if columns else 0,))


def _evaluate(function: Any, results: Any, flags: Any, *point: int) -> None:
    value = function(*point)
    flags[own_rank()] = value is not None
    if value is not None:
        store_result(results, own_rank(), _present(value))


def _without_none(c: Compiler, value: Val) -> Val:
    other = next(option for option in options_of(value) if not is_static(option, None))
    return c.split(value, lambda option: other if is_static(option, None) else option)


_present = Rule(_without_none, "present", unions=True)


def flags_for(engine: "Engine", count: int) -> Any:
    """Room for a bool for each of `count` elements, and for the rest of the last word."""
    return scratch(engine, (ceiling(count, _WORD) * _WORD,), bool)


def compacted(engine: "Engine", columns: Sequence[Data], flags: Any, count: int, make: Callable[..., Any]) -> list[Any]:
    """The elements of each column whose flags are set. `make(shape, dtype)` gives the room for them."""
    total, words = 0, ceiling(count, _WORD)
    if words:
        masks, counts = scratch(engine, (words,), np.uint64), scratch(engine, (words,), np.int64)
        sweep(engine, words, (words,), _pack_flags, flags.view(np.uint64), count, masks, counts)
        ends = scanned(engine, counts)
        total = int(ends[-1])
    outs = [make((total, *each.shape[1:]), each.dtype) for each in columns]
    if total:
        sweep(engine, (words, _WORD), (count,), _close_gaps, tuple(columns), masks, ends, tuple(outs))
    return outs


def _popcount(mask: Any) -> Any:
    return np.int64(primitive("popcount", mask))


def _pack_flags(octets: Any, count: int, masks: Any, counts: Any, word: int) -> None:
    mask = np.uint64(0)
    for k in (0, 1, 2, 3, 4, 5, 6, 7):
        mask |= (octets[8 * word + k] & 0x0101010101010101) * _GATHER_BITS >> 56 << 8 * k
    mask &= ~np.uint64(0) >> np.uint64(max((word + 1) * _WORD - count, 0))
    masks[word], counts[word] = mask, _popcount(mask)


def _close_gaps(columns: Any, masks: Any, ends: Any, outs: Any, word: int, bit: int) -> None:
    if masks[word]:
        onwards = masks[word] >> np.uint64(bit)
        if onwards & 1:
            for source, out in zip(columns, outs, strict=True):
                out[ends[word] - _popcount(onwards)] = source[word * _WORD + bit]
