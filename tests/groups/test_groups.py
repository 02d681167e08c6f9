import numpy as np
import pytest
from plain_groups import compare_groups

from parallelgpu import CompileError, atomic

pytestmark = pytest.mark.filterwarnings("error::pytest.PytestUnhandledThreadExceptionWarning")


def integers(*shape, high=100, dtype=np.int32):
    return np.random.default_rng(0).integers(0, high, shape).astype(dtype)


@pytest.mark.parametrize("size", [1, 3, 16, 37, 256, 1030])
def test_sum_scan_and_shuffle(gpu, size):
    n = 2 * size - size // 3
    a, out = integers(n, dtype=np.uint8), np.zeros((6, 2, size))

    @gpu.parallel_groups(2, size)
    def _(g):
        i = g.group * g.size + g.lane
        mine = a[i] if i < n else 0
        row = out[:, g.group, g.lane]
        row[0], row[1] = g.sum(mine), g.scan(mine)
        row[2], row[3] = g.sum((mine > 50, np.float32(mine) / 4))
        row[4], row[5] = g.shuffle((i, mine), g.lane - 1)

    values, indices = np.pad(a, (0, 2 * size - n)).reshape(2, size), np.arange(2 * size).reshape(2, size)
    sums = [each.sum(axis=1, keepdims=True) for each in (values, values > 50, values / 4)]
    expected = sums[0], values.cumsum(axis=1), *sums[1:], np.roll(indices, 1, 1), np.roll(values, 1, 1)
    np.testing.assert_array_equal(out, np.broadcast_arrays(*expected))


def test_types_of_sums_and_shuffles(gpu):
    def case(gpu):
        a, out = integers(8), [[None] * 7 for _ in range(8)]

        @gpu.parallel_groups(1, 8)
        def _(g):
            x, row = a[g.lane], out[g.lane]
            row[0] = g.sum(g.lane)
            row[1] = g.scan(g.lane / 2)
            row[2] = g.sum(x)
            row[3] = g.sum(np.float32(x) if g.lane % 2 else 0)
            row[4] = g.sum(complex(g.lane, 1))
            row[5] = g.shuffle(None if g.lane % 3 else x, (g.lane + 1) % g.size)
            row[6] = g.shuffle(2**63 + g.lane, 3)

        return out

    compare_groups(gpu, case)


@pytest.mark.parametrize("tile", [5, 16])
def test_tiled_matmul_on_two_axes(gpu, tile):
    def case(gpu):
        a, b = integers(19, 35, dtype=np.float32), integers(35, 18, dtype=np.float32)
        out = np.zeros((19, 18), np.float32)

        @gpu.parallel_groups((-(-19 // tile), -(-18 // tile)), (tile, tile))
        def _(g):
            y, x = g.lane
            row, column = g.group[0] * tile + y, g.group[1] * tile + x
            left, right = g.shared((tile, tile), a.dtype), g.shared((tile, tile + 1), a.dtype)
            total = np.float32(0)
            for start in range(0, len(b), tile):
                left[y, x] = a[row, start + x] if row < len(a) and start + x < len(b) else 0
                right[y, x] = b[start + y, column] if start + y < len(b) and column < b.shape[1] else 0
                g.barrier()
                for k in range(tile):
                    total += left[y, k] * right[k, x]
                g.barrier()
            if row < len(a) and column < b.shape[1]:
                out[row, column] = total

        np.testing.assert_array_equal(out, a @ b)
        return out

    compare_groups(gpu, case)


def test_lanes_split_by_divmod(gpu):
    a, out, side = integers(32, 48), np.zeros((48, 32), np.int32), 16

    @gpu.parallel_groups(6, side * side)
    def _(g):
        tile = g.shared((side, side), np.int32)
        (top, left), (y, x) = divmod(g.group, 3), divmod(g.lane, side)
        tile[y, x] = a[top * side + y, left * side + x] + g.scan(1)
        g.barrier()
        out[left * side + y, top * side + x] = tile[x, y]

    np.testing.assert_array_equal(out, (a + np.tile(np.arange(1, 257).reshape(16, 16), (2, 3))).T)


def test_tree_reduction_and_bitonic_sort(gpu):
    a = integers(5, 128)
    totals, ordered = np.zeros(5, np.int32), np.zeros_like(a)

    def tree_sum(g, value):
        cells = g.shared(g.size, np.int32)
        cells[g.lane] = value
        stride = g.size // 2
        while stride:
            g.barrier()
            if g.lane < stride:
                cells[g.lane] += cells[g.lane + stride]
            stride //= 2
        g.barrier()
        return cells[0]

    @gpu.parallel_groups(range(4, -1, -1), 128)
    def _(g):
        i, keys = g.lane, g.shared(128, a.dtype)
        keys[i] = a[g.group, i]
        for times in (1, 2):
            totals[g.group] = tree_sum(g, keys[i] * times)
        run = 2
        while run <= g.size:
            step = run // 2
            while step:
                j = i ^ step
                if i < j and (keys[i] > keys[j]) == (i & run == 0):
                    keys[i], keys[j] = keys[j], keys[i]
                g.barrier()
                step //= 2
            run *= 2
        ordered[g.group, i] = keys[i]

    np.testing.assert_array_equal(totals, 2 * a.sum(axis=1))
    np.testing.assert_array_equal(ordered, np.sort(a))


@pytest.mark.parametrize("dtype", [np.uint8, np.int64, np.float32, np.complex128])
def test_updates_are_indivisible_whoever_owned_the_element_before(gpu, dtype):
    keys, out, totals = integers(6, 70, high=5), np.zeros((6, 7), dtype), np.zeros(6, dtype)

    @gpu.parallel_groups(6, 70)
    def _(g):
        counts = g.shared(7, dtype)
        if g.lane == 0:
            counts[5] = totals[g.group] = 9
        g.barrier()
        counts[keys[g.group, g.lane]] += 1
        counts[5] += 2
        totals[g.group] += 3
        g.barrier()
        if g.lane == 0:
            counts[6] = counts[5]
        g.barrier()
        if g.lane < 7:
            out[g.group, g.lane] = counts[g.lane]

    np.testing.assert_array_equal(out, [[*np.bincount(row), 149, 149] for row in keys])
    np.testing.assert_array_equal(totals, 219)


def test_atomics_on_a_shared_array(gpu):
    a, kept, least = integers(3, 50), np.zeros((3, 50), np.int32), np.zeros(3)

    @gpu.parallel_groups(3, 50)
    def _(g):
        count, best, x = g.shared(1, np.int32), g.shared(1), a[g.group, g.lane]
        atomic.min(best, 0, -x)
        if x % 2:
            kept[g.group, atomic.add(count, 0, 1)] = x
        g.barrier()
        least[g.group] = best[0]

    np.testing.assert_array_equal(np.sort(kept), np.sort(a * (a % 2)))
    np.testing.assert_array_equal(least, -a.max(axis=1))


def test_an_update_of_two_words_takes_turns(gpu):
    z = np.ones(3, complex)

    @gpu.parallel_groups(5, 9)
    def _(g):
        z[g.sum(g.lane) % 2 + g.lane % 2] *= 1j

    np.testing.assert_array_equal(z, [1j**25, 1j**20, 1])


def test_updates_that_cannot_be_redone_take_turns(gpu):
    even, odd, turned, totals = np.zeros(3, complex), np.zeros(3, complex), np.ones(1, complex), np.zeros(30, np.int64)
    once = np.zeros(5000, np.int64)

    @gpu.parallel_groups(51, 30)
    def _(g):
        (odd if g.lane % 2 else even)[g.lane % 3] += 1 + 2j

    @gpu.parallel_groups(51, 30)
    def _(g):
        turned[0] *= 1j

    @gpu.parallel_groups(5000, 30)
    def _(g):
        totals[g.lane] += g.sum(g.group)
        once[g.group] += g.sum(1)

    assert even.tolist() == odd.tolist() == [51 * 5 * (1 + 2j)] * 3
    assert turned[0] == -1
    assert set(totals) == {30 * sum(range(5000))} and set(once) == {30}


def test_a_barrier_orders_captured_arrays_too(gpu):
    def case(gpu):
        a = integers(3, 100)

        @gpu.parallel_groups(3, 100)
        def _(g):
            row = a[g.group]
            for _ in range(g.group + 2):
                before = row[g.lane - 1] + row[g.lane]
                g.barrier()
                row[g.lane] = before
                g.barrier()

        return a

    compare_groups(gpu, case)


@pytest.mark.parametrize("size", [20, 80])
def test_lanes_part_and_meet_again_between_barriers(gpu, size):
    def case(gpu):
        a, out = integers(4, size), np.zeros((4, size, 3), np.int64)

        def early(g, x):
            if g.group == 1:
                return -1
            x += g.sum(x)
            for k in range(3):
                if (x + k) % 5 == 0:
                    return k
            return x

        @gpu.parallel_groups(4, size)
        def _(g):
            x, seen, rounds = int(a[g.group, g.lane]), [], 0
            while g.sum(x > 0):
                rounds += 1
                if rounds > 3 + g.group:
                    break
                seen.append(g.shuffle(x, rounds))
                x //= 3
                if rounds % 2:
                    if rounds > 50:
                        break
                    if x % 2:
                        continue
                seen.append(x)
            if g.group == 2:
                return
            out[g.group, g.lane, 0] = early(g, x + g.lane)
            g.barrier()
            if g.lane % 7 == 0:
                return
            out[g.group, g.lane, 1:] = rounds, sum(seen)

        return out

    compare_groups(gpu, case)


def test_a_shared_array_is_new_in_each_round_and_follows_captured_sizes(gpu):
    for width in (3, 40):
        out = np.zeros((2, 8))

        @gpu.parallel_groups(2, 8)
        def _(g):
            for step in range(g.group + 2):
                cells = g.shared(2 * width + 1, np.float16)
                cells[g.lane % width] += step
                g.barrier()
                out[g.group, g.lane] += cells.sum() + len(cells)

        np.testing.assert_array_equal(out[:, 5], [8 + 2 * (2 * width + 1), 24 + 3 * (2 * width + 1)])


@pytest.mark.parametrize("size", [5, 200, 1100])
def test_a_failing_lane_ends_its_group_at_the_next_barrier(gpu, size):
    divisors, out = np.ones((9, size), np.int64), np.zeros((9, size), np.int64)

    def body(g):
        for step in range(3):
            cells = g.shared(g.size, np.int64)
            cells[g.lane] = 6 // (int(divisors[g.group, g.lane]) + step - 1 or -1) + 6 // int(divisors[g.group, g.lane])
            g.barrier()
            assert cells[g.lane - 1], "a lane went on after another had failed"
            out[g.group, g.lane] += cells[g.lane - 1]

    divisors *= 2
    divisors[7, 0] = divisors[4, -1] = divisors[4, 3] = 0
    with pytest.raises(ZeroDivisionError) as caught:
        gpu.parallel_groups(9, size, body)
    assert "iteration (4, 3)" in caught.value.__notes__[-1]
    assert not out.any()
    divisors[:] = 2
    gpu.parallel_groups(9, size, body)
    np.testing.assert_array_equal(out, 20)


def test_errors_of_shuffle_and_sum(gpu):
    with pytest.raises(IndexError, match="lane 8 is out of bounds for a group of size 8"):
        gpu.parallel_groups(2, 8, lambda g: g.shuffle(1.5, g.lane + 1))
    with pytest.raises(OverflowError, match="may not fit in 64 bits"):
        gpu.parallel_groups(2, 8, lambda g: g.sum(g.lane << 59))


def under_if(g):
    if g.lane < 3:
        g.barrier()


def after_return(g):
    if g.lane == 2:
        return
    g.sum(1)


def in_uneven_loop(g):
    for _ in range(g.lane):
        g.barrier()


def before_break(g):
    for k in range(g.group):
        g.barrier()
        if g.lane == k:
            break


def on_a_merged_value(g):
    count = 0
    for k in range(g.group):
        if k == g.lane:
            count += 1
    if count:
        g.shared(4)


@pytest.mark.parametrize("body", [under_if, after_return, in_uneven_loop, before_break, on_a_merged_value])
def test_a_barrier_that_depends_on_the_lane_is_refused(gpu, body):
    with pytest.raises(CompileError, match=r"(?s)every lane of a group must reach.*\n +g\.\w+\("):
        gpu.parallel_groups(4, 8, body)


def test_what_cannot_be_shared_is_refused(gpu):
    def keeps_the_last_array(g):
        last = g.shared(4)
        for _ in range(g.group):
            new = g.shared(4)
            new[0] = last[0]
            last = new

    for body, message in [
        (lambda g: g.shared(g.group + 1), "shape is not known"),
        (lambda g: g.shared(2**40), "The limit is"),
        (lambda g: g.shared(4, "U3"), "share an array of"),
        (lambda g: g.shuffle([g.lane], 0), "pass this list to another lane"),
        (keeps_the_last_array, "each round"),
    ]:
        with pytest.raises(CompileError, match=message):
            gpu.parallel_groups(4, 8, body)


def test_bad_sizes_and_no_groups(gpu):
    for size in (0, -1, 5000, (), (2, 2, 2)):
        with pytest.raises(ValueError, match="a group has from 1 to 4096 lanes"):
            gpu.parallel_groups(1, size, under_if)
    with pytest.raises(TypeError, match="size of a group"):
        gpu.parallel_groups(1, 2.0, under_if)
    gpu.parallel_groups(0, 8, under_if)


def test_warm_calls_with_totals_and_changing_sizes(gpu):
    out, total = np.zeros(256), 0

    def body(g):
        nonlocal total
        i = g.group * g.size + g.lane
        out[where[i]] = g.scan(1.0)
        total += g.sum(1)

    where = np.arange(len(out))
    for call in range(30):
        size, total = (32, 64)[call % 12 == 11], 0
        gpu.parallel_groups(len(out) // size, size, body)
        assert (total, out[-1], out[0]) == (len(out) * size, size, 1)
    where[70], out[:] = len(out), 0
    with pytest.raises(IndexError) as caught:
        gpu.parallel_groups(len(out) // 32, 32, body)
    assert "iteration (2, 6)" in caught.value.__notes__[-1] and not out.any()
