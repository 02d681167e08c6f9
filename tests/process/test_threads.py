"""The library beside other threads."""

import gc
import sys
import threading
import time
import weakref
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from small_loops import scatter

import parallelgpu
from parallelgpu import GpuError
from parallelgpu.backend import deep_stack
from parallelgpu.runtime import engine


@pytest.fixture
def busy_switching():
    interval = sys.getswitchinterval()
    sys.setswitchinterval(1e-5)
    yield
    sys.setswitchinterval(interval)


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


def test_a_compilation_that_is_overtaken_frees_no_code_in_use(open_gpu, monkeypatch):
    if (gpu := open_gpu()).backend != "cpu":
        pytest.skip("tests the CPU's linker")
    jit = pytest.importorskip("parallelgpu_cpu.jit")
    link, watches = jit.link, []

    def overtaking(*args):
        watches.append(weakref.ref(library := link(*args)))
        return library

    def overtaken(*args):
        monkeypatch.setattr(jit, "link", overtaking)
        assert scatter(gpu, np.arange(3), 2) == [0, 2, 4]  # as another thread might
        return link(*args)

    monkeypatch.setattr(jit, "link", overtaken)
    assert scatter(gpu, np.arange(3), 2) == [0, 2, 4]
    assert watches[0]() is not None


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
def test_other_threads_run_during_a_loop_and_cannot_free_its_data(open_gpu, calls):
    if (gpu := open_gpu()).backend != "cpu":
        pytest.skip("only the CPU shows a running loop the host's writes")
    array, buffer, signals = np.zeros(1), gpu.allocate(1), np.array([0, 1])
    watches = weakref.ref(array), weakref.ref(buffer._block.backing)

    def body(i):
        signals[0] = 1
        for _ in range(10**9):  # seconds, so that a loop which keeps the GIL ends too
            if parallelgpu.atomic.add(signals, 1, 0):
                break
        array[i] = buffer[i] = 1

    for _ in range(calls):
        gpu.parallel_for(1, body)
    signals[:] = 0
    (thread := threading.Thread(target=gpu.parallel_for, args=(1, body), daemon=True)).start()
    while not signals[0]:
        time.sleep(0.001)
    array = None
    gpu.close()
    survived, signals[1] = [watch() is not None for watch in watches], 1
    thread.join()
    assert survived == [True, True]
    assert [watch() for watch in watches] == [None, None]


def test_closing_during_use_lets_each_call_finish_or_refuse(open_gpu, busy_switching):
    def work(gpu, ready, place):
        done, totals = 0, np.zeros(20_000)
        with pytest.raises(GpuError, match="closed"):
            ones = place(np.ones(20_000))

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
            futures = [pool.submit(work, gpu, ready, place) for place in (gpu.upload, gpu.upload, np.asarray)]
            ready.wait()
            time.sleep(0.002)
            gpu.close()
            gc.collect()
        for future in futures:
            future.result()
