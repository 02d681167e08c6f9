"""What is known of the values at one point of a kernel, given the branches that lead there."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import NamedTuple, TypeAlias

from ..ir import Const, Op, Param, Value
from . import reals
from .intervals import EITHER, NAN, ONE, WHOLE, ZERO, Interval
from .symbols import Assumptions, value_of

Subject: TypeAlias = Value | tuple[Value, Value]  # a pair stands for its difference
_CARRIED = 32  # the most refinements that outlive a block


class Arrival(NamedTuple):
    """One way to the end of a block."""

    args: tuple[Value, ...]
    intervals: tuple[Interval, ...]
    refinements: dict[Subject, Interval]


class Facts:
    def __init__(self, assumptions: Assumptions) -> None:
        self.assumptions = assumptions
        self.ranges: dict[Value, Interval] = {}  # as each value is where it is defined
        self.roots: dict[Value, tuple[Value, int]] = {}  # a value that is another plus a constant shares its facts
        self.sources: dict[Value, tuple[int, list[Arrival]]] = {}  # of a block's parameter, with its position
        self._refined: dict[Subject, Interval] = {}
        self._trail: list[tuple[Subject, Interval | None]] = []

    def root(self, value: Value) -> tuple[Value, int]:
        return self.roots.get(value) or (value, 0)

    def of(self, value: Value) -> Interval:
        root, offset = self.roots.get(value) or (value, 0)
        found = self._refined.get(root) or self.ranges.get(root) or self._given(root)
        return found.shifted(offset) if offset else found

    def _given(self, value: Value) -> Interval:
        found = WHOLE[value.type]
        if isinstance(value, Const):
            found = reals.spanning(value.value) if value.type.kind == "f" else ZERO.shifted(int(value.value))
        elif isinstance(value, Param) and value.type.kind == "i":
            found = Interval(*[self.assumptions.symbol(value)] * 2)
        self.ranges[value] = found
        return found

    def difference(self, a: Value, b: Value) -> Interval:
        (left, ahead), (right, behind) = self.root(a), self.root(b)
        if left is right:
            return ZERO.shifted(ahead - behind)
        apart, related = self.of(a).minus(self.of(b)), self._refined.get((left, right))
        return apart.meet(related.shifted(ahead - behind)) if related else apart

    def mark(self) -> int:
        return len(self._trail)

    @contextmanager
    def scope(self) -> Iterator[None]:
        """Forgets afterwards what is assumed inside."""
        mark = self.mark()
        yield
        while len(self._trail) > mark:
            subject, before = self._trail.pop()
            if before is None:
                del self._refined[subject]
            else:
                self._refined[subject] = before

    def refinements(self, mark: int) -> dict[Subject, Interval]:
        return {subject: self._refined[subject] for subject, _ in self._trail[max(mark, self.mark() - _CARRIED) :]}

    def resume(self, arrival: Arrival) -> None:
        """Takes up what was known on a path that turns out to be the only one here."""
        for subject, interval in arrival.refinements.items():
            self._refine(subject, interval)

    def assume(self, condition: Value, truth: bool) -> None:
        condition, _ = self.root(condition)
        if self.of(condition) != EITHER:
            return
        self._refine(condition, ONE if truth else ZERO)
        if condition in self.sources:
            position, arrivals = self.sources[condition]
            ways = [each for each in arrivals if each.intervals[position] != (ZERO if truth else ONE)]
            if len(ways) == 1:
                self.resume(ways[0])
                self.assume(ways[0].args[position], truth)
        elif isinstance(condition, Op) and condition.args[-1].type.kind != "f":
            self._assume_operands(condition.name, condition.args[0], condition.args[-1], truth)
        elif isinstance(condition, Op):
            for position, interval in reals.consequences(condition.name, truth, *map(self.of, condition.args)):
                self._narrow(operand := condition.args[position], interval)
                if isinstance(operand, Op) and operand.name == "fabs" and interval.high != NAN:
                    self._narrow(operand.args[0], Interval(-interval.high, interval.high))

    def _assume_operands(self, name: str, a: Value, b: Value, truth: bool) -> None:
        match name, truth:
            case "not", _:
                self.assume(a, not truth)
            case ("and", True) | ("or", False):
                self.assume(a, truth)
                self.assume(b, truth)
            case "and" | "or", _:
                for known, other in ((a, b), (b, a)):
                    if self.of(known) == (ZERO if truth else ONE):
                        self.assume(other, truth)
            case "lt" | "le", True:
                self._order(a, b, int(name == "lt"))
            case "lt" | "le", False:
                self._order(b, a, int(name == "le"))
            case ("eq", True) | ("ne", False):
                self._order(a, b, 0)
                self._order(b, a, 0)
            case "eq" | "ne", _:
                apart = self.difference(a, b)  # as `r != height - 1` does, this may cut off one end
                for excess, small, large in ((apart.high, a, b), (-apart.low, b, a)):
                    if value_of(excess) == 0 and self.assumptions.holds(excess, 0):
                        self._order(small, large, 1)
                        break
            case "outside", False:
                self._narrow(a, Interval(0, self.of(a).high))
                self._order(a, b, 1)

    def _order(self, a: Value, b: Value, gap: int) -> None:
        """Notes that `a + gap <= b`."""
        small, large = self.of(a), self.of(b)
        self._narrow(a, Interval(small.low, large.high - gap))
        self._narrow(b, Interval(small.low + gap, large.high))
        if not (small.is_point or large.is_point):
            (left, ahead), (right, behind) = self.root(a), self.root(b)
            apart = Interval(small.low - large.high, -gap).shifted(behind - ahead)
            self._refine((left, right), apart)
            self._refine((right, left), ZERO.minus(apart))

    def _narrow(self, value: Value, interval: Interval) -> None:
        root, offset = self.root(value)
        self._refine(root, interval.shifted(-offset))

    def _refine(self, subject: Subject, interval: Interval) -> None:
        before = self._refined.get(subject)
        known = self.of(subject) if isinstance(subject, Value) else before
        if known is None or not known.is_point:
            self._trail.append((subject, before))
            self._refined[subject] = known.meet(interval) if known else interval
