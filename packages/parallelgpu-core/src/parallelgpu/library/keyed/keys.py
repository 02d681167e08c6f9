"""When two keys are the same, and the search for one that dicts and sets made in a loop body share."""

import operator
from typing import Any, cast

import numpy as np

from ...frontend.compiler import Compiler
from ...frontend.numbers import boolean
from ...frontend.rules import intrinsic
from ...frontend.values import Static, Tuple, Val
from ..equality import matches
from ..special_methods import is_in_python


@intrinsic
def require_hashable(c: Compiler, key: Val) -> None:
    if key.python_type.__hash__ is None:
        c.fail_with(TypeError, "unhashable type: {!r}", Static(key.python_type.__name__))
    for item in key.items if isinstance(key, Tuple) else ():
        c.apply(require_hashable, item)


@intrinsic
def is_same_key(c: Compiler, a: Val, b: Val) -> Val:
    """Python compares only keys whose hashes agree, so NumPy's own `==`, which rounds and broadcasts, has no say."""
    classes = {a.python_type, b.python_type}
    if any(are_tuples := [issubclass(cls, tuple) for cls in classes]):
        return c.apply(_are_same_keys, a, b) if all(are_tuples) else boolean(False)
    if any(is_in_python(cls, "__eq__") and cast(Any, cls).__hash__ is object.__hash__ for cls in classes):
        return c.apply(operator.is_, a, b)
    if len(classes) > 1 and any(issubclass(cls, float | complex | np.inexact) for cls in classes):
        a, b = (c.apply(np.generic.item, key) if issubclass(key.python_type, np.generic) else key for key in (a, b))
        return c.apply(operator.eq, a, b)
    return c.apply(matches, a, b)


def _are_same_keys(a: Any, b: Any) -> bool:
    return len(a) == len(b) and all(map(is_same_key, a, b))


class Keyed:
    _keys: Any

    def _position(self, key: Any) -> int:
        require_hashable(key)
        for position, each in enumerate(self._keys):
            if is_same_key(each, key):
                return position
        return -1

    def __contains__(self, key: Any) -> bool:
        return self._position(key) >= 0

    def __len__(self) -> int:
        return len(self._keys)
