"""Draws the Mandelbrot set to a PNG, with one iteration of a parallel loop for each pixel."""

import argparse
import time

import numpy as np
from PIL import Image

import parallelgpu

LIMIT = 255
LEFT, TOP, SPAN = -2.1, -1.35, 2.7


def escape_time(real, imag):
    x = y = 0.0
    for count in range(LIMIT):
        if x * x + y * y > 4.0:
            return count
        x, y = x * x - y * y + real, 2.0 * x * y + imag
    return LIMIT


def draw(gpu, size):
    counts = np.zeros((size, size), np.uint8)
    step = SPAN / size

    @gpu.parallel_for((size, size))
    def _(row, column):
        counts[row, column] = escape_time(LEFT + column * step, TOP + row * step)

    return counts


def draw_with_numpy(size, stride):
    """The same for every `stride`-th row and column, as a check."""
    steps = np.arange(0, size, stride) * (SPAN / size)
    real, imag = np.meshgrid(LEFT + steps, TOP + steps)
    x, y = np.zeros_like(real), np.zeros_like(real)
    counts, inside = np.zeros(real.shape, np.uint8), np.ones(real.shape, bool)
    with np.errstate(over="ignore", invalid="ignore"):
        for _ in range(LIMIT):
            inside &= x * x + y * y <= 4.0
            counts += inside
            x, y = x * x - y * y + real, 2.0 * x * y + imag
    return counts


def colour(counts):
    shade = np.sqrt(np.arange(LIMIT + 1) / LIMIT)[:, np.newaxis]
    palette = (255 * shade ** np.array([1.4, 0.9, 0.5])).astype(np.uint8)
    palette[LIMIT] = 0
    return Image.fromarray(palette[counts])


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--backend", help="auto, cuda, opencl or cpu (default: the best device there is)")
    parser.add_argument("--size", type=int, default=2048, help="width and height in pixels (default: %(default)s)")
    parser.add_argument("--output", default="mandelbrot.png", help="the file to write (default: %(default)s)")
    args = parser.parse_args()
    if args.size < 1:
        parser.error("--size must be at least 1")

    choice = {"backend": args.backend} if args.backend else {}
    try:
        gpu = parallelgpu.Gpu(allow_cpu_fallback=True, **choice)
    except (ValueError, parallelgpu.NoDeviceError) as error:
        parser.error(str(error))
    with gpu:
        print(f"Device: {gpu.device_name} ({gpu.backend})")
        for label in ("First call, with compilation", "Second call"):
            start = time.perf_counter()
            counts = draw(gpu, args.size)
            print(f"{label}: {(time.perf_counter() - start) * 1000:.1f} ms")

    stride = max(1, args.size // 256)
    if not np.array_equal(counts[::stride, ::stride], draw_with_numpy(args.size, stride)):
        raise SystemExit("The picture differs from NumPy's.")
    colour(counts).save(args.output)
    print(f"Wrote {args.output}, {args.size} x {args.size} pixels; a grid of them was checked against NumPy.")


if __name__ == "__main__":
    main()
