"""Compute-bound loops in everyday style: doubles, `math`, Python's integers and complex numbers."""

import math
from typing import NamedTuple

import numpy as np
from numba.extending import register_jitable as helper  # returns the plain function

from .registry import workload

u64 = np.uint64
LONG = ("f64", "i64")


def whole_haversine(out, lat, lon):
    phi, lam = np.radians(lat), np.radians(lon)
    h = np.sin((phi - 0.85) / 2) ** 2 + np.cos(phi) * math.cos(0.85) * np.sin((lam - 0.04) / 2) ** 2
    out[:] = 2 * 6371.0 * np.arcsin(np.sqrt(h))


@workload(
    "compute",
    lambda rng, n=500_000: (n, np.zeros(n), rng.uniform(-90, 90, n), rng.uniform(-180, 180, n)),
    numpy=whole_haversine,
)
def haversine(i, out, lat, lon):
    phi, lam = math.radians(lat[i]), math.radians(lon[i])
    h = math.sin((phi - 0.85) / 2) ** 2 + math.cos(phi) * math.cos(0.85) * math.sin((lam - 0.04) / 2) ** 2
    out[i] = 2 * 6371.0 * math.asin(math.sqrt(h))


@workload("compute", lambda rng, n=400: ((n, n), np.zeros((n, n), np.int64), 3 / n, -0.8 + 0.156j), taichi=None)
def julia(r, c, out, step, seed):
    z = complex(c * step - 1.5, r * step - 1.5)
    n = 0
    while abs(z) < 2 and n < 200:
        z = z * z + seed
        n += 1
    out[r, c] = n


@workload("compute", lambda rng, n=200_000: (n, np.zeros(n, np.int64)), taichi=LONG)
def collatz(i, out):
    n, steps = i + 1, 0
    while n != 1:
        n = n // 2 if n % 2 == 0 else 3 * n + 1
        steps += 1
    out[i] = steps


@workload("compute", lambda rng, n=300_000: (n, np.zeros(n, np.uint8)))
def primes(i, out):
    n = i + 2
    d = 2
    while d * d <= n and n % d != 0:
        d += 1
    out[i] = d * d > n


@workload(
    "compute",
    lambda rng, n=300_000: (n, np.zeros(n, np.int64), *rng.integers(1, 10**12, (2, n))),
    numpy=lambda out, x, y: np.gcd(x, y, out),
    taichi=LONG,
)
def euclid(i, out, x, y):
    a, b = x[i], y[i]
    while b:
        a, b = b, a % b
    out[i] = a


@workload("compute", lambda rng, n=100_000: (n, np.zeros(n, np.int64), 1_000_000_007), taichi=LONG)
def modular_inverse(i, out, prime):
    base, exponent, result = i + 1, prime - 2, 1
    while exponent:
        if exponent & 1:
            result = result * base % prime
        base = base * base % prime
        exponent >>= 1
    out[i] = result


@workload("compute", lambda rng, n=100_000: (n, np.zeros(n, u64), rng.integers(0, 2**64, n, u64), 100))
def splitmix(i, out, seeds, rounds):
    z = seeds[i]
    for _ in range(rounds):
        z += u64(0x9E3779B97F4A7C15)
        z = (z ^ (z >> u64(30))) * u64(0xBF58476D1CE4E5B9)
        z = (z ^ (z >> u64(27))) * u64(0x94D049BB133111EB)
        z ^= z >> u64(31)
    out[i] = z


@workload("compute", lambda rng, n=50_000: (n, np.zeros(n, np.int64), rng.random((n, 8)), rng.random((64, 8))))
def nearest_centre(i, out, points, centres):
    best, nearest = math.inf, -1
    for c in range(centres.shape[0]):
        distance = 0.0
        for d in range(points.shape[1]):
            distance += (points[i, d] - centres[c, d]) ** 2
        if distance < best:
            best, nearest = distance, c
    out[i] = nearest


@workload("compute", lambda rng, n=600: ((n, n), np.zeros((n, n)), *rng.random((2, n, 48))))
def pairwise_distance(r, c, out, a, b):
    total = 0.0
    for k in range(a.shape[1]):
        total += (a[r, k] - b[c, k]) ** 2
    out[r, c] = math.sqrt(total)


@workload("compute", lambda rng, n=5000: (n, np.zeros(n), rng.uniform(0, 3, n), 0.01, 400))
def pendulum(i, out, start, dt, steps):
    angle, speed = start[i], 0.0
    for _ in range(steps):
        speed -= (9.81 * math.sin(angle) + 0.1 * speed) * dt
        angle += speed * dt
    out[i] = angle


@workload("compute", lambda rng, n=200_000: (n, np.zeros(n), rng.uniform(0, 6.28, n), rng.uniform(0, 0.9, n)))
def kepler(i, out, mean_anomaly, eccentricity):
    m, e = mean_anomaly[i], eccentricity[i]
    anomaly = m if e < 0.8 else math.pi
    for _ in range(50):
        step = (anomaly - e * math.sin(anomaly) - m) / (1 - e * math.cos(anomaly))
        anomaly -= step
        if abs(step) < 1e-12:
            break
    out[i] = anomaly


@workload("compute", lambda rng, n=4000: (n, np.zeros(n), np.linspace(-4, 4, n), rng.normal(size=1000), 0.2))
def kernel_density(i, out, grid, samples, bandwidth):
    total = 0.0
    for j in range(samples.shape[0]):
        total += math.exp(-0.5 * ((grid[i] - samples[j]) / bandwidth) ** 2)
    out[i] = total / (samples.shape[0] * bandwidth * math.sqrt(2 * math.pi))


def whole_softmax(out, scores):
    np.exp(scores - scores.max(axis=1, keepdims=True), out=out)
    out /= out.sum(axis=1, keepdims=True)


@workload("compute", lambda rng, n=50_000: (n, np.zeros((n, 24)), rng.normal(size=(n, 24))), numpy=whole_softmax)
def softmax(i, out, scores):
    top = scores[i, 0]
    for k in range(scores.shape[1]):
        top = max(top, scores[i, k])
    total = 0.0
    for k in range(scores.shape[1]):
        out[i, k] = math.exp(scores[i, k] - top)
        total += out[i, k]
    for k in range(scores.shape[1]):
        out[i, k] /= total


@workload(
    "compute",
    lambda rng, n=500_000: (n, np.zeros(n), rng.random(n + 63), rng.random(64)),
    numpy=lambda out, signal, taps: np.copyto(out, np.correlate(signal, taps)),
)
def fir_filter(i, out, signal, taps):
    total = 0.0
    for k in range(taps.shape[0]):
        total += taps[k] * signal[i + k]
    out[i] = total


def photograph(rng, height=720, width=1280):
    image = rng.integers(0, 256, (height, width, 3), np.uint8)
    return (height, width), np.zeros_like(image), image


@workload("compute", lambda rng: (*photograph(rng), 2))
def box_blur(r, c, out, image, radius):
    height, width = image.shape[0], image.shape[1]
    for channel in range(3):
        total, count = 0, 0
        for y in range(r - radius, r + radius + 1):
            for x in range(c - radius, c + radius + 1):
                if 0 <= y < height and 0 <= x < width:
                    total += int(image[y, x, channel])
                    count += 1
        out[r, c, channel] = total // count


@workload(
    "compute",
    lambda rng: (*photograph(rng, 480, 640), 2.2),
    numpy=lambda out, image, gamma: np.copyto(out, 255 * (image / 255) ** (1 / gamma) + 0.5, "unsafe"),
)
def gamma_correction(r, c, out, image, gamma):
    for channel in range(3):
        out[r, c, channel] = int(255 * (image[r, c, channel] / 255) ** (1 / gamma) + 0.5)


def star(rng, n=100_000, corners=60):
    angles, radii = np.linspace(0, 2 * np.pi, corners, endpoint=False), rng.uniform(0.3, 1, corners)
    polygon = np.column_stack([radii * np.cos(angles), radii * np.sin(angles)])
    return n, np.zeros(n, np.uint8), rng.uniform(-1, 1, (n, 2)), polygon


@workload("compute", star)
def point_in_polygon(i, out, points, polygon):
    x, y, inside = points[i, 0], points[i, 1], False
    j = polygon.shape[0] - 1
    for k in range(polygon.shape[0]):
        x0, y0, x1, y1 = polygon[j, 0], polygon[j, 1], polygon[k, 0], polygon[k, 1]
        if (y0 > y) != (y1 > y):
            if x < (x1 - x0) * (y - y0) / (y1 - y0) + x0:
                inside = not inside
        j = k
    out[i] = inside


class Vector(NamedTuple):
    x: float
    y: float
    z: float


@helper
def lorenz_slope(p):
    return Vector(10 * (p.y - p.x), p.x * (28 - p.z) - p.y, p.x * p.y - 8 / 3 * p.z)


@helper
def moved(p, slope, dt):
    return Vector(p.x + slope.x * dt, p.y + slope.y * dt, p.z + slope.z * dt)


@workload("compute", lambda rng, n=20_000: (n, np.zeros(n), rng.random((n, 3)), 0.005), taichi=None)
def lorenz(i, out, starts, dt):
    p = Vector(starts[i, 0], starts[i, 1], starts[i, 2])
    for _ in range(200):
        p = moved(p, lorenz_slope(moved(p, lorenz_slope(p), dt / 2)), dt)
    out[i] = p.z


def words(rng, n=20_000, length=24):
    return n, np.zeros(n, np.int64), rng.integers(97, 101, (n, length), np.uint8), rng.integers(97, 101, 20, np.uint8)


@workload("compute", words, taichi=None)
def edit_distance(i, out, texts, query):
    row = np.zeros(len(query) + 1, np.int64)
    for k in range(len(row)):
        row[k] = k
    for t in range(texts.shape[1]):
        diagonal, row[0] = row[0], t + 1
        for k in range(len(query)):
            cost = 0 if texts[i, t] == query[k] else 1
            diagonal, row[k + 1] = row[k + 1], min(row[k + 1] + 1, row[k] + 1, diagonal + cost)
    out[i] = row[len(query)]
