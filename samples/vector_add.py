"""Adds two vectors: first in the host's memory, then in buffers that stay on the device."""

import numpy as np

import common


def add(gpu, a, b, out):
    @gpu.parallel_for(len(out))
    def _(i):
        out[i] = a[i] + b[i]


def main():
    args = common.parser(__doc__, 32_000_000, "elements").parse_args()
    a, b = np.random.default_rng(1).random((2, args.size), np.float32)
    in_arrays, in_buffers, expected = np.full((3, args.size), np.nan, np.float32)

    with common.open_device(args) as gpu:
        common.timed_twice("Arrays", add, gpu, a, b, in_arrays)
        with gpu.resident(a, b, in_buffers) as buffers:
            common.timed_twice("Resident", add, gpu, *buffers)
    with common.timer("NumPy"):
        np.add(a, b, out=expected)
    common.check(np.array_equal(in_arrays, expected) and np.array_equal(in_buffers, expected), "both equal NumPy's")


if __name__ == "__main__":
    main()
