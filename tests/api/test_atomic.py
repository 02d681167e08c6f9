"""atomic.*, append buffers and collect."""

import math
import tracemalloc

import numpy as np
import pytest

from parallelgpu import CapacityError, CompileError, atomic
from parallelgpu.algorithms import collecting

from oracle import assert_same, like_python

COUNT = 20_011


@pytest.mark.parametrize("dtype", ["i4", "u8", "f4", "f8", "u1"])
@like_python
def test_contended_updates(gpu, dtype):
    values = np.random.default_rng(0).integers(0 if "u" in dtype else -100, 100, COUNT).astype(dtype)
    cells = np.full((6, 3), 50, dtype)

    @gpu.parallel_for(COUNT)
    def _(i):
        atomic.add(cells, (0, i % 3), values[i])
        atomic.min(cells[1], i % 3, values[i])
        atomic.max(cells, (2, -1), values[i])
        if isinstance(values[i], np.integer):
            atomic.and_(cells, (3, i % 3), values[i] | 18)
            atomic.or_(cells, (4, i % 3), values[i] & 73)
            atomic.xor(cells, (5, i % 3), values[i])

    return cells


@pytest.mark.parametrize("dtype", ["i4", "u8", "f4", "f8"])
def test_old_values_form_one_history(gpu, dtype):
    counter, last, owner = (gpu.allocate(1, dtype) for _ in range(3))
    tickets, displaced, seen = np.zeros((3, COUNT), dtype)

    @gpu.parallel_for(COUNT)
    def _(i):
        tickets[i] = atomic.add(counter, 0, 1)
        displaced[i] = atomic.exchange(last, 0, i + 1)
        seen[i] = atomic.compare_exchange(owner, 0, 0, i + 1)

    assert sorted(tickets) == list(range(COUNT))
    assert sorted([*displaced, last[0]]) == list(range(COUNT + 1))
    assert np.flatnonzero(seen != owner[0]).tolist() == [owner[0] - 1]


@like_python
def test_nans_and_zeros_never_hang_an_update(gpu):
    specials = np.array([math.nan, -math.nan, 0.0, -0.0, 1.0, math.inf])
    cells, olds = np.tile(specials[:, None], (4, 1, 6)), np.zeros((4, 6, 6))

    @gpu.parallel_for((6, 6))
    def _(y, x):
        olds[0, y, x] = atomic.add(cells, (0, y, x), specials[x])
        olds[1, y, x] = atomic.min(cells, (1, y, x), specials[x])
        olds[2, y, x] = atomic.max(cells, (2, y, x), specials[x])
        olds[3, y, x] = atomic.compare_exchange(cells, (3, y, x), specials[x], 7)

    return cells, olds


@like_python
def test_lists_of_numbers(gpu):
    counts, peaks = [0] * 3, [[0.0, 0.0], [0.0]]

    @gpu.parallel_for(1000)
    def _(i):
        atomic.add(counts, i % 3, np.int8(2))
        atomic.max(peaks[i % 2], -1, i)

    return counts, peaks


def test_bad_updates_are_errors(gpu):
    cells, full = np.zeros(3, np.int32), [2**63 - 2]
    fixed, waves = np.broadcast_to(0, 3), np.zeros(3, complex)
    for error, body in [
        (IndexError, lambda i: atomic.add(cells, i, 1)),
        (TypeError, lambda i: atomic.add(cells, 0, 0.5)),
        (OverflowError, lambda i: atomic.add(cells, 0, i << 40)),
        (OverflowError, lambda i: atomic.add(full, 0, 1)),
        (ValueError, lambda i: atomic.add(fixed, 0, 1)),
        (CompileError, lambda i: atomic.add(waves, 0, 1)),
    ]:
        with pytest.raises(error):
            gpu.parallel_for(9, body)
    assert not cells.any()


def test_append_buffers_fill_overflow_and_reset(gpu):
    found, slots = gpu.append_buffer(np.int32, 6671), np.zeros(COUNT, int)

    def thirds(i):
        if i % 3 == 0:
            found.append(i)

    def every(i):
        slots[i] = found.try_append(i)

    gpu.parallel_for(COUNT, thirds)
    assert_same(gpu.sort(found.view()).to_array(), np.arange(0, COUNT, 3, np.int32))
    assert repr(found) == "<AppendBuffer int32, 6,671 of 6,671>"
    found.reset()
    assert found.to_array().shape == (0,)
    found.append(-5)
    gpu.parallel_for(COUNT, every)
    assert sorted(slots) == [-1] * (COUNT - 6670) + list(range(1, 6671))
    for read in (found.view, found.to_array):
        with pytest.raises(CapacityError, match=f"needed {COUNT + 1}"):
            read()


def test_append_buffers_take_rows(gpu):
    pairs = gpu.append_buffer((np.int64, 2), 99)
    gpu.parallel_for(5, lambda i: pairs.append((i, -i)))
    assert sorted(pairs.to_array().tolist()) == [[i, -i] for i in range(5)]


def test_collect_at_every_boundary(gpu):
    rng = np.random.default_rng(1)
    for size in [0, 1, *(edge + step for edge in (8, 16, 64, 128, 4096) for step in (-1, 0, 1)), 1_100_000]:
        for share in (0, 0.02, 0.5, 1):
            a = rng.random(size, np.float32)
            assert_same(gpu.collect(size, lambda i: a[i] if a[i] < share else None), a[a < share])


def limit_slabs(monkeypatch, points):
    for name in ("SLAB", "GPU_SLAB"):
        monkeypatch.setattr(collecting, name, points)


def pairs_and_classes(gpu):
    return (
        gpu.collect((range(40, 0, -3), 150), lambda y, x: (y, x / 2) if (y * x) % 7 == 1 else None),
        gpu.collect(500, lambda i: None if i % 2 else i if i < 400 else 0.5),
        gpu.collect(300, lambda i: i > 9),
        gpu.collect(300, lambda i: None),
    )


@like_python
def test_collect_makes_what_np_array_does(gpu, monkeypatch):
    whole = pairs_and_classes(gpu)
    limit_slabs(monkeypatch, 100)
    return whole, pairs_and_classes(gpu)


def test_a_search_needs_memory_for_its_results_only(gpu, monkeypatch):
    def hit(i):
        if i % 1_000_003 == 5:
            return i

    limit_slabs(monkeypatch, 1 << 16)
    gpu.collect(1 << 18, hit)
    tracemalloc.start()
    try:
        assert gpu.collect(1 << 22, hit).tolist() == list(range(5, 1 << 22, 1_000_003))
        assert tracemalloc.get_traced_memory()[1] < 8 << 20
    finally:
        tracemalloc.stop()


def test_a_failing_collect_changes_nothing(gpu, monkeypatch):
    limit_slabs(monkeypatch, 100)
    calls = np.zeros(1000, int)

    def visit(i):
        calls[i] += 1
        return 1 // (i - 900)

    with pytest.raises(ZeroDivisionError, match="iteration 900"):
        gpu.collect(1000, visit)
    assert not calls.any()
    assert len(gpu.collect(900, visit)) == calls.sum() == 900
