"""Linked objects that stay on the device.

A graph keeps private copies of the objects on the host. Their columns are packed and uploaded when a loop first uses
them, and stay there until the host needs their values: for the user, or to compile a loop that may need another layout.
"""

import operator
from itertools import repeat
from typing import Any, NamedTuple, Self, SupportsIndex, TypeVar, cast

import numpy as np
from numpy.typing import NDArray

from .. import ir
from ..data.arrays import ZERO, Place
from ..data.captures import sort_instances
from ..data.copying import ARRAYS, Copier, blank
from ..data.heap import Call, Heap, Heaps, heap_of
from ..data.instances import Instances, Pooled
from ..data.lists import Row, Rows, starts
from ..data.packing import Packing, once
from ..data.planes import write_back
from ..data.pooled_arrays import copy_back
from ..data.schema import Column, Pool, Schema
from ..data.storages import Backing
from ..errors import CapacityError, GpuError, unsupported
from ..frontend.compiler import Compiler
from ..frontend.numbers import integer
from ..frontend.rules import lowers
from ..frontend.scratch import StoredRecord
from ..frontend.sources import Source
from ..frontend.values import UNBOUND, Record, Static, Val, value_class
from ..runtime.engine import Engine
from .buffers import Buffer, upload

T = TypeVar("T")
DEFAULT_SPARE = 1024  # objects, at least
_FULL = "the graph is full: it holds {} objects. Upload it with a larger capacity."


class _Table(NamedTuple):
    host: NDArray[Any]
    buffer: Buffer
    commit: Call  # empty unless a loop may have written to it


class Graph:
    """Objects and lists on the device. A loop body reaches them through `roots`, and adds to them with `new`."""

    def __init__(self, engine: Engine, roots: Any, capacity: SupportsIndex | None) -> None:
        self._engine, self._tables = engine, dict[Call, _Table]()
        self._schema, self._growing = Schema(engine.registry.sorter, engine.options.float_type), dict[Pool, None]()
        copier = self._copier()
        self._roots: list[Any] | None = copier(roots if type(roots) is list else _as_list(roots))
        self._originals = {id(copy): (copy, original) for original, copy in copier.copies.values()}
        self._changed: dict[tuple[int, str | None], Any] = {}  # the copies, by their ids and what changed in them
        self._packing: Packing | None = None
        self._count = copier.instances
        self.capacity = self._count + max(self._count, DEFAULT_SPARE) if capacity is None else operator.index(capacity)
        if self.capacity < self._count:
            raise CapacityError(f"the graph has {self._count} objects, which is more than its capacity of {capacity}")

    @property
    def roots(self) -> "Roots":
        return Roots(self)

    def new(self, instance: T) -> T:
        """In a loop body, adds an object that the body has just made, and gives the graph's own copy of it."""
        raise GpuError("graph.new() has a meaning only in a compiled loop")

    def download(self) -> list[Any]:
        """Copies of the roots as they are now, and of all that they lead to."""
        self._fetch()
        return cast(list[Any], self._copier()(self._opened()))

    def copy_to_host(self) -> None:
        """Gives the original objects the changes that loops have made since the last time."""
        self._fetch()
        original = self._copier(self._originals)
        for (_, name), copy in self._changed.items():
            if name is not None:
                object.__setattr__(original(copy), name, original(getattr(copy, name)))
            elif isinstance(copy, ARRAYS):
                np.asarray(memoryview(original(copy)))[...] = copy
            else:
                original(copy)[:] = map(original, copy)
        self._changed.clear()

    def lend(self) -> list[Any]:
        """The private copies of the roots, for a loop that runs as plain Python."""
        self._fetch()
        return self._opened()

    def count_new(self, instance: T) -> T:
        """`new`, for such a loop."""
        if self._count >= self.capacity:
            raise CapacityError(_FULL.format(self.capacity))
        self._count += 1
        return instance

    def note_changes(self, changes: dict[tuple[int, str | None], Any]) -> None:
        """After such a loop, takes those that are of its own objects."""
        self._changed |= {key: thing for key, thing in changes.items() if key[0] in self._originals}

    def close(self) -> None:
        """Frees the device's memory. Any later use raises GpuError."""
        self._roots, self._packing, self._tables, self._originals, self._changed = None, None, {}, {}, {}

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def __len__(self) -> int:
        return len(self._opened())

    def __repr__(self) -> str:
        return "<Graph, closed>" if self._roots is None else f"<Graph of {len(self)} roots, capacity {self.capacity:,}>"

    def _opened(self) -> list[Any]:
        if self._roots is None or not self._engine.device:
            raise GpuError("this graph is closed")
        return self._roots

    def _copier(self, copies: dict[int, tuple[Any, Any]] | None = None) -> Copier:
        return Copier(lambda cls: self._schema.sorter_for(cls) is sort_instances, copies)

    @property
    def _root_pool(self) -> Pool:
        return self._schema.root(Rows(list), "graph.roots")

    def _packed(self, engine: Engine, schema: Schema) -> Packing | None:
        """None for a loop that was compiled for another graph."""
        roots = self._opened()
        if engine is not self._engine:
            raise GpuError("this graph belongs to another Gpu")
        if self._packing is None:
            self._packing = Packing(self._schema, self._schema.columns)
            self._packing.add_root(self._root_pool, roots)
            self._packing.spare = dict.fromkeys(self._growing, self.capacity - self._count)
        return self._packing if schema is self._schema else None

    def _place(self, packing: Packing, call: Call, commit: Call) -> Place:
        if call not in self._tables:
            host = call[0](packing, *call[1:])
            self._tables[call] = _Table(host, upload(self._engine, host), commit)
        elif commit:
            self._tables[call] = self._tables[call]._replace(commit=commit)
        buffer = self._tables[call].buffer
        return buffer._block.place(buffer._view)

    def _fetch(self) -> None:
        """Brings the private copies up to date, and drops what is on the device."""
        self._opened()
        if packing := self._packing:
            tables = [table for table in self._tables.values() if table.commit]
            for table in tables:
                table.buffer.copy_to(table.host)
            for pool in self._growing if self._tables else ():
                packing.members(pool).extend(map(blank, repeat(pool.kind.cls, count := _taken(packing, pool)[0])))
                self._count += int(count)
            for column, slots in write_back(packing) if tables else ():
                self._note_changes(packing, column, slots)
            for function, *args in (table.commit for table in tables):
                if function is copy_back:
                    copy_back(packing, *args)
                    self._changed |= {(id(array), None): array for array in packing.members(*args)}
        self._packing, self._tables = None, {}

    def _note_changes(self, packing: Packing, column: Column, slots: NDArray[np.intp]) -> None:
        members, name = packing.members(column.pool), cast(str | None, str(column.field))
        if isinstance(column.pool.kind, Rows):
            slots, name = np.unique(np.searchsorted(starts(packing, column.pool), slots, "right") - 1), None
        chosen = map(members.__getitem__, slots.tolist())
        self._changed |= {(id(each), name): each for each in chosen if name is None or hasattr(each, name)}


def _as_list(roots: Any) -> list[Any]:
    return list(roots) if type(roots) is tuple or isinstance(roots, list) else [roots]


class Roots:
    """The list that was uploaded. Only a loop body can index it."""

    def __init__(self, graph: Graph) -> None:
        self.graph = graph

    def __len__(self) -> int:
        return len(self.graph)

    def __getitem__(self, position: Any) -> Any:
        raise GpuError("a graph's objects are on the device: on the host, take graph.download()")


class _GraphHeap(Heap):
    """Its packing outlives the call, and other loops may since have changed its schema."""

    def __init__(self, c: Compiler, graph: Source) -> None:
        self.graph = graph
        c.sources[graph]._fetch()
        source = c.sources.read("{}._packed({}, {})", graph, c.owner, c.sources[graph]._schema)
        c.sources.require("{} is not None", source)
        super().__init__(c, source)
        self.born: dict[Pool, tuple[Column, ...]] = {}  # the columns that `new` fills
        self._written: set[ir.Storage] | None = None

    def review(self) -> bool:
        return super().review() and all(_has_columns(self.packing, *pair) for pair in self.born.items())

    def conditions(self) -> list[Call]:
        layout = [(_has_layout, tuple((column, column.kinds) for column in self.schema.columns), self.schema.joins)]
        born = [(_has_columns, *pair) for pair in self.born.items()]
        return [(_hold, (*layout, *born, *super().conditions()))]

    def backing(self, label: str, call: Call, commit: Call) -> Backing:
        if self._written is None:
            self._written = ir.written_in(self.c.build.body)
        commit = commit if self.table(label, *call) in self._written else ()
        place = self.c.sources.read("{}._place({}, {}, {})", self.graph, self.source, call, commit, label=label)
        return Backing(place, temporary=True, commit=None)


@once
def _hold(packing: Packing, conditions: tuple[Call, ...]) -> bool:
    return all(function(packing, *args) for function, *args in conditions)


def _has_layout(packing: Packing, kinds: tuple[tuple[Column, Any], ...], joins: int) -> bool:
    return packing.schema.joins == joins and all(column.kinds == known for column, known in kinds)


def _has_columns(packing: Packing, pool: Pool, columns: tuple[Column, ...]) -> bool:
    return tuple(pool.columns.values()) == columns


@once
def _taken(packing: Packing, pool: Pool | None) -> NDArray[np.int64]:
    """How many of a pool's spare slots loops have filled. For None, how many they have asked for in all."""
    return np.zeros(1, np.int64)


def _sizes(packing: Packing, pool: Pool) -> NDArray[np.int64]:
    return np.array([len(packing.members(pool)), packing.spare[pool]])


@value_class
class _InLoop(Row):
    @property
    def python_type(self) -> type:
        return Graph


def capture_graph(c: Compiler, source: Source) -> Val:
    graph = c.sources[source]
    if heap := cast(_GraphHeap | None, c.service(Heaps).get(graph._schema)):
        c.sources.require("{} is {}", source, heap.graph)
    else:
        _GraphHeap(c, source)
    return _InLoop(graph._root_pool, ZERO)


def capture_roots(c: Compiler, source: Source) -> Val:
    return _roots(c, c.capture(c.sources.read("{}.graph", source)))


@lowers((Graph, "roots"), is_property=True)
def _roots(c: Compiler, graph: Any) -> Val:
    return Row(graph.pool, graph.handle)


@lowers((Graph, "__len__"))
def _length(c: Compiler, graph: _InLoop) -> Val:
    return integer(graph.length(c))


@lowers((Graph, "new"))
def _new(c: Compiler, graph: _InLoop, instance: Val) -> Val:
    if not isinstance(instance, Record | StoredRecord):
        unsupported(
            f"add this {instance.python_type.__name__} to a graph", "Pass a new instance: graph.new(Node(...))."
        )
    heap, op, cls = cast(_GraphHeap, heap_of(c, graph.pool)), c.build.op, instance.cls
    owner, pool = c.sources[heap.graph], heap.schema.root(Instances(cls), "")
    owner._growing[pool], heap.packing.spare[pool] = None, owner.capacity - owner._count
    fields = {name: c.settled(instance.attribute(c, name)) for name in instance.names}

    def take(counter: Pool | None) -> ir.Value:
        return c.build.atomic("add", heap.table("graph", _taken, counter), ZERO, ir.const(ir.I64, 1))

    first, spare = (heap.look_up(ir.I64, ir.const(ir.I64, at), "graph", _sizes, pool) for at in range(2))
    c.check(op("le", spare, take(None)), lambda: c.fail_with(CapacityError, _FULL, integer(owner.capacity)))
    made = Pooled(pool, op("add", first, take(pool)))
    for name in dict.fromkeys([*fields, *map(str, pool.columns)]):
        made.assign(c, name, fields.get(name) or c.attribute(Static(cls), name) or UNBOUND)
    heap.is_stale |= heap.born.setdefault(pool, tuple(pool.columns.values())) != tuple(pool.columns.values())
    if isinstance(instance, Record) and not instance.identity.ambiguous:
        c.mutate(instance.identity, made)  # its old names now mean the graph's object, as in plain Python
    return made
