"""Takes the two-dimensional Fourier transform of a hexagonal opening, which gives its diffraction pattern."""

import numpy as np
from PIL import Image

import common


def butterflies(gpu, source, target, roots, done):
    """One stage of Stockham's FFT down each column: pairs of transforms of `done` points become one of twice that."""
    half = len(source) // 2

    @gpu.parallel_for((half, source.shape[1]))
    def _(row, column):
        k = row % done
        even = source[row, column]
        odd = source[row + half, column] * roots[k * (half // done)]
        target[2 * row - k, column] = even + odd
        target[2 * row - k + done, column] = even - odd


def transpose(gpu, source, target):
    @gpu.parallel_for(target.shape)
    def _(row, column):
        target[row, column] = source[column, row]


def fft2(gpu, square):
    size = len(square)
    roots = gpu.upload(np.exp(-2j * np.pi * np.arange(size // 2) / size).astype(square.dtype))
    current, spare = gpu.upload(square), gpu.allocate(square.shape, square.dtype)
    for _axis in range(2):
        for stage in range(size.bit_length() - 1):
            butterflies(gpu, current, spare, roots, 2**stage)
            current, spare = spare, current
        transpose(gpu, current, spare)
        current, spare = spare, current
    return current.to_array()


def hexagon(size, radius=12):
    y, x = np.ogrid[:size, :size]
    y, x = abs(y - size // 3), abs(x - size // 2)
    return np.clip(radius - np.maximum(x, x / 2 + y * 3**0.5 / 2), 0, 1).astype(np.complex64)


def picture(spectrum):
    brightness = np.log1p(np.abs(np.fft.fftshift(spectrum)))
    return Image.fromarray((255 * brightness / brightness.max()).astype(np.uint8))


def main():
    args = common.parser(__doc__, 2048, "rows and columns", common.power_of_two, "fft.png").parse_args()
    opening = hexagon(args.size)

    with common.open_device(args) as gpu:
        spectrum = common.timed_twice("parallelgpu", fft2, gpu, opening)
    with common.timer("NumPy"):
        expected = np.fft.fft2(opening)
    common.check(abs(spectrum - expected).max() <= 1e-5 * abs(expected).max(), "the spectrum is close to NumPy's")
    common.save(picture(spectrum), args.output)


if __name__ == "__main__":
    main()
