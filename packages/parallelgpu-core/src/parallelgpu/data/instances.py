"""Captured instances. One that has a name stays on the host until the loop writes to it or chooses among several."""

from collections import deque
from collections.abc import Hashable
from dataclasses import dataclass, field
from itertools import compress, repeat
from operator import attrgetter, contains, countOf
from types import FunctionType, MemberDescriptorType
from typing import Any, cast

from .. import ir
from ..errors import unsupported
from ..frontend.compiler import Compiler
from ..frontend.numbers import boolean
from ..frontend.sources import Source
from ..frontend.values import UNBOUND, Host, Sequence, Static, Val, value_class
from .composites import PooledTuple
from .computed import guard_computed
from .heap import Heap, Member, heap_of, kinds_to_store, none_has, store_parts
from .lessons import Lessons, Recompile
from .packing import Packing, once
from .scalars import Constant
from .schema import Column, Indices, Kind, Link, Pool


@dataclass(frozen=True)
class _Owned:
    """A column that marks each store of a field. One that equals the class's default would leave no other trace."""

    name: str

    def __str__(self) -> str:
        return self.name


@dataclass(frozen=True)
class Instances(Link):
    has_one_pool = is_told_by_type = True

    def member(self, heap: Heap, pool: Pool, handle: ir.Value) -> Val:
        return Pooled(pool, handle)

    def gather(self, members: list[Any], field: Any) -> list[Any]:
        if isinstance(field, _Owned):
            return [False] * len(members)
        return list(map(getattr, members, repeat(field), repeat(UNBOUND.object)))

    def scatter(self, packing: Packing, column: Column, slots: Indices, values: list[Any]) -> None:
        owners = packing.members(column.pool)
        chosen: Any = owners if len(slots) == len(owners) else map(owners.__getitem__, slots.tolist())
        # A __setattr__ of the user's has already run, as part of the loop.
        assign = object.__setattr__ if isinstance(self.cls.__setattr__, FunctionType) else setattr
        if is_mark := isinstance(column.field, _Owned):
            chosen = list(compress(chosen, values))
            values = self.gather(chosen, column.field.name)
        if is_mark or Constant(UNBOUND.python_type, UNBOUND.object) in column.kinds:
            is_set = [value is not UNBOUND.object for value in values]
            chosen, values = compress(chosen, is_set), list(compress(values, is_set))
        deque(map(assign, chosen, repeat(str(column.field)), values), 0)


def _may_supply(cls: type, name: str) -> bool:
    """Whether a class may answer for an instance that lacks an attribute."""
    is_slot = isinstance(getattr(cls, name, None), MemberDescriptorType)
    return bool(cls.__dictoffset__) and not is_slot and (hasattr(cls, name) or hasattr(cls, "__getattr__"))


def _all_have(packing: Packing, pool: Pool, name: str) -> bool:
    """Whether each member has an attribute of its own under a name."""
    return all(map(contains, map(vars, packing.members(pool)), repeat(name)))


@once
def _hides_its_dicts(packing: Packing, column: Column) -> bool:
    """Whether the loop reaches no `vars()` of an instance in a column's pool."""
    dicts = [each for pool, members in packing.pools.items() if pool.kind.cls is dict for each in members]
    owners = packing.members(column.pool)
    return not dicts or set(map(id, dicts)).isdisjoint(map(id, map(vars, owners)))


def _guard_dicts(heap: Heap) -> None:
    for column in heap.schema.columns:
        is_set = column.is_written and isinstance(column.pool.kind, Instances) and column.pool.kind.cls.__dictoffset__
        if is_set and not heap.c.sources.pin(heap.read(_hides_its_dicts, column)):
            unsupported(f"set `{column.label}` and also use vars() of that object", "Read its attributes instead.")


def _is_inherited(packing: Packing, pool: Pool, name: str) -> bool:
    """Whether no member hides a method of its class behind an attribute of its own."""
    members = packing.members(pool)
    try:
        return countOf(map(attrgetter(f"{name}.__func__"), members), getattr(pool.kind.cls, name)) == len(members)
    except AttributeError:
        return False


@value_class
class Pooled(Member):
    def attribute(self, c: Compiler, name: str) -> Val | None:
        """UNBOUND for a member that lacks it."""
        heap, cls = heap_of(c, self.pool), self.python_type
        inherited = next((vars(base)[name] for base in cls.__mro__ if name in vars(base)), None)
        if isinstance(inherited, staticmethod | classmethod) and heap.assume(none_has, self.pool.current, name):
            return None
        if isinstance(inherited, FunctionType) and heap.assume(_is_inherited, self.pool.current, name):
            return None
        guard_computed(c, cls, name, lambda: heap.packing.members(self.pool.current))
        return heap.load(heap.column(self.pool, name, f".{name}"), self.handle)

    def assign(self, c: Compiler, name: str, value: Val) -> None:
        heap, cls = heap_of(c, self.pool), self.python_type
        inherited = getattr(cls, name, None)
        if not isinstance(inherited, MemberDescriptorType):
            if hasattr(inherited, "__set__"):
                unsupported(f"set `{name}` on a {cls.__name__}, where it is a {type(inherited).__name__}")
            if not cls.__dictoffset__:
                c.fail_with(AttributeError, "{!r} object has no attribute {!r}", Static(cls.__name__), Static(name))
        if heap.store(heap.column(self.pool, name, f".{name}"), self.handle, value):
            c.service(Lessons)["written", cls, name] = True
            heap.is_stale |= (cls, name) in c.service(_ReadOnHost)
            heap.finishers[_guard_dicts] = None
        self.own(c, name)

    def own(self, c: Compiler, name: str) -> None:
        """Gives the instance an attribute that it may only have inherited so far."""
        heap = heap_of(c, self.pool)
        if _may_supply(self.python_type, name) and not heap.assume(_all_have, self.pool.current, name):
            heap.store(heap.column(self.pool, _Owned(name), f".{name}"), self.handle, boolean(True))

    def family(self) -> tuple[Hashable, Any]:
        return (Instances, self.python_type), self

    def join(self, other: Val) -> None:
        if isinstance(other, Named):
            other.join(self)


class _ReadOnHost(set[tuple[type, str]]):
    def __init__(self, c: Compiler) -> None:
        super().__init__()


@value_class
class Named(Host):
    lessons: Lessons = field(compare=False)

    def pooled(self, c: Compiler) -> Pooled:
        return Pooled(*c.service(Heap).enter(Instances(self.cls), self.source))

    def attribute(self, c: Compiler, name: str) -> Val | None:
        if ("written", self.cls, name) in self.lessons:
            return self.pooled(c).attribute(c, name)
        c.service(_ReadOnHost).add((self.cls, name))
        guard_computed(c, self.cls, name, lambda: [c.sources[self.source]])
        return None

    def assign(self, c: Compiler, name: str, value: Val) -> None:
        # `self.totals += row` ends by storing what is already there.
        if not isinstance(value, Sequence | Host) or c.attribute(self, name) is not value:
            self.pooled(c).assign(c, name, value)
        elif _may_supply(self.cls, name):
            self.pooled(c).own(c, name)

    def family(self) -> tuple[Hashable, Any]:
        return (Instances, self.cls), self

    def join(self, other: Val) -> None:
        """Where a variable may hold either of two instances, all of the class get handles."""
        self.lessons["pooled", self.cls] = True
        raise Recompile


def capture_instance(c: Compiler, source: Source) -> Val:
    named = Named(source, type(c.sources[source]), c.service(Lessons))
    return named.pooled(c) if ("pooled", named.cls) in named.lessons else named


def is_same(c: Compiler, a: Val, b: Val) -> ir.Value:
    """`a is b`, for two of one class, of which one at least is a Member."""
    a, b = (each.pooled(c) if isinstance(each, Named) else each for each in (a, b))
    if any(isinstance(each, PooledTuple) for each in (a, b)):
        unsupported("tell whether two tuples are the same one", "Compare them with ==.")
    if not (isinstance(a, Member) and isinstance(b, Member) and a.pool.schema is b.pool.schema):
        return ir.FALSE
    heap_of(c, a.pool).join(a.pool, b.pool)
    return c.build.op("eq", a.handle, b.handle)


@kinds_to_store.register
def _(value: Named, heap: Heap, column: Column) -> tuple[Kind, ...]:
    return kinds_to_store(value.pooled(heap.c), heap, column)


@store_parts.register
def _(value: Named, heap: Heap, column: Column, slot: ir.Value) -> ir.Value | None:
    return cast(Member, value.pooled(heap.c)).handle
