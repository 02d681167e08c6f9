"""Interval analysis: bounds every integer of a kernel, and decides the conditions that those bounds decide."""

from collections import Counter
from collections.abc import Sequence
from functools import reduce
from typing import TypeGuard

from ..ir import (
    BOOL,
    Block,
    Body,
    Const,
    If,
    Jump,
    Kernel,
    Loop,
    Op,
    Param,
    Repeat,
    Statement,
    Value,
    only_fails,
    walk,
)
from . import reals
from .facts import Arrival, Facts
from .induction import Count, Induction, count_of, stride_of
from .intervals import EITHER, ONE, WHOLE, ZERO, Arithmetic, Interval
from .symbols import Assumptions, Bound, floor_divide, highest, lowest, value_of

_VISITS_EACH, _SPARE_VISITS = 10, 3000  # past this much work, each loop gets one round


class Ranges(Facts):
    """A statement is absent from `operands` if it is never reached, or only words a failure."""

    def __init__(self, kernel: Kernel, extents: Sequence[Param], assumptions: Assumptions) -> None:
        super().__init__(assumptions)
        self.arithmetic = Arithmetic(assumptions)
        self.operands: dict[Statement, tuple[Interval, ...]] = {}  # as they are at that statement
        self.exact: set[Value] = set()  # the operations that do not wrap
        self.induction = Induction(self, self.operands, self.exact)
        statements = list(walk(kernel.body))
        self._hopes = _hopes(statements)
        # Regrouping would move the bounds of floats, and only checks gain from them.
        self._follows_floats = not kernel.fast_math and any(_tests_floats(each) for each in self._hopes)
        self._visits_left = _VISITS_EACH * len(statements) + _SPARE_VISITS
        self._strides = {x.body[1]: found for x in statements if isinstance(x, Loop) and (found := stride_of(x))}
        self._starts: dict[Block, int] = {}
        self._arrivals: list[tuple[Block, Arrival]] = []
        for param in kernel.params if self._follows_floats else ():
            if param.type.kind == "f":
                self.ranges[param] = reals.spanning(*assumptions.limits_of(param))
        for index, extent in zip(kernel.indices, extents, strict=True):
            self.ranges[index] = Interval(0, self.of(extent).high - 1)
        self.ranges.update({lane: Interval(0, extent - 1) for lane, extent in kernel.lanes.items()})
        with self.scope():
            self._body(kernel.body)

    def is_open_check(self, statement: Statement) -> TypeGuard[If]:
        """Whether it is a check that may fail."""
        is_check = isinstance(statement, If) and only_fails(statement.body)
        return is_check and self.operands.get(statement, (ZERO,))[0] != ZERO

    def may_count_from_the_end(self, position: Op) -> bool:
        """Whether an index can be negative only as far as its length allows, and so is probably meant to be."""
        index, length = self.operands[position]
        return -value_of(length.high) <= value_of(index.low) < 0

    def _body(self, body: Body) -> tuple[Interval, ...] | None:
        """Gives the operands of the body's Repeat, if that is reached."""
        self._visits_left -= len(body)
        for statement in body:
            operands = self.operands[statement] = tuple(map(self.of, statement.args))
            match statement:
                case Op():
                    if statement.type.kind != "f" or self._follows_floats:
                        self._define(statement, operands)
                case If():
                    if operands[0] != ZERO and not only_fails(statement.body):
                        with self.scope():
                            self.assume(statement.args[0], True)
                            self._body(statement.body)
                    if operands[0] == ONE:
                        break
                    self.assume(statement.args[0], False)
                    if statement in self._strides:
                        self._keep_in_step(*self._strides[statement])
                case Block():
                    if not self._block(statement):
                        break
                case Jump():
                    known = self.refinements(self._starts[statement.target])
                    self._arrivals.append((statement.target, Arrival(statement.args, operands, known)))
                case Loop():
                    self._loop(statement, operands)
                case Repeat():
                    return operands
        return None

    def _keep_in_step(self, count: Count, step: int) -> None:
        """The cursor of `range(start, stop, step)` may never come close to `stop`."""
        start, stop = self.of(count.start), self.of(count.stop)
        if start.is_point:
            last = start.low + floor_divide(stop.high - 1 - start.low, step) * step
            self._narrow(count.cursor, Interval(self.of(count.cursor).low, last))

    def _block(self, block: Block) -> bool:
        """Whether its end is reached."""
        first, self._starts[block] = len(self._arrivals), self.mark()
        with self.scope():
            self._body(block.body)
        arrivals = [arrival for target, arrival in self._arrivals[first:] if target is block]
        self._arrivals[first:] = [each for each in self._arrivals[first:] if each[0] is not block]
        if len(arrivals) == 1:
            self.resume(arrivals[0])
        for position, param in enumerate(block.params if arrivals else ()):
            self.sources[param] = position, arrivals
            self.ranges[param] = reduce(Interval.join, [each.intervals[position] for each in arrivals]).simple()
            self.roots.pop(param, None)
            if len(arrivals) == 1:
                self.roots[param] = self.root(arrivals[0].args[position])
        return bool(arrivals)

    def _loop(self, loop: Loop, first: tuple[Interval, ...]) -> None:
        """Guesses the parameters' intervals, and widens them until a round of the body confirms them all."""
        induction, limits, arrived = self.induction, self.assumptions.limits, len(self._arrivals)

        def one_round(guess: list[Interval]) -> list[Interval]:
            del self._arrivals[arrived:]
            self.ranges.update(zip(loop.params, guess, strict=True))
            with self.scope():
                following = self._body(loop.body)
            if following:
                self._leave_after_a_round(loop, dict(zip(loop.params, following, strict=True)), arrived)
            return list(first) if following is None else induction.derive(loop, first, following)

        guess, failures = induction.first_guess(loop, first, self._follows_floats), Counter[object]()
        while True:
            if self._visits_left < 0:
                guess = [WHOLE[param.type] for param in loop.params]
            self.assumptions.limits = dict(limits)  # a wrong guess leaves no assumption behind
            derived = one_round(guess)
            if (wider := induction.widen(loop, guess, derived, failures)) == guess:
                break
            guess = wider
        tighter = list(map(Interval.meet, guess, derived))
        pairs = zip(loop.params, guess, tighter, strict=True)
        changed = {param for param, old, new in pairs if old != new and param.type.kind != "f"}
        changed -= set((count_of(loop) or ())[:1])  # its test has told the body as much
        if changed and self._visits_left > 0:
            tighter = list(map(Interval.meet, tighter, one_round(tighter)))
        self.ranges.update(zip(loop.params, tighter, strict=True))

    def _leave_after_a_round(self, loop: Loop, following: dict[Value, Interval], position: int) -> None:
        """A count that surely runs leaves with what a round sets, such as the tag of a total that began as 0."""
        settled = {param: interval for param, interval in following.items() if interval in (ZERO, ONE)}
        if not (settled and (count := count_of(loop)) and self.operands[loop.body[1]] == (EITHER,)):
            return
        if self.assumptions.holds(self.of(count.start).high + 1, self.of(count.stop).low):
            block, (args, intervals, known) = self._arrivals[position]
            self._arrivals[position] = block, Arrival(args, tuple(map(settled.get, args, intervals)), known | settled)

    def _define(self, op: Op, operands: tuple[Interval, ...]) -> None:
        self.exact.discard(op)
        self.roots.pop(op, None)
        if op.name == "select" and operands[0] != EITHER:
            self.roots[op] = self.root(op.args[1 if operands[0] == ONE else 2])
        elif op.name == "select":
            self.ranges[op] = self._arm(op, True).join(self._arm(op, False)).simple()
        elif op.type.kind == "f":
            self.ranges[op] = reals.float_result(op, tuple(map(self._off_zero, op.args, operands)))
        elif op.args[0].type.kind == "f":
            self.ranges[op] = reals.integer_result(op, operands)
        elif op.type is BOOL:
            self.ranges[op] = self._decide(op, operands)
        elif op.name == "from_end" and self.assumptions.holds(0, operands[0].low):
            self.roots[op] = self.root(op.args[0])
        elif op.name in ("min", "max") and (rising := self._in_order(op, *operands)):
            self.roots[op] = self.root(rising[0] if op.name == "min" else rising[1])
        elif (result := self._unwrapped(op, operands)) and self.arithmetic.fits(result, op.type):
            self.ranges[op] = result
            self.exact.add(op)
            if shift := shift_of(op):
                root, offset = self.root(op.args[0])
                self.roots[op] = root, offset + shift[0]
        else:
            self.ranges[op] = WHOLE[op.type]

    def _in_order(self, op: Op, a: Interval, b: Interval) -> tuple[Value, ...] | None:
        """The operands, the lesser first. As in `row[1:-1]`, a length is assumed to stay beyond a constant."""
        low, high = self.difference(*op.args)
        if highest(high) <= 0 or lowest(low) >= 0:
            return op.args if highest(high) <= 0 else op.args[::-1]
        if a.is_point and b.is_point and int in (type(a.low), type(b.low)) and self.assumptions.trusting:
            return op.args if self.assumptions.decides(high, 0) else op.args[::-1]
        return None

    def _off_zero(self, operand: Value, interval: Interval) -> Interval:
        """A float keeps only the constant bounds of an integer. That a count is positive is worth assuming."""
        is_positive = operand.type.kind == "i" and lowest(interval.low) < 1 and self.assumptions.holds(1, interval.low)
        return Interval(1, interval.high) if is_positive else interval

    def _unwrapped(self, op: Op, operands: tuple[Interval, ...]) -> Interval | None:
        result = self.difference(*op.args) if op.name == "sub" else self.arithmetic.result(op, operands)
        return result and result.simple()

    def _arm(self, select: Op, truth: bool) -> Interval:
        arm = select.args[2 - truth]
        with self.scope():
            self.assume(select.args[0], truth)
            if isinstance(arm, Op) and arm.name == "sub" and arm in self.exact:  # as in abs()
                return self.of(arm).meet(self.difference(*arm.args))
            return self.of(arm)

    def _decide(self, op: Op, operands: tuple[Interval, ...]) -> Interval:
        a, b = operands[0], operands[-1]
        match op.name:
            case "not":
                return ONE.minus(a)
            case "and" | "or":
                return Interval(*map(min if op.name == "and" else max, a, b))  # type: ignore[arg-type]
            case "xor":
                return EITHER if EITHER in operands else ZERO if a == b else ONE
            case "outside":
                decides = self.assumptions.decides
                return ZERO if decides(0, a.low) and decides(self.difference(*op.args).high, -1) else EITHER
            case "eq" | "ne" | "lt" | "le":
                return self._compare(op)
        result = self._unwrapped(op, operands)
        return ZERO if result and self.arithmetic.fits(result, op.args[0].type) else EITHER

    def _compare(self, op: Op) -> Interval:
        low, high = self.difference(*op.args)

        def shows(truth: bool, margin: Bound) -> bool:
            hoped = self._hopes.get(op) is truth
            return self.assumptions.holds(0, margin) if hoped else lowest(margin) >= 0

        if op.name in ("lt", "le"):
            strict = int(op.name == "lt")
            return ONE if shows(True, -high - strict) else ZERO if shows(False, low + strict - 1) else EITHER
        is_hoped = self._hopes.get(op) is (op.name == "eq") and value_of(low) == value_of(high) == 0
        if low == high == 0 or (is_hoped and shows(op.name == "eq", low) and shows(op.name == "eq", -high)):
            return ONE if op.name == "eq" else ZERO
        if shows(op.name == "ne", low - 1) or shows(op.name == "ne", -high - 1):
            return ZERO if op.name == "eq" else ONE
        return EITHER


def shift_of(op: Op) -> tuple[int] | None:
    """The constant that an operation adds to its first operand, if that is all it does."""
    last = op.args[-1]
    if op.name in ("add", "sub") and isinstance(last, Const):
        return (last.value if op.name == "add" else -last.value,)
    return (0,) if op.name == "cast" and last.type is not BOOL else None


def _tests_floats(condition: Value) -> bool:
    return isinstance(condition, Op) and condition.args[0].type.kind == "f"


def _hopes(statements: list[Statement]) -> dict[Value, bool]:
    """The outcomes that are worth a precondition: checks pass, and numbers are usual. Users' branches get none."""
    hopes: dict[Value, bool] = {}
    for statement in reversed(statements):
        if not isinstance(statement, Op):
            if isinstance(statement, If) and (statement.rare or statement.is_check):
                hopes[statement.args[0]] = False
        elif statement.name == "select":
            match test := statement.args[0]:
                case Op(name="lt", args=(_, Const(value=0 | 64 as limit))):
                    hopes.setdefault(test, limit > 0)
                case Op(name="ne", args=(length, Const(value=1))) if length is statement.args[1]:  # no broadcasting
                    hopes.setdefault(test, True)
                case Op(name="ne") if isinstance(stride := statement.args[1], Const) and stride.value == 0:  # likewise
                    hopes.setdefault(test, False)
                case Op(name="lt", args=(Const(value=0), _)):
                    hopes.setdefault(test, statement.type is BOOL or statement.type.kind == "i")
        elif statement in hopes and statement.name in ("and", "or", "not"):
            hopes.update(dict.fromkeys(statement.args, hopes[statement] != (statement.name == "not")))
    return hopes
