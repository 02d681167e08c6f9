"""Whole loops, to show that the back end and core fit together."""

import math

import numpy as np
import pytest

from parallelgpu import Gpu


def test_views_lists_and_local_arrays(gpu):
    def run(loop):
        grid, rows, out = np.arange(120.0).reshape(10, 12), [list(range(k)) for k in range(5)], [None] * 5
        view = grid[::-2, 1::3]

        def body(i):
            sizes = sorted(math.sqrt(view[i, k % 4]) for k in rows[i])
            view[i, 0] = out[i] = sizes[-1] if sizes else -7 // 2

        loop(5, body)
        return grid.tolist(), out

    assert run(gpu.parallel_for) == run(lambda count, body: list(map(body, range(count))))


def test_a_failure_is_the_lowest_and_changes_nothing(gpu):
    index, out = np.arange(5000), np.zeros(5000)
    index[[4000, 777]] = 5000

    def body(i):
        out[index[i]] = 1

    with pytest.raises(IndexError) as caught:
        gpu.parallel_for(5000, body)
    assert "iteration 777 " in caught.value.__notes__[-1] and not out.any()


def test_loops_on_both_sides_of_a_branch(gpu):
    step, out = 2, np.zeros((3, 64))

    def both_sides(i):
        y = 0.0
        if i % 16 < 3:
            for k in range(100):
                y = y * 1.5 + k
        else:
            for k in range(100):
                y = y * 0.5 + k * step
        out[0, i] = y

    def same_test_in_each_round(i):
        y = 0.0
        for k in range(3, 6, step):
            y = y if i % 16 >= 3 else k
        out[1, i] = y

    def test_as_a_number(i):
        y, k = 0, 900
        while k:
            y, k = y + (i % 16 < 3), k // step
        out[2, i] = y

    bodies = both_sides, same_test_in_each_round, test_as_a_number
    for body in bodies:
        gpu.parallel_for(64, body)
    found = out.copy()
    for body in bodies:
        list(map(body, range(64)))
    np.testing.assert_array_equal(found, out)


def test_short_loops_inside_a_short_loop(gpu):
    def run(loop):
        out = np.zeros((3, 3), int)

        def body(i):
            for y in range(3):
                kept = []
                if y != 1:
                    for _ in range(i % 3):
                        out[i, y] += y
                        kept.append(i + 5)
                    for _ in range(2):
                        kept.append(i + 5)
                        out[i, y] += y
                    kept.append(i + 5)
                out[i, y] += sum(kept)

        loop(3, body)
        return out.tolist()

    assert run(gpu.parallel_for) == run(lambda count, body: list(map(body, range(count))))


def test_buffers_and_algorithms(gpu):
    values = np.random.default_rng(0).integers(0, 50, 3000, np.int32)
    with gpu.upload(values) as buffer, gpu.allocate(50, np.uint8) as counts:

        @gpu.parallel_for(len(values))
        def _(i):
            counts[buffer[i]] += 1

        np.testing.assert_array_equal(counts, np.bincount(values))
        np.testing.assert_array_equal(gpu.sort(buffer), np.sort(values))
        assert gpu.sum(len(values), lambda i: buffer[i] * i) == values @ np.arange(3000)


def test_groups_share_and_sum(gpu):
    values = np.random.default_rng(0).integers(0, 9, (3, 70))
    out = np.zeros((3, 70))

    @gpu.parallel_groups(3, 70)
    def _(g):
        counts, value = g.shared(9, np.float32), values[g.group, g.lane]
        counts[value] += 1
        out[g.group, g.lane] = g.scan(value) + counts[value]

    np.testing.assert_array_equal(out, [row.cumsum() + np.bincount(row)[row] for row in values])


@pytest.mark.parametrize("fast_math", [False, True])
def test_python_floats_as_float32(backend, fast_math):
    out = np.zeros(100, np.float32)
    with Gpu(backend=backend, allow_cpu_fallback=True, python_float="float32", fast_math=fast_math) as gpu:

        @gpu.parallel_for(100)
        def _(i):
            out[i] = math.sqrt(i / 3) + (-2.0) ** (i % 4)

    counts = np.arange(100, dtype=np.float32)
    np.testing.assert_allclose(
        out, np.sqrt(counts / 3) + (-2) ** (counts % 4), rtol=1e-6, atol=1e-3 if fast_math else 4e-6
    )
