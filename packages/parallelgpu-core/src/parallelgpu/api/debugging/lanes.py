"""Runs the lanes of a group one at a time, from barrier to barrier, each on a thread of its own."""

import inspect
import sys
import threading
from collections.abc import Callable, Sequence
from queue import SimpleQueue
from types import FrameType
from typing import Any

import numpy as np
from numpy.typing import DTypeLike, NDArray

from ...algorithms.groups import Group
from ...errors import Location
from ...lanes.divergence import divergent_barrier
from .ledger import Actor
from .watcher import Watcher


class _Stopped(BaseException):
    """Unwinds a lane whose group has failed."""


class PlainLane(Group):
    def __init__(self, group: Any, lane: Any, size: Any, watcher: Watcher) -> None:
        super().__init__(group, lane, size)
        self._watcher = watcher
        self._orders: SimpleQueue[Sequence[Any] | None] = SimpleQueue()
        self._reports: SimpleQueue[tuple[Location | None, Any]] = SimpleQueue()  # where it stopped, and with what
        self._thread: threading.Thread | None = None

    def shared(self, shape: int | tuple[int, ...], dtype: DTypeLike = float) -> NDArray[Any]:
        return self._watcher.watch(self._gather(np.zeros(shape, dtype))[0], "shared")  # type: ignore[no-any-return]

    def _gather(self, value: Any) -> Sequence[Any]:
        self._reports.put((_location(inspect.currentframe()), value))
        if (values := self._orders.get()) is None:
            raise _Stopped
        return values

    def advance(self, body: Callable[[Group], Any], values: Sequence[Any]) -> tuple[Location | None, Any]:
        """Runs it to its next barrier, or to its end, where it has no location."""
        if self._thread:
            self._orders.put(values)
        else:
            self._thread = threading.Thread(target=self._run, args=(body, sys.gettrace()), daemon=True)
            self._thread.start()
        location, value = self._reports.get()
        if value is not None and not location:
            raise value
        return location, value

    def stop(self) -> None:
        self._orders.put(None)

    def _run(self, body: Callable[[Group], Any], debugger: Any) -> None:
        sys.settrace(debugger)
        try:
            with np.errstate(all="ignore"):
                body(self)
            self._reports.put((None, None))
        except BaseException as error:
            self._reports.put((None, error))


def _location(frame: FrameType | None) -> Location | None:
    if frame is None or frame.f_code is PlainLane._run.__code__:
        return None
    caller = _location(frame.f_back)
    if str(frame.f_globals.get("__name__")).startswith("parallelgpu."):
        return caller
    return Location(frame.f_code.co_filename, frame.f_lineno, frame.f_code.co_name, caller)


def run_group(
    lanes: list[PlainLane], body: Callable[[Group], Any], iteration: int, begin: Callable[[Actor], Any]
) -> None:
    values: Sequence[Any] = ()
    barriers = 0
    try:
        while True:
            stops = []
            for lane in lanes:
                begin(Actor(f"lane {lane.lane} of group {lane.group}", iteration, barriers))
                stops.append(lane.advance(body, values))
            locations, values = zip(*stops, strict=True)
            if not any(locations):
                return
            if len(set(locations)) > 1:
                raise divergent_barrier(next(filter(None, locations)))
            barriers += 1
    finally:
        for lane in lanes:
            lane.stop()
