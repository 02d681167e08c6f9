"""Integers that depend on a call's parameters. Each knows its value in this call, and how to compute it in the next.

An analysis compares them through `Assumptions.holds`. Each answer that rests on this call's values is
recorded, and together they are the precondition of whatever the analysis concluded.
"""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import lru_cache
from typing import Any, TypeAlias

from ..ir import I32, I64, Param

_MAGNITUDES = (2.0**-14, 2.0**14), (2.0**-64, 2.0**64), (0.0, 2.0**14)  # so wide that few calls leave their own


@dataclass(eq=False, slots=True)
class Atom:
    """A parameter, or a step that is not linear."""

    operation: str | Param  # a key of FORMULAS
    args: tuple["Bound", ...]
    value: int
    low: int  # in any call that meets the precondition
    high: int
    depth: int = 0


Terms: TypeAlias = frozenset[tuple[Atom, int]]
FORMULAS = {
    "mul": "{0} * {1}",
    "floordiv": "{0} // {1}",
    "mod": "{0} % {1}",
    "min": "{0} if {0} < {1} else {1}",
    "max": "{0} if {0} > {1} else {1}",
    "power_of_two": "1 << {0}",
    "all_ones": "(1 << ({0}).bit_length()) - 1",
}


class Sum:
    """Multiples of atoms, and an offset. It has at least one term: a constant is a plain int."""

    __slots__ = ("depth", "high", "low", "offset", "terms", "value")

    def __init__(self, terms: Terms, offset: int) -> None:
        value, low, high, depth = offset, offset, offset, 0
        for atom, factor in terms:
            value += factor * atom.value
            low += factor * (atom.low if factor > 0 else atom.high)
            high += factor * (atom.high if factor > 0 else atom.low)
            depth = max(depth, atom.depth)
        self.terms, self.offset, self.depth = terms, offset, depth + len(terms) // 8
        self.value, self.low, self.high = value, low, high

    def __hash__(self) -> int:
        return hash((self.terms, self.offset))

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Sum) and self.offset == other.offset and self.terms == other.terms

    def __add__(self, other: "Bound", sign: int = 1) -> "Bound":
        if isinstance(other, int):
            return Sum(self.terms, self.offset + sign * other) if other else self
        factors, offset = dict(self.terms), self.offset + sign * other.offset
        for atom, factor in other.terms:
            if total := factors.pop(atom, 0) + sign * factor:
                factors[atom] = total
        return Sum(frozenset(factors.items()), offset) if factors else offset

    def __mul__(self, other: "Bound") -> "Bound":
        if isinstance(other, Sum):
            corners = [a * b for a in (self.low, self.high) for b in (other.low, other.high)]
            pair = (self, other) if hash(self) < hash(other) else (other, self)
            return _step("mul", pair, self.value * other.value, min(corners), max(corners))
        if other in (0, 1):
            return self if other else 0
        return Sum(frozenset([(atom, factor * other) for atom, factor in self.terms]), self.offset * other)

    __radd__, __rmul__ = __add__, __mul__

    def __neg__(self) -> "Bound":
        return 0 - self

    def __sub__(self, other: "Bound") -> "Bound":
        return self.__add__(other, -1)

    def __rsub__(self, other: int) -> "Bound":
        return Sum(frozenset([(atom, -factor) for atom, factor in self.terms]), other - self.offset)


Bound: TypeAlias = int | Sum


def value_of(bound: Bound) -> int:
    return bound if isinstance(bound, int) else bound.value


def lowest(bound: Bound) -> int:
    return bound if isinstance(bound, int) else bound.low


def highest(bound: Bound) -> int:
    return bound if isinstance(bound, int) else bound.high


@lru_cache(maxsize=4096)
def _step(operation: str | Param, args: tuple[Bound, ...], value: int, low: int, high: int) -> Bound:
    depth = 1 + max((arg.depth for arg in args if isinstance(arg, Sum)), default=0)
    return low if low == high else Sum(frozenset([(Atom(operation, args, value, low, high, depth), 1)]), 0)


def least(a: Bound, b: Bound) -> Bound:
    if highest(a) <= lowest(b) or highest(b) <= lowest(a):
        return a if highest(a) <= lowest(b) else b
    gap = b - a
    if lowest(gap) >= 0 or highest(gap) <= 0:
        return a if lowest(gap) >= 0 else b
    return _step("min", (a, b), *(min(part(a), part(b)) for part in (value_of, lowest, highest)))


def greatest(a: Bound, b: Bound) -> Bound:
    if highest(a) <= lowest(b) or highest(b) <= lowest(a):
        return b if highest(a) <= lowest(b) else a
    gap = b - a
    if lowest(gap) >= 0 or highest(gap) <= 0:
        return b if lowest(gap) >= 0 else a
    return _step("max", (a, b), *(max(part(a), part(b)) for part in (value_of, lowest, highest)))


def floor_divide(a: Bound, b: Bound) -> Bound:
    """By `b`, or by 1 where `b` is less, as it may be in code that is never reached."""
    b = greatest(b, 1)
    if b == 1:
        return a
    if isinstance(a, int) and isinstance(b, int):
        return a // b
    corners = [x // y for x in (lowest(a), highest(a)) for y in (lowest(b), highest(b))]
    return _step("floordiv", (a, b), value_of(a) // value_of(b), min(corners), max(corners))


def remainder(a: Bound, b: Bound) -> Bound:
    """What `floor_divide` leaves."""
    b = greatest(b, 1)
    if isinstance(a, int) and isinstance(b, int):
        return a % b
    return _step("mod", (a, b), value_of(a) % value_of(b), 0, highest(b) - 1)


def power_of_two(exponent: Bound) -> Bound:
    """The exponent is clipped to between 0 and 64."""
    exponent = least(greatest(exponent, 0), 64)
    return _step("power_of_two", (exponent,), *(1 << part(exponent) for part in (value_of, lowest, highest)))


def all_ones(bound: Bound) -> Bound:
    """The least mask that covers every number from 0 to the bound."""
    bound = greatest(bound, 0)
    return _step("all_ones", (bound,), *((1 << part(bound).bit_length()) - 1 for part in (value_of, lowest, highest)))


class Assumptions:
    """`values` are this call's. Unless `trusting`, nothing is assumed of them, and conclusions hold in every call."""

    def __init__(self, values: Mapping[Param, Any], trusting: bool, trusts_floats: bool = False) -> None:
        self.values, self.trusting, self._trusts_floats = values, trusting, trusting and trusts_floats
        self.floats: dict[Param, tuple[float, float]] = {}  # the rest of the precondition
        self.limits: dict[Terms, tuple[int | None, int | None]] = {}  # the precondition: each lies within these
        self.defined: dict[Param, Bound] = {}  # parameters that the host works out from the others
        self._symbols: dict[Param, Bound] = {}
        self._classes: dict[Terms, tuple[int | None, int | None]] = {}

    def symbol(self, param: Param) -> Bound:
        """An integer parameter. A small one is assumed to stay small, which spares most other assumptions."""
        if param not in self._symbols:
            value, low, high = int(self.values[param]), param.type.low, param.type.high
            if self.trusting and abs(value) <= I32.high:
                low, high = 0 if value >= 0 else max(low, -I32.high), min(high, I32.high)
            terms = frozenset([(Atom(param, (), value, low, high), 1)])
            self._symbols[param] = Sum(terms, 0)
            if (low, high) != (param.type.low, param.type.high):
                self._classes[terms] = low, high
        return self._symbols[param]

    def limits_of(self, param: Param) -> tuple[float, ...]:
        """A float parameter is assumed to keep its sign, and roughly its size. NaN stands for no assumption."""
        value = self.values[param]
        for low, high in _MAGNITUDES if self._trusts_floats else ():
            if low <= abs(value) <= high:
                return self.floats.setdefault(param, (-high, -low) if value < 0 else (low, high))
        return (math.nan,)

    def define(self, bound: Bound, name: str) -> Param:
        """A new parameter, for a bound that fits 64 bits."""
        param = Param(I64, name)
        self.defined[param] = self._symbols[param] = bound
        return param

    def holds(self, a: Bound, b: Bound) -> bool:
        """Whether `a <= b` in this call, and so from now on in each that meets the precondition."""
        if (a if isinstance(a, int) else a.high) <= (b if isinstance(b, int) else b.low):
            return True
        if value_of(a) > value_of(b):
            return False
        gap = b - a
        if isinstance(gap, int) or gap.low >= 0:
            return True
        if self.trusting:
            # A sum and its negation share one entry.
            rising = min(gap.terms, key=lambda term: id(term[0]))[1] > 0
            terms = gap.terms if rising else frozenset([(atom, -factor) for atom, factor in gap.terms])
            low, high = self.limits.get(terms, (None, None))
            if rising:
                self.limits[terms] = -gap.offset if low is None else max(low, -gap.offset), high
            else:
                self.limits[terms] = low, gap.offset if high is None else min(high, gap.offset)
        return self.trusting

    def decides(self, a: Bound, b: Bound) -> bool:
        """As `holds`, but a no is assumed too. Then one odd call does not leave slow code for all that follow it."""
        if self.holds(a, b):
            return True
        self.holds(b + 1, a)
        return False

    def precondition(self) -> list[tuple[Sum, int | None, int | None]]:
        """Sums, and the least and the most that each may be. Their order is the order in which to test them."""
        return [(Sum(terms, 0), *limits) for table in (self._classes, self.limits) for terms, limits in table.items()]


class Formulas:
    """Writes a Python function that computes bounds from the values of `params`, given as one sequence."""

    def __init__(self, params: Sequence[Param]) -> None:
        self._names: dict[object, str] = {param: f"p{position}" for position, param in enumerate(params)}
        self._lines = [f"[{', '.join(self._names.values())}] = values"]

    def name(self, item: Bound | Atom | Param) -> str:
        """A variable or a literal that holds the item from here on."""
        if isinstance(item, int):
            return str(int(item))
        if item not in self._names:
            if isinstance(item, Sum):
                terms = [self.name(atom) + f" * {factor}" * (factor != 1) for atom, factor in item.terms]
                formula = " + ".join(terms + [str(item.offset)] * bool(item.offset))
            else:
                assert isinstance(item, Atom)  # noqa: S101
                if isinstance(item.operation, Param):
                    return self._names[item.operation]
                formula = FORMULAS[item.operation].format(*map(self.name, item.args))
            self._names[item] = formula if formula.isidentifier() else f"t{len(self._names)}"
            if not formula.isidentifier():
                self._lines.append(f"{self._names[item]} = {formula}")
        return self._names[item]

    def require(self, bound: Bound | Param, low: float | None, high: float | None) -> None:
        """Makes the function give None unless the bound is within limits."""
        parts = [str(part) for part in (low, self.name(bound), high) if part is not None]
        self._lines.append(f"if not {' <= '.join(parts)}: return None")

    def function(self, result: Any) -> Callable[[Sequence[Any]], Any]:
        """`result` is a bound or a parameter, or nested sequences of those, which become tuples."""

        def spell(item: Any) -> str:
            return (
                f"({''.join(spell(each) + ', ' for each in item)})"
                if isinstance(item, tuple | list)
                else self.name(item)
            )

        ending = f"return {spell(result)}"
        scope: dict[str, Any] = {}
        exec("\n ".join(["def formulas(values):", *self._lines, ending]), scope)
        return scope.pop("formulas")  # type: ignore[no-any-return]
