"""Checks the ends of a count that comes from data, such as `range(starts[i], starts[i + 1])`, before its loop.

Interval analysis then proves the check of each pass. This is a guess, as a later pass may fail too soon.
"""

from collections.abc import Iterator, Mapping

from ..ir import Block, Body, Const, If, Kernel, Loop, Op, Param, Rewriter, Statement, Value, escapes
from .guessing import wrong_guess_record
from .induction import Count, count_of
from .ranges import Ranges, shift_of
from .symbols import value_of


def check_spans_first(kernel: Kernel, ranges: Ranges) -> Kernel | None:
    """None if no loop gains."""
    counts = {each: ranges.induction.whole_count(each) for each in ranges.operands if isinstance(each, Loop)}
    spans = {
        loop: (count, found) for loop, count in counts.items() if count and (found := _indices(loop, count, ranges))
    }
    return _Checker(spans, ranges).rewrite(kernel) if spans else None


def _indices(loop: Loop, count: Count, ranges: Ranges) -> list[tuple[int, Value]]:
    """For each index that every pass checks, what it adds to the counter, and the length that it must stay below."""
    found = list[tuple[int, Value]]()
    for check in filter(ranges.is_open_check, _certain(loop.body[2:])):
        match check.args[0]:
            case Op(name="outside", args=(Op(name="from_end") as position, Param() | Const() as length)):
                index = position.args[0]
                root, shift = (index.args[0], shift_of(index)) if isinstance(index, Op) else (index, (0,))
                if root is count.cursor and shift and not ranges.may_count_from_the_end(position):
                    found.append((*shift, length))
    return found


def _certain(body: Body) -> Iterator[Statement]:
    """What surely runs, if no check fails and no inner count is empty."""
    for each in body:
        yield each
        if isinstance(each, Block):
            yield from _certain(each.body)
        elif isinstance(each, Loop) and count_of(each):
            yield from _certain(each.body[2:])
        if escapes([each]):
            return


class _Checker(Rewriter):
    def __init__(self, spans: Mapping[Loop, tuple[Count, list[tuple[int, Value]]]], ranges: Ranges) -> None:
        super().__init__()
        self._spans, self._ranges = spans, ranges

    def loop(self, loop: Loop) -> None:
        if loop in self._spans:
            (count, indices), op = self._spans[loop], self.build.op
            self.values.update(zip(loop.params, self.args(loop), strict=True))
            self.body(loop.body[:2])  # an empty count may have any ends
            shift, length = max(indices, key=lambda each: each[0] - value_of(self._ranges.of(each[1]).low))
            low, high = -min(shift for shift, _ in indices), op("sub", length, shift)
            start, stop = (self.values.get(each, each) for each in (count.start, count.stop))
            for outside in (op("lt", start, low), op("le", high, start), op("le", stop, low), op("lt", high, stop)):
                with self.build.nest(If((outside,))):
                    self.build.fail(wrong_guess_record())
        super().loop(loop)
