"""Arrays and lists that tell a ledger of each access, and pass it on to the original."""

from collections.abc import Callable, Iterator, MutableSequence
from functools import partialmethod
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

if TYPE_CHECKING:
    from .watcher import Watcher

_ONLY_SHAPES = {np.shape, np.ndim, np.size, np.zeros_like, np.ones_like, np.empty_like, np.full_like, np.result_type}


def _addresses(array: NDArray[Any]) -> Any:
    first = np.int64(array.__array_interface__["data"][0])
    if not array.ndim:
        return first
    steps = np.ix_(*(np.arange(extent) * stride for extent, stride in zip(array.shape, array.strides, strict=True)))
    return sum(steps, first)


def _fields(array: NDArray[Any], path: str = "") -> Iterator[tuple[str, NDArray[Any]]]:
    if not array.dtype.names:
        yield path, array
    for name in array.dtype.names or ():
        yield from _fields(array[name], f"{path}[{name!r}]")


class Source:
    """An array that a body captured. Its elements are known by their addresses, so views of it agree."""

    def __init__(self, watcher: "Watcher", array: NDArray[Any], name: str) -> None:
        self.watcher, self.array, self._name = watcher, array, name

    def show(self, view: NDArray[Any]) -> "WatchedArray":
        shown = view.view(WatchedArray)
        shown.source = self
        return shown

    def read(self, view: NDArray[Any], key: Any = ...) -> None:
        self.watcher.ledger.read(self, self._each(_addresses, view, key), self._element)

    def write(self, view: NDArray[Any], change: Callable[[], Any], key: Any = ...) -> Any:
        if view.flags.writeable:
            self.watcher.before_change(self.array)
        result = change()
        addresses, values = (self._each(of, view, key) for of in (_addresses, np.asanyarray))
        self.watcher.ledger.write(self, addresses, values, self._element)
        return result

    def _each(self, of: Callable[[Any], Any], view: NDArray[Any], key: Any) -> list[Any]:
        return [each for _, field in _fields(view) for each in np.asarray(of(field)[key]).ravel().tolist()]

    def _element(self, address: int) -> str:
        for path, field in _fields(self.array):
            for index in np.argwhere(np.atleast_1d(_addresses(field)) == address).tolist():
                outer, inner = index[: self.array.ndim], index[self.array.ndim : field.ndim]
                return f"{self._name}{outer or '[()]'}{path}{inner or ''}"
        return self._name


def _plain(thing: Any) -> Any:
    """Counts as a read of all its elements."""
    if isinstance(thing, WatchedArray):
        if thing.source:
            thing.source.read(thing.original)
        return thing.original
    return type(thing)(map(_plain, thing)) if type(thing) in (tuple, list) else thing


def _read_to_rearrange(array: Any) -> None:
    """Backwards, so that to write the same elements is no update: moving values about is not indivisible."""
    _plain(np.flip(array))


class WatchedArray(np.ndarray[Any, Any]):
    source: Source | None = None  # None for a copy

    @property
    def original(self) -> NDArray[Any]:
        return self.view(np.ndarray)

    def __array_finalize__(self, parent: Any) -> None:
        if self.base is None:
            _plain(parent)
        else:
            self.source = getattr(parent, "source", None)

    def __repr__(self) -> str:
        return repr(self.original)

    def __str__(self) -> str:
        return str(self.original)

    def __getattr__(self, name: str) -> Any:
        return self[name] if name in (self.dtype.names or ()) else getattr(self.original, name)

    def _select(self, key: Any) -> tuple[NDArray[Any], Any]:
        """A view, and the key that is left to apply to it."""
        keys = key if isinstance(key, tuple) else (key,)
        if isinstance(key, str):
            return self.original[key], ...
        if any(isinstance(each, np.ndarray | list | bool | np.bool_) for each in keys):
            return self.original, key
        return self.original[keys if ... in keys else (*keys, ...)], ...

    def __getitem__(self, key: Any) -> Any:
        key = _plain(key)
        found, (view, rest) = self.original[key], self._select(key)
        if not self.source:
            return found
        if rest is ... and isinstance(found, np.void):
            return WatchedRecord(self.source.show(view))
        if rest is ... and isinstance(found, np.ndarray) and (view.ndim or not self.dtype.hasobject):
            return self.source.show(found)
        self.source.read(view, rest)
        return self.source.watcher.watch(found, "an item") if self.dtype.hasobject and rest is ... else found

    def __setitem__(self, key: Any, value: Any) -> None:
        key = _plain(key)
        view, rest = self._select(key)
        if isinstance(value, WatchedArray) and rest is ... and value.__array_interface__ == view.__array_interface__:
            return  # the end of `a[i] += row`
        value = _plain(value.array if isinstance(value, WatchedRecord) else value)
        self._change(lambda: self.original.__setitem__(key, value), view, rest)

    def _change(self, change: Callable[[], Any], view: NDArray[Any] | None = None, key: Any = ...) -> Any:
        return self.source.write(self.original if view is None else view, change, key) if self.source else change()

    def __array_ufunc__(self, ufunc: Any, method: str, *inputs: Any, **options: Any) -> Any:
        operands, outputs = _plain(inputs), options.get("out", ())
        if outputs:
            options["out"] = tuple(each.original if isinstance(each, WatchedArray) else each for each in outputs)
        target = inputs[0] if method == "at" else outputs[0] if outputs else None
        if not isinstance(target, WatchedArray):
            return getattr(ufunc, method)(*operands, **options)
        target._change(lambda: getattr(ufunc, method)(*operands, **options))
        return target

    def __array_function__(self, function: Any, types: Any, args: Any, keywords: Any) -> Any:
        if function is np.copyto and isinstance(target := args[0], WatchedArray):
            operands = _plain(args[1:])
            return target._change(lambda: function(target.original, *operands, **keywords))
        result = super().__array_function__(function, types, args, keywords)
        if function not in _ONLY_SHAPES and not (isinstance(result, WatchedArray) and result.source):
            _plain(args)
        if function in (np.roll, np.sort):
            _read_to_rearrange(self)
        return result

    def _reading(self, name: str, *args: Any, **keywords: Any) -> Any:
        return getattr(_plain(self), name)(*_plain(args), **keywords)

    def fill(self, value: Any) -> None:
        self._change(lambda: self.original.fill(value))

    def sort(self, *args: Any, **keywords: Any) -> None:
        _read_to_rearrange(self)
        self._change(lambda: self.original.sort(*args, **keywords))


for _name in ("argmin", "argmax", "argsort", "dot", "item", "nonzero", "searchsorted", "tolist"):
    setattr(WatchedArray, _name, partialmethod(WatchedArray._reading, _name))


class WatchedRecord:
    """One element of a structured array."""

    array: WatchedArray  # without axes

    def __init__(self, array: WatchedArray) -> None:
        vars(self)["array"] = array

    def _field(self, key: str | int) -> WatchedArray:
        return self.array[key if isinstance(key, str) else (self.array.dtype.names or ())[key]]  # type: ignore[no-any-return]

    def __len__(self) -> int:
        return len(self.array.dtype.names or ())

    def __getitem__(self, key: str | int) -> Any:
        field = self._field(key)
        return field if field.ndim else field[()]

    def __setitem__(self, key: str | int, value: Any) -> None:
        self._field(key)[...] = value

    def __getattr__(self, name: str) -> Any:
        return self[name] if name in (self.array.dtype.names or ()) else getattr(_plain(self.array)[()], name)

    __setattr__ = __setitem__

    def __repr__(self) -> str:
        return repr(self.array.original[()])


class WatchedList(MutableSequence[Any]):
    """Also stands for a bytearray, an `array.array` or a memoryview. It may be resized, as to keep a log."""

    def __init__(self, watcher: "Watcher", original: Any, name: str) -> None:
        self._watcher, self.original, self._name = watcher, original, name

    @property  # type: ignore[misc]
    def __class__(self) -> type:
        return type(self.original)

    def __repr__(self) -> str:
        return repr(self.original)

    def __len__(self) -> int:
        return len(self.original)

    def _elements(self, key: Any) -> list[tuple[int, Any]]:
        positions = key if isinstance(key, tuple) else range(len(self))[key]
        return [(id(self.original), at) for at in (positions if isinstance(positions, range) else [positions])]

    def _element(self, element: tuple[int, Any]) -> str:
        return f"{self._name}[{element[1]}]"

    def __getitem__(self, key: Any) -> Any:
        found, elements = self.original[key], self._elements(key)
        self._watcher.ledger.read(id(self), elements, self._element)
        if not isinstance(key, slice):
            return self._watcher.watch(found, self._element(elements[0]))
        return list(map(self._watcher.watch, found, map(self._element, elements))) if type(found) is list else found

    def __setitem__(self, key: Any, value: Any) -> None:
        self._changing()[key] = self._watcher.unwatch(list(value) if isinstance(key, slice) else value)
        values = self.original[key] if isinstance(key, slice) else [self.original[key]]
        self._watcher.ledger.write(id(self), self._elements(key), values, self._element)

    def __delitem__(self, key: Any) -> None:
        del self._changing()[key]

    def insert(self, index: int, value: Any) -> None:
        self._changing().insert(index, self._watcher.unwatch(value))

    def sort(self, **options: Any) -> None:
        self[:] = sorted(self, **options)

    def _changing(self) -> Any:
        self._watcher.before_change(self.original)
        return self.original

    def _on_a_copy(self, name: str, *args: Any) -> Any:
        return getattr(self[:], name)(*(each[:] if isinstance(each, WatchedList) else each for each in args))

    def __radd__(self, other: Any) -> Any:
        return other + self[:]

    def __getattr__(self, name: str) -> Any:
        return getattr(self[:], name)


for _name in ("add", "mul", "rmul", "eq", "ne", "lt", "le", "gt", "ge"):
    setattr(WatchedList, f"__{_name}__", partialmethod(WatchedList._on_a_copy, f"__{_name}__"))
