"""The Python objects of one call, gathered into the pools and columns of a schema, and written back."""

from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable, Iterator, Sequence
from functools import wraps
from itertools import count
from typing import Any, TypeVar, cast

import numpy as np

from .schema import Column, Kind, Link, Pool, Schema

T = TypeVar("T")
F = TypeVar("F", bound=Callable[..., Any])
FEW = 64  # objects, for which NumPy is no help
MAX_ROUNDS = 24  # of following every link by one step, before the data is taken to be deep


def grouped(keys: list[T], slots: Sequence[int], values: list[Any]) -> Iterator[tuple[T, Sequence[int], list[Any]]]:
    """Each distinct key, with the slots and the values that have it."""
    if keys and keys.count(keys[0]) == len(keys):
        yield keys[0], slots, values
        return
    positions = defaultdict(list)
    for position, key in enumerate(keys):
        positions[key].append(position)
    for key, chosen in positions.items():
        yield key, list(map(slots.__getitem__, chosen)), list(map(values.__getitem__, chosen))


class Members(list[Any]):
    """The objects of a pool, in the order of their handles."""

    def __init__(self) -> None:
        self._handles: dict[int, int] = {}
        self._indexed = 0

    def handles(self) -> dict[int, int]:
        """By the members' ids. It is slow to make, and a pool that is filled at one stroke never needs it."""
        self._handles.update(zip(map(id, self[self._indexed :]), count(self._indexed)))
        self._indexed = len(self)
        return self._handles

    def add_new(self, things: list[Any]) -> Sequence[int]:
        """Adds those that are not yet members, and gives the handles of all."""
        first = len(self)
        if first <= FEW and _are_distinct(self + things if first else things):
            self += things
        else:
            handles, found = self.handles(), []
            for thing in things:
                found.append(handle := handles.setdefault(id(thing), len(self)))
                if handle == len(self):
                    self.append(thing)
            self._indexed = len(self)
            if len(self) - first < len(things):
                return found
        return range(first, len(self))

    def is_apart_from(self, other: "Members") -> bool:
        fewer, more = sorted((self, other), key=len)
        return set(map(id, fewer)).isdisjoint(map(id, more))


def _are_distinct(things: list[Any]) -> bool:
    if len(things) <= FEW:
        return len(set(map(id, things))) == len(things)
    ids = np.sort(np.fromiter(map(id, things), np.uintp, len(things)))
    return bool((ids[1:] != ids[:-1]).all())


class Cells:
    """What has been gathered for one column."""

    def __init__(self) -> None:
        self.members = self.size = 0
        self.batches: defaultdict[Kind, list[tuple[Sequence[int], Any]]] = defaultdict(list)  # slots and payloads
        self.has_links = False


class Packing:
    """Compiling calls its methods one by one, and each later call repeats them in the same order."""

    def __init__(self, schema: Schema, columns: Iterable[Column]) -> None:
        self.schema = schema
        self.cells = {column: Cells() for column in columns}
        self.pools: defaultdict[Pool, Members] = defaultdict(Members)
        self.spare: dict[Pool, int] = {}  # slots after the members', for the objects that loops add to a graph
        self.memo: dict[Hashable, Any] = {}

    def members(self, pool: Pool) -> Members:
        return self.pools[pool]

    def enter(self, pool: Pool, things: list[Any]) -> Sequence[int]:
        """The handles of objects, which are now members."""
        members = self.pools[pool]
        if pool.is_recursive or cast(Link, pool.kind).packs_once(things):
            return members.add_new(things)
        members += things
        return range(len(members) - len(things), len(members))

    def open(self, column: Column) -> None:
        if column not in self.cells:
            self.cells[column] = Cells()
            self._explore()

    def add_root(self, pool: Pool, thing: Any) -> int:
        handle = self.enter(pool, [thing])[0]
        self._explore()
        return handle

    def _explore(self) -> None:
        """Gathers every open column of every member, which may bring in more members."""
        while any(map(self._advance, self.cells)):
            linking = [column for column, cells in self.cells.items() if cells.has_links]
            if all(sum(map(self._advance, linking)) for _ in range(MAX_ROUNDS)):
                self._crawl(linking)

    def _crawl(self, linking: list[Column]) -> None:
        """Follows links one object at a time, which for a long chain is far quicker than a batch for each."""
        routes, pending = defaultdict[Pool, list[Any]](list), list[Any]()
        for column in linking:
            kinds = [kind for kind in self.cells[column].batches if isinstance(kind, Link) and kind.is_told_by_type]
            targets = {kind.cls: column.target(kind) for kind in kinds}
            ends = {cls: (routes[pool], self.pools[pool], self.pools[pool].handles()) for cls, pool in targets.items()}
            routes[column.pool].append((cast(Link, column.pool.kind).gather, column.field, ends))
            pending += [(routes[column.pool], each) for each in self.pools[column.pool][self.cells[column].members :]]
        while pending:
            ways, member = pending.pop()
            for gather, field, ends in ways:
                for value in gather([member], field):
                    if end := ends.get(type(value)):
                        following, members, handles = end
                        if handles.setdefault(id(value), len(members)) == len(members):
                            members.append(value)
                            pending.append((following, value))

    def _advance(self, column: Column) -> bool:
        cells, members = self.cells[column], self.pools[column.pool]
        if cells.members == len(members):
            return False
        values = cast(Link, column.pool.kind).gather(members[cells.members :], column.field)
        slots = range(cells.size, cells.size + len(values))
        cells.members, cells.size = len(members), slots.stop
        for cls, some, alike in grouped(list(map(type, values)), slots, values):
            for kind, these, sorted_values in self.schema.sorter_for(cls)(self, column, some, alike):
                cells.batches[kind].append((these, kind.pack(self, column, sorted_values)))
                cells.has_links |= isinstance(kind, Link)
        return True


def once(function: F) -> F:
    """Remembers the results of a function whose first argument is a Packing, for as long as that lives."""

    @wraps(function)
    def remembered(packing: Packing, *args: Hashable) -> Any:
        if (key := (function, args)) not in packing.memo:
            packing.memo[key] = function(packing, *args)
        return packing.memo[key]

    return cast(F, remembered)
