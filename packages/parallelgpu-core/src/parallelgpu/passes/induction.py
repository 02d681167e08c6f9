"""Bounds a loop's parameters by how far each moves in a round, and by how many rounds there can be."""

from collections import Counter
from collections.abc import Mapping, Sequence, Set
from functools import reduce
from typing import NamedTuple

from ..ir import I32, I64, U32, Const, If, Jump, Loop, Op, Statement, Value, escapes
from .facts import Facts
from .intervals import INFINITY, NAN, ONE, WHOLE, ZERO, Interval
from .symbols import Bound, floor_divide, greatest, least, value_of

MAX_ROUNDS = 2**50  # that one run of a loop is taken to have: a nanosecond each would take 13 days
_FAR = 2**62  # the first guess for a counter, which leaves room for its step
_LADDERS = {-1: (0, I32.low, I64.low), 1: (I32.high, U32.high, I64.high)}
_PATIENCE = 2  # rounds in which a bound may follow the analysis, before it climbs a ladder


class Count(NamedTuple):
    """A loop that begins each round by leaving if `stop <= cursor`, and then never reads the cursor again."""

    cursor: Value
    start: Value
    stop: Value  # the same in every round


def count_of(loop: Loop) -> Count | None:
    match loop.body:
        case [Op(name="le", args=(stop, cursor)) as test, If(args=(condition,), body=[Jump(args=kept)]), *_]:
            if condition is test and cursor in loop.params and stop not in loop.params and cursor not in kept:
                return Count(cursor, loop.args[loop.params.index(cursor)], stop)
    return None


def stride_of(loop: Loop) -> tuple[Count, int] | None:
    """For a count over a range with a constant step above 1. Rather than wrap, its cursor goes to `stop`."""
    if count := count_of(loop):
        match loop.body[-1].args[loop.params.index(count.cursor)]:
            case Op(name="select", args=(Op(name="add_overflows", args=terms), stop, Op(name="add") as following)):
                cursor, step = terms
                if (cursor, stop, following.args) == (count.cursor, count.stop, terms) and isinstance(step, Const):
                    return (count, step.value) if step.value > 1 else None
    return None


class Induction:
    def __init__(self, facts: Facts, operands: Mapping[Statement, Sequence[Interval]], exact: Set[Value]) -> None:
        self._facts, self._operands, self._exact = facts, operands, exact
        self.steps: dict[Value, Interval] = {}  # what one round adds to a parameter
        self._totals: dict[Value, tuple[Value, Interval]] = {}  # its first value, and what all rounds add
        self._openings: dict[tuple[Value, int], int] = {}  # by parameter and direction, for when a loop is met again

    def whole_count(self, loop: Loop) -> Count | None:
        """If it steps by one, and runs to its end."""
        count = count_of(loop)
        is_whole = count and count.cursor.type is I64 and self.steps.get(count.cursor) == ONE
        return count if is_whole and not escapes(loop.body[2:]) else None

    def first_guess(self, loop: Loop, first: Sequence[Interval], follows_floats: bool) -> list[Interval]:
        guess = []
        for param, start, following in zip(loop.params, first, loop.body[-1].args, strict=True):
            match following:
                case _ if param.type.kind == "f":  # at most, it stays positive
                    self._openings[param, 1] = NAN
                    self._openings.setdefault((param, -1), 0 if follows_floats else -INFINITY)
                case Op(name="add" | "sub", args=(counter, Const(value=step))) if counter is param:
                    side = 1 if (step > 0) == (following.name == "add") else -1
                    self._openings.setdefault((param, side), side * _FAR)
            low, high = (self._openings.get((param, side), end) for side, end in zip((-1, 1), start, strict=True))
            guess.append(start.join(Interval(low, high).meet(WHOLE[param.type])))
        return guess

    def derive(self, loop: Loop, first: Sequence[Interval], following: Sequence[Interval]) -> list[Interval]:
        """What the parameters can be at the start of a round, if the guess has held in all rounds before it."""
        rounds: Bound = MAX_ROUNDS
        for param, value, start, end in zip(loop.params, loop.body[-1].args, first, following, strict=True):
            self.steps.pop(param, None)
            self._totals.pop(param, None)
            if param.type.kind in "iu" and (step := self._change(value, {param: ZERO}, param)):
                self.steps[param] = step
                for pace, distance in ((step.low, end.high - start.low), (-step.high, start.high - end.low)):
                    if self._facts.assumptions.holds(1, pace):
                        rounds = min(rounds, greatest(floor_divide(distance, pace), 0), key=value_of)
        derived = []
        for param, value, start, end in zip(loop.params, loop.args, first, following, strict=True):
            reach = start.join(end)
            if step := self.steps.get(param):
                total = Interval(least(step.low, 0), greatest(step.high, 0)).times(rounds)
                self._totals[param] = value, total
                # Where the last guess is too small, what follows from it is one step more, and no better a guess.
                guess, moved = self._facts.ranges[param], start.plus(total)
                inside = value_of(guess.low) <= value_of(reach.low) and value_of(reach.high) <= value_of(guess.high)
                reach = moved.meet(reach) if inside else moved
            derived.append(reach.simple().meet(WHOLE[param.type]))
        return derived

    def widen(
        self, loop: Loop, guess: Sequence[Interval], derived: Sequence[Interval], failures: Counter[object]
    ) -> list[Interval]:
        """The next guess, which equals the last if that is confirmed."""

        def bound(param: Value, side: int, guessed: Bound, needed: Bound) -> Bound:
            limit = value_of(WHOLE[param.type][side > 0])
            if guessed == limit or self._facts.assumptions.holds(side * needed, side * guessed):
                return guessed
            failures[param, side] += 1
            counts = param in self.steps and min(side * value_of(end) for end in self.steps[param]) > 0
            if failures[param, side] <= _PATIENCE and not counts and param.type.kind != "f":
                return needed
            ladder = [side * _FAR] if counts else _LADDERS[side] if param.type.kind != "f" else []
            rungs = [each for each in ladder if side * value_of(guessed) < side * each >= side * value_of(needed)]
            self._openings[param, side] = rung = side * min(side * each for each in (*rungs, limit))
            return rung

        return [
            Interval(bound(param, -1, old.low, new.low), bound(param, 1, old.high, new.high))
            for param, old, new in zip(loop.params, guess, derived, strict=True)
        ]

    def _change(self, value: Value, known: dict[Value, Interval | None], param: Value) -> Interval | None:
        """By how much `value` exceeds a parameter, if it is that plus terms that do not wrap."""
        root, offset = self._facts.root(value)
        if root not in known:
            known[root] = self._follow(root, known, param) if root.serial > param.serial else None
        return (change := known[root]) and change.shifted(offset)

    def _follow(self, value: Value, known: dict[Value, Interval | None], param: Value) -> Interval | None:
        choices: Sequence[Value] = ()
        if value in self._totals:
            start, total = self._totals[value]
            return (change := self._change(start, known, param)) and change.plus(total).simple()
        if value in self._facts.sources:
            position, arrivals = self._facts.sources[value]
            choices = [arrival.args[position] for arrival in arrivals]
        elif isinstance(value, Op) and value.name == "select":
            choices = value.args[1:]
        elif isinstance(value, Op) and value.name in ("add", "sub") and value in self._exact:
            left, right = self._operands[value]
            if change := self._change(value.args[0], known, param):
                return change.plus(right) if value.name == "add" else change.minus(right)
            if value.name == "add" and (change := self._change(value.args[1], known, param)):
                return change.plus(left)
        changes = [change for each in choices if (change := self._change(each, known, param))]
        return reduce(Interval.join, changes).simple() if choices and len(changes) == len(choices) else None
