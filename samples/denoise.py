"""Adds noise to a picture and removes it by non-local means: each pixel averages those whose surroundings match."""

import math
from pathlib import Path

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from PIL import Image, ImageOps

import common

BUNDLED_PICTURE = Path(__file__).parent / "pictures" / "ray_tracer.jpg"
NOISE = 0.1  # its standard deviation, where white is 1
PATCH, REACH = 1, 5  # the radius of the surroundings, and of the search
BORDER = PATCH + REACH
PATCH_VALUES = 3 * (2 * PATCH + 1) ** 2


def weight_of(squared_difference):
    """Patches that differ by no more than noise does count in full."""
    return np.exp(-np.maximum(squared_difference / PATCH_VALUES - 2 * NOISE**2, 0) / (0.7 * NOISE) ** 2)


def with_border(image):
    """The picture as one plane for each colour, with its edges mirrored."""
    return np.pad(image, ((BORDER, BORDER), (BORDER, BORDER), (0, 0)), "symmetric").transpose(2, 0, 1).copy()


def denoise(gpu, image):
    planes, result = with_border(image), np.empty_like(image)

    def patch(y, x):
        return planes[:, y - PATCH : y + PATCH + 1, x - PATCH : x + PATCH + 1]

    @gpu.parallel_for(image.shape[:2])
    def _(row, column):
        y, x = row + BORDER, column + BORDER
        total, weights = np.zeros(3, np.float32), 0.0
        for dy in range(-REACH, REACH + 1):
            for dx in range(-REACH, REACH + 1):
                weight = weight_of(((patch(y, x) - patch(y + dy, x + dx)) ** 2).sum())
                total += weight * planes[:, y + dy, x + dx]
                weights += weight
        result[row, column] = total / weights

    return result


def denoise_with_numpy(image, stride):
    """The same for every `stride`-th row and column."""
    planes, side = with_border(image), 2 * PATCH + 1
    patches = sliding_window_view(planes, (side, side), axis=(1, 2))
    near = sliding_window_view(patches, (2 * REACH + 1, 2 * REACH + 1), axis=(1, 2))[:, ::stride, ::stride]
    weights = weight_of(((near - near[..., REACH, REACH, None, None]) ** 2).sum(axis=(0, 3, 4)))
    return np.einsum("yxij,cyxij->yxc", weights, near[:, :, :, PATCH, PATCH]) / weights.sum(axis=(2, 3))[..., None]


def psnr(image, clean):
    return -10 * math.log10(np.mean((image - clean) ** 2))


def load(path, size):
    try:
        with Image.open(path) as stored:
            if stored.mode.startswith(("I", "F")):  # Pillow would clip these to white
                raise ValueError("it has more than 8 bits a channel; save it with 8")
            picture = ImageOps.exif_transpose(stored).convert("RGB")
    except (OSError, ValueError, Image.DecompressionBombError) as error:
        raise SystemExit(f"Cannot read the picture {path}: {error}") from None
    picture.thumbnail((size, size))
    return np.asarray(picture, np.float32) / 255


def main():
    options = common.parser(__doc__, 960, "pixels along the longer side, at most", output="denoise.png")
    options.add_argument("--image", type=Path, default=BUNDLED_PICTURE, help="the picture (default: a bundled one)")
    args = options.parse_args()
    clean = load(args.image, args.size)
    if args.output.exists() and args.output.samefile(args.image):
        options.error("--output would overwrite --image")
    noisy = clean + NOISE * np.random.default_rng(1).standard_normal(clean.shape, np.float32)

    with common.open_device(args) as gpu:
        result = common.timed_twice("parallelgpu", denoise, gpu, noisy)
    print(f"PSNR: {psnr(noisy, clean):.1f} dB with noise, {psnr(result, clean):.1f} dB after")
    stride = math.ceil(max(clean.shape) / 64)
    expected = denoise_with_numpy(noisy, stride)
    common.check(np.allclose(result[::stride, ::stride], expected, atol=1e-4), "a grid of pixels is close to NumPy's")
    side_by_side = np.hstack([noisy, result]).clip(0, 1)
    common.save(Image.fromarray((255 * side_by_side).round().astype(np.uint8)), args.output)


if __name__ == "__main__":
    main()
