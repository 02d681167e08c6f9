"""Tells whether an object that the host reads for a loop holds something that the loop changes."""

import gc
from collections.abc import Callable, Iterable, Iterator
from types import FunctionType, ModuleType
from typing import Any

import numpy as np

from .. import ir
from ..frontend.compiler import Compiler
from ..frontend.sources import Source
from .arrays import Place
from .copying import ARRAYS
from .storages import Storages

_CODE = type, ModuleType, FunctionType


def places_of(c: Compiler, storages: set[ir.Storage]) -> list[Source]:
    """Of those that are the user's arrays."""
    backings = c.service(Storages).backings
    return [each.source for storage, each in backings.items() if storage in storages and not each.temporary]


def reached_from(starts: Iterable[Any], parts_of: Callable[[Any], Iterable[Any]]) -> Iterator[Any]:
    seen, pending = dict[int, Any](), list(starts)
    while pending:
        if id(thing := pending.pop()) not in seen:
            seen[id(thing)] = thing
            yield thing
            pending += parts_of(thing)


def held_by(thing: object) -> Iterator[Any]:
    """An object, and all the data within it."""
    return reached_from([thing], lambda x: () if isinstance(x, _CODE) else gc.get_referents(x))


def any_among(things: Iterable[Any], members: Iterable[object], places: Iterable[Place]) -> bool:
    """Whether one of the things is among those members, or is an array in those places."""
    changed = set(map(id, members))
    arrays = [place.holder for place in places if isinstance(place.holder, np.ndarray)]
    return bool(changed or arrays) and any(
        id(thing) in changed or (isinstance(thing, ARRAYS) and any(np.may_share_memory(thing, x) for x in arrays))
        for thing in things
    )
