"""Times whole calls on Python's own data, beside the plain loop and beside converting to NumPy by hand.

python benchmarks/packing.py [--backend cpu] [--size 1e6] [NAME ...]
"""

import argparse
import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NamedTuple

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


@dataclass(frozen=True)
class Vec:
    x: float
    y: float

    def __add__(self, other):
        return Vec(self.x + other.x, self.y + other.y)

    def __mul__(self, k):
        return Vec(self.x * k, self.y * k)


class Pair(NamedTuple):
    x: float
    y: float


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


def values_against_scalars(gpu: Gpu, n: int) -> dict[str, dict[str, float]]:
    """Twenty steps of a spring, with the same numbers in each form."""
    xs, ys, out = np.linspace(0, 1, n), np.linspace(1, 2, n), np.zeros(n)
    records = np.rec.fromarrays([xs, ys], names="x,y").view(np.ndarray)

    def spring(x, y):
        u = v = 0.0
        for _ in range(20):
            u, v = u + x * -0.1, v + y * -0.1
            x, y = x + u * 0.1, y + v * 0.1
        return math.hypot(x, y)

    def scalars(i):
        out[i] = spring(xs[i], ys[i])

    def structured(i):
        out[i] = spring(records[i]["x"], records[i]["y"])

    def dataclasses(i):
        at, speed = Vec(xs[i], ys[i]), Vec(0.0, 0.0)
        for _ in range(20):
            speed = speed + at * -0.1
            at = at + speed * 0.1
        out[i] = math.hypot(at.x, at.y)

    def named_tuples(i):
        at, speed = Pair(xs[i], ys[i]), Pair(0.0, 0.0)
        for _ in range(20):
            speed = Pair(speed.x + at.x * -0.1, speed.y + at.y * -0.1)
            at = Pair(at.x + speed.x * 0.1, at.y + speed.y * 0.1)
        out[i] = math.hypot(*at)

    return {
        body.__name__: race(
            {OURS: lambda: gpu.parallel_for(n, body), "on scalars": lambda: gpu.parallel_for(n, scalars)}, rounds=15
        )
        for body in (structured, dataclasses, named_tuples)
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("names", nargs="*", metavar="NAME", help=f"any of {', '.join(CASES)}, values")
    parser.add_argument("--backend", default="cpu")
    parser.add_argument("--size", type=float, default=1e6)
    args = parser.parse_args()
    if unknown := set(args.names) - {*CASES, "values"}:
        parser.error(f"no case is called {', '.join(unknown)}")
    n, names = int(args.size), args.names or [*CASES, "values"]
    with Gpu(backend=args.backend) as gpu:
        if rows := {name: race(CASES[name](gpu, n), rounds=5) for name in names if name in CASES}:
            report(f"One light pass over {n:,} items, on {gpu.device_name}", rows)
        if "values" in names:
            report("Records and local values", values_against_scalars(gpu, n))


if __name__ == "__main__":
    main()
