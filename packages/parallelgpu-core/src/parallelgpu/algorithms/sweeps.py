"""What the library's own loop bodies are made of."""

import operator
from collections.abc import Callable
from contextvars import Context
from functools import partial
from typing import Any, NamedTuple, cast

import numpy as np
from numpy.typing import DTypeLike

from .. import ir
from ..data.arrays import Array, capture_array
from ..frontend.compiler import Compiler
from ..frontend.numbers import Number, canonical, integer
from ..frontend.ranges import Range
from ..frontend.rules import Rule, intrinsic
from ..frontend.sources import Source
from ..frontend.values import Tuple, Val
from ..library.scalars import conversions
from ..runtime.engine import Engine
from ..runtime.loops import Sweep
from ..spaces import Axes
from .buffers import Buffer, Data, empty, is_contiguous, upload

_QUIET = Context()
_QUIET.run(np.seterr, all="ignore")
quiet = _QUIET.copy  # `quiet().run(f)` calls `f` without NumPy's warnings, in an eighth of the time of `np.errstate`


def sweep(engine: Engine, launch: Axes, space: Axes, body: Callable[..., Any], *args: Any) -> None:
    """Runs `body(*args, *point)` at each point of `launch`. With no points it is traced, so its types are known."""
    bound = Sweep(body, *args)
    bound.space = space
    if all(launch):
        engine.run(launch, bound)
    else:
        engine.find(launch, bound)


class Constant(NamedTuple):
    """A loop body sees its value, as a constant."""

    value: Any


def capture_constant(c: Compiler, source: Source) -> Val:
    return c.constant(c.sources.pin(c.sources.read("{}.value", source)))


class Scratch(np.ndarray[Any, Any]):
    """An array that no user has seen yet, so a failing loop need not restore it."""


def capture_scratch(c: Compiler, source: Source) -> Val:
    return capture_array(c, source, temporary=True)


def scratch(engine: Engine, shape: tuple[int, ...], dtype: DTypeLike) -> Any:
    """Unspecified contents, where the device can reach them. `np.asarray` brings them to the host."""
    return Scratch(shape, dtype) if engine.device.shares_host_memory else empty(engine, shape, dtype)


def scratch_like(engine: Engine, source: Data, shape: tuple[int, ...], dtype: DTypeLike) -> Any:
    """Room for a result, which `result_like` then gives to the user."""
    return empty(engine, shape, dtype) if isinstance(source, Buffer) else scratch(engine, shape, dtype)


def result_like(engine: Engine, source: Data, result: Data) -> Any:
    """Array in, array out; buffer in, buffer out."""
    if not isinstance(source, Buffer):
        return np.asarray(result)
    return result if isinstance(result, Buffer) else upload(engine, result)


def nearby(engine: Engine, data: Data) -> Any:
    """Uploads an array that several loops will read, unless the device reads it in place."""
    return data if isinstance(data, Buffer) or engine.device.shares_host_memory else upload(engine, data)


def flat(engine: Engine, data: Data) -> Any:
    if data.ndim == 1:
        return data
    return (upload(engine, data) if isinstance(data, Buffer) and not data.is_contiguous else data).reshape(-1)


def is_small(data: Data, limit: int = 1 << 14) -> bool:
    """Whether NumPy would finish a simple job on it before a loop had got going."""
    return not isinstance(data, Buffer) and data.size <= limit


def ceiling(a: int, b: int) -> int:
    return -(-a // b)


def elements_of(data: Data) -> tuple[Axes, Callable[..., Any]]:
    """A space and a function that give the elements in row-major order, with no copy."""
    if data.ndim != 1 and is_contiguous(data):
        data = data.reshape(-1)
    return data.shape, partial(_element, data)


def _element(data: Any, *at: int) -> Any:
    return data[at]


@intrinsic
def copy_element(c: Compiler, target: Array, to: Number, source: Array, start: Number) -> None:
    """`target[to] = source[start]`, for int64 positions that the algorithm knows to be in range."""
    c.apply(operator.setitem, target.at(c, 0, to.bits), Tuple(()), source.item(c, start.bits))


@intrinsic
def unravel(c: Compiler, rank: Number, extents: Tuple) -> Val:
    """The positions of a row-major rank that is in range."""
    op, rest, positions = c.build.op, rank.bits, list[ir.Value]()
    for extent in cast(tuple[Number, ...], extents.items)[:0:-1]:
        positions.append(op("rem", rest, extent.bits))
        rest = op("quot", rest, extent.bits)
    return Tuple(tuple(map(integer, [rest, *positions[::-1]][: len(extents.items)])))


@intrinsic
def point(c: Compiler, axes: Tuple, positions: Tuple) -> Val:
    """The indices that a user's function is given, at positions along the axes of the user's space."""
    pairs = zip(axes.items, cast(tuple[Number, ...], positions.items), strict=True)
    return Tuple(tuple(axis.item(c, at.bits) if isinstance(axis, Range) else at for axis, at in pairs))


def _call_ranked(c: Compiler, rank: Number, function: Val, *args: Val) -> Val:
    """Calls a user's function for a point of the user's space. A failure in it has that point's rank."""
    outer, c.rank = c.rank, lambda: c.build.cast(rank.bits, ir.U64)
    try:
        return c.settled(c.call(function, *args))  # type: ignore[no-any-return]
    finally:
        c.rank = outer


ranked = Rule(_call_ranked, "ranked", unions=True)


@intrinsic
def own_rank(c: Compiler) -> Val:
    return integer(c.build.cast(c.rank(), ir.I64))


@intrinsic
def widened(c: Compiler, number: Val) -> Val:
    """As the NumPy scalar in which to add up many like it."""
    dtype, real = np.dtype(number.python_type), c.python_float.dtype
    wide = np.promote_types(dtype, real) if dtype.kind in "fc" else np.dtype("u8" if dtype.kind == "u" else "i8")
    return conversions.cast(c, number, canonical(wide))  # type: ignore[no-any-return]
