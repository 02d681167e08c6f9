"""Registered values, as a loop sees them when it cannot use them as they are: as what `to_device` gives."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

from .. import ir
from ..errors import unsupported
from ..frontend.compiler import Compiler
from ..frontend.numbers import Complex, Number
from ..frontend.sources import Source
from ..frontend.values import Tuple, Val, value_class
from .composites import Made, Tuples, load_part, take_apart
from .heap import Heap
from .packing import Packing
from .scalars import Scalar
from .schema import Column, Group, Link, Pool


@dataclass(frozen=True, eq=False)
class ValueMapping:
    cls: type
    to_device: Callable[[Any], Any]
    from_device: Callable[[Any], Any] | None

    def capture(self, c: Compiler, source: Source) -> Val:
        return c.capture(c.sources.read("{}({})", self.convert, source, label=source.label))

    def convert(self, value: Any) -> Any:
        if isinstance(converted := self.to_device(value), self.cls):
            raise TypeError(f"to_device must give a simpler value than a {self.cls.__name__}, such as a number")
        return converted

    def sort(self, packing: Packing, column: Column, slots: Sequence[int], values: list[Any]) -> Iterator[Group]:
        yield _Mapped(self.cls, self), slots, values


@dataclass(frozen=True)
class _Mapped(Link):
    mapping: ValueMapping
    has_identity = False

    def gather(self, members: list[Any], field: Any) -> list[Any]:
        return list(map(self.mapping.convert, members))

    def member(self, heap: Heap, pool: Pool, handle: ir.Value) -> Val:
        return load_part(heap, pool, "value", handle)

    def adopt(self, column: Column, value: Val) -> Val:
        """Where only such values were, a stored number or tuple stands for another."""
        if not isinstance(value, Number | Complex | Tuple) or any(isinstance(k, Scalar | Tuples) for k in column.kinds):
            return value
        if self.mapping.from_device is None:
            unsupported(f"store into `{column.label}`", f"Register {self.cls.__name__} with a from_device.")
        return _Adopted(self.mapping, value)


@value_class
class _Adopted(Val):
    mapping: ValueMapping
    value: Val


@dataclass(frozen=True)
class _MadeValue(Made):
    from_device: Any
    may_fail = True

    def assemble(self, heap: Heap, parts: tuple[Any, ...]) -> Val:
        return parts[0]  # type: ignore[no-any-return]

    def make(self, packing: Packing, parts: Iterator[tuple[Any, ...]]) -> list[Any]:
        return [self.from_device(value) for (value,) in parts]


@take_apart.register
def _(value: _Adopted, heap: Heap) -> tuple[Made, tuple[Val, ...]]:
    return _MadeValue(value.mapping.cls, ("value",), value.mapping.from_device), (value.value,)
