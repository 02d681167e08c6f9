"""The host runs a `cached_property` or a `__getattr__` before the loop, which must not change what it reads."""

import gc
import inspect
from collections.abc import Callable, Iterator
from functools import cached_property
from types import CodeType, FunctionType
from typing import Any, cast

from ..errors import unsupported
from ..frontend.compiler import Compiler, is_fixed
from .changes import leads_to, places_of, written_storages
from .heap import Heaps
from .lessons import Lessons
from .schema import Schema


def guard_computed(c: Compiler, cls: Any, name: str, owners: Callable[[], list[Any]]) -> None:
    """For a read of an attribute. `owners` gives the instances of this call, once all are gathered."""
    cached, location = getattr(cls, name, None), c.location
    intercepts = isinstance(cls.__getattribute__, FunctionType)
    functions = [cls.__getattribute__, getattr(cls, "__getattr__", None)]
    functions += [cached.func] if isinstance(cached, cached_property) else []
    if not any(isinstance(function, FunctionType) for function in functions):
        return
    may_follow_a_store = isinstance(cached, cached_property) and bool(c.build.writes or c.loops)

    def refuse(deed: str) -> None:
        c.location = location
        unsupported(deed, "Make that a plain property, or read it into a variable before the loop.")

    def review() -> None:
        reader = _Reader(cls, name, functions)
        for column in cast(Schema, c.service(Lessons)[Schema]).columns:
            is_passed_on = column.field == name and (intercepts or column.pool.kind.cls is not cls)
            if column.is_written and (is_passed_on or column.field in reader.names):
                refuse(f"set `{column.label}` and read `{name}`, which a {cls.__name__} may compute from it")
        if may_follow_a_store and _sees_a_store(c, reader, name, owners()):
            refuse(f"read `{name}` after it changes a list or an array that a {cls.__name__} may compute it from")

    c.finishers.append(review)


def _sees_a_store(c: Compiler, reader: "_Reader", name: str, owners: list[Any]) -> bool:
    """A value that itself holds what changes, as a view does, stays up to date."""
    written = written_storages(c)
    members = [each for heap in c.service(Heaps).values() for each in heap.members_in(written)]
    places = [c.sources[each] for each in places_of(c, written)]
    values = [vars(owner).get(name) for owner in owners]
    is_view = leads_to(values, members, places)
    return not is_view and leads_to([*owners, *reader.outer], members, places, reader.parts_of)


class _Reader:
    """The names that some functions mention, and the outer variables that they use, through the user's helpers too."""

    def __init__(self, cls: type, attribute: str, functions: list[Any]) -> None:
        self.names, self.outer = set[str](), list[Any]()
        pending, seen = functions[:], set[FunctionType]()
        while pending:
            function = _function_of(pending.pop())
            if isinstance(function, FunctionType) and function not in seen and not is_fixed(function):
                seen.add(function)
                names = set(_names_in(function.__code__)) - {attribute}
                outer = [*map(function.__globals__.get, names), *gc.get_referents(*function.__closure__ or ())]
                pending += [each for each in outer if isinstance(each, FunctionType)]
                pending += [inspect.getattr_static(cls, name, None) for name in names]
                self.names |= names
                self.outer += outer

    def parts_of(self, thing: Any) -> list[Any]:
        if isinstance(thing, list | tuple | dict):
            return gc.get_referents(thing)
        return [vars(thing).get(name) for name in self.names] if type(thing).__dictoffset__ else gc.get_referents(thing)


def _function_of(member: Any) -> Any:
    if isinstance(member, staticmethod | classmethod):
        return member.__func__
    return member.func if isinstance(member, cached_property) else getattr(member, "fget", member)


def _names_in(code: CodeType) -> Iterator[str]:
    yield from code.co_names
    for constant in code.co_consts:
        yield from _names_in(constant) if isinstance(constant, CodeType) else ()
