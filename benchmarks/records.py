"""What small values and local collections cost: `python benchmarks/records.py`."""

import math
from dataclasses import dataclass
from typing import NamedTuple

import numba
import numpy as np
from harness import OURS, race, report

import parallelgpu

STEPS, DT = 50, 0.01


@dataclass(frozen=True)
class Vector:
    x: float
    y: float
    z: float

    def __add__(self, other):
        return Vector(self.x + other.x, self.y + other.y, self.z + other.z)

    def __mul__(self, factor):
        return Vector(self.x * factor, self.y * factor, self.z * factor)

    @property
    def square(self):
        return self.x * self.x + self.y * self.y + self.z * self.z


class Triple(NamedTuple):
    x: float
    y: float
    z: float
    square = Vector.square

    def __add__(self, other):
        return Triple(self.x + other.x, self.y + other.y, self.z + other.z)

    def __mul__(self, factor):
        return Triple(self.x * factor, self.y * factor, self.z * factor)


def orbit_of_scalars(row):
    x, y, z = row
    u, v, w = y, z, x
    for _ in range(STEPS):
        square = x * x + y * y + z * z
        pull = -DT / (square * math.sqrt(square))
        u, v, w = u + x * pull, v + y * pull, w + z * pull
        x, y, z = x + u * DT, y + v * DT, z + w * DT
    return x


def orbit_of(make, square):
    def orbit(row):
        x, y, z = row
        position, velocity = make(x, y, z), make(y, z, x)
        for _ in range(STEPS):
            size = square(position)
            velocity = velocity + position * (-DT / (size * math.sqrt(size)))
            position = position + velocity * DT
        return position.x if hasattr(position, "x") else position[0]

    return orbit


def edit_distance(row):
    half = len(row) // 2
    previous = list(range(half + 1))
    for a in range(half):
        current = [a + 1] * (half + 1)
        for b in range(half):
            current[b + 1] = min(previous[b + 1] + 1, current[b] + 1, previous[b] + int(row[a] != row[half + b]))
        previous = current
    return previous[half]


def median_of_nine(row):
    return sorted([row[k] for k in range(9)])[4]


def median_of_many(row):
    return np.median(row)


def softmax_peak(row):
    weights = np.exp(row - row.max())
    return (weights / weights.sum()).max()


def spread(row):
    return np.sqrt(((row[1:] - row[:-1]) ** 2).sum())


def ours(gpu, function, rows):
    out = np.zeros(len(rows))

    def body(i):
        out[i] = function(rows[i])

    return lambda: gpu.parallel_for(len(rows), body) or out


def with_numba(function, rows):
    out, jitted = np.zeros(len(rows)), numba.njit(function)

    @numba.njit(parallel=True)
    def loop(rows, out):
        for i in numba.prange(len(rows)):
            out[i] = jitted(rows[i])

    return lambda: loop(rows, out) or out


def checked_race(contenders):
    first, *others = (call() for call in contenders.values())
    for other in others:
        np.testing.assert_allclose(first, other, 1e-9)
    return race(contenders, settle=0.02)


def main():
    gpu, rng = parallelgpu.Gpu(allow_cpu_fallback=True), np.random.default_rng(0)
    starts = rng.uniform(1, 2, (100_000, 3))
    orbits = {
        "dataclass": orbit_of(Vector, lambda v: v.square),
        "NamedTuple": orbit_of(Triple, lambda v: v.square),
        "np.array": orbit_of(lambda *parts: np.array(parts), lambda v: v @ v),
    }
    scalars = ours(gpu, orbit_of_scalars, starts)
    rows = {name: checked_race({OURS: ours(gpu, f, starts), "on bare scalars": scalars}) for name, f in orbits.items()}
    report("100,000 orbits of 50 steps", rows)

    workloads = {
        edit_distance: rng.integers(0, 4, (10_000, 48)),
        median_of_nine: rng.random((200_000, 9)),
        median_of_many: rng.random((20_000, 41)),
        softmax_peak: rng.random((50_000, 32)),
        spread: rng.random((5_000, 400)),
    }
    rows = {f.__name__: checked_race({OURS: ours(gpu, f, a), "numba": with_numba(f, a)}) for f, a in workloads.items()}
    report("Local lists and arithmetic on rows", rows)


if __name__ == "__main__":
    main()
