"""One row for each pure operation. Folding, the verifier and the back ends' tests all read these rows."""

import math
import operator
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from .types import BOOL, Type, type_of


@dataclass(frozen=True, slots=True)
class Operation:
    name: str
    arity: int
    kinds: str  # the NumPy kinds that its operands, all of one type, may have
    reference: Callable[..., Any]  # of the operands' type and their values; an integer result is then wrapped
    predicate: bool = False  # gives a bool, not the operands' type
    commutative: bool = False
    approximate: bool = False  # within 4 ulp; every other operation is exact or correctly rounded
    derived: bool = False  # core rewrites it into other operations, so back ends never see it
    slow: bool = False  # takes as long as many additions, so it is not worth running in vain


OPERATIONS: dict[str, Operation] = {}


def _typed(name: str, arity: int, kinds: str, reference: Callable[..., Any], **traits: bool) -> None:
    OPERATIONS[name] = Operation(name, arity, kinds, reference, **traits)


def _row(name: str, arity: int, kinds: str, reference: Callable[..., Any], **traits: bool) -> None:
    _typed(name, arity, kinds, lambda _, *values: reference(*values), **traits)


def _approximate(name: str, arity: int, reference: Callable[..., Any]) -> None:
    _row(name, arity, "f", reference, approximate=True, slow=True)


def _quotient(a: int, b: int) -> int:
    return b and abs(a) // abs(b) * (-1 if (a < 0) != (b < 0) else 1)


def _overflows(apply: Callable[[int, int], int]) -> Callable[[Type, int, int], bool]:
    return lambda type_, a, b: not type_.low <= apply(a, b) <= type_.high


def _fused(a: float, b: float, c: float) -> float:
    from fractions import Fraction  # slow to import, and rarely needed

    if not np.isfinite([a, b, c]).all():
        return c if np.isfinite([a, b]).all() else a * b + c
    exact = Fraction(float(a)) * Fraction(float(b)) + Fraction(float(c))
    if abs(exact) >= 2**1024 - 2**970:
        return math.inf if exact > 0 else -math.inf
    nearest = float(exact)
    if isinstance(a, np.float32) and nearest != exact and np.float64(nearest).view(np.int64) % 2 == 0:
        return math.nextafter(nearest, math.inf if exact > nearest else -math.inf)  # odd, so it rounds again safely
    return nearest if exact else a * b + c


def _gamma(function: Callable[[float], float], at_poles: Callable[[float], float]) -> Callable[[float], float]:
    def total(x: float) -> float:
        try:
            return function(x)
        except (ValueError, OverflowError):
            return at_poles(x)

    return total


# Integers wrap. A zero divisor, the lowest integer over -1 and a shift count outside the
# width give an unspecified value, but never a trap.
_row("add", 2, "iuf", operator.add, commutative=True)
_row("sub", 2, "iuf", operator.sub)
_row("mul", 2, "iuf", operator.mul, commutative=True)
_row("quot", 2, "iu", _quotient, slow=True)  # rounds towards zero, as C does
_row("rem", 2, "iu", lambda a, b: a - b * _quotient(a, b), slow=True)
_row("min", 2, "iu", min, commutative=True)
_row("max", 2, "iu", max, commutative=True)
_row("and", 2, "biu", operator.and_, commutative=True)
_row("or", 2, "biu", operator.or_, commutative=True)
_row("xor", 2, "biu", operator.xor, commutative=True)
_row("not", 1, "b", operator.not_)
_typed("shl", 2, "iu", lambda type_, a, count: a << count % type_.bits)
_typed("shr", 2, "iu", lambda type_, a, count: a >> count % type_.bits)  # keeps the sign of a signed type
_typed("mulhi", 2, "iu", lambda type_, a, b: a * b >> type_.bits, commutative=True, slow=True)
_typed("clz", 1, "u", lambda type_, a: type_.bits - a.bit_length())  # the width, for 0
_row("popcount", 1, "u", int.bit_count)

# With a NaN, only "ne" holds.
_row("eq", 2, "biuf", operator.eq, predicate=True, commutative=True)
_row("ne", 2, "biuf", operator.ne, predicate=True, commutative=True)
_row("lt", 2, "iuf", operator.lt, predicate=True)
_row("le", 2, "iuf", operator.le, predicate=True)

# "select" takes a bool first. "cast" and "bitcast" give their Op's type. A cast never gives a bool; it wraps
# integers, rounds to the nearest float, and truncates a float, to an unspecified integer if that is out of range.
_row("select", 3, "biuf", lambda condition, a, b: a if condition else b)
_row("cast", 1, "biuf", lambda a: a)
_row("bitcast", 1, "iuf", lambda a: a)

# IEEE 754 with subnormals. Special values are as in C's Annex F, and nothing raises.
_row("div", 2, "f", operator.truediv, slow=True)
_row("sqrt", 1, "f", np.sqrt, slow=True)
_row("fmod", 2, "f", np.fmod, slow=True)
_row("neg", 1, "f", operator.neg)
_row("fma", 3, "f", _fused)
for _name in ("fabs", "floor", "ceil", "trunc", "rint", "copysign"):
    _row(_name, getattr(np, _name).nin, "f", getattr(np, _name))
for _name in (
    *("exp", "exp2", "expm1", "log", "log2", "log10", "log1p", "cbrt", "hypot"),
    *("sin", "cos", "tan", "asin", "acos", "atan", "atan2", "sinh", "cosh", "tanh", "asinh", "acosh", "atanh"),
):
    _approximate(_name, getattr(np, _name).nin, getattr(np, _name))
_approximate("pow", 2, operator.pow)  # np.pow takes a square root for 0.5, which differs at -inf
_approximate("erf", 1, math.erf)
_approximate("erfc", 1, math.erfc)
_approximate("lgamma", 1, _gamma(math.lgamma, lambda x: math.inf))
_approximate("tgamma", 1, _gamma(math.gamma, lambda x: math.nan if x <= -1 else math.copysign(math.inf, x)))

# These stay whole until interval analysis has had the chance to remove or simplify them.
_row("floordiv", 2, "iu", lambda a, b: b and a // b, derived=True, slow=True)
_row("mod", 2, "iu", lambda a, b: b and a % b, derived=True, slow=True)
_row("from_end", 2, "i", lambda index, length: index + length if index < 0 else index, derived=True)
_row("outside", 2, "i", lambda index, length: not 0 <= index < length, predicate=True, derived=True)  # length >= 0
_row("muladdmod", 4, "u", lambda a, b, c, m: m and (a * b + c) % m, derived=True, slow=True)  # u64; a and c are below m
_typed("add_overflows", 2, "iu", _overflows(operator.add), predicate=True, commutative=True, derived=True)
_typed("sub_overflows", 2, "iu", _overflows(operator.sub), predicate=True, derived=True)
_typed("mul_overflows", 2, "iu", _overflows(operator.mul), predicate=True, commutative=True, derived=True, slow=True)
_typed(
    "shl_overflows",  # the count is not negative, but may exceed the width
    2,
    "iu",
    _overflows(lambda a, count: a << min(max(count, 0), 64)),
    predicate=True,
    derived=True,
)


def evaluate(name: str, result: Type, operand: Type, values: Sequence[Any]) -> Any:
    """An operation's value, from and to Python scalars. `operand` is the type of its last argument."""
    if operand.kind != "f" and result.kind != "f":
        value = OPERATIONS[name].reference(operand, *values)
        return bool(value) if result is BOOL else result.wrap(value)
    with np.errstate(all="ignore"):
        value = OPERATIONS[name].reference(operand, *map(operand.dtype.type, values))
        if name == "bitcast":
            return value.view(result.dtype).item()
        if result.kind in "iu":
            return result.wrap(int(value)) if math.isfinite(value) else 0
        return result.dtype.type(value).item()


def unsigned(type_: Type) -> Type:
    """The unsigned integer type of the same size."""
    return type_of("u", type_.size)
