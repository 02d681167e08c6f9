"""Times whole calls on Python's own data, beside the plain loop, NumPy's conversions, or the same loop on arrays.

python benchmarks/packing.py [--backend cpu] [--size 1e6] [NAME ...]
"""

import argparse
import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
from harness import OURS, race, report

from parallelgpu import Gpu

Contenders = dict[str, Callable[[], Any]]
CASES: dict[str, Callable[[Gpu, int], Contenders]] = {}


def case(function):
    CASES[function.__name__] = function
    return function


def both_ways(gpu: Gpu, n: int, body: Callable[[int], Any]) -> Contenders:
    def plain():
        for i in range(n):
            body(i)

    return {OURS: lambda: gpu.parallel_for(n, body), "plain Python": plain}


@dataclass
class Particle:
    x: float
    speed: float
    name: str
    neighbours: list
    next: "Particle | None" = None


@case
def floats(gpu, n):
    values = [i + 0.5 for i in range(n)]

    def body(i):
        values[i] = -values[i]

    def by_hand():
        return np.array(values).tolist()

    return both_ways(gpu, n, body) | {"np.array, tolist": by_hand}


@case
def ints_to_floats(gpu, n):
    values = list(range(n))

    def run():
        halves = [0] * n

        def body(i):
            halves[i] = values[i] / 2

        return both_ways(gpu, n, body)

    return {name: lambda name=name: run()[name]() for name in run()} | {
        "np.array, tolist": lambda: (np.array(values) / 2).tolist()
    }


@case
def jagged(gpu, n):
    rows = [[0.5] * (i % 19 + 1) for i in range(n // 10)]

    def body(i):
        row = rows[i]
        for j in range(len(row)):
            row[j] = -row[j]

    return both_ways(gpu, len(rows), body)


@case
def arrays(gpu, n):
    rows = [np.ones(i % 199 + 1) for i in range(n // 100)]

    def body(i):
        rows[i] *= -1

    return both_ways(gpu, len(rows), body)


@case
def objects(gpu, n):
    particles = [Particle(0.0, i + 0.5, "unused", []) for i in range(n)]

    def body(i):
        particles[i].x += particles[i].speed

    return both_ways(gpu, n, body)


@case
def chain(gpu, n):
    head, total = None, np.zeros(1)
    for i in range(n):
        head = Particle(i + 0.5, 0.0, "unused", [], head)

    def body(i):
        link, found = head, 0.0
        while link is not None:
            link, found = link.next, found + link.x
        total[i] = found

    return both_ways(gpu, 1, body)


@case
def lookups(gpu, n):
    words = [f"word{i * 7919 % 5000}" for i in range(n)]
    ids, out = {word: i for i, word in enumerate(words[:4000])}, np.zeros(n, np.int64)

    def body(i):
        out[i] = ids.get(words[i], -1)

    return both_ways(gpu, n, body)


@case
def small_list(gpu, n):
    values = [i + 0.5 for i in range(64)]

    def body(i):
        values[i] = -values[i]

    return both_ways(gpu, 64, body)


@case
def graph(gpu, n):
    particles = [Particle(0.0, i + 0.5, "unused", []) for i in range(n)]
    uploaded = gpu.upload_graph(particles)

    def move(particle):
        particle.x += particle.speed

    def plain():
        for particle in particles:
            move(particle)

    return {OURS: lambda: gpu.for_each(uploaded, move), "plain Python": plain}


@case
def totals(gpu, n):
    keys, weights = np.arange(n) * 7919 % 256, np.linspace(0, 1, n)

    def add_to(sums):
        def body(i):
            sums[keys[i]] += weights[i]

        return lambda: gpu.parallel_for(n, body)

    return {OURS: lambda: add_to([0] * 256)(), "on arrays": add_to(np.zeros(256))}


@case
def matrices(gpu, n):
    size = math.isqrt(n) // 2

    def multiply(a, b, out):
        def body(i, j):
            out[i][j] = sum(a[i][k] * b[k][j] for k in range(size))

        return lambda: gpu.parallel_for((size, size), body)

    arrays = np.random.default_rng(0).random((3, size, size))
    return {OURS: multiply(*arrays.tolist()), "on arrays": multiply(*arrays)}


@case
def records(gpu, n):
    xs, ys, out = np.linspace(0, 1, n), np.linspace(1, 2, n), np.zeros(n)
    points = np.rec.fromarrays([xs, ys], names="x,y")

    def spring(x, y):
        u = v = 0.0
        for _ in range(20):
            u, v = u - x * 0.1, v - y * 0.1
            x, y = x + u * 0.1, y + v * 0.1
        return math.hypot(x, y)

    def on_records(i):
        out[i] = spring(points[i].x, points[i].y)

    def on_arrays(i):
        out[i] = spring(xs[i], ys[i])

    return {OURS: lambda: gpu.parallel_for(n, on_records), "on arrays": lambda: gpu.parallel_for(n, on_arrays)}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("names", nargs="*", metavar="NAME", help=f"any of {', '.join(CASES)}")
    parser.add_argument("--backend", default="cpu")
    parser.add_argument("--size", type=float, default=1e6)
    args = parser.parse_args()
    if unknown := set(args.names) - CASES.keys():
        parser.error(f"no case is called {', '.join(unknown)}")
    with Gpu(backend=args.backend) as gpu:
        rows = {name: race(CASES[name](gpu, int(args.size)), rounds=5) for name in args.names or CASES}
        report(f"{int(args.size):,} items, on {gpu.device_name}", rows)


if __name__ == "__main__":
    main()
