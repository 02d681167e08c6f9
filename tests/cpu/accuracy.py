"""Measures the CPU's math functions against mpmath. As a script, prints the table in docs/accuracy.md."""

import functools
import itertools
import math
import sys

import mpmath
import numpy as np

import parallelgpu


def root(x):
    return mpmath.sign(x) * mpmath.cbrt(abs(x))


# The function in a loop body, its reference, and for each argument the range where it has most to do.
FUNCTIONS = {
    "exp": (np.exp, mpmath.exp, (-104, 89)),
    "exp2": (np.exp2, functools.partial(mpmath.power, 2), (-150, 128)),
    "expm1": (np.expm1, mpmath.expm1, (-3, 3)),
    "log": (np.log, mpmath.log, (0.4, 3)),
    "log2": (np.log2, lambda x: mpmath.log(x, 2), (0.4, 3)),
    "log10": (np.log10, mpmath.log10, (0.4, 3)),
    "log1p": (np.log1p, mpmath.log1p, (-1, 2)),
    "pow": (lambda x, y: x**y, mpmath.power, (0, 4), (-60, 60)),
    "x ** 7": (lambda x: x**7, lambda x: x**7, (-4, 4)),
    "x ** -12": (lambda x: x**-12, lambda x: x**-12, (-4, 4)),
    "cbrt": (np.cbrt, root, (-9, 9)),
    "hypot": (np.hypot, mpmath.hypot, (-3, 3), (-3, 3)),
    "sin": (np.sin, mpmath.sin, (-100, 100)),
    "cos": (np.cos, mpmath.cos, (-100, 100)),
    "tan": (np.tan, mpmath.tan, (-100, 100)),
    "asin": (np.arcsin, mpmath.asin, (-1, 1)),
    "acos": (np.arccos, mpmath.acos, (-1, 1)),
    "atan": (np.arctan, mpmath.atan, (-4, 4)),
    "atan2": (np.arctan2, mpmath.atan2, (-3, 3), (-3, 3)),
    "sinh": (np.sinh, mpmath.sinh, (-4, 4)),
    "cosh": (np.cosh, mpmath.cosh, (-4, 4)),
    "tanh": (np.tanh, mpmath.tanh, (-3, 3)),
    "asinh": (np.arcsinh, mpmath.asinh, (-3, 3)),
    "acosh": (np.arccosh, mpmath.acosh, (1, 3)),
    "atanh": (np.arctanh, mpmath.atanh, (-1, 1)),
    "erf": (math.erf, mpmath.erf, (-4, 4)),
    "erfc": (math.erfc, mpmath.erfc, (-3, 27)),
    "fmod": (np.fmod, lambda x, y: mpmath.sign(x) * (abs(x) % abs(y)), (-1000, 1000), (-3, 3)),
}
DOUBLE_ONLY = ("erf", "erfc")  # NumPy has none, and `math` computes in doubles


def plainly(name, *arguments):
    """What NumPy or `math` gives, one element at a time."""
    with np.errstate(all="ignore"):
        return np.array([FUNCTIONS[name][0](*each) for each in zip(*arguments, strict=True)])


def special_arguments(name, dtype):
    limits = np.finfo(dtype)
    sizes = [0, limits.smallest_subnormal, limits.tiny, 1e-20, 0.5, 1, 2, 3, 8, 1000, 1e20, limits.max, math.inf]
    values = [math.nan, *sizes, *(-float(size) for size in sizes)]
    return np.array(list(itertools.product(values, repeat=len(FUNCTIONS[name]) - 2)), dtype).T.copy()


def random_arguments(name, dtype, count):
    """A quarter each: the busy range; that range scaled up or down; any bits; and beside multiples of pi/2 or 1."""
    rng, columns = np.random.default_rng(count), []
    for low, high in FUNCTIONS[name][2:]:
        busy, scaled = rng.uniform(low, high, (2, count // 4))
        bits = np.frombuffer(rng.bytes(len(busy) * np.dtype(dtype).itemsize), dtype)
        turns = np.round(2 ** rng.uniform(0, 20, len(busy))) * math.pi / 2
        near = turns if name in ("sin", "cos", "tan") else 1 + rng.uniform(-1, 1, len(busy)) ** 9
        scaled *= 2 ** rng.uniform(-12, 3, len(busy))
        columns.append(np.concatenate([each.astype(dtype) for each in (busy, scaled, bits, near)]))
    return columns


@functools.cache
def _exact(name, dtype, count):
    """The arguments at which a function is finite, and its values there, each as the sum of two doubles."""
    arguments = random_arguments(name, dtype, count)
    rough = plainly(name, *arguments)
    usable = np.isfinite(rough) & np.isfinite(arguments).all(axis=0) & (rough != 0)
    arguments = [each[usable] for each in arguments]
    with mpmath.workprec(1200 if name == "fmod" else 120):
        values = [FUNCTIONS[name][1](*map(mpmath.mpf, map(float, each))) for each in zip(*arguments, strict=True)]
        return arguments, np.array([(float(value), float(value - float(value))) for value in values]).T


def worst_ulp(gpu, name, dtype, count):
    arguments, (high, low) = _exact(name, dtype, count)
    errors = np.abs(gpu.map(FUNCTIONS[name][0], *arguments) - high - low) / np.spacing(np.abs(high).astype(dtype))
    return errors.max()


if __name__ == "__main__":
    with parallelgpu.Gpu(backend="cpu") as gpu:
        print(f"{gpu.device_name}\n\n| function | float32 | float64 |\n|---|---|---|")
        for name in FUNCTIONS:
            worst = functools.partial(worst_ulp, gpu, name, count=int(sys.argv[1]))
            single = "" if name in DOUBLE_ONLY else f"{worst(np.float32):.2f}"
            print(f"| `{name}` | {single} | {worst(np.float64):.2f} |")
