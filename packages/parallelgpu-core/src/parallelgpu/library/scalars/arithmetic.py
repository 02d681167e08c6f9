"""Operators on two Python numbers. Where a NumPy scalar takes part, the matching ufunc answers instead."""

import operator
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from ... import ir
from ...frontend.compiler import Compiler
from ...frontend.failures import constant_of
from ...frontend.numbers import Complex, Number, boolean, integer
from ...frontend.rules import intrinsic
from ...frontend.values import Static, Tuple, Val
from ..primitives import are_finite, fail_like, is_constant, rarely
from . import ints
from .conversions import cast, is_big_constant
from .ufuncs import COMPARISONS, MIRRORED, call_ufunc, power_by_squaring, size_of

EXACT_IN_FLOAT = 2**53
UFUNCS: dict[Callable[..., Any], np.ufunc] = {
    operator.add: np.add,
    operator.sub: np.subtract,
    operator.mul: np.multiply,
    operator.truediv: np.true_divide,
    operator.floordiv: np.floor_divide,
    operator.mod: np.remainder,
    divmod: np.divmod,
    operator.pow: np.power,
    operator.lshift: np.left_shift,
    operator.rshift: np.right_shift,
    operator.and_: np.bitwise_and,
    operator.or_: np.bitwise_or,
    operator.xor: np.bitwise_xor,
    operator.eq: np.equal,
    operator.ne: np.not_equal,
    operator.lt: np.less,
    operator.le: np.less_equal,
    operator.gt: np.greater,
    operator.ge: np.greater_equal,
    operator.neg: np.negative,
    operator.pos: np.positive,
    operator.invert: np.invert,
    abs: np.absolute,
}
_ON_INTS: dict[Callable[..., Any], Callable[[Compiler, Number, Number], Number]] = {
    operator.floordiv: ints.floor_divide,
    operator.mod: ints.modulo,
    operator.lshift: ints.shift_left,
    operator.rshift: ints.shift_right,
}
_ARITHMETIC = {operator.add: "add", operator.sub: "sub", operator.mul: "mul"}
_BITWISE = {operator.and_: "and", operator.or_: "or", operator.xor: "xor"}
_DIVISIONS = (operator.truediv, operator.floordiv, operator.mod, divmod)


@intrinsic
def strong(c: Compiler, value: Number | Complex) -> Val:
    """A Python float or complex as the NumPy scalar that holds it."""
    return _retyped(value, c.python_float.dtype.type)


@intrinsic
def weak(c: Compiler, value: Val) -> Val:
    """The reverse of `strong`, for a result or a tuple of them."""
    return _retyped(value, float)


def _retyped(value: Any, real: type) -> Val:
    if isinstance(value, Number):
        return boolean(value.bits) if value.kind == "b" else Number(real, value.bits)
    return value.map_parts(partial(_retyped, real=real))  # type: ignore[no-any-return]


def calculate(c: Compiler, function: Callable[..., Any], *args: Val) -> Val:
    """An operator on scalars."""
    ufunc, classes = UFUNCS[function], [arg.python_type for arg in args]
    compares = ufunc in COMPARISONS or ufunc in MIRRORED
    is_whole = not any(issubclass(cls, float | complex | np.inexact) for cls in classes)
    if compares and is_whole and any(map(is_big_constant, args)):  # so any int that fits compares as 0 does
        stand_ins = [arg if is_big_constant(arg) else c.constant(arg.python_type(0)) for arg in map(c.settled, args)]
        return c.constant(function(*map(constant_of, stand_ins)))
    # np.float64 derives from float, so a Python complex on its left takes it as one.
    if not all(cls in (bool, int, float, complex) for cls in classes) and classes != [complex, np.float64]:
        return call_ufunc(ufunc, c, *args)
    if set(classes) <= {bool, int}:
        return _on_ints(c, function, *args)
    if compares and int in classes and float in classes and not any(map(_is_exact_in_float, args)):
        return c.apply(_compare_int_and_float, Static(function), *args)
    common = complex if complex in classes else float
    try:
        function(*[common(1)] * len(args))
    except TypeError:
        c.fail_like(function, *args)
    operands = [cast(c, arg, common) for arg in args]
    if function in _DIVISIONS:
        c.check(c.build.op("not", c.truth(operands[1])), lambda: c.fail_like(function, *args))
    result = c.split(call_ufunc(ufunc, c, *(strong.function(c, each) for each in operands)), partial(weak.function, c))
    if function is operator.pow or (function is abs and common is complex):
        c.apply(_check_power, Static(function), result, *operands)
    return result


def _is_exact_in_float(value: Val) -> bool:
    return value.python_type is int and value.is_constant and abs(constant_of(value)) <= EXACT_IN_FLOAT


def _on_ints(c: Compiler, function: Callable[..., Any], *args: Val) -> Val:
    if function is operator.mod and args[1].is_constant and (m := constant_of(args[1])) > 0 and m.bit_count() == 1:
        return _on_ints(c, operator.and_, args[0], c.constant(m - 1))
    if function in _BITWISE and all(arg.python_type is bool for arg in args):
        return boolean(c.build.op(_BITWISE[function], *map(c.truth, args)))
    if function is operator.truediv and any(map(is_big_constant, args)):
        return calculate(c, function, *(cast(c, arg, float) for arg in args))
    a, *rest = [
        ints.from_integer(c, x) if isinstance(x, Number) else ints.from_constant(c, constant_of(x)) for x in args
    ]
    if not rest:
        return _on_one_int(c, function, a)
    b, ufunc = rest[0], UFUNCS[function]
    if function in _ARITHMETIC:
        return ints.arithmetic(c, _ARITHMETIC[function], a, b)
    if function in _BITWISE:
        return ints.bitwise(c, _BITWISE[function], a, b)
    if function in _ON_INTS:
        return _ON_INTS[function](c, a, b)
    if function is divmod:
        return Tuple((ints.floor_divide(c, a, b), ints.modulo(c, a, b)))
    if function is operator.truediv:
        return c.apply(_divide_ints, c.fitting(a), ints.divisor(c, function, a, b))
    if function is operator.pow:
        return c.apply(_power_of_ints, a, b)
    if ufunc in MIRRORED:
        a, b, ufunc = b, a, MIRRORED[ufunc]
    return boolean(ints.compare(c, COMPARISONS[ufunc], a, b))


def _on_one_int(c: Compiler, function: Callable[..., Any], a: Number) -> Val:
    if function is operator.pos:
        return a
    if function is not abs:
        return ints.arithmetic(c, "sub", integer(0 if function is operator.neg else -1), a)
    a = c.fitting(a)
    if not ints.is_plain(a):
        return Number(int, c.build.cast(ints.magnitude(c, a), ir.I64), ir.TRUE)
    negated = ints.arithmetic(c, "sub", integer(0), a)
    return Number(int, c.build.op("max", a.bits, negated.bits), overflow=negated.overflow, origin=negated.origin)


def _is_large(n: int) -> bool:
    return (n > EXACT_IN_FLOAT) | (n < -EXACT_IN_FLOAT)


def _compare_int_and_float(compare: Any, a: Any, b: Any) -> Any:
    """Python compares them exactly, which matters only where the int rounds to the float."""
    whole = a if isinstance(a, int) else b
    if rarely(_is_large(whole) & (float(a) == float(b))):
        if is_constant(whole):
            excess = whole - int(float(whole))
        else:
            nearest = float(whole) / 2
            excess = (whole // 2 - int(np.uint64(nearest) if nearest > 0 else np.int64(nearest))) * 2 + whole % 2
        return compare(excess, 0) if isinstance(a, int) else compare(0, excess)
    return compare(float(a), float(b))


def _divide_ints(a: int, b: int) -> float:
    if rarely(_is_large(a) | _is_large(b)):
        # Long division, to two bits more than a float holds, so that the quotient is rounded only once.
        divisor, scale = size_of(b), -1.0 if (a < 0) != (b < 0) else 1.0
        quotient, rest = divmod(size_of(a), divisor)
        while a and quotient < 4 * EXACT_IN_FLOAT:
            bit = rest >= divisor - rest
            quotient, rest, scale = 2 * quotient + bit, 2 * rest - divisor * bit, scale / 2
        return float(quotient | (rest != 0)) * scale
    return weak(strong(float(a)) / float(b))  # type: ignore[no-any-return]


def _power_of_ints(base: int, exponent: int) -> Any:
    if rarely(exponent < 0):
        return float(base) ** exponent
    if is_constant(base) and base == 2:
        return 1 << exponent
    return power_by_squaring(base, exponent)


def _check_power(function: Any, result: Any, *operands: Any) -> None:
    """Python raises where a finite operand gives no finite result."""
    if rarely(not are_finite(result)) and are_finite(*operands):
        if isinstance(result, float) and result != result:
            raise ValueError("a negative float to a fractional power is complex: write complex(x) ** y")
        fail_like(function, *operands)
