"""sum, min, max, argmin, argmax, any and all.

Each iteration reduces values that lie a row of lanes apart, so that neighbouring lanes read neighbouring elements.
NumPy then reduces their few thousand results. The grouping depends only on the space, so results repeat exactly.
"""

import math
from collections.abc import Callable, Iterator
from contextlib import ExitStack, suppress
from functools import lru_cache, partial
from itertools import islice
from typing import Any, NamedTuple

import numpy as np

from .. import ir
from ..errors import CompileError
from ..frontend.compiler import Compiler
from ..frontend.flow import PathEnded
from ..frontend.iteration import iterate
from ..frontend.numbers import Number, boolean
from ..frontend.rules import Rule, intrinsic
from ..frontend.values import Host, Static, Tuple, Val
from ..library.primitives import primitive
from ..runtime.engine import Engine
from ..spaces import Axes, axes_of, extents_of
from .buffers import as_data
from .dtypes import Dtype
from .results import Cell, Form, Results, as_terms, in_columns, store_numbers
from .sweeps import Constant, ceiling, elements_of, is_small, point, quiet, ranked, sweep, unravel, widened

_SMALL = 1 << 18  # elements of a host array that NumPy reduces before threads could have woken
_SHORT = 80  # statements, checks included
_NOWHERE = 2**63 - 1  # the rank of no value


class Sum:
    """A reduction is a class of plain functions. A *total* is a tuple of NumPy scalars."""

    numpy: Any = np.sum

    @staticmethod
    def prepare(value: Any) -> Any:
        return value

    @staticmethod
    def total_of(number: Any, rank: int) -> Any:
        return (widened(number),)

    @staticmethod
    def start(example: Any) -> Any:
        return (type(widened(example))(0),)

    @staticmethod
    def join(earlier: Any, later: Any) -> Any:
        return (earlier[0] + later[0],)

    @staticmethod
    def finish(dtype: Dtype, totals: Any) -> Any:
        total = np.add.reduce(totals, None)
        return dtype.type(total) if dtype.kind in "fc" else total.astype(np.uint64 if dtype.kind == "u" else np.int64)


class Min(Sum):
    numpy: Any = np.min
    choose: Any = np.minimum

    @staticmethod
    def total_of(number: Any, rank: int) -> Any:
        return (number,)

    @classmethod
    def start(cls, example: Any) -> Any:
        return (_limit(example, cls.choose is np.minimum),)

    @classmethod
    def join(cls, earlier: Any, later: Any) -> Any:
        return (cls.choose(earlier[0], later[0]),)

    @classmethod
    def finish(cls, dtype: Dtype, totals: Any) -> Any:
        return dtype.type(cls.extreme(totals) or cls.choose.reduce(totals, None))  # which chooses a zero's sign

    @classmethod
    def extreme(cls, totals: Any) -> Any:
        """On a few elements, this takes a quarter of the time of a ufunc's `reduce`."""
        return totals.item(totals.argmin() if cls.choose is np.minimum else totals.argmax())


class Max(Min):
    numpy: Any = np.max
    choose: Any = np.maximum


class AnyTrue(Max):
    numpy = np.any

    @staticmethod
    def prepare(value: Any) -> Any:
        return bool(value)


class AllTrue(AnyTrue):
    numpy, choose = np.all, np.minimum


class ArgMin(Min):
    numpy = np.argmin

    @staticmethod
    def total_of(number: Any, rank: int) -> Any:
        return number, np.int64(rank)

    @classmethod
    def start(cls, example: Any) -> Any:
        return _limit(example, cls.choose is np.minimum), np.int64(_NOWHERE)

    @classmethod
    def join(cls, earlier: Any, later: Any) -> Any:
        best, rival = earlier[0], later[0]
        holds = best <= rival if cls.choose is np.minimum else best >= rival
        stays = (holds | (best != best)) & (earlier[1] != _NOWHERE)
        return primitive("select", stays, best, rival), primitive("select", stays, earlier[1], later[1])

    @classmethod
    def finish(cls, dtype: Dtype, totals: Any, ranks: Any) -> Any:  # type: ignore[override]
        best = cls.extreme(totals)
        rivals = ranks[totals == best if best == best else totals != totals]
        return rivals[rivals.argmin()]


class ArgMax(ArgMin):
    numpy, choose = np.argmax, np.maximum


def reduce_unordered(engine: Engine, reduction: type[Sum], source: Any, function: Callable[..., Any] | None) -> Any:
    if function is not None:
        return _reduce_space(engine, reduction, axes_of(source), function)
    data = as_data(source)
    if type(source) is int or (not data.ndim and data.dtype.hasobject):  # such as a generator or a set
        raise TypeError(f"{reduction.numpy.__name__} takes an array, or a space and a function, not {source!r:.80}")
    kinds = "biufc" if reduction in (Sum, AnyTrue, AllTrue) else "biuf"
    if data.dtype.kind not in kinds or data.dtype.char in "gG":
        with np.errstate(all="ignore"):  # objects, such as decimals, may need the caller's context
            return reduction.numpy(np.asarray(data))
    if is_small(data, _SMALL):
        return quiet().run(getattr(data, reduction.numpy.__name__))
    return _reduce_space(engine, reduction, *elements_of(data))


class Tiling(NamedTuple):
    """Each row of the space is cut into segments, and an iteration takes one lane of several segments.

    Adding up each segment apart keeps rounding errors about as small as NumPy's.
    """

    rows: tuple[int, ...]  # the extents that a row's number stands for
    columns: tuple[int, ...]  # likewise; all of them, where the last is too short to fill the lanes
    width: int  # values in a row
    lanes: Constant
    full_steps: int  # in a row, for which every lane has a value
    steps: int  # values in one lane of a segment
    across: int  # segments in a row
    segments: int
    share: int  # segments for one iteration


@lru_cache(maxsize=256)
def _tiling(axes: Axes, is_gpu: bool) -> tuple[tuple[int, int], Tiling]:
    """Also gives the space to launch."""
    extents = extents_of(axes)
    lanes, workers = (256, 1 << 16) if is_gpu else (32, 1 << 13)
    split = len(extents) - 1 if extents[-1] >= lanes else 0
    height, width = math.prod(extents[:split]), math.prod(extents[split:])
    # With two steps, an iteration's position never passes the ranks of its values, as `ir.Fail` requires.
    steps = max(min(math.isqrt(height * width // workers), ceiling(width, lanes)), 2 if split else 1)
    across = ceiling(width, steps * lanes)
    share = max(ceiling(height * across * lanes, workers), 1)
    rows, columns = extents[:split], extents[split:]
    tiling = Tiling(rows, columns, width, Constant(lanes), width // lanes, steps, across, height * across, share)
    return (ceiling(tiling.segments, share), lanes), tiling


def _reduce_space(engine: Engine, reduction: type[Sum], axes: Axes, function: Callable[..., Any]) -> Any:
    if not callable(function):
        raise TypeError(f"{reduction.numpy.__name__} takes a space and then a function, not {function!r:.80}")
    launch, tiling = _tiling(axes, engine.is_gpu)
    if not tiling.segments and reduction is not Sum:
        return reduction.numpy(())
    results = Results(engine, launch)
    sweep(engine, launch, axes, _reduce_lane, reduction, function, axes, tiling, results)
    if results.form is None:
        return reduction.numpy(())
    if (dtype := results.plain_dtype()) is not None:
        return quiet().run(reduction.finish, dtype, *map(np.asarray, results.columns))
    columns, size = list(map(np.asarray, results.columns)), 2 if issubclass(reduction, ArgMin) else 1
    totals = (reduction.finish(dtype, *columns[at * size :][:size]) for dtype, at in results.decisions())
    return quiet().run(_rebuilt, results.form, totals)


def _rebuilt(form: Form, totals: Iterator[Any]) -> Any:
    return (
        next(totals) if isinstance(form, Cell) else tuple.__new__(form.kind, [_rebuilt(x, totals) for x in form.parts])
    )


def _reduce_lane(reduction: Any, function: Any, axes: Any, tiling: Any, results: Any, block: int, lane: int) -> None:
    def numbers_at(row: int, column: int) -> Any:
        positions = unravel(row, tiling.rows) + unravel(column, tiling.columns)
        value = ranked(row * tiling.width + column, function, *point(axes, positions))
        return _terms(reduction, results, reduction.prepare(value))

    def with_step(row: int, totals: Any, step: int) -> Any:
        column = step * tiling.lanes + lane
        news = tuple(reduction.total_of(number, row * tiling.width + column) for number in numbers_at(row, column))
        return tuple(map(reduction.join, totals, news))

    def with_tested_step(row: int, totals: Any, step: int) -> Any:
        return with_step(row, totals, step) if step * tiling.lanes + lane < tiling.width else totals

    def with_segment(totals: Any, segment: int) -> Any:
        row, place = divmod(segment, tiling.across) if tiling.rows else (0, segment)
        subtotals, start, stop = nothing, place * tiling.steps, (place + 1) * tiling.steps
        if is_short:  # then a second copy of the function is cheaper than testing for the row's end at each step
            subtotals = _fold(partial(with_step, row), range(start, min(stop, tiling.full_steps)), subtotals)
            start = max(start, tiling.full_steps)
        subtotals = _fold(partial(with_tested_step, row), range(start, stop), subtotals)
        return tuple(map(reduction.join, totals, subtotals))

    examples, is_short = _probe(numbers_at, block, lane)
    nothing = tuple(map(reduction.start, examples))
    totals = _fold(with_segment, range(block * tiling.share, min((block + 1) * tiling.share, tiling.segments)), nothing)
    _store_totals(results, (block, lane), totals)


def _as_terms(c: Compiler, reduction: Static, results: Host, value: Val) -> Val:
    if isinstance(value, Tuple) and reduction.object is not Sum:
        name = reduction.object.numpy.__name__
        raise CompileError(f"{name} needs numbers, not tuples", "To compare tuples, use gpu.reduce() with min or max.")
    return Tuple(tuple(number for [number] in in_columns(c, results.source, *as_terms(c, value))))


_terms = Rule(_as_terms, "terms", unions=True)


@intrinsic
def _probe(c: Compiler, function: Val, *args: Val) -> Val:
    """What a call would give, for its types alone, and whether its code is short. None of the code is kept."""
    start = c.checkpoint()
    example: Val = Tuple(())
    with suppress(PathEnded):
        example = c.call(function, *args)
    if c.ordered:
        raise CompileError(
            "a reduction visits its points in an order of its own, which could change a total of several classes",
            "Start the total in the class that it ends with, such as np.int64(0) or np.float64(0).",
        )
    code = list(ir.walk(c.build.body[start.length :]))
    c.restore(start)
    return Tuple((example, boolean(len(code) <= _SHORT and not any(isinstance(each, ir.Loop) for each in code))))


def _numbers_in(totals: Any) -> list[Val]:
    return [number for total in totals.items for number in total.items]


@intrinsic
def _fold(c: Compiler, function: Val, items: Val, totals: Any) -> Val:
    """`functools.reduce`. Told that every number changes, the compiler goes through `function` only once."""
    with ExitStack() as stack:
        slots = [stack.enter_context(c.held(number)) for number in _numbers_in(totals)]

        def current() -> Val:
            numbers = (c.state[slot] for slot in slots)
            return Tuple(tuple(Tuple(tuple(islice(numbers, len(total.items)))) for total in totals.items))

        def step(item: Val) -> None:
            following = _numbers_in(c.call(function, current(), item))
            c.state.update(zip(slots, following, strict=True))

        iterate(c, items, step, slots)
        return current()


@intrinsic
def _store_totals(c: Compiler, results: Host, at: Val, totals: Val) -> None:
    store_numbers(c, results.source, at, _numbers_in(totals))


@intrinsic
def _limit(c: Compiler, example: Val, highest: Number) -> Val:
    if not isinstance(example, Number):
        raise CompileError("complex numbers have no order", "Compare their abs(), or their real parts.")
    type_ = example.bits.type
    limits = (-math.inf, math.inf) if type_.kind == "f" else (type_.low, type_.high)
    return Number(example.cls, ir.const(type_, limits[highest.bits is ir.TRUE]))
