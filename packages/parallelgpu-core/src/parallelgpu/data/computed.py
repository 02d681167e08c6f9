"""The host runs a `cached_property` or a `__getattr__` before the loop, which must not change what it reads."""

from collections.abc import Callable
from functools import cached_property
from types import FunctionType
from typing import Any, cast

from .. import ir
from ..errors import unsupported
from ..frontend.compiler import Compiler
from .changes import any_among, held_by, places_of
from .heap import Heaps
from .lessons import Lessons
from .reach import Reach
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
        columns = [column for column in cast(Schema, c.service(Lessons)[Schema]).columns if column.is_written]
        if not (columns or may_follow_a_store):
            return
        reach = Reach(cls, name, functions, owners())
        for column in columns:
            is_passed_on = column.field == name and (intercepts or column.pool.kind.cls is not cls)
            if is_passed_on or column.field in reach.names:
                refuse(f"set `{column.label}` and read `{name}`, which a {cls.__name__} may compute from it")
        if may_follow_a_store and _sees_a_store(c, reach, name, owners()):
            refuse(f"read `{name}` after it changes a list or an array that a {cls.__name__} may compute it from")

    c.finishers.append(review)


def _sees_a_store(c: Compiler, reach: Reach, name: str, owners: list[Any]) -> bool:
    """A value that itself holds what changes, as a view does, stays up to date."""
    written = ir.written_in(c.build.body)
    members = [each for heap in c.service(Heaps).values() for each in heap.members_in(written)]
    places = [c.sources[each] for each in places_of(c, written)]
    values = [vars(owner).get(name) for owner in owners]
    return any_among(reach.objects(owners), members, places) and not any_among(held_by(values), members, places)
