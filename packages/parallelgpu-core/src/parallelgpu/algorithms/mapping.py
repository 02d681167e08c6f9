"""`Gpu.map`."""

import math
from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import cache, partial
from typing import Any

import numpy as np

from ..runtime.engine import Engine
from .buffers import Buffer, Data, as_data, holds_objects, is_contiguous, upload
from .results import Results, store_result
from .sweeps import Constant, scratch, sweep


def map_arrays(engine: Engine, function: Callable[..., Any], sources: Sequence[Any], out: Data | None) -> Any:
    if not callable(function) or not sources:
        raise TypeError("map takes a function, and then one or more arrays")
    if out is not None and not isinstance(out, (np.ndarray, Buffer)):
        raise TypeError(f"out is an array or a buffer, not {out!r:.80}")
    inputs = list(map(_as_input, sources))
    shapes = {each.shape for each in inputs}
    shape = shapes.pop() if len(shapes) == 1 else np.broadcast_shapes(*shapes)
    target = out
    if out is not None:
        if shape != out.shape != np.broadcast_shapes(shape, out.shape):
            raise ValueError(f"out has shape {out.shape}, but the results have shape {shape}")
        shape, inputs = out.shape, [_apart_from(engine, each, out) for each in inputs]

    # One long axis fills the lanes, however short the rows are.
    launch = shape
    if len(shape) != 1 and all(_is_flat(each, shape) for each in [*inputs, *([] if out is None else [out])]):
        launch, inputs = (math.prod(shape),), [each.reshape(-1) for each in inputs]
        target = out if out is None else out.reshape(-1)
    readers = tuple([_reader(each, launch) for each in inputs])
    if out is not None:
        sweep(engine, launch, shape or (1,), _map_into, function, readers, target)
        return out
    results = Results(launch, partial(scratch, engine))
    sweep(engine, launch, shape or (1,), _map, function, readers, results)
    return results.to_array(results.columns, shape)


def _as_input(source: Any) -> Data:
    """As `np.asarray`, except that named tuples, strings and rows of unequal lengths stay whole."""
    if not isinstance(source, (list, tuple)) or not source:
        return as_data(source)
    if not (hasattr(source[0], "_fields") or isinstance(source[0], str | bytes)):
        with suppress(ValueError):
            return as_data(source)
    return np.fromiter(source, object, len(source))


def _is_flat(data: Data, shape: tuple[int, ...]) -> bool:
    return data.size == 1 or (data.shape == shape and is_contiguous(data))


def _apart_from(engine: Engine, data: Data, out: Data) -> Data:
    """As in NumPy, every input is read as it was before the call."""
    if data is out:
        return data
    if isinstance(data, Buffer):
        return upload(engine, data) if isinstance(out, Buffer) and data.may_overlap(out) else data
    return data.copy() if isinstance(out, np.ndarray) and np.may_share_memory(data, out) else data


def _reader(data: Data, shape: tuple[int, ...]) -> tuple[Any, Constant]:
    """The data without the axes that it is broadcast along, and the axes of the space that index the rest."""
    axes = _all_axes(len(shape))
    if data.shape != shape:
        whole = data[(None,) * (len(shape) - data.ndim) + (...,)]
        axes = Constant(tuple([axis for axis in axes.value if whole.shape[axis] == shape[axis]]))
        data = whole[(*[slice(None) if axis in axes.value else 0 for axis in range(len(shape))], ...)]
    return data.tolist() if holds_objects(data) else data, axes


@cache
def _all_axes(rank: int) -> Constant:
    return Constant(tuple(range(rank)))


def _read(data: Any, axes: tuple[int, ...], at: tuple[int, ...]) -> Any:
    for axis in axes:
        data = data[at[axis]]
    return data[()] if isinstance(data, np.ndarray) and not data.ndim else data


def _apply(function: Any, readers: Any, at: tuple[int, ...]) -> Any:
    return function(*(_read(data, axes, at) for data, axes in readers))


def _map(function: Any, readers: Any, results: Results, *at: int) -> None:
    store_result(results, at, _apply(function, readers, at))


def _map_into(function: Any, readers: Any, out: Any, *at: int) -> None:
    out[at] = _apply(function, readers, at)
