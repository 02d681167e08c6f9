"""The kinds of value that refer to no pool: numbers, constants, and objects that are captured one by one."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np

from .. import ir
from ..errors import CompileError
from ..frontend.numbers import MACHINE_TYPES, PYTHON_NUMBERS, Number, canonical
from ..frontend.values import Static, Val, value_class
from .packing import Packing, grouped, once
from .schema import Column, Group, Indices, Kind

if TYPE_CHECKING:
    from .heap import Heap

MAX_SINGLES = 32  # of one type, in one column


@dataclass(frozen=True)
class Scalar(Kind):
    machine: ir.Type
    is_unsigned: bool = False  # a Python int whose bits read as a u64

    @classmethod
    def sort(cls, packing: Packing, column: Column, slots: Sequence[int], values: list[Any]) -> Iterator[Group]:
        first = values[0]
        if isinstance(first, np.generic) and canonical(first.dtype) not in MACHINE_TYPES:
            yield from Single.sort(packing, column, slots, values)
            return
        if issubclass(type(first), np.generic):
            kind = cls(canonical(first.dtype), MACHINE_TYPES[canonical(first.dtype)])
        else:
            kind = cls(type(first), {bool: ir.BOOL, int: ir.I64, float: packing.schema.python_float}[type(first)])
        try:
            with np.errstate(over="ignore"):
                numbers = np.fromiter(values, kind.dtype, len(values))
        except OverflowError:
            fits = [UNSIGNED if 0 <= n <= ir.U64.high else Oversized(int) for n in values]
            kinds = [kind if ir.I64.low <= n <= ir.I64.high else other for n, other in zip(values, fits, strict=True)]
            yield from grouped(kinds, slots, values)
        else:
            yield kind, slots, numbers

    @property
    def dtype(self) -> np.dtype[Any]:
        return ir.U64.dtype if self.is_unsigned else self.machine.dtype

    def pack(self, packing: Packing, column: Column, values: Any) -> Any:
        return np.asarray(values, self.dtype)

    def unpack(self, packing: Packing, column: Column, slots: Indices, payloads: Any) -> list[Any]:
        if self.cls in PYTHON_NUMBERS:
            return payloads.astype(self.dtype, copy=False).tolist()  # type: ignore[no-any-return]
        return list(payloads.astype(self.cls, copy=False))

    def load(self, heap: "Heap", column: Column, slot: ir.Value, payload: ir.Value) -> Number:
        return Number(self.cls, payload, ir.const(ir.BOOL, self.is_unsigned))


UNSIGNED = Scalar(int, ir.I64, is_unsigned=True)


@dataclass(frozen=True)
class Oversized(Kind):
    """Python ints beyond 64 bits, which only fail an iteration that reads one."""

    def load(self, heap: "Heap", column: Column, slot: ir.Value, payload: ir.Value) -> Val:
        heap.c.fail_with(OverflowError, "an int in `{}` does not fit in 64 bits", Static(column.label))


@dataclass(frozen=True)
class Constant(Kind):
    """None, a member of an enum, or a literal that the loop stores."""

    value: Any

    @classmethod
    def sort(cls, packing: Packing, column: Column, slots: Sequence[int], values: list[Any]) -> Iterator[Group]:
        for _, some, same in grouped(list(map(id, values)), slots, values):
            yield cls(type(same[0]), same[0]), some, same

    def unpack(self, packing: Packing, column: Column, slots: Indices, payloads: Any) -> list[Any]:
        return [self.value] * len(slots)

    def load(self, heap: "Heap", column: Column, slot: ir.Value, payload: ir.Value) -> Val:
        return Static(self.value)


@once
def _singles(packing: Packing, column: Column, cls: type) -> dict[int, Any]:
    return {}


def _single(packing: Packing, column: Column, cls: type, ordinal: int) -> Any:
    return list(_singles(packing, column, cls).values())[ordinal]


@dataclass(frozen=True)
class Single(Kind):
    """One function, class or the like, which is captured as if it had a name of its own."""

    ordinal: int  # among the column's distinct values of this type

    @classmethod
    def sort(cls, packing: Packing, column: Column, slots: Sequence[int], values: list[Any]) -> Iterator[Group]:
        seen = _singles(packing, column, type(values[0]))
        seen |= zip(map(id, values), values, strict=True)
        if len(seen) > MAX_SINGLES:
            yield cls(type(values[0]), MAX_SINGLES), slots, values
            return
        for key, some, same in grouped(list(map(id, values)), slots, values):
            yield cls(type(same[0]), list(seen).index(key)), some, same

    def load(self, heap: "Heap", column: Column, slot: ir.Value, payload: ir.Value) -> Val:
        if self.ordinal >= min(MAX_SINGLES, len(_singles(heap.packing, column, self.cls))):
            return Unusable(f"a loop body cannot choose among the {self.cls.__name__} objects in `{column.label}`")
        sources = heap.c.sources
        step = "{}({}, {}, {}, {})"
        return heap.c.capture(
            sources.read(step, _single, heap.source, column, self.cls, self.ordinal, label=column.label)
        )


@value_class
class Unusable(Val):
    """May be passed around, as the unused item of a tuple is."""

    problem: str

    @property
    def python_type(self) -> type:
        raise CompileError(self.problem, f"Keep at most {MAX_SINGLES} of them in one list, or use numbers for them.")

    def to_python(self, read: Any) -> Any:
        return "..."
