"""reduce and scan, and totals in captured names."""

import functools
import itertools
import math
import operator
import random
from dataclasses import dataclass

import numpy as np
import pytest

from parallelgpu import Buffer, CompileError

from oracle import assert_same, compare, like_python

SIZES = [0, 1, 2, *(edge + step for edge in (16, 33, 64, 512, 1025, 2050, 16384) for step in (-1, 0, 1)), 140_003]
PRIME = 1_000_003
module_total = 0


@dataclass
class Span:
    first: int
    last: int
    count: int = 1


def compose(f, g):
    return f[0] * g[0] % PRIME, (f[1] * g[0] + g[1]) % PRIME


@like_python
def test_reduce_keeps_order_at_every_boundary(gpu):
    return [gpu.reduce(size, compose, (1, 0), value=lambda i: (i % 89 + 2, i)) for size in SIZES]


@like_python
def test_reduce_gives_the_classes_of_a_plain_fold(gpu):
    a = np.random.default_rng(0).integers(0, 256, (70, 50), np.uint8)
    return (
        gpu.reduce(a, operator.add, np.int64(1000)),
        gpu.reduce(a.T, lambda p, q: q if q > 200 else p, 0),
        gpu.reduce(a.astype(np.float32), max, -math.inf),
        gpu.reduce((range(9, 0, -2), 700), min, (PRIME, 0), value=lambda y, x: ((y * x + 5) % 1009, y)),
    )


@like_python
def test_reduce_takes_records_and_none(gpu):
    def joined(a, b):
        if a is None:
            return b
        return a if b is None else Span(a.first, b.last, a.count + b.count)

    def absorb(a, b):
        a.count += b.count
        a.last = b.last
        return a

    spans = [gpu.reduce(n, joined, None, value=lambda i: Span(i, i) if i % 7 == 3 else None) for n in (3, 5000)]
    return spans, gpu.reduce(5000, absorb, Span(-1, -1, 0), value=lambda i: Span(i, i))


@like_python
def test_reduce_takes_items_of_any_collection(gpu):
    def product(a, b):
        return a @ b % PRIME

    spans, records = [Span(i, -i) for i in range(1500)], np.zeros(1500, "i4, f8, (2,)u1")
    records["f0"], records["f2"][:, 1] = np.arange(1500) * 37 % 1009, np.arange(1500)
    matrices = np.random.default_rng(4).integers(0, 9, (1500, 2, 2))
    return (
        gpu.reduce(spans, lambda a, b: Span(a.first, b.last, a.count + b.count), Span(7, 7, 0)),
        gpu.reduce([2**31, 2**31, 3], lambda a, b: a * b % (2**63 - 25), 1),
        gpu.reduce(records, lambda a, b: a if a["f0"] >= b["f0"] else b, records[0]),
        gpu.reduce(1500, product, np.eye(2, dtype=int), value=lambda i: matrices[i]),
        gpu.reduce(1500, lambda a, b: [a[0] + b[0], b[1]], [0, None], value=lambda i: [i, i / 2]),
    )


def test_reduce_repeats_exactly_and_names_the_lowest_failure(gpu):
    a = np.random.default_rng(1).normal(size=100_000)
    results = {gpu.reduce(a, operator.add, 0.0) for _ in range(5)}
    assert len(results) == 1
    assert results.pop() == pytest.approx(math.fsum(a), abs=1e-10)
    with pytest.raises(ZeroDivisionError, match="iteration 7776 "):
        gpu.reduce(100_000, operator.add, 0, value=lambda i: 1 // ((i + 1) % 7777))
    with pytest.raises(OverflowError):
        gpu.reduce(range(1, 30), operator.mul, 1, value=int)
    with pytest.raises(CompileError, match="length varies"):
        gpu.reduce(9, lambda p, q: q, None, value=lambda i: a[i:])


def test_scan_at_every_boundary(gpu):
    for size in [*SIZES, 1_100_000]:
        a = np.random.default_rng(size).integers(-(2**31), 2**31, size, np.int32)
        result = gpu.scan(gpu.upload(a))
        assert isinstance(result, Buffer)
        assert_same(result.to_array(), np.cumsum(a, dtype=np.int32))
    assert_same([gpu.scan(a), gpu.scan(a[:9])], [result.to_array(), result[:9].to_array()])


@like_python
def test_scan_keeps_order(gpu):
    a = np.random.default_rng(2).integers(0, 4000, 9000).astype(float)
    return gpu.scan(a[::-1], lambda p, q: q if q < 5 else p), gpu.scan(a, max), gpu.scan(a[:0], max)


def test_scan_takes_records(gpu):
    def segmented(a, b):
        return a["starts"] | b["starts"], b["value"] + (0 if b["starts"] else a["value"])

    items = np.ones(5000, [("starts", "?"), ("value", "i2")])
    items["starts"] = np.arange(5000) % 1300 == 0
    assert gpu.scan(items, segmented)["value"].tolist() == [i % 1300 + 1 for i in range(5000)]


def test_scan_wants_one_axis(gpu):
    with pytest.raises(ValueError, match="one axis"):
        gpu.scan(np.ones((2, 2)))


@like_python
def test_totals_end_as_in_plain_python(gpu):
    a = np.random.default_rng(3).integers(-100, 100, 3001).astype(np.float32)
    a[5] = np.nan
    count, large, wrapped, real, wave, untouched = 7, 0, np.uint8(3), 0, 0.5, 0
    lowest, highest, greatest, found, every, mixed = math.inf, -1, 0, False, -1, 1

    def helper(i):
        nonlocal count
        count -= 2

    def body(i):
        nonlocal count, large, wrapped, real, wave, untouched, lowest, highest, greatest, found, every, mixed
        count = i + count + 1
        helper(i)
        large += (i - 1000) * 2**31
        wrapped += np.uint8(i % 256)
        real += a[i] if i != 5 else 1
        wave += 1j * i
        if i < 0:
            untouched += 1.5
        lowest = min(lowest, a[i])
        highest = max(highest, -i, i % 77)
        greatest = max(greatest, i * 0x9E3779B97F4A7C15 & 2**64 - 1)
        found |= i == 2999
        every &= ~(i % 8)
        mixed ^= i * 0x9E3779B97F4A7C15 & 2**64 - 1

    for _ in range(2):
        gpu.parallel_for(len(a), body)
    return count, large, wrapped, real, wave, untouched, lowest, highest, greatest, found, every, mixed


@pytest.mark.parametrize("items", [(0.0, -0.0), (np.float32(0), np.float32(-0.0)), (3, 3.0), (0, 0.0, -0.0)])
def test_extremes_that_tie_keep_the_order_of_the_iterations(gpu, items):
    def extremes(run, values, start):
        low, high, late_low, late_high = start, -start, start, -start

        def body(i):
            nonlocal low, high, late_low, late_high
            low, high = min(low, values[i]), max(high, values[i])
            late_low, late_high = min(values[i], late_low), max(values[i], late_high)

        run(len(values), body)
        return repr((low, high, late_low, late_high))

    rng = np.random.default_rng(0)
    for count in [2, 3, 70, 5000] * 4:
        values = [*items[::-1], *(items[k] for k in rng.integers(len(items), size=count))][count % 2 :]
        for start in (-1.0, 0.0, 9.0, -0.0):
            assert extremes(gpu.parallel_for, values, start) == extremes(in_order, values, start)


@pytest.mark.parametrize("items", [(0.0, -0.0), (3, 3.0), (0, 0.0, -0.0)])
def test_extremes_that_tie_keep_the_order_within_an_iteration(gpu, items):
    def extremes(run, rows):
        low, high = 9, -9

        def body(i):
            nonlocal low, high
            for value in rows[i]:
                low, high = min(low, value), max(high, value)

        run(len(rows), body)
        return repr((low, high))

    for row in itertools.permutations(items):
        rows = [[], list(row * 2), *[list(row[::-1])] * 40]
        assert extremes(gpu.parallel_for, rows) == extremes(in_order, rows)


def in_order(count, body):
    for i in range(count):
        body(i)


def add_up(gpu, start, operands, out):
    total = start

    @gpu.parallel_for(len(out))
    def _(i):
        nonlocal total
        out[i] = 1
        for operand in operands:
            total += operand

    return total


@pytest.mark.parametrize(
    ("start", "operands"),
    [
        (300, (np.uint8(1),)),
        (-1, (np.uint8(1),)),
        (2**63, (np.int64(1),)),
        (2**70, (np.True_,)),
        (2**1024, (0.5,)),
        (0, (np.uint8(1), 300)),
        (0, (2**62, 2**62, np.int64(1))),
        (2**31 - 1, (1, np.int32(1))),
    ],
    ids=lambda each: repr(each)[:20],
)
def test_an_int_must_fit_the_class_of_a_totals_operands(gpu, start, operands):
    compare(gpu, lambda gpu: add_up(gpu, start, operands, np.zeros(3)), raises=OverflowError)
    for _ in range(20):
        add_up(gpu, 0, operands[:1], np.zeros(3))
    with pytest.raises(OverflowError):
        add_up(gpu, start, operands, out := np.zeros(3))
    assert not out.any()


@pytest.mark.parametrize(
    ("start", "operands"),
    [
        (0, (2**52, np.int64(1))),
        (0, (np.float16(2**15), np.float32(1))),
        (0, (100, np.uint8(1))),
        (0, (np.uint8(200), np.int64(1))),
        (0, (np.int8(100), 0.5)),
        (2**1023, (0.5,)),
        (1e300, (np.float64(1), np.float32(1))),
        (2.0**25 + 1, (np.uint8(1), np.float32(1))),
        (0, (0.1, np.float64(1), np.float32(1))),
        (np.float32(1), (np.float64(2**-40),)),
    ],
    ids=lambda each: repr(each)[:30],
)
@like_python
def test_a_total_that_meets_its_widest_class_at_once_is_narrowed_only_by_that(gpu, start, operands):
    return add_up(gpu, start, operands, np.zeros(9))


@pytest.mark.parametrize("seed", range(24))
def test_a_total_wraps_or_overflows_as_python_does_before_it_meets_its_widest_class(gpu, seed):
    small = [0, 1, True, 100, -3, 2**62, np.True_, np.uint8(200), np.int8(-100), np.int32(2**30)]
    wide = [np.uint8(1), np.int32(1), np.int64(1), np.float32(1), 0.5]
    rng = random.Random(seed)
    start, early, late = rng.choice([0, 2**63 - 9, *small]), rng.choice(small), rng.choice(wide)

    def outcome(run, switch):
        total, out = start, np.zeros(400)

        def body(i):
            nonlocal total
            out[i] = 1
            total += early if i < switch else late

        try:
            with np.errstate(all="ignore"):
                run(len(out), body)
        except OverflowError:
            assert run is in_order or (total is start and not out.any())
            return OverflowError
        return type(total), pytest.approx(float(total), rel=1e-4) if isinstance(total, float | np.floating) else total

    for switch in (0, 1, 3, 300, 400):
        ours, expected = outcome(gpu.parallel_for, switch), outcome(in_order, switch)
        is_huge = isinstance(early, int) and abs(int(start)) + abs(early) * switch >= 2**31
        assert ours == expected or (is_huge and ours is OverflowError)


@pytest.mark.parametrize(("start", "is_parallel"), [(0, True), (np.int64(2**63 - 9), True), (2**63 - 9, False)])
def test_small_constants_beside_int64_keep_a_total_parallel(gpu, start, is_parallel):
    total, a = start, np.arange(-50, 50)

    def body(i):
        nonlocal total
        total += a[i] if a[i] > 0 else 1

    assert ("one after another" not in str(gpu.explain(len(a), body))) == is_parallel


def test_a_reduction_refuses_a_total_that_needs_order(gpu):
    total = 0

    def value(i):
        nonlocal total
        total += np.uint8(200) if i < 50 else np.int64(1)
        return i

    with pytest.raises(CompileError, match=r"np.int64\(0\)"):
        gpu.sum(99, value)
    total = np.int64(0)
    assert (gpu.sum(99, value), total) == (sum(range(99)), 10_049)


def test_a_total_of_classes_that_do_not_combine_is_refused(gpu):
    bits = 0

    def body(i):
        nonlocal bits
        bits |= np.int64(i) if i else np.uint64(i)

    with pytest.raises(CompileError, match="Convert"):
        gpu.parallel_for(3, body)


def test_an_int_total_is_exact_beyond_64_bits(gpu):
    @gpu.parallel_for(5000)
    def _(i):
        global module_total
        module_total += (2**63 - 2500 + i) & 2**64 - 1

    assert module_total == sum(range(2**63 - 2500, 2**63 + 2500))


def test_an_int_that_a_totals_class_cannot_hold_overflows(gpu):
    total = np.uint8(1)

    def body(i):
        nonlocal total
        total += i

    gpu.parallel_for(256, body)
    with pytest.raises(OverflowError, match="256 out of bounds for uint8"):
        gpu.parallel_for(257, body)
    assert_same(total, np.uint8(129))


def test_a_failing_loop_leaves_its_totals_alone(gpu):
    total = 5

    def body(i):
        nonlocal total
        total += 100 // (i - 70)

    with pytest.raises(ZeroDivisionError):
        gpu.parallel_for(100, body)
    assert total == 5
    assert (gpu.sum(70, lambda i: body(i) or 1), total) == (70, 5 + sum(100 // (i - 70) for i in range(70)))


def test_other_uses_of_an_assigned_name_are_refused(gpu):
    total, out = 1, np.zeros(9)

    def reads(i):
        nonlocal total
        total += 1
        out[i] = total

    def reads_elsewhere(i):
        nonlocal total
        total += functools.partial(peek)()

    def peek():
        return total

    def branches(i):
        nonlocal total
        if i > total:
            total = i

    def multiplies(i):
        nonlocal total
        total *= 2

    def mixes(i):
        nonlocal total
        total = max(total + 1, i)

    def sets(i):
        nonlocal total
        total = i

    def keeps(i):
        nonlocal total
        old = total
        total = old + 1
        total = old + 2

    def negates(i):
        nonlocal total
        total = i - total

    for body in (reads, reads_elsewhere, branches, multiplies, mixes, sets, keeps, negates):
        with pytest.raises(CompileError, match="captured name `total`"):
            gpu.parallel_for(9, body)
    assert total == 1
