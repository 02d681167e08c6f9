"""When two keys are the same, and the search for one that dicts and sets made in a loop body share."""

from typing import Any

from ...frontend.compiler import Compiler
from ...frontend.numbers import boolean
from ...frontend.rules import intrinsic
from ...frontend.values import Val
from ..equality import matches
from ..primitives import fail_like


@intrinsic
def is_same_key(c: Compiler, a: Val, b: Val) -> Val:
    """Their hashes keep Python from comparing a NumPy scalar with each item of a tuple."""
    are_tuples = [issubclass(each.python_type, tuple) for each in (a, b)]
    return (
        c.apply(_are_same_keys if all(are_tuples) else matches, a, b) if len(set(are_tuples)) == 1 else boolean(False)
    )


def _are_same_keys(a: Any, b: Any) -> bool:
    return len(a) == len(b) and all(map(is_same_key, a, b))


class Keyed:
    _keys: Any

    def _position(self, key: Any) -> int:
        if type(key).__hash__ is None:
            fail_like(hash, key)
        for position, each in enumerate(self._keys):
            if is_same_key(each, key):
                return position
        return -1

    def __contains__(self, key: Any) -> bool:
        return self._position(key) >= 0

    def __len__(self) -> int:
        return len(self._keys)
