"""Memory, builds and launches through pyopencl."""

import ctypes
import mmap
import os
import platform
import threading
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from functools import cache, partial
from types import TracebackType
from typing import Any, cast

import numpy as np
import pyopencl as cl
from numpy.typing import NDArray

from parallelgpu import CapacityError, CompileError, GpuError, ir
from parallelgpu.backend import cached_code
from parallelgpu.backend.c_family import DriverGuard, Grid, Limits, Pointer, Run, Source, Window

from . import intel
from .dialect import OPENCL

GUARD = DriverGuard("OpenCL")
_FULL = (cl.status_code.MEM_OBJECT_ALLOCATION_FAILURE, cl.status_code.OUT_OF_HOST_MEMORY)
_Anywhere = ctypes.c_char * (1 << 62)  # one type for windows of every size, as making a ctypes type is slow
_KERNEL_NAME = "loop"  # of them all: for each name, pyopencl keeps generated code for ever, in memory and on disk
_PROBE = """
static void copy(int *to, const int *from) { *to = *from; }
kernel void probe(global int *out) { int seven = 7; copy(out, &seven); copy(out + 1, out); }
"""


def major_version(device: cl.Device) -> int:
    """Of the device itself, whose OpenCL C version may understate it."""
    return int(device.version.split()[1].partition(".")[0])


def is_cpu(device: cl.Device) -> bool:
    return bool(device.type & cl.device_type.CPU)


def _is_unified(device: cl.Device) -> bool:
    try:
        return is_cpu(device) or bool(device.host_unified_memory)
    except cl.Error:  # the question is deprecated since OpenCL 2.0
        return False


class _Calls:
    """Surrounds calls to the driver, and turns its errors into the library's."""

    def __enter__(self) -> None:
        GUARD.enter()

    def __exit__(self, kind: object, error: BaseException | None, traceback: TracebackType | None) -> None:
        if not isinstance(error, cl.Error):
            return
        if error.code in _FULL:
            raise CapacityError(f"OpenCL is out of memory: {error}") from error
        raise GpuError(f"OpenCL failed: {error}. Update the driver, or choose another back end.") from error


_calls = _Calls()


def _build(context: cl.Context, text: str, options: list[str]) -> cl._cl._Program:
    """pyopencl's own `Program` would warn of every line in a good build's log, and keep a cache without bounds."""
    (device,) = context.devices
    flags = " ".join(["-cl-std=CL2.0" if major_version(device) == 2 else "-cl-std=CL3.0", "-w", *options])
    built: list[cl._cl._Program] = []

    def from_source() -> bytes:
        built.append(_finish(cl._cl._Program(context, text), device, flags))
        return cast(list[bytes], built[0].get_info(cl.program_info.BINARIES))[0]

    identity = device.platform.name, device.platform.version, device.name, device.version, device.driver_version
    host = platform.node() if is_cpu(device) else ""  # virtual processors of one name differ in their instructions
    binary = cached_code([*identity, host, flags, text], from_source)
    if not built:
        try:
            return _finish(cl._cl._Program(context, [device], [binary]), device, flags)
        except (cl.Error, CompileError):  # a driver may refuse its own binaries
            from_source()
    return built[0]


def _finish(program: cl._cl._Program, device: cl.Device, flags: str) -> cl._cl._Program:
    try:
        program._build(options=flags.encode(), devices=[device])
    except cl.Error as error:
        if error.code != cl.status_code.BUILD_PROGRAM_FAILURE:
            raise
        log = str(program.get_build_info(device, cl.program_build_info.LOG)).strip()
        advice = "Update the driver, or choose another back end. If neither helps, please report this."
        raise CompileError(f"the OpenCL compiler of {device.name.strip()} failed:\n{log}", advice) from None
    return program


@cache
def _context(device: cl.Device) -> cl.Context:
    """One for the whole process, on which a kernel with generic pointers has really run."""
    context = cl.Context([device])
    queue, found = cl.CommandQueue(context), np.zeros(2, np.int32)
    out = cl.Buffer(context, cl.mem_flags.COPY_HOST_PTR, hostbuf=found)
    probe = cl.Kernel(_build(context, _PROBE, []), "probe")
    probe.set_arg(0, out)
    cl.enqueue_nd_range_kernel(queue, probe, (1,), None).wait()
    cl.enqueue_copy(queue, found, out)
    if found.tolist() != [7, 7]:
        raise GpuError("A kernel that uses the generic address space gave a wrong result. Update the driver.")
    return context


def _limits(device: cl.Device) -> Limits:
    units, cpu = device.max_compute_units, is_cpu(device)
    return Limits(
        memory=device.global_mem_size,
        scratch=min(units << 24, device.global_mem_size // 8, device.max_mem_alloc_size // 2),
        argument_bytes=device.max_parameter_size,
        units=units,
        threads=units * (512 if cpu else 2048),
        smallest_group=32 if cpu else 64,
        largest_group=min(4096 if cpu else 256, *device.max_work_item_sizes[:2]),
        widest_group=min(device.max_work_group_size, *device.max_work_item_sizes[:2]),
        group_bytes=device.local_mem_size,
        row_groups=1 << 30,
        # Only a CPU is sure to use aligned memory in place. A copy written back whole would spoil the neighbours.
        window_alignment=min(device.mem_base_addr_align // 8, mmap.PAGESIZE) if cpu else 1,
    )


class OpenClDriver:
    def __init__(self, device: cl.Device) -> None:
        self.device = device
        with _calls:
            self.shares_host_memory = _is_unified(device) and os.getenv("PARALLELGPU_OPENCL_COPY") != "1"
            uneven_groups = major_version(device) == 2 or device.non_uniform_work_group_support
            self.dialect = replace(OPENCL, overhangs=not uneven_groups, wide_offsets=is_cpu(device))
            if is_cpu(device) and device.platform.name == "Portable Computing Language":
                # PoCL 7.1 miscompiles some kernels with barriers or local memory: it forwards stores over barriers.
                self.dialect = replace(self.dialect, barrier="")
            self._is_intel_cpu = is_cpu(device) and "cl_intel_vec_len_hint" in device.extensions.split()
            if self._is_intel_cpu:
                self.dialect = replace(self.dialect, expect="__builtin_expect({0}, {1})", keeps_order=intel.KEEPS_ORDER)
            takes_a_width = major_version(device) > 2 and "cl_intel_required_subgroup_size" in device.extensions.split()
            self._lanes = device.native_vector_width_float if takes_a_width else 0
            self.limits = _limits(device)
            self.context = _context(device)
            self.queue = cl.CommandQueue(self.context)
            self._largest_buffer = device.max_mem_alloc_size

    def build(self, kernel: ir.Kernel, source: Source) -> "OpenClFunction":
        text, entry = source.text.replace(source.entry, _KERNEL_NAME), self.dialect.entry
        with _calls:
            if self._is_intel_cpu:
                text = text.replace(entry, f"{entry} {intel.precaution(kernel) or intel.widening(kernel, self._lanes)}")
            program = _build(self.context, text, _options(self.device, kernel))
            return OpenClFunction(self, cl.Kernel(program, _KERNEL_NAME))

    def buffer(self, flags: int, size: int, host: Any = None) -> cl.Buffer:
        if size > self._largest_buffer:
            raise CapacityError(f"this OpenCL device allows {self._largest_buffer:,} bytes in one array, not {size:,}")
        return cl.Buffer(self.context, flags, size, host)

    def reserve(self, size: int) -> cl.Buffer:
        with _calls:
            buffer = self.buffer(cl.mem_flags.READ_WRITE, size)
            # Drivers allocate at the first use, which would be too late to make room.
            cl.enqueue_migrate_mem_objects(self.queue, [buffer], cl.mem_migration_flags.CONTENT_UNDEFINED).wait()
            return buffer

    def release(self, pointer: cl.Buffer) -> None:
        if not GUARD.forked:
            pointer.release()

    def write(self, pointer: cl.Buffer, offset: int, host: NDArray[np.uint8]) -> None:
        with _calls:
            cl.enqueue_copy(self.queue, pointer, host, dst_offset=offset)

    def read(self, pointer: cl.Buffer, offset: int, host: NDArray[np.uint8]) -> None:
        with _calls:
            cl.enqueue_copy(self.queue, host, pointer, src_offset=offset)

    def wait(self) -> None:
        with _calls:
            self.queue.finish()


def _options(device: cl.Device, kernel: ir.Kernel) -> list[str]:
    """Raises CompileError if the device cannot do the kernel's arithmetic."""
    types = {value.type for each in ir.walk(kernel.body) for value in (each, *each.args) if isinstance(value, ir.Value)}
    types |= {param.type for param in kernel.params}
    name, single = device.name.strip(), device.single_fp_config
    if ir.F64 in types and "cl_khr_fp64" not in device.extensions.split():
        advice = 'Pass python_float="float32", and use float32 arrays. gpu.explain() shows the lines with doubles.'
        raise CompileError(f"the loop computes with float64, which {name} lacks", advice)
    if kernel.fast_math:
        return ["-DFAST_MATH", "-cl-unsafe-math-optimizations"]
    rounds = single & cl.device_fp_config.CORRECTLY_ROUNDED_DIVIDE_SQRT
    # A CPU's own instructions round correctly, whether or not its runtime says so.
    if ir.F32 in types and not (single & cl.device_fp_config.DENORM and (rounds or is_cpu(device))):
        advice = "Pass fast_math=True to accept its approximations."
        raise CompileError(f"{name} lacks exact float32 arithmetic (subnormals, division and square roots)", advice)
    return ["-cl-fp32-correctly-rounded-divide-sqrt"] if rounds else []


def _refresh(queue: cl.CommandQueue, buffer: Pointer, window: Window) -> cl.Event:
    """Only mapping promises that host memory is up to date, as the device may have worked on a copy."""
    map_buffer: Any = cl.enqueue_map_buffer  # whose stub omits the event that it gives
    mapped, _ = map_buffer(queue, buffer, cl.map_flags.READ, 0, window.size, np.uint8, is_blocking=False)
    unmapped: cl.Event = mapped.base.release(queue)
    return unmapped


class OpenClFunction:
    def __init__(self, driver: OpenClDriver, kernel: Any) -> None:
        self._driver, self._kernel = driver, kernel
        self._lock = threading.Lock()  # a kernel holds one set of arguments
        self.largest_group: int = kernel.get_work_group_info(cl.kernel_work_group_info.WORK_GROUP_SIZE, driver.device)

    @contextmanager
    def bind(self, pointers: Sequence[Pointer]) -> Iterator[Run]:
        queue = self._driver.queue
        events: list[cl.Event] = []
        with _calls:
            # OpenCL leaves it undefined what two buffers on the same host memory do.
            in_place = {each: self._in_place(each) for each in {x for x in pointers if isinstance(x, Window)}}
            buffers = [in_place[each] if isinstance(each, Window) else each for each in pointers]
            try:
                yield partial(self._run, buffers, events)
                events += [_refresh(queue, buffer, window) for window, buffer in in_place.items() if window.written]
                cl.wait_for_events(events)  # unlike `finish`, this reports a launch that failed
            except BaseException:
                queue.finish()
                raise

    def _in_place(self, window: Window) -> cl.Buffer:
        access = cl.mem_flags.READ_WRITE if window.written else cl.mem_flags.READ_ONLY
        host = _Anywhere.from_address(window.address)
        return self._driver.buffer(access | cl.mem_flags.USE_HOST_PTR, window.size, host)

    def _run(self, buffers: list[cl.Buffer | None], events: list[cl.Event], grid: Grid, numbers: bytes) -> None:
        (columns, rows), (width, height) = grid.threads, grid.group
        if self._driver.dialect.overhangs:
            columns, rows = grid.groups[0] * width, grid.groups[1] * height
        group = (min(width, columns), min(height, rows))
        with _calls, self._lock:
            for place, argument in enumerate(buffers):
                self._kernel.set_arg(place, argument)
            self._kernel._set_arg_buf(len(buffers), numbers)  # `set_arg` takes 20 us to rule out the other kinds
            events.append(cl.enqueue_nd_range_kernel(self._driver.queue, self._kernel, (columns, rows), group))
