"""The builtins on scalars, and the constructors and attributes of the scalar classes."""

import operator
from functools import partial
from typing import Any

import numpy as np

from ..frontend.compiler import Compiler, unsupported
from ..frontend.numbers import MACHINE_TYPES, Complex, Number, canonical
from ..frontend.rules import implements, lowers, name_of
from ..frontend.values import Val
from . import ints
from .arithmetic import size_of, strong, weak
from .conversions import cast, construct, is_numeric, truncate
from .formulas import elementwise, is_array_like
from .operators import by_method
from .primitives import fail_like, is_constant, primitive, rarely, reinterpret


@lowers(int, pure=True, low_bits=True)
def _int(c: Compiler, value: Val, *base: Val) -> Val:
    if isinstance(value, Number):
        return c.fail_like(int, value, *base) if base else truncate(c, value)
    return by_method(int, "__int__", c, value, *base)


@lowers(operator.index, pure=True, low_bits=True)
def _index(c: Compiler, value: Val) -> Val:
    if isinstance(value, Number) and hasattr(value.cls, "__index__") and value.cls is not np.bool_:
        return ints.from_integer(c, value)
    return (
        by_method(operator.index, "__index__", c, value)
        if not is_numeric(value)
        else c.fail_like(operator.index, value)
    )


@lowers(float, pure=True)
def _float(c: Compiler, value: Val) -> Val:
    if issubclass(value.python_type, str | bytes):
        unsupported("read a float from text")
    return cast(c, value, float) if isinstance(value, Number) else by_method(float, "__float__", c, value)


def _numpy_scalar(cls: type, c: Compiler, value: Val) -> Val:
    if is_array_like(value):
        return c.apply(np.asarray, value, c.constant(cls))
    return construct(c, value, cls)  # type: ignore[no-any-return]


for _cls in {*MACHINE_TYPES, np.complex64, np.complex128, np.longlong, np.ulonglong, np.intc, np.uintc}:
    lowers(_cls, pure=True)(partial(_numpy_scalar, canonical(np.dtype(_cls))))


@lowers(*((cls, "real") for cls in (int, float, complex, np.generic)), is_property=True)
def _real(c: Compiler, value: Val) -> Val:
    return value.real if isinstance(value, Complex) else c.apply(int, value) if value.python_type is bool else value


@lowers(*((cls, "imag") for cls in (int, float, complex, np.generic)), is_property=True)
def _imag(c: Compiler, value: Val) -> Val:
    return value.imag if isinstance(value, Complex) else c.constant(value.python_type(0).imag)


def _of_class(name: str, c: Compiler, value: Val) -> Val:
    return c.constant(getattr(value.python_type(0), name))


for _name in ("dtype", "itemsize", "shape", "ndim", "size"):
    lowers((np.generic, _name), is_property=True)(partial(_of_class, _name))


@implements((np.generic, "item"))
def _item(x: Any) -> Any:
    if isinstance(x, np.inexact):
        return float(x) if isinstance(x, np.floating) else complex(x)
    return int(x) if isinstance(x, np.integer) else bool(x)


implements((np.generic, "__getitem__"))(lambda x, key: np.array(x)[key])


@implements((np.generic, "astype"))
def _as_type(x: Any, dtype: Any) -> Any:
    return np.dtype(dtype).type(x)


@implements((np.generic, "view"))
def _view(x: Any, dtype: Any) -> Any:
    if np.dtype(dtype).itemsize != x.itemsize:
        fail_like(np.generic.view, x, dtype)
    return reinterpret(x, np.dtype(dtype).type)


@implements((int, "bit_length"), pure=True)
def _bit_length(n: int) -> int:
    return 64 - int(np.uint8(primitive("clz", size_of(n))))


@implements(*((cls, "bit_count") for cls in (int, *MACHINE_TYPES) if hasattr(cls, "bit_count")))
def _bit_count(n: int) -> int:
    return int(np.uint8(primitive("popcount", size_of(n))))


@implements(*((cls, "is_integer") for cls in (float, np.float16, np.float32, np.float64)))
def _is_integer(x: Any) -> bool:
    return bool(x - primitive("trunc", x) == 0)


@implements(pow, pure=True)
def _pow(base: Any, exp: Any, mod: Any = None) -> Any:
    if mod is None:
        return base**exp
    if not (isinstance(base, int) and isinstance(exp, int) and isinstance(mod, int)) or mod == 0:
        fail_like(pow, base, exp, mod)
    if rarely(exp < 0):
        base, exp = _inverse(base, mod), -exp
    result, base = 1 % mod, base % mod
    while exp:
        if exp & 1:
            result = result * base % mod
        base, exp = base * base % mod, exp >> 1
    return result


def _inverse(n: int, modulus: int) -> int:
    size = abs(modulus)
    a, b, x, y = n % size, size, 1, 0
    while b:
        a, b, x, y = b, a % b, y, (x - a // b * y) % size
    if a != 1:
        fail_like(pow, n, -1, modulus)
    return x


@implements(round, pure=True)
def _round(number: Any, ndigits: Any = None) -> Any:
    if not isinstance(number, (int, float, np.integer, np.floating)):
        return number.__round__() if ndigits is None else number.__round__(ndigits)
    if ndigits is None:
        return int(primitive("rint", number) if isinstance(number, (float, np.floating)) else number)
    if isinstance(number, np.generic):
        return np.round(number, ndigits)
    return (
        _round_int(int(number), ndigits) if isinstance(number, int) else _round_float(number, operator.index(ndigits))
    )


def _round_int(n: int, digits: int) -> int:
    if digits >= 0:
        return n
    unit = int(10**-digits)
    quotient, rest = divmod(n, unit)
    return (quotient + (rest > unit - rest or (rest == unit - rest and quotient % 2 == 1))) * unit


def _power_of_ten(exponent: int) -> float:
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
    real, scale = strong(x), strong(_power_of_ten(abs(digits)))
    scaled = real * scale if digits >= 0 else real / scale
    if not abs(scaled) < 2.0**53:
        return x
    error = primitive("fma", real, scale, -scaled) if digits >= 0 else primitive("fma", -scaled, scale, real)
    whole = np.rint(scaled)
    if abs(scaled - whole) == 0.5 and error != 0:
        whole = scaled + np.copysign(0.5, error)
    return weak(np.copysign(whole / scale if digits >= 0 else whole * scale, real))  # type: ignore[no-any-return]


@implements(np.round, np.around, (np.generic, "round"), (np.ndarray, "round"))
def _numpy_round(a: Any, decimals: int = 0) -> Any:
    if isinstance(a, (np.ndarray, list, tuple)):
        return elementwise(partial(_numpy_round, decimals=decimals), a)
    x = np.positive(a)
    if isinstance(x, np.integer):
        return x if decimals >= 0 else type(x)(np.round(np.float64(x), decimals))
    scale = _power_of_ten(abs(decimals))
    return np.rint(x * scale) / scale if decimals >= 0 else np.rint(x / scale) * scale


def constant_only(function: Any, c: Compiler, *args: Val, **keywords: Val) -> Val:
    unsupported(f"call `{name_of(function)}` with arguments that vary")


for _query in (np.dtype, np.finfo, np.iinfo, np.result_type, np.issubdtype, np.can_cast, issubclass):
    lowers(_query, pure=True)(partial(constant_only, _query))
