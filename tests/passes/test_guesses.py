"""A loop guesses that its data is usual. Where it is not, the call still gives Python's answer."""

import math
from collections import namedtuple

import numpy as np
import pytest

from parallelgpu.runtime.engine import CALLS_BEFORE_SHORTCUT

from oracle import like_python

TABLE = np.arange(50) * 3
USUAL = np.linspace(0, 40, 100)


def usual_but(value):
    return np.where(np.arange(len(USUAL)) == 70, value, USUAL)


@pytest.mark.parametrize("warm_calls", [0, CALLS_BEFORE_SHORTCUT + 1])
@pytest.mark.parametrize("odd", [-1.5, -50.9, -51, 49.5, 2.0**30, -(2.0**30), 2.0**40, math.inf, math.nan])
@pytest.mark.parametrize("use", [lambda k: TABLE[k] + TABLE[k + 1], lambda k: k // 3 + k % 5 * 2**31])
@like_python
def test_unusual_data(gpu, use, odd, warm_calls):
    results = []
    for x in [USUAL] * warm_calls + [usual_but(odd), USUAL]:
        results.append((out := np.zeros(len(x), int), listed := [0] * len(x)))

        @gpu.parallel_for(len(x))
        def _(i):
            out[i] = listed[i] = use(int(x[i]))

    return results


@like_python
def test_an_update_is_never_run_twice(gpu):
    x, counts, totals = usual_but(-2), gpu.allocate(50, int), gpu.allocate(len(USUAL), int)

    @gpu.parallel_for(len(x))
    def _(i):
        totals[i] += 1
        counts[int(x[i])] += 1

    return counts.to_array(), totals.to_array()


@like_python
def test_reductions_and_maps(gpu):
    x = usual_but(-2)

    def value(i):
        return TABLE[int(x[i])]

    return gpu.sum(len(x), value), gpu.collect(len(x), value), gpu.map(lambda v: TABLE[int(v)], x)


@like_python
def test_a_body_that_needs_another_trace_at_each_call(gpu):
    class Settings:
        def __getattr__(self, name):
            return namedtuple("Setting", "value")(3)

    x, out, settings = usual_but(-2), np.zeros(len(USUAL), int), Settings()

    @gpu.parallel_for(len(x))
    def _(i):
        out[i] = TABLE[int(x[i])] * settings.scale.value

    return out


@like_python(raises=ValueError)
def test_a_check_that_resembles_that_of_int(gpu):
    x = usual_but(-2)

    @gpu.parallel_for(len(x))
    def _(i):
        if not (x[i] >= 0) & (x[i] < 2.0**63):
            raise ValueError


def test_a_failure_after_a_wrong_guess_changes_nothing(gpu):
    picks, out = np.arange(40), np.zeros(40, int)
    picks[[5, 30]] = -1, 77

    def body(i):
        out[i] = TABLE[picks[i]]

    with pytest.raises(IndexError, match=r"(?s)77.*iteration 30") as caught:
        gpu.parallel_for(len(out), body)
    assert caught.value.__context__ is None
    assert not out.any()


def test_a_failing_call_counts_once_and_only_the_first_compiles(gpu):
    picks, out = np.arange(40), np.zeros(40, int)

    def body(i):
        out[i] = TABLE[picks[i]]

    gpu.parallel_for(len(out), body)
    picks[9] = -51
    for is_first in (True, False):
        with gpu.profile() as report, pytest.raises(IndexError):
            gpu.parallel_for(len(out), body)
        [loop] = report.loops
        assert (loop.calls, loop.failures, loop.compile_seconds > 0) == (1, 1, is_first)


@pytest.mark.parametrize("count", [17, 100, 3001])
@like_python
def test_an_update_that_would_fail_if_it_were_repeated(gpu, count):
    picks = np.arange(count) % len(TABLE)

    @gpu.parallel_for(count)
    def _(i):
        picks[i] = TABLE[picks[i]] + 10**9

    return picks


@pytest.mark.parametrize("warm_calls", [0, CALLS_BEFORE_SHORTCUT + 1])
@like_python
def test_updates_of_the_hosts_arrays_are_undone_before_they_run_again(gpu, warm_calls):
    counts, totals = np.zeros(50, int), np.zeros(len(USUAL))
    for x in [USUAL] * warm_calls + [usual_but(-2)]:

        @gpu.parallel_for(len(x))
        def _(i):
            totals[i] += x[i]
            counts[int(x[i])] += 1

    return counts, totals


@pytest.mark.parametrize("count", [17, 100, 1001])
def test_usual_data_spoils_no_guess(gpu, count):
    logs, picks, table = np.full(count, 0.5), np.arange(count), np.full(count, 2.0)

    @gpu.parallel_for(count)
    def body(i):
        logs[i] = math.log(logs[i] * table[picks[i]] / 2)

    loop, _ = gpu._engine.find((count,), body)
    assert loop._guessing


def test_small_numbers_are_narrow(gpu):
    out = np.zeros(len(USUAL))

    def body(i):
        out[i] = TABLE[int(USUAL[i])]

    explanation = gpu.explain(len(out), body)
    assert "i64 = add" not in explanation.ir.partition("fail")[0]
    assert ": i32 = cast" in explanation.ir
    assert len(explanation.lines[-1].checks) == 2


@like_python
def test_hundreds_of_gathers_from_one_array(gpu):
    data = {"table": np.arange(999), "picks": np.arange(8), "out": np.zeros(8, int)}
    lines = [f"t += table[picks[i] + {k}]" for k in range(400)]
    exec("\n ".join(["def body(i):", "t = table[0]", *lines, "out[i] = t"]), data)
    gpu.parallel_for(8, data["body"])
    return data["out"]
