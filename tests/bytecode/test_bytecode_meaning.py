"""A function's tree, interpreted, must do what calling the function does."""

import copy
import itertools
import textwrap
import types

import pytest
from tree_interpreter import interpret
from tree_rules import check_rules

from parallelgpu.bytecode import parse

# Bodies of `def f(a, b)`. They are text, so that linters and formatters leave their oddities alone.
BODIES = {
    "operators": "return a + b, a - b, a * b, a ** 2, a << 1, a >> 1, a & b, a | b, a ^ b, -a, +a, ~a, a / b",
    "division": "return a // b, a % b",
    "augmented": "a += b; a *= 3; a **= 2; a <<= 2; a >>= 1; a &= 7; a |= b; a ^= 5; a //= 2; a %= 9; return a",
    "in_place_list": "x = y = [a]; x += [b]; x[0] /= 2; return y",
    "comparisons": "return a < b, a <= b, a == b, a != b, a > b, a >= b, a is b, a is not None",
    "membership": "return a in (1, 3), a not in [b]",
    "chains": "return 0 < a < b <= 3, (1 if 0 <= a < b else 2)",
    "truth": "return not a, not not a, a and b, a or b, a and b or 7, (a or b) and not b, not (a < b)",
    "none_tests": "x = a or None\nif x is None: return 1\nwhile x is not None: x = None\nreturn x",
    "swap": "a, b = b, a; c, a, b = a, b, a; return a, b, c",
    "swap_four": "c = 5; d = 6; a, b, c, d = d, c, b, a; return a, b, c, d",
    "chained_assignment": "x = y = a + b; x += 1; return x, y",
    "walrus_over_stack": "return a + (a := 10) + a, (b, (b := b + 1), b)",
    "walrus_in_branch": "return a + (b and (a := 10)) + a",
    "walrus_in_comprehension": "return a, [(a := a + k) for k in range(b)], a",
    "walrus_in_while": "n = 0\nwhile (a := a - 1) > 0 and (b or n < 1): n += a\nreturn n, a",
    "conditional_argument": "return max(a, b if a else -b, 1 if b > 1 else a if b else 0)",
    "conditional_callee": "return (min if a else max)(a, b)",
    "subscripts": "x = [0, 1, 2, 3]; x[a] += b; x[a:b] = [9]; del x[0]; return x[a:], x[::-1], x[:b], x[1:2], x[b]",
    "attributes": "o = Box(); o.x = a; o.x += b; o.y = 1; del o.y; return vars(o), a.bit_length(), b.real",
    "unpacking": "(x, y), z = (a, b), 3; p, *q, r = range(a + b); return x, y, z, p, q, r",
    "unpacking_wrong_count": "x, y = range(a); return x, y",
    "displays": "return [1, 2, 3], {a, b}, {1, 2, 3}, {a: b}, {'x': a, 'y': b}, {**{1: a}, 2: b}, [a, *range(b), 1]",
    "starred_tuple": "return (a, *range(b), (*[a], 1), *(b, b)), (*range(a), a if b else 9, 1)",
    "calls": "return show(a, k=b), show(*range(a), b, **{'x': a}, y=b), show(**{'z': 1}), show(*[a]), [a].count(b)",
    "formatting": "return f'{a}{b!r:>4}{a:{b + 1}d} {str(a)!a} {b!s}', f'{a}', '%s %r' % (a, b)",
    "unbound": "if a: x = 1\nif b: x\nreturn 1",
    "unbound_after_empty_loop": "for x in range(a): pass\nreturn x",
    "deleted": "x = 1\nif a: del x\nif b: del x\nreturn x",
    "globals": "global shared\nshared = a\nif b: del shared\nreturn shared",
    "closure": "def g(k, m=b, *, n=a + 1):\n    nonlocal a\n    a += k + m + n\ng(1); g(2, n=0)\nreturn a",
    "annotations": "def g(x: list[int], y: Box = 2) -> int:\n    'Text.'\n    return x + y + a\nreturn g(b)",
    "decorator": "@(lambda g: lambda: g() + b)\ndef h(): return a\nreturn h()",
    "comprehension": "return [x * y for x in range(a) if x != 1 for y in range(b)]",
    "other_comprehensions": "return {x: b for x in {k for k in (a, b)}}",
    "comprehension_keeps_outer": "x = 7; y = [x for x in range(a)]; return x, y, [a for a in range(a)], a",
    "comprehension_keeps_unbound": "if a: x = 1\ny = [x for x in range(b)]\nreturn y, x",
    "comprehension_rebinds": "x = [x + y for x, y in [(a, b)]]; y = [[x for x in range(x)] for x in x]; return x, y",
    "comprehension_cell": "x = 7; y = [(lambda: (lambda: x + b)())() for x in range(a)]; return y, (lambda: x)()",
    "comprehension_in_while_test": "while [k for k in range(a) if k > b]: a -= 1\nreturn a",
    "generator_calls": "return sum(x * b for x in range(a)), any(x > b for x in range(a)), all(x for x in (a, b))",
    "generator_to_tuple": "return tuple(x for x in range(a) if x != b)",
    "generator_in_while_test": "while any(k > b for k in range(a)): a -= 1\nreturn a",
    "yield from": "def g(n):\n    if n: yield from range(n)\n    yield from (b, n)\nreturn list(g(a))",
    "yield": "def g(n):\n    while n:\n        n -= 1\n        if n == b: return\n        yield n\nreturn list(g(a))",
    "loop_rebinds_its_iterable": "x = range(a)\nfor x in x: b += x\nreturn x, b",
    "loops_in_a_row": "x = range(a)\nfor x in range(b): break\nelse:\n    for y in x: b += y\nreturn b",
    "for_else": "for k in range(a):\n    if k == b: break\nelse: k = -1\nreturn k",
    "return_from_loops": "for x in range(a):\n    for y in range(b):\n        if x + y == 2: return x, y\nreturn None",
    "while_or": "while a > 1 or b > 1:\n    if a > b:\n        a -= 1\n        continue\n    b -= 1\nreturn a, b",
    "while_chain": "while 0 < a < 5 + b: a += 2\nelse: b = -b\nreturn a, b",
    "while_conditional": "while (a if b else a - 1) > 0: a -= 1\nreturn a",
    "while_copies_differ": "while a + {'x': -1, 'y': 0}['x'] > b or a == 3: a -= 1\nreturn a",
    "loops_share_a_start": "while True:\n    while a < 3: a += 1\n    a -= 2; b -= 1\n    if b < 0: break\nreturn a",
    "assert": "assert a and b, f'{a} {b if a else None}'\nassert a != 3\nreturn 1",
    "raise": "if a: raise ValueError(b) from None\nif b: raise KeyError\nreturn 0",
    "shared_raise": "if a == 1: m = 'x'\nelif b: m = 'y'\nelse: return 0\nraise ValueError(m)",
    "match_values": "match a:\n    case 0 | 1 if b: return 'low'\n    case 2: b = 9\n    case k: return k\nreturn b",
    "match_sequences": """
        match [a, b][:a] if b else a:
            case []: return 0
            case [x]: return x
            case [2, *rest]: return rest
            case (_, y): return -y
    """,
    "super": "return Child().value(a), Child().value_by_cell(b)",
    "many_names": "; ".join(f"v{k} = a + {k}.5" for k in range(300)) + "\nif b: v299 = v298\nreturn v299",
}

PRELUDE = """
class Box:
    def value(self, x): return x + 1
class Child(Box):
    def value(self, x): return super().value(x) * 2
    def value_by_cell(self, x): return super().value(x), (lambda: self)() is self
def show(*args, **keywords): return args, keywords
"""


def define(body):
    namespace = {}
    exec(f"{PRELUDE}def f(a, b):\n{textwrap.indent(textwrap.dedent(body), '    ')}", namespace)
    return namespace["f"]


def outcome(function, *args):
    try:
        return repr(function(*copy.deepcopy(args)))
    except NameError:
        return NameError
    except Exception as error:
        return type(error), str(error) if isinstance(error, AssertionError) else None


@pytest.mark.parametrize("name", BODIES)
def test_the_tree_does_what_the_function_does(name):
    function = define(BODIES[name])
    check_rules(parse(function.__code__).body)
    for a, b in itertools.product(range(4), repeat=2):
        assert outcome(interpret, function, a, b) == outcome(function, a, b), (a, b)


@pytest.mark.parametrize("method", ["value", "value_by_cell"])
def test_super_gets_its_arguments(method):
    child = define("return Child()")(0, 0)
    assert interpret(getattr(type(child), method), child, 3) == getattr(child, method)(3)


def test_a_rewritten_assert():
    def function(a, b):
        assert 0 < a < 3 or abs(b) == 2
        return a

    check_rules(parse(function.__code__).body)
    for a, b in itertools.product(range(4), repeat=2):
        assert outcome(interpret, function, a, b) == outcome(function, a, b)


def test_code_without_line_numbers():
    function = define(BODIES["while_or"])
    entries, rest = divmod(len(function.__code__.co_code) // 2, 8)
    no_locations = b"\xff" * entries + (bytes([0xF8 + rest - 1]) if rest else b"")
    stripped = types.FunctionType(function.__code__.replace(co_linetable=no_locations), {})
    assert interpret(stripped, 3, 2) == function(3, 2)
