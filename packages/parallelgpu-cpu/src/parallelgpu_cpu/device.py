"""The CPU as a device: it runs on the caller's arrays in place."""

from collections.abc import Sequence
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from parallelgpu import CapacityError
from parallelgpu.backend import DeviceInfo, Region
from parallelgpu.ir import Kernel

from . import jit
from .emitter import block_format, emit
from .planner import Planner
from .recorder import CpuRecorder, can_replay
from .scheduler import scheduler, thread_count
from .sorting import sort_in_place
from .target import Target, chosen_target
from .tile import Layout

_ALIGNMENT = 64
_REMEMBERED_SPACES = 256


def describe() -> DeviceInfo:
    target = chosen_target()
    name = f"{target.cpu or 'generic'} ({target.name}, {thread_count()} threads)"
    return DeviceInfo("cpu", name, is_gpu=False, open=partial(CpuDevice, target))


class CpuMemory:
    def __init__(self, size: int) -> None:
        try:
            room = np.empty(size + _ALIGNMENT, np.uint8)
        except (MemoryError, ValueError) as error:
            raise CapacityError(f"the host has no room for {size:,} bytes") from error
        self._bytes = room[-room.ctypes.data % _ALIGNMENT :][:size]
        self.address = self._bytes.ctypes.data

    def write(self, offset: int, host: NDArray[np.uint8]) -> None:
        self._bytes[offset : offset + host.size] = host

    def read(self, offset: int, host: NDArray[np.uint8]) -> None:
        host[:] = self._bytes[offset : offset + host.size]

    def free(self) -> None:
        self._bytes = np.empty(0, np.uint8)


class CpuProgram:
    """Compiles each layout when a space first needs it."""

    def __init__(self, kernel: Kernel, target: Target) -> None:
        self._target, self._planner = target, Planner(kernel, target)
        self._pack, self._record_length = block_format(kernel).pack, kernel.record_length()
        self._launch, self._rank = scheduler().launch, len(kernel.indices)
        self._libraries: dict[Layout, jit.Library] = {}
        self._entries: dict[tuple[int, ...], int] = {}

    def launch(
        self, extents: Sequence[int], scalars: Sequence[int | float], regions: Sequence[Region]
    ) -> Sequence[int] | None:
        entry = self._entries.get(space := tuple(extents)) or self._entry(space)
        spans: list[int] = []
        for memory, start, size in regions:
            spans += (start + memory.address if memory else start, size)  # type: ignore[attr-defined]
        record = self._launch(self._pack(entry, self._record_length, *space, *scalars, *spans))
        return record and memoryview(record).cast("Q").tolist()

    def prepare(self, extents: Sequence[int]) -> bool:
        known = len(self._libraries)
        self._heading(*extents)
        return len(self._libraries) > known

    def recorder(self) -> CpuRecorder | None:
        return CpuRecorder(self._heading, self._rank) if can_replay() else None

    def _heading(self, *space: int) -> tuple[int, int]:
        """The words of a block that come before the extents."""
        return self._entries.get(space) or self._entry(space), self._record_length

    def source(self, extents: Sequence[int]) -> str:
        """The LLVM text that runs a space."""
        return emit(self._planner.plan(self._planner.choose(extents)), self._target)

    def _entry(self, space: tuple[int, ...]) -> int:
        layout = self._planner.choose(space)
        if layout not in self._libraries:
            machine_code = jit.compiler(self._target).machine_code(self.source(space))
            # Of two threads that compile at once, both must run the copy that is kept.
            self._libraries.setdefault(layout, jit.link(machine_code, scheduler().services, ["kernel"]))
        if len(self._entries) >= _REMEMBERED_SPACES:
            self._entries.clear()
        entry: int = self._libraries[layout]["kernel"]
        self._entries[space] = entry
        return entry


class CpuDevice:
    shares_host_memory = True

    def __init__(self, target: Target) -> None:
        self.target = target
        scheduler()  # which also warms LLVM

    def compile(self, kernel: Kernel) -> CpuProgram:
        return CpuProgram(kernel, self.target)

    def allocate(self, size: int) -> CpuMemory:
        return CpuMemory(size)

    def sort(self, array: NDArray[Any]) -> None:
        sort_in_place(array, scheduler().threads)

    def close(self) -> None:
        """The threads belong to the process, and each program frees its own code."""
