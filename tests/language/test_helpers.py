"""Functions and classes that a loop body calls."""

import dataclasses
import functools
import math
from typing import NamedTuple

import numba
import numba.extending
import numpy as np

from oracle import like_python

N = 23


@like_python
def test_every_kind_of_parameter(gpu):
    out = np.zeros((N, 5))

    def blend(a, /, b=2, *more, scale=0.5, **extra):
        return (a + b + sum(more)) * scale + extra.get("shift", 0)

    shifted = functools.partial(blend, 1, shift=100)

    @gpu.parallel_for(N)
    def _(i):
        def inner(x, *, factor=i):
            return x * factor

        options = {"scale": i, "shift": 1}
        out[i] = blend(i), blend(i, scale=2, b=i), blend(*(i, 1, 2, 3), **options), shifted(i), inner(2)

    return out


@like_python
def test_functions_are_values(gpu):
    out = np.zeros((N, 3))

    def counter():
        count = 0

        def step(by):
            nonlocal count
            count += by
            return count

        return step

    def power(x, n):
        return 1 if n == 0 else x * power(x, n - 1)

    @gpu.parallel_for(N)
    def _(i):
        step, other = counter(), counter()
        for k in range(i):
            step(k)
        chosen = (math.floor, abs, lambda x: x * i)[i % 3]
        out[i] = step(0) + other(1), chosen(-i / 2), power(i, 5)

    return out


@like_python
def test_recursion_may_end_at_a_captured_depth(gpu):
    def halve(x, depth=0):
        return x if depth == limit or x < 1 else halve(x / 2, depth + 1) + 1

    results = []
    for limit in (3, 5):
        results.append(out := np.zeros(N))
        gpu.parallel_for(N, lambda i: out.__setitem__(i, halve(i * 3.0)))
    return results


@dataclasses.dataclass(frozen=True, slots=True)
class Vector:
    x: float
    y: float = 0.0

    def __add__(self, other):
        return Vector(self.x + other.x, self.y + other.y) if isinstance(other, Vector) else NotImplemented

    def __radd__(self, other):
        return self

    def __rmul__(self, factor):
        return Vector(self.x * factor, self.y * factor)

    def __iter__(self):
        yield self.x
        yield self.y

    def __abs__(self):
        return math.sqrt(sum(part * part for part in self))

    @classmethod
    def diagonal(cls, size):
        return cls(size, size)


class Span(NamedTuple):
    start: int
    stop: int = 10

    @property
    def size(self):
        return self.stop - self.start


@like_python
def test_values_with_operators(gpu):
    out = np.zeros((N, 5))

    @gpu.parallel_for(N)
    def _(i):
        total = sum(k * Vector.diagonal(0.5) for k in range(1, i + 2)) + np.float64(2) * Vector(1.0).x * Vector(i)
        x, y = total
        out[i] = x, y, abs(total), total == Vector(0.5, 0.5), Span(i)._replace(stop=2 * i).size

    return out


class Account:
    rate = 0.25

    def __init__(self, balance):
        self._balance = balance

    @property
    def balance(self):
        return self._balance

    @balance.setter
    def balance(self, value):
        self._balance = max(value, 0)

    def __call__(self, change):
        self.balance += change


class Savings(Account):
    def __init__(self, balance):
        super().__init__(balance)
        self.history = []

    def __call__(self, change):
        super().__call__(change * (1 + self.rate))
        self.history.append(self.balance)


@dataclasses.dataclass
class Running:
    seen: list = dataclasses.field(default_factory=list)
    total: int = 0

    def __post_init__(self):
        self.total += len(self.seen)


@like_python
def test_objects_change_through_methods(gpu):
    out = np.zeros((N, 4))

    @gpu.parallel_for(N)
    def _(i):
        plain, savings, running = Account(i), Savings(i), Running()
        for k in range(i):
            (plain if k % 3 else savings)(5 - k)
            running.seen.append(k)
            running.total += k
        out[i] = plain.balance, savings.balance, sum(savings.history), Running(running.seen, running.total).total

    return out


@numba.njit
def _jitted(row):
    total = 0.0
    for k in numba.prange(len(row)):
        total += _jitable(row[k])
    return total


@numba.extending.register_jitable
def _jitable(x):
    return x * x


@functools.cache
def _cached(n):
    return n * (n + 1) // 2


def test_decorators_that_only_speed_a_function_up(gpu):
    a, out = np.arange(N * 3.0).reshape(N, 3), np.zeros(N)

    @gpu.parallel_for(N)
    def _(i):
        out[i] = _jitted(a[i]) + _cached(i)

    assert out.tolist() == [(a[i] ** 2).sum() + _cached(i) for i in range(N)]
