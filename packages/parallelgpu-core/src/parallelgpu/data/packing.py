"""The Python objects of one call, gathered into the pools and columns of a schema, and written back."""

from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable, Iterator, Sequence
from functools import wraps
from itertools import count
from typing import Any, TypeVar, cast

from .schema import Column, Kind, Link, Pool, Schema

T = TypeVar("T")
F = TypeVar("F", bound=Callable[..., Any])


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
        self.handles: defaultdict[Pool, dict[int, int]] = defaultdict(dict)  # by the members' ids
        self.spare: dict[Pool, int] = {}  # slots after the members', for the objects that loops add to a graph
        self.memo: dict[Hashable, Any] = {}
        self._members: defaultdict[Pool, list[Any]] = defaultdict(list)

    def members(self, pool: Pool) -> list[Any]:
        return self._members[pool]

    def enter(self, pool: Pool, things: list[Any]) -> Sequence[int]:
        """The handles of objects, which are now members."""
        members, handles = self._members[pool], self.handles[pool]
        first = len(members)
        if cast(Link, pool.kind).has_identity or pool.is_recursive:
            new = dict(zip(map(id, things), count(first)))
            if len(new) < len(things) or not handles.keys().isdisjoint(new.keys()):
                found = [handles.setdefault(id(thing), len(handles)) for thing in things]
                members += {
                    handle: thing for handle, thing in zip(found, things, strict=True) if handle >= first
                }.values()
                return found
            if handles:
                handles |= new
            else:
                self.handles[pool] = new
        members += things
        return range(first, len(members))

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
            while sum(map(self._advance, linking)):
                pass

    def _advance(self, column: Column) -> bool:
        cells, members = self.cells[column], self._members[column.pool]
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
