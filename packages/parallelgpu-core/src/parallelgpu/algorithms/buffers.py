"""Arrays that stay on the device."""

import math
import operator
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Any, Self, SupportsIndex, TypeAlias, TypeGuard

import numpy as np
from numpy.typing import ArrayLike, DTypeLike, NDArray

from ..data.arrays import capture_place, layout
from ..errors import GpuError
from ..frontend.compiler import Compiler
from ..frontend.sources import Source
from ..frontend.values import Val
from ..runtime.engine import Engine
from . import exports
from .blocks import Block, View

Shape: TypeAlias = SupportsIndex | Iterable[SupportsIndex]
OBJECT_KINDS = "OSUT"  # of dtypes whose items a loop can capture only in a list
_FILLED_FROM_HOST = 1 << 16  # bytes up to which a transfer is cheaper than a launch


@dataclass(frozen=True, eq=False, repr=False)
class Buffer:
    """An array in a device's memory. A loop body captures and indexes it like any other."""

    _block: Block
    dtype: np.dtype[Any]
    shape: tuple[int, ...]
    strides: tuple[int, ...]
    _offset: int = 0  # of the first element in the block, in bytes
    read_only: bool = False

    @property
    def ndim(self) -> int:
        return len(self.shape)

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    @property
    def nbytes(self) -> int:
        return self.size * self.dtype.itemsize

    @property
    def closed(self) -> bool:
        return self._block.backing is None

    def __len__(self) -> int:
        if not self.shape:
            raise TypeError("len() of a buffer with no axes")
        return self.shape[0]

    def __repr__(self) -> str:
        return f"<Buffer {self.dtype}{list(self.shape)}, {'closed' if self.closed else f'{self.nbytes:,} bytes'}>"

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def __reduce__(self) -> Any:
        raise TypeError("a buffer cannot be pickled or copied: take its to_array(), or pass it to gpu.upload()")

    def close(self) -> None:
        """Frees the memory, which all views share. Any later use of one raises GpuError."""
        self._block.close()

    # Views

    def __getitem__(self, key: Any) -> Any:
        """A view, as by NumPy's basic indexing or a field's name. A single element is copied to the host."""
        view = self._select(key)
        return view if view.shape or key is ... or (isinstance(key, tuple) and ... in key) else view.to_array()[()]

    def __setitem__(self, key: Any, value: Any) -> None:
        self._select(key).copy_from(value)

    def __iter__(self) -> Any:
        return iter(self.to_array()) if self.ndim == 1 else map(self.__getitem__, range(len(self)))

    @property
    def T(self) -> "Buffer":  # noqa: N802
        return replace(self, shape=self.shape[::-1], strides=self.strides[::-1])

    def reshape(self, *shape: Any) -> "Buffer":
        """A view of a contiguous buffer with another shape."""
        if not self.is_contiguous:
            raise ValueError("only a contiguous buffer can be reshaped: gpu.upload(buffer) makes such a copy")
        extents = _stand_in(self.shape).reshape(*shape).shape
        return replace(self, shape=extents, strides=_contiguous_strides(extents, self.dtype))

    def view(self, dtype: DTypeLike) -> "Buffer":
        """The bytes of a contiguous buffer as another dtype. The last axis grows or shrinks to fit."""
        kind, rows = np.dtype(dtype), self.reshape(self.shape or 1)
        extent, rest = divmod(rows.shape[-1] * self.dtype.itemsize, kind.itemsize or -1)
        if rest or extent < 0 or kind.hasobject or kind.shape:
            raise ValueError(f"{self} cannot be viewed as {kind}")
        shape = (*rows.shape[:-1], extent)
        return replace(self, dtype=kind, shape=shape, strides=_contiguous_strides(shape, kind))

    def _select(self, key: Any) -> "Buffer":
        self._block.opened()
        if isinstance(key, str):
            return self._field(key)
        keys = key if isinstance(key, tuple) else (key,)
        for each in keys:
            if not (each is None or each is ... or isinstance(each, slice | int | np.integer)) or type(each) is bool:
                raise TypeError(f"a buffer is indexed by integers and slices, not by {each!r:.80}")
        _stand_in(self.shape)[keys]  # raises NumPy's own error for a bad key
        axes, offset = list(zip(self.shape, self.strides, strict=True)), self._offset
        spare = len(axes) - sum(each is not None and each is not ... for each in keys)
        kept: list[tuple[int, int]] = []
        for each in keys:
            if each is None:
                kept.append((1, 0))
            elif each is ...:
                kept, axes = kept + axes[:spare], axes[spare:]
            else:
                extent, stride = axes.pop(0)
                chosen = range(extent)[each]
                if isinstance(chosen, range):
                    kept.append((len(chosen), stride * chosen.step if len(chosen) > 1 else stride))
                    chosen = chosen.start if chosen else 0
                offset += chosen * stride
        shape, strides = (tuple(axis[part] for axis in kept + axes) for part in (0, 1))
        return replace(self, shape=shape, strides=strides, _offset=offset)

    def _field(self, name: str) -> "Buffer":
        if not self.dtype.fields or name not in self.dtype.fields:
            raise ValueError(f"no field of name {name}")
        field, start = self.dtype.fields[name][:2]
        shape, strides = self.shape + field.shape, self.strides + _contiguous_strides(field.shape, field.base)
        return replace(self, dtype=field.base, shape=shape, strides=strides, _offset=self._offset + start)

    # Copies

    def to_array(self) -> NDArray[Any]:
        """A copy on the host."""
        array = np.empty(self.shape, self.dtype)
        self.copy_to(array)
        return array

    def __array__(self, dtype: DTypeLike | None = None, copy: bool | None = None) -> NDArray[Any]:
        if copy is False:
            raise ValueError("a buffer cannot become an array without a copy")
        return np.asarray(self.to_array(), dtype)

    def copy_to(self, array: "NDArray[Any] | Buffer") -> None:
        """`array[...] = self`."""
        backing = self._block.opened()
        if isinstance(array, Buffer):
            array.copy_from(self)
        elif not (self._is_laid_out_like(array) and array.flags.writeable):
            array[...] = self.to_array() if self.is_contiguous else upload(self._block.engine, self).to_array()
        elif self.nbytes:
            backing.read(self._offset, _bytes_of(array))

    def copy_from(self, source: "ArrayLike | Buffer") -> None:
        """`self[...] = source`."""
        backing, engine = self._block.opened(), self._block.engine
        if self.read_only:
            raise ValueError("assignment destination is read-only")
        if isinstance(source, Buffer) and source.dtype == self.dtype and source._block.engine is engine:
            self._copy_on_device(upload(engine, source) if source.may_overlap(self) else source)
            return
        array: Any = source
        if not self._is_laid_out_like(array):
            array = np.asarray(source, self.dtype, order="C")
        if not self._is_laid_out_like(array):
            self._copy_on_device(upload(engine, array))
        elif self.nbytes:
            backing.write(self._offset, _bytes_of(array))

    def _copy_on_device(self, source: "Buffer") -> None:
        """Moves words, and so serves every dtype."""
        target, source = self, broadcast(source, self.shape)
        if target.is_contiguous and source.is_contiguous:
            target, source = target.reshape(-1), source.reshape(-1)
        word = math.gcd(8, self.dtype.itemsize, target._offset, source._offset, *target.strides, *source.strides)
        target, source = target._as_words(word), source._as_words(word)
        self._block.engine.run(target.shape, partial(_copy_element, target, source))

    def _as_words(self, size: int) -> "Buffer":
        words = replace(self, dtype=np.dtype(f"u{size}"))
        if size == self.dtype.itemsize and self.shape:
            return words
        return replace(words, shape=(*self.shape, self.dtype.itemsize // size), strides=(*self.strides, size))

    @cached_property
    def is_contiguous(self) -> bool:
        steps = zip(self.shape, self.strides, _contiguous_strides(self.shape, self.dtype), strict=True)
        return not self.size or all(extent == 1 or stride == wanted for extent, stride, wanted in steps)

    def may_overlap(self, other: "Buffer") -> bool:
        own, its = self._view, other._view
        return self._block is other._block and -its.layout.size < its.start - own.start < own.layout.size

    def _is_laid_out_like(self, array: Any) -> bool:
        """Whether one plain copy of bytes moves either to the other."""
        if type(array) is not np.ndarray or (array.dtype, array.shape) != (self.dtype, self.shape):
            return False
        c_order, f_order = array.flags.c_contiguous, array.flags.f_contiguous
        return (c_order and self.is_contiguous) or (f_order and self.T.is_contiguous)

    # Other libraries

    def __dlpack_device__(self) -> tuple[int, int]:
        return self._export().device

    def __dlpack__(
        self, *, stream: Any = None, max_version: Any = None, dl_device: Any = None, copy: Any = None
    ) -> Any:
        found = self._export()
        if dl_device is None or tuple(dl_device) == found.device:
            return (upload(self._block.engine, self)._export() if copy else found).capsule(max_version=max_version)
        if copy is False or tuple(dl_device) != (exports.HOST, 0):
            raise BufferError(f"the buffer is on DLPack device {found.device}, not {tuple(dl_device)}")
        return self.to_array().__dlpack__(max_version=max_version, copy=True)

    @property
    def __cuda_array_interface__(self) -> dict[str, Any]:
        with suppress(BufferError):
            if (found := self._export()).device[0] == exports.CUDA:
                interface = found.loan.__array_interface__
                return interface if self.size else interface | {"data": (0, self.read_only)}
        raise AttributeError("only a buffer on a CUDA device has __cuda_array_interface__")

    def _export(self) -> exports.Export:
        layout = {"shape": self.shape, "strides": self.strides, "typestr": self.dtype.str, "descr": self.dtype.descr}
        return exports.export(self._block, self._offset, self.read_only, **layout)

    # Loops

    @cached_property
    def _view(self) -> View:
        return View(layout(self.dtype, self.shape, self.strides, self._offset & 7), self._offset, self.read_only)

    def _require_usable_by(self, engine: Engine) -> None:
        self._block.opened()
        if engine is not self._block.engine:
            raise GpuError("this buffer belongs to another Gpu: pass it to this one's upload() to copy it over")


Data: TypeAlias = NDArray[Any] | Buffer


def capture_buffer(c: Compiler, source: Source) -> Val:
    c.sources[source]._require_usable_by(c.owner)
    block = c.sources.read("{}._block", source)
    c.sources.require("{}.engine is {}", block, c.owner)
    return capture_place(c, c.sources.read("{}.place({}._view)", block, source))


def _copy_element(target: Any, source: Any, *at: int) -> None:
    target[at] = source[at]


def _stand_in(shape: tuple[int, ...]) -> NDArray[np.bool_]:
    """An array that takes no memory, for NumPy to check keys and shapes against."""
    return np.ndarray(shape, bool, b"\0", 0, (0,) * len(shape))


def _bytes_of(contiguous: NDArray[Any]) -> NDArray[np.uint8]:
    return contiguous.ravel("A").view(np.uint8)


def _contiguous_strides(shape: tuple[int, ...], dtype: np.dtype[Any]) -> tuple[int, ...]:
    return tuple([dtype.itemsize * math.prod(shape[axis + 1 :]) for axis in range(len(shape))])


def as_data(source: Any) -> Data:
    """A buffer, or a plain array of something else."""
    if type(source) is np.ndarray or isinstance(source, Buffer):
        return source
    if isinstance(source, np.ndarray) and hasattr(source, "mask"):
        raise TypeError("a masked array would lose its mask: pass its filled() or its compressed()")
    return np.asarray(source)


def holds_objects(data: Data) -> TypeGuard[NDArray[Any]]:
    return isinstance(data, np.ndarray) and data.dtype.kind in OBJECT_KINDS


def is_contiguous(data: Data) -> bool:
    return data.is_contiguous if isinstance(data, Buffer) else data.flags.c_contiguous


def broadcast(data: Data, shape: tuple[int, ...]) -> Any:
    """`np.broadcast_to`, for buffers too."""
    if data.shape == shape:
        return data
    if not isinstance(data, Buffer):
        return np.broadcast_to(data, shape)
    np.broadcast_to(_stand_in(data.shape), shape)  # raises NumPy's own error if they do not fit
    strides = [stride if extent > 1 else 0 for extent, stride in zip(data.shape, data.strides, strict=True)]
    return replace(data, shape=shape, strides=(0,) * (len(shape) - data.ndim) + tuple(strides), read_only=True)


def empty(engine: Engine, shape: Shape, dtype: DTypeLike) -> Buffer:
    """A buffer with unspecified contents."""
    kind = np.dtype(dtype)
    extents = tuple(map(operator.index, shape if isinstance(shape, Iterable) else (shape,))) + kind.shape
    if min(extents, default=0) < 0:
        raise ValueError(f"a buffer's extents cannot be negative, as in {extents}")
    if kind.hasobject or not kind.itemsize:
        raise TypeError(f"a buffer holds numbers or records, not {kind}: for objects, use gpu.upload_graph()")
    block = Block(engine, math.prod(extents) * kind.base.itemsize)
    return Buffer(block, kind.base, extents, _contiguous_strides(extents, kind.base))


def zeros(engine: Engine, shape: Shape, dtype: DTypeLike) -> Buffer:
    buffer = empty(engine, shape, dtype)
    buffer.reshape(-1).copy_from(np.zeros(buffer.size if buffer.nbytes <= _FILLED_FROM_HOST else 1, buffer.dtype))
    return buffer


def upload(engine: Engine, source: Any) -> Buffer:
    data = as_data(source)
    buffer = empty(engine, data.shape, data.dtype)
    buffer.copy_from(data)
    return buffer
