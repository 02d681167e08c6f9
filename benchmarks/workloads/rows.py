"""Loops over rows, with the columns in an inner loop, as `prange` programs are usually written."""

import numpy as np

from .classic import f32, single
from .registry import workload


@workload("compute", lambda rng, h=300, w=400: (h, np.zeros((h, w), np.int32), 3 / w, 256))
def mandelbrot_rows(r, out, step, limit):
    cy = r * step - 1.125
    for c in range(out.shape[1]):
        cx = c * step - 2.2
        x = y = 0.0
        n = 0
        while n < limit and x * x + y * y <= 4:
            x, y = x * x - y * y + cx, 2 * x * y + cy
            n += 1
        out[r, c] = n


@single("compute", lambda rng, n=500: (n - 4, np.zeros((n, n), f32), rng.random((n, n), f32), rng.random((5, 5), f32)))
def convolve_rows(r, out, a, w):
    for c in range(a.shape[1] - 4):
        t = f32(0)
        for y in range(w.shape[0]):
            for x in range(w.shape[1]):
                t += w[y, x] * a[r + y, c + x]
        out[r, c] = t


@workload("memory", lambda rng, n=700: (n, np.zeros((n, n), np.uint8), rng.integers(0, 256, (n, n, 3), np.uint8)))
def greyscale_rows(r, out, image):
    for c in range(image.shape[1]):
        out[r, c] = int(0.299 * image[r, c, 0] + 0.587 * image[r, c, 1] + 0.114 * image[r, c, 2])


@workload("memory", lambda rng, n=1000: (n - 2, np.zeros((n, n)), rng.random((n, n))))
def jacobi_rows(i, out, u):
    for j in range(1, u.shape[1] - 1):
        out[i + 1, j] = 0.25 * (u[i, j] + u[i + 2, j] + u[i + 1, j - 1] + u[i + 1, j + 1])


@workload("compute", lambda rng, n=300: (n, np.zeros((n, n)), *rng.random((2, n, n))))
def matmul_rows(i, out, a, b):
    for j in range(b.shape[1]):
        t = 0.0
        for k in range(a.shape[1]):
            t += a[i, k] * b[k, j]
        out[i, j] = t


@workload("compute", lambda rng, n=300: (n, np.zeros((n, n)), *rng.random((2, n, n))))
def matmul_updates(i, out, a, b):
    for j in range(b.shape[1]):
        out[i, j] = 0.0
    for k in range(a.shape[1]):
        for j in range(b.shape[1]):
            out[i, j] += a[i, k] * b[k, j]


@workload("memory", lambda rng, n=500: (n - 1, rng.random((n, n)) + 1))
def eliminate(i, out):
    f = out[i + 1, 0] / out[0, 0]
    for j in range(out.shape[1]):
        out[i + 1, j] -= f * out[0, j]


@workload("memory", lambda rng, n=200: (n, np.zeros((n, 2000)), rng.random((n, 2000)), 0.1))
def smooth_rows(i, out, x, a):
    out[i, 0] = x[i, 0]
    for k in range(1, x.shape[1]):
        out[i, k] = a * x[i, k] + (1 - a) * out[i, k - 1]


@workload(
    "compute", lambda rng, n=5000: (n, np.zeros((n, 100)), rng.random((n, 100)), rng.random((n, 100)) + 4), taichi=None
)
def tridiagonal(i, out, d, b):
    m = d.shape[1]
    c = np.zeros(m)
    c[0] = 1 / b[i, 0]
    out[i, 0] = d[i, 0] / b[i, 0]
    for k in range(1, m):
        w = b[i, k] - c[k - 1]
        c[k] = 1 / w
        out[i, k] = (d[i, k] - out[i, k - 1]) / w
    for k in range(m - 2, -1, -1):
        out[i, k] -= c[k] * out[i, k + 1]


@workload("memory", lambda rng, n=1000: (n, np.zeros(n, np.int64), rng.random((n, 2000))))
def row_argmax(i, out, a):
    best = 0
    for k in range(a.shape[1]):
        if a[i, k] > a[i, best]:
            best = k
    out[i] = best


@single("memory", lambda rng, n=2000: (n, np.zeros((n, 500), f32), rng.random((n, 500), f32)))
def centre_rows(i, out, a):
    m = f32(0)
    for k in range(a.shape[1]):
        m += a[i, k]
    m /= f32(a.shape[1])
    for k in range(a.shape[1]):
        out[i, k] = a[i, k] - m


@workload("memory", lambda rng, n=2000: (n, np.zeros(n), rng.random((n, 1000))))
def row_variance(i, out, a):
    m = 0.0
    for k in range(a.shape[1]):
        m += a[i, k]
    m /= a.shape[1]
    v = 0.0
    for k in range(a.shape[1]):
        v += (a[i, k] - m) ** 2
    out[i] = v / a.shape[1]


@workload("compute", lambda rng, n=20_000: (n, np.zeros((n, 16)), rng.random((n, 16))))
def sort_rows(i, out, a):
    for k in range(a.shape[1]):
        v = a[i, k]
        j = k
        while j > 0 and out[i, j - 1] > v:
            out[i, j] = out[i, j - 1]
            j -= 1
        out[i, j] = v


@workload("memory", lambda rng, n=2000: (n, np.zeros((n, 64), np.int64), rng.integers(0, 64, (n, 500), np.uint8)))
def row_histograms(i, out, a):
    for k in range(a.shape[1]):
        out[i, a[i, k]] += 1


@single(
    "compute", lambda rng, n=20_000: (n, np.zeros(n, np.int32), rng.random((n, 16), f32), rng.random((64, 16), f32))
)
def assign_clusters(i, out, p, q):
    best, which = f32(1e30), 0
    for c in range(q.shape[0]):
        s = f32(0)
        for k in range(p.shape[1]):
            d = p[i, k] - q[c, k]
            s += d * d
        if s < best:
            best, which = s, c
    out[i] = which


@workload("memory", lambda rng, n=10_000: (n, np.zeros((n, 50)), rng.random((n, 50))), taichi=None)
def row_slices(i, out, u):
    out[i, 1:-1] = u[i, 2:] + u[i, :-2] - 2 * u[i, 1:-1]


@single("compute", lambda rng, n=1000: (n, np.zeros(n, f32), rng.random((n, 784), f32), rng.random((200, 784), f32)))
def nearest_image(i, out, images, known):
    best = f32(1e30)
    for j in range(known.shape[0]):
        s = f32(0)
        for k in range(images.shape[1]):
            d = images[i, k] - known[j, k]
            s += d * d
        best = min(best, s)
    out[i] = best
