"""Loops that suit lanes badly, or do so little that their checks show."""

import math

import numpy as np

from .classic import f32, single
from .numerical import LONG
from .registry import workload


@workload("memory", lambda rng, n=2_000_000: (n, np.zeros(n), rng.random(n)))
def square_root(i, out, x):
    out[i] = math.sqrt(x[i])


@workload("memory", lambda rng, n=1_000_000: (n, np.zeros(n, np.int32), rng.random(n) * 1000))
def quantise(i, out, x):
    out[i] = int(x[i] / 0.37)


@workload("memory", lambda rng, n=1_000_000: (n, np.zeros(n, np.int64), *rng.integers(0, 10**6, (2, n))), taichi=LONG)
def exact_products(i, out, a, b):
    out[i] = int(a[i]) * int(b[i]) + 7


@workload("memory", lambda rng, n=1_000_000: (n, np.zeros(n), rng.random(n) * 998, rng.random(1000)))
def interpolate(i, out, x, table):
    k = int(x[i])
    t = x[i] - k
    out[i] = table[k] * (1 - t) + table[k + 1] * t


@single(
    "memory",
    lambda rng, n=50_000: (n, np.zeros((n, 32), f32), rng.random((10_000, 32), f32), rng.integers(0, 10_000, n)),
)
def embed(i, out, table, ids):
    for k in range(table.shape[1]):
        out[i, k] = table[ids[i], k]


@workload("memory", lambda rng, n=2_000_000: (n, np.zeros(n), rng.random(n), rng.permutation(n)))
def scatter(i, out, values, order):
    out[order[i]] = values[i]


@workload("memory", lambda rng, n=1_000_000: (n, np.zeros((256, 256)), *rng.random((2, n)) * 255), shared=True)
def deposit(i, out, x, y):
    out[int(x[i]), int(y[i])] += 1.0


def projections(rng, n=256):
    angles = np.linspace(0, np.pi, 90, dtype=f32)
    return (n, n), np.zeros((n, n), f32), rng.random((len(angles), 400), f32), np.cos(angles), np.sin(angles)


@single("compute", projections)
def back_project(r, c, out, sinogram, cosines, sines):
    t = f32(0)
    for a in range(cosines.shape[0]):
        p = f32(c - 128) * cosines[a] + f32(r - 128) * sines[a] + f32(200)
        k = int(p)
        w = p - f32(k)
        t += sinogram[a, k] * (f32(1) - w) + sinogram[a, k + 1] * w
    out[r, c] = t


@workload(
    "memory",
    lambda rng, n=300_000: (n, np.zeros(n), rng.random((50_000, 3)), rng.integers(0, 50_000, (n, 3), np.int32)),
)
def triangle_areas(i, out, v, faces):
    a, b, c = faces[i, 0], faces[i, 1], faces[i, 2]
    ux, uy, uz = v[b, 0] - v[a, 0], v[b, 1] - v[a, 1], v[b, 2] - v[a, 2]
    wx, wy, wz = v[c, 0] - v[a, 0], v[c, 1] - v[a, 1], v[c, 2] - v[a, 2]
    out[i] = 0.5 * math.sqrt((uy * wz - uz * wy) ** 2 + (uz * wx - ux * wz) ** 2 + (ux * wy - uy * wx) ** 2)


@workload("memory", lambda rng, n=50_000: (n, np.zeros((n, 4, 4)), *rng.random((2, n, 4, 4))))
def small_products(i, out, a, b):
    for r in range(4):
        for c in range(4):
            total = 0.0
            for k in range(4):
                total += a[i, r, k] * b[i, k, c]
            out[i, r, c] = total


@workload("memory", lambda rng, n=300_000: (n, rng.random((n, 3))))
def normalise(i, out):
    length = math.sqrt(out[i, 0] ** 2 + out[i, 1] ** 2 + out[i, 2] ** 2)
    for k in range(3):
        out[i, k] /= length


@workload("memory", lambda rng, n=1000: (n * n, np.zeros(n * n), rng.random(n * n), n))
def flat_stencil(k, out, u, w):
    r, c = k // w, k % w
    if 0 < r < w - 1 and 0 < c < w - 1:
        out[r * w + c] = u[r * w + c - 1] + u[r * w + c + 1] + u[(r - 1) * w + c] + u[(r + 1) * w + c]


@workload("memory", lambda rng, n=1000: ((n, n), np.zeros((n, n)), rng.random((n, n))))
def bordered_stencil(r, c, out, u):
    if r == 0 or c == 0 or r == u.shape[0] - 1 or c == u.shape[1] - 1:
        out[r, c] = u[r, c]
    else:
        out[r, c] = 0.25 * (u[r - 1, c] + u[r + 1, c] + u[r, c - 1] + u[r, c + 1])


@workload("memory", lambda rng, n=1_000_000: (n, np.zeros(n), rng.normal(size=n)))
def piecewise(i, out, x):
    v = x[i]
    if v < -1:
        out[i] = -1.0
    elif v < 0:
        out[i] = v * v * v
    elif v < 1:
        out[i] = math.sqrt(v)
    else:
        out[i] = 1.0


@workload("compute", lambda rng, n=500_000: (n, np.zeros(n), rng.random(n), rng.random(12)))
def power_series(i, out, x, c):
    t = 0.0
    for k in range(c.shape[0]):
        t += c[k] * x[i] ** k
    out[i] = t


def forest(rng, n=200_000, trees=20):
    parent = (rng.random(n) * np.arange(n)).astype(np.int64)
    parent[:trees] = np.arange(trees)
    return n, np.full(n, -1), parent


@workload("memory", forest)
def find_root(i, out, parent):
    k = np.int64(i)
    while parent[k] != k:
        k = parent[k]
    out[i] = k


@workload("compute", lambda rng, n=20_000: (n, np.zeros(n, np.int64), rng.integers(1, 2**31, n)), taichi=LONG)
def random_walk(i, out, seeds):
    s, x, steps = int(seeds[i]), 0, 0
    while abs(x) < 20:
        s = (s * 1103515245 + 12345) % 2**31
        x += 1 if s >= 2**30 else -1
        steps += 1
    out[i] = steps


@single("compute", lambda rng, n=512: ((n, n), np.zeros((n, n), f32), rng.random((n, n), f32), rng.random((8, 8), f32)))
def block_dct(r, c, out, a, basis):
    t = f32(0)
    for y in range(8):
        for x in range(8):
            t += a[r // 8 * 8 + y, c // 8 * 8 + x] * basis[r % 8, y] * basis[c % 8, x]
    out[r, c] = t


@workload("memory", lambda rng, n=10**6: (n, np.zeros(n, np.int16), rng.integers(-(2**15), 2**15, n, np.int16), 1.3))
def amplify(i, out, sound, gain):
    out[i] = max(-32768, min(32767, int(sound[i] * gain)))


@workload("compute", lambda rng, n=1000: ((n, n), np.zeros((n, n)), n, -2.0, 2.0))
def rosenbrock(r, c, out, n, low, high):
    x, y = low + (high - low) * c / (n - 1), low + (high - low) * r / (n - 1)
    out[r, c] = (1 - x) ** 2 + 100 * (y - x * x) ** 2
