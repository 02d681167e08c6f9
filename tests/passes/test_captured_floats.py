"""A loop assumes the sign and rough size of a captured float, to prove its checks. Any other value still works."""

import math
import random

import numpy as np
import pytest

from parallelgpu.runtime.engine import CALLS_BEFORE_SHORTCUT
from parallelgpu.runtime.loops import MAX_FLOAT_VARIANTS

from oracle import assert_same

SOUND = np.array([-32768, -1, 0, 1, 32767] * 8, np.int16)
REALS = np.array([-9999.5, -1e300, math.nan, -0.0, 9999.5, math.inf, 1e4, 0.7] * 5)
EDGES = [0.0, 5e-324, 2.0**-65, 2.0**-64, 2.0**-14, 0.3, 2.0**14, 2.0**14 + 1, 2.0**47, 2.0**64, 1e300, math.inf]
FORMULAS = [
    lambda i, x: int(SOUND[i] * x) // 3,
    lambda i, x: i / x,
    lambda i, x: math.sqrt(2 * x) * i,
    lambda i, x: math.exp(-i * x),
    lambda i, x: math.log(x) + i,
    lambda i, x: int(math.tanh(i * x) * 100),
    lambda i, x: int(REALS[i] * x) if abs(REALS[i]) < 1e4 else 0,
]


def fill(run, formula, x, out):
    def body(i):
        out[i] = formula(i, x)

    return run(len(out), body)


def outcome(run, formula, x):
    try:
        with np.errstate(all="ignore"):
            fill(run, formula, x, out := np.zeros(len(SOUND)))
    except (ArithmeticError, ValueError) as error:
        return type(error)
    return out


def in_order(count, body):
    for i in range(count):
        body(i)


@pytest.mark.parametrize("formula", FORMULAS)
def test_a_usual_value_leaves_no_check(gpu, formula):
    explanation = fill(gpu.explain, formula, 0.3, np.zeros(len(SOUND)))
    assert not any(line.checks for line in explanation.lines)


@pytest.mark.parametrize("first", [0.3, -0.3, 0.0, 1e-9])
@pytest.mark.parametrize("formula", FORMULAS)
def test_later_values_give_pythons_answer(gpu, formula, first):
    formula = eval("lambda i, x: formula(i, x)", {"formula": formula})  # which no other test has compiled
    values = [math.nan, *EDGES, *(-each for each in EDGES)]
    random.Random(str(first)).shuffle(values)
    for x in [first] * (CALLS_BEFORE_SHORTCUT + 1) + values:
        ours, expected = outcome(gpu.parallel_for, formula, x), outcome(in_order, formula, x)
        if isinstance(ours, type) or isinstance(expected, type):
            is_past_64_bits = ours is OverflowError and abs(x) >= 2.0**47
            assert ours is expected or is_past_64_bits, x
        else:
            assert_same(ours, expected, ulp=4)


def test_a_search_over_signs_soon_compiles_no_more(gpu):
    out, rng, compiled = np.zeros(9), random.Random(0), 0
    for _ in range(60):
        a, b, c, d = (rng.uniform(-1, 1) for _ in range(4))
        with gpu.profile() as report:
            gpu.parallel_for(len(out), lambda i: out.__setitem__(i, math.exp(a * i + b) + math.sin(c * i + d)))
        compiled += report.loops[0].compile_seconds > 0
    assert compiled == MAX_FLOAT_VARIANTS + 1
