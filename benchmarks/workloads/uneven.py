"""Loops whose iterations differ greatly in length, as simulations and searches do."""

import math

import numpy as np

from .numerical import LONG
from .registry import workload


@workload("compute", lambda rng, n=50_000: (n, np.zeros(n), rng.integers(1, 2**31, n)), taichi=LONG)
def photons(i, out, seeds):
    s, depth, cosine, weight = int(seeds[i]), 0.0, 1.0, 1.0
    while 0 <= depth <= 20:
        s = (s * 1103515245 + 12345) % 2**31
        depth -= cosine * math.log((s + 1) / 2**31)
        s = (s * 1103515245 + 12345) % 2**31
        cosine = s / 2**30 - 1
        weight *= 0.999
    out[i] = weight


@workload("compute", lambda rng, n=1000: (n, np.zeros(n, np.int64), rng.integers(1, 2**31, n), 100), taichi=LONG)
def gamblers_ruin(i, out, seeds, games):
    s, wins = int(seeds[i]), 0
    for _ in range(games):
        purse = 5
        while 0 < purse < 30:
            s = (s * 1103515245 + 12345) % 2**31
            purse += 1 if s >= 2**30 else -1
        if purse > 0:
            wins += 1
    out[i] = wins


@workload("compute", lambda rng, n=50_000: (n, np.zeros(n), rng.lognormal(2, 1, n)))
def projectile(i, out, speed):
    vx = vy = speed[i]
    x = y = 0.0
    while y >= 0:
        drag = 0.0001 * math.sqrt(vx * vx + vy * vy)
        vx -= drag * vx
        vy -= drag * vy + 0.098
        x += vx * 0.01
        y += vy * 0.01
    out[i] = x


@workload("compute", lambda rng, n=100_000: (n, np.zeros(n, np.int64)), taichi=LONG)
def smallest_factor(i, out):
    n = 2 * i + 1_000_001
    out[i] = n
    for d in range(3, int(math.sqrt(n)) + 1):
        if n % d == 0:
            out[i] = d
            break


@workload("memory", lambda rng, n=200_000: (n, np.zeros(n, np.int64), rng.integers(0, 9, (n, 40), np.uint8)))
def name_lengths(i, out, names):
    out[i] = names.shape[1]
    for k in range(names.shape[1]):
        if names[i, k] == 0:
            out[i] = k
            break


@workload("compute", lambda rng, n=50_000: (n, np.zeros(n, np.int64), rng.random(n) ** 0.02, rng.random(2000)))
def first_above(i, out, limits, table):
    out[i] = -1
    for k in range(table.shape[0]):
        if table[k] > limits[i]:
            out[i] = k
            break


def segments(rng, n=50_000):
    starts = np.cumsum([0, *rng.integers(0, 16, n)])
    return n, np.zeros(starts[-1]), starts, rng.random(starts[-1])


@workload("memory", segments)
def segment_shares(i, out, starts, values):
    total = 0.0
    for k in range(starts[i], starts[i + 1]):
        total += values[k]
    for k in range(starts[i], starts[i + 1]):
        out[k] = values[k] / total


@workload("memory", lambda rng, n=4000: (n, np.zeros(n), rng.random((n, 200)), rng.integers(50, 200, n)))
def padded_sums(i, out, rows, lengths):
    total = 0.0
    for k in range(lengths[i]):
        total += rows[i, k]
    out[i] = total


@workload("memory", lambda rng, n=1000: (n, np.zeros(n), rng.random((n, n)), rng.random(n)))
def lower_triangle(i, out, matrix, x):
    total = 0.0
    for k in range(i + 1):
        total += matrix[i, k] * x[k]
    out[i] = total
