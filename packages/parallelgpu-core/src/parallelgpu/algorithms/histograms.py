"""`Gpu.histogram`."""

from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ..runtime.engine import Engine
from .buffers import as_data
from .reductions import Max, Min, reduce_unordered
from .sweeps import Scratch, flat, is_small, nearby, result_like


def histogram(engine: Engine, source: Any, bins: Any, limits: tuple[float, float] | None) -> tuple[Any, Any]:
    data = as_data(source)
    if is_small(data) or not data.size or data.dtype.kind not in "iuf" or isinstance(bins, str):
        counts, edges = np.histogram(np.asarray(data), bins, limits)
        return result_like(engine, data, counts), edges
    is_even, values = np.ndim(bins) == 0, flat(engine, data)
    ends = []
    if is_even and limits is None:
        values = nearby(engine, values)
        ends = [reduce_unordered(engine, each, values, None) for each in (Min, Max)]
    edges = np.histogram_bin_edges(np.array(ends, data.dtype), bins, limits)
    counts = np.zeros(len(edges), np.intp).view(Scratch)
    if len(edges) > 1:
        find_bin = _even_finder(edges) if is_even and engine.options.python_float == "float64" else _searched_bin
        engine.run(len(values), partial(_count, find_bin, values, edges, counts))
    return result_like(engine, data, counts[:-1]), edges


def _even_finder(edges: NDArray[Any]) -> Any:
    with np.errstate(all="ignore"):
        scale = (len(edges) - 1) / (np.float64(edges[-1]) - edges[0])
        margin = 8 * np.spacing(np.abs(edges).max()) * scale  # covers the rounding of the edges and of the estimate
    return partial(_even_bin, float(scale), float(margin)) if margin < 0.5 and len(edges) < 2**31 else _searched_bin


def _count(find_bin: Any, values: Any, edges: Any, counts: Any, at: int) -> None:
    """The last count is of the values outside the edges, which keeps all the lanes on one path."""
    value, spare = values[at], len(counts) - 1
    found = max(min(find_bin(value, edges), spare - 1), 0)
    counts[found if (edges[0] <= value) & (value <= edges[-1]) else spare] += 1


def _even_bin(scale: float, margin: float, value: Any, edges: Any) -> Any:
    estimate = (np.float64(value) - edges[0]) * scale
    if abs(estimate - np.rint(estimate)) > margin:
        return int(np.int32(estimate))
    nearest = max(min(int(np.int32(np.rint(estimate))), len(edges) - 1), 0)
    return nearest - bool(value < edges[nearest])


def _searched_bin(value: Any, edges: Any) -> Any:
    found, span = 0, len(edges) - 1
    while span > 1:
        half = span // 2
        found, span = found + half * bool(edges[found + half] <= value), span - half
    return found
