"""Copies of values that refer to no storage, and so can outlast the loop that made them."""

import dataclasses
from collections.abc import Iterable
from typing import Any, NoReturn, cast

import numpy as np

from .. import ir
from ..data.arrays import Array, Element
from ..data.heap import heap_of
from ..data.instances import Pooled
from ..data.packing import Packing
from ..data.schema import Pool
from ..errors import CompileError
from ..frontend.compiler import Compiler
from ..frontend.failures import Reader, constant_of
from ..frontend.numbers import Complex, Number
from ..frontend.rules import intrinsic
from ..frontend.values import Host, Identity, Record, Sequence, Static, Tuple, Val, value_class
from ..library.enums import Flags

MAX_PARTS = 256  # numbers and the like, in one value


@value_class
class Frozen(Val):
    """A list, an array, a record of an array or an instance. Tuples, numbers and constants stand for themselves."""

    cls: type
    names: tuple[str, ...]  # of the fields; none for a list or an array
    dtype: Any  # of an array or its record, or else None
    items: tuple[Val, ...]

    @property
    def python_type(self) -> type:
        return Frozen

    def to_python(self, read: Reader) -> Any:
        if self.dtype is None and self.cls is not list:
            return Record(self.cls, self.names, self.items, Identity()).to_python(read)
        items = [item.to_python(read) for item in self.items]
        return items if self.cls is list else np.array(tuple(items), self.dtype)[() if self.names else ...]


class Fields:
    """A record of a structured array, to read."""

    def __init__(self, dtype: np.dtype[Any], names: tuple[str, ...], items: tuple[Any, ...]) -> None:
        self._dtype, self._names, self._items = dtype, names, items  # `freeze` takes them in this order

    def __getitem__(self, key: Any) -> Any:
        return self._items[self._names.index(key) if isinstance(key, str) else key]

    def __getattr__(self, name: str) -> Any:
        return self[name]

    def __iter__(self) -> Any:
        return iter(self._items)

    def __len__(self) -> int:
        return len(self._items)


def _refuse(what: str) -> NoReturn:
    raise CompileError(
        f"a result cannot be {what}",
        f"Return numbers and None, in tuples, lists, arrays and records of a fixed size, {MAX_PARTS} at most.",
    )


def as_scalar(c: Compiler, value: Val) -> Val:
    """The number that an array without axes, or an `IntFlag`, stands for in a result. Any other value as it is."""
    if isinstance(value, Flags):
        return value.value
    return value.load(c) if isinstance(value, Array) and not value.shape else value


@intrinsic
def freeze(c: Compiler, value: Val) -> Val:
    return _frozen(c, value, [MAX_PARTS], 0)


def _frozen(c: Compiler, value: Val, room: list[int], depth: int) -> Val:
    def each(parts: Iterable[Val]) -> tuple[Val, ...]:
        return tuple([c.split(c.settled(part), lambda option: _frozen(c, option, room, depth + 1)) for part in parts])

    cls = value.python_type
    if room[0] <= 0 or depth > 16:
        _refuse("so large, or linked to others without end")
    if isinstance(value := as_scalar(c, value), Number | Complex | Static):
        room[0] -= 1
        return c.settled(value)  # type: ignore[no-any-return]
    if isinstance(value, Record) and cls is Fields:
        dtype, names, contents = value.values
        return Frozen(np.void, constant_of(names), constant_of(dtype), each(cast(Tuple, contents).items))
    if isinstance(value, Element):
        return Frozen(np.void, value.names, value.array.dtype, each(value.field(c, name) for name in value.names))
    if isinstance(value, Sequence) and issubclass(cls, tuple | list | np.ndarray):
        items = each(value.item(c, ir.const(ir.I64, k)) for k in range(_length(c, value)))
        if issubclass(cls, tuple):
            return Tuple(items, cls)
        return Frozen(list if issubclass(cls, list) else np.ndarray, (), getattr(value, "dtype", None), items)
    fields = _field_names(c, value) or _refuse(f"a {cls.__name__}")
    return Frozen(cls, fields, None, each(c.apply(getattr, value, Static(name)) for name in fields))


def _length(c: Compiler, sequence: Sequence) -> int:
    length = c.known(sequence.length(c))
    if length in c.sources.params:
        return int(c.sources.pin(c.sources.params[length]))
    return int(length.value) if isinstance(length, ir.Const) else _refuse("a sequence whose length varies")


def _field_names(c: Compiler, value: Val) -> tuple[str, ...]:
    if dataclasses.is_dataclass(value.python_type) and not isinstance(value, Record):
        return tuple(field.name for field in dataclasses.fields(value.python_type))
    if isinstance(value, Host):
        return c.sources.pin(c.sources.read("{}([{}])", _attributes, value.source))  # type: ignore[no-any-return]
    if isinstance(value, Pooled):
        return c.sources.pin(heap_of(c, value.pool).read(_pooled_attributes, value.pool.current))  # type: ignore[no-any-return]
    return getattr(value, "names", ())


def _attributes(instances: Iterable[Any]) -> tuple[str, ...]:
    return tuple({name: None for each in instances for name in getattr(each, "__dict__", ())})


def _pooled_attributes(packing: Packing, pool: Pool) -> tuple[str, ...]:
    return _attributes(packing.members(pool))


@intrinsic
def thaw(c: Compiler, value: Val) -> Val:
    """A new object, which the loop may change."""
    if not isinstance(value, Frozen | Tuple):
        return value
    if isinstance(value, Frozen) and value.cls is np.ndarray:
        return c.apply(np.array, _nested_tuples(value), Static(value.dtype))
    items = Tuple(tuple([c.call(Static(thaw), item) for item in value.items]), value.cls)
    if isinstance(value, Tuple):
        return items
    if value.cls is list:
        return c.apply(list, Tuple(items.items))
    if value.cls is np.void:
        return c.apply(Fields, Static(value.dtype), c.constant(value.names), Tuple(items.items))
    return Record(value.cls, value.names, items.items, Identity())


def _nested_tuples(value: Val) -> Val:
    return Tuple(tuple(map(_nested_tuples, value.items))) if isinstance(value, Frozen) else value
