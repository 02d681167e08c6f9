"""Complex arithmetic, on NumPy's complex scalars. Python's complex goes through the same rows."""

from typing import Any

import numpy as np

from ..frontend.compiler import Compiler
from ..frontend.numbers import Complex, Number
from ..frontend.rules import implements, intrinsic
from .ufuncs import define


@intrinsic
def joined(c: Compiler, real: Number, imag: Number) -> Complex:
    """From two floats of one class."""
    return Complex(real, imag)


@implements(complex, pure=True)
def _complex(real: Any = 0.0, imag: Any = None) -> Any:
    if imag is None:
        return joined(float(real.real), float(real.imag))
    return joined(float(real), float(imag))


@implements((complex, "conjugate"), (np.complexfloating, "conjugate"))
def _conjugate(z: Any) -> Any:
    return joined(z.real, -z.imag)


define(np.add, c=lambda a, b: joined(a.real + b.real, a.imag + b.imag))
define(np.subtract, c=lambda a, b: joined(a.real - b.real, a.imag - b.imag))
define(np.multiply, c=lambda a, b: joined(a.real * b.real - a.imag * b.imag, a.real * b.imag + a.imag * b.real))
define(np.negative, c=lambda z: joined(-z.real, -z.imag))
define(np.conjugate, c=_conjugate)
define(np.absolute, c=lambda z: np.hypot(z.real, z.imag))
define(np.equal, c=lambda a, b: (a.real == b.real) & (a.imag == b.imag))
define(np.not_equal, c=lambda a, b: (a.real != b.real) | (a.imag != b.imag))
define(np.isinf, c=lambda z: np.isinf(z.real) | np.isinf(z.imag))
define(np.isfinite, c=lambda z: np.isfinite(z.real) & np.isfinite(z.imag))
