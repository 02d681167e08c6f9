"""Keeps freed device memory for the next loop, since a driver's allocations are slow and may stall the device."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import TypeVar

import numpy as np
from numpy.typing import NDArray

from ...errors import CapacityError
from .driver import Driver, Pointer

Result = TypeVar("Result")
_MOST_IDLE = 64  # allocations
_IDLE_SHARE = 4  # at most a quarter of the device lies idle, as other libraries use it too


def _rounded(size: int) -> int:
    """Sizes that are close share a class, at a cost of up to an eighth."""
    step = min(max(1 << size.bit_length() >> 4, 512), 2 << 20)
    return size + -size % step


@dataclass(eq=False)
class Allocation:
    pool: "Pool"
    pointer: Pointer
    size: int

    @property
    def address(self) -> int | None:
        return self.pointer if isinstance(self.pointer, int) else None

    def write(self, offset: int, host: NDArray[np.uint8]) -> None:
        if host.size:
            self.pool.driver.write(self.pointer, offset, host)

    def read(self, offset: int, host: NDArray[np.uint8]) -> None:
        if host.size:
            self.pool.driver.read(self.pointer, offset, host)

    def free(self) -> None:
        self.pool.keep(self)


class Pool:
    """Has no lock, as a finalizer can free memory at any point: whoever pops an allocation owns it."""

    def __init__(self, driver: Driver) -> None:
        self.driver = driver
        self._room = driver.limits.memory // _IDLE_SHARE
        self._idle: dict[Allocation, bool] = {}  # oldest first

    def take(self, size: int) -> Allocation:
        rounded = _rounded(size)
        for each in reversed(self._idle.copy()):
            if each.size == rounded and self._idle.pop(each, False):
                return each
        try:
            return Allocation(self, self.making_room(lambda: self.driver.reserve(rounded)), rounded)
        except CapacityError as error:
            raise CapacityError(
                f"The device has no room for {size:,} more bytes ({error}). "
                "Close buffers that are no longer needed, or loop over the data in slices."
            ) from None

    def making_room(self, attempt: Callable[[], Result]) -> Result:
        """Tries again without the idle memory if the device is full."""
        try:
            return attempt()
        except CapacityError:
            self._shrink(0)
            return attempt()

    def keep(self, allocation: Allocation) -> None:
        if allocation.size > self._room:
            self.driver.release(allocation.pointer)
        else:
            self._idle[allocation] = True
            self._shrink(self._room)

    def close(self) -> None:
        self._room = 0
        self._shrink(0)

    def _shrink(self, room: int) -> None:
        kept = 0
        for count, each in enumerate(reversed(self._idle.copy())):
            kept += each.size
            if (kept > room or count >= _MOST_IDLE) and self._idle.pop(each, False):
                self.driver.release(each.pointer)
