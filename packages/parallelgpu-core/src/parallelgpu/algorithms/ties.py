"""Words that tell which of a total's equal extremes plain Python would keep.

Each is gathered by the same atomic operation as the extreme itself. "rmin" and "rmax" take the total second, and so
keep the last of equal operands, where "min" and "max" keep the first.
"""

from functools import partial
from typing import Any

import numpy as np

from .. import ir
from ..data.arrays import ONE, ZERO, Array
from ..frontend.compiler import Compiler
from ..frontend.numbers import Number
from ..frontend.rules import intrinsic
from ..frontend.totals import Place
from ..frontend.values import Static, Val
from .ordering import ordinal

_RANKS = 2**31 - 1  # a mask for the bits of a `tie_breaker` that hold an iteration's rank
_TURNS = 2**23 - 1  # likewise, for those of a `zero_word` that count within an iteration
_FROM_LAST = "max", "rmin"  # their atomic operation finds the wanted rank only if ranks count down


def tie_breaker(total: Any, operation: str, number: Any) -> Any:
    """The number's place at or between the float32s, above the iteration's rank, since one word must hold both."""
    near, rank = np.float32(number) + np.float32(0), min(_rank(), np.uint64(_RANKS))
    place = 2 * ordinal(near) + (float(number) > float(near)) - (float(number) < float(near))
    best, merit = _own_word(total, "best"), place if operation.endswith("max") else ~place
    if merit == best[0] and not operation.startswith("r"):
        rank = np.uint64(_RANKS)  # it loses to an earlier operand of the same iteration
    best[0] = max(best[0], merit)
    return place * (_RANKS + 1) + (_RANKS - rank if operation in _FROM_LAST else rank)


def rank_in(tie_breaker: int, operation: str) -> int:
    """On the host."""
    return (~tie_breaker if operation in _FROM_LAST else tie_breaker) & _RANKS


def zero_word(total: Any, operation: str, zero: Any) -> Any:
    """A zero's sign, below its place in the loop's order. The two zeros tie, although their ordinals differ."""
    earlier = _own_word(total, "zeros")
    order = min(_rank(), np.uint64(2**63 // (_TURNS + 1) - 1)) * (_TURNS + 1) + min(earlier[0], np.uint64(_TURNS))
    earlier[0] += 1
    return (~order if operation in _FROM_LAST else order) << 1 | np.signbit(zero)


def zero_in(zero_word: int) -> float:
    """On the host."""
    return -0.0 if zero_word & 1 else 0.0


@intrinsic
def _rank(c: Compiler) -> Val:
    return Number(np.uint64, c.rank())


class _OwnWords(dict[tuple[int, str, str], ir.Storage]):
    def __init__(self, c: Compiler) -> None:
        super().__init__()
        c.finishers.append(partial(self._clear_first, c))

    def _clear_first(self, c: Compiler) -> None:
        c.build.body[:0] = [ir.Store(storage, (ZERO, ir.const(ir.U64, 0))) for storage in self.values()]


@intrinsic
def _own_word(c: Compiler, total: Place, purpose: Static) -> Val:
    """An array of one uint64 that belongs to the iteration, and starts as 0."""
    key = id(c.sources[total.holder]), total.name, purpose.object
    storage = c.service(_OwnWords).setdefault(key, ir.Storage(total.name, "private", ir.U64, 1))
    return Array(storage, np.dtype(np.uint64), 8, ZERO, (ONE,), (ONE,))
