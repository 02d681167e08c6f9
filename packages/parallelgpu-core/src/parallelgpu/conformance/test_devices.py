"""What a back end says of its devices, and their memory."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import parallelgpu


def test_each_device_has_either_a_way_to_open_it_or_a_problem(gpu):
    found = [each for each in parallelgpu.devices() if each.backend == gpu.backend]
    assert gpu.backend == gpu.backend.lower() and gpu.device_name in [each.name for each in found]
    assert all(bool(each.open) != bool(each.problem) for each in found)


def test_allocations_keep_their_own_bytes(device):
    sent = [np.random.default_rng(size).integers(0, 256, size, np.uint8) for size in (1, 5, 4096, 100_001)]
    memories = [device.allocate(len(each)) for each in sent]
    for memory, host in zip(memories, sent, strict=True):
        memory.write(0, host)
        host[len(host) // 2 :] //= 3
        memory.write(len(host) // 2, host[len(host) // 2 :])
    for memory, host in zip(memories, sent, strict=True):
        received = np.zeros_like(host)
        memory.read(0, received[:1])
        memory.read(1, received[1:])
        memory.free()
        np.testing.assert_array_equal(received, host)


def test_too_much_memory_is_a_capacity_error(device):
    with pytest.raises(parallelgpu.CapacityError):
        device.allocate(1 << 60)
    device.allocate(1).free()


def test_memory_may_be_freed_by_another_thread_after_its_device_has_closed(backend):
    with parallelgpu.Gpu(backend=backend, allow_cpu_fallback=True) as gpu:
        memory = gpu._engine.device.allocate(100)
    with ThreadPoolExecutor(1) as thread:
        assert thread.submit(memory.free).result() is None
