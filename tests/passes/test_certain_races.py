"""A dependence that is certain is refused before anything runs, and nothing is refused on suspicion."""

import numpy as np
import pytest

from parallelgpu import Gpu, RaceError

from oracle import like_python

N = 100


def recurrence(a, m, i):
    a[i] = a[i - 1] + 1


def one_element(a, m, i):
    a[0] = i


def halves(a, m, i):
    a[i // 2] = m[0, i]


def reversal(a, m, i):
    a[i] = a[::-1][i]


def far_ahead(a, m, i):
    if i + 41 < N:
        a[i + 41] = a[i]


def normalise(a, m, i):
    a[i] /= a[0]


def shared_scratch(a, m, i):
    for k in range(N):
        a[k] = m[i, k] * 2
    m[i, 0] = a[3]


def ticket(a, m, i):
    m[0, int(a[0])] = i
    a[0] += 1


def previous_row(a, m, i):
    for k in range(N):
        m[i, k] += m[i - 1, k]


@pytest.mark.parametrize(
    "body", [recurrence, one_element, halves, reversal, far_ahead, normalise, shared_scratch, ticket, previous_row]
)
def test_refused(gpu, body):
    a, m = np.ones(N), np.ones((N, N))
    with pytest.raises(RaceError, match=r"iteration \d+ writes an element of `[am]` that iteration \d+"):
        gpu.parallel_for(N, lambda i: body(a, m, i))
    assert (a == 1).all()
    assert (m == 1).all()


@pytest.mark.parametrize("width", [4, 40, 1000])
@pytest.mark.parametrize("change", [lambda row: row[::-1] + 1, lambda row: row[::-1], lambda row: np.roll(row, 5)])
def test_rearranging_one_row_is_refused(gpu, change, width):
    rows = np.ones((2, width))

    def body(i):
        rows[0] = change(rows[0])

    with pytest.raises(RaceError):
        gpu.parallel_for(N, body)


def test_transposing_in_place_is_refused(gpu):
    m = np.ones((N, N))

    def body(r, c):
        m[r, c] = m[c, r]

    with pytest.raises(RaceError, match=r"iteration \(\d+, \d+\)"):
        gpu.parallel_for((N, N), body)


def test_each_call_is_judged_afresh(gpu):
    a = np.zeros(N)

    def body(i):
        a[i + offset] = a[i] + 1

    for offset in (50, 49, 50, 1):
        if offset < 50:
            with pytest.raises(RaceError):
                gpu.parallel_for(50, body)
        else:
            gpu.parallel_for(50, body)
    assert a.tolist() == [0] * 50 + [1] * 50


def test_the_check_can_be_turned_off(gpu):
    a = np.full(N, -1.0)
    with Gpu(gpu.options, check_races=False) as lenient:
        lenient.parallel_for(N, lambda i: one_element(a, None, i))
    assert a[0] in range(N)


def red_black(a, m, i):
    if i % 2 and i < N - 1:
        a[i] = a[i - 1] + a[i + 1]


def same_value(a, m, i):
    a[i // 3] = 7
    m[0, 0] = m[1, 1] * 2


def same_row(a, m, i):
    m[0] = m[1, ::-1] + 1


def mirror_triangle(a, m, i):
    for k in range(i):
        m[i, k] = m[k, i]


def swap_pairs(a, m, i):
    if i ^ 1 > i:
        a[i], a[i ^ 1] = a[i ^ 1], a[i]


def interleaved(a, m, i):
    m.reshape(-1)[2 * i] = m.reshape(-1)[2 * i + 3]


def broadcast(a, m, i):
    a[i] = a[0]


def shortest_paths(a, m, i):
    for k in range(N):
        m[i, k] = min(m[i, k], m[i, 5] + m[5, k])


@pytest.mark.parametrize(
    "body", [red_black, same_value, same_row, mirror_triangle, swap_pairs, interleaved, broadcast, shortest_paths]
)
@like_python
def test_accepted(gpu, body):
    a, m = np.arange(N) ** 2.0, np.random.default_rng(0).random((N, N))
    gpu.parallel_for(N, lambda i: body(a, m, i))
    return a, m
