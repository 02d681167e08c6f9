"""The few calls that `CDevice` needs from a vendor's driver. Any thread may make them."""

import os
from collections.abc import Callable, Mapping, Sequence
from contextlib import AbstractContextManager
from functools import lru_cache
from typing import Any, NamedTuple, Protocol, TypeAlias

import numpy as np
from numpy.typing import NDArray

from ...errors import NoDeviceError
from ...ir import Kernel
from .dialect import Dialect
from .emitter import Source
from .grid import Grid, Limits


class Window(NamedTuple):
    """Host memory for a kernel to use in place. The windows of one launch are either equal or apart."""

    address: int  # aligned, and so perhaps before its storages
    size: int
    written: bool


@lru_cache(maxsize=64)
def windows_for(spans: tuple[Window, ...], alignment: int) -> Mapping[Window, Window]:
    """The window that holds each span of a storage."""
    groups: list[tuple[Window, list[Window]]] = []
    for span in sorted(spans):
        start, end = span.address - span.address % alignment, span.address + span.size
        window, members = Window(start, end - start, span.written), [span]
        if groups and start < (last := groups[-1][0]).address + last.size:
            first = last.address - last.address % 8  # so that each member is aligned in a copy too
            window = Window(first, max(end, last.address + last.size) - first, last.written or span.written)
            members += groups.pop()[1]
        groups.append((window, members))
    return {span: window for window, members in groups for span in members}


Pointer: TypeAlias = Any  # what `Driver.reserve` gave, a Window, or None for a storage of no bytes
Run: TypeAlias = Callable[[Grid, bytes], None]


class Function(Protocol):
    largest_group: int

    def bind(self, pointers: Sequence[Pointer]) -> AbstractContextManager[Run]:
        """Gives `run(grid, numbers)`, which queues a launch. Leaving waits, and brings windows up to date.

        `run` raises CapacityError, with nothing queued, if the device has no room for its threads' own memory.
        """


class Driver(Protocol):
    """Works through what one thread asks of it in order.

    If its pointers are addresses, `dlpack_devices` may list the DLPack (device type, number) pairs that it reaches.
    """

    dialect: Dialect
    limits: Limits
    shares_host_memory: bool

    def build(self, kernel: Kernel, source: Source) -> Function: ...

    def reserve(self, size: int) -> Pointer:
        """Raises CapacityError if the device is full."""

    def release(self, pointer: Pointer) -> None: ...

    def write(self, pointer: Pointer, offset: int, host: NDArray[np.uint8]) -> None: ...

    def read(self, pointer: Pointer, offset: int, host: NDArray[np.uint8]) -> None: ...

    def wait(self) -> None: ...


class DriverGuard:
    """Keeps a forked child away from a driver that its parent started, whose threads it lacks."""

    def __init__(self, name: str) -> None:
        self.advice = (
            f"{name} cannot be used in a process that was forked after {name} had started. "
            'Start workers with multiprocessing.get_context("spawn").'
        )
        self._owner: int | None = None

    @property
    def forked(self) -> bool:
        return self._owner not in (None, os.getpid())

    def enter(self) -> None:
        if self.forked:
            raise NoDeviceError(self.advice)
        self._owner = os.getpid()
