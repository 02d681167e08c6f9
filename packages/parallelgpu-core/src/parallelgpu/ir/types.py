"""The scalar machine types. Everything richer is lowered to these before a back end sees it."""

from dataclasses import dataclass
from typing import Any

import numpy as np


@dataclass(frozen=True, eq=False, slots=True, repr=False)
class Type:
    """One instance for each type, so compare with `is`."""

    name: str
    dtype: np.dtype[Any]
    kind: str  # as in NumPy: "b", "i", "u" or "f"
    size: int  # bytes in memory; a bool is one byte, and any byte but 0 loads as true
    bits: int
    low: int  # the range of a bool or an integer
    high: int

    def __repr__(self) -> str:
        return self.name

    def __reduce__(self) -> tuple[Any, ...]:
        return type_of, (self.kind, self.size)

    def wrap(self, number: int) -> int:
        """The integer of this type with the same low bits."""
        return (number - self.low) % (1 << self.bits) + self.low


def _define(code: str) -> Type:
    dtype = np.dtype(code)
    bits = 1 if dtype.kind == "b" else 8 * dtype.itemsize
    low = -(1 << bits - 1) if dtype.kind == "i" else 0
    name = "bool" if dtype.kind == "b" else f"{dtype.kind}{bits}"
    return Type(name, dtype, dtype.kind, dtype.itemsize, bits, low, low + (1 << bits) - 1)


TYPES = tuple(map(_define, ("?", "i1", "i2", "i4", "i8", "u1", "u2", "u4", "u8", "f4", "f8")))
BOOL, I8, I16, I32, I64, U8, U16, U32, U64, F32, F64 = TYPES
_BY_LAYOUT = {(each.kind, each.size): each for each in TYPES}


def type_of(kind: str, size: int) -> Type:
    """The type of a NumPy kind and a size in bytes."""
    return _BY_LAYOUT[kind, size]
