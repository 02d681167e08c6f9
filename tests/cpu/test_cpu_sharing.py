"""Shared updates come out the same in each thread's copy, by atomics, and on one thread alone."""

import random

import numpy as np
import pytest

from parallelgpu import atomic
from parallelgpu_cpu import planner
from parallelgpu_cpu.sharing import Sharing, choose_sharing

from guarded import guarded
from oracle import assert_same, compare

SHARINGS = {
    "copies": Sharing(1e9, 1e9),
    "atomics": Sharing(0, 0),
    "copies, or else alone": Sharing(1e9, 0, prefers_alone=True),
    "alone for want of copies": Sharing(0, 1e9, prefers_alone=True),
    "alone": Sharing(0, 0, prefers_alone=True, is_alone=True),
}
TILES = [("avx512", (32, 2, 2)), ("avx512", (8, 1, 1)), ("avx2", (64, 1, 4)), ("baseline", (32, 1, 1))]
TILES += [("neon", (32, 2, 2)), ("avx512", (0, 1, 1))]
UPDATES = ["{0} += {1}", "{0} -= {1}", "{0} = max({0}, {1})", "{0} = min({1}, {0})", "{0} ^= {1}", "{0} |= {1}"]
COUNTS, TOTAL = [0] * 256, np.zeros(1, int)
PLACES = ["k", "k", "i + k", "at[i] + k", "at[i]", "i", "i // 9", "3", "at[k]", "2 * k", "60 - k", "min(i + k, 70)"]


@pytest.fixture(params=SHARINGS)
def _sharing(request, monkeypatch):
    monkeypatch.setattr(planner, "choose_sharing", lambda *_: SHARINGS[request.param])


@pytest.mark.usefixtures("_sharing")
@pytest.mark.parametrize("seed", range(24))
def test_random_accumulations(open_cpu, seed):
    choose = random.Random(seed).choice
    dtype, is_nested = choose(["i1", "u2", "i4", "u8", "f4", "f8"]), choose([True, False])
    update = choose(UPDATES[:4] if "f" in dtype else UPDATES)
    lines = [update.format(f"{choose(['out', 'out', 'more'])}[{choose(PLACES)}]", "a[i, k]") for _ in range(2)]
    lines = [choose(["", "", "if a[i, k] > 3: ", "if i % 3: "]) + line for line in lines]
    header = ["def body(i):", f" for k in range({choose(['37', 'i % 38'])}):"] if is_nested else ["def body(i, k):"]
    code = compile("\n".join([*header, *(f"  {line}" for line in lines)]), f"seed {seed}", "exec")

    def case(gpu):
        rng = np.random.default_rng(seed)
        outs = {name: guarded(rng.integers(0, 9, 337).astype(dtype), at_end=seed % 2) for name in ("out", "more")}
        exec(code, scope := {**outs, "a": rng.integers(0, 9, (301, 37)).astype(dtype), "at": rng.permutation(301)})
        gpu.parallel_for(301 if is_nested else (301, 37), scope["body"])
        return outs

    compare(open_cpu(*TILES[seed % len(TILES)]), case)


@pytest.mark.usefixtures("_sharing")
def test_a_long_launch_loses_nothing_and_touches_nothing_else(open_cpu):
    picks = np.arange(400_000) * 7919 % 5003
    sums, shorts, explicit, listed = np.full(2 * 5010, -0.0), np.zeros(300, np.uint8), np.zeros(5003, int), [0] * 5003
    evens = sums[::2]

    def body(i):
        evens[picks[i]] += 1
        shorts[picks[i] % 300] += 1
        atomic.add(explicit, picks[i], 1)
        listed[picks[i]] += 1

    open_cpu("baseline").parallel_for(len(picks), body)
    counts, expected = np.bincount(picks), np.full(len(sums), -0.0)
    expected[: 2 * len(counts) : 2] = counts
    assert_same([sums, shorts], [expected, np.bincount(picks % 300).astype(np.uint8)])
    assert explicit.tolist() == listed == counts.tolist()


@pytest.mark.usefixtures("_sharing")
def test_a_failure_in_a_row_undoes_the_other_rows(gpu):
    out, starts = np.ones(1000), np.arange(960)

    def body(i):
        for k in range(50):
            out[starts[i] + k] += k

    with pytest.raises(IndexError, match=r"(?s)index 1000 .*iteration 951\b"):
        gpu.parallel_for(len(starts), body)
    assert (out == 1).all()


def escape_times(i):
    x = i / 1000
    for k in range(256):
        x = 3.9 * x * (1 - x)
        if x > 0.97:
            COUNTS[k] += 1
            break


def close_pairs(i):
    for j in range(1000):
        if abs(i - j) < 1:
            COUNTS[j % 256] += 1


def walks(i):
    while i > 1:
        i = i // 2 if i % 2 == 0 else 3 * i + 1
        TOTAL[0] += 1
    COUNTS[i % 256] += 1


def tally(i):
    COUNTS[i * i % 256] += 1


@pytest.mark.parametrize("body", [escape_times, close_pairs, walks, tally])
def test_only_a_loop_that_does_little_but_update_runs_alone(open_cpu, monkeypatch, body):
    chosen = []

    def on_two_threads(plan, work, counts, threads):
        chosen.append(choose_sharing(plan, work, counts, 2))
        return chosen[-1]

    monkeypatch.setattr(planner, "choose_sharing", on_two_threads)
    open_cpu("baseline").parallel_for(1000, body)
    assert {each.prefers_alone for each in chosen} == {body is tally}
