"""Makes formatted text show its values as they were when it was made, although the host formats them later.

What lies in registers is simply kept. What lies in memory is read at the `print`, and copied first only in a body
that may change it in between.
"""

from functools import partial
from typing import Any

import numpy as np

from ...data.lessons import Lessons, Recompile
from ...frontend.compiler import Compiler
from ...frontend.rules import intrinsic
from ...frontend.scratch import StoredRecord
from ...frontend.values import Identity, Mapping, Sequence, Static, Tuple, Union, Val
from ..primitives import refuse
from ..sequences.local_lists import SmallList
from .forms import Formatted

COLLECTIONS = list, tuple, bytearray, np.ndarray, np.void, np.record  # that `print` reads item by item


def formatted(function: Any, c: Compiler, *args: Val, **keywords: Val) -> Val:
    values: Any = Tuple((Tuple(args), Mapping.of(keywords)))
    given, named = _detached(_copied(c, values) if Formatted in c.service(Lessons) else values).items
    return Formatted(Static(function), given.items, named, c.epoch)


def require_current(c: Compiler, printed: Val) -> None:
    """Compiles again, with copies, if some text in it was made from memory that may since have changed."""
    for text in () if Formatted in c.service(Lessons) else printed.nested():
        if isinstance(text, Formatted) and text.epoch != c.epoch and any(map(_is_in_memory, text.nested())):
            c.service(Lessons)[Formatted] = True
            raise Recompile


def _is_in_memory(value: Val) -> bool:
    is_stored = isinstance(value, Sequence) and not isinstance(value, Tuple | SmallList)
    return isinstance(value, StoredRecord) or (is_stored and value.python_type in COLLECTIONS)


def _detached(part: Any) -> Any:
    """Out of reach of the changes that are made through an object's names."""
    if isinstance(part, Identity):
        return Identity(part.choice, ambiguous=True)
    return part.map_parts(_detached) if isinstance(part, Val) and not isinstance(part, Formatted) else part


def _copied(c: Compiler, value: Val) -> Val:
    if isinstance(value, Formatted) or not any(map(_is_in_memory, value.nested())):
        return value
    if isinstance(value, Union):
        return c.split(value, partial(_copied, c))
    if isinstance(value, StoredRecord):
        return _copied(c, value.loaded(c))
    if _is_in_memory(value):
        return c.apply(_copy_of_collection, value)
    copies = iter(c.in_turn(partial(_copied, c), [part for part in value.anatomy()[1] if isinstance(part, Val)]))
    return value.map_parts(lambda part: next(copies) if isinstance(part, Val) else part)


_copy = intrinsic(_copied)


def _copy_of_collection(items: Any) -> Any:
    if isinstance(items, np.ndarray):
        return items.copy()
    if not isinstance(items, (list, tuple)):
        refuse("format a record or a bytearray ahead of printing it", "Format it in the call of print().")
    return type(items)([_copy(item) for item in items])
