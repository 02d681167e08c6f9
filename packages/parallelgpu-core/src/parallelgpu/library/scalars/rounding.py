"""`round()`."""

import operator
from typing import Any

import numpy as np

from ...frontend.rules import implements
from ..primitives import is_constant, primitive
from .arithmetic import strong, weak


@implements(round, pure=True)
def _round(number: Any, ndigits: Any = None) -> Any:
    if not isinstance(number, (int, float, np.integer, np.floating)):
        return number.__round__() if ndigits is None else number.__round__(ndigits)
    if ndigits is None:
        return int(primitive("rint", number) if isinstance(number, (float, np.floating)) else number)
    digits = operator.index(ndigits)
    if isinstance(number, np.generic):
        return np.round(number, digits)
    return _round_int(int(number), digits) if isinstance(number, int) else _round_float(number, digits)


def _round_int(n: int, digits: int) -> int:
    if digits >= 0:
        return n
    unit = int(10**-digits)
    quotient, rest = divmod(n, unit)
    return (quotient + (rest > unit - rest or (rest == unit - rest and quotient % 2 == 1))) * unit


def power_of_ten(exponent: int) -> float:
    if is_constant(exponent):
        return 10.0**exponent
    result = 1.0
    for _ in range(exponent):
        result *= 10.0
    return result


def _round_float(x: float, digits: int) -> float:
    """Python rounds the exact decimal value, so the rounding error of the scaling decides a tie."""
    if abs(digits) > 22:
        raise OverflowError("round() in a parallel loop takes at most 22 digits")
    real, scale = strong(x), strong(power_of_ten(abs(digits)))
    scaled = real * scale if digits >= 0 else real / scale
    if not abs(scaled) < 2.0**53:
        return x
    error = primitive("fma", real, scale, -scaled) if digits >= 0 else primitive("fma", -scaled, scale, real)
    whole = np.rint(scaled)
    if abs(scaled - whole) == 0.5 and error != 0:
        whole = scaled + np.copysign(0.5, error)
    return weak(np.copysign(whole / scale if digits >= 0 else whole * scale, real))  # type: ignore[no-any-return]
