"""Seeded random bodies that make, alias, nest and change local lists and arrays under divergent control flow."""

import random

import numpy as np
import pytest

from oracle import compare

NAMES = ("a", "b", "c")
NUMBERS = ("i", "t", "(i * t + 1) % 5", "2", "len({x})", "int({x}[-1]) % 4")
TESTS = ("i % 2", "i % 3 == 1", "t % 3 == 0", "len({x}) > 2", "{x}[0] > {y}[-1]")
ON_LISTS = (
    "{x} = {y}",
    "{x}, {y} = {y}, {x}",
    "{x} = [{n}, {m}]",
    "{x} = [{n}] * ({m} % 4 + 1)",
    "{x} = [v + {n} for v in {y}][:6]",
    "{x} = ({y} + {x})[-5:]",
    "{x} = {y} if {test} else {x}",
    "{x}[{n} % len({x})] = {m}",
    "{x}[0] += {n} / 2",
    "{x}.append({n})",
    "t += int({x}.pop()) if len({x}) > 1 else 0",
    "t = (t + int(sum({x}))) % 50",
    "t += {x} is {y}",
    "nest.append({x})",
    "{x} = nest[{n} % len(nest)]",
)
ON_ARRAYS = (
    "{x} = {y}",
    "{x}, {y} = {y}, {x}",
    "{x} = np.full(width, {n} * 1.0)",
    "{x} = ({y} + {x} * {n}) % 16",
    "{x} = {y}[::-1]",
    "{x} = {y}.copy()",
    "{x} = {y} if {test} else {x}",
    "{x}[{n} % len({x})] = {m}",
    "{x}[1:] = {y}[:-1]",
    "{x} += {y}",
    "{x}[:] = ({y} - {n}) % 8",
    "t = (t + int({x}.sum())) % 50",
    "nest.append({x})",
    "{x} = nest[{n} % len(nest)]",
)


def statements(rng, templates, depth):
    lines = []
    for _ in range(rng.randint(2, 5 - depth)):
        names = dict(zip("xy", rng.sample(NAMES, 2), strict=True))
        n, m, test = (f"({rng.choice(each).format(**names)})" for each in (NUMBERS, NUMBERS, TESTS))
        if depth < 2 and rng.random() < 0.35:
            lines.append(rng.choice((f"if {test}:", f"for _ in range({n} % 3):", "for _ in range(2):")))
            lines += ["    " + line for line in statements(rng, templates, depth + 1)]
        else:
            lines.append(rng.choice(templates).format(n=n, m=m, test=test, **names))
    return lines


def random_body(seed):
    rng = random.Random(seed)
    start = "[i], [1, 2], [3, 4, i]" if seed % 2 else "np.zeros(width), np.ones(width), np.arange(width) * 1.0 + i"
    templates = (ON_LISTS if seed % 2 else ON_ARRAYS)[: rng.choice((-2, None))]
    lines = [f"width = {rng.choice(('3', '18', 'i % 3 + 2'))}", f"a, b, c = {start}", "t, nest = 0, [a]"]
    lines += statements(rng, templates, 0) + statements(rng, templates, 0)
    lines += [f"out[i, {k}] = sum(v * (k + 1) for k, v in enumerate({name}))" for k, name in enumerate(NAMES)]
    return "\n    ".join(["def body(i):", *lines, "out[i, 3] = t"])


@pytest.mark.parametrize("seed", range(12))
def test_random_body(gpu, seed):
    def case(gpu):
        scope = {"np": np, "out": np.zeros((19, 4))}
        exec(source, scope)
        gpu.parallel_for(19, scope["body"])
        return scope["out"]

    print(source := random_body(seed))
    compare(gpu, case)
