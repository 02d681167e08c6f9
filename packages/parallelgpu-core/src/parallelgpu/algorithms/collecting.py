"""`Gpu.collect`: one loop keeps each result in its own slot, and another closes the gaps."""

import math
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ..frontend.compiler import Compiler
from ..frontend.merging import options_of
from ..frontend.rules import Rule
from ..frontend.values import Val, is_static
from ..runtime.engine import Engine
from ..runtime.loops import Sweep
from ..spaces import Axes, axes_of, count_points
from .buffers import Data, empty
from .results import Results, store_result
from .selections import Selection
from .sweeps import Scratch, own_rank, scratch, sweep

# Points for one round, so that a search through a huge space needs little memory. On a CPU they stay in its caches.
SLAB, GPU_SLAB = 1 << 19, 1 << 24
_FEW = 1 << 12  # points whose gaps NumPy closes sooner than further loops could
_MOST_FORESIGHT = 64  # room is made for at most so many times the results so far


def collect(engine: Engine, space: Any, function: Callable[..., Any]) -> NDArray[Any]:
    if not callable(function):
        raise TypeError(f"collect takes a space and then a function, not {function!r:.80}")
    axes = axes_of(space)
    points, size = count_points(axes), float(GPU_SLAB if engine.is_gpu else SLAB)
    if points <= min(size, _FEW):
        results, flags = Results(engine, (points,)), scratch(engine, (points,), bool)
        sweep(engine, axes, axes, _evaluate, function, results, flags)
        [kept] = np.asarray(flags).nonzero()
        return results.to_array([np.asarray(column).take(kept, 0) for column in results.columns], kept.shape)
    slabs = [axes] if points <= size else _slabs(axes, max(size, _least_slab(engine, axes, function)))
    results, pile, done, selection = Results(engine, ()), _Pile(), 0, None
    for slab in slabs:
        done += (slab_points := count_points(slab))
        if selection is None or selection.size != slab_points:
            selection = Selection(engine, slab_points)
            results.resize((slab_points,))
        sweep(engine, slab, slab, _evaluate, function, results, selection.flags)
        count = selection.count()
        rooms = pile.extend(results.columns, count, points / done)
        if count and engine.device.shares_host_memory:
            selection.copy(results.columns, rooms)
        elif count:
            selection.copy(results.columns, dense := [empty(engine, room.shape, room.dtype) for room in rooms])
            for buffer, room in zip(dense, rooms, strict=True):
                buffer.copy_to(np.asarray(room))
    return results.to_array([column[: pile.count] for column in pile.columns], (pile.count,))


class _Pile:
    """The results so far. Room that is never used is never touched, and so takes no memory."""

    def __init__(self) -> None:
        self.columns: list[Scratch] = []
        self.count = 0

    def extend(self, examples: Sequence[Data], more: int, growth: float) -> list[Any]:
        """Room for more. `growth` is by how much the whole space exceeds the part that has been seen."""
        start, self.count = self.count, self.count + more
        if not self.columns or self.count > len(self.columns[0]):
            capacity = int(self.count * min(1.25 * growth, _MOST_FORESIGHT)) if growth > 1 else self.count
            old, self.columns = self.columns, [Scratch((capacity, *each.shape[1:]), each.dtype) for each in examples]
            for source, target in zip(old, self.columns, strict=False):
                target[:start] = source[:start]
        return [column[start : self.count] for column in self.columns]


def _least_slab(engine: Engine, axes: Axes, function: Callable[..., Any]) -> float:
    """Enough to repay copying what the function captures. If it changes the host's data, which a failure in a
    later slab could not undo, the whole space is one slab."""
    body = Sweep(_evaluate, function, Results(engine, (1,)), scratch(engine, (1,), bool))
    loop, (_, places, commits) = engine.find(axes, body)
    written, copied = loop.trace.kernel.written(), 0
    for storage, backing, place in zip(loop.trace.kernel.storages, loop.trace.backings, places, strict=True):
        if commits or (storage in written and not backing.temporary and place.memory is None):
            return math.inf
        if place.memory is None and (backing.temporary or not engine.device.shares_host_memory):
            copied += place.layout.size
    return copied


def _slabs(axes: Axes, size: float) -> Iterator[Axes]:
    """In row-major order."""
    if count_points(axes) <= size:
        yield axes
        return
    first, rest = axes[0] if isinstance(axes[0], range) else range(axes[0]), axes[1:]
    rows = max(int(size) // count_points(rest), 1)
    for start in range(0, len(first), rows):
        for inner in _slabs(rest, size):
            yield first[start : start + rows], *inner


def _evaluate(function: Any, results: Any, flags: Any, *point: int) -> None:
    value = function(*point)
    flags[own_rank()] = value is not None
    if value is not None:
        store_result(results, own_rank(), _present(value))


def _without_none(c: Compiler, value: Val) -> Val:
    other = next(option for option in options_of(value) if not is_static(option, None))
    return c.split(value, lambda option: other if is_static(option, None) else option)


_present = Rule(_without_none, "present", unions=True)
