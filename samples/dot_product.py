"""Takes the dot product of two complex vectors, as a sum that makes no array of the products."""

import numpy as np

import common


def dot(gpu, a, b):
    return gpu.sum(len(a), lambda i: a[i].conjugate() * b[i])


def main():
    args = common.parser(__doc__, 2**25, "elements").parse_args()
    a, b = np.random.default_rng(1).random((2, 2 * args.size)).view(np.complex128)

    with common.open_device(args) as gpu:
        product = common.timed_twice("parallelgpu", dot, gpu, a, b)
    with common.timer("NumPy"):
        expected = np.vdot(a, b)
    print(f"The product is {product:.6f}")
    common.check(np.isclose(product, expected, rtol=1e-10, atol=0), "it equals NumPy's to ten digits")


if __name__ == "__main__":
    main()
