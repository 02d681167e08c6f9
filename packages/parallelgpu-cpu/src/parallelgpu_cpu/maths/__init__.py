"""Math functions made of the IR's simple operations, so that they run in every lane at once. All need FMA."""

from collections.abc import Callable

from . import circular, exponential
from .numbers import MathBuilder, Number

_EXPONENTIAL = ("exp", "exp2", "expm1", "log", "log2", "log10", "log1p", "cbrt", "erf", "erfc")
_HYPERBOLIC = ("sinh", "cosh", "tanh", "asinh", "acosh", "atanh")
_CIRCULAR = ("sin", "cos", "tan", "asin", "acos", "atan", "atan2", "hypot", "fmod")

FUNCTIONS: dict[str, Callable[..., Number]] = {
    "pow": exponential.power,
    **{name: getattr(exponential, name) for name in _EXPONENTIAL + _HYPERBOLIC},
    **{name: getattr(circular, name) for name in _CIRCULAR},
}

__all__ = ["FUNCTIONS", "MathBuilder", "Number"]
