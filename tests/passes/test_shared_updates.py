"""A statement that updates an element from its own value is indivisible."""

import bisect
import types

import numpy as np
import pytest

from parallelgpu import atomic, ir
from parallelgpu.ir.verifier import MalformedKernel

from oracle import assert_same, like_python

COUNT = 20_000
KEYS = np.random.default_rng(1).integers(0, 7, COUNT).astype(np.int32)
EDGES, PLACES, FIBONACCI = np.array([10, 300, 7000]), {key: key % 3 for key in range(7)}, np.array([[1, 1], [1, 0]])


@pytest.mark.parametrize("dtype", ["i1", "u2", "i4", "u8", "f4", "f8", "c16", ">i4"])
@like_python
def test_every_width(gpu, dtype):
    sums, peaks, lows = np.zeros(7, dtype), np.zeros(7, "f8" if dtype == "c16" else dtype), np.full(7, 100, "i2")

    @gpu.parallel_for(COUNT)
    def _(i):
        key, value = KEYS[i], i * 37 % 101
        sums[key] += 3
        sums[KEYS[i]] = sums[KEYS[i]] - 1
        peaks[key] = max(peaks[key], value)
        if value < lows[key]:
            lows[key] = value

    return sums, peaks, lows


@like_python
def test_every_operator(gpu):
    bits, products, seen, changed = (
        np.zeros((3, 7), np.uint32),
        np.ones(7, np.int64),
        np.zeros(7, bool),
        np.zeros(1, bool),
    )
    bits[2] = 2**32 - 1
    mixed = np.zeros(7, np.int32)

    @gpu.parallel_for(COUNT)
    def _(i):
        key = KEYS[i]
        bits[0, key] ^= i
        bits[1, key] |= 1 << i % 29
        bits[2, key] &= 2**32 - 1 - (1 << i % 5)
        products[key] *= 2 * i + 1
        seen[key] ^= i % 3 == 0
        mixed[key] += np.int64(2)
        changed[0] = True

    return bits, products, seen, changed, mixed


@like_python
def test_paths_choose_the_array_and_the_index(gpu):
    even, odd, waves = np.zeros(7, np.int64), np.zeros(7, np.int64), np.zeros(7, complex)

    @gpu.parallel_for(COUNT)
    def _(i):
        key = KEYS[i] if i % 3 else 0
        (odd if i % 2 else even)[key] += i
        waves[key] += 1 + 2j

    return even, odd, waves


@like_python
def test_a_complex_product_takes_both_parts_at_once(gpu):
    turns = np.ones(7, complex)

    @gpu.parallel_for(COUNT)
    def _(i):
        turns[KEYS[i]] *= 1j

    return turns + 0.0  # the order decides the signs of zeros


@like_python
def test_two_updates_in_one_statement(gpu):
    balances = np.zeros(2 * COUNT, np.int64)
    others = 2 * np.arange(COUNT) + KEYS % 2

    @gpu.parallel_for(COUNT)
    def _(i):
        j, k = 2 * i, others[i]
        balances[j], balances[k] = balances[j] + 5, balances[k] - 1

    return balances


@like_python(raises=OverflowError)
def test_an_update_keeps_its_check(gpu):
    small = np.zeros(7, np.int8)

    @gpu.parallel_for(COUNT)
    def _(i):
        small[KEYS[i]] = int(small[KEYS[i]]) + 1

    return small


@like_python
def test_an_update_does_not_read_a_later_store(gpu):
    links, costs = np.arange(64), np.arange(64) * 3
    order = np.arange(64)[::-1].copy()

    @gpu.parallel_for(64)
    def _(i):
        j = order[i]
        cost = costs[links[j]]
        costs[j] = -1
        links[j] = cost

    return links, costs


def test_an_element_of_its_own_may_meet_an_atomic(gpu):
    counts = np.zeros(COUNT, np.int64)

    def body(i):
        counts[i] += 1
        atomic.add(counts, KEYS[i], 1)

    assert " store " not in gpu.explain(COUNT, body).ir
    gpu.parallel_for(COUNT, body)
    assert (counts == 1 + np.bincount(KEYS, minlength=COUNT)).all()


def make_data():
    rng = np.random.default_rng(2)
    return types.SimpleNamespace(
        **{name: np.zeros(14, np.int64) for name in "abcd"},
        waves=np.full(7, 1 + 2j),
        echoes=np.full(7, 2 + 1j),
        swapped=np.full(7, COUNT, ">i4"),
        records=np.full(7, COUNT, [("least", "i8"), ("double", "i8")]),
        pairs=np.ones((7, 2), np.int64),
        long=np.zeros((7, 20), np.int64),
        items=[None] * 7,
        order=rng.permutation(COUNT),
        rows=rng.integers(0, 99, (COUNT, 5)),
        wide=rng.integers(0, 99, (COUNT, 17)),
        reals=rng.random((COUNT, 3)),
        particles=np.array([(k / 9, 1, k % 4) for k in range(COUNT)], [("x", "f4"), ("v", "f4"), ("life", "i8")]),
    )


def run_both_ways(gpu, update):
    """Gives the explanation, since a lost update shows only by chance."""
    got, expected = make_data(), make_data()
    explanation = gpu.explain(COUNT, lambda i: update(got, i, KEYS[i]))
    gpu.parallel_for(COUNT, lambda i: update(got, i, KEYS[i]))
    for i in range(COUNT):
        update(expected, i, KEYS[i])
    assert_same(vars(got), vars(expected))
    return "one after another" in str(explanation.remarks), explanation.ir


def either_of_several_stores(d, i, j):
    if d.a[j] % 3 == 0:
        d.a[j] += 1
    elif d.a[j] % 3 == 1:
        d.a[j] += KEYS[1]
    else:
        d.a[j] += 7
    if KEYS[i] >= 0 and 2 < d.b[j] % 7 < 5:
        d.b[j] += 1
    else:
        d.b[j] += 3
    chosen = d.c if i % 2 else d.d
    if chosen[j] % 5 == 1:
        chosen[j] += 1
    else:
        chosen[j] += 3


def guards_that_leave_no_case_out(d, i, j):
    if d.a[j] % 2 == 0:
        d.a[j] += 1
    elif d.a[j] % 2 == 1:
        d.a[j] += 3
    if d.b[j] % 3 == 0 and KEYS[i] >= 0:
        d.b[j] += 1
    elif d.b[j] % 3:
        d.b[j] += 4


def guarded_beside_a_break(d, i, j):
    for k in range(5):
        if d.a[j] < 900:
            d.a[j] += 1
        if k == i % 5:
            break


def guards_at_a_distance(d, i, j):
    if i % 2 and d.a[j] < 20:
        d.a[j] += 1
    if i % 3 and d.b[j] >= 20:
        return
    if i % 3:
        d.b[j] += 1


def indices_computed_twice(d, i, j):
    d.a[bisect.bisect(EDGES, i)] = d.a[bisect.bisect(EDGES, i)] + 1
    if i > d.b[PLACES[j]]:
        d.b[PLACES[j]] = i


def beside_a_store_on_another_path(d, i, j):
    place = 7 + i if i < 7 else j
    if i < 7:
        d.a[place] = 5
        return
    d.a[place] += 1
    (d.b if i % 2 else d.b[::-1])[j] += 1


@pytest.mark.parametrize(
    "update",
    [
        either_of_several_stores,
        guards_that_leave_no_case_out,
        guarded_beside_a_break,
        guards_at_a_distance,
        indices_computed_twice,
        beside_a_store_on_another_path,
    ],
)
def test_updates_that_are_replayed(gpu, update):
    in_order, ir = run_both_ways(gpu, update)
    assert not in_order
    assert ir.count(" store ") == (update is beside_a_store_on_another_path)


def chosen_complex_sum(d, i, j):
    (d.waves if i % 2 else d.echoes)[j] += 1 + 1j


def chosen_complex_product(d, i, j):
    (d.waves if i % 2 else d.echoes)[j] *= 1j


def exchanged_parts(d, i, j):
    d.waves[j] = complex(-d.waves[j].imag, d.waves[j].real)


def guarded_bytes(d, i, j):
    if i * 7919 % COUNT < d.swapped[j]:
        d.swapped[j] = i * 7919 % COUNT


def guarded_record(d, i, j):
    if (value := i * 7919 % COUNT) < d.records[j]["least"]:
        d.records[j] = value, 2 * value


def mixed_row(d, i, j):
    d.pairs[j] = FIBONACCI @ d.pairs[j]


def copied_row(d, i, j):
    d.long[j] = [max(each, i % 99) for each in d.long[j]]


def tagged_item(d, i, j):
    d.items[j] = 1 if d.items[j] is None else d.items[j] + 1


def writing_helper(d, i, j):
    def count_some():
        if i % 2:
            d.a[7 + j % 5] += 1
        return 1

    d.a[j] += count_some()


def guards_that_each_read_again(d, i, j):
    if d.a[PLACES[j]] % 2 == 0:
        d.a[PLACES[j]] += 1
    elif d.a[PLACES[j]] % 2 == 1:
        d.a[PLACES[j]] += 3


def first_rule_that_fits(d, i, j):
    for parity in range(2):
        if d.a[j] % 2 == parity:
            d.a[j] += 1 + 2 * parity
            break


def rules_tried_until_done(d, i, j):
    parity, is_done = 0, False
    while not is_done and parity < 2:
        if d.a[j] % 2 == parity:
            d.a[j] += 1 + 2 * parity
            is_done = True
        parity += 1


def rules_tried_before_the_store(d, i, j):
    fits = False
    for parity in range(2):
        fits |= d.a[j] % 2 == parity
    if fits:
        d.a[j] += 3


def through_a_list(d, i, j):
    d.a[j] += ([d.a[j] % 2] * (i % 3 + 1))[-1] + 1


@pytest.mark.parametrize(
    "update",
    [
        *(chosen_complex_sum, chosen_complex_product, exchanged_parts, guarded_bytes, guarded_record),
        *(mixed_row, copied_row, tagged_item, writing_helper, through_a_list, guards_that_each_read_again),
        *(first_rule_that_fits, rules_tried_until_done, rules_tried_before_the_store),
    ],
)
def test_updates_that_take_turns(gpu, update):
    assert run_both_ways(gpu, update)[0]


def sorted_rows(d, i, _):
    row = d.rows[d.order[i]]
    row.sort()
    d.wide[d.order[i]] = sorted(d.wide[d.order[i]])
    for k in range(row[0] % 5):
        if row[k] < row[k + 1]:
            row[k], row[k + 1] = row[k + 1], row[k]


def bouncing(d, i, _):
    p = d.order[i]
    if d.reals[p, 0] < 0.1 or d.reals[p, 0] > 0.9:
        d.reals[p, 0] = 0.5
        d.rows[p, 0] = -d.rows[p, 0]
    else:
        d.reals[p, 0] *= 2


def ageing(d, i, _):
    particle = d.particles[d.order[i]]
    if particle["life"] <= 0:
        return
    particle["x"] += particle["v"]
    if particle["x"] > 9:
        particle["x"] = 0
    particle["life"] -= 1
    if i % 2:
        particle["life"] *= 2


@pytest.mark.parametrize("update", [sorted_rows, bouncing, ageing])
def test_elements_that_are_not_shared_stay_parallel(gpu, update):
    assert not run_both_ways(gpu, update)[0]


@pytest.mark.parametrize("type_", [ir.I8, ir.U16])
def test_a_narrow_atomic_is_well_formed_only_for_a_device_that_has_them(type_):
    build, counts = ir.Builder(), ir.Storage("counts")
    build.atomic("add", counts, ir.const(ir.I32, 0), ir.const(type_, 1))
    kernel = ir.Kernel("count", [ir.Value(ir.I32)], [], [counts], build.body)
    ir.verify(kernel, has_narrow_atomics=True)
    with pytest.raises(MalformedKernel):
        ir.verify(kernel)
