"""The host's side of a total: what a loop has gathered for a captured name, and how the name receives it.

Each class of operand has its own tally, so the name ends with the class that plain Python would give it.
"""

import operator
from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache
from types import CellType
from typing import Any

import numpy as np

from .. import ir
from ..data.lists import Rows
from ..data.packing import Packing
from ..data.schema import Column, Indices
from .ordering import from_ordinal
from .sweeps import Scratch, quiet
from .ties import rank_in, zero_in

FUNCTIONS: dict[str, Any] = {name: getattr(operator, f"__{name}__") for name in ("add", "and", "or", "xor")}
EXTREMES = {"min": min, "max": max, "rmin": lambda old, new: min(new, old), "rmax": lambda old, new: max(new, old)}
FUNCTIONS |= EXTREMES
_UNUSED = np.zeros(1, np.uint32).view(Scratch)


def current_value(holder: Any, name: str) -> Any:
    try:
        return holder.cell_contents if isinstance(holder, CellType) else holder[name]
    except (ValueError, KeyError):
        raise NameError(f"name {name!r} is not defined: give it a value before the loop") from None


def _assign(holder: Any, name: str, value: Any) -> None:
    if isinstance(holder, CellType):
        holder.cell_contents = value
    else:
        holder[name] = value


class Tally:
    """`cls` is the operands' class, and `dtype` that of their bits."""

    __slots__ = ("cls", "dtype", "holder", "name", "operation", "used", "words")

    def __init__(self, holder: Any, name: str, operation: str, cls: type, dtype: np.dtype[Any], blank: Scratch) -> None:
        self.holder, self.name, self.operation = holder, name, operation
        self.cls, self.dtype = cls, dtype
        self.words, self.used = blank.copy(), _UNUSED.copy()

    def rank(self) -> int:
        """Of the iteration that gave an extreme."""
        return rank_in(self.words.item(1), self.operation)

    def commit(self, *others: "Tally") -> None:
        """The others are of the same name, and were used."""
        if not self.used:
            return
        apply = _compared if self.operation in EXTREMES else _combined
        _assign(self.holder, self.name, quiet().run(apply, current_value(self.holder, self.name), (self, *others)))

    def extreme(self) -> Any:
        word, _, zero = self.words.tolist()
        extreme = from_ordinal(word, self.dtype)
        return self.cls(zero_in(zero) if not extreme and self.dtype.kind == "f" else extreme)

    def gathered(self) -> Any:
        """As a Python number."""
        first, second, _ = self.words.tolist()
        if (kind := self.dtype.kind) == "c":
            return complex(first, second)
        if kind != "f" and self.operation == "add":
            return (second << 32) + ir.I64.wrap(first - (second << 32))
        return first


def _compared(old: Any, tallies: Sequence[Tally]) -> Any:
    """Extremes of several classes may be equal, so they are applied in the order of their iterations."""
    for tally in sorted(tallies, key=Tally.rank) if len(tallies) > 1 else tallies:
        old = FUNCTIONS[tally.operation](old, tally.extreme())
    return old


def _combined(old: Any, tallies: Sequence[Tally]) -> Any:
    """Only the final class wraps or rounds. A total that another class could cut short is in a Box."""
    function = FUNCTIONS[tallies[0].operation]
    cls: Any = type(old)
    for tally in tallies:
        cls = promoted(function, cls, tally.cls)
    exact = old
    if isinstance(old, np.generic):
        exact = cls(old) if isinstance(old, np.inexact) else int(old)
    for tally in tallies:
        exact = function(exact, tally.gathered())
    try:
        return cls(exact)
    except OverflowError:  # where plain Python's NumPy integer has wrapped
        return np.uint64(exact % 2**64).astype(cls)


@lru_cache
def promoted(function: Any, one: Any, other: Any) -> type:
    return type(function(one(0), other(0)))


class Mixed(list[Tally]):
    """The tallies of the names that have several."""

    def __init__(self, body: object) -> None:
        super().__init__()

    def commit(self) -> None:
        names: dict[tuple[int, str], list[Tally]] = {}
        for tally in self:
            if tally.used:
                names.setdefault((id(tally.holder), tally.name), []).append(tally)
        for first, *others in names.values():
            first.commit(*others)


def boxed(number: Any) -> Any:
    """A list that held both a Python float and a float32 would give a loop only float32s."""
    return (number,) if type(number) is float else number


def unboxed(item: Any) -> Any:
    return item[0] if isinstance(item, tuple) else item


class Box(list[Any]):
    """A name's value as the only item of a list, which a loop updates with all of Python's rules."""

    def __init__(self, holder: Any, name: str) -> None:
        super().__init__([boxed(current_value(holder, name))])
        self.holder, self.name = holder, name


@dataclass(frozen=True)
class Boxes(Rows):
    def scatter(self, packing: Packing, column: Column, slots: Indices, values: list[Any]) -> None:
        for slot, value in zip(slots, values, strict=True):
            box = packing.members(column.pool)[slot]
            _assign(box.holder, box.name, unboxed(value))
