"""Random: Philox's known answers, the distributions, and the same numbers everywhere."""

import math

import numpy as np
import pytest

from parallelgpu import CompileError, Random
from parallelgpu.algorithms.random import philox

from oracle import like_python

# The counter, the key and the result, from tests/kat_vectors in D. E. Shaw Research's Random123.
KNOWN_ANSWERS = [
    "00000000 00000000 00000000 00000000 00000000 00000000 6627e8d5 e169c58d bc57ac4c 9b00dbd8",
    "ffffffff ffffffff ffffffff ffffffff ffffffff ffffffff 408f276d 41c83b0e a20bc7c6 6d5451fd",
    "243f6a88 85a308d3 13198a2e 03707344 a4093822 299f31d0 d16cfe09 94fdcceb 5001e420 24126ea1",
]


def test_philox_gives_the_published_answers(gpu):
    rows = [[int(word, 16) for word in line.split()] for line in KNOWN_ANSWERS]
    assert [list(philox(row[:4], row[4:6])) for row in rows] == [row[6:] for row in rows]
    words = np.array(rows, np.uint32)
    assert gpu.collect(3, lambda i: philox(words[i, :4], words[i, 4:6])).tolist() == [row[6:] for row in rows]


@pytest.mark.parametrize("seed", [7, 2**64 - 1])
@like_python
def test_loops_draw_the_numbers_of_plain_python(gpu, seed):
    reals, wholes = np.zeros((131, 6)), np.zeros((131, 6), np.int64)
    options, weights = np.array([3, 1, 4]), (0.25, 0.0, 0.75)

    @gpu.parallel_for(-3, 128)
    def _(i):
        stream = Random(seed, i)
        reals[i, 0], reals[i, 1] = stream.random(), stream.random(dtype=np.float32)
        for _ in range(i % 4):
            reals[i, 2] += stream.uniform(-1, i)
        reals[i, 3], reals[i, 4] = stream.normal(1, 2), stream.exponential(3)
        wholes[i, 0], wholes[i, 1] = stream.integers(6), stream.integers(-(2**62), 2**62 + i, endpoint=True)
        wholes[i, 2], wholes[i, 3] = stream.choice(options), stream.choice(3, p=weights)

    return reals, wholes


def largest_gap(samples, distribution):
    """Kolmogorov's statistic, scaled so that a true sample exceeds 1.95 once in a thousand times."""
    expected = np.vectorize(distribution)(np.sort(samples))
    return np.abs(expected - (np.arange(len(samples)) + 0.5) / len(samples)).max() * math.sqrt(len(samples))


def test_distributions(gpu):
    def draws(i):
        stream = Random(2024, i)
        return stream.random(), stream.normal(), stream.exponential(), stream.integers(3 * 2**61) / (3 * 2**61)

    columns = gpu.collect(100_000, draws).T
    shapes = [float, lambda x: math.erfc(-x / math.sqrt(2)) / 2, lambda x: -math.expm1(-x), float]
    assert max(map(largest_gap, columns, shapes)) < 1.95
    assert np.abs(np.corrcoef([*columns, np.roll(columns[0], 1)]) - np.eye(5)).max() < 0.015


def test_its_own_logarithm_and_sine_are_accurate():
    for number in range(300):
        uniform = Random(1, number)
        length, angle = -math.log(1 - uniform.random()), math.pi * (uniform.random() - 0.5)
        assert Random(1, number).exponential() == pytest.approx(length, rel=1e-15, abs=0)
        assert Random(1, number).normal() == pytest.approx(math.sqrt(2 * length) * math.sin(angle), rel=2e-15, abs=0)


def test_choices_follow_their_weights():
    stream = Random(5)
    counts = np.bincount([stream.choice(4, p=[0.2, 0, 0.8, 0]) for _ in range(2000)], minlength=4)
    assert counts.tolist() == [pytest.approx(400, abs=70), 0, pytest.approx(1600, abs=70), 0]


def test_misuse_is_refused(gpu):
    for draw in [
        lambda i: Random(i - 1, i).random(),
        lambda i: Random(1, i).integers(i),
        lambda i: Random(1, i).normal(0, i - 1),
        lambda i: Random(1, i).choice(2, p=(0.5, 0.4)),
    ]:
        for run in (lambda: draw(0), lambda: gpu.sum(5, draw)):
            with pytest.raises(ValueError):
                run()
    shared = Random(1)
    with pytest.raises(CompileError, match="share the stream `shared`"):
        gpu.sum(5, lambda i: shared.random())
