"""Writes a random loop body, and random data for it, from a seed.

A body avoids the differences from plain Python that are allowed: it calls no transcendental function, and no
variable is a Python float on one path and a float32 on another.
"""

import builtins
import dataclasses
import enum
import math
import random
import re

import numpy as np

from guarded import guarded

# In a form, <kind> stands for any expression of that kind. A "real" is a double or an integer.
# In a compound statement, a line of "..." stands for a suite, and # for the counter of a loop.
# The updates of each shared array commute with each other, so their order cannot matter.
LEAVES = {
    "int": ["i", "i", "j", "a", "a", "b", "b", "n", "m", "<digit>", "<digit>"],
    "real": ["x", "x", "y", "scale", "0.5", "-1.25", "<int>"],
    "single": ["s", "s", "f32(0.3)", "singles[i]"],
    "bool": ["<int> < <int>", "<int> == <int>", "<int> >= <digit>", "<int> != <digit>"],
    "digit": ["0", "1", "1", "2", "3", "4", "7", "-1", "-3"],
    "big": ["127", "255", "256", "65535", "2147483647", "-2147483648", "4294967295", "2**40", "2**62", "-2**63"],
    "small": ["0", "1", "2", "3", "m", "j", "i % 5", "int(a) & 3", "min(n, 6)"],
    "complex": ["z", "waves[i]", "1j", "complex(i, <digit>)", "complex(0.5, int(a) % 8)"],
    "optional": ["o", "o", "None", "holes[i]", "a"],
    "hue": ["hue", "hue", "Hue.RED", "Hue.BLUE", "hues[i]"],
}
FORMS = {
    "core": {
        "int": [
            *["(<int> + <int>)", "(<int> - <int>)"] * 3,
            "(<int> * <int>)", "(<int> // <int>)", "(<int> % <int>)", "(<int> // 3)", "(<int> % 8)", "(<int> % n)",
            "min(<int>, <int>)", "max(<int>, <int>)", "abs(<int>)", "(-<int>)", "(<int> if <bool> else <int>)",
            "table[<int>]", "table[<int> % len(table)]", "table[min(max(<int>, 0), len(table) - 1)]",
            "int(grid[<int> % 3, <int>])", "len(table)", "out[i, j, <small>]",
        ],
        "bool": [
            "(<bool> and <bool>)", "(<bool> or <bool>)", "(not <bool>)", "(<int> <= <int> < <int>)", "inside(<int>, n)",
        ],
        "statement": [
            *["a = <int>", "b = <int>", "a += <int>", "b += <digit>"] * 2,
            "a, b = b, <int>", "out[i, j, <small>] = <int>", "mirror[-1 - i, j, 1] += <int>", "assert <bool> or i < n",
        ],
        "header": [
            *["if <bool>:"] * 4,
            *["for # in range(<small>):", "for # in range(<small>, <small> + 3):"] * 2,
            "for # in range(<small>, -2, -1):", "for # in range(<digit>, 6, m or 2):", "for # in table[:3]:",
            "for # in range(i - <small>, 5):", "for # in range(table[i % 3] % 3, table[i % 4] % 7):",
            "while <bool> and (fuel := fuel - 1) > 0:",
        ],
    },
    "bits": {
        "int": [
            "(<int> & <int>)", "(<int> | <int>)", "(<int> ^ <int>)", "(<int> >> <small>)", "(<int> << <small>)",
            "(<int> >> (<int> & 63))", "(~<int>)", "(<big>)", "(<int> * <big>)", "(<int> + <big>)", "wide",
            "((int(<int>) * 6364136223846793005 + int(<int>)) & 0xFFFFFFFFFFFFFFFF)",
            "((int(<int>) * 1664525 + (int(<int>) << 9)) & 0xFFFFFFFF)", "((int(<int>) * wide + 5) % 1000000007)",
            "int(<int>).bit_length()", "(<int> ** 2)", "divmod(<int>, <int>)[1]", "int(<bool>)",
        ],
    },
    "numpy": {
        "int": ["p[i]", "q[i]", "p[<int> % len(p)]", "P(<int>)", "int(<int>)", "(p[i] + <int>)", "(<bool> + <int>)"],
        "statement": ["narrow[i, j] = <int>"],
    },
    "floats": {
        "real": [
            "(<real> + <real>)", "(<real> - <real>)", "(<real> * <real>)", "(<real> / <real>)", "(<real> // <real>)",
            "(<real> % <real>)", "math.sqrt(abs(<real>))", "min(<real>, <real>)", "max(<real>, <real>)", "doubles[i]",
            "(<real> if <bool> else <real>)", "float(<single>)", "(-<real>)", "math.copysign(<real>, <real>)",
            "math.sqrt(<real>)", "(x * x)", "(i * 0.75)", "(float(<int> % 8) - 2.5)", "min(max(<real>, 0.0), 9.5)",
        ],
        "single": [
            "(<single> + <single>)", "(<single> * <single>)", "(<single> / <single>)", "(<single> - 0.1)",
            "f32(<real>)", "np.sqrt(<single>)", "max(<single>, <single>)", "np.floor(<single>)",
        ],
        "int": ["int(<real>)", "round(<real>)", "math.floor(<single>)"],
        "bool": ["(<real> < <real>)", "(<real> == <real>)", "(<single> >= <single>)", "math.isnan(<real>)"],
        "statement": ["x = <real>", "y = <real>", "x += <real>", "s = <single>", "s += <single>"] * 2,
    },
    "updates": {
        "statement": [
            "counts[<int> % len(counts)] += 1", "counts[j] -= int(<int>) & 3", "totals[<int> % 4] += int(<int>) % 9",
            "peaks[i % 3] = max(peaks[i % 3], float(<int>))", "flags[<int> % 5] |= 1 << i % 8",
            "if (low := int(<int>) % 1000) < lows[i % 2]: lows[i % 2] = low",
        ],
    },
    "contention": {
        "statement": [
            "k = <int> % 3\nif capped[k] < 20: capped[k] += 1", "lower(lows, <int> % 2, int(<int>) % 1000)",
            "k = <int> % 3\nold = orbits[k]\norbits[k] = old // 2 if old % 2 == 0 else 3 * old + 1",
            "blend[<int> % 4] += int(<int>) % 5", "k = <int> % 3\nledger[k][<int> % (k + 1)] += 1",
            "k = <int> % 4\ntotals[k] = [totals[k], 0][i // 999] + 1",
            "k, v = <int> % 3, int(<int>) % 99\nif firsts[k] is None or v < firsts[k]: firsts[k] = v",
            "k = <int> % 3\nif hops[k] % 2: hops[k] += 1\nelse: hops[k] += 3",
            "k = <int> % 3\nif i >= 0 and 2 < leaps[k] % 7 < 5: leaps[k] += 1\nelif leaps[k] < 99: leaps[k] += 3",
            "k = <int> % 3\nif <bool> and capped[k] < 20: capped[k] += 1",
            "k = <int> % 3\ncounts[position_of(k, (2, 0, 1))] = counts[position_of(k, (2, 0, 1))] + 1",
            "node = nodes[<int> % len(nodes)]\nnode.visits = node.visits + 2",
        ],
    },
    "paths": {
        "int": ["int((p if <bool> else q)[i])", "int(row[<small>])", "len(row)", "int(halves[i, j, <int>])"],
        "statement": [
            "row = out[i, j] if <bool> else spare[i, j]", "row = row[::-1]", "row = spare[i, j, <small>:]",
            "row[<small>] = <int>", "row[<small>] += <int>", "halves[i, j, <small>] = int(<int>) % 99",
            "(evens if <bool> else odds)[<int> % 3] += int(<int>) % 9", "snevs[<int> % 3] -= 1",
        ],
    },
    "complex": {
        "complex": [
            "(<complex> + <complex>)", "(<complex> - <complex>)", "(<complex> * 1j)", "(waves[i] * complex(i, 2))",
            "<complex>.conjugate()", "(-<complex>)", "(<complex> if <bool> else <complex>)",
        ],
        "int": ["int(<complex>.imag)"],
        "bool": ["(<complex> == <complex>)"],
        "statement": [
            "z = <complex>", "z += <complex>", "phases[<int> % 3] *= 1j", "ripples[<int> % 3] += complex(i, 1)",
            "(ripples if <bool> else echoes)[<int> % 3] += 1 + 2j", "(phases if <bool> else spins)[<int> % 3] *= 1j",
        ],
    },
    "optionals": {
        "optional": ["(None if <bool> else <int>)", "holes[<int>]", "position_of(<int>, table)", "prices.get(<int>)"],
        "int": ["(<int> if o is None else o)", "(<optional> or <int>)", "(o + 1)"],
        "bool": ["(<optional> is None)", "(<optional> == <int>)"],
        "statement": ["o = <optional>", "o = <optional>", "slots[i][j] = <optional>"],
    },
    "matches": {
        "hue": ["Hue(int(<int>) % 4)", "hues[<int>]", "(<hue> if <bool> else <hue>)"],
        "int": ["<hue>.value"],
        "bool": ["(<hue> is <hue>)", "(<hue> in (Hue.RED, Hue.GREEN))"],
        "statement": ["hue = <hue>"],
        "compound": [
            "match <int>:\n    case 0 | 3:\n        ...\n    case v if v > <digit>:\n        b = v",
            "match <hue>:\n    case Hue.RED:\n        a = <int>\n    case _:\n        ...",
            "match <int>, <small>:\n    case (1, v) | (v, 1):\n        a = v\n    case _, 2:\n        ...",
        ],
    },
    "functions": {
        "int": ["twice(lambda v: v + <int>, <int>)", "(lambda v, w=<int>: v - w)(<int>)", "next(above(<int>), 0)"],
        "header": ["for # in above(<int>):"],
        "compound": [
            "def inner():\n    nonlocal <variables>\n    ...\nif <bool>: inner()",
            "def inner(v):\n    nonlocal <variables>\n    if <bool>: return v\n    ...\n    return b\na = inner(<int>)",
        ],
    },
    "arrays": {
        "int": ["int(local[<int>])", "int(local.sum())", "len(local)", "int(np.argmax(local))", "int(local @ local)"],
        "statement": [
            "local[<int>] = <int>", "local[<small>] += <int>", "local = np.arange(<small> + 3)", "local = 1 - local",
            "local[1:] = local[:-1]", "local = np.array([int(<int>) % 99, i, 3])", "out[i, j, :2] = local[:2]",
        ],
    },
    "slices": {
        "int": [
            "int(sum(table[<digit>:<digit>]))", "int(max(table[<small>:n]))", "len(table[m:-1])", "min(n - 1, 2)",
            "int((grid[1, 1:] - grid[0, :-1])[<digit>])", "int((grid[1, :m] + grid[0, :<small>]).sum())",
            "max(m, <digit>)",
        ],
        "real": ["(scale * i / (n - <digit>))", "(sum(table[:m], 0.0) / m)", "math.sqrt(scale * <digit> + m)"],
        "statement": [
            "out[i, j, <digit>:] = spare[i, j, <digit>:]", "out[i, j, :m] += grid[0, :<small>]",
            "out[i, j, 1:-1] = spare[i, j, 2:] - spare[i, j, :-2]",
        ],
    },
    "lists": {
        "int": ["rows[i][<int>]", "len(rows[<int> % len(rows)])", "sum(rows[i])", "numbers[<int>]"],
        "real": ["mixed[i]", "mixed[<int> % len(mixed)]"],
        "bool": ["(<int> in rows[i])"],
        "statement": ["cells[i][j] = <real>", "cells[i][j] = <int>"],
        "header": ["for # in rows[i]:", "for #, _ in enumerate(reversed(rows[i])):"],
    },
    "objects": {
        "int": ["nodes[i].weight", "nodes[<int>].weight", "nodes[i].link.weight", "(Pair(<int>, 1) + Pair(2, b)).u"],
        "bool": ["(nodes[i].link is None)", "(nodes[i].link is nodes[0])"],
        "statement": [
            "nodes[<int> % len(nodes)].visits += 1", "boxes[i][j].u = <int>", "boxes[i][j].v = <real>",
            "own = boxes[i][j]\nown.u, own.v = own.v, own.u",
        ],
    },
    "tables": {
        "int": [
            "ord(words[i][<int>])", "len(words[<int>])", "prices[<int>]", "prices.get(<int>, <digit>)", "octets[<int>]",
            "int(records[<int>]['id'])", "words[i].count('a')",
        ],
        "real": ["float(records[i]['mass'])", "float(np.float16(a) * records[i][0])", "(waves[i] + <digit>).real"],
        "bool": ["(words[i] < words[<small>])", "(<int> in prices)", "((<int>, 1) in pairs)", "('ab' in words[i][1:])"],
    },
    "rows": {
        "int": [
            "int(grid[:, <int>].sum())", "int((grid[:, i] * 2 - out[i, j, :3]).max())", "int(np.argmin(grid[<small>]))",
            "len(grid[0, <int>:<int>])", "int(grid[:, i] @ grid[::-1, 0])",
        ],
        "statement": ["out[i, j, 3:6] = grid[:, <int>]", "out[i, j, :<small>] += 2", "sums[<int> % 2] += grid[:, i]"],
    },
    "locals": {
        "int": [
            "stack[<int>]", "len(stack)", "sum(stack)", "max(stack)", "sorted(stack)[0]", "(<int>, <int>, 5)[<small>]",
            "sum(v * 2 for v in range(<small>))", "[v + 1 for v in stack if v != 2][-1]",
        ],
        "statement": ["stack.append(int(<int>))", "a = stack.pop()", "stack[<int>] = int(<int>)"],
    },
}  # fmt: skip
INTEGER_TYPES = ["int8", "uint8", "int16", "uint16", "int32", "int32", "uint32", "int64", "int64", "uint64"]
# The variables that a feature brings: their names, their first values, and a statement that shows their last.
VARIABLES = {
    "core": ("a, b, fuel", "i, m, 6", "out[i, j, 6], out[i, j, 7] = a, b"),
    "floats": ("x, y, s", "1.5, 0, f32(2)", "reals[i, j, 0], reals[i, j, 1], reals[i, j, 2] = x, y, s"),
    "locals": ("stack", "[i, 2]", "out[i, j, 5] += len(stack)"),
    "paths": ("row", "spare[i, j]", "out[i, j, 4] += len(row)"),
    "complex": ("z", "2j", "spectrum[i, j] = z"),
    "optionals": ("o", "None", "out[i, j, 3] += o is None"),
    "matches": ("hue", "Hue.GREEN", "out[i, j, 2] += hue.value"),
    "arrays": ("local", "np.zeros(4, np.int64)", "out[i, j, 1] += local[-1]"),
}


@dataclasses.dataclass
class Pair:
    u: int
    v: int

    def __add__(self, other):
        return Pair(self.u + other.v, self.v - other.u)


class Hue(enum.Enum):
    RED, GREEN, BLUE = range(3)


class Node:
    def __init__(self, weight):
        self.weight, self.visits, self.link = weight, 0, None


def inside(position, length):
    return position >= 0 and position < length


def lower(array, index, value):
    if array[index] <= value:
        return
    array[index] = value


def position_of(value, items):
    for position, item in enumerate(items):
        if item == value:
            return position
    return None


def twice(function, value):
    return function(function(value))


def above(least):
    for value in (1, 4, 9):
        if value > least:
            yield value


HELPERS = {each.__name__: each for each in (Pair, Hue, inside, lower, position_of, twice, above)}


class Writer:
    def __init__(self, seed):
        self.random = random.Random(seed)
        self.features = ["core", *(name for name in FORMS if name != "core" and self.random.random() < 0.14)]
        self.forms = {}
        for feature in self.features:
            for kind, forms in FORMS[feature].items():
                self.forms.setdefault(kind, []).extend(forms)
        self.variables = [VARIABLES[name] for name in VARIABLES if name in ("floats", *self.features)]
        self.counters = []

    def fill(self, form, depth):
        return re.sub(r"<(\w+)>", lambda found: self.expression(found[1], depth), form)

    def expression(self, kind, depth):
        if kind == "variables":
            return ", ".join(names for names, _, _ in self.variables)
        if depth > 0 and kind in self.forms and self.random.random() < 0.65:
            return self.fill(self.random.choice(self.forms[kind]), depth - 1)
        leaf = self.fill(self.random.choice(LEAVES[kind] + self.counters * 3 * (kind == "int")), depth - 1)
        return leaf if leaf.isidentifier() else f"({leaf})"

    def suite(self, depth, in_loop=False):
        lines = [line for _ in range(self.random.randint(1, 3)) for line in self.statement(depth, in_loop)]
        if in_loop and self.random.random() < 0.3:
            lines.insert(0, f"if {self.expression('bool', 1)}: {self.random.choice(['break', 'continue', 'return'])}")
        return [f"    {line}" for line in lines]

    def statement(self, depth, in_loop):
        if depth == 0 or self.random.random() < 0.5:
            return self.fill(self.random.choice(self.forms["statement"]), 2).splitlines()
        if "compound" in self.forms and self.random.random() < 0.4:
            form = self.fill(self.random.choice(self.forms["compound"]), 1)
            suite = self.suite(depth - 1, in_loop and not form.startswith("def"))
            return re.sub(
                r"( *)    \.\.\.", lambda found: "\n".join(found[1] + line for line in suite), form
            ).splitlines()
        header, counter = self.fill(self.random.choice(self.forms["header"]), 1), f"k{depth}"
        outer = self.counters
        self.counters = [*outer, counter] if "#" in header else outer
        lines = [header.replace("#", counter), *self.suite(depth - 1, in_loop or not header.startswith("if"))]
        self.counters = outer
        return lines + (["else:", *self.suite(depth - 1, in_loop)] if self.random.random() < 0.3 else [])

    def source(self):
        two_axes = self.random.random() < 0.25
        lines = ["def body(i, j):"] if two_axes else ["def body(i):", "    j = 0"]
        lines += ["    if not active[i, j]: return", *(f"    {names} = {first}" for names, first, _ in self.variables)]
        lines += self.suite(self.random.randint(1, 3))
        lines += [f"    {VARIABLES[name][2]}" for name in self.features if name in VARIABLES]
        return "\n".join(lines)


def make_data(seed, call, axes, names):
    """The space, and those globals of one call that are named.

    Types and layouts follow from the seed, and sizes and values from the call too. None depends on what else is named.
    """
    kinds, sizes = random.Random(seed), random.Random(f"{seed} {call}")
    count, width = sizes.randint(1, 139 if axes == 1 else 19), 1 if axes == 1 else sizes.randint(1, 19)
    first, second, third = (np.dtype(kinds.choice(INTEGER_TYPES)) for _ in range(3))

    def laid_out(array):
        order = kinds.choice(["plain", "plain", "reversed", "spaced", "fortran"])
        rearrange = {"plain": np.asarray, "reversed": np.flipud, "fortran": np.transpose}.get(order)
        if rearrange is None:
            return np.repeat(array, 2, 0)[::2]
        return rearrange(guarded(rearrange(array), at_end=(seed + call) % 3 > 0))

    def integers(dtype):
        extremes = rng.choice(np.array([np.iinfo(dtype).min, np.iinfo(dtype).max], dtype), count)
        usual = rng.integers(-9 * (dtype.kind == "i"), 20, count).astype(dtype)
        return laid_out(np.where(rng.random(count) < 0.1, extremes, usual))

    def floats(dtype):
        special = rng.choice([0.0, -0.0, math.inf, -math.inf, math.nan, 1e30, 3.0, 1e-42], count)
        return laid_out(np.where(rng.random(count) < 0.2, special, rng.normal(0, 5, count)).astype(dtype))

    def linked():
        nodes = [Node(weight) for weight in rng.integers(-5, 50, count).tolist()]
        for node in nodes:
            node.link = nodes[rng.integers(count)] if rng.random() < 0.8 else None
        return nodes

    makers = {
        "table": lambda: tuple(range(3, 9)) if kinds.random() < 0.1 else laid_out(rng.integers(-4, 30, count + call)),
        "grid": lambda: laid_out(rng.integers(0, 9, (3, count), np.int32)),
        "p": lambda: integers(first),
        "q": lambda: integers(second),
        "doubles": lambda: floats(np.float64),
        "singles": lambda: floats(np.float32),
        "out": lambda: laid_out(np.zeros((count, width, 8), np.int64)),
        "reals": lambda: np.zeros((count, width, 3)),
        "narrow": lambda: laid_out(np.zeros((count, width), third)),
        "counts": lambda: np.zeros(20, third),
        "totals": lambda: [0] * 4 if kinds.random() < 0.25 else np.zeros(4, np.float32),
        "peaks": lambda: np.zeros(3),
        "flags": lambda: np.zeros(5, np.uint8),
        "lows": lambda: np.full(2, 999, np.int16),
        "rows": lambda: [rng.integers(-3, 9, rng.integers(0, 5)).tolist() for _ in range(count)],
        "numbers": lambda: rng.integers(-99, 99, count).tolist(),
        "mixed": lambda: [value if value % 2 else value / 4 for value in rng.integers(-9, 9, count).tolist()],
        "cells": lambda: [[0] * width for _ in range(count)],
        "nodes": linked,
        "sums": lambda: np.zeros((2, 3), np.int64),
        "words": lambda: ["".join("abé€"[at] for at in rng.integers(0, 4, rng.integers(0, 6))) for _ in range(count)],
        "octets": lambda: rng.bytes(count),
        "prices": lambda: {key: key * 3 for key in rng.integers(-9, 40, 30).tolist()},
        "pairs": lambda: {(key, 1) for key in rng.integers(0, 9, 4).tolist()},
        "records": lambda: np.array([(k / 8, k) for k in range(count)], [("mass", "f2"), ("id", "i4")]),
        "waves": lambda: rng.integers(-9, 9, count) * (1 + 2j),
        "capped": lambda: np.zeros(3, third),
        "hops": lambda: np.zeros(3, np.int32),
        "leaps": lambda: [0, 1, 2] if kinds.random() < 0.5 else np.arange(3),
        "spins": lambda: np.full(3, 2 - 1j),
        "orbits": lambda: laid_out(np.array([27, 97, 871])),
        "blend": lambda: [0, 0.5, 1, 2.5],
        "ledger": lambda: [[0], [0, 0], [0, 0, 0]],
        "firsts": lambda: [None] * 3,
        "spare": lambda: np.ones((count, width, 8), np.int64),
        "evens": lambda: np.zeros(3, np.int64),
        "odds": lambda: np.zeros(3, kinds.choice(["int64", "int32", "float64"])),
        "spectrum": lambda: np.zeros((count, width), complex),
        "phases": lambda: np.full(3, 1 + 2j, kinds.choice(["complex64", "complex128"])),
        "ripples": lambda: np.zeros(3, complex),
        "echoes": lambda: np.zeros(3, complex),
        "holes": lambda: [value if value % 3 else None for value in rng.integers(-9, 9, count).tolist()],
        "slots": lambda: [[None] * width for _ in range(count)],
        "hues": lambda: [Hue(value) for value in rng.integers(0, 3, count).tolist()],
        "boxes": lambda: [[Pair(row, 1) for _ in range(width)] for row in range(count)],
    }
    data = {"__builtins__": builtins, "math": math, "np": np, "f32": np.float32, **HELPERS} | {
        "P": first.type,
        "active": np.ones((count, width), bool),
        "n": sizes.choice([count, count, count, 3, 1000]),
        "m": sizes.choice([1, 2, 3, 3, 5, 0, -2]),
        "wide": sizes.choice([7, 2**31, 2**33 + 1, -(2**50), 2**63 - 1]),
        "scale": sizes.choice([0.25, -3.0, 0.0]),
    }
    views = {"mirror": ("out", np.flipud), "snevs": ("evens", np.flipud), "halves": ("spare", lambda a: a.view("i4"))}
    for name in makers.keys() & {views.get(name, [name])[0] for name in ("out", *names)}:
        kinds, rng = random.Random(f"{seed} {name}"), np.random.default_rng([seed, call, *name.encode()])
        data[name] = makers[name]()
    return (count, width)[:axes], data | {
        name: view(data[base]) for name, (base, view) in views.items() if base in data
    }


def outputs(data):
    names = sorted(data.keys() - {"nodes", "active"})
    written = {name: data[name] for name in names if isinstance(data[name], np.ndarray | list)}
    return written | {"visits": [node.visits for node in data.get("nodes", ())]}
