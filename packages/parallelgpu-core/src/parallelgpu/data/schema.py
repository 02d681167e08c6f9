"""How the Python objects that a loop reaches are laid out: what compiled code relies on, without any of the data.

Objects that are reached in one way are the members of a *pool*, and are known by their positions, or *handles*.
Each field of a pool that the loop uses is a *column*, with a *slot* for each value: one for each member that is
an instance, and one for each item of a member that is a list. A value in a column is of one of the column's *kinds*.
A schema only grows, and the loop is compiled again until it stops growing.
"""

from collections.abc import Callable, Hashable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import cache
from typing import TYPE_CHECKING, Any, ClassVar, TypeAlias

import numpy as np
from numpy.typing import NDArray

from .. import ir
from ..frontend.sources import Source
from ..frontend.values import Val

if TYPE_CHECKING:
    from .heap import Heap
    from .packing import Packing

Indices: TypeAlias = NDArray[np.intp]
Group: TypeAlias = tuple["Kind", Sequence[int], Any]  # values of one kind, after their slots
Sorter: TypeAlias = Callable[["Packing", "Column", Sequence[int], list[Any]], Iterator[Group]]  # as Kind.sort


@dataclass(frozen=True)
class Kind:
    """Values that compiled code treats alike. Each is packed as a *payload*: a number, a handle or nothing."""

    cls: type
    may_fail: ClassVar[bool] = False  # whether unpacking runs the user's code

    @classmethod
    def sort(cls, packing: "Packing", column: "Column", slots: Sequence[int], values: list[Any]) -> Iterator[Group]:
        """Finds the kinds of values that are all of one type."""
        yield cls(type(values[0])), slots, values

    def pack(self, packing: "Packing", column: "Column", values: Any) -> Any:
        """The payloads."""

    def unpack(self, packing: "Packing", column: "Column", slots: Indices, payloads: Any) -> list[Any]:
        raise NotImplementedError

    def load(self, heap: "Heap", column: "Column", slot: ir.Value, payload: ir.Value) -> Val:
        raise NotImplementedError

    def adopt(self, column: "Column", value: Val) -> Val:
        """What to store in place of a value, in a column that has this kind."""
        return value


@dataclass(frozen=True)
class Link(Kind):
    """Values that are members of a pool. Their payloads are their handles."""

    has_identity: ClassVar[bool] = True
    is_told_by_type: ClassVar[bool] = False  # every value of the class is of this kind
    has_one_pool: ClassVar[bool] = False  # however it is reached
    # One that lies within this many others of its kind joins their pool, so that recursive data has an end.
    nesting: ClassVar[int] = 6

    def packs_once(self, values: list[Any]) -> bool:
        """Whether one of these that is reached twice is to be one member."""
        return self.has_identity

    def pack(self, packing: "Packing", column: "Column", values: Any) -> Any:
        return packing.enter(column.target(self), values)

    def unpack(self, packing: "Packing", column: "Column", slots: Indices, payloads: Any) -> list[Any]:
        return list(map(packing.members(column.target(self)).__getitem__, payloads.tolist()))

    def load(self, heap: "Heap", column: "Column", slot: ir.Value, payload: ir.Value) -> Val:
        return self.member(heap, column.target(self), payload)

    def member(self, heap: "Heap", pool: "Pool", handle: ir.Value) -> Val:
        raise NotImplementedError

    def gather(self, members: list[Any], field: Any) -> list[Any]:
        """The values for the members' slots in one column."""
        raise NotImplementedError

    def scatter(self, packing: "Packing", column: "Column", slots: Indices, values: list[Any]) -> None:
        """Puts new values where those of some slots came from. The slots are in order."""
        raise NotImplementedError


@dataclass(eq=False, repr=False)
class Pool:
    schema: "Schema"
    kind: Kind
    label: str
    parent: "Column | None" = None  # through which it was first reached
    is_recursive: bool = False
    joined: "Pool | None" = None  # the pool that has taken over its members
    columns: dict[Hashable, "Column"] = field(default_factory=dict)

    @property
    def current(self) -> "Pool":
        return self.joined.current if self.joined else self

    def ancestry(self) -> list["Pool"]:
        return [self, *self.parent.pool.ancestry()] if self.parent else [self]


@dataclass(eq=False, repr=False)
class Column:
    pool: Pool
    field: Any
    label: str
    kinds: tuple[Kind, ...] = ()
    is_written: bool = False
    targets: dict[Kind, Pool] = field(default_factory=dict)

    def target(self, kind: Kind) -> Pool:
        """The pool of the column's values of one kind."""
        if kind not in self.targets:
            self.targets[kind] = self._new_target(kind)
        return self.targets[kind].current

    def _new_target(self, kind: Kind) -> Pool:
        schema = self.pool.schema
        if isinstance(kind, Link):
            if kind.has_one_pool:
                return schema.root(kind, self.label)
            if len(alike := [pool for pool in self.pool.ancestry() if pool.kind == kind]) >= kind.nesting:
                alike[0].is_recursive = True
                return alike[0]
        return Pool(schema, kind, self.label, self)


class Schema:
    source: Source  # gives the Packing, in the latest compilation

    def __init__(self, sorter_for: Callable[[type], Sorter], python_float: ir.Type) -> None:
        self.sorter_for, self.python_float = cache(sorter_for), python_float
        self.roots: dict[Hashable, Pool] = {}
        self.columns: list[Column] = []
        self.joins = 0
        self.refuted: set[Hashable] = set()  # see Heap.assume

    def root(self, kind: Link, label: str) -> Pool:
        """The pool for what is captured under a name."""
        if kind.has_one_pool:
            label = kind.cls.__name__
        return self.roots.setdefault((kind, label), Pool(self, kind, label)).current

    def join(self, one: Pool, other: Pool) -> None:
        """Makes one pool of two, since an object may be reached in both ways."""
        kept, dropped = sorted((one.current, other.current), key=lambda pool: len(pool.ancestry()))
        if kept is not dropped:
            dropped.joined, self.joins = kept, self.joins + 1
            kept.is_recursive |= dropped.is_recursive or kept in dropped.ancestry()
            self.columns = [column for column in self.columns if column.pool is not dropped]
