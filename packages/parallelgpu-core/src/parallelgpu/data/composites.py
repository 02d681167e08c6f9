"""Values that consist of parts: tuples and complex numbers in a column, and whatever a loop makes and stores there."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import singledispatch
from itertools import repeat, starmap
from operator import itemgetter
from typing import Any, cast

import numpy as np

from .. import ir
from ..errors import unsupported
from ..frontend import values
from ..frontend.compiler import Compiler
from ..frontend.numbers import Complex, Number
from ..frontend.scratch import StoredRecord
from ..frontend.values import NONE, Identity, Record, Tuple, Val, is_static, value_class
from .births import Births
from .copying import blank
from .heap import Heap, Member, heap_of, kinds_to_store, store_parts
from .lists import Rows
from .packing import Packing, grouped
from .planes import unpacked
from .schema import Column, Group, Indices, Kind, Link, Pool

MAX_ITEMS = 16  # a longer tuple is held like a list
MAX_LENGTHS = 3  # and so are tuples of more lengths than this in one column
MAX_EAGER_FIELDS = 4  # a NamedTuple with more has only those packed that the loop uses
MAX_MADE_DEPTH = 6
PARTS_OF_COMPLEX = ("real", "imag")


def load_part(heap: Heap, pool: Pool, field: int | str, slot: ir.Value) -> Val:
    return heap.load(_column(heap, pool, field), slot)


def _column(heap: Heap, pool: Pool, field: int | str) -> Column:
    return heap.column(pool, field, f"[{field}]" if isinstance(field, int) else f".{field}")


class _LongTuples(Rows):
    is_told_by_type = False


@dataclass(frozen=True)
class Tuples(Link):
    length: int
    has_identity = False

    @property
    def nesting(self) -> int:  # type: ignore[override]
        return 3 if self.cls is tuple else 1

    @classmethod
    def sort(cls, packing: Packing, column: Column, slots: Sequence[int], values: list[Any]) -> Iterator[Group]:
        type_, groups = type(values[0]), list(grouped(list(map(len, values)), slots, values))
        if type_ is tuple and (len(groups) > MAX_LENGTHS or any(length > MAX_ITEMS for length, _, _ in groups)):
            yield _LongTuples(tuple), slots, values
        else:
            yield from ((cls(type_, length), some, alike) for length, some, alike in groups)

    def gather(self, members: list[Any], field: Any) -> list[Any]:
        return list(map(itemgetter(field), members))

    def member(self, heap: Heap, pool: Pool, handle: ir.Value) -> Val:
        has_attributes = self.cls.__dictoffset__ and not heap.assume(_are_bare, pool)
        if has_attributes or pool.is_recursive or (self.cls is not tuple and self.length > MAX_EAGER_FIELDS):
            return PooledTuple(pool, handle)
        return Tuple(tuple(load_part(heap, pool, at, handle) for at in range(self.length)), self.cls)


def _are_bare(packing: Packing, pool: Pool) -> bool:
    return not any(map(vars, packing.members(pool)))


@value_class
class PooledTuple(Member, values.Sequence):
    """Loads an item only when it is asked for."""

    unrolls = True

    def length(self, c: Compiler) -> ir.Value:
        return ir.const(ir.I64, cast(Tuples, self.pool.kind).length)

    def item(self, c: Compiler, position: ir.Value) -> Val:
        count = cast(Tuples, self.pool.kind).length
        return c.switch(position, count, lambda at: load_part(heap_of(c, self.pool), self.pool, at, self.handle))

    def attribute(self, c: Compiler, name: str) -> Val | None:
        names = getattr(self.python_type, "_fields", ())
        return self.item(c, ir.const(ir.I64, names.index(name))) if name in names else super().attribute(c, name)


@dataclass(frozen=True)
class Complexes(Link):
    has_identity = False

    def gather(self, members: list[Any], field: Any) -> list[Any]:
        return list(map(getattr, members, repeat(field)))

    def member(self, heap: Heap, pool: Pool, handle: ir.Value) -> Val:
        return Complex(*(cast(Number, load_part(heap, pool, part, handle)) for part in PARTS_OF_COMPLEX))


@dataclass(frozen=True)
class Made(Kind):
    """What the loop itself has made. Its parts lie in columns of their own, at the slot where it was stored."""

    fields: tuple[int | str, ...]

    def assemble(self, heap: Heap, parts: tuple[Any, ...]) -> Val:
        raise NotImplementedError

    def make(self, packing: Packing, parts: Iterator[tuple[Any, ...]]) -> list[Any]:
        """The objects, on the host."""
        raise NotImplementedError

    def load(self, heap: Heap, column: Column, slot: ir.Value, payload: ir.Value) -> Val:
        return self.assemble(heap, tuple(load_part(heap, column.target(self), name, slot) for name in self.fields))

    def unpack(self, packing: Packing, column: Column, slots: Indices, payloads: Any) -> list[Any]:
        parts = [unpacked(packing, column.target(self).columns[name], slots) for name in self.fields]
        return self.make(packing, zip(*parts, strict=True) if parts else repeat((), len(slots)))


class MadeTuple(Made):
    def assemble(self, heap: Heap, parts: tuple[Any, ...]) -> Val:
        return Tuple(parts, self.cls)

    def make(self, packing: Packing, parts: Iterator[tuple[Any, ...]]) -> list[Any]:
        return list(parts if self.cls is tuple else map(tuple.__new__, repeat(self.cls), parts))


class MadeList(Made):
    def assemble(self, heap: Heap, parts: tuple[Any, ...]) -> Val:
        return StoredCopy(parts, list)

    def make(self, packing: Packing, parts: Iterator[tuple[Any, ...]]) -> list[Any]:
        return list(map(list, parts))


@value_class
class StoredCopy(Tuple):
    """A list that the loop has made and stored."""

    birth: Val = NONE

    def set_item(self, c: Compiler, position: ir.Value, value: Val) -> None:
        unsupported("change a list that it may have made and stored", "Finish the list before storing it.")

    def to_python(self, read: Any) -> Any:
        return [item.to_python(read) for item in self.items]


class MadeComplex(Made):
    def assemble(self, heap: Heap, parts: tuple[Any, ...]) -> Val:
        return Complex(*parts)

    def make(self, packing: Packing, parts: Iterator[tuple[Any, ...]]) -> list[Any]:
        numbers = [complex(*pair) for pair in parts]
        return numbers if self.cls is complex else list(np.array(numbers, self.cls))


class MadeRecord(Made):
    def assemble(self, heap: Heap, parts: tuple[Any, ...]) -> Val:
        return Record(self.cls, cast(tuple[str, ...], self.fields), parts, Identity(ambiguous=True))

    def make(self, packing: Packing, parts: Iterator[tuple[Any, ...]]) -> list[Any]:
        made: list[Any] = []
        for row in parts:
            made.append(instance := blank(self.cls))
            for name, value in zip(self.fields, row, strict=True):
                object.__setattr__(instance, str(name), value)
        return made


class _Numbered(Made):
    """A list or an instance, beside its birth. The copies that have one birth arrive as one object."""

    def assemble(self, heap: Heap, parts: tuple[Any, ...]) -> Val:
        return heap.c.split(parts[1], lambda made: replace(cast(Record, made), birth=parts[0]))

    def make(self, packing: Packing, parts: Iterator[tuple[Any, ...]]) -> list[Any]:
        return list(starmap(packing.memo.setdefault(_Numbered, {}).setdefault, parts))


def numbered(value: Any) -> tuple[Made, tuple[Val, ...]] | None:
    """`take_apart`, for a value that has a birth."""
    if is_static(birth := getattr(value, "birth", NONE), None):
        return None
    return _Numbered(value.python_type, ("birth", "value")), (birth, replace(value, birth=NONE))


@singledispatch
def take_apart(value: Val, heap: Heap) -> tuple[Made, tuple[Val, ...]] | None:
    """The kind and the parts of a value that is stored as a copy."""
    return None


@take_apart.register
def _(value: Tuple, heap: Heap) -> tuple[Made, tuple[Val, ...]]:
    kind = (MadeList if value.cls is list else MadeTuple)(value.cls, tuple(range(len(value.items))))
    return numbered(value) or (kind, value.items)


@take_apart.register
def _(value: Complex, heap: Heap) -> tuple[Made, tuple[Val, ...]]:
    return MadeComplex(value.python_type, PARTS_OF_COMPLEX), (value.real, value.imag)


@take_apart.register
def _(value: Record, heap: Heap) -> tuple[Made, tuple[Val, ...]]:
    heap.c.disown(value.identity)  # a later change would miss the copy
    return numbered(value) or (MadeRecord(value.cls, value.names), value.values)


@take_apart.register
def _(value: StoredRecord, heap: Heap) -> tuple[Made, tuple[Val, ...]]:
    unsupported(
        f"store this {value.cls.__name__} in captured data, since it may change afterwards",
        "Finish the object before storing it, or store a new one that is made from its fields.",
    )


@kinds_to_store.register
def _(value: Val, heap: Heap, column: Column) -> tuple[Kind, ...]:
    if not (found := take_apart(value, heap)):
        unsupported(
            f"store this {value.python_type.__name__} in `{column.label}`",
            "Store numbers, tuples or simple objects; or fill a list or an array that was made before the loop.",
        )
    around = [pool for pool in column.pool.ancestry() if isinstance(pool.kind, Made)]
    if sum(not isinstance(pool.kind, _Numbered) for pool in around) >= MAX_MADE_DEPTH:
        unsupported(f"store a value that nests this deeply in `{column.label}`", "See gpu.upload_graph().")
    return (found[0],)


@store_parts.register
def _(value: Val, heap: Heap, column: Column, slot: ir.Value) -> ir.Value | None:
    if found := take_apart(value, heap):
        if hasattr(value, "birth"):
            heap.c.service(Births).note_store(value, heap)
        for name, part in zip(found[0].fields, found[1], strict=True):
            heap.store(_column(heap, column.target(found[0]), name), slot, part)
    return None
