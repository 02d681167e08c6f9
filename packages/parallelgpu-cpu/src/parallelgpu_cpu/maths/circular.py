"""Trigonometry, and other functions of lengths and turns."""

import math

from parallelgpu.ir import F32

from .coefficients import ASIN, ATAN, COS, SIN
from .numbers import Number, fma, polynomial, two_product, two_sum, unless, where

_HALF_PI = (1.5707963267948966, 6.123233995736766e-17, -1.4973849048591698e-33)


def _quadrant(x: Number) -> tuple[Number, tuple[Number, Number], tuple[Number, Number]]:
    """The nearest count of quarter turns, in the low bits; and the sine and cosine of the rest, each as a sum."""
    coded = fma(x, 2 / math.pi, x.rounder)
    n, (first, second, third) = coded - x.rounder, x.split(_HALF_PI)
    product, product_low = two_product(n, -second)
    r, r_low = two_sum(fma(n, -first, x), product)  # the first is exact, and a multiple of the other's last place
    r_low = fma(n, -third, r_low + product_low)
    z = r * r
    sine_tail = fma(r * z, polynomial(SIN, z), r_low)
    cosine_tail = fma(z, fma(z, polynomial(COS, z), -0.5), -r * r_low)
    return coded.bits(), (r, sine_tail), (x.like(1), cosine_tail)


def _is_huge(angle: Number) -> Number:
    return abs(angle) > (2.0**17 if angle.type is F32 else 2.0**40)


def _sine(x: Number, quarter_turns: int) -> Number:
    turns, sine, cosine = _quadrant(x)
    turns += quarter_turns
    size = where((turns & 1).equals(0), sine[0] + sine[1], cosine[0] + cosine[1])
    return (size.bits() ^ (turns & 2) << x.type.bits - 2).as_float()


def sin(x: Number) -> Number:
    return unless(_is_huge(x), where(x.equals(0), x, _sine(x, 0)), "sin", x)


def cos(x: Number) -> Number:
    return unless(_is_huge(x), _sine(x, 1), "cos", x)


def tan(x: Number) -> Number:
    turns, sine, cosine = _quadrant(x)
    even, pairs = (turns & 1).equals(0), list(zip(two_sum(*sine), two_sum(*cosine), strict=True))
    top, top_low = (where(even, s, -c) for s, c in pairs)
    bottom, bottom_low = (where(even, c, s) for s, c in pairs)
    inverse = 1 / bottom
    rough = top * inverse
    refined = fma(fma(-rough, bottom_low, fma(-rough, bottom, top) + top_low), inverse, rough)
    return unless(_is_huge(x), where(x.equals(0), x, refined), "tan", x)


def _turned(quarter_turns: Number, head: Number, tail: Number) -> Number:
    """quarter_turns * pi / 2 + head + tail"""
    high, low, _ = head.split(_HALF_PI)
    return fma(quarter_turns, high, head) + fma(quarter_turns, low, tail)


def atan2(y: Number, x: Number) -> Number:
    across, up = abs(x), abs(y)
    steep, behind = up > across, x.like(1).with_sign_of(x) < 0
    ratio = where(steep, across, up) / where(steep, up, across)
    ratio = where(up.equals(across), where(up.equals(0), up, 1), ratio)
    ratio = where(steep ^ behind, -ratio, ratio)
    z, turns = ratio * ratio, where(steep, 1, where(behind, x.like(2), 0))
    return _turned(turns, ratio, ratio * z * polynomial(ATAN, z)).with_sign_of(y)


def atan(x: Number) -> Number:
    return atan2(x, x.like(1))


def _arc(x: Number) -> tuple[Number, Number, Number]:
    """Whether |x| is under 1/2; and as a sum, asin(|x|) if so, or else acos(|x|)."""
    near = abs(x) < 0.5
    z = where(near, x * x, fma(abs(x), -0.5, 0.5))
    head = where(near, abs(x), z.apply("sqrt") * 2)
    return near, head, head * z * polynomial(ASIN, z)


def asin(x: Number) -> Number:
    near, head, tail = _arc(x)
    return where(near, head + tail, _turned(x.like(1), -head, -tail)).with_sign_of(x)


def acos(x: Number) -> Number:
    near, head, tail = _arc(x)
    sign = x.like(1).with_sign_of(where(near, -x, x))
    return _turned(where(near, 1, 1 - sign), sign * head, sign * tail)


def hypot(x: Number, y: Number) -> Number:
    squares = fma(x, x, y * y)
    underflows = (squares < 2.0 ** (32 - x.bias)) & (x.differs(0) | y.differs(0))
    return unless(underflows | ~(squares < math.inf), squares.apply("sqrt"), "hypot", x, y)


def fmod(x: Number, y: Number) -> Number:
    a, b = abs(x), abs(y)
    quotient = (a / b).apply("trunc")
    rest = fma(-quotient, b, a)
    rest = where(rest < 0, rest + b, rest)  # the division may have rounded up to an integer
    return unless(~((quotient < 2.0**x.fraction_bits) & (b < math.inf)), rest.with_sign_of(x), "fmod", x, y)
