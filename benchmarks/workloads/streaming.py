"""Everyday loops that do little with each element, so that the way they reach memory sets their speed."""

import numpy as np

from .numerical import LONG, photograph
from .registry import workload


def grey_canvas(rng):
    space, _, image = photograph(rng, 1080, 1920)
    return space, np.zeros(space, np.uint8), image


@workload("memory", grey_canvas)
def greyscale(r, c, out, image):
    out[r, c] = int(0.299 * image[r, c, 0] + 0.587 * image[r, c, 1] + 0.114 * image[r, c, 2])


def every_channel(rng):
    _, out, image = photograph(rng, 1080, 1920)
    return image.shape, out, image, 40


@workload(
    "memory", every_channel, numpy=lambda out, image, amount: np.add(np.minimum(image, 255 - amount), amount, out)
)
def brighten(r, c, channel, out, image, amount):
    out[r, c, channel] = min(int(image[r, c, channel]) + amount, 255)


@workload(
    "memory",
    lambda rng, n=1 << 23: (n, np.zeros(n, np.uint8), *(rng.integers(0, 256, m, np.uint8) for m in (n, 256))),
    numpy=lambda out, text, table: np.take(table, text, out=out),
)
def translate(i, out, text, table):
    out[i] = table[text[i]]


@workload("memory", lambda rng, n=1500: ((n, n), np.zeros((n, n), np.uint8), rng.integers(0, 2, (n, n), np.uint8)))
def life(r, c, out, board):
    height, width = board.shape
    alive = 0
    for dr in range(-1, 2):
        for dc in range(-1, 2):
            alive += int(board[(r + dr) % height, (c + dc) % width])
    out[r, c] = 1 if alive == 3 or (alive == 4 and board[r, c] == 1) else 0


@workload("memory", lambda rng, n=160: ((n - 2,) * 3, np.zeros((n, n, n)), rng.random((n, n, n)), 0.1))
def heat_3d(i, j, k, out, u, rate):
    x, y, z = i + 1, j + 1, k + 1
    around = u[x - 1, y, z] + u[x + 1, y, z] + u[x, y - 1, z] + u[x, y + 1, z] + u[x, y, z - 1] + u[x, y, z + 1]
    out[x, y, z] = u[x, y, z] + rate * (around - 6 * u[x, y, z])


@workload(
    "memory",
    lambda rng, n=2000: ((n, n), np.zeros((n, n)), rng.random((n, n))),
    numpy=lambda out, a: np.copyto(out, a.T),
)
def transpose(r, c, out, a):
    out[r, c] = a[c, r]


@workload(
    "memory",
    lambda rng, n=2_000_000: (n, np.zeros(n), rng.random(n), rng.permutation(n)),
    numpy=lambda out, values, order: np.take(values, order, out=out),
)
def permute(i, out, values, order):
    out[i] = values[order[i]]


@workload(
    "memory",
    lambda rng, n=300_000: (n, np.zeros(n, np.int64), np.sort(rng.random(100_000)), rng.random(n)),
    numpy=lambda out, table, keys: np.copyto(out, np.searchsorted(table, keys)),
)
def binary_search(i, out, table, keys):
    low, high = 0, table.shape[0]
    while low < high:
        middle = (low + high) // 2
        if table[middle] < keys[i]:
            low = middle + 1
        else:
            high = middle
    out[i] = low


@workload("memory", lambda rng, n=20_000: (n, np.zeros(n), rng.random((n, 128)), rng.random(128)))
def matrix_vector(i, out, matrix, x):
    total = 0.0
    for k in range(x.shape[0]):
        total += matrix[i, k] * x[k]
    out[i] = total


@workload(
    "memory",
    lambda rng, n=40_000: (n, np.zeros(n, np.int64), rng.integers(0, 100, (n, 100), np.int32), 50),
    numpy=lambda out, marks, limit: np.sum(marks > limit, axis=1, out=out),
)
def count_in_rows(i, out, marks, limit):
    count = 0
    for k in range(marks.shape[1]):
        if marks[i, k] > limit:
            count += 1
    out[i] = count


@workload(
    "memory",
    lambda rng, n=20_000: (n, np.zeros((n, 64)), rng.random((n, 64)), *rng.random((2, 64))),
    numpy=lambda out, table, mean, scale: np.multiply(np.subtract(table, mean, out), scale, out),
)
def standardise(i, out, table, mean, scale):
    for k in range(table.shape[1]):
        out[i, k] = (table[i, k] - mean[k]) * scale[k]


@workload(
    "memory",
    lambda rng, n=4_000_000: (n, np.zeros(256, np.int64), rng.integers(0, 256, n, np.uint8)),
    numpy=lambda out, levels: np.add(out, np.bincount(levels), out),
    shared=True,
)
def histogram(i, out, levels):
    out[levels[i]] += 1


def particles(rng, n=500_000):
    fields = np.dtype([(name, np.float64) for name in ("x", "y", "vx", "vy")])
    return n, rng.random((n, 4)).view(fields)[:, 0], 0.01


@workload("memory", particles, taichi=None)
def move_particles(i, out, dt):
    p = out[i]
    p["vy"] -= 9.81 * dt
    p["x"] += p["vx"] * dt
    p["y"] += p["vy"] * dt
    if p["y"] < 0:
        p["y"], p["vy"] = -p["y"], -p["vy"]


@workload(
    "memory",
    lambda rng, n=500_000: (n, np.zeros(n, complex), *rng.random((2, 2 * n)).view(complex)),
    numpy=lambda out, a, b: np.multiply(a, np.conjugate(b, out), out),
    taichi=None,
)
def cross_spectrum(i, out, a, b):
    out[i] = a[i] * b[i].conjugate()


def messages(rng, n=20_000):
    return n, np.zeros(n, np.int64), rng.integers(0, 256, (n, 200), np.uint8), rng.integers(0, 2**32, 256)


@workload("memory", messages, taichi=LONG)
def checksum(i, out, texts, table):
    crc = 0xFFFFFFFF
    for k in range(texts.shape[1]):
        crc = table[(crc ^ int(texts[i, k])) & 0xFF] ^ (crc >> 8)
    out[i] = crc
