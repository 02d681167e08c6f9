"""Arrays in lists and in objects' fields. Their bytes are copied into one buffer, where overlaps are kept."""

import ctypes
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any, NamedTuple, cast

import numpy as np
from numpy.typing import NDArray

from .. import ir
from ..errors import unsupported
from ..frontend.values import Val, value_class
from .arrays import Array, Place, is_supported, locate
from .heap import Heap, Member, kinds_to_store, store_parts
from .lessons import Lessons, Recompile
from .packing import Packing, grouped, once
from .scalars import Single
from .schema import Column, Group, Kind, Link, Pool, Schema
from .stdlib_buffers import Unboxed, view_of
from .storages import Storages
from .subclasses import is_plain_array

_ALIGNMENT = 8  # a copy keeps its address modulo this
_NO_SPANS = np.zeros((0, 3), np.int64)


@once
def _located(packing: Packing) -> dict[int, Place]:
    return {}


def _places(packing: Packing, pool: Pool) -> list[Place]:
    return list(map(_located(packing).__getitem__, map(id, packing.members(pool))))


@dataclass(frozen=True)
class Arrays(Link):
    dtype: np.dtype[Any]
    unit: int
    rank: int
    read_only: bool

    @classmethod
    def sort(cls, packing: Packing, column: Column, slots: Sequence[int], values: list[Any]) -> Iterator[Group]:
        type_ = type(values[0])
        if issubclass(type_, np.ndarray) and not is_plain_array(type_):
            yield from Single.sort(packing, column, slots, values)
            return
        places = list(map(locate, values if issubclass(type_, np.ndarray) else map(view_of, values)))
        _located(packing).update(zip(map(id, values), places, strict=True))
        forms: list[Any] = [(*place.layout.form[:3], place.read_only) for place in places]
        for form, some, alike in grouped(forms, slots, values):
            if is_supported(form[0]):
                yield cls(type_, *form), some, alike
            else:
                yield from Single.sort(packing, column, some, alike)

    def member(self, heap: Heap, pool: Pool, handle: ir.Value) -> Val:
        c, storage = heap.c, heap.table(pool.label, _bytes_of, pool, commit=(copy_back, pool))
        c.service(Storages).is_entangled = _Copy in c.service(Lessons)
        if heap.schema is c.service(Lessons)[Schema]:  # a graph's arrays are its own
            heap.finishers[_copy_beside_named] = None

        def read(function: Callable[..., Any], *args: Any) -> ir.Value:
            return heap.look_up(ir.I64, handle, pool.label, function, pool, *args)

        def extent(axis: int) -> ir.Value:
            if heap.assume(_is_uniform, pool, "shape", axis):
                return heap.number(f"{pool.label}.shape[{axis}]", _first, pool, "shape", axis)
            return c.build.op("max", read(_each, "shape", axis), 0)

        def stride(axis: int) -> ir.Value:
            if heap.assume(_is_dense, pool, axis):
                return ir.const(ir.I64, self.dtype.itemsize // self.unit)
            return read(_each, "strides", axis)

        shape, strides = (tuple(map(each, range(self.rank))) for each in (extent, stride))
        parts = storage, self.dtype, self.unit, read(_offsets), shape, strides, not self.read_only
        array = PooledArray(*parts, member=Member(pool, handle))
        return array if issubclass(self.cls, np.ndarray) else Unboxed(self.cls, array)


@value_class
class PooledArray(Array):
    member: Member = field(kw_only=True)  # the array that this is, or is a view of


@once
def _each(packing: Packing, pool: Pool, name: str, axis: int) -> NDArray[np.int64]:
    return np.array([getattr(place.layout, name)[axis] for place in _places(packing, pool)], np.int64)


@once
def _first(packing: Packing, pool: Pool, name: str, axis: int) -> int:
    return next((getattr(_located(packing)[id(each)].layout, name)[axis] for each in packing.members(pool)), 0)


def _is_uniform(packing: Packing, pool: Pool, name: str, axis: int) -> bool:
    layouts = {place.layout for place in _places(packing, pool)}
    return all(getattr(layout, name)[axis] == _first(packing, pool, name, axis) for layout in layouts)


def _is_dense(packing: Packing, pool: Pool, axis: int) -> bool:
    kind = cast(Arrays, pool.kind)
    return all(place.layout.strides[axis] * kind.unit == kind.dtype.itemsize for place in _places(packing, pool))


class _Copy(NamedTuple):
    """Of the pools' members, and of whichever arrays that are captured by name overlap one."""

    buffer: NDArray[np.uint8]
    spans: dict[Pool | int, NDArray[np.int64]]  # rows of an address, a size, and an offset in the buffer
    is_entangled: bool  # whether the arrays of two storages overlap


def _copy(packing: Packing, *named: Place) -> _Copy:
    """Made by the first call."""
    if _Copy not in packing.memo:
        packing.memo[_Copy] = _make_copy(packing, named)
    return cast(_Copy, packing.memo[_Copy])


def _make_copy(packing: Packing, named: Sequence[Place]) -> _Copy:
    pools = [pool for pool in packing.pools if isinstance(pool.kind, Arrays)]
    groups: dict[Pool | int, list[Place]] = {pool: _places(packing, pool) for pool in pools}
    groups |= {at: [place] for at, place in enumerate(named) if place.memory is None and place.layout.size}
    owners = np.repeat(np.arange(len(groups)), list(map(len, groups.values())))
    spans = np.array([(p.address, p.layout.size, 0) for places in groups.values() for p in places], np.int64)
    spans = spans.reshape(-1, 3)

    order = np.argsort(spans[:, 0], kind="stable")
    low, reach = spans[order, 0], np.maximum.accumulate(spans[order, :2].sum(axis=1))
    begins = np.ones(len(low), bool)
    begins[1:] = low[1:] >= reach[:-1]
    firsts, cluster = np.flatnonzero(begins), np.empty(len(low), np.intp)
    cluster[order] = np.cumsum(begins) - 1
    starts = low[firsts]
    sizes = np.maximum.reduceat(reach, firsts) - starts
    leaders = np.minimum.reduceat(order, firsts)
    is_kept = owners[leaders] < len(pools)

    kept = np.flatnonzero(is_kept)[np.argsort(leaders[is_kept])]  # in the members' order, so that pools stay apart
    rooms = -(-(starts[kept] % _ALIGNMENT + sizes[kept]) // _ALIGNMENT) * _ALIGNMENT
    offsets = np.zeros(len(firsts), np.int64)
    offsets[kept] = np.cumsum(rooms) - rooms + starts[kept] % _ALIGNMENT
    buffer = np.empty(rooms.sum() // _ALIGNMENT, np.uint64).view(np.uint8)
    _move(offsets[kept] + buffer.ctypes.data, starts[kept], sizes[kept])

    spans[:, 2] = offsets[cluster] + spans[:, 0] - starts[cluster]
    moved = {key: spans[(owners == at) & is_kept[cluster]] for at, key in enumerate(groups)}
    is_entangled = bool((is_kept[cluster] & (owners != owners[leaders][cluster])).any())
    return _Copy(buffer, moved, is_entangled)


def _move(targets: NDArray[np.int64], sources: NDArray[np.int64], sizes: NDArray[np.int64]) -> None:
    for move in zip(targets.tolist(), sources.tolist(), sizes.tolist(), strict=True):
        ctypes.memmove(*move)


def _bounds(packing: Packing, pool: Pool) -> tuple[int, int]:
    _, sizes, offsets = _copy(packing).spans.get(pool, _NO_SPANS).T
    return (offsets.min() // _ALIGNMENT * _ALIGNMENT, (offsets + sizes).max()) if len(offsets) else (0, 0)


def _bytes_of(packing: Packing, pool: Pool) -> NDArray[np.uint8]:
    return _copy(packing).buffer[slice(*_bounds(packing, pool))]


def _offsets(packing: Packing, pool: Pool) -> NDArray[np.int64]:
    """Of each member's first element in the pool's storage, in units."""
    lowest = _copy(packing).spans.get(pool, _NO_SPANS)[:, 2] - _bounds(packing, pool)[0]
    before = np.array([place.layout.before for place in _places(packing, pool)], np.int64)
    return (lowest + before) // cast(Arrays, pool.kind).unit


def _place_of_named(packing: Packing, position: int, place: Place) -> Place:
    copy = _copy(packing)
    if not len(spans := copy.spans.get(position, _NO_SPANS)):
        return place
    return place._replace(address=copy.buffer.ctypes.data + int(spans[0, 2]), holder=(copy.buffer, place.holder))


def copy_back(packing: Packing, key: Pool | int, then: Callable[[], Any] | None = None) -> None:
    copy = _copy(packing)
    if len(spans := copy.spans.get(key, _NO_SPANS)):
        _move(spans[:, 0], spans[:, 2] + copy.buffer.ctypes.data, spans[:, 1])
    if then:
        then()


def _is_entangled(packing: Packing) -> bool:
    return _copy(packing).is_entangled


def _copy_beside_named(heap: Heap) -> None:
    """Arrays that are captured by name move into the copy too, if they overlap a pool's."""
    c, storages = heap.c, heap.c.service(Storages)
    named = {storage: backing for storage, backing in storages.backings.items() if not backing.temporary}
    heap.read(_copy, *(backing.source for backing in named.values()))
    if not storages.is_entangled and c.sources.pin(heap.read(_is_entangled)):
        c.service(Lessons)[_Copy] = True
        raise Recompile
    for position, (storage, old) in enumerate(named.items() if storages.is_entangled else ()):
        place = heap.read(_place_of_named, position, old.source)._replace(label=old.source.label)
        commit = c.sources.read("{}({}, {}, {}, {})", partial, copy_back, heap.source, position, old.commit)
        storages.backings[storage] = replace(old, source=place, commit=commit)


@kinds_to_store.register
def _(value: PooledArray, heap: Heap, column: Column) -> tuple[Kind, ...]:
    pool = value.member.pool.current
    whole = cast(Arrays, pool.kind).member(heap, pool, value.member.handle)
    if whole.anatomy()[0] != value.anatomy()[0]:
        unsupported(f"store part of an array in `{column.label}`", "Copy its elements, with [:] on the left.")
    for mine, theirs in zip(value.leaves(), whole.leaves(), strict=True):
        differs = heap.c.build.op("ne", cast(ir.Value, mine), cast(ir.Value, theirs))
        heap.c.check(differs, lambda: heap.c.fail_with(TypeError, "a parallel loop cannot store a view of an array"))
    return kinds_to_store(value.member, heap, column)


@store_parts.register
def _(value: PooledArray, heap: Heap, column: Column, slot: ir.Value) -> ir.Value | None:
    return value.member.handle
