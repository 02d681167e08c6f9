"""Captured lists: flat, mixed, jagged, and of tuples, arrays and functions."""

import collections
import enum
import gc
import math
import operator
import random
import weakref
from typing import NamedTuple

import numpy as np
import pytest

from parallelgpu import CompileError, RaceError

from oracle import compare, like_python


class Colour(enum.Enum):
    RED = 1
    BLUE = 2


class Point(NamedTuple):
    x: float
    y: float


Wide = collections.namedtuple("Wide", "a b c d e f")
Tree = collections.namedtuple("Tree", "key left right")


@like_python
def test_lists_receive_any_type(gpu):
    n = 37
    mixed, singles = [100, 92.5, True, 2**63 + 5, -(2**62) - 1, np.int8(-3)] * 7, np.linspace(0, 1, n, dtype=np.float32)
    copied, floats, optional, strong, hashes = [0] * n, [0] * n, [None] * n, [0.0] * n, [0] * n
    labels, numbers, halves = [None] * n, [0j] * n, [0] * n

    @gpu.parallel_for(n)
    def _(i):
        copied[i] = mixed[i]
        floats[i] = i / 4
        if i % 3:
            optional[i] = i if i % 2 else 0.5
            strong[i] = singles[i]
        hashes[i] = (i * 0x9E3779B97F4A7C15) & (2**64 - 1)
        labels[i] = "odd" if i % 2 else Colour.RED if i % 4 else None
        numbers[i] += complex(i, 1)
        halves[-1 - i] = np.float16(i / 3)

    return copied, floats, optional, strong, hashes, labels, numbers, halves


def test_untouched_items_keep_their_identity(gpu):
    items = [float(i) if i % 2 else 10**6 + i for i in range(300)] + [10**30, "text", object(), math.nan]
    before = list(items)

    def body(i):
        if keep <= i % 50:
            items[i] = -1.5

    for keep in (49, 10):  # a few items, and then long runs
        gpu.parallel_for(300, body)
        assert [a is b for a, b in zip(items, before, strict=True)] == [i >= 300 or i % 50 < keep for i in range(304)]


@like_python
def test_a_compiled_loop_follows_its_lists(gpu):
    """Types, lengths and sharing all change from call to call."""
    results = []
    one, other = [1, 2, 3, 4], [5, 6, 7, 8]
    for a, b in ((one, other), (one, one), (other, one), ([0.5] * 9, [1, 2.5, 3] * 3), ([], []), ([2], [3])):

        def body(i):
            a[i] = a[i] * 2
            b[i] = b[i] + a[i] + (a is b)

        gpu.parallel_for(len(a), body)
        results.append((list(a), list(b)))
    return results


def test_a_failure_leaves_lists_alone(gpu):
    flat, rows = [1, 2, 10**20], [[1], [2, 3], [4]]

    def body(i):
        rows[i][0] = 0.5
        flat[i] += 1

    with pytest.raises(OverflowError, match="flat"):
        gpu.parallel_for(3, body)
    assert (flat, rows) == ([1, 2, 10**20], [[1], [2, 3], [4]])


def test_resizing_is_refused(gpu):
    found, rows = [], [[1], [2]]
    for body in (lambda i: found.append(i), lambda i: rows[i].pop()):
        with pytest.raises(CompileError, match=r"resize(.|\n)*gpu\.collect"):
            gpu.parallel_for(2, body)


def test_a_certain_race_is_refused(gpu):
    items = list(range(20))

    def body(i):
        items[i] = items[i - 1] + 1

    with pytest.raises(RaceError, match="items"):
        gpu.parallel_for(1, 20, body)


@like_python
def test_shared_updates(gpu):
    n, k = 40_003, 3
    values, weights = np.arange(n) % 11, [100, 92.5, 3, 0.25, 7] * (n // 5 + 1)
    counts, totals, strong, mixed, bits = [0] * k, [0] * k, [0] * k, [0] * k, [0] * k
    least, most, table = [math.inf] * k, [0] * k, [[0, 0.0] for _ in range(k)]

    @gpu.parallel_for(n)
    def _(i):
        j = i * i % 5 % k
        counts[j] += 1
        totals[j] += 0.5
        strong[j] += values[i]
        mixed[j] += weights[i]
        bits[j] ^= (i * 0x9E3779B97F4A7C15) & (2**64 - 1)
        if n - i < least[j]:
            least[j] = n - i
        most[j] = max(most[j], i + 0.5)
        table[j][i % 2] += 1

    return counts, totals, strong, mixed, bits, least, most, table


@like_python
def test_shared_updates_of_several_words(gpu):
    n = 40_003
    numbers, rows = [0j, 0j], [np.zeros(3), np.zeros(3)]

    @gpu.parallel_for(n)
    def _(i):
        numbers[i * i % 3] += 1 + 2j

    @gpu.parallel_for(n)
    def _(i):
        rows[i * i % 3] += 0.5

    return numbers, rows


@like_python
def test_jagged_lists(gpu):
    shared = [1, 2]
    deep = [[[1], [], None], None, [], [shared, [6, 7.5, 8], shared], [[3] * 20]]
    out = [0] * len(deep)

    @gpu.parallel_for(len(deep))
    def _(i):
        for row in deep[i] or ():
            if row:
                row[-1] += 1
                out[i] += sum(row) + 1000 * (row is shared)

    return deep, shared, out


@like_python
def test_rows_move_and_stay_themselves(gpu):
    left, right = [[i] * i for i in range(6)], [[-i] for i in range(6)]
    first, pairs = left[2], [None] * 6

    @gpu.parallel_for(6)
    def _(i):
        left[i], right[i] = right[i], left[i]
        left[i][:] = [len(right[i])]
        pairs[i] = [i, i / 2]

    return left, right, right[2] is first, pairs


@like_python
def test_rectangular_and_then_jagged(gpu):
    results = []
    for rows in ([[1.0, 2.0], [3.0, 4.0]], [[1.0, 2.0, 3.0], [4.0, 5.0]], [[1.0, 2.0]] * 2, [[1.0], []]):
        out = [[0] * 2 for _ in rows]

        def body(i, j):
            out[i][j] = rows[i][j] * len(rows[i]) if j < len(rows[i]) else None

        gpu.parallel_for((2, 2), body)
        results.append(out)
    return results


@like_python
def test_nesting_that_only_the_data_ends(gpu):
    def nest(depth):
        found = depth
        for _ in range(depth):
            found = [found, None]
        return found

    cyclic = [1]
    cyclic.append(cyclic)
    items, out = [nest(depth) for depth in (0, 1, 5, 40)], [0] * 4

    @gpu.parallel_for(4)
    def _(i):
        item = items[i]
        while isinstance(item, list):
            item = item[0]
        out[i] = int(item) + int(cyclic[1][1][0])

    return out


@like_python
def test_lists_of_tuples(gpu):
    n = 9
    points, edges = [Point(i, i / 2) for i in range(n)], [(i % 3, (i, "edge", print)) for i in range(n)]
    wide, ragged = [Wide(i, None, "x", object, 2.5, []) for i in range(n)], [tuple(range(i)) for i in range(n)]
    grid, table, out = np.arange(9).reshape(3, 3), tuple(range(100, 200)), [None] * n
    cells, before = [(i // 3, i % 3) for i in range(n)], list(points)

    @gpu.parallel_for(n)
    def _(i):
        u, (v, _name, _) = edges[i]
        out[i] = u + v, wide[i].a * wide[i][4], sum(ragged[i]), grid[cells[i]], table[i * 7]
        if i % 2:
            points[i] = Point(points[i].y, -points[i].x)
            points[i] = Point(points[i].x, points[i].y * 2)

    return out, points, list(map(operator.is_, points, before))


@like_python
def test_a_tree_of_named_tuples(gpu):
    def grow(low, high):
        middle = (low + high) // 2
        return Tree(middle, grow(low, middle), grow(middle + 1, high)) if low < high else None

    root, depths = grow(0, 200), [0] * 210

    @gpu.parallel_for(len(depths))
    def _(i):
        node = root
        while node is not None and node.key != i:
            node = node.left if i < node.key else node.right
            depths[i] += 1

    return depths


@like_python
def test_lists_of_arrays(gpu):
    base = np.arange(40.0).reshape(5, 8)
    rows = [np.arange(i, dtype=np.int16) for i in range(5)]
    views = [base[0], base[1, ::-2], base[2, 3:], base[3, :0], base[4]]
    blocks, octets, out = [np.ones((i + 1, 2)) for i in range(5)], [bytearray(i + 1) for i in range(5)], np.zeros(5)

    @gpu.parallel_for(5)
    def _(i):
        rows[i] *= 2
        for j in range(len(views[i])):
            views[i][j] = -j
        base[i, 7] += 100
        blocks[i][-1] = base[i, 6:]
        octets[i][i] = 250 + i
        out[i] = rows[i].sum() + views[i].sum()

    return base, rows, blocks, octets, out


@like_python
def test_lists_of_functions_and_constants(gpu):
    results = []
    for k in (2, 3):
        functions = [math.sqrt, lambda x: x * k, abs, lambda x: -x]
        colours, out = [Colour.RED, Colour.BLUE, None, Colour.RED], [0] * 4

        def body(i):
            out[i] = functions[i](i + 4) + (colours[i].value if colours[i] else 0)

        gpu.parallel_for(4, body)
        results.append(out)
    return results


def test_random_values_survive_a_move(gpu):
    choices = [0, -7, 2**53 + 1, -(2**63), 2**64 - 1, 0.1, -0.0, math.inf, 1e300, True, None, np.uint8(200)]
    choices += [np.float64(2.0), np.int64(2**62 + 1), np.uint64(2**63 + 1), np.bool_(True), 1j, "ab", (1, 2.5), [3]]

    def move(gpu, source, target):
        def body(i):
            target[i] = source[-1 - i]

        gpu.parallel_for(len(source), body)
        return target

    for seed in range(12):
        rng = random.Random(seed)
        few = choices if seed == 0 else rng.sample(choices, 3) if seed < 6 else rng.sample(choices, 2)
        source, target = rng.choices(few, k=70), rng.choices(few, k=75)
        compare(gpu, lambda gpu: move(gpu, source, list(target)))


def test_nothing_is_kept_alive(gpu):
    class Item:
        value = 1

    items, out, octets = [Item(), Item()], [0, 0], bytearray(2)

    def run(items):
        def body(i):
            out[i] = items[i].value + octets[i]

        gpu.parallel_for(2, body)

    gc.disable()
    try:
        for _ in range(2):
            run(items)
            octets.append(0)  # refused for as long as a view of it lives
        watched = weakref.ref(items.pop())
        assert watched() is None
    finally:
        gc.enable()
