"""Complex arithmetic, on NumPy's complex scalars. Python's complex goes through the same rows."""

from functools import partial
from typing import Any

import numpy as np

from ...frontend.compiler import Compiler
from ...frontend.numbers import Complex, Number
from ...frontend.rules import implements, intrinsic
from ..primitives import rarely, refuse
from .ufuncs import define, power_by_squaring


@intrinsic
def joined(c: Compiler, real: Number, imag: Number) -> Complex:
    """From two floats of one class."""
    return Complex(real, imag)


@implements(complex, pure=True)
def _complex(real: Any = 0.0, imag: Any = None) -> Any:
    if imag is not None:
        if isinstance(real, complex) or isinstance(imag, complex):
            refuse("make a complex number of complex parts", "Write real + imag * 1j.")
        return joined(float(real), float(imag))
    if isinstance(real, (int, float, complex, np.generic, np.ndarray)):
        return joined(float(real.real), float(real.imag))
    return real.__complex__() if hasattr(real, "__complex__") else joined(float(real), 0.0)


@implements(
    (complex, "conjugate"), (float, "conjugate"), (int, "conjugate"), (np.number, "conjugate"), (np.number, "conj")
)
def _conjugate(z: Any) -> Any:
    return joined(z.real, -z.imag) if isinstance(z, (complex, np.complexfloating)) else z.real


def _divide(a: Any, b: Any) -> Any:
    """Smith's method, which squares neither part of the divisor."""
    if rarely(b == 0):
        return joined(a.real / abs(b.real), a.imag / abs(b.real))
    if abs(b.real) >= abs(b.imag):
        ratio = b.imag / b.real
        size = b.real + b.imag * ratio
        return joined((a.real + a.imag * ratio) / size, (a.imag - a.real * ratio) / size)
    ratio = b.real / b.imag
    size = b.real * ratio + b.imag
    return joined((a.real * ratio + a.imag) / size, (a.imag * ratio - a.real) / size)


def _power(base: Any, exponent: Any) -> Any:
    x, y = exponent.real, exponent.imag
    if y == 0 and abs(x) <= 100 and x == np.trunc(x):
        whole = power_by_squaring(base, int(abs(x)))
        return 1 / whole if x < 0 else whole
    if rarely(base == 0):
        return type(base)(0 if x > 0 and y == 0 else complex(np.nan, np.nan))
    size, angle = abs(base), np.atan2(base.imag, base.real)
    length, phase = size**x, angle * x
    if y != 0:
        length, phase = length / np.exp(angle * y), phase + y * np.log(size)
    return joined(length * np.cos(phase), length * np.sin(phase))


def _in_order(before: Any, a: Any, b: Any) -> Any:
    """NumPy orders by the real part, and then by the imaginary part."""
    if a.real == b.real:
        return before(a.imag, b.imag)
    return (a.real < b.real) & (a == a) & (b == b)


define(np.true_divide, c=_divide)
define(np.power, c=_power)
define(np.float_power, c=_power)
define(np.add, c=lambda a, b: joined(a.real + b.real, a.imag + b.imag))
define(np.subtract, c=lambda a, b: joined(a.real - b.real, a.imag - b.imag))
define(np.multiply, c=lambda a, b: joined(a.real * b.real - a.imag * b.imag, a.real * b.imag + a.imag * b.real))
define(np.negative, c=lambda z: joined(-z.real, -z.imag))
define(np.conjugate, c=_conjugate)
define(np.absolute, c=lambda z: np.hypot(z.real, z.imag))
define(np.equal, c=lambda a, b: (a.real == b.real) & (a.imag == b.imag))
define(np.not_equal, c=lambda a, b: (a.real != b.real) | (a.imag != b.imag))
define(np.less, c=partial(_in_order, np.less))
define(np.less_equal, c=partial(_in_order, np.less_equal))
define(np.minimum, c=lambda a, b: a if a != a or a <= b else b)
define(np.maximum, c=lambda a, b: a if a != a or a >= b else b)
define(np.fmin, c=lambda a, b: a if b != b or a <= b else b)
define(np.fmax, c=lambda a, b: a if b != b or a >= b else b)
define(np.rint, c=lambda z: joined(np.rint(z.real), np.rint(z.imag)))
define(np.isinf, c=lambda z: np.isinf(z.real) | np.isinf(z.imag))
define(np.isfinite, c=lambda z: np.isfinite(z.real) & np.isfinite(z.imag))
