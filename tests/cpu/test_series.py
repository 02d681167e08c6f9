"""Powers that a loop gets from one another must be those of `pow`."""

import math

import numpy as np
import pytest

from oracle import like_python

EDGES = [0.0, 5e-324, 1e-300, 1e-30, 0.01, 0.5, 0.999, 1.0, 1 + 2**-30, 2.0, 10.0, 1e9, 1e160, 1.7e308, math.inf]
BASES = np.array([math.nan, *EDGES, *(-each for each in EDGES), *np.random.default_rng(0).normal(0, 2, 40)])
EXPONENTS = {
    "k": lambda i, k: k,
    "-k": lambda i, k: -k,
    "2k + 1": lambda i, k: 2 * k + 1,
    "k - 200": lambda i, k: k - 200,
    "300 - 3k": lambda i, k: 300 - 3 * k,
    "k + i": lambda i, k: k + i,
    "32k": lambda i, k: 32 * k,
    "k * k": lambda i, k: k * k,
}


def series(exponent, passes):
    out, totals = np.zeros((len(BASES), passes)), np.zeros(len(BASES), int)

    def body(i):
        finite = 0  # which keeps the passes in one iteration
        for k in range(passes):
            out[i, k] = BASES[i] ** exponent(i, k)
            finite += abs(out[i, k]) < 1e300
        totals[i] = finite

    return body, out


@pytest.mark.parametrize("name", EXPONENTS)
@like_python(ulp=3)
def test_powers_through_overflow_and_underflow(gpu, name):
    body, out = series(EXPONENTS[name], 1200)
    gpu.parallel_for(len(BASES), body)
    return out


@like_python(ulp=2)
def test_a_long_series_does_not_drift(gpu):
    bases, last = 1 + np.linspace(-1e-3, 1e-3, 4), np.zeros((4, 2))

    @gpu.parallel_for(len(bases))
    def _(i):
        x = float(bases[i])
        for k in range(100_000):
            last[i] = x**k, x ** (-3 * k)

    return last


@like_python(ulp=64)  # a power multiplies the error of its base
def test_a_power_of_a_power(gpu):
    bases, out = np.linspace(0.9, 1.1, 40), np.zeros(40)

    @gpu.parallel_for(len(out))
    def _(i):
        for k in range(20):
            out[i] += (bases[i] ** k) ** k

    return out


@like_python(raises=OverflowError)
def test_a_python_float_still_raises(gpu):
    out = np.zeros(40)

    @gpu.parallel_for(len(out))
    def _(i):
        for k in range(300):
            out[i] += float(i) ** k
