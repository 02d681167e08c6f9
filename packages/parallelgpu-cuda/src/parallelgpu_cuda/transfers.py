"""Copies between the host and a device. The device's context must be current."""

import ctypes
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import cycle

import numpy as np
from cuda.bindings import driver as cuda
from numpy.typing import NDArray

from parallelgpu import CapacityError

from .api import call

# Each thread's own stream, which is ordered with the legacy stream that CuPy and PyTorch use by default.
STREAM = cuda.CUstream(cuda.CU_STREAM_PER_THREAD)
CHUNK = 4 << 20  # bytes


def wait() -> None:
    call(cuda.cuStreamSynchronize, STREAM)


class _Stage:
    """Pinned memory, and an event that marks the end of its last copy."""

    def __init__(self, address: int) -> None:
        self.address = address
        self.event = call(cuda.cuEventCreate, cuda.CUevent_flags.CU_EVENT_DISABLE_TIMING)


class Transfers:
    """A large copy alternates between two stages, so that the host works on one while the device moves the other."""

    def __init__(self) -> None:
        self._stages: list[_Stage] = []
        self._lock = threading.Lock()

    def upload(self, target: int, host: NDArray[np.uint8]) -> None:
        source = host.ctypes.data
        with self._chunks(host.size) as chunks:
            if not chunks:
                call(cuda.cuMemcpyHtoDAsync, target, source, host.size, STREAM)
            for stage, start, size in chunks:
                call(cuda.cuEventSynchronize, stage.event)
                ctypes.memmove(stage.address, source + start, size)
                call(cuda.cuMemcpyHtoDAsync, target + start, stage.address, size, STREAM)
                call(cuda.cuEventRecord, stage.event, STREAM)

    def download(self, source: int, host: NDArray[np.uint8]) -> None:
        def request(stage: _Stage, start: int, size: int) -> None:
            call(cuda.cuMemcpyDtoHAsync, stage.address, source + start, size, STREAM)
            call(cuda.cuEventRecord, stage.event, STREAM)

        target = host.ctypes.data
        with self._chunks(host.size) as chunks:
            if not chunks:
                call(cuda.cuMemcpyDtoHAsync, target, source, host.size, STREAM)
                return
            request(*chunks[0])
            for following, (stage, start, size) in enumerate(chunks, 1):
                if following < len(chunks):
                    request(*chunks[following])
                call(cuda.cuEventSynchronize, stage.event)
                ctypes.memmove(target + start, stage.address, size)

    @contextmanager
    def _chunks(self, size: int) -> Iterator[list[tuple[_Stage, int, int]]]:
        """(stage, start, size) for each part of a copy, or nothing if it should go directly. Leaving waits."""
        staged = size > CHUNK and self._lock.acquire(blocking=False)
        try:
            stages = cycle(self._pinned() if staged else ())
            starts = range(0, size, CHUNK)
            yield [(stage, start, min(CHUNK, size - start)) for stage, start in zip(stages, starts, strict=False)]
        finally:
            try:
                wait()
            finally:
                if staged:
                    self._lock.release()

    def _pinned(self) -> list[_Stage]:
        if not self._stages:
            try:
                address = int(call(cuda.cuMemHostAlloc, 2 * CHUNK, 0))
            except CapacityError:
                return []
            self._stages = [_Stage(address), _Stage(address + CHUNK)]
        return self._stages
