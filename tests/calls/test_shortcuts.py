"""A loop that has been called often skips Python. Whatever changes after that must still be noticed."""

import gc
import math
import random
import signal
import sys
import threading
import weakref
from types import SimpleNamespace

import numpy as np
import pytest

import parallelgpu
from parallelgpu import GpuError, RaceError
from parallelgpu.runtime import engine, rollback

FACTOR = 2


def helper(x):
    return x + 1


@pytest.fixture
def warm(gpu, monkeypatch):
    """Repeats a call until it has a shortcut, and checks that it then avoids the general path."""
    monkeypatch.setattr(engine, "SLOW_BINDING", math.inf)
    monkeypatch.setattr(engine, "SLOW_CALL", math.inf)

    def repeat(call):
        for _ in range(engine.CALLS_BEFORE_SHORTCUT):
            call()
        with monkeypatch.context() as patch:
            if gpu.backend == "cpu":
                patch.delattr(engine.Engine, "_run_in_python")
            call()

    return repeat


def axpy(gpu, a, x, out, space=None):
    def body(i):
        out[i] = a * x[i] + 1

    gpu.parallel_for(len(x) if space is None else space, body)
    return out


def test_captures_of_every_kind_and_layout_are_read_afresh(gpu, warm):
    base, rng = np.arange(200.0), random.Random(1)
    odd = np.ndarray(20, float, bytearray(161), 1)
    odd[:] = base[:20]
    arrays = [base, base[:7], base[3:70], base[::2], base[::-3], base.astype("i4"), base.astype(">f8"), odd]
    calls = [(a, x) for a in (2.5, -1.0) for x in arrays] + [(a, base) for a in (3, -(2**40), True, np.float32(0.5))]
    for a, x in calls:
        warm(lambda: axpy(gpu, a, x, np.zeros(len(x))))
    for a, x in rng.choices(calls, k=300):
        assert axpy(gpu, a, x, np.zeros(len(x))).tolist() == (a * x + 1).tolist()


def test_buffers_of_every_layout_are_read_afresh(gpu, warm):
    base = np.arange(60.0)
    pairs = [(gpu.upload(each), each) for each in (base, -base, base.astype("i4"))]
    keys = slice(None), slice(7), slice(3, 10), slice(None, None, 2), slice(None, None, -3)
    views = [(buffer[key], array[key]) for buffer, array in pairs for key in keys]
    for view, _ in views:
        warm(lambda: axpy(gpu, 2.0, view, np.zeros(len(view))))
    for view, array in random.Random(1).choices(views, k=100):
        assert axpy(gpu, 2.0, view, np.zeros(len(view))).tolist() == (2.0 * array + 1).tolist()


def test_each_reduction_of_one_buffer_has_a_shortcut(gpu, warm):
    buffer, reductions = gpu.upload(np.arange(9.0)), (gpu.sum, gpu.min, gpu.max, gpu.argmin, gpu.argmax, gpu.any)
    warm(lambda: [reduce(buffer) for reduce in reductions])
    assert [reduce(buffer) for reduce in reductions] == [36, 0, 8, 0, 8, True]


@pytest.mark.filterwarnings("ignore:Setting the:DeprecationWarning")
def test_an_array_that_changes_in_place_is_noticed(gpu, warm):
    x, out = np.arange(8.0), np.zeros(8)
    warm(lambda: axpy(gpu, 1.0, x, out))
    x.dtype = np.int64
    assert axpy(gpu, 1.0, x, out).tolist() == (x + 1.0).tolist()
    x.dtype, out.flags.writeable = float, False
    with pytest.raises(ValueError, match="read-only"):
        axpy(gpu, 1.0, x, out)
    out.flags.writeable, x.shape = True, (4, 2)
    with pytest.raises((ValueError, TypeError)):
        axpy(gpu, 1.0, x, out)


def test_globals_helpers_defaults_and_attributes_are_read_afresh(gpu, warm, monkeypatch):
    out, settings = np.zeros(4), SimpleNamespace(shift=10)

    def body(i, extra=100):
        out[i] = helper(i) * FACTOR + settings.shift + extra + abs(-1)

    changes = [
        lambda: monkeypatch.setitem(globals(), "FACTOR", 3),
        lambda: monkeypatch.setitem(globals(), "FACTOR", 0.5),
        lambda: monkeypatch.setattr(helper, "__code__", (lambda x: x * x).__code__),
        lambda: monkeypatch.setitem(globals(), "helper", lambda x: -x),
        lambda: monkeypatch.setitem(globals(), "abs", lambda x: 7),
        lambda: setattr(settings, "shift", 2**63),
        lambda: setattr(body, "__defaults__", (1e30,)),
    ]
    for change in changes:
        warm(lambda: gpu.parallel_for(4, body))
        change()
        gpu.parallel_for(4, body)
        found = out.tolist()
        for i in range(4):
            body(i)
        assert found == out.tolist()
    del settings.shift
    with pytest.raises(AttributeError):
        gpu.parallel_for(4, body)


def test_spaces_of_every_kind(gpu, warm):
    x = np.arange(10.0)
    spaces = [10, 3, np.int64(4), True, (5,), range(2, 9), range(9, 0, -2)]
    for space in spaces:
        warm(lambda: axpy(gpu, 1.0, x, np.zeros(10), space))
    for space in [*spaces, 0, -3, range(5, 2), (np.int8(2),)]:
        axis = space[0] if isinstance(space, tuple) else space
        points = axis if isinstance(axis, range) else range(axis)
        assert axpy(gpu, 1.0, x, np.zeros(10), space).tolist() == [i + 1 if i in points else 0 for i in range(10)]
    with pytest.raises(TypeError):
        axpy(gpu, 1.0, x, np.zeros(10), 2.0)

    def nothing(i, j):
        pass

    warm(lambda: gpu.parallel_for((3, 4), nothing))
    with pytest.raises(parallelgpu.CapacityError):
        gpu.parallel_for((2**32, 2**32), nothing)


def test_a_call_outside_the_precondition_is_checked(gpu, warm):
    x, out = np.arange(10), np.zeros(10, np.int64)

    def shift(k, scale=1):
        def body(i):
            out[i] = x[i + k] * 0 + (i + k // 2) * scale

        gpu.parallel_for(5, body)

    warm(lambda: shift(3))
    for k in (0, 5, -2, 4):
        shift(k)
        assert out[:5].tolist() == [i + k // 2 for i in range(5)]
    with pytest.raises(IndexError):
        shift(6)
    warm(lambda: shift(1, 2**60))
    with pytest.raises(OverflowError):
        shift(1, 2**61)


def test_a_failure_is_undone_and_worded(gpu, warm):
    where, out, room = np.arange(100), np.zeros(100), gpu.allocate(100)

    def body(i):
        room[i] += 1
        out[where[i]] += 1

    warm(lambda: gpu.parallel_for(100, body))
    before, where[90] = out.tolist(), 100
    with pytest.raises(IndexError, match="index 100 is out of bounds") as caught:
        gpu.parallel_for(100, body)
    assert "iteration 90" in caught.value.__notes__[-1]
    assert out.tolist() == before
    assert room.to_array().max() <= before[0] + 1
    room.close()
    with pytest.raises(GpuError, match="closed"):
        gpu.parallel_for(100, body)


def test_overlaps_and_races_are_noticed(gpu, warm):
    data = np.arange(20.0)
    warm(lambda: axpy(gpu, 1.0, data[:10], data[10:]))
    with pytest.raises(RaceError):
        axpy(gpu, 1.0, data[:10], data[1:11])
    assert axpy(gpu, 2.0, data[:10], data[:10]).tolist() == list(range(1, 21, 2))

    def shuffle(step):
        def body(i):
            data[i * step % 9] = i

        gpu.parallel_for(8, body)

    warm(lambda: shuffle(2))
    with pytest.raises(RaceError):
        shuffle(3)


def test_overlapping_views_have_shortcuts_too(gpu, warm):
    data, where = np.zeros(40), np.arange(8)

    def shift(source, target):
        def body(i):
            target[where[i] * 4] = source[i * 4 + 1] + 1

        before = data.copy()
        expected = source[1:32:4] + 1
        try:
            gpu.parallel_for(8, body)
        except IndexError:
            assert data.tolist() == before.tolist()
            raise
        assert target[:32:4].tolist() == expected.tolist()

    pairs = [(data, data), (data[1:], data), (data[5:], data[4:]), (data[2:34], data[4:]), (np.ones(32), data)]
    for pair in pairs:
        warm(lambda: shift(*pair))
    for pair in random.Random(2).choices(pairs, k=60):
        data[:] = np.random.default_rng(int(data.sum())).integers(0, 99, 40)
        shift(*pair)
    warm(lambda: shift(*pairs[1]))
    data[:], where[-1] = np.arange(40), 99
    with pytest.raises(IndexError):
        shift(*pairs[1])


def test_lists_totals_and_results_are_written_back(gpu, warm):
    items, total = [0] * 5, 0

    def body(i):
        nonlocal total
        items[i] += i
        total += i

    warm(lambda: gpu.parallel_for(5, body))
    calls = engine.CALLS_BEFORE_SHORTCUT + 1
    assert (items, total) == ([i * calls for i in range(5)], 10 * calls)


def test_a_shortcut_keeps_and_leaks_no_reference(gpu, warm):
    x, out, scale = np.arange(8.0), np.zeros(8), float("2.5")
    warm(lambda: axpy(gpu, scale, x, out))
    gc.collect()
    counts = [sys.getrefcount(each) for each in (x, out, scale, x.dtype)]
    for length in range(100):
        axpy(gpu, scale, x, out, length % 8)
    gc.collect()
    assert [sys.getrefcount(each) for each in (x, out, scale, x.dtype)] == counts
    watch = weakref.ref(x)
    x = None
    assert watch() is None


def test_a_signal_stops_an_endless_warm_call(gpu, warm):
    if gpu.backend != "cpu":
        pytest.skip("only the CPU can stop inside an iteration")
    flags = np.zeros(4, np.int64)

    def body(i):
        flags[i] = 1
        while flags[i] != goal:
            flags[i] ^= 2

    def interrupt(*_):
        raise ValueError("interrupted")  # which a shortcut would decline on, before its launch

    goal = 3
    warm(lambda: gpu.parallel_for(4, body))
    goal, previous = 2, signal.signal(signal.SIGINT, interrupt)
    try:
        with pytest.raises(ValueError, match="interrupted"):
            threading.Timer(0.1, signal.raise_signal, [signal.SIGINT]).start()
            gpu.parallel_for(4, body)
    finally:
        signal.signal(signal.SIGINT, previous)


def test_a_closed_gpu_has_no_shortcuts(backend):
    with parallelgpu.Gpu(backend=backend, allow_cpu_fallback=True) as gpu:
        for _ in range(3 * engine.CALLS_BEFORE_SHORTCUT):
            axpy(gpu, 1.0, np.ones(4), np.ones(4))
    with pytest.raises(GpuError, match="closed"):
        axpy(gpu, 1.0, np.ones(4), np.ones(4))


def test_a_large_loop_that_can_fail_runs_its_checks_first(gpu, warm, monkeypatch):
    monkeypatch.setattr(rollback, "_WORTH_A_COMPILATION", 0)
    table, picks, out = np.arange(9.0), np.arange(200_000) % 9, np.zeros(200_000)

    def call(count=None, out=out):
        def body(i):
            out[i] += table[picks[i]]

        gpu.parallel_for(count or len(picks), body)

    warm(call)
    before, picks[-5] = out.copy(), 9
    with pytest.raises(IndexError, match="iteration 199995"):
        call()
    assert (out == before).all()
    call(7)
    assert (out - before)[:8].tolist() == [*range(7), 0]


def test_a_large_output_that_is_saved_still_takes_the_shortcut(gpu, warm, monkeypatch):
    monkeypatch.setattr(rollback, "_WORTH_A_COMPILATION", 0)
    monkeypatch.setattr(rollback, "_OPERATIONS_A_BYTE", 0)  # so that checking first never pays
    x, out = np.ones(200_003), np.zeros(200_003)

    def body(i):
        out[i] += math.sqrt(x[i])

    warm(lambda: gpu.parallel_for(len(x), body))
    x[-2] = -1
    with pytest.raises(ValueError, match="iteration 200001"):
        gpu.parallel_for(len(x), body)
    assert (out == engine.CALLS_BEFORE_SHORTCUT + 1).all()
