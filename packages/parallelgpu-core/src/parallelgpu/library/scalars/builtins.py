"""The builtins on scalars, and the constructors and attributes of the scalar classes."""

import operator
from functools import partial
from typing import Any

import numpy as np

from ...errors import unsupported
from ...frontend.compiler import Compiler
from ...frontend.numbers import MACHINE_TYPES, Complex, Number, canonical
from ...frontend.rules import implements, lowers
from ...frontend.values import Val
from ..enums import plain_value
from ..primitives import constant_only, fail_like, primitive, rarely, refuse, reinterpret
from ..special_methods import by_method
from . import ints
from .conversions import cast, construct, is_array_like, is_numeric, truncate
from .ufuncs import size_of


@lowers(int, pure=True, low_bits=True)
def _int(c: Compiler, value: Val, *base: Val) -> Val:
    if isinstance(value, Number):
        return c.fail_like(int, value, *base) if base else truncate(c, value)
    return _by_method_or_index(int, c, value, *base)


def _by_method_or_index(cls: type, c: Compiler, value: Val, *args: Val) -> Val:
    if not c.has_method(value, name := f"__{cls.__name__}__") and c.has_method(value, "__index__"):
        return c.apply(cls, c.apply(operator.index, value), *args)
    return by_method(cls, name, c, value, *args)


@lowers(operator.index, pure=True, low_bits=True)
def _index(c: Compiler, value: Val) -> Val:
    if not is_numeric(value):
        return by_method(operator.index, "__index__", c, value)
    if isinstance(value, Number) and issubclass(value.cls, int | np.integer):
        return ints.from_integer(c, value)
    c.fail_like(operator.index, value)


@lowers(float, pure=True)
def _float(c: Compiler, value: Val) -> Val:
    if issubclass(value.python_type, str | bytes):
        unsupported("read a float from text")
    return cast(c, value, float) if isinstance(value, Number) else _by_method_or_index(float, c, value)


def _numpy_scalar(cls: type, c: Compiler, value: Val) -> Val:
    if is_array_like(value):
        return c.apply(np.asarray, value, c.constant(cls))
    return construct(c, plain_value(c, value, value, "__int__"), cls)  # type: ignore[no-any-return]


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
    if "c" in (x.dtype.kind, np.dtype(dtype).kind) or not np.dtype(dtype).isnative:
        refuse("take a view between these two types")
    return reinterpret(x, np.dtype(np.dtype(dtype).str).type)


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
    if not isinstance(base, (int, float, complex, np.generic)) and hasattr(base, "__pow__"):
        return base.__pow__(exp, mod)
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


for _query in (np.dtype, np.finfo, np.iinfo, np.result_type, np.issubdtype, np.can_cast, issubclass):
    lowers(_query, pure=True)(partial(constant_only, _query))
