"""Captured dicts and sets. Keys and values lie in columns, in their own order, and one hash table serves a pool.

`library.tables` finds the digest of a key in a loop, and must agree with `digests`.
"""

import sys
from dataclasses import dataclass
from enum import Enum
from itertools import chain
from operator import itemgetter
from types import FunctionType
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from .. import ir
from ..errors import unsupported
from ..frontend.compiler import Compiler
from ..frontend.sources import Source
from ..frontend.values import Sequence, Val, value_class
from .heap import Heap, Member, heap_of
from .lists import lengths_of, span
from .packing import Packing, grouped, once
from .schema import Link, Pool
from .texts import code_points

MASK, ODD = 2**64 - 1, 0x9E3779B97F4A7C15
ADVICE = "Use numbers, strings or tuples as keys."
_KEYS = int, float, np.integer, np.floating, np.bool_, str, bytes, tuple, Enum, type(None)


def combine(digest: Any, part: Any) -> Any:
    """Of Python ints in a loop, and of arrays on the host."""
    return ((digest ^ digest >> 29) * ODD + part) & MASK


def bucket_of(digest: Any, handle: Any, buckets: Any) -> Any:
    return ((combine(combine(digest, handle), 0) >> 33) * buckets & MASK) >> 31


def digests(keys: list[Any], python_float: ir.Type) -> NDArray[np.uint64]:
    """Equal keys have equal digests, whatever their types."""
    found = np.zeros(len(keys), np.uint64)
    for cls, at, alike in grouped(list(map(type, keys)), range(len(keys)), keys):
        chosen = slice(None) if len(at) == len(keys) else np.array(at)
        if not issubclass(cls, _KEYS) or (isinstance(cls.__hash__, FunctionType) and not issubclass(cls, Enum)):
            unsupported(f"look in a dict or a set whose keys include a {cls.__name__}", ADVICE)
        if issubclass(cls, int | np.integer | np.bool_):
            found[chosen] = _digests_of_integers(alike)
        elif issubclass(cls, float | np.floating):
            found[chosen] = _digests_of_floats(
                np.array(alike, python_float.dtype if cls is float else cls).astype(float)
            )
        elif issubclass(cls, str | bytes):
            found[chosen] = _digests_of_texts(alike)
        elif issubclass(cls, tuple):
            found[chosen] = _digests_of_tuples(alike, python_float)
    return found


def _digests_of_integers(integers: list[Any]) -> NDArray[np.uint64]:
    """In a loop, only a float can equal one that is beyond 64 bits."""
    try:
        return np.fromiter(integers, np.int64, len(integers)).view(np.uint64)
    except OverflowError:
        wholes, largest = np.array(list(map(int, integers)), object), sys.float_info.max
        as_floats = wholes.clip(-largest, largest).astype(float).view(np.uint64)
        return np.where((wholes >= ir.I64.low) & (wholes <= MASK), (wholes & MASK).astype(np.uint64), as_floats)


def _digests_of_floats(reals: NDArray[np.float64]) -> NDArray[np.uint64]:
    is_whole = (reals == np.trunc(reals)) & (reals >= -(2.0**63)) & (reals < 2.0**64)
    whole = np.where(is_whole, np.where(reals < 2.0**63, reals, reals - 2.0**64), 0).astype(np.int64)
    return np.where(is_whole, whole.view(np.uint64), reals.view(np.uint64))


def _digests_of_texts(texts: list[Any]) -> NDArray[np.uint64]:
    """The sum of each code, plus one, times a power of ODD."""
    lengths = np.fromiter(map(len, texts), np.intp, len(texts))
    ends = np.cumsum(lengths)
    codes = code_points(texts[0][:0].join(texts), is_narrow=False)
    powers = np.cumprod(np.full(lengths.max(), ODD, np.uint64))
    sums = np.zeros(len(codes) + 1, np.uint64)
    np.cumsum((codes + np.uint64(1)) * powers[np.arange(len(codes)) - np.repeat(ends - lengths, lengths)], out=sums[1:])
    return sums[ends] - sums[ends - lengths]  # type: ignore[no-any-return]


def _digests_of_tuples(tuples: list[Any], python_float: ir.Type) -> NDArray[np.uint64]:
    found = np.zeros(len(tuples), np.uint64)
    for length, at, alike in grouped(list(map(len, tuples)), range(len(tuples)), tuples):
        digest = np.ones(len(alike), np.uint64)
        for position in range(length):
            digest = combine(digest, digests(list(map(itemgetter(position), alike)), python_float))
        found[np.array(at)] = digest
    return found


class Index(NamedTuple):
    bounds: NDArray[np.intp]  # where each bucket starts in the other two
    slots: NDArray[np.intp]
    digests: NDArray[np.uint64]


@once
def _index(packing: Packing, pool: Pool) -> Index:
    lengths = lengths_of(packing, pool)
    found = digests(list(chain.from_iterable(packing.members(pool))), pool.schema.python_float)
    handles = np.repeat(np.arange(len(lengths), dtype=np.uint64), lengths)
    count = 2 * len(found) + 1
    buckets = bucket_of(found, handles, count).astype(np.intp)
    bounds = np.zeros(count + 1, np.intp)
    np.cumsum(np.bincount(buckets, minlength=count), out=bounds[1:])
    slots = np.argsort(buckets)
    return Index(bounds, slots, found[slots])


def index_part(packing: Packing, pool: Pool, name: str) -> NDArray[Any]:
    return getattr(_index(packing, pool), name)  # type: ignore[no-any-return]


def bucket_count(packing: Packing, pool: Pool) -> NDArray[np.int64]:
    return np.array([len(_index(packing, pool).bounds) - 1])


@dataclass(frozen=True)
class Tables(Link):
    is_told_by_type = True

    def member(self, heap: Heap, pool: Pool, handle: ir.Value) -> Val:
        return Table(pool, handle)

    def gather(self, members: list[Any], field: Any) -> list[Any]:
        return list(chain.from_iterable(members if field == "keys" else (member.values() for member in members)))


@value_class
class Table(Member, Sequence):
    """As a sequence, its keys."""

    def length(self, c: Compiler) -> ir.Value:
        return span(heap_of(c, self.pool), self.pool, self.handle)[1]

    def item(self, c: Compiler, position: ir.Value, field: str = "keys") -> Val:
        heap = heap_of(c, self.pool)
        slot = c.build.op("add", span(heap, self.pool, self.handle)[0], position)
        return heap.load(heap.column(self.pool, field, f".{field}()"), slot)


def capture_table(c: Compiler, source: Source) -> Val:
    heap = c.service(Heap)
    return heap.named(Table(*heap.enter(Tables(type(c.sources[source])), source)), source)
