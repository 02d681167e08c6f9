"""`itertools`."""

import itertools
import operator
from collections.abc import Callable
from typing import Any

from ... import ir
from ...frontend.compiler import Compiler
from ...frontend.flow import Register
from ...frontend.iteration import MAX_COPIES, iterate
from ...frontend.rules import implements, intrinsic
from ...frontend.values import Producer, Sequence, Val, value_class
from ..primitives import Absent


@implements(itertools.count)
def _count(start: Any = 0, step: Any = 1) -> Any:
    while True:
        yield start
        start = start + step


@implements(itertools.repeat)
def _repeat(object: Any, times: Any = None) -> Any:
    for _ in itertools.count() if times is None else range(times):
        yield object


@implements(itertools.chain.from_iterable)
def _chain(iterables: Any) -> Any:
    for items in iterables:
        for item in items:  # noqa: UP028
            yield item


implements(itertools.chain)(lambda *iterables: _chain(iterables))


@implements(itertools.accumulate)
def _accumulate(iterable: Any, func: Any = None, *, initial: Any = None) -> Any:
    total = Absent if initial is None else initial
    if initial is not None:
        yield initial
    for item in iterable:
        total = item if total is Absent else total + item if func is None else func(total, item)
        yield total


@implements(itertools.pairwise)
def _pairwise(items: Any) -> Any:
    previous: Any = Absent
    for item in items:
        if previous is not Absent:
            yield previous, item
        previous = item


@implements(itertools.takewhile)
def _take_while(keep: Any, items: Any) -> Any:
    for item in items:
        if not keep(item):
            return
        yield item


@implements(itertools.starmap)
def _star_map(function: Any, items: Any) -> Any:
    for args in items:
        yield function(*args)


@implements(itertools.islice)
def _islice(items: Any, *bounds: Any) -> Any:
    start, stop, step = (None, bounds[0], None) if len(bounds) == 1 else (*bounds, None)[:3]
    first, stride = 0 if start is None else operator.index(start), 1 if step is None else operator.index(step)
    if first < 0 or stride < 1 or (stop is not None and stop < 0):
        raise ValueError("islice() takes bounds that are not negative, and a positive step")
    if stop == 0:
        return
    for position, item in enumerate(items):
        if position >= first and (position - first) % stride == 0:
            yield item
        if position + 1 == stop:
            return


def _reusable(items: Any) -> Any:
    """Python takes all the items first, so a later change is not seen."""
    return items if isinstance(items, (tuple, range, str, bytes)) else list(items)


@value_class
class _Nested(Producer):
    """One level of several. A generator's short loops are all unrolled, which here would multiply without bound."""

    items: Val

    @property
    def python_type(self) -> type:
        return _Nested

    def produce(self, c: Compiler, run: Callable[[Val], Any], changing: list[Register] | None) -> None:
        length = self.items.length(c) if isinstance(self.items, Sequence) else None
        is_few = isinstance(length, ir.Const) and c.budget.copies * length.value <= MAX_COPIES
        iterate(c, self.items, run, changing, unroll=is_few)


_nested = intrinsic(lambda c, items: _Nested(items))


def _product_after(chosen: Any, pools: Any) -> Any:
    if not pools:
        yield chosen
        return
    for item in _nested(pools[0]):
        for found in _product_after((*chosen, item), pools[1:]):  # noqa: UP028
            yield found


implements(itertools.product)(lambda *pools, repeat=1: _product_after((), tuple(map(_reusable, pools)) * repeat))


def _choices_after(taken: Any, pool: Any, count: int, in_order: bool) -> Any:
    if len(taken) == count:
        yield tuple(pool[position] for position in taken)
        return
    for position in _nested(range(taken[-1] + 1 if in_order and taken else 0, len(pool))):
        if in_order or position not in taken:
            for found in _choices_after((*taken, position), pool, count, in_order):  # noqa: UP028
                yield found


implements(itertools.combinations)(lambda iterable, r: _choices_after((), _reusable(iterable), r, True))


@implements(itertools.permutations)
def _permutations(iterable: Any, r: Any = None) -> Any:
    pool = _reusable(iterable)
    return _choices_after((), pool, len(pool) if r is None else r, False)
