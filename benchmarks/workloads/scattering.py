"""Loops whose iterations add to the same elements. Numba runs them on one thread, as its `prange` would race."""

import numpy as np

from .registry import workload


@workload("memory", lambda rng, n=1000: (n, np.zeros(n), rng.random((n, n)), rng.random(n)), shared=True)
def transposed_product(i, out, matrix, x):
    for k in range(matrix.shape[1]):
        out[k] += matrix[i, k] * x[i]


@workload("memory", lambda rng, n=1000: (n, np.zeros(4096, int), rng.integers(0, 4096, (n, n), np.uint16)), shared=True)
def image_histogram(i, out, image):
    for k in range(image.shape[1]):
        out[image[i, k]] += 1


@workload("compute", lambda rng, n=1000: (n, np.zeros((n, 3)), rng.random((n, 3))), shared=True)
def pair_forces(i, out, p):
    for j in range(i + 1, p.shape[0]):
        dx, dy, dz = p[i, 0] - p[j, 0], p[i, 1] - p[j, 1], p[i, 2] - p[j, 2]
        f = 1 / (dx * dx + dy * dy + dz * dz + 0.1)
        out[i, 0] += f * dx
        out[i, 1] += f * dy
        out[i, 2] += f * dz
        out[j, 0] -= f * dx
        out[j, 1] -= f * dy
        out[j, 2] -= f * dz


@workload("memory", lambda rng, n=100_000: (n, np.zeros((64, 64, 64)), rng.random((n, 3)) * 62), shared=True)
def cloud_in_cell(i, out, p):
    x, y, z = int(p[i, 0]), int(p[i, 1]), int(p[i, 2])
    fx, fy, fz = p[i, 0] - x, p[i, 1] - y, p[i, 2] - z
    for a in range(2):
        for b in range(2):
            for c in range(2):
                out[x + a, y + b, z + c] += (fx if a else 1 - fx) * (fy if b else 1 - fy) * (fz if c else 1 - fz)


@workload("memory", lambda rng, n=10**6: (n, np.zeros(n), rng.integers(0, n, n), rng.random(n)), shared=True)
def many_bins(i, out, bins, weights):
    out[bins[i]] += weights[i]
