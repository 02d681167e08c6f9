"""The usual GPU demonstrations, in 32 bits. Each also exists in handwritten.cl.

Constants are spelled as float32 or uint32, so that Numba, which promotes more eagerly than NumPy, stays in 32 bits.
"""

from functools import partial

import numpy as np
from numba.extending import register_jitable as helper  # returns the plain function

from .registry import workload

f32, u32 = np.float32, np.uint32
single = partial(workload, taichi=("f32", "i32"))


@single(
    "memory",
    lambda rng, n=1 << 24: (n, np.zeros(n, f32), *rng.random((2, n), f32), f32(1.5)),
    numpy=lambda out, x, y, a: np.add(np.multiply(a, x, out), y, out),
)
def saxpy(i, out, x, y, a):
    out[i] = a * x[i] + y[i]


def whole_stencil(out, u):
    out[1:-1, 1:-1] = 0.25 * (u[:-2, 1:-1] + u[2:, 1:-1] + u[1:-1, :-2] + u[1:-1, 2:])


@single(
    "memory", lambda rng, n=2048: ((n - 2, n - 2), np.zeros((n, n), f32), rng.random((n, n), f32)), numpy=whole_stencil
)
def stencil(r, c, out, u):
    out[r + 1, c + 1] = f32(0.25) * (u[r, c + 1] + u[r + 2, c + 1] + u[r + 1, c] + u[r + 1, c + 2])


def sparse_matrix(rng, n=200_000):
    starts = np.concatenate([[0], np.cumsum(rng.integers(4, 40, n))]).astype(np.int32)
    columns = rng.integers(0, n, starts[-1], dtype=np.int32)
    return n, np.zeros(n, f32), starts, columns, rng.random(starts[-1], f32), rng.random(n, f32)


@single("memory", sparse_matrix)
def spmv(i, out, starts, columns, values, x):
    total = f32(0)
    for k in range(starts[i], starts[i + 1]):
        total += values[k] * x[columns[k]]
    out[i] = total


@single("compute", lambda rng, h=768, w=1024: ((h, w), np.zeros((h, w), np.int32), f32(3 / w), 256))
def mandelbrot(r, c, out, step, limit):
    cx = f32(c) * step - f32(2.2)
    cy = f32(r) * step - f32(1.125)
    x = y = f32(0)
    n = 0
    while n < limit and x * x + y * y <= f32(4):
        x, y = x * x - y * y + cx, f32(2) * x * y + cy
        n += 1
    out[r, c] = n


@helper
def normal_cdf(d):
    k = f32(1) / (f32(1) + f32(0.2316419) * abs(d))
    series = f32(1.781477937) + k * (f32(-1.821255978) + k * f32(1.330274429))
    series = k * (f32(0.31938153) + k * (f32(-0.356563782) + k * series))
    tail = f32(0.3989422804) * np.exp(f32(-0.5) * d * d) * series
    return f32(1) - tail if d > 0 else tail


def options(rng, n=2_000_000):
    market = [rng.uniform(*limits, n).astype(f32) for limits in ((5, 30), (1, 100), (0.25, 10))]
    return n, np.zeros(n, f32), *market, f32(0.02), f32(0.3)


@single("compute", options)
def black_scholes(i, out, spot, strike, years, rate, sigma):
    spread = sigma * np.sqrt(years[i])
    d1 = (np.log(spot[i] / strike[i]) + (rate + f32(0.5) * sigma * sigma) * years[i]) / spread
    discount = np.exp(-rate * years[i])
    out[i] = spot[i] * normal_cdf(d1) - strike[i] * discount * normal_cdf(d1 - spread)


@single("compute", lambda rng, n=500: ((n, n), np.zeros((n, n), f32), *rng.random((2, n, n), f32)))
def matmul(r, c, out, a, b):
    total = f32(0)
    for k in range(a.shape[1]):
        total += a[r, k] * b[k, c]
    out[r, c] = total


@single("compute", lambda rng, n=4096: (n, np.zeros((n, 3), f32), rng.random((n, 3), f32), rng.random(n, f32)))
def nbody(i, out, position, mass):
    ax = ay = az = f32(0)
    for j in range(mass.shape[0]):
        dx = position[j, 0] - position[i, 0]
        dy = position[j, 1] - position[i, 1]
        dz = position[j, 2] - position[i, 2]
        d2 = dx * dx + dy * dy + dz * dz + f32(0.01)
        pull = mass[j] / (d2 * np.sqrt(d2))
        ax += dx * pull
        ay += dy * pull
        az += dz * pull
    out[i, 0] = ax
    out[i, 1] = ay
    out[i, 2] = az


@helper
def xorshift(s):
    s = u32(s ^ u32(s << u32(13)))
    s = u32(s ^ (s >> u32(17)))
    return u32(s ^ u32(s << u32(5)))


@single("compute", lambda rng, n=20_000: (n, np.zeros(n, np.int32), rng.integers(1, 2**32, n, u32), 1000))
def monte_carlo(i, out, seeds, draws):
    s = seeds[i]
    hits = 0
    for _ in range(draws):
        s = xorshift(s)
        x = f32(s >> u32(8)) * f32(2.0**-24)
        s = xorshift(s)
        y = f32(s >> u32(8)) * f32(2.0**-24)
        if x * x + y * y <= f32(1):
            hits += 1
    out[i] = hits


@single("compute", lambda rng, n=200_000: (n, np.zeros(n, u32), rng.integers(0, 2**32, 4, u32)))
def cipher_search(i, out, key):
    a, b, total = u32(i), u32(0x01234567), u32(0)
    for _ in range(32):
        mixed = u32((u32(b << u32(4)) ^ (b >> u32(5))) + b)
        a = u32(a + (mixed ^ u32(total + key[total & u32(3)])))
        total = u32(total + u32(0x9E3779B9))
        mixed = u32((u32(a << u32(4)) ^ (a >> u32(5))) + a)
        b = u32(b + (mixed ^ u32(total + key[(total >> u32(11)) & u32(3)])))
    out[i] = a ^ b


@single("compute", lambda rng, n=512: ((n, n), np.zeros((n, n), f32), rng.random((n, n), f32), 3))
def denoise(r, c, out, image, radius):
    height, width = image.shape
    centre = image[r, c]
    total = weights = f32(0)
    for dr in range(-radius, radius + 1):
        for dc in range(-radius, radius + 1):
            value = image[min(max(r + dr, 0), height - 1), min(max(c + dc, 0), width - 1)]
            change = value - centre
            weight = np.exp(f32(dr * dr + dc * dc) * f32(-0.1) - change * change * f32(8))
            total += weight * value
            weights += weight
    out[r, c] = total / weights


@helper
def nearest_hit(spheres, ox, oy, oz, dx, dy, dz):
    best, hit = f32(1e9), -1
    for s in range(spheres.shape[0]):
        px, py, pz = spheres[s, 0] - ox, spheres[s, 1] - oy, spheres[s, 2] - oz
        along = px * dx + py * dy + pz * dz
        gap = along * along - (px * px + py * py + pz * pz) + spheres[s, 3] * spheres[s, 3]
        if gap > 0:
            t = along - np.sqrt(gap)
            if f32(0.01) < t < best:
                best, hit = t, s
    return best, hit


def scene(rng, n=640, count=32):
    spheres = rng.uniform([-4, -4, 6, 0.5], [4, 4, 12, 1.2], (count, 4)).astype(f32)
    return (n, n), np.zeros((n, n), f32), spheres, f32(1 / n)


@single("compute", scene)
def ray_trace(r, c, out, spheres, step):
    ox = oy = oz = light = f32(0)
    dx, dy = f32(c) * step - f32(0.5), f32(r) * step - f32(0.5)
    dz = f32(1) / np.sqrt(dx * dx + dy * dy + f32(1))
    dx, dy, share = dx * dz, dy * dz, f32(1)
    for _ in range(4):
        t, s = nearest_hit(spheres, ox, oy, oz, dx, dy, dz)
        if s < 0:
            break
        ox, oy, oz = ox + t * dx, oy + t * dy, oz + t * dz
        scale = f32(1) / spheres[s, 3]
        nx, ny, nz = (ox - spheres[s, 0]) * scale, (oy - spheres[s, 1]) * scale, (oz - spheres[s, 2]) * scale
        light += share * max(-ny, f32(0.1))
        twice = f32(2) * (dx * nx + dy * ny + dz * nz)
        dx, dy, dz, share = dx - twice * nx, dy - twice * ny, dz - twice * nz, share * f32(0.5)
    out[r, c] = light
