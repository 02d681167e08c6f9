"""The few calls that `CDevice` needs from a vendor's driver. Any thread may make them."""

import os
from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager
from typing import Any, NamedTuple, Protocol, TypeAlias

import numpy as np
from numpy.typing import NDArray

from ...errors import NoDeviceError
from ...ir import Kernel
from .dialect import Dialect
from .emitter import Source
from .grid import Grid, Limits


class Window(NamedTuple):
    """Host memory for a kernel to use in place."""

    address: int  # aligned, and so perhaps before the storage
    start: int  # of the storage, from `address`
    size: int
    written: bool


Pointer: TypeAlias = Any  # what `Driver.reserve` gave, a Window, or None for a storage of no bytes
Run: TypeAlias = Callable[[Grid, bytes], None]


class Function(Protocol):
    largest_group: int

    def bind(self, pointers: Sequence[Pointer]) -> AbstractContextManager[Run]:
        """Gives `run(grid, numbers)`, which queues a launch. Leaving waits, and brings windows up to date."""


class Driver(Protocol):
    """Works through what one thread asks of it in order."""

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
        self._name = name
        self._owner: int | None = None

    @property
    def forked(self) -> bool:
        return self._owner not in (None, os.getpid())

    def enter(self) -> None:
        if self.forked:
            raise NoDeviceError(
                f"{self._name} cannot be used in a process that was forked after {self._name} had started. "
                'Start workers with multiprocessing.get_context("spawn").'
            )
        self._owner = os.getpid()
