"""Times the CUDA back end beside hand-written CUDA and numba-cuda: whole calls on host arrays, and kernels alone.

The hand-written kernels are those of workloads/handwritten.cl, respelled. Neither peer checks bounds.
"""

import argparse
import ctypes
import functools
import importlib.util
import inspect
import math
import re
from pathlib import Path
from types import FunctionType

import numpy as np
from cuda.bindings import driver as cuda
from cuda.bindings import nvrtc
from harness import OURS, race, report
from workloads import WORKLOADS

import parallelgpu
from parallelgpu_cuda.api import attribute, call
from parallelgpu_cuda.compiler import architecture_for
from parallelgpu_cuda.transfers import STREAM, wait

KERNELS = Path(__file__).with_name("workloads").joinpath("handwritten.cl").read_text()
AS_CUDA = """\
#define get_global_id(axis) (axis ? blockIdx.y * blockDim.y + threadIdx.y : blockIdx.x * blockDim.x + threadIdx.x)
#define clamp(x, low, high) ((x) < (low) ? (low) : (x) > (high) ? (high) : (x))
typedef unsigned uint;
"""


def launch_shape(space):
    """Blocks and their threads, each as (x, y)."""
    columns, rows, *_ = *space[::-1], 1
    width, height = (256, 1) if len(space) == 1 else (32, 8)
    return (-(-columns // width), -(-rows // height)), (width, height)


def with_parallelgpu(work, space, arrays, gpu):
    def run(*data):
        gpu.parallel_for(space, lambda *at: work.item(*at, *data))

    buffers = [gpu.upload(each) if np.ndim(each) else each for each in arrays]
    return functools.partial(run, *arrays), functools.partial(run, *buffers)


def handwritten_function(name, space):
    """One kernel and the helpers, built with NVRTC's defaults."""
    guard = " || ".join(f"get_global_id({axis}) >= {extent}" for axis, extent in enumerate(space[::-1]))
    parts = re.split(r"\n\n+", KERNELS.replace("global T *restrict", "T *__restrict__"))
    [kernel] = [part for part in parts if f"kernel void {name}(" in part]
    helpers = [re.sub(r"^(?=\w)", "__device__ ", part, count=1) for part in parts if "kernel void" not in part]
    kernel = kernel.replace("kernel void", 'extern "C" __global__ void').replace(") {", f") {{ if ({guard}) return;", 1)
    device = call(cuda.cuDeviceGet, 0)
    target = architecture_for(*(attribute(device, f"COMPUTE_CAPABILITY_{part}") for part in ("MAJOR", "MINOR")))
    program = nvrtc.nvrtcCreateProgram("\n".join([AS_CUDA, *helpers, kernel]).encode(), b"peer.cu", 0, [], [])[1]
    call(nvrtc.nvrtcCompileProgram, program, 1, [b"--gpu-architecture=sm_%d" % target])
    cubin = bytearray(nvrtc.nvrtcGetCUBINSize(program)[1])
    nvrtc.nvrtcGetCUBIN(program, cubin)
    return call(cuda.cuModuleGetFunction, call(cuda.cuModuleLoadData, bytes(cubin)), name.encode())


def by_hand(work, space, arrays):
    """A whole call copies the inputs up and the output down, through memory that was allocated beforehand."""
    function, (blocks, threads) = handwritten_function(work.item.__name__, space), launch_shape(space)
    places, values = [], []
    for each in arrays:
        if np.ndim(each):
            places.append((each, int(call(cuda.cuMemAlloc, each.nbytes))))
            values += [np.uint64(places[-1][1]), *map(np.int32, each.shape)]
        else:
            values.append(np.int32(each) if isinstance(each, int) else each)
    layout = np.dtype([("", value.dtype) for value in values], align=True)
    packed, last = np.array(tuple(values), layout), layout.fields[layout.names[-1]]
    size = ctypes.c_size_t(last[1] + last[0].itemsize)

    def kernel():
        options = (ctypes.c_void_p * 5)(1, packed.ctypes.data, 2, ctypes.addressof(size), 0)  # CU_LAUNCH_PARAM_*
        call(cuda.cuLaunchKernel, function, *blocks, 1, *threads, 1, 0, STREAM, 0, ctypes.addressof(options))
        wait()

    def upload(places):
        for array, pointer in places:
            call(cuda.cuMemcpyHtoDAsync, pointer, array.ctypes.data, array.nbytes, STREAM)

    def whole():
        upload(places[1:])
        kernel()
        call(cuda.cuMemcpyDtoHAsync, arrays[0].ctypes.data, places[0][1], arrays[0].nbytes, STREAM)
        wait()

    upload(places)
    return whole, kernel


def device_function(function):
    """With `math` for `np`, as numba-cuda has no ufuncs on scalars. Its `math` keeps float32."""
    from numba import cuda as numba_cuda

    used = {name: function.__globals__.get(name) for name in function.__code__.co_names}
    helpers = {name: device_function(each) for name, each in used.items() if inspect.isfunction(each)}
    return numba_cuda.jit(device=True)(FunctionType(function.__code__, function.__globals__ | helpers | {"np": math}))


def numba_kernel(work, space):
    from numba import cuda as numba_cuda

    names = list(inspect.signature(work.item).parameters)
    indices, data = names[: len(space)], ", ".join(names[len(space) :])
    inside = " and ".join(f"{index} < {extent}" for index, extent in zip(indices, space, strict=True))
    lines = [f"def run({data}):", f"{', '.join(indices[::-1])} = cuda.grid({len(space)})"]
    scope = {"cuda": numba_cuda, "item": device_function(work.item)}
    exec("\n ".join([*lines, f"if {inside}: item({', '.join(names)})"]), scope)
    return scope["run"]


def with_numba(work, space, arrays):
    """A whole call passes host arrays, which Numba copies both ways."""
    from numba import cuda as numba_cuda

    kernel = numba_cuda.jit(numba_kernel(work, space))[launch_shape(space)]

    def run(*data):
        kernel(*data)
        numba_cuda.synchronize()

    resident = [numba_cuda.to_device(each) if np.ndim(each) else each for each in arrays]
    return functools.partial(run, *arrays), functools.partial(run, *resident)


def measure(work, gpu, rounds, has_numba):
    space, arrays = work.data()
    pairs = {OURS: with_parallelgpu(work, space, arrays, gpu), "CUDA C": by_hand(work, space, arrays)}
    if has_numba:
        try:
            pairs["numba-cuda"] = with_numba(work, space, arrays)
            pairs["numba-cuda"][1]()
        except Exception as error:
            print(f"numba-cuda cannot run {work.item.__name__}: {error!r:.300}")
            pairs.pop("numba-cuda", None)
    results = []
    for whole, _ in pairs.values():
        arrays[0][...] = 0
        whole()
        results.append(arrays[0].astype(float))
    for name, result in zip(pairs, results, strict=True):  # the peers fuse, so a few chaotic points may differ
        if np.isclose(result, results[0], 1e-3, 1e-4 * np.abs(results[0]).max()).mean() < 0.97:
            raise SystemExit(f"{name} and {OURS} disagree on {work.item.__name__}")
    return [race({name: pair[which] for name, pair in pairs.items()}, rounds) for which in (0, 1)]


def main():
    known = [name for name in WORKLOADS if f"kernel void {name}(" in KERNELS]
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", default=known, help=f"any of {', '.join(known)}")
    parser.add_argument("--rounds", type=int, default=7)
    options = parser.parse_args()
    with parallelgpu.Gpu(backend="cuda") as gpu:
        call(cuda.cuCtxPushCurrent, call(cuda.cuDevicePrimaryCtxRetain, call(cuda.cuDeviceGet, 0)))
        has_numba = importlib.util.find_spec("numba_cuda") and "simulated" not in gpu.device_name
        times = {name: measure(WORKLOADS[name], gpu, options.rounds, has_numba) for name in options.names}
    for which, title in enumerate(("Whole calls on host arrays", "A launch on data that is on the device")):
        report(f"{title}: {gpu.device_name}", {name: each[which] for name, each in times.items()}, worst_first=True)


if __name__ == "__main__":
    main()
