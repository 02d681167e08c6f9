"""Comparing tuples and lists, and looking for an item in one."""

import operator
import sys
from functools import partial
from typing import Any

from ...frontend.compiler import Compiler
from ...frontend.rules import implements, lowers
from ...frontend.values import Static, Val
from ..equality import matches


def compare_sequences(kind: Any, compare: Any, a: Any, b: Any) -> Any:
    """The first pair of items that differ decides."""
    if not isinstance(b, kind):
        return NotImplemented
    for left, right in zip(a, b, strict=False):
        if not matches(left, right):
            return compare is operator.ne if compare is operator.eq or compare is operator.ne else compare(left, right)
    return compare(len(a), len(b))


def _comparison(kind: type, compare: Any, c: Compiler, a: Val, b: Val) -> Val:
    return c.apply(compare_sequences, Static(kind), Static(compare), a, b)


@implements((tuple, "index"), (list, "index"))
def _index(items: Any, wanted: Any, start: int = 0, stop: int = sys.maxsize, /) -> int:
    within = range(len(items))[start:stop]
    for position, item in enumerate(items):
        if within.start <= position < within.stop and matches(item, wanted):
            return position
    raise ValueError(f"{wanted!r} is not in {type(items).__name__}")


implements(operator.indexOf)(lambda items, wanted: _index(items, wanted))


@implements((tuple, "count"), (list, "count"), operator.countOf)
def _count(items: Any, wanted: Any) -> int:
    return sum(1 for item in items if matches(item, wanted))


for _kind in (tuple, list):
    for _name in ("eq", "ne", "lt", "le", "gt", "ge"):
        lowers((_kind, f"__{_name}__"))(partial(_comparison, _kind, getattr(operator, _name)))
