"""Sorts with a bitonic network: many short loops over one buffer. For real work, `gpu.sort` is much faster."""

import numpy as np

import common


def compare_and_swap(gpu, values, run, gap):
    """Orders the elements that are `gap` apart: upwards in one stretch of `run` elements, downwards in the next."""

    @gpu.parallel_for((len(values) // (2 * gap), gap))
    def _(block, offset):
        left = 2 * gap * block + offset
        low, high = min(values[left], values[left + gap]), max(values[left], values[left + gap])
        values[left], values[left + gap] = (high, low) if left & run else (low, high)


def bitonic_sort(gpu, unsorted):
    with gpu.upload(unsorted) as values:
        for level in range(1, len(values).bit_length()):
            for step in reversed(range(level)):
                compare_and_swap(gpu, values, 2**level, 2**step)
        return values.to_array()


def main():
    args = common.parser(__doc__, 2**22, "elements", common.power_of_two).parse_args()
    unsorted = np.random.default_rng(1).integers(-(2**31), 2**31, args.size, np.int32)

    with common.open_device(args) as gpu:
        results = [
            common.timed_twice("Bitonic", bitonic_sort, gpu, unsorted),
            common.timed_twice("gpu.sort", gpu.sort, unsorted),
        ]
    with common.timer("NumPy"):
        expected = np.sort(unsorted)
    common.check(all(np.array_equal(each, expected) for each in results), "both orders equal NumPy's")


if __name__ == "__main__":
    main()
