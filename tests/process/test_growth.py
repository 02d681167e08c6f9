"""What the library keeps, and for how long."""

import array
import ctypes
import gc
import tracemalloc
import weakref
from dataclasses import dataclass

import numpy as np
import pytest
from small_loops import distinct_body, scatter

from parallelgpu.runtime import engine, loops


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


def test_later_calls_take_no_more_of_the_device(gpu, monkeypatch):
    if not (driver := getattr(gpu._engine.device, "driver", None)):
        pytest.skip("the device has no memory of its own")

    def calls():
        for turn in range(4):
            scatter(gpu, np.arange(40) + turn % 2, turn)  # every other one fails
            gpu.allocate(1000)

    calls()
    monkeypatch.setattr(driver, "reserve", lambda size: pytest.fail(f"{size} more bytes"))
    for _ in range(25):
        calls()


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


class HeapUse(ctypes.Structure):
    _fields_ = (("before", ctypes.c_size_t * 7), ("taken", ctypes.c_size_t), ("after", ctypes.c_size_t * 2))


@pytest.fixture
def growth(backend, monkeypatch):
    """The bytes that each turn of a function leaves on the C heap."""
    if backend != "cpu" or not (count := getattr(ctypes.pythonapi, "mallinfo2", None)):
        pytest.skip("measures the CPU's compiler, with glibc's own count")
    count.restype = HeapUse
    monkeypatch.setenv("PARALLELGPU_CACHE", "off")

    def measure(turn, turns):
        taken = []
        for start in (0, turns):
            for number in range(start, start + turns):
                turn(number)
            gc.collect()
            taken.append(count().taken)
        return (taken[1] - taken[0]) / turns

    return measure


def test_distinct_bodies_leave_nothing_behind(open_gpu, growth, monkeypatch):
    monkeypatch.setattr(engine, "MAX_BODIES", 2)
    monkeypatch.setattr("parallelgpu_cpu.jit._LIBRARIES_OF_A_LINKER", 8)
    gpu, out = open_gpu(), np.zeros(4)
    assert growth(lambda number: gpu.parallel_for(4, distinct_body(number, out)), 40) < 1000


def test_llvm_keeps_little_and_code_that_is_kept_still_runs(growth):
    from parallelgpu_cpu import jit, target

    module = jit.Module("define i64 @seven() {\nret i64 7\n}", needs_vectorising=True)
    compiler = jit.compiler(target.chosen_target())
    kept = jit.link(code := compiler.machine_code(module), {}, ["seven"])
    assert growth(lambda _: compiler._optimise(module), 72) < 400
    assert growth(lambda _: jit.link(code, {}, ["seven"]), 256) < 400
    assert ctypes.CFUNCTYPE(ctypes.c_int64)(kept["seven"])() == 7
