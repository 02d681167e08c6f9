import html
import logging
import math
import threading

import numpy as np
import pytest

import parallelgpu
from parallelgpu import GpuError, hookimpl
from parallelgpu.api.plugins import plugins


def weigh(row, scale):
    total = 0
    for weight in row:
        total += weight * scale
    return total


@pytest.fixture(scope="module")
def explanation(gpu):
    x, where, table = np.ones(100, "f4"), np.arange(100) % 10, np.ones((10, 3), "f4")
    counts, out = np.zeros(10, int), np.zeros(300, "f4")

    def body(i):
        j = where[i]
        counts[j] += 1
        best = None if x[i] > 0 else (1, 2.0)
        if best is not None and x[i] < -4:
            raise KeyError("<b>&")
        out[i] = weigh(table[j], x[i]) + math.sqrt(x[i])

    found = gpu.explain(100, body)
    assert not (counts.any() or out.any())
    found.body = {line.number - body.__code__.co_firstlineno: line for line in found.lines}
    found.helper = {line.number - weigh.__code__.co_firstlineno: line for line in found.lines}
    return found


def test_types_by_line(explanation):
    body, helper = explanation.body, explanation.helper
    assert (body[0].types, body[1].types) == ({"i": ["int"]}, {"j": ["int64"]})
    assert sorted(body[3].types["best"]) == ["(int, float)", "None"]
    assert helper[0].types == {"row": ["float32[:]"], "scale": ["float32"]}
    assert helper[3].types == {"total": ["float32"]}


def test_costs_by_line(explanation):
    body, helper = explanation.body, explanation.helper
    assert (body[1].checks, body[2].checks, body[5].checks) == ([], ["IndexError"], ["KeyError"])
    assert "sqrt" in body[6].checks
    assert [line for line in explanation.lines if line.shared_updates] == [body[2]]
    assert [line for line in explanation.lines if line.gathers] == [helper[2]]
    assert (body[2].shared_updates, helper[2].gathers) == (["counts"], ["table"])
    assert body[6].doubles > 0 == helper[3].doubles


def test_text_and_html(explanation):
    text, page = str(explanation), explanation._repr_html_()
    for part in ("counts[j] += 1", 'KeyError("<b>&")', "shared counts", explanation.ir, explanation.code):
        assert part
        assert part in text
        assert html.escape(part) in page
    assert "<b>" not in page


def test_explained_transfers_are_those_that_a_profile_counts(gpu):
    x, where, out, kept = np.ones(1000), np.arange(10), np.zeros(1000, "f4"), gpu.allocate(10)

    def body(i):
        out[i] = kept[i] = x[where[i]]

    transfers = {each.name: each for each in gpu.explain(10, body).transfers}
    assert (transfers["out"].type, transfers["out"].access, transfers["x"].access) == ("float32[:]", "write", "read")
    assert (transfers["out"].downloaded + transfers["out"].saved, transfers["kept"][3:]) == (40, (0, 0, 0))
    with gpu.profile() as report:
        gpu.parallel_for(10, body)
    [loop] = report.loops
    for name in ("uploaded", "downloaded", "saved"):
        assert getattr(loop, name) == sum(getattr(each, name) for each in transfers.values())


def test_explain_reports_races_empty_spaces_and_misuse(gpu):
    a = np.zeros(9)

    def body(i):
        a[i + 1] = a[i]

    assert gpu.explain(8, body).remarks[0].startswith("RaceError")
    assert "empty" in str(gpu.explain(0, body))
    with pytest.raises(TypeError):
        gpu.explain(8, None)
    with pytest.raises(parallelgpu.CompileError):
        gpu.explain(8, lambda i: open("x"))  # noqa: PTH123


def test_a_profile_counts_every_call_within_it(gpu):
    a = np.zeros(50)

    def body(i):
        a[i] += 1

    def term(i):
        return a[i]

    with gpu.profile() as outer:
        for _ in range(30):
            gpu.parallel_for(50, body)
    for _ in range(30):
        gpu.parallel_for(50, body)
    with gpu.profile() as warm, gpu.profile() as twin:
        (thread := threading.Thread(target=gpu.parallel_for, args=(50, body))).start()
        thread.join()
        gpu.parallel_for(40, body)
    with gpu.profile() as mixed:
        gpu.sum(50, term)
        with pytest.raises(IndexError):
            gpu.parallel_for(51, body)

    [first], [second] = outer.loops, warm.loops
    assert (first.calls, first.iterations, first.origin.line) == (30, 1500, body.__code__.co_firstlineno)
    assert min(first.compile_seconds, first.run_seconds, first.transfer_seconds) > 0
    assert (second.calls, second.iterations, twin.loops) == (2, 90, [second])
    assert {loop.origin.name: loop.failures for loop in mixed.loops} == {term.__qualname__: 0, body.__qualname__: 1}
    assert "body (test_insight.py:" in str(outer)
    assert "1,500</td>" in outer._repr_html_()


def test_events_reach_the_log(gpu, caplog):
    a = np.zeros(4)

    def body(i):
        a[i] = 7

    with caplog.at_level(logging.INFO, "parallelgpu"):
        for _ in range(30):
            gpu.parallel_for(4, body)
    with caplog.at_level(logging.DEBUG, "parallelgpu"):
        gpu.parallel_for(4, body)
    assert [record.levelname for record in caplog.records] == ["INFO", "DEBUG"]
    assert all(body.__qualname__ in message for message in caplog.messages)


def test_plugins_observe_and_cannot_spoil_a_call(backend):
    events, items = [], [0] * 4

    class Plugin:
        @hookimpl
        def parallelgpu_compiled(self, event):
            events.append(event)
            raise RuntimeError("broken")

        @hookimpl
        def parallelgpu_launched(self, event):
            self.parallelgpu_compiled(event)

    def body(i):
        items[i] += i

    plugins().add(plugin := Plugin(), "observer")
    try:
        with parallelgpu.Gpu(backend=backend, allow_cpu_fallback=True) as gpu, pytest.warns(match="broken"):
            for _ in range(20):
                gpu.parallel_for(4, body)
    finally:
        plugins().manager.unregister(plugin)
    assert items == [0, 20, 40, 60]
    assert [type(event).__name__ for event in events] == ["Compiled"] + ["Launched"] * 20
    for use in (gpu.profile, lambda: gpu.explain(4, body)):
        with pytest.raises(GpuError, match="closed"):
            use()
