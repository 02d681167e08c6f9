"""What an inner loop has learnt in one attempt at an outer loop must not change any answer in the next."""

import numpy as np

from oracle import like_python


def total_of(items, count):
    total = 0
    for k in range(count):
        total += items[k]
    return total


@like_python
def test_copies_of_one_inner_loop_keep_their_own_types(gpu):
    rng = np.random.default_rng(1)
    singles, doubles, out = rng.random(8, np.float32), rng.random(8).tolist(), np.zeros((8, 2))

    def body(i):
        outer = 0
        for j in range(i):
            first, second = [total_of(items, j + 1) / 3 for items in (singles, doubles)]
            outer += second
            out[i, 0] += first
        out[i, 1] = outer

    gpu.parallel_for(8, body)
    return out


@like_python
def test_inner_loops_that_bind_widen_or_end_early(gpu):
    a, out = np.random.default_rng(2).random(8), np.zeros(8)

    def body(i):
        limit, total = 0, 0
        for j in range(i):
            best, pair = None, (0, j)
            for k in range(j + 1):
                last = a[k]
                if best is None or last > best:
                    best, pair = last, (pair[0] + last, pair[1])
            count = 0
            while True:
                count += 1
                if isinstance(total, int) or count > limit:  # at first, this loop has one round
                    break
            limit, total = limit + 1, total + best + last + pair[0] * pair[1] + count
        out[i] = total

    gpu.parallel_for(8, body)
    return out
