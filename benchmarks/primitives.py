"""Times map, the reductions, collect, scan, sort and the rest beside NumPy and Numba, and checks their answers.

python benchmarks/primitives.py [--backend cpu] [--sizes 1e3 1e5 1e7] [NAME ...]
"""

import argparse
import math
import operator
from collections.abc import Callable
from typing import Any

import numba
import numpy as np
from harness import OURS, race, report

import parallelgpu
from parallelgpu import Gpu, Random, atomic

Contenders = dict[str, Callable[[], Any]]
CASES: dict[str, Callable[[Gpu, np.ndarray], Contenders]] = {}


def case(function):
    """A case takes a Gpu and random floats from 0 to 1."""
    CASES[function.__name__.rstrip("_")] = function
    return function


def by_numba(function, *args, parallel=True) -> Contenders:
    """Serial and threaded, as either may be the faster."""
    modes = {"numba": False, "numba prange": True} if parallel else {"numba": False}
    compiled = {name: numba.njit(function, parallel=threads) for name, threads in modes.items()}
    return {name: lambda each=each: each(*args) for name, each in compiled.items()}


@case
def map_(gpu, a):
    def loop(a):
        out = np.empty_like(a)
        for i in numba.prange(len(a)):
            out[i] = a[i] * a[i] + math.exp(a[i])
        return out

    ours = {OURS: lambda: gpu.map(lambda x: x * x + np.exp(x), a), "numpy": lambda: a * a + np.exp(a)}
    return ours | by_numba(loop, a)


@case
def sum_(gpu, a):
    def loop(a):
        total = 0.0
        for i in numba.prange(len(a)):
            total += a[i]
        return total

    return {OURS: lambda: gpu.sum(a), "numpy": a.sum} | by_numba(loop, a)


@case
def sum_int32(gpu, a):
    k = (a * 1000).astype(np.int32)
    return {OURS: lambda: gpu.sum(k), "numpy": k.sum} | by_numba(lambda k: k.sum(), k)


def squared_distance(a, b):
    total = 0.0
    for i in numba.prange(len(a)):
        total += (a[i] - b[i]) ** 2
    return total


@case
def fused_sum(gpu, a):
    b = np.sqrt(a)
    ours = {OURS: lambda: gpu.sum(len(a), lambda i: (a[i] - b[i]) ** 2), "numpy": lambda: ((a - b) ** 2).sum()}
    return ours | by_numba(squared_distance, a, b)


@case
def nonlocal_total(gpu, a):
    b = np.sqrt(a)

    def ours():
        total = 0.0

        @gpu.parallel_for(len(a))
        def _(i):
            nonlocal total
            total += (a[i] - b[i]) ** 2

        return total

    return {OURS: ours, "numpy": lambda: ((a - b) ** 2).sum()} | by_numba(squared_distance, a, b)


@case
def min_(gpu, a):
    return {OURS: lambda: gpu.min(a), "numpy": a.min} | by_numba(lambda a: a.min(), a)


@case
def argmax(gpu, a):
    return {OURS: lambda: gpu.argmax(a), "numpy": a.argmax} | by_numba(lambda a: a.argmax(), a)


@case
def fused_any(gpu, a):
    def loop(a):
        found = 0
        for i in numba.prange(len(a)):
            found += a[i] > 2
        return found > 0

    return {OURS: lambda: gpu.any(len(a), lambda i: a[i] > 2), "numpy": lambda: (a > 2).any()} | by_numba(loop, a)


@case
def reduce(gpu, a):
    def compose(f, g):
        return f[0] * g[0], f[1] * g[0] + g[1]

    def loop(a):
        scale, shift = 1.0, 0.0
        for x in a:
            factor = 1 + (x - 0.5) * 1e-6
            scale, shift = scale * factor, shift * factor + x
        return scale, shift

    def ours():
        return gpu.reduce(len(a), compose, (1.0, 0.0), value=lambda i: (1 + (a[i] - 0.5) * 1e-6, a[i]))

    return {OURS: ours} | by_numba(loop, a, parallel=False)


@case
def scan(gpu, a):
    return {OURS: lambda: gpu.scan(a), "numpy": a.cumsum} | by_numba(lambda a: a.cumsum(), a, parallel=False)


@case
def scan_int64(gpu, a):
    def loop(k):
        out, total = np.empty_like(k), 0
        for i in range(len(k)):
            total += k[i]
            out[i] = total
        return out

    k = (a * 1000).astype(np.int64)
    return {OURS: lambda: gpu.scan(k, operator.add), "numpy": k.cumsum} | by_numba(loop, k, parallel=False)


def filtering(gpu, a, share):
    def loop(a, share):
        out, count = np.empty_like(a), 0
        for x in a:
            if x < share:
                out[count] = x
                count += 1
        return out[:count]

    ours = {OURS: lambda: gpu.collect(len(a), lambda i: a[i] if a[i] < share else None), "numpy": lambda: a[a < share]}
    return ours | by_numba(loop, a, share, parallel=False)


@case
def collect_half(gpu, a):
    return filtering(gpu, a, 0.5)


@case
def collect_few(gpu, a):
    return filtering(gpu, a, 0.01)


@case
def append(gpu, a):
    found = gpu.append_buffer(np.int64, len(a))

    def ours():
        found.reset()

        @gpu.parallel_for(len(a))
        def _(i):
            if a[i] < 0.1:
                found.append(i)

        return found.to_array().sum()

    def loop(a):
        return np.array([i for i in range(len(a)) if a[i] < 0.1]).sum()

    return {OURS: ours, "numpy": lambda: np.flatnonzero(a < 0.1).sum()} | by_numba(loop, a, parallel=False)


def counting(gpu, a, count):
    def ours():
        counts = np.zeros(256, np.int64)
        gpu.parallel_for(len(k), lambda i: count(counts, k[i]))
        return counts

    def loop(k):
        counts = np.zeros(256, np.int64)
        for i in range(len(k)):
            counts[k[i]] += 1
        return counts

    k = (a * 256).astype(np.int64)
    return {OURS: ours, "numpy": lambda: np.bincount(k, minlength=256)} | by_numba(loop, k, parallel=False)


@case
def shared_counts(gpu, a):
    def count(counts, k):
        counts[k] += 1

    return counting(gpu, a, count)


@case
def atomic_add(gpu, a):
    return counting(gpu, a, lambda counts, k: atomic.add(counts, k, 1))


@case
def histogram(gpu, a):
    ours = {OURS: lambda: gpu.histogram(a, 256, (0, 1))[0], "numpy": lambda: np.histogram(a, 256, (0, 1))[0]}
    return ours | by_numba(lambda a: np.histogram(a, 256, (0.0, 1.0))[0], a, parallel=False)


@case
def sort(gpu, a):
    return {OURS: lambda: gpu.sort(a), "numpy": lambda: np.sort(a)}


@case
def argsort(gpu, a):
    """NumPy's faster argsort, which is not stable."""
    return {OURS: lambda: gpu.argsort(a), "numpy": lambda: np.argsort(a)}


@case
def unique(gpu, a):
    rounded = np.round(a, 5)
    return {OURS: lambda: gpu.unique(rounded), "numpy": lambda: np.unique(rounded)}


@case
def random_normal(gpu, a):
    """The streams differ, so the answer that they must agree on is a rough mean square."""

    def loop(count):
        total = 0.0
        for _ in numba.prange(count):
            total += np.random.normal() ** 2  # noqa: NPY002
        return round(total / count)

    count, generator = len(a), np.random.default_rng(0)
    return {
        OURS: lambda: round(gpu.sum(count, lambda i: Random(1, i).normal() ** 2) / count),
        "numpy": lambda: round(np.square(generator.normal(size=count)).mean()),
    } | by_numba(loop, count)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("names", nargs="*", metavar="NAME", help=f"any of {', '.join(CASES)}; all by default")
    parser.add_argument("--backend", default="cpu")
    parser.add_argument("--sizes", nargs="+", type=float, default=[1e3, 1e5, 1e7])
    options = parser.parse_args()
    if unknown := set(options.names) - CASES.keys():
        parser.error(f"unknown cases: {', '.join(sorted(unknown))}")
    with parallelgpu.Gpu(backend=options.backend) as gpu:
        for size in map(int, options.sizes):
            rows, a = {}, np.random.default_rng(0).random(size)
            for name in options.names or CASES:
                contenders = CASES[name](gpu, a)
                ours, *others = (call() for call in contenders.values())
                for other in others:
                    np.testing.assert_allclose(ours, other, 1e-9, err_msg=name)
                rows[name] = race(contenders, rounds=5, settle=0.02)
            report(f"{size:,} elements on {gpu.device_name}", rows)


if __name__ == "__main__":
    main()
