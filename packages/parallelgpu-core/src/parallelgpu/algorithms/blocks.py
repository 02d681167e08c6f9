"""The memory that a buffer shares with its views."""

import sys
import weakref
from functools import lru_cache
from typing import Any, NamedTuple, NoReturn

import numpy as np
from numpy.typing import NDArray

from ..backend import Memory
from ..data.arrays import Layout, Place
from ..errors import CapacityError, GpuError
from ..runtime.engine import Engine

_MOST_PLACES = 64  # of one block's views


class View:
    """A buffer's part of a block. It is quick to hash, and does not keep the block alive."""

    def __init__(self, layout: Layout, offset: int, read_only: bool) -> None:
        self.layout, self.start, self.read_only = layout, offset - layout.before, read_only


class Lease:
    """Frees its memory when dropped. A launch holds one, so closing a buffer cannot pull memory from under it."""

    def __init__(self, memory: Memory) -> None:
        self.memory = memory
        weakref.finalize(self, memory.free).atexit = False

    def place(self, view: View) -> Place:
        return Place(view.layout, view.start, view.read_only, self.memory, self)

    def write(self, offset: int, host: NDArray[np.uint8]) -> None:
        self.memory.write(offset, host)

    def read(self, offset: int, host: NDArray[np.uint8]) -> None:
        self.memory.read(offset, host)


class Home(NamedTuple):
    """The host's bytes, which take a lease's place once `resident` has written them back."""

    content: NDArray[np.uint8]
    origin: int  # the offset, in the block, of the first of them
    arrays: list[NDArray[Any]]  # which own them

    def place(self, view: View) -> Place:
        return Place(view.layout, self.content.ctypes.data + view.start - self.origin, view.read_only, None, self)

    def write(self, offset: int, host: NDArray[np.uint8]) -> None:
        self.content[offset - self.origin :][: host.size] = host

    def read(self, offset: int, host: NDArray[np.uint8]) -> None:
        host[:] = self.content[offset - self.origin :][: host.size]


class Block:
    def __init__(self, engine: Engine, size: int) -> None:
        if size > sys.maxsize:
            raise CapacityError(f"no device has room for {size:,} bytes")
        self.engine, self.size = engine, size
        self.move_to(Lease(engine.device.allocate(max(size, 1))))
        engine.blocks.add(self)

    def move_to(self, backing: Lease | Home | None) -> None:
        self.backing = backing
        self.place = lru_cache(_MOST_PLACES)(backing.place) if backing else _refuse  # a shortcut then runs no Python

    def opened(self) -> Lease | Home:
        return self.backing or _refuse()

    def close(self) -> None:
        self.move_to(None)


def _refuse(*_: object) -> NoReturn:
    raise GpuError("this buffer is closed, or its Gpu is")
