"""The least and the most that an integer can be, and what each operation makes of its operands' intervals."""

from collections.abc import Callable
from functools import reduce
from typing import NamedTuple

from ..ir import TYPES, Op, Type
from .symbols import (
    Assumptions,
    Bound,
    all_ones,
    floor_divide,
    greatest,
    highest,
    least,
    lowest,
    power_of_two,
    remainder,
    value_of,
)

_MAX_DEPTH = 8  # of a bound's formula, which each call has to compute


class Interval(NamedTuple):
    """Holds wherever its value is really used. In code that a call never reaches, `low` may exceed `high`."""

    low: Bound
    high: Bound

    @property
    def is_point(self) -> bool:
        return self.low == self.high

    def shifted(self, by: Bound) -> "Interval":
        return Interval(self.low + by, self.high + by) if by != 0 else self

    def plus(self, other: "Interval") -> "Interval":
        return Interval(self.low + other.low, self.high + other.high)

    def minus(self, other: "Interval") -> "Interval":
        return Interval(self.low - other.high, self.high - other.low)

    def times(self, factor: Bound) -> "Interval":
        """By a factor that is not negative."""
        return Interval(self.low * factor, self.high * factor)

    def join(self, other: "Interval") -> "Interval":
        return self if self == other else Interval(least(self.low, other.low), greatest(self.high, other.high))

    def meet(self, other: "Interval") -> "Interval":
        """Either bound is true in every call, so this takes the one that is tighter in this call."""
        (low, high), (other_low, other_high) = self, other
        return Interval(
            low if value_of(low) > value_of(other_low) else other_low,
            high if value_of(high) < value_of(other_high) else other_high,
        )

    def simple(self) -> "Interval":
        low, high = self
        return Interval(
            low if isinstance(low, int) or low.depth <= _MAX_DEPTH else low.low,
            high if isinstance(high, int) or high.depth <= _MAX_DEPTH else high.high,
        )


INFINITY, NAN = 0x7FF << 52, (0x7FF << 52) + 1  # as `reals` counts floats
ANY_FLOAT = Interval(-INFINITY, NAN)
WHOLE = {type_: ANY_FLOAT if type_.kind == "f" else Interval(type_.low, type_.high) for type_ in TYPES}
ZERO, ONE, EITHER = Interval(0, 0), Interval(1, 1), Interval(0, 1)


class Arithmetic:
    """Gives the results that operations have before they wrap. None stands for any value."""

    def __init__(self, assumptions: Assumptions) -> None:
        self.holds = assumptions.holds

    def fits(self, interval: Interval, type_: Type) -> bool:
        if highest(interval.high) <= type_.high:
            return self.holds(type_.low, interval.low)
        # Hashes wrap unsigned and short integers on purpose, so the next call would break an assumption.
        if type_.kind == "u" or type_.size < 4 or value_of(interval.high) > type_.high:
            return False
        return self.holds(type_.low, interval.low) and self.holds(interval.high, type_.high)

    def result(self, op: Op, operands: tuple[Interval, ...]) -> Interval | None:
        rule: Callable[..., Interval | None] | None = getattr(self, f"_{op.name.removesuffix('_overflows')}", None)
        return rule(op, *operands) if rule else None

    def product(self, a: Interval, b: Interval) -> Interval:
        for factor, other in ((b, a), (a, b)):
            if factor.is_point and self.holds(0, factor.low):
                return other.times(factor.low)
        if self._are_natural(a, b):
            return Interval(a.low * b.low, a.high * b.high)
        corners = dict.fromkeys(x * y for x in a for y in b)
        return Interval(reduce(least, corners), reduce(greatest, corners))

    def _are_natural(self, *intervals: Interval) -> bool:
        return all(self.holds(0, each.low) for each in intervals)

    def _add(self, op: Op, a: Interval, b: Interval) -> Interval:
        return a.plus(b)

    def _sub(self, op: Op, a: Interval, b: Interval) -> Interval:
        return a.minus(b)

    def _mul(self, op: Op, a: Interval, b: Interval) -> Interval:
        result = self.product(a, b)
        return result.meet(Interval(0, result.high)) if op.args[0] is op.args[1] else result

    def _floordiv(self, op: Op, a: Interval, b: Interval) -> Interval | None:
        if not self.holds(1, b.low):
            return None
        lows, highs = ([floor_divide(end, divisor) for divisor in b] for end in a)
        return Interval(least(*lows), greatest(*highs))

    def _mod(self, op: Op, a: Interval, b: Interval) -> Interval | None:
        if not self.holds(1, b.low):
            return None
        return Interval(*[remainder(a.low, b.low)] * 2) if a.is_point and b.is_point else Interval(0, b.high - 1)

    def _quot(self, op: Op, a: Interval, b: Interval) -> Interval | None:
        return self._floordiv(op, a, b) if self._are_natural(a) else None

    def _rem(self, op: Op, a: Interval, b: Interval) -> Interval | None:
        return self._mod(op, a, b) if self._are_natural(a) else None

    def _scale(self, op: Op, count: Interval) -> Interval | None:
        within = self.holds(0, count.low) and self.holds(count.high, op.args[0].type.bits - 1)
        return Interval(*map(power_of_two, count)) if within else None

    def _shl(self, op: Op, a: Interval, count: Interval) -> Interval | None:
        return (scale := self._scale(op, count)) and self.product(a, scale)

    def _shr(self, op: Op, a: Interval, count: Interval) -> Interval | None:
        return (scale := self._scale(op, count)) and self._floordiv(op, a, scale)

    def _min(self, op: Op, a: Interval, b: Interval) -> Interval:
        return Interval(least(a.low, b.low), a.meet(b).high)

    def _max(self, op: Op, a: Interval, b: Interval) -> Interval:
        return Interval(a.meet(b).low, greatest(a.high, b.high))

    def _and(self, op: Op, a: Interval, b: Interval) -> Interval:
        if a.is_point and b.is_point and isinstance(b.low, int) and b.low >= 0 and (b.low + 1).bit_count() == 1:
            return Interval(*[remainder(a.low, b.low + 1)] * 2)
        masks = [Interval(0, each.high) for each in (a, b) if self._are_natural(each)]
        return reduce(Interval.meet, masks) if masks else self._or(op, a, b)

    def _or(self, op: Op, a: Interval, b: Interval) -> Interval:
        if self._are_natural(a, b):
            return Interval(0, all_ones(greatest(a.high, b.high)))
        ones = all_ones(max(highest(a.high), highest(b.high), ~lowest(a.low), ~lowest(b.low)))
        return Interval(-1 - ones, ones)

    def _xor(self, op: Op, a: Interval, b: Interval) -> Interval:
        return b.minus(a) if b.low == b.high == -1 else self._or(op, a, b)

    def _clz(self, op: Op, a: Interval) -> Interval:
        return Interval(0, op.type.bits)

    _popcount = _clz

    def _cast(self, op: Op, a: Interval) -> Interval:
        return a

    def _from_end(self, op: Op, index: Interval, length: Interval) -> Interval:
        if highest(index.high) < 0:
            return index.plus(length)
        low = 0 if self.holds(-length.low, index.low) else index.low
        return Interval(low, greatest(index.high, length.high - 1))
