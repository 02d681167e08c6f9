"""The memory that a buffer shares with its views."""

import sys
import weakref
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from ..backend import Memory
from ..data.arrays import Layout, Place
from ..errors import CapacityError, GpuError
from ..runtime.engine import Engine


class Lease:
    """Frees its memory when dropped. A launch holds one, so closing a buffer cannot pull memory from under it."""

    def __init__(self, memory: Memory) -> None:
        self.memory = memory
        weakref.finalize(self, memory.free).atexit = False

    def place(self, layout: Layout, offset: int, read_only: bool) -> Place:
        return Place(layout, offset, read_only, self.memory, self)

    def write(self, offset: int, host: NDArray[np.uint8]) -> None:
        self.memory.write(offset, host)

    def read(self, offset: int, host: NDArray[np.uint8]) -> None:
        self.memory.read(offset, host)


class Home(NamedTuple):
    """The host's bytes, which take a lease's place once `resident` has written them back."""

    content: NDArray[np.uint8]
    origin: int  # the offset, in the block, of the first of them
    arrays: list[NDArray[Any]]  # which own them

    def place(self, layout: Layout, offset: int, read_only: bool) -> Place:
        return Place(layout, self.content.ctypes.data + offset - self.origin, read_only)

    def write(self, offset: int, host: NDArray[np.uint8]) -> None:
        self.content[offset - self.origin :][: host.size] = host

    def read(self, offset: int, host: NDArray[np.uint8]) -> None:
        host[:] = self.content[offset - self.origin :][: host.size]


class Block:
    def __init__(self, engine: Engine, size: int) -> None:
        if size > sys.maxsize:
            raise CapacityError(f"no device has room for {size:,} bytes")
        self.engine, self.size = engine, size
        self.backing: Lease | Home | None = Lease(engine.device.allocate(max(size, 1)))
        engine.blocks.add(self)

    def opened(self) -> Lease | Home:
        if (backing := self.backing) is None:
            raise GpuError("this buffer is closed, or its Gpu is")
        return backing

    def close(self) -> None:
        self.backing = None
