"""A count that comes from data is checked at its ends. Whatever those are, the call gives Python's answer."""

import random

import numpy as np
import pytest

from guarded import guarded
from oracle import compare

LINES = [
    "total += a[k]",
    "total += a[k + 1] - b[k]",
    "total = total * 0.5 + b[k - 1]",
    "out[i, k] = a[k] * 2",
    "out[i, k + 2] += grid[i, k]",
    "if a[k] > 50: total += b[k + 3]",
    "if k > 0: total += a[k - 1]",
    "if b[k] > 90: continue",
    "if a[k] > 95: break",
    "for j in range(i % 3): total += b[k + 1] * j",
]
ODD_ENDS = [(-1, -1), (90, 90), (90, -90), (-5, 3), (-9, -2), (-41, 2), (0, 3), (30, 38), (30, 40), (39, 41), (40, 41)]


@pytest.mark.parametrize("seed", range(40))
def test_random_loops_over_usual_and_unusual_ends(gpu, seed):
    chance = random.Random(seed)
    count = chance.choice(["range(starts[i], stops[i])"] * 3 + ["range(stops[i])", "range(starts[i], 37)"])
    lines = ["def body(i):", " total = 0.0", f" for k in {count}:"]
    lines += [*(f"  {line}" for line in chance.sample(LINES, chance.randint(1, 3))), " totals[i] = total"]
    code, dtype = compile("\n".join(lines), f"seed {seed}", "exec"), chance.choice(["i1", "i4", "i8"])

    def case(gpu, odd):
        rng = np.random.default_rng(seed)
        starts, stops = rng.integers(1, 37, (2, 70)).astype(dtype)
        starts[50], stops[50] = odd
        a, b, grid = (guarded(rng.random(shape) * 100, at_end=seed % 2) for shape in (40, 41, (70, 40)))
        scope = {"a": a, "b": b, "grid": grid, "starts": starts, "stops": stops}
        exec(code, scope := scope | {"out": np.zeros((70, 42)), "totals": np.zeros(70)})
        gpu.parallel_for(70, scope["body"])
        return scope["out"], scope["totals"]

    for odd in [(3, 9), *chance.sample(ODD_ENDS, 3)]:
        compare(gpu, lambda gpu, odd=odd: case(gpu, odd))


def test_a_failure_is_worded_for_its_own_pass_and_changes_nothing(gpu):
    starts, values, out = np.array([0, 4, 9, 15]), np.ones(12), np.zeros(20)

    def body(i):
        for k in range(starts[i], starts[i + 1]):
            out[k] = values[k]

    with pytest.raises(IndexError, match=r"(?s)index 12 .*iteration 2\b"):
        gpu.parallel_for(3, body)
    assert not out.any()


def test_no_pass_has_a_check(gpu):
    starts, values, out = np.array([0, 4, 9, 12]), np.ones(12), np.zeros(3)

    def body(i):
        for k in range(starts[i], starts[i + 1]):
            out[i] += values[k]

    before, _, inside = gpu.explain(3, body).ir.partition("loop (")
    assert "fail" in before
    assert "fail" not in inside
