"""Which subclasses of the built-in types behave as what a loop is given of them."""

import array
from types import FunctionType

import numpy as np

_WALKING = "__iter__", "__len__", "__reversed__"
_INDEXING = *_WALKING, "__getitem__", "__setitem__"
# The methods that packing bypasses or calls, and which a subclass therefore may not replace.
OWN_WAYS: dict[type, tuple[str, ...]] = {
    **dict.fromkeys((set, frozenset), _WALKING),
    **dict.fromkeys((list, tuple, str, bytes, bytearray, array.array), _INDEXING),
    dict: (*_WALKING, "values"),
}
_ARRAY_WAYS = "__getitem__", "__setitem__", "__iter__", "__len__", "__array_finalize__", "__array_ufunc__"
_HARMLESS = {"__init__", "__repr__", "__str__", "__reduce__", "__reduce_ex__", "__setstate__"}


def differs(cls: type, base: type) -> bool:
    if base in (int, float, complex):
        return cls is not base
    if issubclass(base, np.number):
        return replaces_any(cls, base)
    return any(isinstance(getattr(cls, name, None), FunctionType) for name in OWN_WAYS.get(base, ()))


def replaces_any(cls: type, base: type) -> bool:
    """Whether it would matter if a loop took an instance for one of the base."""
    members = (pair for each in cls.__mro__[: cls.__mro__.index(base)] for pair in vars(each).items())
    own = {name for name, member in members if isinstance(member, FunctionType | property)}
    return any(hasattr(base, name) for name in own - _HARMLESS)


def is_plain_array(cls: type) -> bool:
    if cls in (np.ndarray, np.memmap):
        return True
    is_indexed_alike = all(getattr(cls, name) is getattr(np.ndarray, name) for name in _ARRAY_WAYS)
    return is_indexed_alike and not replaces_any(cls, np.ndarray)
