"""Memory, builds and launches through CUDA's driver API."""

import ctypes
import struct
import weakref
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import partial

import numpy as np
from cuda.bindings import driver as cuda
from numpy.typing import NDArray

from parallelgpu.backend.c_family import Grid, Limits, Run, Source
from parallelgpu.ir import Kernel

from .api import GUARD, Context, attribute, call
from .compiler import compile_cubin
from .dialect import CUDA
from .transfers import STREAM, Transfers, wait

_LaunchOptions = ctypes.c_void_p * 5


class CudaDriver:
    dialect = CUDA
    shares_host_memory = False

    def __init__(self, device: cuda.CUdevice, architecture: int) -> None:
        self._architecture, self._context, self._transfers = architecture, Context(device), Transfers()
        self.dlpack_devices = [(kind, int(device)) for kind in (2, 13)]  # kDLCUDA and kDLCUDAManaged
        memory, units = call(cuda.cuDeviceTotalMem, device), attribute(device, "MULTIPROCESSOR_COUNT")
        self.limits = Limits(
            memory=memory,
            scratch=memory // 16,
            argument_bytes=4096,
            units=units,
            threads=units * attribute(device, "MAX_THREADS_PER_MULTIPROCESSOR"),
            smallest_group=128,
            largest_group=256,
            widest_group=attribute(device, "MAX_THREADS_PER_BLOCK"),
            group_bytes=attribute(device, "MAX_SHARED_MEMORY_PER_BLOCK"),
            row_groups=attribute(device, "MAX_GRID_DIM_Y"),
        )

    def build(self, kernel: Kernel, source: Source) -> "CudaFunction":
        GUARD.enter()  # NVRTC calls the driver too, for its cache
        cubin = compile_cubin(source.text, self._architecture, kernel.fast_math)
        return CudaFunction(self._context, cubin, source.entry)

    def reserve(self, size: int) -> int:
        with self._context:
            return int(call(cuda.cuMemAlloc, size))

    def release(self, pointer: int) -> None:
        self._context.dispose(cuda.cuMemFree, pointer)

    def write(self, pointer: int, offset: int, host: NDArray[np.uint8]) -> None:
        with self._context:
            self._transfers.upload(pointer + offset, host)

    def read(self, pointer: int, offset: int, host: NDArray[np.uint8]) -> None:
        with self._context:
            self._transfers.download(pointer + offset, host)

    def wait(self) -> None:
        with self._context:
            wait()


class CudaFunction:
    def __init__(self, context: Context, cubin: bytes, entry: str) -> None:
        self._context = context
        with context:
            module = call(cuda.cuModuleLoadData, cubin)
            weakref.finalize(self, context.dispose, cuda.cuModuleUnload, module).atexit = False
            self._handle = call(cuda.cuModuleGetFunction, module, entry.encode())
            most_threads = cuda.CUfunction_attribute.CU_FUNC_ATTRIBUTE_MAX_THREADS_PER_BLOCK
            self.largest_group = int(call(cuda.cuFuncGetAttribute, most_threads, self._handle))

    @contextmanager
    def bind(self, pointers: Sequence[int | None]) -> Iterator[Run]:
        with self._context:
            try:
                yield partial(self._run, struct.pack(f"{len(pointers)}Q", *(each or 0 for each in pointers)))
            finally:
                wait()

    def _run(self, pointers: bytes, grid: Grid, numbers: bytes) -> None:
        packed = bytearray(pointers + numbers)
        start, size = ctypes.c_char.from_buffer(packed), ctypes.c_size_t(len(packed))
        options = _LaunchOptions(
            cuda.CU_LAUNCH_PARAM_BUFFER_POINTER_AS_INT,
            ctypes.addressof(start),
            cuda.CU_LAUNCH_PARAM_BUFFER_SIZE_AS_INT,
            ctypes.addressof(size),
            cuda.CU_LAUNCH_PARAM_END_AS_INT,
        )
        shape = (*grid.groups, 1, *grid.group, 1)
        call(cuda.cuLaunchKernel, self._handle, *shape, 0, STREAM, 0, ctypes.addressof(options))
