"""A later process gets its code without the planner or the emitter, and never the code of another loop."""

import math
import sys
import time

import numpy as np
import pytest
from process.child_process import run_script

import parallelgpu
from parallelgpu import ir
from parallelgpu.backend import code_cache
from parallelgpu_cpu import planner


@pytest.fixture(autouse=True)
def _empty_cache(tmp_path, monkeypatch):
    monkeypatch.setenv("PARALLELGPU_CACHE", str(tmp_path / "cache"))
    monkeypatch.delenv("PARALLELGPU_VERIFY")


def doubled(size, step=1):
    """On a Gpu of its own, which has only the disk to go by."""
    x, out = np.arange(size * step, dtype=np.float32), np.zeros(size, np.float32)
    with parallelgpu.Gpu(backend="cpu") as gpu:
        gpu.parallel_for(size, lambda i: out.__setitem__(i, x[i * step] * 2))
    return np.array_equal(out, x[::step] * 2)


def test_a_second_process_plans_nothing():
    script = """
        import os
        from parallelgpu_cpu import planner
        if os.environ["PYTHONHASHSEED"] == "2":
            planner.Planner.choose = None
        for size in (3, 100, 5000):
            z, out = np.arange(size) * 1j, np.zeros(size, complex)
            gpu.parallel_for(size, lambda i: out.__setitem__(i, z[i] + sum(range(i % 5))))
            print(out[2], gpu.sum(out.real), gpu.scan(np.arange(size))[2])
    """
    assert run_script("cpu", script, PYTHONHASHSEED=1) == run_script("cpu", script, PYTHONHASHSEED=2)


def test_a_call_of_about_the_same_size_plans_nothing(monkeypatch):
    assert doubled(5000)
    monkeypatch.setattr(planner.Planner, "choose", None)
    assert doubled(5001)


def test_a_call_of_another_kind_gets_its_own_code():
    assert all(doubled(size, step) for size in (4096, 4095, 64, 63, 1) for step in (2, 3, 9, 10))


def test_the_planner_favours_code_that_came_from_the_disk():
    def builds(sizes):
        before, out = code_cache.builds.count, np.zeros(5000)
        with parallelgpu.Gpu(backend="cpu") as gpu:
            for size in sizes:
                gpu.parallel_for(size, lambda i: out.__setitem__(i, i))
        return code_cache.builds.count - before

    assert builds([1]) and not builds([1, 40])


def test_torn_entries_are_made_again(tmp_path):
    assert doubled(100)
    for entry in tmp_path.glob("cache/*/*"):
        entry.write_bytes(entry.read_bytes()[:-1])
    before = code_cache.builds.count
    assert doubled(100) and doubled(100) and code_cache.builds.count == before + 1


def test_an_edition_follows_the_files_and_is_unique_if_they_changed_after_the_import(tmp_path, monkeypatch):
    (source := tmp_path / "package" / "inner" / "code.py").parent.mkdir(parents=True)
    monkeypatch.setitem(sys.modules, "package", type("Package", (), {"__path__": [tmp_path / "package"]}))

    def edition(imported):
        monkeypatch.setattr(code_cache, "_IMPORTED", imported)
        return code_cache.edition.__wrapped__("package")

    later = time.time_ns() * 2
    assert edition(later) != edition(later)  # it has no files
    source.write_text("one")
    assert (first := edition(later)) == edition(later)
    source.write_text("other")
    assert first != edition(later)
    assert edition(0) != edition(0)


def test_a_fingerprint_tells_apart_what_the_printer_does_not():
    def kernel(number=math.nan, rare=False, fast_math=False, swap=False):
        index, flag, out = ir.Value(ir.I64), ir.Param(ir.BOOL, "flag"), [ir.Storage("out"), ir.Storage("out")]
        block = ir.Block()
        store = ir.Store(out[swap], (index, ir.const(ir.F64, number)), item=ir.next_serial())
        block.body = [ir.If((flag,), [ir.Jump(block, ())], rare), store, ir.Jump(block, ())]
        return ir.fingerprint(ir.Kernel("body", [index], [flag], out, [block], fast_math))

    assert kernel() == kernel()
    assert kernel() not in (kernel(-math.nan), kernel(rare=True), kernel(fast_math=True), kernel(swap=True))
