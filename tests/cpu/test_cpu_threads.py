"""The pool of threads, and the process around it."""

import os
import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from process.child_process import run_script

import parallelgpu
from parallelgpu import atomic
from parallelgpu_cpu.scheduler import cgroup_quotas, thread_count

# Ends only if two threads run it, since each iteration waits for the other.
MEETING = """
import os, signal, threading, time
from parallelgpu_cpu import planner
planner.Planner.layouts = lambda self, extents, axes: [planner.Layout(axes[0])]
signal.alarm(60)

def meet():
    arrived = np.zeros(1, np.int64)

    @gpu.parallel_for(2)
    def _(i):
        parallelgpu.atomic.add(arrived, 0, 1)
        while parallelgpu.atomic.add(arrived, 0, 0) < 2:
            pass

    return arrived[0]
"""

INTERRUPTED = """
import os, signal, threading, time
signal.alarm(60)
signal.signal(signal.SIGINT, signal.default_int_handler)  # a background job starts with it ignored
out, limits = np.zeros(4096, np.int64), np.zeros(4096, np.int64)

def spin(i):
    x = i
    while x != limits[i]:
        x = (x * 5 + 1) % 2**40
    out[i] = x

def count(i):
    total = np.int64(0)
    for k in range(2**61 if limits[0] < 0 else 9):
        total ^= k * k % 7 if k < 5 else k
    out[i] = total

def delay_after_interrupt(n, body, endless):
    limits[:] = np.arange(len(limits))
    gpu.parallel_for(n, body)
    limits[endless], sent = -1, []
    threading.Timer(0.1, lambda: (sent.append(time.monotonic()), os.kill(os.getpid(), signal.SIGINT))).start()
    try:
        gpu.parallel_for(n, body)
    except KeyboardInterrupt:
        return time.monotonic() - sent[0]

cases = [(1, spin, 0), (4096, spin, slice(None)), (4096, spin, -1), (1, count, 0), (4096, count, 0)]
print(max(delay_after_interrupt(*case) for case in cases) < 1, gpu.sum(10, lambda i: i))
"""


def test_ctrl_c_ends_an_endless_iteration_and_the_gpu_goes_on():
    """Another thread sends the signal, which it could not do if the loop kept the GIL."""
    assert run_script("cpu", INTERRUPTED, NUMBA_NUM_THREADS=3) == "True 45"


def test_a_forked_child_has_a_pool_of_its_own():
    script = """
import warnings
warnings.simplefilter("ignore", DeprecationWarning)  # about forking with threads
print(meet(), flush=True)
stop = np.zeros(1, np.int64)

def hold_the_pool(i):
    while not parallelgpu.atomic.add(stop, 0, 0):
        pass

stop[0] = 1
gpu.parallel_for(8, hold_the_pool)
stop[0] = 0
(holder := threading.Thread(target=gpu.parallel_for, args=(8, hold_the_pool))).start()
time.sleep(0.1)
if not os.fork():
    signal.alarm(30)
    print(meet(), gpu.sum(100_000, lambda i: i), flush=True)
    os._exit(0)
status = os.wait()[1]
stop[0] = 1
holder.join()
print(status, meet())
"""
    assert run_script("cpu", MEETING + script, NUMBA_NUM_THREADS=2).split() == ["2", "2", "4999950000", "0", "2"]


@pytest.mark.parametrize("statement", ["out[i, k] = k", "out[0, k] += k"])
def test_ctrl_c_stops_a_row_that_no_array_bounds(statement):
    script = f"""
import faulthandler, signal
faulthandler.dump_traceback_later(60, exit=True)
signal.signal(signal.SIGALRM, signal.default_int_handler)
out, ends = np.zeros((64, 900)), np.full(64, 900)

def body(i):
    for k in range(ends[i]):
        if k < 900:
            {statement}

gpu.parallel_for(len(out), body)
ends[:] = 2**45
signal.setitimer(signal.ITIMER_REAL, 0.2)
try:
    gpu.parallel_for(len(out), body)
except KeyboardInterrupt:
    print("stopped")
"""
    assert run_script("cpu", script) == "stopped"


def test_far_more_threads_than_cores_run_each_iteration_once():
    script = """
visits = np.zeros(1_000_003, np.int32)
for _ in range(40):
    @gpu.parallel_for(len(visits))
    def _(i):
        visits[i] += 1
print(set(visits.tolist()), gpu.device_name.endswith("37 threads)"))
"""
    assert run_script("cpu", script, NUMBA_NUM_THREADS=37) == "{40} True"


def test_many_threads_merge_their_copies_of_a_histogram_and_lose_nothing():
    script = """
picks, counts = np.arange(2_000_000) * 7919 % 30_011, np.zeros(30_011)
for _ in range(20):
    @gpu.parallel_for(len(picks))
    def _(i):
        counts[picks[i]] += 1
        counts[5] += 2
counts[5] -= 40 * len(picks)
print((counts == 20 * np.bincount(picks)).all())
"""
    assert run_script("cpu", script, NUMBA_NUM_THREADS=9) == "True"


def test_calls_at_once_lose_none_of_their_atomic_updates(gpu):
    picks, counts = np.arange(200_000) * 7919 % 30_011, np.zeros(30_011)

    def call(size):
        gpu.parallel_for(size, lambda i: atomic.add(counts, picks[i], 1.0))

    sizes = [len(picks), len(picks), 5000] * 100  # a short launch makes no copies
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(call, sizes))
    assert (counts == sum(np.bincount(picks[:size], minlength=len(counts)) for size in sizes)).all()


def test_rows_that_are_kept_transposed_fit_a_small_stack():
    script = """
import threading
threading.stack_size(128 * 1024)
points, centres, out = np.ones((4096, 64), np.float32), np.zeros((20, 64), np.float32), np.zeros(4096)
def body(i):
    out[i] = min(((points[i] - centre) ** 2).sum() for centre in centres)
for _ in range(5):
    gpu.parallel_for(len(points), body)
(thread := threading.Thread(target=gpu.parallel_for, args=(len(points), body))).start()
thread.join()
print(set(out.tolist()))
"""
    assert run_script("cpu", script) == "{64.0}"


def test_callers_share_the_pool_and_each_gets_its_own_failure(gpu):
    start = threading.Barrier(6)

    def call(number):
        out, bad = np.zeros(300_000), 1000 * number + 7
        start.wait()
        for turn in range(12):

            def body(i):
                assert i < bad or turn % 3
                out[i] += number

            try:
                gpu.parallel_for(len(out), body)
            except AssertionError as error:
                assert str(bad) in "".join(error.__notes__)
        return set(out)

    with ThreadPoolExecutor(6) as pool:
        assert list(pool.map(call, range(6))) == [{8 * number} for number in range(6)]


@pytest.mark.skipif(not hasattr(os, "sched_setaffinity"), reason="needs CPU affinity")
def test_affinity_limits_the_threads(monkeypatch):
    monkeypatch.delenv("NUMBA_NUM_THREADS", raising=False)
    allowed = os.sched_getaffinity(0)
    os.sched_setaffinity(0, [min(allowed)])
    try:
        assert thread_count() == 1
    finally:
        os.sched_setaffinity(0, allowed)


@pytest.mark.parametrize(
    ("membership", "files", "quotas"),
    [
        ("0::/a/b", {"a/b/cpu.max": "max 100000", "a/cpu.max": "250000 100000"}, [3]),
        ("0::/", {"cpu.max": "5000 100000"}, [1]),
        ("0::/elsewhere", {}, []),
        ("4:cpu,cpuacct:/x", {"cpu,cpuacct/cpu.cfs_quota_us": "200000", "cpu,cpuacct/cpu.cfs_period_us": "50000"}, [4]),
        ("4:cpu:/", {"cpu/cpu.cfs_quota_us": "-1", "cpu/cpu.cfs_period_us": "100000"}, []),
    ],
)
def test_quotas_of_both_kinds_of_control_group(tmp_path, membership, files, quotas):
    for name, text in {"membership": membership, **files}.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text + "\n")
    assert list(cgroup_quotas(tmp_path / "membership", tmp_path)) == quotas


def test_a_quota_limits_the_threads(monkeypatch):
    monkeypatch.delenv("NUMBA_NUM_THREADS", raising=False)
    monkeypatch.setattr("parallelgpu_cpu.scheduler.cgroup_quotas", lambda membership, mount: [5, 1])
    assert thread_count() == 1


@pytest.mark.parametrize(("name", "value"), [("NUMBA_NUM_THREADS", "0"), ("PARALLELGPU_CPU_TARGET", "avx1024")])
def test_a_bad_setting_is_named(monkeypatch, name, value):
    monkeypatch.setenv(name, value)
    with pytest.raises(parallelgpu.NoDeviceError, match=name):
        parallelgpu.Gpu(backend="cpu")
