"""Intervals of floats. A float is counted by its place among the doubles, with NaN after infinity.

So the analysis joins, meets and widens them as it does integers. Rounding never reverses an order, so an operation's
result lies between those at the ends of its operands.
"""

import math
import struct
from collections.abc import Iterator, Sequence
from itertools import product

from ..ir import BOOL, Op, Type, evaluate
from .intervals import ANY_FLOAT, EITHER, INFINITY, NAN, ONE, WHOLE, ZERO, Interval
from .symbols import highest, lowest, value_of

_MONOTONIC = {"add", "sub", "mul", "div", "neg", "sqrt", "floor", "ceil", "trunc", "rint", "cast"}
_RISING = {"exp", "exp2", "expm1", "log", "log2", "log10", "log1p", "sinh", "tanh", "atan", "erf"}  # but for _ERROR
_ERROR, _TINY, _HUGE = 1e-3, 1e-37, 1e38  # the last two are normal numbers even for a float32
_NEVER_NEGATIVE = {"sqrt", "exp", "exp2", "hypot"}


def _place(number: float) -> int:
    place: int = struct.unpack("q", struct.pack("d", abs(number)))[0]
    return -place if number < 0 else place


def _number(place: int) -> float:
    return math.copysign(struct.unpack("d", struct.pack("q", abs(place)))[0], place)


def spanning(*numbers: float) -> Interval:
    return ANY_FLOAT if any(map(math.isnan, numbers)) else Interval(_place(min(numbers)), _place(max(numbers)))


def _ends(interval: Interval, type_: Type) -> tuple[float, float]:
    low, high = lowest(interval.low), highest(interval.high)
    if type_.kind != "f":
        return max(low, type_.low), min(high, type_.high)
    return _number(low), _number(high)


def float_result(op: Op, operands: Sequence[Interval]) -> Interval:
    """Of an operation that gives a float."""
    type_, (a, b) = op.args[0].type, (_ends(each, op.args[0].type) for each in (operands[0], operands[-1]))
    finite = all(map(math.isfinite, (*a, *b)))
    if op.name == "fabs":
        return Interval(0, max(-value_of(operands[0].low), value_of(operands[0].high)))
    if op.name in ("sin", "cos") and finite:
        return spanning(-1.001, 1.001)  # with room for their error
    if op.name in _RISING and finite:
        low, high = (evaluate(op.name, op.type, type_, [each]) for each in a)
        low, high = low - abs(low) * _ERROR - _TINY, high + abs(high) * _ERROR + _TINY
        if -_HUGE < low <= high < _HUGE:
            return spanning(max(low, 0) if op.name in _NEVER_NEGATIVE else low, high)
    is_square = op.name == "mul" and op.args[0] is op.args[1]
    if op.name in _MONOTONIC and finite and not (op.name == "div" and b[0] <= 0 <= b[1]):
        result = spanning(*(evaluate(op.name, op.type, type_, each) for each in product(*(a, b)[: len(op.args)])))
        return result.meet(Interval(0, NAN)) if is_square or op.name == "sqrt" else result
    if op.name == "add" and a[0] >= 0 and b[0] >= 0:
        return Interval(max(operands[0].low, operands[1].low, key=value_of), NAN)
    keeps_sign = op.name in _MONOTONIC - {"sub", "neg", "div"} and a[0] >= 0 and b[0] >= 0
    return Interval(0, NAN) if keeps_sign or is_square or op.name in _NEVER_NEGATIVE else ANY_FLOAT


def integer_result(op: Op, operands: Sequence[Interval]) -> Interval:
    """Of an operation on floats that gives an integer or a bool."""
    if op.type is BOOL:
        return _compare(op.name, *operands)
    low, high = _ends(operands[0], op.args[0].type)
    fits = op.name == "cast" and op.type.low <= low <= high <= op.type.high
    return Interval(int(low), int(high)) if fits else WHOLE[op.type]


def _compare(name: str, a: Interval, b: Interval) -> Interval:
    (a_low, a_high), (b_low, b_high) = (map(value_of, each) for each in (a, b))
    if name in ("eq", "ne"):
        apart = a_high < b_low or b_high < a_low
        return EITHER if not apart else ZERO if name == "eq" else ONE
    strict = int(name == "lt")
    return ONE if a_high + strict <= b_low <= b_high < NAN else ZERO if a_low + strict > b_high else EITHER


def consequences(name: str, truth: bool, a: Interval, b: Interval) -> Iterator[tuple[int, Interval]]:
    """What the outcome of a comparison says of its operands, by their positions. A NaN makes all but "ne" false."""
    strict, numbers = int(name == "lt"), Interval(-INFINITY, INFINITY)
    if name in ("eq", "ne"):
        yield from enumerate([numbers.meet(b), numbers.meet(a)] if truth == (name == "eq") else ())
    elif truth:
        yield 0, Interval(-INFINITY, numbers.meet(b).high - strict)
        yield 1, Interval(a.low + strict, INFINITY)
    elif b.high != NAN:
        yield 0, Interval(b.low + (1 - strict), NAN)
        yield 1, Interval(-INFINITY, a.high)
