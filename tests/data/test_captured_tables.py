"""Captured strings, dicts and sets."""

import collections
import random
from types import SimpleNamespace

import numpy as np
import pytest

from parallelgpu import CompileError, GpuError

from oracle import compare, like_python


@like_python
def test_strings_vary_from_call_to_call(gpu):
    results = []
    for pattern, words in (
        ("an", ["banana", "", "an", "nab"]),
        ("b", ["b", "ab"]),
        ("é\U0001f600", ["xé\U0001f600", "\ud800"]),
    ):
        raw, out = [word.encode(errors="replace") for word in words], [None] * len(words)

        def body(i):
            word = words[i]
            out[i] = pattern in word, word == pattern, word[::-1], word[-1] if word else None, sum(raw[i]), pattern

        gpu.parallel_for(len(words), body)
        results.append(out)
    return results


@like_python
def test_a_string_that_must_be_known(gpu):
    point, out = SimpleNamespace(x=1, y=2.5), [0, 0]
    for at, name in enumerate("xy"):

        def body(i):
            out[at] = getattr(point, name)

        gpu.parallel_for(1, body)
    return out


def test_a_message_names_a_captured_string(gpu):
    names, prices = ["tea", "coffee"], {"tea": 2}
    with pytest.raises(KeyError, match="coffee"):
        gpu.parallel_for(2, lambda i: prices[names[i]])


@like_python
def test_lookups_across_types(gpu):
    table = {1: "int", 2.5: "float", (1, "a"): "tuple", "1": "str", b"1": "bytes", None: "none", 2**63: "big", -1: ""}
    keys = [1.0, True, np.uint8(1), 2.5, (1.0, "a"), (1, "b"), "1", b"1", None, 2.0**63, -1, 2**64 - 1, 7, "", -0.0]
    found = [None] * len(keys)

    @gpu.parallel_for(len(keys))
    def _(i):
        found[i] = table.get(keys[i], 0)

    return found


def test_random_lookups(gpu):
    def case(gpu, seed):
        rng = random.Random(seed)

        def word():
            return "".join(rng.choices("abé", k=rng.randrange(5)))

        size = (0, 1, 40, 3000)[seed]
        numbers = {rng.randrange(-500, 500) << 20: rng.random() for _ in range(size)}
        cells = frozenset((rng.randrange(30), rng.randrange(30)) for _ in range(size))
        counts, words = collections.Counter(word() for _ in range(size)), [word() for _ in range(900)]
        out = [None] * 900

        @gpu.parallel_for(900)
        def _(i):
            out[i] = numbers.get(i - 450 << 20), divmod(i, 30) in cells, counts[words[i]], len(cells)

        return out

    for seed in (2, 3, 1, 0):
        compare(gpu, lambda gpu: case(gpu, seed))


@like_python
def test_nested_tables_and_iteration(gpu):
    roads = {"a": {"b": 1.5, "c": 2}, "b": {}, "c": {"a": 4}}
    friends, towns = [{1, 2}, set(), {0, 2, 5}], list(roads)
    settings, out = {"scale": 2, "weights": np.arange(3.0), "unused": print}, [0] * 3

    @gpu.parallel_for(3)
    def _(i):
        for town, distance in roads[towns[i]].items():
            out[i] += distance * settings["scale"] + len(roads[town]) + sum(roads[town].values())
        out[i] += settings["weights"][i] + sum(k for k in friends[i] if k in friends[0]) + ("other" in settings)

    return out


def test_tables_cannot_change(gpu):
    counts, seen, lazy = {0: 0}, {0}, collections.defaultdict(int, {0: 1})

    def count(i):
        counts[i] += 1

    for body in (count, lambda i: seen.add(i)):
        with pytest.raises(CompileError, match="change a captured"):
            gpu.parallel_for(1, body)
    with pytest.raises(GpuError, match=r"\.get\("):
        gpu.parallel_for(2, lambda i: lazy[i])
    assert lazy == {0: 1}
