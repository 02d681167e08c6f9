"""Functions of complex numbers: NumPy's ufuncs, and `cmath` on top of them."""

import cmath
import math
from functools import partial
from typing import Any

import numpy as np

from ...frontend.rules import implements
from ..primitives import fail_like, rarely
from .arithmetic import strong, weak
from .complexes import joined
from .maths import is_close
from .ufuncs import define


def _times(a: Any, b: Any) -> Any:
    """A product in which zero beats infinity and NaN, as it does on the axes of the complex plane."""
    return a * np.copysign(1, b) if a == 0 and not np.isfinite(b) else a * b


def _turned(z: Any) -> Any:
    """Times i."""
    return joined(-z.imag, z.real)


def _turned_back(z: Any) -> Any:
    return joined(z.imag, -z.real)


def _sqrt(z: Any) -> Any:
    x, y, limits = abs(z.real), abs(z.imag), np.finfo(z.dtype)
    if rarely(y == math.inf):
        return joined(y, z.imag)
    # Scaled by an even power of two, so that the sum neither overflows nor loses digits.
    size = max(x, y)
    scale = type(x)(0.25 if size > limits.max / 8 else 2.0**30 if size < 4 * limits.tiny else 1)
    larger = np.sqrt((x * scale * scale + np.hypot(x * scale * scale, y * scale * scale)) / 2) / scale
    smaller = larger if larger == 0 else y / (2 * larger)
    if z.real < 0:
        return joined(smaller, np.copysign(larger, z.imag))
    return joined(larger, np.copysign(smaller, z.imag))


def _times_exp(factor: Any, x: Any) -> Any:
    """`factor * exp(x)`, which may be finite although `exp(x)` is not."""
    if rarely(x > np.log(np.finfo(x.dtype).max)):
        return _times(_times(factor, np.exp(x / 2)), np.exp(x / 2))
    return _times(factor, np.exp(x))


def _exp(z: Any) -> Any:
    if rarely(np.isinf(z.real) & ~np.isfinite(z.imag)):
        return joined(z.real, z.imag * 0) if z.real > 0 else type(z)(0)
    return joined(_times_exp(np.cos(z.imag), z.real), _times_exp(np.sin(z.imag), z.real))


def _log(z: Any) -> Any:
    high, low = np.maximum(abs(z.real), abs(z.imag)), np.minimum(abs(z.real), abs(z.imag))
    size = abs(z)
    if 0.71 <= size <= 1.73:
        real = np.log1p((high - 1) * (high + 1) + low * low) / 2
    elif rarely((size == math.inf) | (size < np.finfo(z.dtype).tiny)):
        shift = -1 if size > 1 else 60
        real = np.log(np.hypot(z.real * 2.0**shift, z.imag * 2.0**shift)) - shift * math.log(2)
    else:
        real = np.log(size)
    return joined(real, np.atan2(z.imag, z.real))


def _log_in_base(base: int, z: Any) -> Any:
    natural = np.log(z)
    return joined(natural.real / math.log(base), natural.imag / math.log(base))


def _hyperbolic(z: Any, even: bool) -> Any:
    """cosh, or sinh."""
    x, cos, sin = z.real, np.cos(z.imag), np.sin(z.imag)
    if rarely(abs(x) > 40):
        sign = np.copysign(1, x)
        cos, sin = (cos, sin * sign) if even else (cos * sign, sin)
        return joined(_times_exp(cos / 2, abs(x)), _times_exp(sin / 2, abs(x)))
    first, second = (np.cosh(x), np.sinh(x)) if even else (np.sinh(x), np.cosh(x))
    return joined(_times(first, cos), _times(sin, second))


def _tanh(z: Any) -> Any:
    x, y = z.real, z.imag
    if rarely(abs(x) > 40):
        return joined(np.copysign(1, x), _times(np.exp(-2 * abs(x)), 4 * np.sin(y) * np.cos(y)))
    sinh, cos = np.sinh(x), np.cos(y)
    size = sinh * sinh + cos * cos
    return joined(sinh * np.cosh(x) / size, np.sin(y) * cos / size)


# The inverse functions follow W. Kahan, "Branch Cuts for Complex Elementary Functions".


def _is_huge(z: Any) -> Any:
    return rarely(np.maximum(abs(z.real), abs(z.imag)) > np.sqrt(np.finfo(z.dtype).max) / 4)


def _log_of_twice(z: Any) -> Any:
    return np.log(z).real + math.log(2)


def _acos(z: Any) -> Any:
    if _is_huge(z):
        return joined(np.atan2(abs(z.imag), z.real), -np.copysign(_log_of_twice(z), z.imag))
    below, above = np.sqrt(joined(1 - z.real, -z.imag)), np.sqrt(joined(1 + z.real, z.imag))
    return joined(2 * np.atan2(below.real, above.real), np.asinh(above.real * below.imag - above.imag * below.real))


def _acosh(z: Any) -> Any:
    angle = np.acos(z)
    return joined(abs(angle.imag), np.copysign(angle.real, z.imag))


def _asin(z: Any) -> Any:
    if _is_huge(z):
        return joined(np.atan2(z.real, abs(z.imag)), np.copysign(_log_of_twice(z), z.imag))
    below, above = np.sqrt(joined(1 - z.real, -z.imag)), np.sqrt(joined(1 + z.real, z.imag))
    real = np.atan2(z.real, below.real * above.real - below.imag * above.imag)
    return joined(real, np.asinh(below.real * above.imag - below.imag * above.real))


def _atanh(z: Any) -> Any:
    x, y = abs(z.real), z.imag
    if _is_huge(z):
        half = abs(joined(x / 2, y / 2))
        real, imag = type(x)(0) if half == math.inf else x / 4 / half / half, np.copysign(type(x)(math.pi / 2), y)
    elif rarely((x == 1) & (abs(y) < np.sqrt(np.finfo(z.dtype).tiny))):
        real, imag = (math.log(2) - np.log(abs(y))) / 2, y if y == 0 else np.copysign(type(x)(math.pi / 4), y)
    else:
        real, imag = np.log1p(4 * x / ((1 - x) * (1 - x) + y * y)) / 4, np.atan2(2 * y, (1 - x) * (1 + x) - y * y) / 2
    return joined(np.copysign(real, z.real), imag)


define(np.sqrt, c=_sqrt)
define(np.exp, c=_exp)
define(np.log, c=_log)
define(np.log2, c=partial(_log_in_base, 2))
define(np.log10, c=partial(_log_in_base, 10))
define(np.cosh, c=lambda z: _hyperbolic(z, True))
define(np.sinh, c=lambda z: _hyperbolic(z, False))
define(np.tanh, c=_tanh)
define(np.cos, c=lambda z: np.cosh(_turned(z)))
define(np.sin, c=lambda z: _turned_back(np.sinh(_turned(z))))
define(np.tan, c=lambda z: _turned_back(np.tanh(_turned(z))))
define(np.acos, c=_acos)
define(np.acosh, c=_acosh)
define(np.asin, c=_asin)
define(np.asinh, c=lambda z: _turned(np.asin(_turned_back(z))))
define(np.atanh, c=_atanh)
define(np.atan, c=lambda z: _turned_back(np.atanh(_turned(z))))


def _checked(function: Any, ufunc: np.ufunc, z: Any) -> Any:
    """`cmath` raises where a finite argument gives no finite result, or one without a NaN gives a NaN."""
    argument = strong(complex(z))
    result = ufunc(argument)
    if rarely(not np.isfinite(result)):
        is_periodic = function in (cmath.exp, cmath.cosh, cmath.sinh, cmath.tanh, cmath.cos, cmath.sin, cmath.tan)
        if np.isfinite(argument) or (is_periodic and np.isnan(result) and not np.isnan(argument)):
            fail_like(function, z)
    return weak(result)


_CIRCULAR = "cos", "sin", "tan", "cosh", "sinh", "tanh"
for _name in ("sqrt", "exp", "log10", *_CIRCULAR, *(f"a{each}" for each in _CIRCULAR)):
    implements(getattr(cmath, _name), pure=True)(partial(_checked, getattr(cmath, _name), getattr(np, _name)))


@implements(cmath.log, pure=True)
def _python_log(z: Any, base: Any = None) -> Any:
    natural = _checked(cmath.log, np.log, z)
    if base is not None and base == 1:
        fail_like(cmath.log, z, base)
    return natural if base is None else natural / cmath.log(base)


implements(cmath.isclose)(partial(is_close, complex))
implements(cmath.phase, pure=True)(lambda z: math.atan2(z.imag, z.real))
implements(cmath.polar, pure=True)(lambda z: (abs(complex(z)), cmath.phase(z)))
implements(cmath.rect, pure=True)(
    lambda r, phi: complex(float(r) * math.cos(phi), _times(strong(math.sin(phi)), strong(float(r))))
)
implements(cmath.isnan, pure=True)(lambda z: bool(np.isnan(complex(z))))
implements(cmath.isinf, pure=True)(lambda z: bool(np.isinf(complex(z))))
implements(cmath.isfinite, pure=True)(lambda z: bool(np.isfinite(complex(z))))
