"""NumPy's ufuncs on scalars. NumPy itself picks the types; a row says how each kind of type is computed."""

import math
from functools import cache, partial
from typing import Any

import numpy as np

from ... import ir
from ...errors import unsupported
from ...frontend.compiler import Compiler
from ...frontend.numbers import Number, canonical
from ...frontend.rules import RULES, intrinsic, lowers
from ...frontend.values import NONE, Static, Tuple, Val
from ..primitives import is_constant, primitive, rarely, reinterpret
from . import ints
from .conversions import cast, construct, is_numeric

# For each ufunc and kind of operand: the name of an IR operation, or a plain function of NumPy scalars.
LOOPS: dict[np.ufunc, dict[str, Any]] = {}
COMPARISONS: dict[np.ufunc, str] = {np.equal: "eq", np.not_equal: "ne", np.less: "lt", np.less_equal: "le"}
MIRRORED: dict[np.ufunc, np.ufunc] = {np.greater: np.less, np.greater_equal: np.less_equal}


def define(ufunc: np.ufunc, **by_kinds: Any) -> None:
    """`define(np.add, b="or", iuf="add")`; the kinds are NumPy's."""
    LOOPS.setdefault(ufunc, {}).update({kind: how for kinds, how in by_kinds.items() for kind in kinds})
    lowers(ufunc, pure=True, low_bits=True)(partial(call_ufunc, ufunc))


@cache
def loop_types(ufunc: np.ufunc, classes: tuple[type, ...]) -> list[type] | None:
    """The classes of the operands and the results, or None if NumPy has no such loop."""
    given = tuple(cls if cls in (int, float, complex) else np.dtype(cls) for cls in classes)
    try:
        return [canonical(dtype) for dtype in ufunc.resolve_dtypes(given + (None,) * ufunc.nout)]
    except TypeError:
        return None


def call_ufunc(ufunc: np.ufunc, c: Compiler, *args: Val, out: Val = NONE) -> Val:
    if len(args) == ufunc.nin + 1:
        args, out = args[:-1], args[-1]
    if len(args) != ufunc.nin:
        c.fail_like(ufunc, *args)
    if out is not NONE or not all(map(is_numeric, args)):
        return c.call(Static(RULES[np.ndarray, "__array_ufunc__"]), NONE, Static(ufunc), NONE, *args, out=out)
    if ufunc in MIRRORED:
        return call_ufunc(MIRRORED[ufunc], c, *args[::-1])
    classes = tuple(arg.python_type for arg in args)
    if ufunc in COMPARISONS and _are_unlike_integers(args):
        wholes = [ints.from_integer(c, arg) for arg in args if isinstance(arg, Number)]
        return Number(np.bool_, ints.compare(c, COMPARISONS[ufunc], *wholes))
    types = loop_types(ufunc, classes) or c.fail_like(ufunc, *args)
    how = LOOPS[ufunc].get(np.dtype(types[0]).kind) or unsupported(f"call np.{ufunc.__name__} on a {types[0].__name__}")
    if ufunc in (np.nextafter, np.spacing) and types[0] is np.float16:
        unsupported(f"call np.{ufunc.__name__} on a float16")
    operands = [construct(c, arg, cls) for arg, cls in zip(args, types, strict=False)]
    operands = [cast(c, each, np.float32) if each.python_type is np.float16 else each for each in operands]
    result = c.apply(primitive, Static(how), *operands) if isinstance(how, str) else c.apply(how, *operands)
    results = result.items if isinstance(result, Tuple) else (result,)
    typed = [c.split(each, partial(cast, c, cls=cls)) for each, cls in zip(results, types[ufunc.nin :], strict=True)]
    return Tuple(tuple(typed)) if ufunc.nout > 1 else typed[0]


def _are_unlike_integers(args: tuple[Val, ...]) -> bool:
    """NumPy compares those by value, whatever their types."""
    a, b = args
    if not (isinstance(a, Number) and isinstance(b, Number) and a.kind in "iu" and b.kind in "iu"):
        return False
    return a.cls is not b.cls or a.cls is int


def _same(x: Any) -> Any:
    return x


def _negative_integer(x: Any) -> Any:
    return 0 - x


def _invert(x: Any) -> Any:
    return x ^ (type(x)(0) - 1)


def _floor_divide_integers(a: Any, b: Any) -> Any:
    if rarely(b == 0):
        return b
    if rarely(b == -1):
        return -a
    return primitive("floordiv", a, b)


def _modulo_integers(name: str, a: Any, b: Any) -> Any:
    if rarely((b == 0) | (b == -1)):
        return type(a)(0)
    return primitive(name, a, b)


def _divmod_floats(a: Any, b: Any) -> Any:
    """The remainder is exact, and the quotient is the whole number that goes with it."""
    rest = np.fmod(a, b)
    if rarely(b == 0):
        return a / b, rest
    quotient = (a - rest) / b
    if rest == 0:
        rest = np.copysign(rest, b)
    elif (b < 0) != (rest < 0):
        rest, quotient = rest + b, quotient - 1
    whole = np.floor(quotient)
    return np.copysign(quotient, a / b) if quotient == 0 else whole + (quotient - whole > 0.5), rest


@intrinsic
def _shift(c: Compiler, name: Static, a: Number, count: Number) -> Val:
    """A count outside the width shifts every bit out."""
    op, type_ = c.build.op, a.bits.type
    within = op("and", op("lt", count.bits, type_.bits), op("le", 0, count.bits) if a.kind == "i" else ir.TRUE)
    spent = op("shr", a.bits, type_.bits - 1) if (name.object, a.kind) == ("shr", "i") else 0
    return Number(a.cls, op("select", within, op(name.object, a.bits, count.bits), spent))


def power_by_squaring(base: Any, exponent: Any) -> Any:
    """`exponent` is a whole number that is not negative. No square is taken that the result does not need."""
    if is_constant(exponent):
        if exponent <= 1:
            return base if exponent else type(base)(1)
        root = power_by_squaring(base, exponent // 2)
        return root * root * base if exponent % 2 else root * root
    result = type(base)(1)
    while True:
        if exponent & 1:
            result = result * base
        exponent = exponent >> 1
        if not exponent:
            return result
        base = base * base


def check_exponent(exponent: Any) -> None:
    if exponent < 0:
        raise ValueError(f"Integers to negative integer powers are not allowed, and the exponent is {exponent}")


def _power_integers(base: Any, exponent: Any) -> Any:
    check_exponent(exponent)
    return power_by_squaring(base, exponent)


def _sign(x: Any) -> Any:
    return type(x)(1) if x > 0 else -type(x)(1) if x < 0 else type(x)(0) if x == 0 else x


def _bits(x: Any) -> Any:
    return reinterpret(x, np.int32 if x.itemsize == 4 else np.int64)


def _split_float(x: Any) -> Any:
    if rarely((x == 0) | ~np.isfinite(x)):
        return x, 0
    digits, bias = np.finfo(x.dtype).nmant, np.finfo(x.dtype).maxexp - 2
    boost = digits if abs(x) < np.finfo(x.dtype).tiny else 0
    bits = _bits(x * _power_of_two(x, boost))
    exponent = (bits >> digits & 2 * bias + 3) - bias
    return reinterpret(bits - (exponent << digits), type(x)), exponent - boost


def _power_of_two(like: Any, exponent: Any) -> Any:
    """The result is a normal number."""
    limits = np.finfo(like.dtype)
    return reinterpret(type(_bits(like))(exponent) + (limits.maxexp - 1) << limits.nmant, type(like))


def _join_float(x: Any, shift: Any) -> Any:
    """In two steps, of which only the second can round."""
    limits = np.finfo(x.dtype)
    fraction, exponent = np.frexp(x)
    total = np.clip(np.clip(np.int64(shift), -5000, 5000) + exponent, 2 * limits.minexp + 4, limits.maxexp + 1)
    return fraction * _power_of_two(x, total // 2) * _power_of_two(x, total - total // 2)


def _next_after(x: Any, goal: Any) -> Any:
    if not (x < goal or goal < x):
        return goal if x == goal else x + goal
    if x == 0:
        return np.copysign(np.finfo(x.dtype).smallest_subnormal, goal)
    return reinterpret(_bits(x) + (1 if (x < goal) == (x > 0) else -1), type(x))


def _log_add_exp(a: Any, b: Any) -> Any:
    return a + math.log(2) if a == b else np.maximum(a, b) + np.log1p(np.exp(-abs(a - b)))


def _log_add_exp2(a: Any, b: Any) -> Any:
    return a + 1 if a == b else np.maximum(a, b) + np.log1p(np.exp2(-abs(a - b))) / math.log(2)


def signed_gcd(a: Any, b: Any) -> Any:
    while b:
        a, b = b, a % b
    return a


def gcd(a: Any, b: Any) -> Any:
    return abs(signed_gcd(a, b))


@intrinsic
def size_of(c: Compiler, n: Number) -> Val:
    """`abs()` of an integer, as a uint64."""
    return Number(np.uint64, ints.magnitude(c, ints.from_integer(c, n)))


define(np.add, b="or", iuf="add")
define(np.subtract, iuf="sub")
define(np.multiply, b="and", iuf="mul")
define(np.true_divide, f="div")
define(np.floor_divide, iu=_floor_divide_integers, f=lambda a, b: _divmod_floats(a, b)[0])
define(np.remainder, iu=lambda a, b: _modulo_integers("mod", a, b), f=lambda a, b: _divmod_floats(a, b)[1])
define(np.divmod, iu=lambda a, b: (a // b, a % b), f=_divmod_floats)
define(np.fmod, iu=lambda a, b: _modulo_integers("rem", a, b), f="fmod")
define(np.power, iu=_power_integers, f="pow")
define(np.float_power, f="pow")
define(np.negative, iu=_negative_integer, f="neg")
define(np.positive, iufc=_same)
define(np.conjugate, iuf=_same)
define(np.absolute, bu=_same, i=lambda x: np.maximum(x, -x), f="fabs")
define(np.sign, iuf=_sign)
define(np.square, iufc=lambda x: x * x)
define(np.reciprocal, iu=lambda x: x if x == 1 or x == -1 else type(x)(0), fc=lambda x: 1 / x)
define(np.gcd, iu=gcd)
define(np.lcm, iu=lambda a, b: abs(a) // gcd(a, b) * abs(b))
define(np.bitwise_and, biu="and")
define(np.bitwise_or, biu="or")
define(np.bitwise_xor, biu="xor")
define(np.invert, b="not", iu=_invert)
define(np.left_shift, iu=lambda a, count: _shift("shl", a, count))
define(np.right_shift, iu=lambda a, count: _shift("shr", a, count))
define(np.bitwise_count, iu=lambda x: primitive("popcount", size_of(x)))
define(np.logical_and, biufc=lambda a, b: bool(a) & bool(b))
define(np.logical_or, biufc=lambda a, b: bool(a) | bool(b))
define(np.logical_xor, biufc=lambda a, b: bool(a) ^ bool(b))
define(np.logical_not, biufc=lambda x: not x)
define(np.equal, biuf="eq")
define(np.not_equal, biuf="ne")
define(np.less, b=lambda a, b: ~a & b, iuf="lt")
define(np.less_equal, b=lambda a, b: ~a | b, iuf="le")
define(np.greater)
define(np.greater_equal)
define(np.minimum, b="and", iu="min", f=lambda a, b: primitive("select", (a < b) | (a != a), a, b))
define(np.maximum, b="or", iu="max", f=lambda a, b: primitive("select", (a > b) | (a != a), a, b))
define(np.fmin, b="and", iu="min", f=lambda a, b: primitive("select", (a <= b) | (b != b), a, b))
define(np.fmax, b="or", iu="max", f=lambda a, b: primitive("select", (a >= b) | (b != b), a, b))
define(np.isnan, biufc=lambda x: x != x)
define(np.isinf, biu=lambda x: False, f=lambda x: abs(x) == math.inf)
define(np.isfinite, biu=lambda x: True, f=lambda x: abs(x) < math.inf)
define(np.signbit, f=lambda x: _bits(x) < 0)
define(np.modf, f=lambda x: (np.copysign(0 if np.isinf(x) else x - np.trunc(x), x), np.trunc(x)))
define(np.heaviside, f=lambda x, at_zero: at_zero if x == 0 else np.maximum(np.sign(x), 0))
define(np.frexp, f=_split_float)
define(np.ldexp, f=_join_float)
define(np.nextafter, f=_next_after)
define(np.spacing, f=lambda x: np.nextafter(x, math.inf if x >= 0 else -math.inf) - x)
define(np.logaddexp, f=_log_add_exp)
define(np.logaddexp2, f=_log_add_exp2)
for _name in ("radians", "deg2rad"):
    define(getattr(np, _name), f=lambda x: x * (type(x)(math.pi) / 180))
for _name in ("degrees", "rad2deg"):
    define(getattr(np, _name), f=lambda x: x * (180 / type(x)(math.pi)))
for _name in ("floor", "ceil", "trunc"):
    define(getattr(np, _name), biu=_same, f=_name)
for _name in (
    *("fabs", "sqrt", "rint", "copysign", "exp", "exp2", "expm1", "log", "log2", "log10", "log1p", "cbrt", "hypot"),
    *("sin", "cos", "tan", "asin", "acos", "atan", "atan2", "sinh", "cosh", "tanh", "asinh", "acosh", "atanh"),
):
    define(getattr(np, _name), f=_name)
