"""The library beside other threads, other processes, and the garbage collector."""

import array
import ctypes
import gc
import mmap
import multiprocessing
import sys
import threading
import time
import tracemalloc
import weakref
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import numpy as np
import pytest
from child_process import run_script

import parallelgpu
from parallelgpu import GpuError, Snapshot
from parallelgpu.backend import deep_stack
from parallelgpu.runtime import engine, loops


@pytest.fixture
def open_gpu(backend):
    return partial(parallelgpu.Gpu, backend=backend, allow_cpu_fallback=backend == "auto")


@pytest.fixture
def busy_switching():
    interval = sys.getswitchinterval()
    sys.setswitchinterval(1e-5)
    yield
    sys.setswitchinterval(interval)


def scatter(gpu, where, scale):
    out = np.zeros(len(where))

    def body(i):
        out[where[i]] = i * scale

    try:
        gpu.parallel_for(len(where), body)
    except IndexError:
        return None if out.any() else "undone"
    return out.tolist()


def distinct_body(number, out):
    return eval(f"lambda out: lambda i: out.__setitem__(i, i + {number})")(out)


@pytest.mark.parametrize("devices", [1, 3])
def test_many_threads_compile_and_run_at_once(open_gpu, busy_switching, devices):
    gpus, limit, start = [open_gpu() for _ in range(devices)], sys.getrecursionlimit(), threading.Barrier(6)

    def work(number):
        gpu, size = gpus[number % devices], (40, 41, 30_000)[number % 3]
        start.wait()
        for turn in range(30):
            where, scale = np.arange(size)[::-1].copy(), number + turn if number % 2 else turn / 2
            if fails := turn % 10 == 9:
                where[-1] = size
            assert scatter(gpu, where, scale) == ("undone" if fails else (where * scale).tolist())

    with ThreadPoolExecutor(6) as pool:
        list(pool.map(work, range(6)))
    assert sys.getrecursionlimit() == limit


def test_compilations_that_interleave_share_the_recursion_limit():
    limit, first, second = sys.getrecursionlimit(), deep_stack(), deep_stack()
    first.__enter__(), second.__enter__(), first.__exit__(None, None, None)
    assert sys.getrecursionlimit() > limit
    second.__exit__(None, None, None)
    assert sys.getrecursionlimit() == limit
    with deep_stack():
        sys.setrecursionlimit(limit + 1)  # as another thread might
    assert sys.getrecursionlimit() == limit + 1
    sys.setrecursionlimit(limit)


def test_a_loop_compiles_near_the_callers_recursion_limit(gpu):
    scope, out = {}, np.zeros(64)
    nest = "".join(f"{' ' * depth}for _ in range(once):\n" for depth in range(1, 13))
    exec(f"def body(i):\n{nest}{' ' * 13}out[i] += i", {"out": out, "once": 1}, scope)

    def descend():
        try:
            return descend()
        except RecursionError:
            return 0
        finally:
            depths.append(None)

    def call_with(room):
        return call_with(room - 1) if room > 45 else gpu.parallel_for(64, scope["body"])

    depths = []
    descend()
    call_with(len(depths))
    assert out.tolist() == list(range(64))


@pytest.mark.parametrize("calls", [1, 2 * engine.CALLS_BEFORE_SHORTCUT])
def test_other_threads_run_during_a_loop_and_cannot_free_its_data(gpu, calls):
    if gpu.backend != "cpu":
        pytest.skip("only the CPU shows a running loop the host's writes")
    state = np.zeros(1 << 20, np.int64)
    watch, signals = weakref.ref(state), np.array([0, 1])

    def body(i):
        signals[0] = 1
        while parallelgpu.atomic.add(signals, 1, 0) == 0:
            pass
        state[i] = 1

    for _ in range(calls):
        gpu.parallel_for(1, body)
    signals[:] = 0
    (thread := threading.Thread(target=gpu.parallel_for, args=(1, body), daemon=True)).start()
    while not signals[0]:
        time.sleep(0.001)
    state = None
    survived, signals[1] = watch() is not None, 1
    thread.join()
    assert survived
    assert watch() is None


def test_closing_during_use_lets_each_call_finish_or_refuse(open_gpu, busy_switching):
    def work(gpu, ready):
        done, totals = 0, np.zeros(20_000)
        with pytest.raises(GpuError, match="closed"):
            ones = gpu.upload(np.ones(20_000))

            def body(i):
                totals[i] += ones[i]

            while True:
                gpu.parallel_for(20_000, body)
                if (done := done + 1) == 20:
                    ready.wait()
        assert (totals == done).all()

    for _ in range(3):
        gpu, ready = open_gpu(), threading.Barrier(4, timeout=60)
        with ThreadPoolExecutor(3) as pool:
            futures = [pool.submit(work, gpu, ready) for _ in range(3)]
            ready.wait()
            time.sleep(0.002)
            gpu.close()
            gc.collect()
        for future in futures:
            future.result()


def test_a_gpu_works_in_a_spawned_process(gpu):
    where = np.arange(9)[::-1]
    assert scatter(gpu, where, 2) == (where * 2).tolist()
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        assert pool.submit(scatter, gpu, where, 2).result() == (where * 2).tolist()


def test_the_interpreter_exits_cleanly(backend):
    script = """
        import atexit, threading
        kept, out = gpu.upload(np.ones(100_000)), np.zeros(100_000)

        def body(i):
            out[i] += kept[i]

        def spin():
            while True:
                gpu.parallel_for(100_000, body)
                started.set()

        for _ in range(20):
            gpu.parallel_for(100_000, body)
        atexit.register(lambda: print(gpu.sum(kept)))
        if gpu.backend == "cpu":  # the drivers of GPUs allow no call while they unload
            started = threading.Event()
            threading.Thread(target=spin, daemon=True).start()
            started.wait()
    """
    assert run_script(backend, script) == "100000.0"


@dataclass
class Holder:
    data: object
    count: int = 0

    def __call__(self, i):
        self.data[i] = i


def test_no_cache_keeps_the_users_data(gpu):
    def use(calls):
        x, numbers, holder, default = np.ones(4), array.array("d", [1] * 4), Holder(np.ones(4)), np.ones(4)
        nodes, table, buffer = [Holder(None) for _ in range(4)], {1: Holder(None)}, gpu.allocate(4)
        scope = {"shared": np.ones(4)}
        helper = eval("lambda i: shared[i]", scope)

        def body(i, extra=default):
            x[i] = buffer[i] = numbers[i] + holder.data[i] + extra[i] + helper(i) + table[1].count
            nodes[i].count += 1

        for _ in range(calls):
            gpu.parallel_for(4, body)
            gpu.parallel_for(4, holder)
            gpu.map(lambda item: item + x[0], x)
        with pytest.raises(IndexError):
            gpu.parallel_for(5, body)
        gpu.explain(4, body)
        things = x, numbers, holder, holder.data, default, nodes[0], table[1], buffer, scope["shared"], body, helper
        return list(map(weakref.ref, things))

    for calls in (1, 3 * engine.CALLS_BEFORE_SHORTCUT):
        watches = use(calls)
        gc.collect()
        assert [watch() for watch in watches] == [None] * len(watches)


def test_an_array_is_freed_without_waiting_for_the_collector(gpu):
    gc.disable()
    try:
        watch = weakref.ref(out := np.zeros(4))
        gpu.parallel_for(4, distinct_body(-1, out))
        del out
        assert watch() is None
    finally:
        gc.enable()


def test_a_gpu_that_is_dropped_is_freed(open_gpu):
    gpu = open_gpu()
    for _ in range(3 * engine.CALLS_BEFORE_SHORTCUT):
        scatter(gpu, np.arange(4), 1)
    watch, gpu = weakref.ref(gpu._engine.device), None
    gc.collect()
    assert watch() is None


def test_fresh_closures_leave_nothing_behind(gpu):
    def calls(count):
        for turn in range(count):
            where = np.arange(40 + turn % 3)
            where[0] = -99 * (turn % 50 == 0)
            scatter(gpu, where, 1000 + turn)
        gc.collect()
        return tracemalloc.get_traced_memory()[0]

    calls(30)
    tracemalloc.start()
    try:
        before, after = calls(100), calls(400)
    finally:
        tracemalloc.stop()
    assert after - before < 400 * 32  # less than one object a call


def test_the_oldest_bodies_are_forgotten(open_gpu, monkeypatch):
    monkeypatch.setattr(engine, "MAX_BODIES", 3)
    gpu, out, watches = open_gpu(), np.zeros(4), []
    for number in range(8):
        body = distinct_body(number, out)
        for _ in range(2 * engine.CALLS_BEFORE_SHORTCUT):
            gpu.parallel_for(4, body)
        assert out[3] == 3 + number
        watches.append(weakref.ref(body.__code__))
    gc.collect()
    assert [watch() is not None for watch in watches] == [False] * 5 + [True] * 3
    assert sum(type(each) is loops.Loop and each.device is gpu._engine.device for each in gc.get_objects()) == 3


def test_the_oldest_helpers_of_one_body_are_forgotten(open_gpu, monkeypatch):
    monkeypatch.setattr(engine, "MAX_LOOPS_OF_A_BODY", 2)
    gpu, out, watches = open_gpu(), np.zeros(4), []
    for number in range(8):
        helper = distinct_body(number, out)
        for _ in range(2 * engine.CALLS_BEFORE_SHORTCUT):
            gpu.parallel_for(4, lambda i: helper(i))
        assert out[3] == 3 + number
        watches.append(weakref.ref(helper.__code__))
    gc.collect()
    assert [watch() for watch in watches[: -engine.MAX_SHORTCUTS]] == [None] * (8 - engine.MAX_SHORTCUTS)


def test_an_adapter_that_raises_loses_no_data(gpu):
    class Box:
        def __init__(self):
            self.data, self.problem = [1.0, 2.0], None

    def snapshot(box):
        if box.problem:
            raise box.problem
        return Snapshot(np.array(box.data), commit=lambda array: setattr(box, "data", array.tolist()))

    parallelgpu.register_collection(Box, snapshot)
    box, other, items = Box(), np.zeros(2), [0, 0]

    def body(i):
        other[i] += 1
        items[i] += 1
        box[i] += 1

    for done in range(1, 3 * engine.CALLS_BEFORE_SHORTCUT):
        gpu.parallel_for(2, body)
        box.problem = (OSError, KeyError, KeyboardInterrupt)[done % 3]("unreadable")
        with pytest.raises(type(box.problem), match="unreadable"):
            gpu.parallel_for(2, body)
        assert (box.data, other.tolist(), items) == ([1 + done, 2 + done], [done] * 2, [done] * 2)
        box.problem = None


def test_a_commit_that_raises_does_not_stop_the_others(gpu):
    class Broken:
        pass

    def refuse(array):
        raise OSError("unwritable")

    parallelgpu.register_collection(Broken, lambda _: Snapshot(np.zeros(2), commit=refuse))
    broken, items, total = Broken(), [0, 0], 0

    def body(i):
        nonlocal total
        broken[i] = 1
        items[i] += 1
        total += 1

    for done in range(1, 3 * engine.CALLS_BEFORE_SHORTCUT):
        with pytest.raises(OSError, match="unwritable"):
            gpu.parallel_for(2, body)
        assert (items, total) == ([done] * 2, 2 * done)


@pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")
def test_machine_code_is_freed_and_what_is_kept_still_runs(backend, monkeypatch):
    if backend != "cpu":
        pytest.skip("tests the CPU's linker")
    jit, target = pytest.importorskip("parallelgpu_cpu.jit"), pytest.importorskip("parallelgpu_cpu.target")
    monkeypatch.setenv("PARALLELGPU_CACHE", "off")
    module = jit.Module("define i64 @seven() {\nret i64 7\n}", needs_vectorising=True)
    compiler = jit.compiler(target.chosen_target())
    kept = jit.link(code := compiler.machine_code(module), {}, ["seven"])

    def resident_after(turns):
        for turn in range(turns):
            jit.link(code if turn % 10 else compiler.machine_code(module), {}, ["seven"])
        return int(Path("/proc/self/statm").read_text().split()[1]) * mmap.PAGESIZE

    before, after = resident_after(200), resident_after(1000)
    assert after - before < 1000 * 3000
    assert ctypes.CFUNCTYPE(ctypes.c_int64)(kept["seven"])() == 7
