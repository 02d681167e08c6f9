"""Guesses that a call is as nearly all are: no check fails, an index is not negative, and `int(x)` is small.

A check then only has to stop the launch, and what follows it needs no wrapping and half the bits. If a guess is
wrong, the call is undone, and runs again without any.
"""

from ..ir import U64, Const, Fail, If, Kernel, Op, Rewriter, Value, const, walk
from .ranges import Ranges
from .symbols import value_of

WRONG_GUESS = 2**31  # in a failure record, in place of a site
_SMALL = 2.0**30


def wrong_guess_record() -> tuple[Value, ...]:
    return const(U64, 0), const(U64, WRONG_GUESS)


def guess_success(kernel: Kernel) -> None:
    """Makes every failure final, so that nothing has to word it or to find the lowest."""
    for each in walk(kernel.body):
        if type(each) is Fail:
            each.args = wrong_guess_record()


def tighten_checks(kernel: Kernel, ranges: Ranges) -> Kernel | None:
    """None if there is nothing to tighten. The result is right only after `guess_success`."""
    statements, subjects = list(walk(kernel.body)), dict[If, Value]()
    for at, each in enumerate(statements):
        if ranges.is_open_check(each):
            match each.args[0]:
                case Op(name="outside", args=(Op(name="from_end") as position, _)) if position is statements[at - 2]:
                    if value_of(ranges.operands[position][0].low) < 0 and not ranges.may_count_from_the_end(position):
                        subjects[each] = position
                case Op(name="not", args=(fits,)) if real := _tested_by_int(fits):
                    subjects[each] = real
    return _Tightener(subjects).rewrite(kernel) if subjects else None


def _tested_by_int(fits: Value) -> Value | None:
    """The float, if this asks no more than whether it fits 64 bits."""
    match fits:
        case Op(name="and", args=(Op(name="lt", args=(real, high)), Op(name="le", args=(low, same)))) if real is same:
            limits = [each.value for each in (low, high) if isinstance(each, Const)]
            return real if real.type.kind == "f" and limits == [-(2.0**63), 2.0**63] else None
    return None


class _Tightener(Rewriter):
    def __init__(self, subjects: dict[If, Value]) -> None:
        super().__init__()
        self._subjects, self._positions = subjects, {each for each in subjects.values() if each.type.kind == "i"}

    def op(self, op: Op, args: list[Value]) -> Value:
        return args[0] if op in self._positions else super().op(op, args)

    def branch(self, branch: If, condition: Value) -> None:
        if (subject := self._subjects.get(branch)) and subject not in self._positions:
            op, real = self.build.op, self.values.get(subject, subject)
            condition = op("not", op("lt", op("fabs", real), _SMALL))
        super().branch(branch, condition)
