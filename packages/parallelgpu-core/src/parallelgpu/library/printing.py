"""`print`. The loop logs the values, and the host prints them afterwards, in the order of the iterations."""

import warnings
from collections.abc import Callable
from dataclasses import dataclass, field, fields
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from .. import ir
from ..data.arrays import ZERO, Array, Element, Place, capture_array
from ..data.changes import any_among, held_by, places_of
from ..data.copying import ARRAYS
from ..data.heap import Heap, Member
from ..data.instances import Named
from ..data.packing import Packing
from ..data.schema import Pool
from ..data.storages import Storages
from ..errors import Location, unsupported
from ..frontend.compiler import Compiler
from ..frontend.failures import Reader, Site, read_back, recorded_leaves, to_word
from ..frontend.iteration import iterate
from ..frontend.numbers import Number
from ..frontend.ranges import Range
from ..frontend.rules import lowers
from ..frontend.scratch import StoredRecord
from ..frontend.sources import Source
from ..frontend.text import Character
from ..frontend.values import (
    NONE,
    Deferred,
    Mapping,
    Pending,
    Sequence,
    Static,
    Tuple,
    Union,
    Val,
    value_class,
)
from .arrays.formulas import Flat
from .sequences.local_lists import SmallList
from .text.snapshots import COLLECTIONS, require_current

LOG_WORDS = 1 << 18  # an entry takes two, and one for each number in it
_GATHERED = *COLLECTIONS, str, bytes


@value_class
class _Gathered(Val):
    """A collection whose items were logged one by one, under a key."""

    key: int
    cls: Any
    dtype: Any
    shape: tuple[ir.Value, ...]

    def to_python(self, read: Reader) -> Any:
        items = read.objects["gathered"].pop(self.key, [])
        if issubclass(self.cls, np.ndarray):
            return np.array(items, self.dtype).reshape([read.scalar(extent) for extent in self.shape])
        if issubclass(self.cls, np.void):
            return np.array(tuple(items), self.dtype)[()]
        return "".join(items) if issubclass(self.cls, str) else self.cls(items)


class _Kind(NamedTuple):
    key: int | None  # to gather under, or None for a call of print
    value: Val
    location: Location | None


@dataclass
class _Log:
    """Of one call. Word 0 counts the words asked for. An entry is its kind's number from 1, a rank, and values."""

    kinds: list[_Kind]
    words: Any = field(default_factory=lambda: np.zeros(LOG_WORDS, np.uint64))
    objects: dict[str, Any] = field(default_factory=dict)

    def flush(self, describe_iteration: Callable[[int], str]) -> None:
        words, entries, at = self.words[: 1 + min(LOG_WORDS, int(self.words[0]))].tolist(), [], 1
        while at < len(words) and words[at]:
            kind = self.kinds[words[at] - 1]
            end = at + 2 + len(recorded_leaves(kind.value))
            entries.append((words[at + 1], kind, words[at + 2 : end]))
            at = end
        gathered: dict[int, dict[int | None, list[Any]]] = {}
        for rank, (key, value, location), values in sorted(entries, key=lambda entry: entry[0]):
            own = gathered.setdefault(rank, {})
            try:
                item = value.to_python(read_back(value, values, self.objects | {"gathered": own}))
            except Exception as error:
                raise Site(location, Static(error)).exception((), {}, describe_iteration(rank)) from None
            own.setdefault(key, []).append(item)
        if words[0] >= LOG_WORDS:
            warnings.warn("a parallel loop printed more than its log holds, so lines are missing", stacklevel=2)


def _new_log(kinds: Any, _: object) -> _Log:
    return _Log(kinds)


def _sources_of(value: Val) -> list[Source]:
    """Those that its `to_python` may read."""
    parts = [getattr(value, each.name) for each in fields(value)]
    return [x.schema.source if isinstance(x, Pool) else x for x in parts if isinstance(x, Source | Pool)]


class _Printer:
    def __init__(self, c: Compiler) -> None:
        self.c, self.kinds = c, list[_Kind]()
        self.log = c.sources.read("{}({}, {})", _new_log, self.kinds, c.sources.BODY, label="print")
        words, c.service(Storages).flush = (c.sources.read(part, self.log) for part in ("{}.words", "{}.flush"))
        self.storage = capture_array(c, words, temporary=True).storage

    def write(self, key: int | None, value: Val) -> None:
        c, op = self.c, self.c.build.op
        self.kinds.append(_Kind(key, value, c.location))
        for source in (source for each in value.nested() for source in _sources_of(each)):
            c.sources.read("{}.objects.setdefault({}, {})", self.log, source.variable, source)
        words = [ir.const(ir.U64, len(self.kinds)), c.rank(), *(to_word(c.build, x) for x in recorded_leaves(value))]
        used = c.build.atomic("add", self.storage, ZERO, ir.const(ir.U64, len(words)))

        def store() -> Val:
            for at, word in enumerate(words, 1):
                c.build.store(self.storage, op("add", c.build.cast(used, ir.I64), at), word)
            return NONE

        c.choose(op("lt", used, LOG_WORDS - len(words)), store, lambda: NONE)

    def portrait(self, value: Any) -> Any:
        """What the host can rebuild, once the items that live in memory are logged."""
        if isinstance(value, Pending):
            value.give_up()
        if isinstance(value, Union):
            return self.c.split(value, self.portrait)
        if isinstance(value, StoredRecord):
            return self.portrait(value.loaded(self.c))
        if isinstance(value, Sequence) and not isinstance(value, Tuple | SmallList | Range | Character):
            if value.python_type in _GATHERED:
                return self._gather(value)
            if not isinstance(value, Member):
                unsupported(f"print this {value.python_type.__name__}", "Print list() of it.")
        if isinstance(value, Member | Named):
            self.c.finishers.append(partial(self._require_unchanged, value, self.c.location))
        return value.map_parts(self.portrait) if isinstance(value, Val) and not isinstance(value, Number) else value

    def _gather(self, value: Any) -> Val:
        key, array = ir.next_serial(), value.array if isinstance(value, Element) else value
        iterate(self.c, Flat(value) if isinstance(value, Array) else value, lambda x: self.write(key, self.portrait(x)))
        return _Gathered(key, value.python_type, getattr(array, "dtype", None), getattr(array, "shape", ()))

    def _require_unchanged(self, value: Member | Named, location: Location | None) -> None:
        """The host prints the object itself, which does not follow the loop's changes."""
        c, heap, backings = self.c, self.c.service(Heap), self.c.service(Storages).backings
        written = ir.written_in(c.build.body)
        pools = {column.pool for column in heap.schema.columns if column.is_written}
        if any(storage.space == "global" for storage in written - backings.keys()):
            pools |= {pool for pool in heap.packing.pools if issubclass(pool.kind.cls, ARRAYS)}
        printed = value.source if isinstance(value, Named) else heap.read(Packing.members, value.pool.current)
        is_changed = heap.read(_leads_to, printed, pools, *places_of(c, written))
        if c.sources.pin(is_changed) or (isinstance(value, Member) and value.pool.schema is not heap.schema):
            c.location, name = location, value.python_type.__name__
            unsupported(f"print a captured {name} that may have changed", "Print its fields or its items.")


def _leads_to(packing: Packing, printed: object, pools: set[Pool], *places: Place) -> bool:
    """Whether an object is, or holds, a member of those pools or an array in those places."""
    return any_among(held_by(printed), (member for pool in pools for member in packing.members(pool)), places)


@lowers(print, unions=True)
def _print(c: Compiler, *args: Val, **keywords: Val) -> None:
    printer, call = c.service(_Printer), Deferred(Static(print), args, Mapping.of(keywords))
    require_current(c, call)
    printer.write(None, c.settled(printer.portrait(call)))
