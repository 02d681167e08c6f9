"""A statement that updates an element from its own value is indivisible."""

import numpy as np
import pytest

from oracle import like_python

COUNT = 20_000
KEYS = np.random.default_rng(1).integers(0, 7, COUNT).astype(np.int32)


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


@pytest.mark.parametrize("way", ["chosen_complex", "writing_helper", "through_a_list"])
@like_python
def test_updates_that_cannot_be_redone(gpu, way):
    even, odd, counts = np.zeros(7, complex), np.zeros(7, complex), np.zeros(14, np.int64)

    def chosen_complex(i):
        (odd if i % 2 else even)[KEYS[i]] += 1 + 1j

    def count_odd(i):
        if i % 2:
            counts[7 + KEYS[i]] += 1
        return 1

    def writing_helper(i):
        counts[KEYS[i]] += count_odd(i)

    def through_a_list(i):
        counts[KEYS[i]] = ([counts[KEYS[i]]] * (i % 3 + 1))[-1] + 1

    gpu.parallel_for(COUNT, locals()[way])
    return even, odd, counts
