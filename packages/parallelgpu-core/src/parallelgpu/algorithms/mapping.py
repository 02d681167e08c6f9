"""`Gpu.map`."""

import math
from collections.abc import Callable
from contextlib import suppress
from typing import Any

import numpy as np

from ..runtime.engine import Engine
from .buffers import OBJECT_KINDS, Buffer, Data, as_data, holds_objects, is_contiguous, upload
from .results import Results, store_result
from .sweeps import Constant, sweep


def map_arrays(engine: Engine, function: Callable[..., Any], sources: tuple[Any, ...], out: Data | None) -> Any:
    if not callable(function) or not sources:
        raise TypeError("map takes a function, and then one or more arrays")
    if out is not None and not isinstance(out, (np.ndarray, Buffer)):
        raise TypeError(f"out is an array or a buffer, not {out!r:.80}")
    shape = _shape_of_like_vectors(sources)
    inputs = sources if shape else tuple(map(as_input, sources))
    if out is not None:
        inputs = tuple([_apart_from(engine, each, out) for each in inputs])
    launch, target = shape, out
    if not shape or (out is not None and out.shape != shape):
        shape = _result_shape(inputs, out)
        launch, inputs, target = _laid_out(shape, inputs, out)
    if out is not None:
        sweep(engine, launch, shape or (1,), _map_into, function, inputs, target)
        return out
    results = Results(engine, launch)
    sweep(engine, launch, shape or (1,), _map, function, inputs, results)
    return results.to_array(results.columns, shape)


def _shape_of_like_vectors(sources: tuple[Any, ...]) -> tuple[int, ...]:
    """Empty unless the inputs can be used as they are, as in the usual call."""
    shape = getattr(sources[0], "shape", ())
    for each in sources:
        if type(each) is not np.ndarray or each.shape != shape or each.dtype.kind in OBJECT_KINDS:
            return ()
    return shape if len(shape) == 1 else ()


def _result_shape(inputs: tuple[Data, ...], out: Data | None) -> tuple[int, ...]:
    shapes = {each.shape for each in inputs}
    shape = shapes.pop() if len(shapes) == 1 else np.broadcast_shapes(*shapes)
    if out is not None and shape != out.shape != np.broadcast_shapes(shape, out.shape):
        raise ValueError(f"out has shape {out.shape}, but the results have shape {shape}")
    return shape if out is None else out.shape


def _laid_out(shape: tuple[int, ...], inputs: tuple[Data, ...], out: Data | None) -> tuple[Any, tuple[Any, ...], Any]:
    """The space to launch, and the inputs and `out` for it. One long axis fills the lanes, however short the rows."""
    if len(shape) != 1 and all(_is_flat(each, shape) for each in (*inputs, out) if each is not None):
        shape, inputs = (math.prod(shape),), tuple([each.reshape(-1) for each in inputs])
        out = out if out is None else out.reshape(-1)
    return shape, tuple([_reader(each, shape) for each in inputs]), out


def as_input(source: Any) -> Data:
    """As `np.asarray`, except that named tuples, strings and rows of unequal lengths stay whole."""
    if not isinstance(source, (list, tuple)) or not source:
        return as_data(source)
    if not (hasattr(source[0], "_fields") or isinstance(source[0], str | bytes)):
        with suppress(ValueError):
            if (array := as_data(source)).ndim > 1 or array.dtype.kind not in "SU":  # as numbers would become text
                return array
    return np.fromiter(source, object, len(source))


def _is_flat(data: Data, shape: tuple[int, ...]) -> bool:
    return data.size == 1 or (data.shape == shape and is_contiguous(data))


def _apart_from(engine: Engine, data: Data, out: Data) -> Data:
    """As in NumPy, every input is read as it was before the call."""
    if data is out:
        return data
    if isinstance(data, Buffer):
        return upload(engine, data) if isinstance(out, Buffer) and data.may_overlap(out) else data
    if isinstance(out, np.ndarray) and np.may_share_memory(data, out):
        return data if data.__array_interface__ == out.__array_interface__ else data.copy()
    return data


def _reader(data: Data, shape: tuple[int, ...]) -> Any:
    """If the data is broadcast, a pair: it without those axes, and the axes of the space that index the rest."""
    if data.shape == shape:
        return data.tolist() if holds_objects(data) else data
    whole = data[(None,) * (len(shape) - data.ndim) + (...,)]
    axes = tuple([axis for axis, extent in enumerate(shape) if whole.shape[axis] == extent])
    data = whole[(*[slice(None) if axis in axes else 0 for axis in range(len(shape))], ...)]
    return _reader(data, data.shape), Constant(axes)


def _read(reader: Any, at: tuple[int, ...]) -> Any:
    if isinstance(reader, tuple):
        reader, at = reader[0], tuple(at[axis] for axis in reader[1])
    for index in at:
        reader = reader[index]
    return reader[()] if isinstance(reader, np.ndarray) and not reader.ndim else reader


def _apply(function: Any, readers: Any, at: tuple[int, ...]) -> Any:
    return function(*(_read(reader, at) for reader in readers))


def _map(function: Any, readers: Any, results: Results, *at: int) -> None:
    store_result(results, at, _apply(function, readers, at))


def _map_into(function: Any, readers: Any, out: Any, *at: int) -> None:
    out[at] = _apply(function, readers, at)
