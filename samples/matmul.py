"""Multiplies square matrices: as lists of lists, as arrays, and in tiles that a group of lanes shares."""

import numpy as np

import common

TILE = 16


def multiply_lists(gpu, a, b):
    product = [[0.0] * len(b[0]) for _ in a]

    @gpu.parallel_for((len(a), len(b[0])))
    def _(row, column):
        product[row][column] = sum(a[row][k] * b[k][column] for k in range(len(b)))

    return product


def multiply_arrays(gpu, a, b):
    product = np.empty((a.shape[0], b.shape[1]), a.dtype)

    @gpu.parallel_for(product.shape)
    def _(row, column):
        product[row, column] = a[row] @ b[:, column]

    return product


def multiply_tiles(gpu, a, b):
    """Each group makes one tile of the product. Its lanes fetch a tile of `a` and of `b` together, an element each."""
    (height, depth), width = a.shape, b.shape[1]
    product = np.empty((height, width), a.dtype)

    @gpu.parallel_groups((range(0, height, TILE), range(0, width, TILE)), (TILE, TILE))
    def _(g):
        (top, left), (y, x) = g.group, g.lane
        row, column = top + y, left + x
        tile_of_a, tile_of_b = g.shared((TILE, TILE), a.dtype), g.shared((TILE, TILE), b.dtype)
        total = 0.0
        for start in range(0, depth, TILE):
            tile_of_a[y, x] = a[row, start + x] if row < height and start + x < depth else 0.0
            tile_of_b[y, x] = b[start + y, column] if start + y < depth and column < width else 0.0
            g.barrier()
            total += tile_of_a[y] @ tile_of_b[:, x]
            g.barrier()
        if row < height and column < width:
            product[row, column] = total

    return product


def main():
    args = common.parser(__doc__, 1024, "rows and columns").parse_args()
    a, b = np.random.default_rng(1).random((2, args.size, args.size), np.float32)

    with common.open_device(args) as gpu:
        products = [
            common.timed_twice("Lists", multiply_lists, gpu, a.tolist(), b.tolist()),
            common.timed_twice("Arrays", multiply_arrays, gpu, a, b),
            common.timed_twice("Tiles", multiply_tiles, gpu, a, b),
        ]
    with common.timer("NumPy"):
        expected = a @ b
    common.check(all(np.allclose(each, expected, rtol=1e-4) for each in products), "each product is close to NumPy's")


if __name__ == "__main__":
    main()
