"""Strided views of storage: captured NumPy arrays, and rows and slices of them."""

import math
from dataclasses import replace
from functools import lru_cache
from typing import Any, NamedTuple, cast

import numpy as np

from .. import ir
from ..backend import Memory
from ..errors import unsupported
from ..frontend import half
from ..frontend.compiler import Compiler
from ..frontend.failures import Reader
from ..frontend.numbers import MACHINE_TYPES, Complex, Number, canonical
from ..frontend.sources import Source
from ..frontend.values import Sequence, Val, value_class
from .storages import Storages

ZERO: ir.Value = ir.const(ir.I64, 0)
ONE: ir.Value = ir.const(ir.I64, 1)


@value_class
class Array(Sequence):
    storage: ir.Storage
    dtype: np.dtype[Any]
    unit: int  # the bytes that `offset` and `strides` count in; every element is aligned to it
    offset: ir.Value
    shape: tuple[ir.Value, ...]
    strides: tuple[ir.Value, ...]
    writable: bool = True

    @property
    def python_type(self) -> type:
        return np.ndarray

    def length(self, c: Compiler) -> ir.Value:
        if not self.shape:
            c.fail_like(len, self)
        return self.shape[0]

    def item(self, c: Compiler, position: ir.Value) -> Val:
        return self.at(c, 0, position).or_element(c)

    def or_element(self, c: Compiler) -> Val:
        """Itself, or its element if it has no axis."""
        return self if self.shape else self.load(c)

    def load(self, c: Compiler) -> Val:
        """The first element."""
        if self.dtype.names:
            return Element(self)
        if self.dtype.kind == "c":
            part = canonical(np.finfo(self.dtype).dtype)
            return Complex(self._load_number(c, part), self._load_number(c, part, self.dtype.itemsize // 2))
        return self._load_number(c, canonical(self.dtype))

    def store(self, c: Compiler, value: Val) -> None:
        """Sets the first element to a value of the array's own scalar type."""
        if isinstance(value, Complex):
            with c.build.one_item():
                self.store_bits(c, value.real.bits)
                self.store_bits(c, value.imag.bits, self.dtype.itemsize // 2)
        elif isinstance(value, Number):
            self.store_bits(c, half.encode(c.build, value.bits) if value.cls is np.float16 else value.bits)

    def _load_number(self, c: Compiler, cls: type, byte: int = 0) -> Number:
        if cls is np.float16:
            return Number(cls, half.decode(c.build, self.load_bits(c, ir.U16, byte)))
        return Number(cls, self.load_bits(c, MACHINE_TYPES[cls], byte))

    def at(self, c: Compiler, axis: int, position: ir.Value) -> "Array":
        """The view with one axis fixed at a position that is in range."""
        offset = c.build.op("add", self.offset, c.build.op("mul", position, self.strides[axis]))
        shape, strides = (each[:axis] + each[axis + 1 :] for each in (self.shape, self.strides))
        return replace(self, offset=offset, shape=shape, strides=strides)

    def field(self, c: Compiler, name: str) -> "Array":
        """The view of one field of a structured array."""
        dtype, byte = cast(Any, self.dtype.fields)[name][:2]
        if not is_supported(dtype.base):
            unsupported(f"use the field `{name}`, of type {dtype.base}", "Give it a numeric dtype.")
        op, unit = c.build.op, math.gcd(self.unit, byte, _word(dtype.base))
        offset, *strides = (op("mul", each, self.unit // unit) for each in (self.offset, *self.strides))
        inner = [ir.const(ir.I64, stride // unit) for stride in np.empty(dtype.shape, dtype.base).strides]
        shape = (*self.shape, *(ir.const(ir.I64, extent) for extent in dtype.shape))
        offset = op("add", offset, byte // unit)
        return replace(self, dtype=dtype.base, unit=unit, offset=offset, shape=shape, strides=(*strides, *inner))

    def load_bits(self, c: Compiler, type_: ir.Type, byte: int = 0) -> ir.Value:
        """A machine value that starts `byte` bytes into the first element."""
        build = c.build
        if self._is_aligned(type_, byte):
            return build.load(type_, self.storage, self._address(c, type_, byte))
        word: ir.Value = ir.const(ir.unsigned(type_), 0)
        for shift, at in self._bytes(type_, byte):
            octet = build.cast(build.load(ir.U8, self.storage, self._address(c, ir.U8, at)), word.type)
            word = build.op("or", word, build.op("shl", octet, shift))
        return build.bitcast(word, type_)

    def store_bits(self, c: Compiler, value: ir.Value, byte: int = 0) -> None:
        build = c.build
        if self._is_aligned(value.type, byte):
            build.store(self.storage, self._address(c, value.type, byte), value)
            return
        word = build.bitcast(value, ir.unsigned(value.type))
        with build.one_item():
            for shift, at in self._bytes(value.type, byte):
                build.store(self.storage, self._address(c, ir.U8, at), build.cast(build.op("shr", word, shift), ir.U8))

    def _is_aligned(self, type_: ir.Type, byte: int) -> bool:
        return type_.size == 1 or (self.dtype.isnative and self.unit % type_.size == byte % type_.size == 0)

    def _bytes(self, type_: ir.Type, byte: int) -> list[tuple[int, int]]:
        places = range(byte, byte + type_.size)
        return list(zip(range(0, type_.bits, 8), places[:: -1 if self.dtype.str[0] == ">" else 1], strict=True))

    def _address(self, c: Compiler, type_: ir.Type, byte: int) -> ir.Value:
        return c.build.op("add", c.build.op("mul", self.offset, self.unit // type_.size), byte // type_.size)

    def to_python(self, read: Reader) -> Any:
        return stand_in(read, self.dtype, self.shape)


class _Elided(np.ndarray):
    def __format__(self, spec: str = "") -> str:
        return "[...]"

    __repr__ = __str__ = __format__


_Elided.__name__ = "numpy.ndarray"  # for Python's own messages


def stand_in(read: Reader, dtype: np.dtype[Any], shape: tuple[ir.Value, ...]) -> Any:
    """For an array in a message, of which the host learns only the shape."""
    return np.broadcast_to(np.zeros((), dtype), list(map(read.scalar, shape))).view(_Elided)


@value_class
class RecordArray(Array):
    """An `np.recarray`, whose fields are also attributes."""

    def attribute(self, c: Compiler, name: str) -> Val | None:
        return self.field(c, name) if name in (self.dtype.names or ()) else None


@value_class
class Element(Sequence):
    """One record of a structured array, as a sequence of its fields."""

    array: Array  # without axes
    unrolls = True

    @property
    def python_type(self) -> type:
        return np.record if isinstance(self.array, RecordArray) else np.void

    @property
    def names(self) -> tuple[str, ...]:
        return self.array.dtype.names or ()

    def length(self, c: Compiler) -> ir.Value:
        return ir.const(ir.I64, len(self.names))

    def item(self, c: Compiler, position: ir.Value) -> Val:
        return c.switch(position, len(self.names), lambda at: self.field(c, self.names[at]))

    def field(self, c: Compiler, name: str) -> Val:
        return self.array.field(c, name).or_element(c)

    def attribute(self, c: Compiler, name: str) -> Val | None:
        return self.field(c, name) if self.python_type is np.record and name in self.names else None


def is_supported(dtype: np.dtype[Any]) -> bool:
    return bool(dtype.names) or (dtype.kind in "biufc" and dtype.char not in "gG")


def _word(dtype: np.dtype[Any]) -> int:
    return dtype.itemsize // 2 if dtype.kind == "c" else dtype.itemsize


class Layout(NamedTuple):
    """All that an array's dtype, shape and strides mean to a loop."""

    form: tuple[Any, ...]  # what compiled code relies on: dtype, unit, the strides that are constant, reversal
    shape: tuple[int, ...]
    strides: tuple[int, ...]  # in units
    origin: int  # the first element's offset from the lowest byte, in units
    before: int  # the same, in bytes
    size: int  # from the lowest byte to the highest


@lru_cache(maxsize=1024)
def layout(dtype: np.dtype[Any], shape: tuple[int, ...], strides: tuple[int, ...], misalignment: int) -> Layout:
    """`misalignment` is the first element's address modulo 8."""
    # The stride of an axis with one position means nothing, and must not cause another compilation.
    strides = tuple(stride if extent > 1 else 0 for extent, stride in zip(shape, strides, strict=True))
    if shape and shape[-1] <= 1:
        strides = (*strides[:-1], dtype.itemsize)
    unit = math.gcd(8, _word(dtype), misalignment, *strides)
    spans = [(extent - 1) * stride for extent, stride in zip(shape, strides, strict=True)] if all(shape) else []
    before = -sum(span for span in spans if span < 0)
    size = sum(map(abs, spans)) + dtype.itemsize if all(shape) else 0
    dense = max((axis for axis, stride in enumerate(strides) if stride == dtype.itemsize), default=None)
    form = dtype, unit, len(shape), dense, before > 0
    return Layout(form, shape, tuple(stride // unit for stride in strides), before // unit, before, size)


class Place(NamedTuple):
    layout: Layout
    address: int  # of the lowest byte: on the host, or as an offset in `memory`
    read_only: bool
    memory: Memory | None = None
    holder: object = None  # keeps the bytes from being freed during a launch


def locate(array: np.ndarray[Any, Any]) -> Place:
    address, read_only = array.__array_interface__["data"]
    found = layout(array.dtype, array.shape, array.strides, address & 7)
    return Place(found, address - found.before, read_only, holder=array)


def capture_array(c: Compiler, source: Source, temporary: bool = False, commit: Source | None = None) -> Array:
    """`source` gives an ndarray. The other arguments are as in `Backing`."""
    return capture_place(c, c.sources.read("{}({})", locate, source), temporary, commit)


def capture_place(c: Compiler, source: Source, temporary: bool = False, commit: Source | None = None) -> Array:
    """`source` gives a Place."""
    sources = c.sources
    found = sources.read("{}.layout", source)
    dtype, unit, rank, dense, is_reversed = sources.pin(sources.read("{}.form", found))
    read_only = sources.pin(sources.read("{}.read_only", source))
    if not is_supported(dtype):
        advice = "Capture its tolist()." if dtype.kind in "OSUT" else "Convert it to a numeric dtype."
        unsupported(f"use `{source.label}`, an array of {dtype}", advice)

    def extent(axis: int) -> ir.Value:
        return sources.param(ir.I64, sources.read("{}.shape[{}]", found, axis, label=f"{source.label}.shape[{axis}]"))

    def stride(axis: int) -> ir.Value:
        if axis == dense:
            return ir.const(ir.I64, dtype.itemsize // unit)
        return sources.param(
            ir.I64, sources.read("{}.strides[{}]", found, axis, label=f"{source.label}.strides[{axis}]")
        )

    origin = sources.param(ir.I64, sources.read("{}.origin", found)) if is_reversed else ZERO
    storage = c.service(Storages).add(source, temporary, commit)
    axes = range(rank)
    return Array(storage, dtype, unit, origin, tuple(map(extent, axes)), tuple(map(stride, axes)), not read_only)
