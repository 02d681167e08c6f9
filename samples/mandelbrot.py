"""Draws the Mandelbrot set, with one iteration of a parallel loop for each pixel."""

import numpy as np
from PIL import Image

import common

LIMIT = 255
LEFT, SPAN = -2.6, 4.0


def escape_time(c):
    z = 0j
    for count in range(LIMIT):
        if z.real * z.real + z.imag * z.imag > 4.0:
            return count
        z = z * z + c
    return LIMIT


def draw(gpu, width, height):
    counts = np.empty((height, width), np.uint8)
    step = SPAN / width

    @gpu.parallel_for((height, width))
    def _(row, column):
        counts[row, column] = escape_time(complex(LEFT + column * step, (row - height / 2) * step))

    return counts


def draw_with_numpy(width, height):
    step = SPAN / width
    real, imag = np.meshgrid(LEFT + np.arange(width) * step, (np.arange(height) - height / 2) * step)
    counts = np.full(real.size, LIMIT, np.uint8)
    pixels, real, imag = np.arange(real.size), real.ravel(), imag.ravel()
    x = y = np.zeros(real.size)
    for count in range(LIMIT):
        inside = x * x + y * y <= 4.0
        counts[pixels[~inside]] = count
        pixels, real, imag, x, y = (values[inside] for values in (pixels, real, imag, x, y))
        x, y = x * x - y * y + real, 2.0 * x * y + imag
    return counts.reshape(height, width)


def colour(counts):
    shade = np.sqrt(np.arange(LIMIT + 1) / LIMIT)[:, np.newaxis]
    palette = (255 * shade ** np.array([1.4, 0.9, 0.5])).astype(np.uint8)
    palette[LIMIT] = 0
    return Image.fromarray(palette[counts])


def main():
    args = common.parser(__doc__, 1600, "width in pixels", output="mandelbrot.png").parse_args()
    width, height = args.size, max(1, args.size * 5 // 8)
    with common.open_device(args) as gpu:
        counts = common.timed_twice("parallelgpu", draw, gpu, width, height)
    with common.timer("NumPy"):
        expected = draw_with_numpy(width, height)
    common.check(np.array_equal(counts, expected), "every pixel equals NumPy's")
    common.save(colour(counts), args.output)


if __name__ == "__main__":
    main()
