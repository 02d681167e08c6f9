"""What some functions that the host runs may read, judged by the names that they mention."""

import gc
import sys
import sysconfig
from collections import deque
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import is_dataclass
from functools import cached_property, partial
from types import CodeType, FunctionType, ModuleType
from typing import Any

from ..bytecode import names_read, names_used_whole
from ..frontend.compiler import is_fixed
from .changes import reached_from

_SAMPLE = 64  # owners that are searched for the code of further classes
_LIBRARIES = tuple(map(sysconfig.get_path, ("stdlib", "purelib", "platlib")))
_CONSTRUCTORS = "__new__", "__init__", "__post_init__"
# These special methods tend to name every field, and seldom have a part in computing a value.
_IDLE = *_CONSTRUCTORS, "__init_subclass__", "__set", "__del", "__repr", "__str", "__eq", "__hash"


class Reach:
    """Of the functions that give `attribute` to some instances of `cls`, and of all the user's that they may call."""

    def __init__(self, cls: type, attribute: str, functions: list[Any], owners: list[Any]) -> None:
        self.names = {"__wrapped__"}
        self._whole = set[str | type]()  # of values whose special methods may be called; "self" stands for any
        self._attribute, self._package = attribute, cls.__module__.partition(".")[0]
        self._functions = functions
        known = None
        while known != (known := (len(self.names), len(self._whole))):
            deque(self.objects(owners[:_SAMPLE]), 0)

    def objects(self, owners: list[Any]) -> Iterator[Any]:
        """Meeting them may add to the names."""
        return reached_from([*owners, *self._as_methods(self._functions)], self._parts_of)

    def _parts_of(self, thing: Any) -> Iterable[Any]:
        if type(thing) in (int, float):
            return ()
        if isinstance(thing, FunctionType):
            return () if is_fixed(thing) else self._used_by(thing)
        if isinstance(thing, type | ModuleType):
            return () if self._is_foreign(thing) else self._members_of(thing)
        if isinstance(thing, str) and not self.names.isdisjoint(("getattr", "attrgetter", "vars", "__dict__")):
            self.names |= {thing} - {self._attribute}
        if type(thing).__dictoffset__ and not isinstance(thing, list | tuple | dict | partial):
            return [type(thing), *self._values_of(object.__getattribute__(thing, "__dict__"), self.names)]
        parts = gc.get_referents(thing)
        self._whole.update(map(type, parts))
        return parts

    def _used_by(self, function: FunctionType) -> list[Any]:
        codes = list(_codes_in(function.__code__))
        is_constructor = function.__name__ in _CONSTRUCTORS  # the fields that it sets are a new object's
        names = {name for code in codes for name in (names_read(code) if is_constructor else code.co_names)}
        names.discard(self._attribute)
        self.names |= names
        self._whole.update(*map(names_used_whole, codes))
        outer = {name: function.__globals__.get(name) for name in names}
        for name, cell in zip(function.__code__.co_freevars, function.__closure__ or (), strict=True):
            outer[name] = next(iter(gc.get_referents(cell)), None)
        constants = [code.co_consts for code in codes]
        return [*self._values_of(outer, outer), function.__defaults__, function.__kwdefaults__, *constants]

    def _members_of(self, space: type | ModuleType) -> list[Any]:
        if isinstance(space, ModuleType):
            return self._values_of(vars(space), self.names)
        names = self.names.union(_constructors(space) if space.__name__ in self._whole else ())
        members = [each for base in space.__mro__ for each in self._values_of(vars(base), names)]
        return self._as_methods(members + (_special_methods(space) if self._whole & {"self", space} else []))

    def _as_methods(self, members: list[Any]) -> list[Any]:
        members = list(map(_function_of, members))
        for code in (each.__code__ for each in members if isinstance(each, FunctionType)):
            if not self._whole.isdisjoint(code.co_varnames[:1]):
                self._whole.add("self")
        return members

    def _values_of(self, space: Mapping[str, Any], names: Iterable[str]) -> list[Any]:
        present = [name for name in names if name in space]
        self._whole.update([type(space[name]) for name in present if name in self._whole])
        return [space[name] for name in present]

    def _is_foreign(self, space: type | ModuleType) -> bool:
        """Of another, installed package, whose many names would only be mistaken for the user's."""
        name = space.__name__ if isinstance(space, ModuleType) else str(space.__module__)
        path = getattr(sys.modules.get(name), "__file__", None) or ""
        return name.partition(".")[0] != self._package and (is_fixed(space) or path.startswith(_LIBRARIES))


def _constructors(cls: type) -> tuple[str, ...]:
    """Without a dataclass's `__init__`, which only keeps its arguments."""
    return ("__post_init__",) if is_dataclass(cls) else _CONSTRUCTORS


def _special_methods(cls: type) -> list[Any]:
    members = (pair for base in cls.__mro__ for pair in vars(base).items() if isinstance(pair[1], FunctionType))
    return [method for name, method in members if name.startswith("__") and not name.startswith(_IDLE)]


def _function_of(member: Any) -> Any:
    if isinstance(member, staticmethod | classmethod):
        return member.__func__
    if isinstance(member, property):
        return member.fget
    return member.func if isinstance(member, cached_property) else member


def _codes_in(code: CodeType) -> Iterator[CodeType]:
    yield code
    for constant in code.co_consts:
        yield from _codes_in(constant) if isinstance(constant, CodeType) else ()
