"""Times a call, and tells plugins, profiles and the log of it."""

import logging
import math
import os
import warnings
from collections.abc import Iterator, Sequence
from functools import partial
from pathlib import Path
from time import perf_counter
from types import CodeType
from typing import Any

import pluggy

from ..backend import Program, Region
from ..backend.code_cache import builds
from ..backend.events import Compiled, Launched, Origin
from .transfers import Traffic

log = logging.getLogger("parallelgpu")
_LIBRARY = f"{Path(__file__).parents[1]}{os.sep}"


def origin_of(body: Any) -> Origin:
    codes = list(_codes(body))
    if code := next((code for code in codes if not code.co_filename.startswith(_LIBRARY)), codes[0] if codes else None):
        return Origin(code.co_qualname, code.co_filename, code.co_firstlineno)
    return Origin(type(body).__qualname__, "", 0)


def _codes(function: Any) -> Iterator[CodeType]:
    if isinstance(function, partial):
        for each in (function.func, *filter(callable, function.args)):
            yield from _codes(each)
    elif isinstance(code := getattr(function, "__code__", None) or getattr(function.__call__, "__code__", 0), CodeType):
        yield code


class Observers:
    """Those of one Gpu."""

    def __init__(self, manager: pluggy.PluginManager) -> None:
        self._hooks = manager.hook
        self.of_launches: list[Any] = [self._hooks] if self._hooks.parallelgpu_launched.get_hookimpls() else []

    def tell(self, event: Compiled | Launched) -> None:
        """A plugin that raises is reported. It changes nothing about the call."""
        if isinstance(event, Compiled):
            log.info("%s %s in %.1f ms", "compiled" if event.built else "loaded", event.origin, event.seconds * 1e3)
        else:
            log.debug("ran %s: %d iterations in %.3f ms", event.origin, event.iterations, event.run_seconds * 1e3)
        name = "parallelgpu_compiled" if isinstance(event, Compiled) else "parallelgpu_launched"
        for observer in dict.fromkeys([*self.of_launches, self._hooks]):
            try:
                getattr(observer, name)(event=event)
            except Exception as error:
                warnings.warn(f"a plugin's {name} raised {error!r}", RuntimeWarning, stacklevel=2)


class Stopwatch:
    """Follows one call. During the launch it stands in for the program."""

    def __init__(self) -> None:
        self._started, self._builds = perf_counter(), builds.count
        self._running = 0.0

    def elapsed(self) -> float:
        return perf_counter() - self._started

    def compiled(self, body: Any) -> Compiled:
        seconds, self._started = self.elapsed(), perf_counter()
        return Compiled(origin_of(body), seconds, builds.count > self._builds)

    def watching(self, program: Program) -> Program:
        self._program = program
        return self

    def launch(
        self, extents: Sequence[int], scalars: Sequence[int | float], regions: Sequence[Region]
    ) -> Sequence[int] | None:
        start = perf_counter()
        try:
            return self._program.launch(extents, scalars, regions)
        finally:
            self._running += perf_counter() - start

    def launched(self, body: Any, extents: Sequence[int], traffic: Traffic, failed: bool) -> Launched:
        times = self._running, self.elapsed() - self._running
        moved = traffic.uploaded, traffic.downloaded, traffic.saved
        return Launched(origin_of(body), math.prod(extents), *times, *moved, failed)
