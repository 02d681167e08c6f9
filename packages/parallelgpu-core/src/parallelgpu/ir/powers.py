"""A float to a constant power, by operations that are far quicker than `pow`."""

import math
from typing import TYPE_CHECKING

from .nodes import Value

if TYPE_CHECKING:
    from .builder import Builder

_HIGHEST_PLAIN, _HIGHEST = 4, 32  # beyond the first, plain products could be more than 4 ulp out
_BY_A_ROOT = -1.5, -0.5, 0.25, 0.5, 1.5, 2.5  # with three roundings at most


def fold_power(build: "Builder", base: Value, exponent: float) -> Value | None:
    op = build.op
    if exponent in _BY_A_ROOT:
        return _by_a_root(build, base, exponent)
    if exponent == -1:
        return op("div", 1, base)
    if not (1 <= abs(exponent) <= _HIGHEST and exponent % 1 == 0):
        return None
    if 0 < exponent <= _HIGHEST_PLAIN:
        return _product(build, base, int(exponent))
    high, low = in_two_parts(build, base, int(exponent))
    return op("select", op("lt", op("fabs", low), op("fabs", high)), op("add", high, low), high)  # not beside 0 or inf


def _by_a_root(build: "Builder", base: Value, exponent: float) -> Value:
    """Each step goes towards the result, so none overflows or underflows before it does."""
    op = build.op
    if exponent == 0.5:
        return op("select", op("eq", base, -math.inf), op("neg", base), op("fabs", op("sqrt", base)))
    if exponent in (0.25, -0.5):
        root = _by_a_root(build, base, 0.5)
        return op("sqrt", root) if exponent > 0 else op("div", 1, root)
    nearer = _by_a_root(build, base, exponent - math.copysign(1, exponent))
    return op("mul" if exponent > 0 else "div", nearer, op("fabs", base))


def _product(build: "Builder", base: Value, exponent: int) -> Value:
    halves = exponent - exponent // 2, exponent // 2
    return base if exponent == 1 else build.op("mul", *(_product(build, base, each) for each in halves))


def in_two_parts(build: "Builder", base: Value, exponent: int) -> tuple[Value, Value]:
    """A product, and what its roundings have lost."""
    op, unit = build.op, 1 if exponent > 0 else -1
    if exponent == 1:
        return base, op("sub", base, base)
    if exponent == -1:
        inverse = op("div", 1, base)
        return inverse, op("mul", op("fma", op("neg", inverse), base, 1), inverse)
    a, a_low = in_two_parts(build, base, exponent - unit if exponent % 2 else exponent // 2)
    b, b_low = in_two_parts(build, base, unit) if exponent % 2 else (a, a_low)
    high = op("mul", a, b)
    return high, op("fma", a, b_low, op("fma", a_low, b, op("fma", a, b, op("neg", high))))
