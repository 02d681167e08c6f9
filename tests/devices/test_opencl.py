"""What is particular to OpenCL."""

import ctypes
import itertools
import os
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

from parallelgpu import CapacityError, CompileError, ir

cl = pytest.importorskip("pyopencl")
discovery = pytest.importorskip("parallelgpu_opencl.discovery")
intel = pytest.importorskip("parallelgpu_opencl.intel")
DEBIAN_POCL = Path("/etc/OpenCL/vendors/pocl.icd")


@pytest.fixture(autouse=True)
def _only_on_opencl(backend):
    if backend != "opencl":
        pytest.skip("needs --backend=OpenCL")


class Altered:
    """A real device that answers some questions differently."""

    def __init__(self, real, **answers):
        vars(self).update(answers, real=real)

    def __getattr__(self, name):
        return getattr(self.real, name)


def listed_with(vendors):
    code = "import parallelgpu_opencl as p; print(p.OpenClBackend().devices())"
    env = os.environ | {"OCL_ICD_VENDORS": str(vendors)}
    return subprocess.run([sys.executable, "-c", code], env=env, capture_output=True, text=True, check=False)


def test_no_platform(tmp_path):
    assert "NoDeviceError: No OpenCL platform was found" in listed_with(tmp_path).stderr


@pytest.mark.skipif(not any(Path("/usr/lib").glob("*/libpocl.so.2.10.*")), reason="needs Debian 12's PoCL 3.1")
def test_a_real_opencl_3_device_without_generic_pointers_is_refused():
    assert "lacks generic address-space support" in listed_with(DEBIAN_POCL).stdout


@pytest.mark.parametrize(
    ("answers", "problem"),
    [
        ({"version": "OpenCL 1.2 Apple"}, "generic address-space"),
        ({"version": "OpenCL 3.0 CUDA", "generic_address_space_support": False}, "generic address-space"),
        ({"version": "OpenCL 2.1 AMD", "generic_address_space_support": None}, None),
        ({"extensions": "cl_khr_int64_base_atomics"}, "cl_khr_int64_extended_atomics"),
        ({"atomic_fence_capabilities": 0b10011}, "fences"),
        ({"atomic_memory_capabilities": 0b10001}, "atomics and fences"),
        ({"compiler_available": False}, "compiler"),
    ],
)
def test_what_a_device_must_have(device, monkeypatch, answers, problem):
    real = device.driver.device
    platform = Altered(real.platform, get_devices=lambda: [Altered(real, **answers)])
    monkeypatch.setattr(cl, "get_platforms", lambda: [platform])
    (found,) = discovery.find_devices()
    assert (problem in found.problem and not found.open) if problem else (found.open and not found.problem)


def test_gpus_come_first_and_a_broken_platform_hides_nothing(device, monkeypatch):
    real = device.driver.device
    both = [Altered(real, name=name, type=getattr(cl.device_type, name)) for name in ("CPU", "GPU")]
    broken = Altered(real.platform, name="broken", get_devices=lambda: cl.Buffer(device.driver.context, 0, 0))
    monkeypatch.setattr(cl, "get_platforms", lambda: [broken, Altered(real.platform, get_devices=lambda: both)])
    found = [(each.name, each.is_gpu, bool(each.problem)) for each in discovery.find_devices()]
    assert found == [("GPU", True, False), ("broken", False, True), ("CPU", False, False)]


def test_missing_doubles(device, sketch, monkeypatch):
    monkeypatch.setattr(cl.Device, "extensions", "")
    single, double = sketch(), sketch()
    single.put(np.zeros(1, np.float32), 0, ir.const(ir.F32, 1))
    double.put(np.zeros(1), 0, ir.const(ir.F64, 1))
    assert single.run(1) is None
    with pytest.raises(CompileError, match='python_float="float32"'):
        double.run(1)


def test_inexact_floats_need_fast_math(device, sketch, monkeypatch):
    monkeypatch.setattr(cl.Device, "single_fp_config", 0)
    k = sketch()
    k.put(np.zeros(1, np.float32), 0, ir.const(ir.F32, 1))
    with pytest.raises(CompileError, match="fast_math=True"):
        k.run(1)
    assert k.run(1, fast_math=True) is None


def test_a_failed_build_gives_the_log(device, sketch, monkeypatch):
    monkeypatch.setattr(device.driver, "dialect", replace(device.driver.dialect, prelude="#error spoilt\n"))
    with pytest.raises(CompileError, match=r"(?s)OpenCL compiler.*spoilt.*another back end"):
        sketch().program()


def test_no_two_buffers_of_a_launch_share_host_memory(gpu, monkeypatch):
    driver, spans = gpu._engine.device.driver, []
    if not driver.shares_host_memory:
        pytest.skip("the device works on copies")
    make, whole = driver.buffer, np.arange(4000, dtype=np.int16)
    first, second, out = whole[:1001], whole[1:1002], whole[1002:2003]

    def buffer(flags, size, host=None):
        spans.append((ctypes.addressof(host), size))
        return make(flags, size, host)

    monkeypatch.setattr(driver, "buffer", buffer)

    @gpu.parallel_for(len(out))
    def _(i):
        out[i] = first[i] + second[i]

    assert out.tolist() == list(range(1, 2002, 2)) and whole[2003] == 2003
    assert spans and all(start + size <= after for (start, size), (after, _) in itertools.pairwise(sorted(spans)))


def test_each_thread_launches_with_its_own_arguments(gpu, monkeypatch):
    enqueue, buffers = cl.enqueue_nd_range_kernel, [gpu.allocate(1, int) for _ in range(4)]

    def fill(number):
        out = buffers[number]
        gpu.parallel_for(1, lambda i: out.__setitem__(i, number))

    fill(0)
    monkeypatch.setattr(cl, "enqueue_nd_range_kernel", lambda *args: time.sleep(0.02) or enqueue(*args))
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(fill, range(4)))
    assert [each[0] for each in buffers] == [0, 1, 2, 3]


def test_intel_walks_sparse_rows_without_vectors(gpu, monkeypatch):
    starts, x, out, kernels = np.array([0, 1, 4]), np.arange(4.0), np.zeros(2), []
    device, columns = gpu._engine.device, np.arange(4)[::-1]
    monkeypatch.setattr(
        device, "compile", lambda kernel: kernels.append(kernel) or type(device).compile(device, kernel)
    )

    def sparse(i):
        out[i] = sum(x[columns[k]] for k in range(starts[i], starts[i + 1]))

    def dense(i):
        out[i] += sum(x[k] * columns[k] for k in range(len(x)))

    gpu.parallel_for(2, sparse), gpu.parallel_for(2, dense)
    assert out.tolist() == [7, 7]
    assert ["vec_len_hint" in intel.precaution(kernel) for kernel in kernels] == [True, False]


def test_intel_is_told_to_pass_over_slow_operations(gpu):
    if not gpu._engine.device.driver.dialect.expect:
        pytest.skip("only Intel's CPU runtime needs telling")
    x, out = np.arange(-50.0, 50.0), np.zeros(100)

    def guarded(i):
        if x[i] > 0:
            out[i] = np.sqrt(x[i])

    def repeated(i):
        while out[i] > 2:
            out[i] = np.sqrt(out[i])

    assert ["__builtin_expect" in str(gpu.explain(100, body)) for body in (guarded, repeated)] == [True, False]
    gpu.parallel_for(100, guarded)
    assert out.tolist() == np.sqrt(np.maximum(x, 0)).tolist()


def test_all_kernels_have_one_name(sketch, monkeypatch):
    """pyopencl never frees what it generates for a name."""
    kernel, names, sketches = cl.Kernel, set(), [sketch(ir.I32), sketch(ir.I64)]
    monkeypatch.setattr(cl, "Kernel", lambda program, name: names.add(name) or kernel(program, name))
    assert len({each.program().source((1,), ()) for each in sketches}) == 2
    assert len(names) == 1


def test_an_array_too_large_for_the_device(device):
    with pytest.raises(CapacityError, match="bytes in one array"):
        device.allocate(1 << 50)


@pytest.mark.parametrize("copy", ["", "1"])
def test_a_cpu_works_in_place_unless_told_to_copy(sketch, monkeypatch, copy):
    monkeypatch.setenv("PARALLELGPU_OPENCL_COPY", copy)
    found = next(each for each in discovery.find_devices() if each.open)
    k, whole = sketch(on=found.open()), np.zeros(12, np.uint8)
    k.put(whole[1:11], k.i, k.cast(k.op("add", k.i, 1), ir.U8))
    k.run(10)
    assert whole.tolist() == [*range(11), 0]
    assert k.device.shares_host_memory == (not copy) or (found.is_gpu and not copy)
