"""Arithmetic at the edges of each type, against plain Python."""

import cmath
import itertools
import math
import operator
import warnings

import numpy as np
import pytest

from oracle import assert_same, compare, like_python

INTS = [0, 1, -1, 2, -7, 63, 64, 2**31, -(2**31) - 1, 2**53 + 1, 2**62 + 3, 2**63 - 1, -(2**63)]
FLOATS = [0.0, -0.0, 0.5, -1.5, 2.5, 3.0, -7.0, 2.0**53, 2.0**63, 1e308, 5e-324, math.inf, -math.inf, math.nan]
ARITHMETIC = "add sub mul truediv floordiv mod eq ne lt le gt ge"
BITWISE = "and_ or_ xor lshift rshift"


def functions(names):
    return [getattr(operator, name) for name in names.split()]


def answer(function, *args):
    """None where Python raises, or gives what a loop cannot hold."""
    if function in (operator.lshift, operator.pow) and type(args[1]) is int and args[1] > 200:
        return None
    try:
        with warnings.catch_warnings(action="ignore", category=RuntimeWarning):
            result = function(*args)
    except (ArithmeticError, ValueError, TypeError):
        return None
    return None if type(result) is int and not -(2**63) <= result < 2**63 else result


def check_table(gpu, table, *columns, ulp=0):
    """Runs each function on each combination of values that it has an answer for, in one kernel."""
    rows = list(itertools.product(*columns))
    expected = [[answer(function, *row) for row in rows] for function in table]
    wanted = np.array([[result is not None for result in results] for results in expected])
    operands, got = tuple(map(list, zip(*rows, strict=True))), tuple([None] * len(rows) for _ in table)
    table = tuple(table)

    @gpu.parallel_for(len(rows))
    def _(i):
        args = tuple(column[i] for column in operands)
        for at, (function, results) in enumerate(zip(table, got, strict=True)):
            if wanted[at, i]:
                results[i] = function(*args)

    for function, mine, python in zip(table, got, expected, strict=True):
        for row, *pair in zip(rows, mine, python, strict=True):
            assert_same(*pair, ulp, f"{function.__name__}{row}")


def test_python_ints(gpu):
    check_table(gpu, functions(ARITHMETIC), INTS, INTS)
    check_table(gpu, [*functions(BITWISE), min, max, math.gcd, lambda a, b: a ** (b % 5)], INTS, INTS)
    check_table(gpu, [abs, operator.neg, operator.invert, float, int.bit_length, int.bit_count, math.isqrt], INTS)


def test_python_floats(gpu):
    check_table(gpu, [*functions(ARITHMETIC), min, max, math.fmod, math.remainder], FLOATS, FLOATS)
    check_table(gpu, [int, round, math.floor, math.ceil, bool, lambda x: round(x, 1), math.sqrt, math.frexp], FLOATS)


def test_constant_powers_at_every_magnitude(gpu):
    table = [eval(f"lambda x: x ** {n}") for n in (3, 4, 5, 6.0, 15, 32, -1, -2, -7, -32)]
    bases = [sign * 1.37**n for n in range(-2300, 2250, 67) for sign in (1, -1)]
    check_table(gpu, [*table, lambda x: math.pow(x, 0.5), lambda x: math.pow(x, 9)], [*FLOATS, *bases], ulp=2)


@pytest.mark.parametrize("cls", [float, np.float64, np.float32])
def test_powers_that_take_a_square_root(gpu, cls):
    spelling = "math.pow(x, {})" if cls is float else "x ** {}"
    table = [eval("lambda x: " + spelling.format(n)) for n in (-1.5, -0.5, 0.25, 1.5, 2.5)]
    with np.errstate(over="ignore"):
        bases = list(map(cls, [*FLOATS, *(1.037**n for n in range(-20450, 19500, 97))]))
    check_table(gpu, table, bases, ulp=3)


def test_ints_with_floats(gpu):
    check_table(gpu, [*functions(ARITHMETIC), lambda n, x: math.ldexp(x, n)], INTS, FLOATS)


def edges(cls):
    if issubclass(cls, np.floating):
        with np.errstate(over="ignore"):
            return list(np.array(FLOATS).astype(cls))
    return [cls(n) for n in (0, 1, 2, 7, 9, np.iinfo(cls).max, np.iinfo(cls).min, max(np.iinfo(cls).min, -1))]


@pytest.mark.parametrize(
    ("left", "right"),
    [(np.int8, np.int8), (np.uint8, np.int8), (np.uint64, np.int64), (np.float32, np.int32), (np.float16, np.float16)],
)
def test_numpy_scalars(gpu, left, right):
    check_table(gpu, functions(f"{ARITHMETIC} lshift rshift xor"), edges(left), edges(right))


@pytest.mark.parametrize("cls", [np.uint8, np.float32])
def test_python_numbers_are_weak(gpu, cls):
    check_table(gpu, [*functions(ARITHMETIC), lambda x, n: x * (n / 8)], edges(cls), INTS)


def test_complex_functions_on_branch_cuts_and_at_extremes(gpu):
    parts = [0.0, -0.0, 0.5, 1.0, -1.0, -2.0, 1e-200, 30.0, -700.0, 1e200]
    values = [complex(*pair) for pair in itertools.product(parts, parts)]
    table = [getattr(cmath, name) for name in "sqrt exp log sin cosh tanh asin acos atan asinh acosh atanh".split()]
    check_table(gpu, table, values, ulp=4)


@like_python
def test_idioms_are_exact_although_their_middle_overflows(gpu):
    out, prime = np.zeros((20, 4), np.uint64), 2**61 - 1

    @gpu.parallel_for(20)
    def _(i):
        x = (i + 1) * 0x9E3779B97F4A7C15 & 0xFFFFFFFFFFFFFFFF
        x = ((x ^ x >> 30) * 0xBF58476D1CE4E5B9 + (x << 7)) & 0xFFFFFFFFFFFFFFFF
        a = x % prime
        out[i] = x, (a * a + i) % prime, pow(a, prime - 2, prime), pow(a, -1, prime)

    return out


@like_python
def test_a_type_may_depend_on_the_path(gpu):
    octets, out = np.array([200, 250, 3], np.uint8), [None] * 12

    @gpu.parallel_for(12)
    def _(i):
        x = (octets[i % 3], i, i / 2, True)[i % 4]
        out[i] = x + x

    return out


def test_an_int_that_does_not_fit_raises_at_its_line(gpu):
    out = np.zeros(70, np.int64)

    def body(i):
        large = 3**i
        out[i] = large // 3**20

    with pytest.raises(OverflowError, match=r"(?s)large = 3\*\*i.*iteration 40"):
        gpu.parallel_for(70, body)


@pytest.mark.parametrize(
    ("function", "kind"),
    [
        (lambda i: 1.0 % (i - 2), ZeroDivisionError),
        (lambda i: (i - 2) ** -1, ZeroDivisionError),
        (lambda i: 1j / (i - 2), ZeroDivisionError),
        (lambda i: 1 << 2 - i, ValueError),
        (lambda i: math.log(2 - i), ValueError),
        (lambda i: cmath.log(2 - i), ValueError),
        (lambda i: math.exp(i * 300), OverflowError),
        (lambda i: int(np.float64(i) / (i - 2)), OverflowError),
        (lambda i: np.uint8(1) + i * 100, OverflowError),
        (lambda i: (i / 2) & 1, TypeError),
    ],
)
def test_errors_of_arithmetic(gpu, function, kind):
    compare(gpu, lambda gpu: gpu.parallel_for(5, function), raises=kind)


@pytest.mark.parametrize("count", [1, 7, 33, 1001])
@pytest.mark.parametrize("cls", [np.float32, np.float64])
@like_python
def test_long_sums_and_products_keep_their_order_in_every_iteration(gpu, cls, count):
    x, step, out = np.random.default_rng(0).normal(1, 0.01, 200).astype(cls), cls(0.1), np.ones((4, count), cls)
    totals, steps, products, in_place = out

    def total(i):
        totals[i] = sum(x, cls(0))

    def stepped(i):
        t = cls(0)
        for _ in x:
            t -= step
        steps[i] = t

    def product(i):
        products[i] = math.prod(x, start=cls(1))

    def updated(i):
        for each in x:
            in_place[i] += each

    for body in (total, stepped, product, updated):
        gpu.parallel_for(count, body)
    return out
