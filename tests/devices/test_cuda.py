"""What is particular to CUDA. Faults are staged in the stand-in driver, so most of this needs --backend=CudaSim."""

import ctypes
import gc
import os
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import numpy as np
import pytest

from parallelgpu import CapacityError, CompileError, Gpu, GpuError, NoDeviceError

cuda = pytest.importorskip("cuda.bindings.driver")
parallelgpu_cuda = pytest.importorskip("parallelgpu_cuda")


@pytest.fixture(autouse=True)
def _only_on_cuda(backend):
    if backend != "cuda":
        pytest.skip("needs --backend=Cuda or CudaSim")


@pytest.fixture
def sim(pytestconfig):
    """Reads one of the stand-in's variables, or sets it until the test ends."""
    if pytestconfig.getoption("--backend").lower() != "cudasim":
        pytest.skip("needs --backend=CudaSim")
    library, saved = ctypes.CDLL("libcuda.so.1"), []

    def variable(name, value=None):
        cell = ctypes.c_long.in_dll(library, f"cudasim_{name}")
        if value is not None:
            saved.append((cell, cell.value))
            cell.value = value
        return cell.value

    gc.collect()
    yield variable
    for cell, value in reversed(saved):
        cell.value = value


def devices():
    return parallelgpu_cuda.CudaBackend().devices()


def count_up(k):
    out = np.zeros(100, np.int32)
    k.put(out, k.i, k.i)
    k.run(100)
    return out.tolist() == list(range(100))


@pytest.mark.parametrize("size", [1, 4 << 20, (4 << 20) + 1, 13_000_001])
def test_copies_of_every_size_arrive_whole(device, size):
    sent, received = np.random.default_rng(0).integers(0, 256, size, np.uint8), np.zeros(size, np.uint8)
    memory = device.allocate(size + 3)
    memory.write(3, sent)
    memory.read(3, received)
    memory.free()
    assert np.array_equal(sent, received)


def test_large_copies_go_through_pinned_memory(device, sim):
    before, memory = sim("pinned_bytes_copied"), device.allocate(10**7)
    memory.write(0, np.zeros(10**7, np.uint8))
    memory.read(0, np.zeros(10**7, np.uint8))
    memory.free()
    assert sim("pinned_bytes_copied") - before == 2 * 10**7


def test_threads_do_not_share_the_pinned_memory(device, monkeypatch):
    def there_and_back(number, size=100_000):
        sent, received = np.full(size, number, np.uint8), np.zeros(size, np.uint8)
        memory = device.allocate(len(sent))
        memory.write(0, sent)
        memory.read(0, received)
        memory.free()
        return np.array_equal(sent, received)

    assert there_and_back(1, 10**7)  # which makes the stages at their full size
    monkeypatch.setattr("parallelgpu_cuda.transfers.CHUNK", 4096)
    with ThreadPoolExecutor(4) as pool:
        assert all(pool.map(there_and_back, range(40)))


def test_the_callers_context_is_left_as_it_was(sketch):
    before = int(cuda.cuCtxGetCurrent()[1])
    assert count_up(sketch())
    assert int(cuda.cuCtxGetCurrent()[1]) == before


def test_each_device_works_and_leaks_nothing(sketch, sim):
    before = sim("allocated"), sim("modules"), sim("complaints")
    opened = [each.open() for each in devices()]
    assert [count_up(sketch(on=each)) for each in opened] == [True, True]
    for each in opened:
        each.close()
    gc.collect()
    assert (sim("allocated"), sim("modules"), sim("complaints")) == before


def test_the_stand_in_refuses_a_copy_out_of_bounds(device, sim):
    memory = device.allocate(512)
    with pytest.raises(GpuError, match="cuMemcpyHtoDAsync gave CUDA_ERROR_INVALID_VALUE"):
        memory.write(1, np.zeros(512, np.uint8))
    memory.free()


def test_a_full_device_stays_usable(device, sketch):
    with pytest.raises(CapacityError, match="out of memory"):
        device.allocate(1 << 50)
    assert count_up(sketch())


def test_a_failed_build_gives_the_log(device, sketch, monkeypatch):
    monkeypatch.setattr(device.driver, "dialect", replace(device.driver.dialect, prelude="#error spoilt\n"))
    with pytest.raises(CompileError, match=r"(?s)NVRTC failed.*spoilt.*another back end"):
        sketch().program()


def test_machine_code_that_nvrtc_did_not_give_is_not_kept(monkeypatch, tmp_path):
    from parallelgpu_cuda.compiler import compile_cubin, nvrtc

    monkeypatch.setenv("PARALLELGPU_CACHE", str(tmp_path))
    monkeypatch.setattr(nvrtc, "nvrtcGetCUBIN", lambda *_: (nvrtc.nvrtcResult.NVRTC_ERROR_INVALID_INPUT,))
    with pytest.raises(GpuError, match="INVALID_INPUT"):
        compile_cubin("", 90, fast_math=False)
    assert not any(path.is_file() for path in tmp_path.rglob("*"))


def test_a_fault_advises_a_restart(sketch, sim):
    sim("launch_status", 700)
    with pytest.raises(GpuError, match=r"ILLEGAL_ADDRESS.*restarts"):
        count_up(sketch())


@pytest.mark.parametrize(
    ("variable", "value", "problem"),
    [("version", 12040, "supports CUDA 12.4, not 13. Update"), ("capability", 61, "compute capability, 6.1")],
)
def test_a_device_that_cannot_be_used_says_why(sim, variable, value, problem):
    sim(variable, value)
    assert [(problem in each.problem, each.open) for each in devices()] == [(True, None)] * 2


@pytest.mark.parametrize(
    ("status", "advice"),
    [(100, "NO_DEVICE.*CUDA_VISIBLE_DEVICES"), (3, "NOT_INITIALIZED.*forked.*spawn"), (34, "stubs")],
)
def test_a_driver_that_does_not_start(sim, status, advice):
    sim("init_status", status)
    with pytest.raises(NoDeviceError, match=advice):
        devices()


def test_each_piece_of_advice_is_for_a_status_that_exists():
    from parallelgpu_cuda.api import _ADVICE

    assert {f"CUDA_ERROR_{name}" for name in _ADVICE} <= {each.name for each in cuda.CUresult}


def test_a_newer_minor_version_takes_older_machine_code():
    from parallelgpu_cuda.compiler import architecture_for

    assert [architecture_for(*each) for each in [(9, 0), (9, 7), (8, 5), (99, 0)]] == [90, 90, 80, None]


@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
def test_a_forked_child_is_told_to_spawn(device, sketch):
    k, memory = sketch(), device.allocate(1)
    k.program()
    if (child := os.fork()) == 0:
        status = 1
        try:
            for attempt in (devices, lambda: k.run(1), sketch().program, lambda: device.allocate(12345)):
                with pytest.raises(NoDeviceError, match="spawn"):
                    attempt()
            memory.free()
            device.close()
            status = 0
        finally:
            os._exit(status)
    assert os.waitpid(child, 0)[1] == 0
    memory.free()
    assert count_up(sketch())


def test_a_kernel_that_needs_many_registers_runs_in_smaller_blocks(sim):
    sim("function_threads", 96)
    out = np.zeros((2, 500), np.int64)
    with Gpu(backend="cuda") as gpu:

        @gpu.parallel_groups(2, 500)
        def _(g):
            out[g.group, g.lane] = g.scan(g.group + 1)

    np.testing.assert_array_equal(out, np.outer([1, 2], range(1, 501)))


def test_too_much_shared_memory(gpu):
    out = np.zeros(1)

    def body(g):
        cells = g.shared(7000)
        out[0] = cells[g.group]

    with pytest.raises(CompileError, match="shares 56,000 bytes, and the device allows 49,152"):
        gpu.parallel_groups(1, 1, body)
