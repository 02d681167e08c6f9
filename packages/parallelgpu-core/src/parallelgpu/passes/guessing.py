"""Tightens the checks that remain to what data nearly always is: an index is not negative, and `int(x)` is small.

What follows them then needs no wrapping and half the bits. If a guess is wrong, the call runs again without any.
"""

from ..ir import U64, Atomic, Const, Fail, If, Kernel, Load, Op, Rewriter, Value, only_fails, walk
from .intervals import ZERO
from .ranges import Ranges
from .symbols import value_of

WRONG_GUESS = 2**31  # in a failure record, in place of a site
_SMALL = 2.0**30


def guess(kernel: Kernel, ranges: Ranges) -> Kernel | None:
    """None if there is nothing to guess, or if a second run could see what the first had written."""
    statements, written, subjects = list(walk(kernel.body)), kernel.written(), dict[If, Value]()
    for at, each in enumerate(statements):
        if isinstance(each, Load | Atomic) and each.storage in written and each.storage.space == "global":
            return None
        if isinstance(each, If) and ranges.operands.get(each, (ZERO,))[0] != ZERO and only_fails(each.body):
            match each.args[0]:
                case Op(name="outside", args=(Op(name="from_end") as position, _)) if position is statements[at - 2]:
                    index, length = ranges.operands[position]
                    if value_of(index.low) < -value_of(length.high):  # else it may be meant to count from the end
                        subjects[each] = position
                case Op(name="not", args=(fits,)) if real := _tested_by_int(fits):
                    subjects[each] = real
    return _Guesser(subjects).rewrite(kernel) if subjects else None


def _tested_by_int(fits: Value) -> Value | None:
    """The float, if this asks no more than whether it fits 64 bits."""
    match fits:
        case Op(name="and", args=(Op(name="lt", args=(real, high)), Op(name="le", args=(low, same)))) if real is same:
            limits = [each.value for each in (low, high) if isinstance(each, Const)]
            return real if real.type.kind == "f" and limits == [-(2.0**63), 2.0**63] else None
    return None


def site_of(failure: Fail) -> int | None:
    """Where a failure that is no wrong guess lies."""
    choices = site.args if isinstance(site := failure.args[1], Op) else (site,)
    return next((each.value for each in choices if isinstance(each, Const) and each.value != WRONG_GUESS), None)


class _Guesser(Rewriter):
    def __init__(self, subjects: dict[If, Value]) -> None:
        super().__init__()
        self._subjects, self._positions = subjects, {each for each in subjects.values() if each.type.kind == "i"}

    def op(self, op: Op, args: list[Value]) -> Value:
        return args[0] if op in self._positions else super().op(op, args)

    def branch(self, branch: If, condition: Value) -> None:
        if not (subject := self._subjects.get(branch)):
            return super().branch(branch, condition)
        op, fails = self.build.op, condition
        if subject not in self._positions:
            real = self.values.get(subject, subject)
            condition = op("not", op("and", op("lt", -_SMALL, real), op("lt", real, _SMALL)))
        with self.build.nest(If((condition,))):
            if isinstance(subject, Op) and subject in self._positions:
                index, length = self.args(subject)
                fails = op("outside", op("from_end", index, length), length)
            self.body(branch.body[:-1])
            rank, site, *words = self.args(branch.body[-1])
            self.build.fail([rank, op("select", fails, site, WRONG_GUESS, to=U64), *words])
        return None
