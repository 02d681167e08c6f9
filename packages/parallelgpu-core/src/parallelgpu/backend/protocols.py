"""What a back end provides. Core plans transfers, rolls back failed loops and words their errors."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple, Protocol

import numpy as np
from numpy.typing import NDArray

from ..ir import Kernel


class Memory(Protocol):
    """One allocation on a device. Offsets count bytes, `host` is contiguous, and calls return when done.

    If it has an integer `address`, buffers lend it to other libraries: as memory in the first of the device's
    `address_spaces`, or else as the host's.
    """

    def write(self, offset: int, host: NDArray[np.uint8]) -> None: ...

    def read(self, offset: int, host: NDArray[np.uint8]) -> None: ...

    def free(self) -> None:
        """Called once, from any thread, perhaps after the device has closed."""


class Region(NamedTuple):
    """Where a storage lies for one launch."""

    memory: Memory | None  # None for the host's own memory, which only a device that shares it is given
    start: int  # of the storage's byte 0: an address, or an offset in `memory`, negative if that holds only a part
    size: int  # bytes in the storage, perhaps 0; in the host's memory, all of them may be read


class Program(Protocol):
    """It may also have `recorder()`, as the module `shortcuts` describes, and `source(extents, scalars)`, which gives
    the generated code for an explanation.

    One that leaves some compiling until it sees a call should have `prepare(extents, scalars)`, which does that and
    tells whether there was any. Profiles then count it as compiling.
    """

    def launch(
        self, extents: Sequence[int], scalars: Sequence[int | float], regions: Sequence[Region]
    ) -> Sequence[int] | None:
        """Runs the kernel at every point, waits, and gives the failure record of lowest rank, if any.

        Each extent is at least 1, and their product is below 2**63. `scalars` are Python numbers for the
        kernel's `params`, and `regions` stand for its `storages`. Several threads may call this at once.
        """


class Device(Protocol):
    """One that shares the host's memory may also have `sort(array)`, which core then prefers to its own radix sort.

    That sorts a contiguous NumPy array of real numbers in place, along its last axis, with NaNs last. It may
    have `copy(bytes)`, which gives a copy of a contiguous array of bytes sooner than NumPy does.

    One with `runs_groups = True` is given kernels that have lanes: see `fold_lanes`. For any other, core makes each
    group an ordinary iteration.

    One with `has_narrow_atomics = True` is given every kind of `Atomic` on 8- and 16-bit integers too.

    One that can use other libraries' arrays in place has `address_spaces`: for each DLPack (device type, number)
    that its kernels reach, a `Memory` whose offsets are that device's addresses.
    """

    shares_host_memory: bool  # whether kernels can run on the caller's arrays in place

    def compile(self, kernel: Kernel) -> Program: ...

    def allocate(self, size: int) -> Memory:
        """At least one byte, aligned for every type, with unspecified contents. Raises CapacityError if full."""

    def close(self) -> None: ...


@dataclass(frozen=True)
class DeviceInfo:
    """A device that a back end found. It has either a way to open it, or a problem."""

    backend: str
    name: str
    is_gpu: bool
    problem: str | None = None  # why it cannot be used, and what would help
    open: Callable[[], Device] | None = field(default=None, repr=False, compare=False)


class Backend(Protocol):
    name: str  # lower case
    priority: int  # "auto" tries the highest first: CUDA is 300, OpenCL 200 and the CPU 100

    def devices(self) -> Sequence[DeviceInfo]:
        """Loads the driver and lists its devices. Raises NoDeviceError, with advice, if it cannot look."""
