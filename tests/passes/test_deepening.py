"""An inner loop whose passes are independent becomes an axis of the space, and no other does."""

import random

import numpy as np
import pytest

from parallelgpu import atomic
from parallelgpu.runtime.engine import CALLS_BEFORE_SHORTCUT

from oracle import compare, like_python

ROWS, WIDTH = 5, 37
SWEEP = "for k in range(W): out[i, k] = k - i"


def run(source, gpu):
    data = {"a": np.arange(ROWS * WIDTH).reshape(ROWS, WIDTH) * 7 % 23, "np": np, "atomic": atomic, "W": WIDTH}
    data |= {"out": np.ones((ROWS, WIDTH), int), "flat": np.ones(ROWS * WIDTH, int), "jagged": data["a"].tolist()}
    exec("def body(i):\n " + source.replace("\n", "\n "), data)
    explanation = hasattr(gpu, "explain") and gpu.explain(ROWS, data["body"])
    gpu.parallel_for(ROWS, data["body"])
    return (data["out"], data["flat"], data["jagged"]), explanation and "independent" in str(explanation.remarks)


@pytest.mark.parametrize(
    ("source", "is_deepened"),
    [
        ("for k in range(W): out[i, k] += a[i, k] * k", True),
        ("t = a[i, 0] / 3\nfor k in range(1, W - 1): out[i, k] = t + a[i, k - 1] + a[i, k + 1]", True),
        ("for k, x in enumerate(a[i]): out[i, k] = x", True),
        ("out[i] = a[i] * 2", True),
        ("for k in range(i * W, (i + 1) * W): flat[k] = k - i", True),
        ("if a[i, 1] > 9: return\nfor k in range(W):\n if k % 3: continue\n out[i, k] = k", True),
        ("for k in range(W):\n t = 0\n for j in range(a[i, k]): t += j\n out[i, k] = t", True),
        ("for k in range(W): out[i, k] = a[i, a[i, k]]", True),
        (SWEEP + "\nfor j in range(3):\n for k in range(W): out[i, k] += a[j, k] * a[i, j]", True),
        (SWEEP + "\nfor k in range(i * W, i * W + W): flat[k] = k", True),
        (f"if a[i, 0] > 9:\n {SWEEP}\nelse:\n out[i] = 3", True),
        ("t = 1\nfor j in range(a[i, 2]):\n t ^= j\n out[i] += t", True),
        (SWEEP + "\nfor k in range(W - 1): out[i, k] += 1", False),
        (SWEEP + "\nfor k in range(W): flat[i * W + k] = out[i, W - 1 - k]", False),
        ("for j in range(2):\n for k in range(W - 1): out[i, k + j] += k * out[i, k + j]", False),
        ("for j in range(3):\n f = out[i, j]\n for k in range(W): out[i, k] += f", False),
        ("for j in range(W):\n if a[i, j] == 0: out[i] += j", False),
        ("t = 0\nfor k in range(W): t += a[i, k]\nfor k in range(W): out[i, k] = t", False),
        ("for k in range(8): out[i, k] = k", False),
        ("for k in range(1, W): out[i, k] += out[i, k - 1]", False),
        ("for k in range(W - 1): out[i, k] += out[i, k + 1]", False),
        ("for k in range(W): out[i, k] = out[i, W - 1 - k] + k", False),
        ("for k in range(W - 1): out[i, k] = k; out[i, k + 1] = -k", False),
        ("for k in range(W): out[i, k // 2] = k", False),
        ("for k in range(W): out[i, a[i, k]] = k", False),
        ("for k in range(W): flat[i] += a[i, k]", False),
        ("t = out[i, 3]\nfor k in range(W): out[i, k] = t + k", False),
        ("t = 0\nfor k in range(W): t += k; out[i, k] = t", False),
        ("flat[i] += 1\nfor k in range(W): out[i, k] = k", False),
        ("for k in range(W): out[i, k] = k\nflat[i] += 1", False),
        ("for k in range(W):\n if a[i, k] == 5: break\n out[i, k] = k", False),
        ("for k in range(i, W): out[i, k] = k", False),
        ("for k in range(0, W, 2): out[i, k] = k", False),
        ("t = np.zeros(3)\nfor k in range(W): t[k % 3] += 1; out[i, k] = t[0]", False),
        ("for k in range(W): out[i, k] = atomic.add(flat, i, 1)", False),
        ("for k in range(1, W): jagged[i][k] += jagged[i][k - 1]", False),
    ],
)
def test_which_loops(gpu, source, is_deepened):
    compare(gpu, lambda gpu: run(source, gpu)[0])
    assert run(source, gpu)[1] == is_deepened


@pytest.mark.parametrize("seed", range(12))
def test_random_rows(gpu, seed):
    rng = random.Random(seed)

    def place():
        return rng.choice(["k", "k", "k", "k + 1", "k - 1", "W - 1 - k", "2", "a[i, k]"])

    lines = [f" out[i, {place()}] {rng.choice(['=', '+='])} {rng.choice(['a', 'out'])}[i, {place()}] + k" for _ in "12"]
    source = "\n".join([f"for k in range({rng.randrange(3)}, W - {rng.randrange(3)}):", *lines[: rng.randint(1, 2)]])
    compare(gpu, lambda gpu: run(source, gpu)[0])


@pytest.mark.parametrize("seed", range(24))
def test_random_nests_of_sweeps(gpu, seed):
    rng = random.Random(seed)

    def lines(depth):
        if depth == 2 or rng.random() < 0.5:
            there = rng.choice(["k"] * 9 + ["k - 1", "j", "a[i, k] + j"])
            value = rng.choice([f"out[i, {there}] % 11", f"a[j, {there}]", "99 // (a[i, k] + j - 1)"])
            return [f"for k in range({rng.choice([0] * 9 + [1])}, W): out[i, k] {rng.choice(['=', '+='])} {value}"]
        head = rng.choice(["for j in range(3):", "for j in range(a[i, 1] % 4):", "if a[i, j] % 2:"])
        return [head, *(" " + line for _ in range(rng.randint(1, 2)) for line in lines(depth + 1))]

    source = "\n".join(["j = 2", *lines(0), *lines(0)])
    compare(gpu, lambda gpu: run(source, gpu)[0])


@like_python
def test_two_loops_and_sizes_that_change(gpu):
    results = []
    for shape in [(3, 20, 33)] * (CALLS_BEFORE_SHORTCUT + 2) + [(2, 17, 70), (3, 20, 2), (3, 2, 20), (3, 0, 5)]:
        results.append(out := np.zeros(shape))

        @gpu.parallel_for(len(out))
        def _(i, out=out):
            for j in range(out.shape[1]):
                for k in range(1, out.shape[2]):
                    out[i, j, k] = i * 1e4 + j * 100 + k

    return results


@pytest.mark.parametrize("warm_calls", [0, CALLS_BEFORE_SHORTCUT + 1])
def test_the_first_failure_in_the_lowest_row_is_raised(gpu, warm_calls):
    out, table, where = np.zeros((40, 100)), np.ones(9), np.zeros((40, 100), int)

    def body(i):
        for k in range(out.shape[1]):
            out[i, k] += table[where[i, k]]

    for _ in range(warm_calls):
        gpu.parallel_for(range(2, 40), body)
    before = out.copy()
    where[[8, 7, 7, 30], [0, 99, 70, 1]] = 111, 222, 333, 444
    with pytest.raises(IndexError, match=r"(?s)333.*iteration 7\b"):
        gpu.parallel_for(range(2, 40), body)
    assert np.array_equal(out, before)


@pytest.mark.parametrize("warm_calls", [0, CALLS_BEFORE_SHORTCUT + 1])
def test_an_early_sweep_fails_before_an_early_pass_of_a_later_one(gpu, warm_calls):
    out, table, where = np.zeros((4, 50)), np.ones(9), np.zeros((3, 50), int)

    def body(i):
        for j in range(len(where)):
            for k in range(out.shape[1]):
                out[i, k] += table[where[j, k]]

    for _ in range(warm_calls):
        gpu.parallel_for(len(out), body)
    before = out.copy()
    where[[1, 2], [49, 0]] = 111, 222
    with pytest.raises(IndexError, match=r"(?s)111.*iteration 0\b"):
        gpu.parallel_for(len(out), body)
    assert np.array_equal(out, before)


@pytest.mark.parametrize("kind", ["around", "within", "nested"])
def test_a_failure_keeps_a_row_from_a_loop_that_would_not_end(gpu, kind):
    out, steps = np.zeros((4, 4096), int), np.ones(4096, int)
    steps[-1] = -(2**60)

    def around(i):
        left = 1.0
        while left > 0:
            for k in range(len(steps)):
                assert steps[k] > 0
                out[i, k] += 1
            left -= float(steps[-1])

    def within(i):
        for k in range(len(steps)):
            assert steps[k] > 0
            out[i, k] = 0
        for k in range(len(steps)):
            for t in range(-steps[-1]):
                out[i, k] = out[i, k] * 3 ^ t

    def nested(i):
        for k in range(len(steps)):
            assert steps[k] > 0
            out[i, k] = 0
        n = -steps[-1] % 65521
        for k in range(len(steps)):
            for t in range(n):
                for u in range(n):
                    for _ in range(n):
                        out[i, k] = out[i, k] * 3 ^ t ^ u

    with pytest.raises(AssertionError):
        gpu.parallel_for(len(out), {"around": around, "within": within, "nested": nested}[kind])
    assert not out.any()


def test_a_check_after_the_loop_comes_second(gpu):
    out, divisors = np.zeros((2, 50)), [1] * 49 + [0]

    def body(i):
        for k in range(50):
            out[i, k] = 1 / divisors[k]
        assert divisors[i] > 1

    with pytest.raises(ZeroDivisionError):
        gpu.parallel_for(2, body)


@pytest.mark.parametrize("later_width", [0, 1, 2, 3, 17, 41])
@like_python
def test_slices_of_rows_at_any_later_width(gpu, later_width):
    def second_differences(width):
        rows, out = np.arange(30.0 * width).reshape(30, width) ** 2, np.zeros((30, width))

        @gpu.parallel_for(len(rows))
        def _(i):
            out[i, 1:-1] = rows[i, 2:] + rows[i, :-2] - 2 * rows[i, 1:-1]

        return out

    return second_differences(40), second_differences(later_width)


def test_slices_of_rows_are_deepened(gpu):
    rows, out = np.ones((30, 40)), np.zeros((30, 40))

    def body(i):
        out[i, 1:] = rows[i, 1:] - rows[i, :-1]

    explanation = gpu.explain(len(rows), body)
    assert "(30, 39)" in str(explanation.remarks)
    assert "select" not in explanation.ir
