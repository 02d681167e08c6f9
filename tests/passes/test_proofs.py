"""What interval analysis proves, and that a call which breaks a proof's precondition is still checked."""

import math

import numpy as np
import pytest

from parallelgpu import ir
from parallelgpu.passes import simplify, specialise
from parallelgpu.runtime.engine import CALLS_BEFORE_SHORTCUT
from parallelgpu.runtime.tracing import trace
from parallelgpu.spaces import axes_of

from oracle import like_python

N = 40
source, grid, octets = np.arange(N), np.ones((N, N), np.float32), np.arange(N, dtype=np.uint8)
table = np.arange(256)


def analyse(gpu, space, body, trusting=True):
    """The specialised loop, and the footprints of its storages by name."""
    engine = gpu._engine
    traced, bindings = trace(body, axes_of(space), engine.registry, gpu.options, engine)
    values = dict(zip(traced.kernel.params, bindings.values, strict=True))
    specialised = specialise(simplify(traced.kernel), traced.extents, values, trusting, copying=True)
    names = [storage.name for storage in specialised.kernel.storages]
    return specialised, dict(zip(names, specialised.footprints(bindings.values), strict=True))


def clamped(i):
    return sum(source[min(max(i + step, 0), len(source) - 1)] for step in range(-3, 4)) % 7


def guarded(i):
    def inside(position):
        return position >= 0 and position < N

    before = i - 1
    return (source[before] if i > 0 else 0) & 1 | (source[i + 5] if inside(i + 5) else 0) & 2


def counted(i):
    hits = 0
    for row in range(N):
        for column in range(row):
            hits += 1 if grid[row - column, i] > 0 else 0
    return hits


def escaping(i):
    rounds, x = 0, np.float32(i)
    while rounds < N and x < 1000:
        x, rounds = x * 2, rounds + 1
    return rounds


def searching(i):
    low, high = 0, len(source)
    while low < high:
        middle = (low + high) // 2
        low, high = (middle + 1, high) if source[middle] < i else (low, middle)
    return low


def nearest(i):
    best = -1
    for k in range(N):
        if grid[i, k] > 0:
            best = k
    return 0 if best < 0 else int(octets[best])


def hashing(i):
    a, b, c = 1, 2, i
    for _ in range(N):
        a, b, c = b, c, (a * 1664525 + (b << 9) + c) & 0xFFFFFFFF
    return c >> 8


def distance(i):
    total = 0.0
    for k in range(N):
        total += grid[i, k] * grid[i, k]
    return math.sqrt(total) > 1 / (total + 1.0) and (grid[i, 0] <= 0 or math.sqrt(abs(grid[i, 0])) < 2)


def averaged(i):
    total = 0.0
    for k in range(N):
        total += source[k]
    return total / N > i


SAFE = [
    distance,
    averaged,
    lambda i: max(grid[i]) > min(grid[i]),
    lambda i: 0.5 * i / (N - 1) > 0.3,
    lambda i: (grid[i] + source)[0] > 0,
    lambda i: 0 if i == 0 or i == len(octets) - 1 else octets[i - 1] ^ octets[i + 1],
    lambda i: table[int(0.3 * octets[i] + 0.69 * octets[-1])] & 255,
    *(clamped, guarded, counted, escaping, searching, nearest, hashing),
    lambda i: int(octets[(i + 1) % N]) + int(octets[i - 1]) + int(octets[-1]) + int(octets[N - 1 - i]),
    lambda i: table[octets[i]] & table[source[i] & 255] & table[abs(i - 20)] & table[i ^ 21] & 99,
]


@pytest.mark.parametrize("value", SAFE)
def test_safe_loops_have_no_checks(gpu, value):
    out = np.zeros(N, np.int32)

    def body(i):
        out[i] = value(i)

    assert analyse(gpu, N, body)[0].kernel.record_length() == 0
    gpu.parallel_for(N, body)
    assert out.tolist() == [value(i) for i in range(N)]


@pytest.mark.parametrize("widths", [(3, 3), (20, 20), (20, 1), (20, 21), (1, 1), (0, 0), (2, 2), (0, 1)])
@pytest.mark.parametrize("warm_calls", [1, CALLS_BEFORE_SHORTCUT + 1])
@like_python
def test_a_later_call_may_break_what_was_assumed_of_lengths(gpu, widths, warm_calls):
    def call(width, other):
        rows, more, out = np.arange(9.0 * width).reshape(9, width), np.ones((9, other)), np.zeros((9, 3))

        def rises(i):
            rows[i] += more[i]

        def statistics(i):
            total = 0.0
            for x in rows[i]:
                total += x
            out[i] = total / width, 1.0 * i / (width - 1), max(rows[i])

        gpu.parallel_for(9, rises)
        gpu.parallel_for(9, statistics)
        return rows, out

    return [call(20, 20) for _ in range(warm_calls)], call(*widths)


def test_nothing_is_assumed_unless_trusting(gpu):
    out = np.zeros(N)
    specialised, _ = analyse(gpu, N, lambda i: out.__setitem__(i, 1), trusting=False)
    assert specialised.kernel.record_length() > 0


@pytest.mark.parametrize("value", [counted, escaping, hashing])
def test_integers_are_narrow(gpu, value):
    out = np.zeros(N, np.int32)

    def body(i):
        out[i] = value(i)

    operations = [each for each in ir.walk(analyse(gpu, N, body)[0].kernel.body) if isinstance(each, ir.Op)]
    assert not [op.name for op in operations if op.type.size == 8 and op.name != "cast"]


@like_python(raises=IndexError)
def test_an_edge_that_a_later_call_passes_is_checked_again(gpu):
    for count in (9, 12):
        out = np.zeros(count)

        @gpu.parallel_for(count)
        def _(i, line=source[:9]):
            if i != len(line) - 1:
                out[i] = line[i + 1]


@like_python
def test_later_calls_outgrow_the_first(gpu):
    results = []
    for count, shift, factor in [(8, 0, 3), (8, -3, 3), (300, 0, 2**20), (300, -1, -(2**40)), (1, 0, 0), (9, 0, 2**31)]:
        ramp, out = np.arange(count), np.zeros(count, np.int64)

        @gpu.parallel_for(count)
        def _(i):
            out[i] = ramp[i + shift] + i * factor // 7 + (i + shift) % count

        results.append(out)
    return results


def test_a_proved_loop_fails_cleanly_when_it_no_longer_fits(gpu):
    out = np.zeros(N, np.uint8)

    def body(i):
        out[i + shift] = i * factor

    shift, factor = 0, 6
    gpu.parallel_for(N, body)
    for shift, factor, error in [(1, 1, IndexError), (-N - 1, 1, IndexError), (0, 7, OverflowError)]:
        with pytest.raises(error):
            gpu.parallel_for(N, body)
        assert out.tolist() == list(range(0, 6 * N, 6))


def test_footprints_cover_only_what_is_used(gpu):
    out = np.zeros(N)

    def body(i):
        out[i] = source[i + 2] + source[i - 1]

    footprints = analyse(gpu, range(10, 20), body)[1]
    assert footprints["source"][:2] == (9 * 8, 22 * 8)
    assert footprints["source"][2] >= footprints["source"][3]
    assert footprints["out"][:4] == (80, 160, 80, 160)


def fill_rows(out, i):
    for k in range(out.shape[1]):
        out[i, k] = k


def fill_either_way(out, i):
    if source[i] > 3:
        out[i] = 1, 2, 3
    else:
        out[i, 0] = out[i, 1] = out[i, 2] = 0


def fill_until(out, i):
    for k in range(out.shape[1]):
        if source[k] > i:
            break
        out[i, k] = k


def fill_some(out, i):
    if source[i] > 3:
        fill_rows(out, i)


def fill_ends(out, i):
    out[i, 0] = out[i, 2] = 1


def fill_and_read(out, i):
    for k in range(3):
        out[i, k] += 1


@pytest.mark.parametrize(
    ("fill", "whole"),
    [
        *((each, True) for each in (fill_rows, fill_either_way)),
        *((each, False) for each in (fill_until, fill_some, fill_ends, fill_and_read)),
    ],
)
def test_what_is_overwritten(gpu, fill, whole):
    out, expected = np.full((N, 3), 9.0), np.full((N, 3), 9.0)

    def body(i):
        fill(out, i)

    assert bool(analyse(gpu, N, body)[1]["out"][4]) is whole
    gpu.parallel_for(N, body)
    for i in range(N):
        fill(expected, i)
    assert (out == expected).all()


def in_rows(a, i):
    for k in range(N):
        a[i, k] += 1


def in_columns(a, i):
    a[0, i] += 1
    for k in range(N):
        a[k, i] += 1


def in_chunks(a, i):
    for k in range(i * 3, min(i * 3 + 3, N)):
        a[0, k] *= 2


def set_first(a, i):
    a[0, source[i]] = 0
    for k in range(N):
        a[0, source[i]] += k


def butterfly(a, i):
    j = source[i]
    a[0, j], a[1, j] = a[0, j] + a[1, j], a[0, j] - a[1, j]


@pytest.mark.parametrize("update", [in_rows, in_columns, in_chunks, set_first, butterfly])
def test_private_updates_are_not_atomic(gpu, update):
    a = np.ones((N, N))
    specialised, _ = analyse(gpu, N, lambda i: update(a, i))
    assert not specialised.in_order
    assert not any(isinstance(each, ir.Atomic) for each in ir.walk(specialised.kernel.body))


@pytest.mark.parametrize("step", [69, 70])
def test_many_updates_of_a_row_are_atomic_only_if_rows_overlap(gpu, step):
    names = {"a": np.zeros(70 * N)}
    exec("def body(i):\n" + "".join(f"    a[i * {step} + {k}] += 1\n" for k in range(70)), names)
    statements = ir.walk(analyse(gpu, N, names["body"])[0].kernel.body)
    assert any(isinstance(each, ir.Atomic) for each in statements) == (step < 70)


def test_a_stepped_range_is_known_to_end_early(gpu):
    def in_threes(a):
        def body(i):
            for k in range(1, len(a), 3):
                out[i] += a[k + 2]

        return body

    out = np.zeros(5)
    assert not analyse(gpu, 5, in_threes(np.ones(13)))[0].kernel.record_length()
    gpu.parallel_for(5, in_threes(np.ones(13)))
    for length in (11, 12):
        with pytest.raises(IndexError):
            gpu.parallel_for(5, in_threes(np.ones(length)))
    assert out.tolist() == [4] * 5


def add_to_all(a, i):
    a[0][:] += grid[i]


def add_to_a_window(a, i):
    start = source[i] % 5
    a[1, start : start + 7] += grid[i, :7]


def add_and_assign(a, i):
    a[2:4, i % 3 :] = a[2:4, i % 3 :] + grid[i, i % 3 :] * 2


@pytest.mark.parametrize("update", [add_to_all, add_to_a_window, add_and_assign])
def test_shared_updates_of_slices_are_atomic(gpu, update):
    a, expected = np.zeros((N, N)), np.zeros((N, N))
    statements = list(ir.walk(analyse(gpu, N, lambda i: update(a, i))[0].kernel.body))
    assert not any(isinstance(each, ir.Store) and each.storage.name == "a" for each in statements)
    gpu.parallel_for(N, lambda i: update(a, i))
    for i in range(N):
        update(expected, i)
    assert (a == expected).all()
