"""`Gpu.histogram`."""

from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np

from . import atomic
from .buffers import as_data
from .reductions import Max, Min, reduce_unordered
from .sweeps import Scratch, flat, is_small, nearby, result_like

if TYPE_CHECKING:
    from ..runtime.engine import Engine


def histogram(engine: "Engine", source: Any, bins: Any, limits: tuple[float, float] | None) -> tuple[Any, Any]:
    data, _ = as_data(source), engine.device
    if is_small(data) or not data.size or data.dtype.kind not in "iuf" or isinstance(bins, str):
        counts, edges = np.histogram(np.asarray(data), bins, limits)
        return result_like(engine, data, counts), edges
    is_even, values = np.ndim(bins) == 0, flat(engine, data)
    ends = []
    if is_even and limits is None:
        values = nearby(engine, values)
        ends = [reduce_unordered(engine, each, values, None) for each in (Min, Max)]
    edges = np.histogram_bin_edges(np.array(ends, data.dtype), bins, limits)
    counts = np.zeros(max(len(edges) - 1, 0), np.intp).view(Scratch)
    if len(counts):
        engine.run(len(values), partial(_count, _even_bin if is_even else _searched_bin, values, edges, counts))
    return result_like(engine, data, counts), edges


def _count(find_bin: Any, values: Any, edges: Any, counts: Any, at: int) -> None:
    value = values[at]
    if (edges[0] <= value) & (value <= edges[-1]):
        atomic.add(counts, find_bin(value, edges, len(counts)), 1)


def _even_bin(value: Any, edges: Any, bins: int) -> Any:
    """Rounding may put the estimate out by one, so the edges have the last word."""
    estimate = (np.float64(value) - edges[0]) / (np.float64(edges[-1]) - edges[0]) * bins
    found = max(min(int(np.int64(estimate)), bins - 1), 0)
    return max(min(found - bool(value < edges[found]) + bool(value >= edges[found + 1]), bins - 1), 0)


def _searched_bin(value: Any, edges: Any, bins: int) -> Any:
    found, span = 0, bins
    while span > 1:
        half = span // 2
        found, span = found + half * bool(edges[found + half] <= value), span - half
    return found
