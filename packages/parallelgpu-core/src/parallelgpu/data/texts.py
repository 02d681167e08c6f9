"""Captured `str` and `bytes`. All of one class lie end to end in one storage."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.typing import NDArray

from .. import ir
from ..errors import unsupported
from ..frontend.compiler import Compiler
from ..frontend.failures import Reader
from ..frontend.numbers import integer
from ..frontend.sources import Source
from ..frontend.text import Character, Text
from ..frontend.values import Static, Val, value_class
from .composites import Made, take_apart
from .heap import Heap
from .lessons import Lessons
from .lists import span
from .packing import Packing, once
from .scalars import Single
from .schema import Column, Group, Link, Pool, Schema
from .subclasses import replaces_any

SHORT = 64  # characters, up to which a second copy costs less than looking for the first


@dataclass(frozen=True)
class Texts(Link):
    has_one_pool = True

    @classmethod
    def sort(cls, packing: Packing, column: Column, slots: Sequence[int], values: list[Any]) -> Iterator[Group]:
        base = str if isinstance(values[0], str) else bytes
        if replaces_any(type(values[0]), base):
            yield from Single.sort(packing, column, slots, values)
        else:
            yield cls(base), slots, values

    def packs_once(self, values: list[Any]) -> bool:
        return sum(map(len, values)) > SHORT * len(values)

    def member(self, heap: Heap, pool: Pool, handle: ir.Value) -> Val:
        return self.part(heap, pool, *span(heap, pool, handle))

    def part(self, heap: Heap, pool: Pool, *bounds: ir.Value) -> "PooledText":
        is_narrow = self.cls is bytes or heap.assume(_is_ascii, pool)
        storage = heap.table(pool.label, codes, pool, is_narrow)
        return PooledText(self.cls, storage, ir.U8 if is_narrow else ir.U32, *bounds, pool=pool)


def _is_ascii(packing: Packing, pool: Pool) -> bool:
    return all(map(str.isascii, packing.members(pool)))


def _are_plain(packing: Packing, pool: Pool) -> bool:
    return set(map(type, packing.members(pool))) <= {pool.kind.cls}


@once
def _joined(packing: Packing, pool: Pool) -> Any:
    return pool.kind.cls().join(packing.members(pool))


def code_points(text: str | bytes, is_narrow: bool) -> NDArray[Any]:
    if isinstance(text, str) and not is_narrow:
        return np.frombuffer(text.encode("utf-32-le", "surrogatepass"), "<u4")
    return np.frombuffer(text.encode() if isinstance(text, str) else text, np.uint8)


def codes(packing: Packing, pool: Pool, is_narrow: bool) -> NDArray[Any]:
    return code_points(_joined(packing, pool), is_narrow)


def _cut(whole: Any, start: int, count: int, step: int) -> Any:
    end = start + count * step
    return whole[start : end if end >= 0 else None : step] if count else whole[:0]


@value_class
class PooledText(Text):
    pool: Pool = field(kw_only=True)

    def exact_type(self, c: Compiler) -> type:
        self.require_plain(c.service(Heap), "ask for the class of text")
        return self.cls

    def require_plain(self, heap: Heap, deed: str) -> None:
        if self.pool.schema is heap.schema and not heap.assume(_are_plain, self.pool):
            name = self.cls.__name__
            unsupported(f"{deed} while it reads some whose class derives from {name}", f"Convert that with {name}().")

    def to_python(self, read: Reader) -> Any:
        whole = _joined(read.source(self.pool.schema.source), self.pool)
        return _cut(whole, *map(read.scalar, (self.start, self.count, self.step)))


def _pool(schema: Schema, cls: type) -> Pool:
    return schema.root(Texts(cls), "")


class MadeText(Made):
    def assemble(self, heap: Heap, parts: tuple[Any, ...]) -> Val:
        return Texts(self.cls).part(heap, _pool(heap.schema, self.cls), *(part.bits for part in parts))

    def make(self, packing: Packing, parts: Iterator[tuple[Any, ...]]) -> list[Any]:
        whole = _joined(packing, _pool(packing.schema, self.cls))
        return [_cut(whole, *bounds) for bounds in parts]


class MadeCharacter(Made):
    def assemble(self, heap: Heap, parts: tuple[Any, ...]) -> Val:
        return Character(parts[0].bits)

    def make(self, packing: Packing, parts: Iterator[tuple[Any, ...]]) -> list[Any]:
        return [chr(point) for (point,) in parts]


@take_apart.register
def _(value: PooledText, heap: Heap) -> tuple[Made, tuple[Val, ...]] | None:
    if value.pool.schema is not heap.schema:
        return None
    value.require_plain(heap, "store text")
    return MadeText(value.cls, ("start", "count", "step")), tuple(map(integer, (value.start, value.count, value.step)))


@take_apart.register
def _(value: Character, heap: Heap) -> tuple[Made, tuple[Val, ...]]:
    return MadeCharacter(str, ("point",)), (integer(value.point),)


def _start_of(packing: Packing, pool: Pool, handle: int) -> int:
    return sum(map(len, packing.members(pool)[:handle]))


def capture_text(c: Compiler, source: Source) -> Val:
    """A text that has a name may vary from call to call, unless the body cannot be compiled without knowing it."""
    cls = type(c.sources[source])
    if source.fixed or cls not in (str, bytes) or c.service(Lessons).falls_back(Texts):
        return Static(c.sources.pin(source))
    heap = c.service(Heap)
    pool, handle = heap.add_root(Texts(cls), source)
    length = c.sources.param(ir.I64, c.sources.read("len({})", source, label=f"len({source.label})"))
    return heap.named(Texts(cls).part(heap, pool, heap.number(source.label, _start_of, pool, handle), length), source)
