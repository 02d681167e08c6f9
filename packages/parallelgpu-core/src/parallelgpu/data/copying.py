"""Copies linked objects without recursion, so that a chain may be of any length."""

import array
import copy
from collections.abc import Callable
from functools import cache
from operator import is_
from types import MemberDescriptorType, NoneType, SimpleNamespace
from typing import Any, cast

import numpy as np

from ..frontend.values import UNBOUND

_ATOMS = frozenset({NoneType, bool, int, float, complex, str, bytes})
ARRAYS = (np.ndarray, bytearray, array.array)


def blank(cls: type) -> Any:
    """An instance without attributes."""
    return SimpleNamespace.__new__(cls) if issubclass(cls, SimpleNamespace) else object.__new__(cls)


class Copier:
    """Lists, dicts, tuples, arrays and plain instances are copied. All else is shared."""

    def __init__(self, is_plain: Callable[[type], bool], copies: dict[int, tuple[Any, Any]] | None = None) -> None:
        self.copies = {} if copies is None else copies  # each original and its copy, by the original's id
        self.instances = 0
        self._slots_of: Callable[..., Any] = cache(lambda cls: _slots_of(cls) if is_plain(cls) else None)
        self._unfilled: list[tuple[Any, Any]] = []

    def __call__(self, thing: Any) -> Any:
        found = self._begin(thing)
        while self._unfilled:
            self._fill(*self._unfilled.pop())
        return found

    def _begin(self, thing: Any) -> Any:
        if (cls := type(thing)) in _ATOMS:
            return thing
        if known := self.copies.get(id(thing)):
            return known[1]
        if isinstance(thing, tuple):
            made = self._tuple(thing)
        elif isinstance(thing, ARRAYS):
            made = copy.copy(thing)
            if isinstance(thing, np.ndarray):
                cast(Any, made).setflags(write=thing.flags.writeable)
        elif isinstance(thing, list | dict | set):
            self._unfilled.append((thing, made := copy.copy(thing)))
        elif self._slots_of(cls) is not None:
            self._unfilled.append((thing, made := blank(cls)))
            self.instances += 1
        else:
            return thing
        self.copies[id(thing)] = thing, made
        return made

    def _tuple(self, outermost: tuple[Any, ...]) -> Any:
        """A tuple can only be made after those within it."""
        stack = [outermost]
        while stack:
            if inner := [item for item in stack[-1] if isinstance(item, tuple) and id(item) not in self.copies]:
                stack += inner
            elif id(old := stack.pop()) not in self.copies:
                items = list(map(self._begin, old))
                self.copies[id(old)] = old, old if all(map(is_, items, old)) else tuple.__new__(type(old), items)
        return self.copies[id(outermost)][1]

    def _fill(self, thing: Any, made: Any) -> None:
        if isinstance(thing, list):
            if not _ATOMS.issuperset(map(type, thing)):
                made[:] = map(self._begin, thing)
        elif isinstance(thing, dict):
            for key, value in thing.items():
                made[key] = self._begin(value)
        elif not isinstance(thing, set):
            for name, value in getattr(thing, "__dict__", {}).items():
                object.__setattr__(made, name, self._begin(value))
            for name in self._slots_of(type(thing)):
                if (value := getattr(thing, name, UNBOUND)) is not UNBOUND:
                    object.__setattr__(made, name, self._begin(value))


def _slots_of(cls: type) -> list[str] | None:
    """None for a class that is written in C, or whose copy would release what the original holds."""
    if hasattr(cls, "__del__") or cls is object:
        return None
    try:
        blank(cls)
    except TypeError:
        return None
    members = (pair for base in cls.__mro__ for pair in vars(base).items())
    return [name for name, member in members if isinstance(member, MemberDescriptorType) and name != "__dict__"]
