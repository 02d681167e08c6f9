"""The vector math functions, with and without AVX-512's instructions for exponents."""

import numpy as np
import pytest
from accuracy import DOUBLE_ONLY, FUNCTIONS, plainly, special_arguments, worst_ulp

from oracle import assert_same

CASES = [(name, dtype) for name in FUNCTIONS for dtype in [np.float64, np.float32][: 1 + (name not in DOUBLE_ONLY)]]
WITH_EXPONENTS = ("exp", "log", "pow", "cosh")


@pytest.mark.parametrize(
    ("target", "name", "dtype"),
    [(target, *case) for target in ("avx2", "neon") for case in CASES]
    + [(target, *case) for target in ("avx512", "baseline") for case in CASES if case[0] in WITH_EXPONENTS],
)
def test_within_four_ulp_and_exact_at_special_values(open_cpu, target, name, dtype):
    gpu, specials = open_cpu(target, (32, 1, 1)), np.tile(special_arguments(name, dtype), 2)
    assert worst_ulp(gpu, name, dtype, 600) <= (0 if name == "fmod" else 4)
    got, expected = gpu.map(FUNCTIONS[name][0], *specials), plainly(name, *specials)
    ordinary = np.isfinite(expected) & (expected != 0)
    assert_same(got[~ordinary], expected[~ordinary])
    assert_same(got[ordinary], expected[ordinary], ulp=4)


@pytest.mark.parametrize("target", ["avx512", "avx2", "neon"])
def test_results_that_are_floats_come_out_exactly(open_cpu, target):
    """So `int(math.log2(n))` and `x ** y` on whole numbers give Python's answer."""
    n = np.arange(1.0, 23)
    out = np.zeros((6, len(n)))

    @open_cpu(target, (64, 1, 1)).parallel_for(len(n))
    def _(i):
        out[0, i], out[1, i], out[2, i] = 10.0 ** n[i], np.log10(10.0 ** n[i]), np.log2(np.exp2(n[i]))
        out[3, i], out[4, i], out[5, i] = np.cbrt(n[i] ** 3), np.hypot(3 * n[i], 4 * n[i]), n[i] ** (n[0] * 7)

    assert_same(out, np.array([[float(10 ** int(k)) for k in n], n, n, n, 5 * n, n**7]))


@pytest.mark.parametrize("target", ["avx512", "avx2"])
def test_a_power_with_a_whole_exponent_that_varies(open_cpu, target):
    rng = np.random.default_rng(0)
    edges = 2 ** (rng.uniform(1010, 1080, 200) / rng.integers(-33, 33, 200).clip(2) * rng.choice([-1, 1], 200))
    bases = np.concatenate([*special_arguments("exp", np.float64), rng.uniform(-3, 3, 200), edges, [10]])
    x, k = np.meshgrid(bases, np.arange(-40, 41))
    got = open_cpu(target, (64, 1, 1)).map(lambda x, k: x**k, x, k)
    assert_same(got, plainly("pow", x.ravel(), k.ravel()).reshape(x.shape), ulp=2)
    assert got[40:63, -1].tolist() == [float(10**n) for n in range(23)]
