"""Runs the front end on a body and a space, and keeps what later calls need of it."""

from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any, NamedTuple, cast

import numpy as np

from .. import ir
from ..backend import deep_stack
from ..data.arrays import Place
from ..data.lessons import Lessons, Recompile
from ..data.registry import Registry
from ..data.storages import Backing, Storages
from ..errors import CompileError
from ..frontend.compiler import Compiler, Naming
from ..frontend.failures import Site
from ..frontend.flow import PathEnded
from ..frontend.numbers import integer
from ..frontend.overlay import affordable_room
from ..frontend.ranges import Range
from ..frontend.sources import Binder, Sources
from ..frontend.values import Generator, Val
from ..lanes import Divergence, factor_lanes
from ..spaces import Axes
from .settings import Settings


class Bindings(NamedTuple):
    """What one call gives a trace."""

    values: Sequence[Any]  # for the kernel's parameters
    places: Sequence[Place]  # for its storages
    commits: Sequence[Callable[..., Any]]


def commit_all(*commits: Callable[[], Any]) -> None:
    """One that raises must not cost the others their results."""
    pending = iter(commits)
    try:
        for commit in pending:
            commit()
    except BaseException:
        commit_all(*pending)
        raise


@dataclass(frozen=True)
class Trace:
    """Holds none of the data that the body captured."""

    kernel: ir.Kernel
    extents: list[ir.Param]
    backings: list[Backing]  # for the kernel's storages
    sites: list[Site]
    binder: Binder
    values: list[str]  # the binder's variables for the parts of Bindings
    places: list[str]
    commits: list[str]
    prints: bool  # then the first of the commits is `Storages.flush`


def trace(
    body: Any,
    axes: Axes,
    registry: Registry,
    options: Settings,
    owner: object,
    namings: dict[Any, Naming] | None = None,
) -> tuple[Trace, Bindings]:
    lessons: dict[object, object] = {}
    while True:
        c = Compiler(Sources(body, axes), registry.capture, options.float_type)
        c.scratch_bytes, c.owner, c.namings = options.scratch_bytes, owner, namings
        if namings:
            namings.clear()
        c.service(Lessons).update(lessons)
        c.room_bytes = cast(int, lessons.get(affordable_room, options.scratch_bytes))
        try:
            with deep_stack(), np.errstate(all="ignore"):
                return _trace_once(c, options)
        except Recompile:
            lessons = c.service(Lessons)
        except CompileError as error:
            error.location = error.location or c.location
            if (lessons := c.service(Lessons)).take_fallback(error):
                continue
            raise error.with_traceback(None) from None
        finally:
            c.close()


def _trace_once(c: Compiler, options: Settings) -> tuple[Trace, Bindings]:
    sources = c.sources
    indices = [ir.Value(ir.I64) for _ in range(sources.pin(sources.read("len({})", sources.SPACE)))]
    extents, arguments = zip(*(_axis(c, axis, index) for axis, index in enumerate(indices)), strict=True)

    def rank() -> ir.Value:
        position = indices[0]
        for index, extent in zip(indices[1:], extents[1:], strict=True):
            position = c.build.op("add", c.build.op("mul", position, extent), index)
        return c.build.cast(position, ir.U64)

    c.rank = rank
    with suppress(PathEnded):
        if isinstance(c.call_outermost(c.capture(sources.BODY), *arguments), Generator):
            raise CompileError("a loop body cannot be a generator", "Use gpu.collect() to gather results.")
    while c.finishers:
        c.finishers.pop(0)()
    if (room := affordable_room(c)) < c.room_bytes:
        c.service(Lessons)[affordable_room] = room
        raise Recompile

    backings, flush = c.service(Storages).backings, c.service(Storages).flush
    name = getattr(sources[sources.BODY], "__qualname__", type(sources[sources.BODY]).__name__)
    params, storages = list(sources.params), list(backings)
    kernel = ir.Kernel(name, indices, params, storages, c.build.body, options.fast_math, ordered=c.ordered)
    if c.lanes:
        kernel = _with_lanes(c, kernel)
    written = kernel.written()
    commits = dict.fromkeys(each.commit for storage, each in backings.items() if each.commit and storage in written)
    parts = sources.params.values(), [each.source for each in backings.values()], [*filter(None, [flush]), *commits]
    values, places, calls = ([source.variable for source in part] for part in parts)
    sources.keep_constants()
    traced = Trace(
        kernel, list(extents), list(backings.values()), c.sites, sources.binder, values, places, calls, bool(flush)
    )
    return traced, Bindings(*([sources[source] for source in part] for part in parts))


def _with_lanes(c: Compiler, kernel: ir.Kernel) -> ir.Kernel:
    """Completes the kernel of a group loop. Refuses a barrier that not all lanes reach."""
    kernel = replace(kernel, lanes=c.lanes)
    copier = ir.Rewriter()
    copier.values = dict(c.pinned)
    copier.body(kernel.body)
    kernel = factor_lanes(replace(kernel, body=copier.build.body))
    Divergence(kernel)
    return kernel


def _axis(c: Compiler, axis: int, index: ir.Value) -> tuple[ir.Param, Val]:
    """An axis's extent, and the body's argument for it."""
    sources = c.sources
    source = sources.read("{}[{}]", sources.SPACE, axis)
    if isinstance(sources[source], range):
        argument = cast(Range, c.capture(source)).item(c, index)
        source = sources.read("len({})", source)
    else:
        sources.require("type({}) is {}", source, int)
        argument = integer(index)
    return cast(ir.Param, sources.param(ir.I64, source)), argument
