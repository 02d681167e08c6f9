"""The CPU as a device: it runs on the caller's arrays in place."""

import math
from collections.abc import Callable, Hashable, Sequence
from functools import partial
from time import perf_counter
from typing import Any

import numpy as np
from numpy.typing import NDArray

from parallelgpu import CapacityError
from parallelgpu.backend import DeviceInfo, Region, deep_stack
from parallelgpu.ir import Kernel

from . import jit
from .emitter import block_format
from .guesses import Scalars
from .making import Call, Maker
from .occupancy import SYMBOL, Waiting, measured_waiting
from .planner import MOST_LANES
from .recorder import CpuRecorder, can_replay
from .scheduler import scheduler, thread_count
from .sorting import sort_in_place
from .target import Target, chosen_target

_ALIGNMENT = 64
_TRIAL, _WORTH_COMPILING = 1 / 16, 0.3  # of a launch; and its length in seconds
_LEAST_TRIAL = 64  # iterations for each thread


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
    """Compiles each of the planner's choices when a call first needs it."""

    def __init__(self, kernel: Kernel, target: Target) -> None:
        self._kernel, self._maker = kernel, Maker(kernel, target, scheduler().threads)
        self._planner = self._maker.planner
        self._pack, self._record_length = block_format(kernel).pack, kernel.record_length()
        self._launch, rank = scheduler().launch, len(kernel.indices)
        self.deciding = [*range(rank), *(rank + at for at in self._planner.telling)]  # among a launch's arguments
        self._libraries: dict[bytes, jit.Library] = {}  # by machine code
        self._entries: dict[Hashable, int] = {}
        self._on_trial: dict[Hashable, Callable[[], Waiting | None]] = {}

    def launch(
        self, extents: Sequence[int], scalars: Sequence[int | float], regions: Sequence[Region]
    ) -> Sequence[int] | None:
        spans: list[int] = []
        for memory, start, size in regions:
            spans += (start + memory.address if memory else start, size)  # type: ignore[attr-defined]
        entry, arguments = self._entry(extents, scalars), (*scalars, *spans)
        if not (self._on_trial and self._can_split(extents, scalars)):
            return self._run(entry, 0, *extents, *arguments)

        # A program may make just one call, so the start of it is the trial.
        origin, began = math.ceil(extents[0] * _TRIAL / MOST_LANES) * MOST_LANES, perf_counter()
        early = self._run(entry, 0, origin, *extents[1:], *arguments)
        if early and early[0] < origin * math.prod(extents[1:]):
            return early
        if (perf_counter() - began) * extents[0] / origin > _WORTH_COMPILING:
            entry = self._entry(extents, scalars)
        return min(filter(None, (early, self._run(entry, origin, *extents, *arguments))), default=None)

    def prepare(self, extents: Sequence[int], scalars: Sequence[int | float]) -> bool:
        known = len(self._libraries)
        self._entry(extents, scalars)
        return len(self._libraries) > known

    def recorder(self) -> CpuRecorder | None:
        return CpuRecorder() if can_replay() else None

    def source(self, extents: Sequence[int], scalars: Sequence[int | float]) -> str:
        """The LLVM text that runs a call."""
        return self._maker.module(self._planner.choose(extents, scalars)).text

    def heading(self, *key: int) -> tuple[int, int, int]:
        """The words of a block that come before the extents, from the `deciding` arguments."""
        rank = len(self._kernel.indices)
        telling = dict(zip(self._planner.telling, key[rank:], strict=True))
        scalars = list(map(telling.get, range(len(self._kernel.params))))
        return self._entry(key[:rank], scalars), self._record_length, 0

    def _can_split(self, extents: Sequence[int], scalars: Scalars) -> bool:
        is_large = extents[0] >= 4 * MOST_LANES and math.prod(extents) * _TRIAL >= _LEAST_TRIAL * scheduler().threads
        return is_large and self._planner.kind_of(extents, scalars) in self._on_trial

    def _run(self, entry: int, *words: int | float) -> list[int] | None:
        record = self._launch(self._pack(entry, self._record_length, *words))
        return memoryview(record).cast("Q").tolist() if record else None

    def _entry(self, extents: Sequence[int], scalars: Scalars) -> int:
        kind = self._planner.kind_of(extents, scalars)
        if kind not in self._entries:
            self._compile(kind, Call(extents, scalars))
        elif (measure := self._on_trial.get(kind)) and (waiting := measure()):
            self._compile(kind, Call(extents, scalars, waiting))
        return self._entries[kind]

    def _compile(self, kind: Hashable, call: Call) -> None:
        """A choice that rests on a guess at how long lanes wait is made once more, when that has been measured."""
        with deep_stack():
            code, uneven_tile = self._maker.code(call)
        if code not in self._libraries:
            # Of two threads that compile at once, both must run the copy that is kept.
            self._libraries.setdefault(code, jit.link(code, scheduler().services, ["kernel", SYMBOL]))
        library = self._libraries[code]
        self._entries[kind] = library["kernel"]
        if call.waiting:
            self._on_trial.pop(kind, None)
        elif uneven_tile:
            self._on_trial[kind] = partial(measured_waiting, library[SYMBOL], uneven_tile)


class CpuDevice:
    shares_host_memory = runs_groups = has_narrow_atomics = True

    def __init__(self, target: Target) -> None:
        self.target = target
        self.copy = scheduler().copy  # starting the scheduler also warms LLVM

    def compile(self, kernel: Kernel) -> CpuProgram:
        return CpuProgram(kernel, self.target)

    def allocate(self, size: int) -> CpuMemory:
        return CpuMemory(size)

    def sort(self, array: NDArray[Any]) -> None:
        sort_in_place(array, scheduler().threads)

    def close(self) -> None:
        """The threads belong to the process, and each program frees its own code."""
