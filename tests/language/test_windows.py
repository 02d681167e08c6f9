"""Slices whose bounds share terms: they clip as any other does, and cost no clipping where they cannot."""

import numpy as np
import pytest

from oracle import like_python

values = np.arange(1, 21) ** 3


def summary(window):
    return len(window), window.sum()


@pytest.mark.parametrize("space", [range(-45, 45), range(3, 5)], ids=["clipped", "inside"])
@like_python
def test_windows(gpu, space):
    results = []
    for r in (3, 0, -2, 25):
        out = np.zeros((90, 6, 2), np.int64)

        @gpu.parallel_for(space)
        def _(i):
            out[i, 0] = summary(values[i : i + r])
            out[i, 1] = summary(values[i - r : i + r + 1])
            out[i, 2] = summary(values[i * r : (i + 1) * r])
            out[i, 3] = summary(values[2 * i + 1 : 4 + i + i])
            out[i, 4] = summary(values[r - i : r + i])
            out[i, 5] = summary(values[np.uint8(i & 255) : np.uint8(i & 255) + np.uint8(250)])

        results.append(out)
    return results


@like_python
def test_a_width_beyond_64_bits(gpu):
    out, far = np.zeros((9, 2, 2), np.int64), 2**62 + 2**61

    @gpu.parallel_for(9)
    def _(i):
        out[i, 0] = summary(values[i - far : i + far])
        out[i, 1] = summary(values[i + far : i - far])

    return out


@like_python
def test_writing_blocks_of_which_the_last_is_short(gpu):
    out, size = np.zeros(23), 5

    @gpu.parallel_for(6)
    def _(i):
        out[i * size : (i + 1) * size] += i + 1

    return out


def test_a_window_that_stays_inside_is_not_clipped(gpu):
    out, r = np.zeros(20, np.int64), 2

    def body(i):
        out[i] = (values[i - r : i + r + 1] * values[i - r + 1 : i + r + 2]).sum()

    kernel = dict(gpu.explain(range(2, 17), body).sections())["IR"]
    assert "load" in kernel and "min" not in kernel and "fail" not in kernel
