"""Evaluates many expressions in one loop body, and compares each with plain Python, in type and in value."""

import bisect
import cmath
import collections
import contextlib
import dataclasses
import enum
import functools
import heapq
import io
import itertools
import math
import operator
import textwrap
import warnings

import numpy as np

from oracle import Plain, assert_same

ITERATIONS = 7
_rng = np.random.default_rng(1)
Pair = collections.namedtuple("Pair", "first second")


class Colour(enum.Enum):
    RED = 0
    GREEN = 1
    BLUE = 2


class Level(enum.IntEnum):
    LOW = 1
    HIGH = 5


@dataclasses.dataclass(order=True)
class Point:
    x: float
    y: float = 0.0


class Mirrored(Point):
    def __init__(self, x):
        super().__init__(x, -x)


def after(thing, change):
    change(thing)
    return thing


SCOPE = {
    **{
        module.__name__: module
        for module in (bisect, cmath, collections, dataclasses, functools, heapq, itertools, math, operator)
    },
    **{thing.__name__: thing for thing in (Pair, Colour, Level, Point, Mirrored, after)},
    "np": np,
    "INTS": np.array([5, -3, 12, 1, -20, 7, 2]),
    "REALS": np.array([0.75, -0.5, 0.125, 0.3, -0.9, 0.6, 0.01]),
    "ROWS": _rng.integers(-40, 40, (ITERATIONS, 19)) / 8,
    "VECTORS": _rng.integers(1, 40, (ITERATIONS, 3)) / 8,
    "MATRICES": _rng.integers(-8, 8, (ITERATIONS, 3, 3)) / 4 + 8 * np.eye(3),
    "COUNTS": _rng.integers(0, 9, (ITERATIONS, 11)).astype(np.int16),
    "TEXT": "  The quick brown fox, 42 Ünïcode ab abab\tend ",
}
# What an expression may name. Each is made afresh for it.
NAMES = {
    "n": "int(INTS[i])",
    "k": "i % 3",
    "x": "float(REALS[i])",
    "z": "complex(REALS[i], INTS[i] / 4)",
    "single": "np.float32(REALS[i])",
    "octet": "np.uint8(i * 40)",
    "row": "ROWS[i]",
    "vector": "VECTORS[i]",
    "matrix": "MATRICES[i]",
    "counts": "COUNTS[i]",
    "few": "[int(INTS[i]), 3, i]",
    "many": "[(j * 7 + i) % 10 for j in range(i + 3)]",
    "text": "TEXT[i * 5 : i * 7 + 9]",
    "octets": "b'a bc, def GH 123 ab abab xyz'[i : i * 3 + 5]",
}
_REPRS = {**SCOPE, **vars(np), "nanj": complex(0, math.nan), "infj": complex(0, math.inf)}


def body_of(expressions, **names):
    lines = ["def body(i):"]
    for expression in expressions:
        used = compile(f"lambda: ({expression})", "<expression>", "eval")
        lines += [f"    {name} = {value}" for name, value in NAMES.items() if name in _names_in(used)]
        lines.append(f"    print([({expression})], end='\\0')")
    scope = SCOPE | names
    exec("\n".join(lines), scope)
    return scope["body"]


def _names_in(code):
    return set(code.co_names).union(*(_names_in(each) for each in code.co_consts if hasattr(each, "co_names")))


def _printed(gpu, body):
    with contextlib.redirect_stdout(io.StringIO()) as text, np.printoptions(floatmode="unique"):
        gpu.parallel_for(ITERATIONS, body)
    return text.getvalue().split("\0")[:-1]


def split(text):
    """Expressions are separated by semicolons and line ends."""
    return [each.strip() for line in textwrap.dedent(text).splitlines() for each in line.split(";") if each.strip()]


def check(gpu, text, ulp=0, **names):
    expressions = split(text)
    body = body_of(expressions, **names)
    with warnings.catch_warnings(action="ignore", category=RuntimeWarning):
        wanted = _printed(Plain(), body)
    for position, (got, expected) in enumerate(zip(_printed(gpu, body), wanted, strict=True)):
        iteration, at = divmod(position, len(expressions))
        where = f"{expressions[at]} with i={iteration}"
        if got != expected:
            assert ulp, f"{where}: {got} is not {expected}"
            assert_same(eval(got, _REPRS), eval(expected, _REPRS), ulp, where)
