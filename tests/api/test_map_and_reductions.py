"""map, sum, min, max, argmin, argmax, any and all."""

import decimal
import math
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import pytest

from parallelgpu import CompileError

from oracle import assert_same, like_python

# Round a vector, a row of lanes, a group, and the points at which an iteration takes more values.
SIZES = [1, 2, *(edge + step for edge in (16, 32, 256, 8192, 32768, 65536) for step in (-1, 0, 1)), 300_007]
NAMES = ["sum", "min", "max", "argmin", "argmax", "any", "all"]


@like_python
def test_map_broadcasts(gpu):
    grid, row, column = np.arange(210.0).reshape(3, 70), np.arange(70, dtype=np.int8), [[1], [2], [3]]
    cases = [(grid, grid, 2), (grid, row, column), (grid.T, grid[:, 0], 1), (1.5, row[0], 3)]
    return [gpu.map(lambda x, y, z: x * y + z, *arrays) for arrays in cases]


@like_python
def test_map_gives_the_dtype_of_the_results_that_occur(gpu):
    a = np.linspace(-1, 1, 70, dtype=np.float32)
    rectified = [gpu.map(lambda x: x if x > 0 else 0, each) for each in (a, a[40:], a[:30])]
    powers = [gpu.map(lambda k: 3 ** int(k), each) for each in (range(39), range(-3, 9))]
    return rectified, powers, gpu.map(lambda x: (x > 0) & (x < 0.5), a), gpu.map(lambda x: x * 1j, a)


def test_reductions_neither_heed_nor_change_numpys_error_settings(gpu):
    huge, total = np.full(9, 3e38, np.float32), np.float32(3e38)

    def body(i):
        nonlocal total
        total += huge[i]

    with np.errstate(all="raise"):
        gpu.parallel_for(9, body)
        assert gpu.sum(huge) == gpu.sum(9, lambda i: huge[i]) == total == math.inf
        assert set(np.geterr().values()) == {"raise"}


def test_a_sum_of_objects_sees_the_callers_context(gpu):
    with decimal.localcontext(prec=2):
        assert gpu.sum([decimal.Decimal("1.23")] * 2) == decimal.Decimal("2.5")


def test_ints_from_2_to_the_63_stay_exact(gpu):
    def scrambled(k):
        return int(k) * 0x9E3779B97F4A7C15 & 2**64 - 1

    assert_same(gpu.map(scrambled, range(9)), np.array(list(map(scrambled, range(9))), np.uint64))
    assert_same(gpu.map(scrambled, [0]), np.array([0]))
    with pytest.raises(OverflowError):
        gpu.map(lambda k: scrambled(k) if k else -1, range(9))


def test_map_makes_rows_of_tuples_and_records_of_objects(gpu):
    @dataclass
    class Sample:
        number: int
        half: float

    assert_same(gpu.map(lambda k: (k, k / 2), [[1, 2]]), np.array([[[1, 0.5], [2, 1]]]))
    expected = np.array([(1, 0.5), (2, 1)], [("number", int), ("half", float)])
    assert_same(gpu.map(lambda k: Sample(k, k / 2), [1, 2]), expected)
    assert_same(gpu.map(lambda x: x * 2, np.zeros((0, 3), np.float32)), np.zeros((0, 3), np.float32))


def test_map_takes_strings_objects_jagged_rows_and_records(gpu):
    @dataclass
    class Item:
        price: float

    items, words, rows = [Item(1.5), Item(2.0)], ["a", "bcd"], [[1, 2], []]
    assert gpu.map(lambda item, word, row: item.price * len(word) + sum(row), items, words, rows).tolist() == [4.5, 6]
    assert gpu.map(lambda item: item == 1, [1, "1"]).tolist() == [True, False]
    records = np.array([(1, [2, 3]), (4, [5, 6])], [("id", "u1"), ("place", "f4", 2)])
    assert_same(gpu.map(lambda record: record, gpu.upload(records)[::-1]), records[::-1])


@like_python
def test_map_into_out_reads_the_inputs_as_they_were(gpu):
    results = []
    for a in (np.arange(100), gpu.upload(np.arange(100))):
        assert gpu.map(lambda x: x + 1, a, out=a) is a
        gpu.map(lambda x: x * 2, a[:-1], out=a[1:])
        results.append(np.asarray(a))
    return results, gpu.map(lambda x: x + 1, np.arange(3), out=np.zeros((2, 3)))


def test_map_refuses_clearly(gpu):
    with pytest.raises(ValueError, match="broadcast"):
        gpu.map(max, [1, 2], [1, 2, 3])
    with pytest.raises(ValueError, match="out has shape"):
        gpu.map(abs, [1, 2], out=np.zeros(1))
    with pytest.raises(CompileError, match="collect"):
        gpu.map(lambda x: x if x else None, [1, 2])
    out = np.ones((2, 3))
    with pytest.raises(ValueError, match=r"iteration \(1, 1\)"):
        gpu.map(math.sqrt, [[4, 4, 4], [4, -1, -1]], out=out)
    assert (out == 1).all()


@pytest.mark.parametrize("name", NAMES)
def test_reductions_at_every_boundary(gpu, name):
    rng = np.random.default_rng(1)
    for size in SIZES:
        a = rng.integers(1, 100, size, np.int16) * (name != "any")
        for place in (0, size // 2, size - 1):
            a[place] = {"argmax": 100, "max": 100, "any": 1}.get(name, 0)
            assert_same(getattr(gpu, name)(size, lambda i: a[i]), getattr(np, name)(a))
            a[place] = name != "any"


@pytest.mark.parametrize("dtype", ["?", "u1", "f2", "c8"])
def test_reductions_have_numpys_types(gpu, dtype):
    a = (np.arange(1000) % 3).astype(dtype)
    for name in ["sum"] if dtype == "c8" else ["sum", "max"]:
        assert_same(getattr(gpu, name)(gpu.upload(a)), getattr(np, name)(a))
    assert_same(gpu.sum(gpu.upload(a[:0])), a[:0].sum())


@pytest.mark.parametrize("name", NAMES)
def test_nans_and_infinities_are_as_in_numpy(gpu, name):
    a = np.random.default_rng(2).integers(-9, 9, 70_000).astype(float)
    cases = [np.full(500, math.inf), np.full(500, -math.inf), a, np.where(np.arange(a.size) % 9973 == 9000, np.nan, a)]
    for each in cases:
        assert_same(getattr(gpu, name)(gpu.upload(each)), getattr(np, name)(each))


def test_empty_spaces_are_as_in_numpy(gpu):
    assert_same(gpu.sum(range(5, 0), lambda i: (i, np.float32(i))), (np.int64(0), np.float32(0)))
    assert_same([gpu.any((3, 0), max), gpu.all(0, bool)], [np.False_, np.True_])
    for name in ("min", "max", "argmin", "argmax"):
        with pytest.raises(ValueError, match=r"zero-size|empty"):
            getattr(gpu, name)(0, abs)


@like_python
def test_spaces_of_any_shape(gpu):
    spaces = [(range(9, -90, -2), 3), (range(3), 257), (range(70), 65), (range(130), 300)]
    grid = np.random.default_rng(3).permutation(120_000).reshape(40, 10, 300)
    return (
        [gpu.sum(space, lambda y, x: y * x + x) for space in spaces],
        [gpu.argmax(space, lambda y, x: (y * 31 + x * 7) % 1009) for space in spaces],
        gpu.argmin(gpu.upload(grid)[::-1, ::2]),
        gpu.sum(gpu.upload(grid).T),
    )


@like_python
def test_sums_of_tuples_and_of_values_whose_class_varies(gpu):
    a = np.arange(-50, 50, dtype=np.float32)
    return (
        gpu.sum(100, lambda i: (1, a[i] > 0, a[i], i / 4)),
        [gpu.sum(space, lambda i: a[i] if a[i] > 0 else 0) for space in (range(40), range(60, 99), range(99))],
        [gpu.max(space, lambda i: 2**60 + i if i % 2 else 0.5) for space in (range(1, 99, 2), range(9))],
    )


def test_a_named_tuple_stays_one(gpu):
    class Moments(NamedTuple):
        first: int
        second: int

    assert gpu.sum(4, lambda i: Moments(i, i * i)).second == 14
    with pytest.raises(CompileError, match="reduce"):
        gpu.min(4, lambda i: Moments(i, i * i))


def test_sums_are_accurate_and_repeat_exactly(gpu):
    count, noise = 3_000_001, np.random.default_rng(4).normal(size=400_000)
    assert_same(gpu.sum(count, lambda i: np.float32(0.1)), np.float32(count * float(np.float32(0.1))), ulp=1)
    assert_same(gpu.sum(count, lambda i: 0.1), np.float64(count * 0.1), ulp=4)
    assert len({gpu.sum(noise) for _ in range(10)}) == 1


@pytest.mark.parametrize("source", [5, (x for x in [0]), {1, 2}])
def test_what_is_no_array_is_refused(gpu, source):
    with pytest.raises(TypeError, match="any takes an array, or a space and a function"):
        gpu.any(source)


def test_the_function_runs_once_an_index_and_the_lowest_failure_wins(gpu):
    calls, divisors = np.zeros((300, 200), np.int32), np.ones((300, 200), int)

    def term(y, x):
        calls[y, x] += 1
        return 1 // int(divisors[y, x])

    assert gpu.sum(calls.shape, term) == calls.size
    divisors[7, 199] = divisors[8:, ::3] = 0
    with pytest.raises(ZeroDivisionError, match=r"iteration \(7, 199\)"):
        gpu.sum(calls.shape, term)
    assert (calls == 1).all()
    with pytest.raises(KeyError):
        gpu.sum(5, _always_fails)


def _always_fails(i):
    raise KeyError(i)
