"""Exponentials, logarithms, powers, and the functions that are made of them."""

import math
from collections.abc import Callable

from parallelgpu.ir import F32, F64, I32, Op

from .coefficients import ATANH, ERF, ERFC, EXP, EXPM1, FINE_ATANH, FINE_ERFC, LOG, SINH, TANH
from .numbers import Number, clamp, fma, otherwise, polynomial, two_product, two_sum, unless, where

# Each is the nearest double and what that leaves.
_LN2 = (0.6931471805599453, 2.3190468138462996e-17)
_LOG2_E = (1.4426950408889634, 2.0355273740931033e-17)
_LOG10_E = (0.4342944819032518, 1.098319650216765e-17)
_LOG10_2 = (0.3010299956639812, -2.8037281277851704e-18)
_TWO_THIRDS = (0.6666666666666666, 3.700743415417188e-17)

_SMALL_POWER_BITS = 5  # of a whole exponent that is quicker by multiplying


def _nearest_power(x: Number, log2_base: float, shift: int = 0) -> tuple[Number, Number, Callable[[Number], Number]]:
    """x within the useful range; the integer n nearest to x * log2_base; and what multiplies by 2**(n + shift)."""
    x = clamp(x, -(x.bias + x.fraction_bits + 2) / log2_base, (x.bias + 3) / log2_base)
    rounder = x.rounder + 2 * x.bias + shift
    coded = fma(x, log2_base, rounder)
    n = coded - rounder

    def scale(value: Number) -> Number:
        if x.build.exponents:
            return value.apply_to_exponent("scale", n + shift if shift else n)
        half = (coded.bits() >> 1) << x.fraction_bits  # in two halves, so that it may overflow or go subnormal
        return value * half.as_float() * ((coded.bits() << x.fraction_bits) - half).as_float()

    return x, n, scale


def _exp_near_zero(r: Number) -> Number:
    return fma(fma(polynomial(EXP, r), r, 1), r, 1)


def exp(x: Number, shift: int = 0) -> Number:
    """exp(x) * 2**shift"""
    x, n, scale = _nearest_power(x, _LOG2_E[0], shift)
    high, low, _ = x.split(_LN2)
    return scale(_exp_near_zero(fma(n, -low, fma(n, -high, x))))


def exp2(x: Number) -> Number:
    x, n, scale = _nearest_power(x, 1)
    return scale(_exp_near_zero((x - n) * _LN2[0]))


def expm1(x: Number) -> Number:
    limited = clamp(x, -40, (x.bias + 1.25) * _LN2[0])
    coded = fma(limited, _LOG2_E[0], x.rounder + x.bias - 1)
    n, half_power = coded - (x.rounder + x.bias - 1), (coded.bits() << x.fraction_bits).as_float()
    high, low, _ = x.split(_LN2)
    head, tail = fma(n, -high, limited), n * -low
    r = head + tail
    half = fma(half_power, fma(r * r, polynomial(EXPM1, r), tail), fma(half_power, head, half_power - 0.5))
    return where(abs(x) < 2.0**-60, x, half + half)


def cosh(x: Number) -> Number:
    half = exp(abs(x), -1)
    return half + 0.25 / half


def sinh(x: Number) -> Number:
    a, z = abs(x), x * x
    half = exp(a, -1)
    return where(a < 1, fma(a * z, polynomial(SINH, z), a), half - 0.25 / half).with_sign_of(x)


def tanh(x: Number) -> Number:
    a, z = abs(x), x * x
    return where(a < 0.625, fma(a * z, polynomial(TANH, z), a), 1 - 2 / (exp(a + a) + 1)).with_sign_of(x)


def erf(x: Number) -> Number:
    a = abs(x)
    a = where(a > 6, 6, a)
    z = a * a
    far = fma(-exp(-z), polynomial(ERFC, 1 / (1 + a) - 0.375), 1)
    return where(a < 1, fma(a, polynomial(ERF, z), a), far).with_sign_of(x)


def erfc(x: Number) -> Number:
    a = where(abs(x) > 27.5, 27.5, abs(x))
    z, z_low = two_product(a, a)
    divisor, divisor_low = two_sum(where(a > 2, a, 2), where(a > 2, 2, a))
    inverse = 1 / divisor
    tail = polynomial(FINE_ERFC, (a - 2) * inverse)
    head = fma(tail, inverse, inverse)
    slip = fma(-inverse, divisor_low, fma(-inverse, divisor, 1)) - z_low  # of the inverse and the square together
    upper = exp(-z) * fma(head, slip, head)
    return where(x < 0, 2 - upper, upper)


def _decompose(x: Number) -> tuple[Number, Number]:
    """e and f such that a positive, finite x is 2**e * (1 + f), with 1 + f between sqrt(1/2) and sqrt(2)."""
    if x.build.exponents:
        e, m = x.apply_to_exponent("exponent"), x.apply_to_exponent("mantissa")
        return where(m > math.sqrt(2), e + 1, e), where(m > math.sqrt(2), m * 0.5, m) - 1
    subnormal, fraction_bits = x < 2.0 ** (1 - x.bias), x.fraction_bits
    lowest = x.like(math.sqrt(0.5)).bits()
    shifted = where(subnormal, x * 2.0**64, x).bits() + (x.like(1).bits() - lowest)
    exponent = ((shifted >> fraction_bits) | x.like(x.rounder).bits()).as_float()
    exponent -= where(subnormal, x.like(x.rounder + x.bias + 64), x.rounder + x.bias)
    return exponent, ((shifted & (1 << fraction_bits) - 1) + lowest).as_float() - 1


def _log_tail(f: Number) -> Number:
    """log(1 + f) - f"""
    if f.type is F32:
        return f * f * polynomial(LOG, f)
    s, half_square = f / (f + 2), 0.5 * f * f
    z = s * s
    return fma(s, fma(z, polynomial(ATANH, z), half_square), -half_square)


def _with_log_edges(x: Number, usual: Number) -> Number:
    return where(x > 0, where(x < math.inf, usual, x), where(x.equals(0), x.like(-math.inf), math.nan))


def _natural(e: Number, f: Number, tail: Number) -> Number:
    high, low, _ = e.split(_LN2)
    if e.type is F32:
        return fma(e, high, f + fma(e, low, tail))
    head = fma(e, high, f)  # its rounding is made up for, so that `math.log` nearly always has Python's last bit
    return head + ((fma(e, high, -head) + f) + fma(e, low, tail))


def _rebased(f: Number, factor: tuple[float, float]) -> Number:
    high, low, _ = f.split(factor)
    return fma(f, high, fma(f, low, _log_tail(f) * high))


def log(x: Number) -> Number:
    e, f = _decompose(x)
    return _with_log_edges(x, _natural(e, f, _log_tail(f)))


def log2(x: Number) -> Number:
    e, f = _decompose(x)
    return _with_log_edges(x, e + _rebased(f, _LOG2_E))


def log10(x: Number) -> Number:
    e, f = _decompose(x)
    high, low, _ = x.split(_LOG10_2)
    return _with_log_edges(x, fma(e, high, fma(e, low, _rebased(f, _LOG10_E))))


def log1p(x: Number) -> Number:
    u = x + 1
    e, f = _decompose(u)
    usual = _natural(e, f, _log_tail(f) + (x - (u - 1)) / u)
    return where(x.equals(0), x, _with_log_edges(u, usual))


def _unless_huge(x: Number, usual: Number, name: str) -> Number:
    """For a formula that squares x."""
    return unless(abs(x) > 2.0**60, usual, name, x)


def asinh(x: Number) -> Number:
    z = x * x
    return _unless_huge(x, log1p(abs(x) + z / ((z + 1).apply("sqrt") + 1)).with_sign_of(x), "asinh")


def acosh(x: Number) -> Number:
    t = x - 1
    return _unless_huge(x, where(x < 1, math.nan, log1p(t + fma(t, t, t + t).apply("sqrt"))), "acosh")


def atanh(x: Number) -> Number:
    a = abs(x)
    return where(a > 1, math.nan, 0.5 * log1p(fma(a + a, a / (1 - a), a + a))).with_sign_of(x)


def cbrt(x: Number) -> Number:
    """One step of Newton's method makes the root of a cube exact."""
    rough = exp(log(abs(x)) * (1 / 3))
    square, square_low = two_product(rough, rough)
    excess = fma(square_low, rough, fma(square, rough, -abs(x)))
    root = where(x.equals(0), 0, fma(excess / square, -1 / 3, rough)).with_sign_of(x)
    return unless((abs(x) > 2.0**100) | ((abs(x) < 2.0**-80) & x.differs(0)), root, "cbrt", x)


def _fine_log(x: Number) -> tuple[Number, Number]:
    """The logarithm of a double to about 64 bits, as a sum."""
    e, f = _decompose(x)
    divisor, divisor_low = two_sum(f.like(2), f)
    inverse = 1 / divisor
    s = f * inverse
    s_low = fma(-s, divisor_low, fma(-s, divisor, f)) * inverse
    z, z_low = two_product(s, s)
    cube, cube_low = two_product(z, s)
    third, third_low = two_product(cube, _TWO_THIRDS[0])
    third_low = fma(fma(z_low, s, cube_low), _TWO_THIRDS[0], fma(cube, _TWO_THIRDS[1], third_low))
    rest = fma(cube * z, polynomial(FINE_ATANH, z), fma(s_low + s_low, fma(z, z, z) + 1, third_low))
    series, series_low = two_sum(s + s, third)
    whole, whole_low = two_product(e, _LN2[0])
    high, low = two_sum(whole, series)
    return two_sum(high, low + fma(e, _LN2[1], whole_low) + series_low + rest)


def _positive_power(x: Number, y: Number) -> Number:
    """By default, errs by well under half an ulp before its last rounding, so a power that is a float is exact."""
    if x.build.fast_math:
        return exp(y * log(x))
    if x.type is F32:
        return exp(y.to(F64) * log(x.to(F64))).to(F32)
    high, low = _fine_log(x)
    product, product_low = two_product(y, _with_log_edges(x, high))
    product_low = where(abs(product) < 1000, fma(y, low, product_low), 0)
    product, n, scale = _nearest_power(product, _LOG2_E[0])
    head, tail = fma(n, -_LN2[0], product), fma(n, -_LN2[1], product_low)
    r = head + tail
    first, first_low = two_sum(x.like(1), head)
    return scale(first + fma(r * r, polynomial(EXPM1, r), first_low + tail))


def power(x: Number, y: Number) -> Number:
    match y.value:
        case Op(name="cast", args=(whole,)) if whole.type.kind in "iu" and x.type is F64:
            product = _small_power(x, y)
            is_small = (abs(y) < 1 << _SMALL_POWER_BITS) & (abs(product) < math.inf)
            return otherwise(~is_small, product, lambda: _any_power(x, y))
    return _any_power(x, y)


def _small_power(x: Number, y: Number) -> Number:
    """Squares and multiplies, and keeps what the roundings lose."""
    inverse, bits = 1 / x, abs(y).to(I32)
    base, base_low = where(y < 0, inverse, x), where(y < 0, fma(-inverse, x, 1) * inverse, 0)

    def factor(bit: int) -> tuple[Number, Number]:
        is_set = (bits & 1 << bit).differs(0)
        return where(is_set, base, 1), where(is_set, base_low, 0)

    def times(a: Number, a_low: Number, b: Number, b_low: Number) -> tuple[Number, Number]:
        high, low = two_product(a, b)
        return high, fma(a, b_low, fma(a_low, b, low))

    high, low = factor(_SMALL_POWER_BITS - 1)
    for bit in reversed(range(_SMALL_POWER_BITS - 1)):
        high, low = times(*times(high, low, high, low), *factor(bit))
    return where(abs(low) < abs(high), high + low, high)  # which keeps the sign of a zero


def _any_power(x: Number, y: Number) -> Number:
    size = where(y.equals(0) | x.equals(1) | (x.equals(-1) & y.equals(y)), 1, _positive_power(abs(x), y))
    whole, half = y.apply("trunc").equals(y), y * 0.5
    signed = where(whole & half.apply("trunc").differs(half), size.with_sign_of(x), size)
    return where((x < 0) & (x > -math.inf) & ~whole, math.nan, signed)
