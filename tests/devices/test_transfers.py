"""What moves to and from a device that has its own memory. Any back end is made to act as one."""

from collections import Counter

import numpy as np
import pytest

from parallelgpu import CapacityError, Gpu

N = 4096


class Metered:
    """Wraps a device. Its memory holds `room` bytes, and counts what passes."""

    shares_host_memory = False

    def __init__(self, device):
        self.device, self.compile, self.close = device, device.compile, device.close
        self.bytes, self.room = Counter(), 1 << 40

    def allocate(self, size):
        if self.bytes["held"] + size > self.room:
            raise CapacityError("full")
        self.bytes["held"] += size
        return MeteredMemory(self.device.allocate(size), size, self.bytes)

    def moved(self):
        return self.bytes.pop("up", 0), self.bytes.pop("down", 0)


class MeteredMemory:
    def __init__(self, memory, size, counts):
        self.memory, self.size, self.counts = memory, size, counts

    def __getattr__(self, name):
        return getattr(self.memory, name)

    def write(self, offset, host):
        assert 0 <= offset <= self.size - host.size
        self.counts["up"] += host.size
        self.memory.write(offset, host)

    def read(self, offset, host):
        assert 0 <= offset <= self.size - host.size
        self.counts["down"] += host.size
        self.memory.read(offset, host)

    def free(self):
        self.counts["held"] -= self.size
        self.memory.free()


@pytest.fixture
def gpu(backend):
    with Gpu(backend=backend, allow_cpu_fallback=True) as opened:
        opened.meter = opened._engine._device = Metered(opened._engine.device)
        yield opened


def test_nothing_overwritten_goes_up_and_nothing_only_read_comes_down(gpu):
    a, out, unused = np.arange(N, dtype=np.uint8), np.zeros((N, 3), np.uint8), np.zeros(N)

    @gpu.parallel_for(N)
    def _(i):
        for k in range(3):
            out[i, k] = a[i] + k if len(unused) else 0

    assert gpu.meter.moved() == (N, 3 * N)
    np.testing.assert_array_equal(out, a[:, None] + np.arange(3, dtype=np.uint8))


def test_what_may_be_left_alone_goes_up_first(gpu):
    a, out = np.arange(N, dtype=np.uint8), np.full(N, 7, np.uint8)

    @gpu.parallel_for(N)
    def _(i):
        if a[i] % 2:
            out[i] = 1

    assert gpu.meter.moved() == (2 * N, N)
    assert out.tolist() == [7, 1] * (N // 2)


def test_only_the_footprint_of_a_slice_or_a_range_moves(gpu):
    a, out = np.arange(N, dtype=np.int32), np.zeros(N, np.int32)
    part = out[1000:2000]

    @gpu.parallel_for(range(100, 200))
    def _(i):
        part[i] = a[i - 1] + a[i + 1]

    assert gpu.meter.moved() == (4 * 102, 4 * 100)
    assert np.flatnonzero(out).tolist() == list(range(1100, 1200)) and out[1100] == 200


def test_overlapping_views_move_once(gpu):
    a = np.ones(N, np.uint8)
    evens, odds = a[::2], a[1::2]

    @gpu.parallel_for(N // 2)
    def _(i):
        evens[i] += odds[i]

    assert max(gpu.meter.moved()) <= N
    assert a.tolist() == [2, 1] * (N // 2)


def test_groups_move_no_more(gpu):
    a, out = np.ones(N, np.uint8), np.zeros(N, np.uint8)

    @gpu.parallel_groups(N // 32, 32)
    def _(g):
        out[g.group * 32 + g.lane] = g.scan(a[g.group * 32 + g.lane])

    assert gpu.meter.moved() == (N, N)
    assert out.tolist() == list(range(1, 33)) * (N // 32)


def test_a_failure_brings_nothing_down(gpu):
    a, out = np.arange(N), np.zeros(N)
    with pytest.raises(ZeroDivisionError):

        @gpu.parallel_for(N)
        def _(i):
            out[i] = 1 / (int(a[i]) - 99)

    assert gpu.meter.moved()[1] == gpu.meter.bytes["held"] == 0
    assert not out.any()


def test_a_full_device_loses_no_data_and_stays_usable(gpu):
    a, b = np.ones(N), np.ones(N)

    def add(i):
        a[i] += b[i]

    gpu.meter.room = 12 * N
    with pytest.raises(CapacityError):
        gpu.parallel_for(N, add)
    assert gpu.meter.bytes["held"] == 0 and (a == 1).all()
    gpu.parallel_for(N // 2, add)
    assert a.tolist() == [2] * (N // 2) + [1] * (N // 2)
