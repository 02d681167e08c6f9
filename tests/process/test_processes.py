"""Children, signals and the end of the process. tests/cpu/test_cpu_threads.py has more, of the CPU's threads."""

import multiprocessing
import os
from concurrent.futures import ProcessPoolExecutor

import numpy as np
import pytest
from child_process import run_script
from small_loops import scatter

posix = pytest.mark.skipif(os.name != "posix", reason="needs fork and signals")


def test_a_gpu_works_in_a_spawned_process(gpu):
    where = np.arange(9)[::-1]
    assert scatter(gpu, where, 2) == (where * 2).tolist()
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        assert pool.submit(scatter, gpu, where, 2).result() == (where * 2).tolist()


@posix
def test_a_forked_child_works_on_the_cpu_or_is_told_to_spawn(gpu, backend):
    script = """
        import os, signal, threading, warnings
        from parallelgpu.backend import stack
        warnings.simplefilter("ignore", DeprecationWarning)  # about forking with threads
        kept = gpu.upload(np.ones(5))
        print(gpu.sum(kept), flush=True)
        (compiling := threading.Thread(target=stack._limit.lock.acquire)).start()
        compiling.join()
        if not os.fork():
            signal.alarm(20)
            for call in (lambda: gpu.sum(kept), lambda: gpu.max(kept), lambda: parallelgpu.Gpu(gpu.options).min([1.0])):
                try:
                    print(call(), flush=True)
                except parallelgpu.NoDeviceError as error:
                    print("spawn" in str(error), flush=True)
            gpu.close()
            os._exit(0)
        print(os.wait()[1], gpu.sum(kept))
    """
    in_child = "5.0 1.0 1.0" if gpu.backend == "cpu" else "True True True"
    assert run_script(backend, script).split() == f"5.0 {in_child} 0 5.0".split()


@posix
def test_ctrl_c_stops_a_long_loop_within_a_second(backend):
    script = """
        import signal, time
        out = gpu.allocate(1, np.uint32)

        def body(i):
            x = np.uint32(i & 0xFFFF)
            for _ in range(100):
                x = x * x + np.uint32(1)
            if x == never:
                out[0] = 1

        def interrupt_after(seconds):
            signal.setitimer(signal.ITIMER_REAL, seconds)
            start = time.monotonic()
            try:
                gpu.parallel_for(2**60, body)
            except KeyboardInterrupt:
                return time.monotonic() - start - seconds

        never = np.uint32(3)
        signal.signal(signal.SIGALRM, signal.default_int_handler)
        gpu.parallel_for(range(2**60 - 9, 2**60), body)
        print(max(map(interrupt_after, (0.2, 0.4, 0.4))) < 1, out[0], gpu.sum(10, lambda i: i))
    """
    assert run_script(backend, script) == "True 0 45"


@posix
def test_ctrl_c_reaches_a_caller_that_only_waits_for_its_workers(backend):
    script = """
        import signal
        reached = np.zeros(1, np.int64)

        def body(i):
            if i == 99_999:
                parallelgpu.atomic.add(reached, 0, 1)
            while i in (0, 99_999) and parallelgpu.atomic.add(reached, 0, 0) <= i * endless:
                pass

        endless, reached[0] = 0, 1
        gpu.parallel_for(100_000, body)
        endless, reached[0] = 1, 0
        signal.signal(signal.SIGALRM, signal.default_int_handler)
        signal.setitimer(signal.ITIMER_REAL, 0.5)
        try:
            gpu.parallel_for(100_000, body)
        except KeyboardInterrupt:
            print("interrupted")
    """
    if backend != "cpu":
        pytest.skip("tests the CPU's threads")
    assert run_script(backend, script, NUMBA_NUM_THREADS=2) == "interrupted"


def test_the_interpreter_exits_cleanly(backend):
    script = """
        import threading, weakref

        def last_words():
            other = gpu.upload(np.zeros(100_000))  # which would take the place of `kept`, had that been freed
            gpu.parallel_for(100_000, body)
            print(kept.to_array().sum())

        weakref.finalize(np, last_words)  # the first to be made is the last to run
        kept, out = gpu.upload(np.ones(100_000)), np.zeros(100_000)

        def body(i):
            out[i] += kept[i]

        def spin():
            while True:
                gpu.parallel_for(100_000, body)
                started.set()

        for _ in range(20):
            gpu.parallel_for(100_000, body)
        if gpu.backend == "cpu":  # the drivers of GPUs allow no call while they unload
            started = threading.Event()
            threading.Thread(target=spin, daemon=True).start()
            started.wait()
    """
    assert run_script(backend, script) == "100000.0"


def test_the_code_that_workers_run_is_never_freed(backend):
    """They outlive the interpreter, which drops every object as it ends."""
    script = """
        import gc
        from parallelgpu_cpu.scheduler import scheduler
        total = gpu.sum(10**7, lambda i: i % 3)
        del scheduler()._library
        gc.collect()
        print(total == gpu.sum(10**7, lambda i: i % 3))
    """
    if backend != "cpu":
        pytest.skip("tests the CPU's threads")
    assert run_script(backend, script) == "True"
