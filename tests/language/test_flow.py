"""Statements, under conditions that differ from one iteration to the next."""

import dataclasses
import enum

import numpy as np

from oracle import like_python

N = 41


@like_python
def test_break_continue_else_and_return(gpu):
    out = np.zeros((N, 4), np.int64)

    @gpu.parallel_for(N)
    def _(i):
        for a in range(2, i):
            for b in range(a, i):
                if b % 3 == 0:
                    continue
                if a * b == i:
                    break
            else:
                out[i, 0] += a
                continue
            break
        else:
            out[i, 1] = -1
        n = i
        while n > 1:
            n = 3 * n + 1 if n % 2 else n // 2
            if n == 40:
                return
            if n > 200:
                break
        else:
            out[i, 2] = 1
        out[i, 3] = n

    return out


@like_python
def test_short_circuits_chains_and_unpacking(gpu):
    a, out = np.arange(5), np.zeros((N, 6), np.int64)

    @gpu.parallel_for(N)
    def _(i):
        out[i, 0] = (i < 5 and a[i]) or -1
        out[i, 1] = 0 < i % 7 < 5 != a[i % 7] + 2
        if (half := i // 2) > 3 and (rest := half % 4):
            out[i, 2] = rest
        (x, y), *others, last = (i, half), 1, 2, i % 3
        x, y = y, x + y
        out[i, 3:] = x * y, sum(others), last

    return out


class Kind(enum.Enum):
    SOLID = 0
    LIQUID = 1
    GAS = 2


@dataclasses.dataclass
class Cell:
    kind: Kind
    heat: float


@like_python
def test_match(gpu):
    out = np.zeros((N, 3))

    @gpu.parallel_for(N)
    def _(i):
        match i % 3, i % 5:
            case (0, 0):
                out[i, 0] = 1
            case (0 | 1, n) if n > 2:
                out[i, 0] = n
            case (first, *_):
                out[i, 0] = -first
        match Cell(Kind(i % 3), i / 4):
            case Cell(Kind.SOLID, heat):
                out[i, 1] = heat
            case Cell(kind=Kind.GAS, heat=2.0):
                out[i, 1] = -1
        match (None, i, i / 2, "text")[i % 4]:
            case None | "other":
                out[i, 2] = -1
            case int(n) | float(n):
                out[i, 2] = n

    return out


@like_python
def test_a_test_narrows_a_variable(gpu):
    """What is done with an option that was ruled out need not even compile."""
    a, out = np.arange(N * 2.0), np.zeros(N)

    @gpu.parallel_for(N)
    def _(i):
        found = (None, i, "12.5", i / 2)[i % 4]
        if found is None:
            return
        if isinstance(found, str):
            out[i] = len(found)
        else:
            out[i] = float(found) if isinstance(found, float) else a[found]

    return out


@like_python
def test_generators_run_lazily(gpu):
    out = np.zeros((N, 3), np.int64)

    def fibonacci():
        a, b = 0, 1
        while True:
            yield a
            a, b = b, a + b

    def neighbours(x):
        if x > 3:
            yield x - 1
        yield x + 1
        yield from (x * 2, x * 3)

    @gpu.parallel_for(N)
    def _(i):
        out[i, 0] = next(f for f in fibonacci() if f > i * i)
        out[i, 1] = sum(k * v for k, v in enumerate(neighbours(i)))
        out[i, 2] = any(12 // (5 - k) == 4 for k in range(i))

    return out


@like_python(raises=UnboundLocalError)
def test_a_variable_may_be_unbound_on_one_path(gpu):
    out = np.zeros(N)

    @gpu.parallel_for(N)
    def _(i):
        for k in range(7 - i):
            last = k
        out[i] = last


@like_python
def test_a_short_inner_loop_that_stores_passes_on_this_round_s_value(gpu):
    marks, out, m = np.zeros(18), np.zeros((18, 2), int), 5

    @gpu.parallel_for(18)
    def _(i):
        a, b = i, m
        for _ in range(m):
            for _ in range(3):
                a, marks[i] = b, 0.5
            b += 2
        out[i] = a, b

    return out, marks


@like_python
def test_clamping_a_widened_float_keeps_the_sign_of_zero(gpu):
    x = np.array([-0.0, 0.0, np.nan, -1, 2], np.float32)
    return gpu.map(lambda v: max(float(v), 0.0), x), gpu.map(lambda v: min(float(v), 0.0), x)
