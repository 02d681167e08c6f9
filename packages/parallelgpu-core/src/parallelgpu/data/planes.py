"""The arrays, or *planes*, that hold a column, and the host's conversions to and from them.

Numbers of all kinds share one plane, and a tag chooses each one's class. So an update that iterations share, such
as `totals[k] += x` on a list that starts as `[0] * n`, is most often an update of one word: see `passes.updates`.
"""

from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property, reduce
from typing import Any, Literal, TypeAlias, cast

import numpy as np
from numpy.typing import NDArray

from .. import ir
from ..errors import CapacityError
from .packing import Packing, once
from .scalars import Scalar
from .schema import Column, Indices, Kind, Link

# A tag is a position among the kinds, below a link's handle. "wide" has the ints that a float word would round.
PlaneName: TypeAlias = Literal["tags", "numbers", "wide"]
Planes: TypeAlias = dict[PlaneName, NDArray[Any]]
BATCH = 8192  # values that are written back together, so that new objects reuse the memory of those they replace


@dataclass(frozen=True)
class Encoding:
    kinds: tuple[Kind, ...]

    @cached_property
    def tag_bits(self) -> int:
        return max(len(self.kinds) - 1, 0).bit_length()

    @cached_property
    def types(self) -> dict[PlaneName, ir.Type]:
        """Of the planes that are needed."""
        types: dict[PlaneName, ir.Type] = {}
        if any(isinstance(kind, Link) for kind in self.kinds) or self.tag_bits > 8:
            types["tags"] = ir.I32
        elif self.tag_bits:
            types["tags"] = ir.U8
        machines = {kind.machine for kind in self.kinds if isinstance(kind, Scalar)}
        if floats := machines & {ir.F32, ir.F64}:
            types["numbers"] = ir.F64 if ir.F64 in floats else ir.F32
            if machines - floats - {ir.BOOL}:
                types["wide"] = ir.I64
        elif machines:
            types["numbers"] = machines.pop() if len(machines) == 1 else ir.I64
        return types

    def is_int_in_float(self, kind: Kind) -> bool:
        return "wide" in self.types and isinstance(kind, Scalar) and kind.machine.kind in "iu"

    @property
    def exact_below(self) -> float:
        """The size below which a float word holds every int."""
        return 2.0 ** (np.finfo(self.types["numbers"].dtype).nmant + 1)


def size_of(packing: Packing, column: Column) -> int:
    """The slots of a column. Those of what a loop makes stand beside the slots that it is stored in."""
    pool = column.pool
    if not isinstance(pool.kind, Link):
        return size_of(packing, cast(Column, pool.parent))
    return packing.cells[column].size + packing.spare.get(pool, 0)


def _index(numbers: Any) -> Any:
    return slice(numbers.start, numbers.stop) if isinstance(numbers, range) else np.array(numbers, np.intp)


@once
def packed(packing: Packing, column: Column, encoding: Encoding) -> Planes:
    batches, size = packing.cells[column].batches, size_of(packing, column)
    if list(encoding.types) == ["numbers"]:
        match batches.get(encoding.kinds[0]):
            case [(slots, numbers)] if len(slots) == size:
                return {"numbers": numbers.view(encoding.types["numbers"].dtype)}
    planes = {name: np.zeros(size, type_.dtype) for name, type_ in encoding.types.items()}
    for tag, kind in enumerate(encoding.kinds):
        pool = column.target(kind) if isinstance(kind, Link) else None
        if pool and len(packing.members(pool)) + packing.spare.get(pool, 0) << encoding.tag_bits > ir.I32.high:
            raise CapacityError(f"`{column.label}` refers to too many objects. Use arrays for data of this size.")
        for slots, payloads in batches.get(kind, ()):
            at = _index(slots)
            if isinstance(kind, Link):
                planes["tags"][at] = np.r_[_index(payloads)] << encoding.tag_bits | tag
            elif tag:
                planes["tags"][at] = tag
            if isinstance(kind, Scalar):
                planes["numbers"][at] = payloads
            if encoding.is_int_in_float(kind):
                planes["wide"][at] = payloads
    return planes


@once
def working(packing: Packing, column: Column, encoding: Encoding, name: PlaneName) -> NDArray[Any]:
    """The plane that the loop is given. What it changed is found by comparison, so a store leaves no mark."""
    plane = packed(packing, column, encoding)[name]
    return plane.copy() if column.is_written else plane


def changed_slots(packing: Packing, column: Column) -> Indices:
    encoding = Encoding(column.kinds)
    differences = [
        plane.view(f"u{plane.itemsize}") != working(packing, column, encoding, name).view(f"u{plane.itemsize}")
        for name, plane in packed(packing, column, encoding).items()
    ]
    changed = reduce(np.logical_or, differences) if differences else np.zeros(size_of(packing, column), bool)
    if column.pool in packing.spare:  # those that have been taken now have members
        changed = changed[: len(packing.members(column.pool))]
        changed[packing.cells[column].size :] = True
    return np.flatnonzero(changed)


def unpacked(packing: Packing, column: Column, slots: Indices) -> list[Any]:
    """The Python objects that some slots now hold. The slots are in order."""
    encoding = Encoding(column.kinds)
    at = slice(slots[0], slots[-1] + 1) if slots[-1] - slots[0] < len(slots) else slots
    planes = {name: working(packing, column, encoding, name)[at] for name in encoding.types}

    def of_kind(kind: Kind, chosen: Any) -> list[Any]:
        payloads = None
        if isinstance(kind, Link):
            payloads = planes["tags"][chosen] >> encoding.tag_bits
        elif isinstance(kind, Scalar):
            payloads = planes["numbers"][chosen]
            if encoding.is_int_in_float(kind):
                exact = np.abs(payloads) < encoding.exact_below
                payloads = np.where(exact, np.where(exact, payloads, 0).astype(np.int64), planes["wide"][chosen])
        return kind.unpack(packing, column, slots[chosen], payloads)

    if not encoding.tag_bits:
        return of_kind(encoding.kinds[0], slice(None))
    tags = planes["tags"] & (1 << encoding.tag_bits) - 1
    if (tags == tags[0]).all():
        return of_kind(encoding.kinds[tags[0]], slice(None))
    values = np.empty(len(slots), object)
    for tag in np.flatnonzero(np.bincount(tags)):
        chosen = np.flatnonzero(tags == tag)
        values[chosen] = np.fromiter(of_kind(encoding.kinds[tag], chosen), object, len(chosen))
    return values.tolist()


@once
def write_back(packing: Packing) -> list[tuple[Column, Indices]]:
    """Gives the slots that changed. If making a new value may fail, none changes until all are made."""
    columns = [column for column in packing.cells if column.is_written and isinstance(column.pool.kind, Link)]
    changes = [(column, slots) for column in columns if len(slots := changed_slots(packing, column))]
    batches = [(column, slots[at : at + BATCH]) for column, slots in changes for at in range(0, len(slots), BATCH)]
    values: Iterable[list[Any]] = (unpacked(packing, *batch) for batch in batches)
    if any(kind.may_fail for column in packing.cells for kind in column.kinds):
        values = list(values)
    for (column, slots), new in zip(batches, values, strict=True):
        cast(Link, column.pool.kind).scatter(packing, column, slots, new)
    return changes
