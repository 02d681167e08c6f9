"""Each iteration applies one random function to an element that many share, so their order cannot matter."""

import random
import types

import numpy as np
from test_random_bodies import varied

from oracle import assert_same

COUNT = 2000
PLACES = ["a[j]", "a[keys[i]]", "a[codes[j]]", "chosen[j]", "items[j]", "rows[j][1]", "nodes[j].count", "table[j]['n']"]
TESTS = [
    *("{0} % 2", "{0} % 7 < 3", "2 < {0} % 9 < 6", "{0} > 500", "yes[i]", "not yes[i]", "is_round({0})"),
    *("({1} and {2})", "({1} or {2})", "(not {1})"),
]
STORES = [
    *("{0} += 1", "{0} -= 3", "{0} = {0} * 3 % 1009", "{0} = max({0} // 2, 5) + 7", "{0} ^= 21", "{0} = {0} + yes[i]"),
    *("{0} += 2 if {1} else 5", "{0} = digits({0}) + {0} % 701", "{0} += 1; seen[0] = True", "other[j] += 0; {0} += 4"),
]
HELPERS = """
def is_round(n):
    if n % 5 == 0:
        return True
    return n % 4 == 0

def digits(n):
    count = 0
    while n > 0:
        n, count = n // 10, count + 1
    return count
"""


def write_body(seed):
    """At most one statement on each path stores to the element."""
    choose = random.Random(seed).choice
    place = choose(PLACES)

    def test(depth):
        return choose(TESTS).format(place, test(depth - 1), test(depth - 1)) if depth else f"{place} % 3"

    def suite(depth):
        if depth == 0:
            return [choose(STORES).format(place, test(1))]
        first, second = ([f"    {line}" for line in suite(choose(range(depth)))] for _ in range(2))
        branch = [f"if {test(2)}:", *first]
        other = choose(["else:", f"elif {test(1)}:", f"elif not ({branch[0][3:-1]}):"])
        search = ["for k in range(3):", f"    if {place} % 3 == k:", f"        {suite(0)[0]}", "        break"]
        return choose([branch, search, [*branch, other, *second], [*branch, "    return", *suite(depth - 1)]])

    lines = ["j = keys[i]", "chosen = a if j % 2 else b", *suite(choose([1, 2, 2, 2]))]
    return "\n    ".join(["def body(i):", *lines])


def run(source, seed, loop):
    keys = np.random.default_rng(seed).integers(0, 3, COUNT)
    outputs = {
        "a": np.arange(3),
        "b": np.arange(3),
        "other": np.zeros(3, int),
        "seen": np.ones(1, bool),
        "items": [0, 1, 2],
        "rows": [[0, 1], [1, 2, 3], [2, 4]],
        "nodes": [types.SimpleNamespace(count=k) for k in range(3)],
        "table": np.zeros(3, [("x", "f4"), ("n", "i4")]),
    }
    names = outputs | {"keys": keys, "yes": np.ones(COUNT, int), "codes": {0: 2, 1: 0, 2: 1}}
    exec(HELPERS + source, names)
    loop(names["body"])
    return outputs


def test_random_updates(gpu, pytestconfig):
    start, stop = map(int, pytestconfig.getoption("--fuzz-seeds").split(":"))
    for seed in range(start, stop, 8):
        source = write_body(seed)
        with varied(gpu, seed) as device:
            got = run(source, seed, lambda body, device=device: device.parallel_for(COUNT, body))
        assert_same(got, run(source, seed, lambda body: list(map(body, range(COUNT)))), where=f"{source}\nseed {seed}")
