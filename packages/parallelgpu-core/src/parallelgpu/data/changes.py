"""Tells whether an object that the host reads for a loop holds something that the loop changes."""

import gc
from collections.abc import Callable, Iterable
from types import FunctionType, ModuleType
from typing import Any

import numpy as np

from .. import ir
from ..frontend.compiler import Compiler
from ..frontend.sources import Source
from .arrays import Place
from .copying import ARRAYS
from .storages import Storages


def written_storages(c: Compiler) -> set[ir.Storage]:
    """Once the whole body is compiled."""
    return {each.storage for each in ir.walk(c.build.body) if isinstance(each, ir.Store | ir.Atomic)}


def places_of(c: Compiler, storages: set[ir.Storage]) -> list[Source]:
    """Of those that are the user's arrays."""
    backings = c.service(Storages).backings
    return [each.source for storage, each in backings.items() if storage in storages and not each.temporary]


def leads_to(
    start: object,
    members: Iterable[object],
    places: Iterable[Place],
    parts_of: Callable[[Any], Iterable[Any]] = gc.get_referents,
) -> bool:
    """Whether an object is, or holds, one of those members or an array in those places."""
    changed = set(map(id, members))
    arrays = [place.holder for place in places if isinstance(place.holder, np.ndarray)]
    seen, pending = set[int](), [start] if changed or arrays else []
    while pending:
        if id(thing := pending.pop()) in changed:
            return True
        if isinstance(thing, ARRAYS) and any(np.may_share_memory(thing, array) for array in arrays):
            return True
        if id(thing) not in seen and not isinstance(thing, type | ModuleType | FunctionType):
            seen.add(id(thing))
            pending += parts_of(thing)
    return False
