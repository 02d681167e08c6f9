"""Lanes that leave an uneven loop early take new iterations, while the others go on with theirs."""

import functools
import random

import numpy as np
import pytest

from parallelgpu_cpu import assembly, device, making

from guarded import guarded
from oracle import compare
from refills import always_refill

TILES = [("avx512", (32, 2, 1)), ("avx512", (64, 1, 1)), ("avx512", (16, 1, 1)), ("avx2", (32, 4, 1))]
TILES += [("baseline", (64, 2, 1)), ("neon", (32, 2, 1))]


@pytest.fixture
def layouts(monkeypatch):
    """Of the code that has been generated."""
    seen, emit = [], making.emit
    monkeypatch.setattr(making, "emit", lambda plan, layout, *rest: seen.append(layout) or emit(plan, layout, *rest))
    return seen


@pytest.fixture
def open_refilling(open_cpu, monkeypatch, layouts):
    always_refill(monkeypatch)
    opened = []
    yield lambda *args: opened.append(open_cpu(*args)) or opened[-1]
    assert not opened or any(each.refills for each in layouts)


def random_source(rng):
    """An uneven loop under some branches and loops, with exits of every kind, and work before and after it."""

    def test():
        return f"{rng.choice(['x', 'y', 'c', 'x + r'])} % {rng.randrange(2, 9)} == {rng.randrange(2)}"

    def work():
        return rng.choice(
            [
                "y = (y * 31 + x) % 1009",
                "y += int(seeds[r, (c + y) % width])",
                "z = z * 0.5 + y",
                "kept[x % 3] += y % 101",
                "out[r, c] += y",
                "counts[y % 5] += 1",
                f"if {test()}: y += kept[y % 3]",
                "for k in range(y % 4): z += k",
            ]
        )

    def some(*others):
        return [rng.choice([work(), work(), *others]) for _ in range(rng.randrange(4))]

    inside = some(f"if {test()}: continue", f"if {test()} and x < 9: break", f"if x < 4 and {test()}: return")
    lines = [rng.choice(["while x > 0:", "for _ in range(x):"]), " x -= 1", *(" " + each for each in inside)]
    lines += rng.choice([[], ["else:", " " + work()]])
    for depth in range(rng.randrange(3)):
        branch = [f"if not {test()}:", *(" " + each for each in [*some(), *lines, *some()])]
        lines = branch + rng.choice([[], ["else:", " " + work()]])
        if rng.random() < 0.5:
            again = [*some(), f"x = (int(seeds[r, c]) + {depth}) * (n{depth} + 1) % 23", *lines, *some()]
            lines = [f"for n{depth} in range(len(seeds) + {depth}):", *(" " + each for each in again)]
    start = ["x, y, z, kept = int(seeds[r, c]), r, 0.0, [0, c, 2]", *some(f"if {test()}: return")]
    return "\n ".join(["def body(r, c):", *start, *lines, *some(), "out[r, c] += z + y + x + kept[1]"])


@pytest.mark.parametrize("seed", range(24))
def test_random_flow_around_an_uneven_loop(open_refilling, monkeypatch, seed):
    rng = random.Random(seed)
    source, width = random_source(rng), rng.randrange(64, 100)
    if seed % 4 == 0:
        monkeypatch.setattr(assembly, "_LONGEST_FUNCTION", 0)
        monkeypatch.setattr(assembly, "_PIECE", 60)

    def case(gpu):
        seeds = guarded(np.random.default_rng(seed).geometric(0.08, (7, width)) - 1, at_end=True)
        data = {"seeds": seeds, "width": width, "out": np.zeros(seeds.shape), "counts": np.zeros(5, int)}
        exec(source, data)
        gpu.parallel_for(seeds.shape, data["body"])
        return data["out"], data["counts"]

    compare(open_refilling(*rng.choice(TILES[:5])), case)


def orbits(gpu, n):
    visits, steps = np.zeros(n, int), np.zeros(n, int)

    @gpu.parallel_for(n)
    def _(i):
        x = i + 1
        visits[i] += 1
        while x > 1:
            x = 3 * x + 1 if x % 2 else x // 2
            steps[i] += 1

    return visits, steps


@pytest.mark.parametrize(("target", "tile"), TILES, ids=str)
def test_every_iteration_runs_once(open_refilling, target, tile):
    gpu = open_refilling(target, tile)
    for n in (32, 33, 63, 65, 1000, 3001):
        compare(gpu, functools.partial(orbits, n=n))


@pytest.mark.parametrize(("target", "tile"), TILES, ids=str)
def test_a_parked_failure_wins_and_stops_what_would_never_end(open_refilling, target, tile):
    gpu, shape = open_refilling(target, tile), (40, 70)
    out = np.zeros(shape)
    for lowest in [(0, 0), (0, 69), (21, 17), (39, 69)]:
        lengths = np.random.default_rng(0).integers(1, 9, shape)
        lengths[lowest], position = 300_000, lowest[0] * shape[1] + lowest[1]
        lengths.flat[position + 1 :: 3] = 2**62

        def body(r, c):
            x = 1.0
            for k in range(lengths[r, c]):
                x = x * 0.5 + 1
                assert (r, c) < lowest or k < lengths[r, c] - 1
            out[r, c] = x

        with pytest.raises(AssertionError) as caught:
            gpu.parallel_for(shape, body)
        assert str(lowest) in "".join(caught.value.__notes__)
        assert not out.any()


def test_a_thread_whose_lanes_are_all_parked_keeps_the_chunk_that_it_took_over(open_refilling):
    """One thread is held up at the start. Another fails at the end, and then helps with the lowest iterations."""
    gpu, rng = open_refilling("avx2", (64, 1, 1)), np.random.default_rng(0)
    lengths, out = rng.integers(1, 4, 20_000), np.zeros(20_000)
    lengths[:4] = 100_000

    def body(i):
        assert i not in (low, high), i
        x = 1.0
        for _ in range(rounds):
            for _ in range(lengths[i]):
                x = x * 0.5 + 1
        out[i] = x

    for _ in range(600):
        lengths[-40:] = rng.integers(1, 1500, 40)
        rounds, low, high = 6, int(rng.integers(4, 24)), len(out) - int(rng.integers(5, 9))
        with pytest.raises(AssertionError, match=rf"^{low}\b"):
            gpu.parallel_for(len(out), body)


def count_up(gpu, lengths, out):
    @gpu.parallel_for(len(out))
    def _(i):
        x = np.float32(0)
        for _ in range(lengths[i]):
            x = x * x * 0 + x + 1
        out[i] = x // lengths[i] * x


def test_lanes_are_refilled_once_they_are_seen_to_wait(open_cpu, layouts):
    gpu, out = open_cpu("avx2"), np.zeros(1000, np.float32)
    lengths = np.where(np.arange(len(out)) % 13 == 0, 50_000, 1).astype(np.int32)
    for _ in range(4):
        count_up(gpu, lengths, out)
        assert (out == lengths).all()
    assert [each.refills for each in layouts] == [False, True]


def test_a_long_first_call_changes_its_layout_part_way(open_cpu, monkeypatch, layouts):
    monkeypatch.setattr(device, "_WORTH_COMPILING", 0)
    monkeypatch.setattr(device, "_LEAST_TRIAL", 0)
    lengths = np.where(np.arange(4999) % 13 == 0, 100_000, 1).astype(np.int32)
    count_up(open_cpu("avx2"), lengths, out := np.zeros(len(lengths), np.float32))
    assert (out == lengths).all()
    assert [each.refills for each in layouts] == [False, True]


@pytest.mark.parametrize("first_failure", [None, 0, 255, 256, 1029])
def test_a_call_in_two_parts(open_cpu, monkeypatch, first_failure):
    monkeypatch.setattr(device, "_LEAST_TRIAL", 0)

    def case(gpu):
        out = np.zeros((1030, 3), int)

        @gpu.parallel_for(out.shape)
        def _(r, c):
            while out[r, c] < (r + c) % 5:
                out[r, c] += 2
            if first_failure is not None and r >= first_failure:
                raise ValueError(r)
            out[r, c] += 1

        return out

    if first_failure is None:
        compare(open_cpu("baseline", (32, 1, 2)), case)
    else:
        with pytest.raises(ValueError, match=rf"^{first_failure}\b"):
            case(open_cpu("baseline", (32, 1, 2)))
