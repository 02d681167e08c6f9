"""The functions that reduce an iterable to one value."""

import functools
import operator
from functools import partial
from typing import Any

from ...frontend.compiler import Compiler
from ...frontend.failures import Misuse
from ...frontend.numbers import Number
from ...frontend.rules import implements, intrinsic, lowers
from ...frontend.values import Mapping, Static, Tuple, Val
from ..keyed.local_sets import in_any_order
from ..primitives import Absent, fail_like
from ..scalars import ints


@implements(sum)
def _sum(items: Any, /, start: Any = 0) -> Any:
    for item in items:
        start = start + item
    return start


@implements(any)
def _any(items: Any) -> bool:
    for item in items:  # noqa: SIM110
        if item:
            return True
    return False


@implements(all)
def _all(items: Any) -> bool:
    return not any(not item for item in items)


@intrinsic
def _better(c: Compiler, beats: Static, best: Val, rival: Val) -> Val:
    """`rival if beats(rival, best) else best`. For like integers, in the form that interval analysis reads best."""
    match best, rival:
        case Number(kind="i" | "u"), Number() if best.cls is rival.cls and ints.is_plain(best, rival):
            return Number(best.cls, c.build.op("min" if beats.object is operator.lt else "max", best.bits, rival.bits))
    return c.choose(c.truth(c.call(beats, rival, best)), lambda: rival, lambda: best)


def _best_of(function: Any, beats: Any, items: Any, /, key: Any = None, default: Any = Absent) -> Any:
    best: Any = Absent
    best_key: Any = Absent
    for item in in_any_order(items) if key is None else items:
        if key is None:
            best = item if best is Absent else _better(beats, best, item)
        else:
            item_key = key(item)
            if best_key is Absent or beats(item_key, best_key):
                best, best_key = item, item_key
    if best is Absent and default is Absent:
        fail_like(function, ())
    return default if best is Absent else best


def _extreme(function: Any, beats: Any, c: Compiler, /, *args: Val, **keywords: Val) -> Val:
    if not args or (len(args) > 1 and "default" in keywords):
        c.fail(Misuse(Static(function), args, Mapping.of(keywords)))
    if len(args) == 2 and not keywords:
        return c.apply(_better, Static(beats), *args)
    return c.apply(_best_of, Static(function), Static(beats), args[0] if len(args) == 1 else Tuple(args), **keywords)


lowers(min, pure=True, unions=True)(partial(_extreme, min, operator.lt))
lowers(max, pure=True, unions=True)(partial(_extreme, max, operator.gt))


@implements(functools.reduce)
def _reduce(function: Any, items: Any, initial: Any = Absent) -> Any:
    for item in items:
        initial = item if initial is Absent else function(initial, item)
    if initial is Absent:
        raise TypeError("reduce() of empty iterable with no initial value")
    return initial
