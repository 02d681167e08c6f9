"""Rows as views, arithmetic on them, and the arrays that a loop body makes."""

import numpy as np
import pytest

from oracle import like_python

N = 37
WIDTHS = pytest.mark.parametrize("width", [3, 21])  # in registers, and in memory


def rows(width, dtype=np.float64):
    return (np.arange(N * width).reshape(N, width) * 7 % 23).astype(dtype)


@like_python
def test_long_rows_need_no_scratch(gpu):
    a, b, out, totals = rows(5000), rows(5000, np.float32)[::-1], np.zeros((N, 5000)), np.zeros(N)

    @gpu.parallel_for(N)
    def _(i):
        out[i] = np.sqrt(a[i]) * 2 + b[i]
        out[i, 1:] -= out[i, 0] * a[i, :-1]
        out[i, :2000] += out[i, 3000:]
        totals[i] = ((a[i] - b[i]) ** 2).sum()

    return out, totals


@WIDTHS
@like_python
def test_a_result_keeps_the_values_of_its_time(gpu, width):
    a, out = rows(width), np.zeros((N, 4, width))

    def doubled_then_spoilt(row):
        result = row * 2
        row[0] = -1
        return result

    @gpu.parallel_for(N)
    def _(i):
        out[i, 0] = a[i] + 1 + doubled_then_spoilt(a[i]) + a[i]
        late = a[i] * 3
        for j in range(width):
            a[i, -1 - j] = late[j]
        pair = a[i] - 1, a[i] + 1
        a[i] = 0
        alias = made = pair[0] + pair[1]
        made[1] = 5
        out[i, 1:] = pair[0], alias, late if i % 2 else pair[1]

    return a, out


@WIDTHS
@like_python
def test_views_of_a_local_array_share_it(gpu, width):
    a, out = rows(width), np.zeros((N, 2, width))

    @gpu.parallel_for(N)
    def _(i):
        m = np.zeros((2, width))
        top, column = m[0], m.T[i % width]
        top += a[i]
        column[:] = i, -i
        m[1, 1:] = m[1, :-1] + m[0, ::-1][1:]
        m[:] = m[::-1]
        out[i] = m

    return out


@WIDTHS
@like_python
def test_an_array_is_carried_round_a_loop(gpu, width):
    a, out = rows(width), np.zeros((N, 2, width))

    @gpu.parallel_for(N)
    def _(i):
        y, best = a[i], np.zeros(width)
        for step in range(i * 40):
            y = (y + y[::-1] * step) % 13
            if y.sum() > best.sum():
                best = y
        out[i] = y, best

    return out


@WIDTHS
@like_python
def test_shared_rows_are_updated_indivisibly(gpu, width):
    n = 6000
    points = (np.arange(n * width).reshape(n, width) % 9).astype(np.float64)
    labels = (np.arange(n) % 7 // 3).astype(np.int32)
    sums, spelled_out, peaks = np.zeros((3, width)), np.zeros((3, width)), np.zeros((3, width))

    @gpu.parallel_for(n)
    def _(i):
        label = labels[i] if i % 5 else 0
        sums[label] += points[i]
        spelled_out[label] = spelled_out[label] + 2 * points[i]
        peaks[label] = np.maximum(peaks[label], points[i] * i)

    return sums, spelled_out, peaks


@like_python
def test_chosen_elements_are_updated_indivisibly_and_once(gpu):
    n = 6000
    chosen, totals, grid = np.arange(n * 3).reshape(n, 3) ** 2 % 7 - 3, np.zeros(4), np.zeros((4, 4))

    @gpu.parallel_for(n)
    def _(i):
        totals[chosen[i]] += chosen[i] + 5
        totals[np.arange(4) > i % 4] -= 1
        grid[np.ix_(chosen[i], chosen[i])] += i

    return totals, grid


@like_python
def test_two_captures_may_overlap(gpu):
    results = []
    for source in (lambda a: a.copy(), lambda a: a, lambda a: a[:, ::-1]):
        target = rows(21)
        other = source(target)

        @gpu.parallel_for(N)
        def _(i):
            target[i, 1:] = other[i, :-1] + 1

        results.append(target)
    return results


@like_python
def test_shapes_may_change_between_calls(gpu):
    results = []
    for width, other in ((12, 12), (12, 1), (1, 12), (2, 2), (0, 0), (30, 30)):
        a, b, out = rows(width), rows(other), np.zeros(N)

        @gpu.parallel_for(N)
        def _(i):
            out[i] = (a[i] - b[i] * 3).sum() + (a[i, : i % 2 + 1][:1] * b[i]).sum()

        results.append(out)
    return results


@like_python
def test_the_dtype_of_an_array_follows_its_items(gpu):
    out = np.zeros((N, 2))

    @gpu.parallel_for(N)
    def _(i):
        made = np.array([i if i % 2 else i / 2, 3])
        made[1] = 2.5
        out[i] = made

    return out


def _set(array, key, value):
    array[key] = value


@pytest.mark.parametrize(
    ("mistake", "kind"),
    [
        (lambda row, i: row + row[i:], ValueError),
        (lambda row, i: _set(row, slice(i, None), row), ValueError),
        (lambda row, i: _set(row, i, row), ValueError),
        (lambda row, i: row.__iadd__(0.5), TypeError),
        (lambda row, i: _set(row, ..., row + 100 * i), OverflowError),
        (lambda row, i: row[:i].max(), ValueError),
        (lambda row, i: 1 if row > i else 0, ValueError),
        (lambda row, i: np.zeros(2 - i), ValueError),
        (lambda row, i: row @ row[i:], ValueError),
        (lambda row, i: np.array([[1, 2], [3] * i]), ValueError),
    ],
)
def test_mistakes_raise_as_in_numpy(gpu, mistake, kind):
    a = rows(12, np.uint8)
    like_python(lambda gpu: gpu.parallel_for(5, lambda i: mistake(a[i], i)), raises=kind)(gpu)
