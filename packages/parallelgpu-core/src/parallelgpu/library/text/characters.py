"""Unicode's classes and cases of characters, from the running Python's own tables."""

import bisect
import sys
from functools import cache
from typing import Any

import numpy as np

from ...frontend.compiler import Compiler
from ...frontend.numbers import integer
from ...frontend.rules import intrinsic
from ...frontend.values import Static, Tuple, Val
from ..primitives import rarely
from .forms import constant_array


@cache
def _having(trait: str) -> Any:
    """The code points at which runs of characters with a trait, such as "isalpha", start and stop."""
    marks = getattr(np.strings, trait)(np.arange(sys.maxunicode + 1, dtype=np.uint32).view("U1"))
    return np.flatnonzero(np.diff(marks, prepend=False, append=False))


@intrinsic
def _boundaries(c: Compiler, trait: Static) -> Val:
    return constant_array(c, (_having, trait.object), _having(trait.object))


@intrinsic
def _ascii_runs(c: Compiler, like: Val, trait: Static) -> Val:
    test = getattr(str if issubclass(like.python_type, str) else bytes, trait.object)
    marks = [test(chr(point) if test.__objclass__ is str else bytes([point])) for point in range(128)]
    runs = np.flatnonzero(np.diff(marks, prepend=False, append=False)).reshape(-1, 2).tolist()
    return Tuple(tuple(Tuple(tuple(map(integer, run))) for run in runs))


def has_trait(like: Any, trait: str, point: int) -> bool:
    """`like` is the text that the character is from: bytes know only ASCII."""
    if isinstance(like, str) and rarely(point >= 128):
        return bisect.bisect(_boundaries(trait), point) % 2 == 1
    found = False
    for start, stop in _ascii_runs(like, trait):
        found |= (start <= point) & (point < stop)
    return found


@cache
def _case_table(method: str) -> Any:
    """The characters that change, above what they become: 0 for one that becomes several, or depends on its place."""
    cased = [np.arange(*run) for trait in ("islower", "istitle") for run in _having(trait).reshape(-1, 2)]
    changes = {point: getattr(chr(point), method)() for point in np.unique(np.concatenate(cased)).tolist()}
    unclear = "\N{GREEK CAPITAL LETTER SIGMA}" if method == "lower" else ""
    return np.transpose(
        [(old, ord(new) if len(new) == 1 and chr(old) != unclear else 0) for old, new in changes.items()]
    )


@intrinsic
def _cases(c: Compiler, method: Static) -> Val:
    return constant_array(c, (_case_table, method.object), np.ascontiguousarray(_case_table(method.object)))


def in_case(like: Any, method: str, point: int) -> int:
    """`method` is "lower" or "upper"."""
    if isinstance(like, str) and rarely(point >= 128):
        old, new = _cases(method)
        at = bisect.bisect_left(old, point)
        if at == len(old) or old[at] != point:
            return point
        if not new[at]:
            raise ValueError(f"a parallel loop cannot take {method}() of {chr(point)!r}, which is not one fixed letter")
        return int(np.int64(new[at]))
    first, shift = (65, 32) if method == "lower" else (97, -32)
    return point + shift * ((first <= point) & (point < first + 26))
