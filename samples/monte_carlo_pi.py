"""Estimates pi from the share of random points in a square that fall within a quarter circle."""

import math

import common
import parallelgpu


def in_circle(draw):
    stream = parallelgpu.Random(2718, draw)
    x, y = stream.random(), stream.random()
    return x * x + y * y < 1


def estimate_pi(gpu, draws):
    return 4 * gpu.sum(draws, in_circle) / draws


def main():
    args = common.parser(__doc__, 10**8, "points to draw").parse_args()
    with common.open_device(args) as gpu:
        estimate = common.timed_twice("parallelgpu", estimate_pi, gpu, args.size)
    standard_error = math.sqrt(math.pi * (4 - math.pi) / args.size)
    print(f"Pi is about {estimate:.6f} +- {standard_error:.6f}")
    common.check(abs(estimate - math.pi) < 4 * standard_error, "math.pi is within four standard errors")


if __name__ == "__main__":
    main()
