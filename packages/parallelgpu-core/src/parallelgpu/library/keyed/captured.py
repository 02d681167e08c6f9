"""Reading captured dicts and sets."""

import operator
from collections import OrderedDict, defaultdict
from enum import Enum
from functools import partial
from itertools import product
from typing import Any

import numpy as np

from ... import ir
from ...data.arrays import ZERO
from ...data.heap import heap_of, on_host
from ...data.lists import span
from ...data.tables import ADVICE, MASK, ODD, Table, bucket_count, bucket_of, combine, index_part
from ...errors import GpuError, unsupported
from ...frontend.compiler import Compiler
from ...frontend.numbers import Number, boolean, integer
from ...frontend.rules import implements, intrinsic, lowers
from ...frontend.values import NONE, Sequence, Static, Tuple, Val, value_class
from ..equality import matches
from ..primitives import is_constant, refuse
from .keys import is_same_key, require_hashable

DICTS, SETS = (dict, OrderedDict), (set, frozenset)
_CHANGES = "__setitem__", "__delitem__", "__ior__", "add", "discard", "remove", "setdefault", "update", "pop"


@intrinsic
def _digest(c: Compiler, key: Val) -> Val:
    """Takes the options of a Union one by one, so that each compiles only its own branch."""
    return c.apply(_digest_of_one, key)


def _digest_of_one(key: Any) -> Any:
    """As `data.tables.digests`."""
    if isinstance(key, (int, np.integer, np.bool_)):
        return int(key) & MASK
    if isinstance(key, (float, np.floating)):
        real = float(key) if isinstance(key, np.float16) else key
        if real.is_integer() and -(2.0**63) <= real < 2.0**64:
            return int(real if real < 2.0**63 else real - 2.0**64) & MASK
        return int(np.float64(real).view(np.uint64))
    if isinstance(key, (str, bytes)):
        digest, power = 0, ODD
        for each in key:
            digest = (digest + ((ord(each) if isinstance(key, str) else each) + 1) * power) & MASK  # type: ignore[arg-type, operator]
            power = power * ODD & MASK
        return digest
    if isinstance(key, tuple):
        digest = 1
        for each in key:
            digest = combine(digest, _digest(each))
        return digest
    if not (key is None or isinstance(key, Enum)):
        refuse("look for this kind of key in a dict or a set", ADVICE)
    return 0


@intrinsic
def _from_index(c: Compiler, table: Table, name: Static, position: Number) -> Val:
    pool, type_ = table.pool.current, ir.U64 if name.object == "digests" else ir.I64
    bits = heap_of(c, pool).look_up(type_, position.bits, pool.label, index_part, pool, name.object)
    return Number(np.uint64, bits) if type_ is ir.U64 else integer(bits)


@intrinsic
def _layout(c: Compiler, table: Table) -> Val:
    """Its handle, its first slot, and how many buckets its pool has."""
    heap, pool = heap_of(c, table.pool), table.pool.current
    buckets = heap.look_up(ir.I64, ZERO, pool.label, bucket_count, pool)
    return Tuple(tuple(map(integer, (table.handle, span(heap, pool, table.handle)[0], buckets))))


@intrinsic
def _entry(c: Compiler, table: Table, position: Number, field: Static) -> Val:
    return table.item(c, position.bits, field.object)


def _position(table: Any, key: Any) -> Any:
    """-1 if it is not there."""
    digest, (handle, first, buckets) = _digest(key), _layout(table)
    bucket = bucket_of(digest, handle, buckets)
    for candidate in range(_from_index(table, "bounds", bucket), _from_index(table, "bounds", bucket + 1)):
        if _from_index(table, "digests", candidate) == np.uint64(digest):
            position = _from_index(table, "slots", candidate) - first
            if 0 <= position < len(table) and is_same_key(_entry(table, position, "keys"), key):
                return position
    return -1


@intrinsic
def _known_key(c: Compiler, table: Table, key: Val) -> Val:
    """For a table and a key that the host knows: whether it is there, and then its value. Otherwise None."""
    c.apply(require_hashable, key)
    sources, owner, known = c.sources, on_host(c, table), on_host(c, key)
    if not (owner and known):
        return NONE
    base = next(cls for cls in (dict, *SETS) if issubclass(table.python_type, cls))
    if not sources.pin(sources.read("{}.__contains__({}, {})", base, owner, known)):
        return Tuple((boolean(False), NONE))
    if base is not dict:
        return Tuple((boolean(True), NONE))
    label = f"{owner.label}[{known.label or repr(sources[known])}]"
    return Tuple((boolean(True), c.capture(sources.read("dict.__getitem__({}, {})", owner, known, label=label))))


@implements(*product((*DICTS, *SETS), ["__contains__"]))
def _contains(table: Any, key: Any) -> Any:
    if is_constant(table):  # a literal
        require_hashable(key)
        return any(is_same_key(each, key) for each in table)
    known = _known_key(table, key)
    return _position(table, key) >= 0 if known is None else known[0]


def _look_up(table: Any, key: Any, missing: Any) -> Any:
    if (known := _known_key(table, key)) is not None:
        return known[1] if known[0] else missing()
    position = _position(table, key)
    return _entry(table, position, "values") if position >= 0 else missing()


@implements(*product(DICTS, ["get"]))
def _get(table: Any, key: Any, default: Any = None, /) -> Any:
    return _look_up(table, key, lambda: default)


@implements(*product(DICTS, ["__getitem__"]))
def _get_item(table: Any, key: Any) -> Any:
    def missing() -> Any:
        if hasattr(table, "__missing__"):
            return table.__missing__(key)
        raise KeyError(key)

    return _look_up(table, key, missing)


@implements((defaultdict, "__missing__"))
def _missing(table: Any, key: Any) -> None:
    raise GpuError(f"a parallel loop cannot add the key {key!r} to a defaultdict: read it with .get(key, default)")


@value_class
class View(Sequence):
    table: Table
    name: str  # of the method that gave it

    @property
    def python_type(self) -> type:
        return type(getattr({}, self.name)())

    def length(self, c: Compiler) -> ir.Value:
        return self.table.length(c)

    def item(self, c: Compiler, position: ir.Value) -> Val:
        if self.name == "items":
            return Tuple((self.table.item(c, position), self.table.item(c, position, "values")))
        return self.table.item(c, position, self.name)


@lowers((type({}.keys()), "__contains__"))
def _in_keys(c: Compiler, keys: View, key: Val) -> Val:
    return c.apply(operator.contains, keys.table, key)


@implements((type({}.items()), "__contains__"))
def _in_items(items: Any, pair: Any) -> bool:
    return (
        isinstance(pair, tuple)
        and len(pair) == 2
        and any(is_same_key(key, pair[0]) and matches(value, pair[1]) for key, value in items)
    )


def _refuse_change(name: str, c: Compiler, table: Table, *args: Val, **keywords: Val) -> Val:
    unsupported(
        f"change a captured {table.python_type.__name__}, with {name}",
        "Give each key a position in a list or an array, and store there; or use gpu.collect().",
    )


for _cls, _name in product((*DICTS, *SETS), _CHANGES):
    if hasattr(_cls, _name):
        lowers((_cls, _name), unions=True)(partial(_refuse_change, _name))
for _cls, _name in product(DICTS, ("keys", "values", "items")):
    lowers((_cls, _name))(partial(lambda name, c, table: View(table, name), _name))
