"""Other libraries' arrays, which a loop uses in place and indexes as NumPy's."""

import ctypes
import math
from typing import Any

import numpy as np

from ..errors import CompileError
from ..frontend.compiler import Compiler
from ..frontend.sources import Source
from ..frontend.values import Val
from .arrays import Place, capture_place, layout

_ON_HOST = (1, 3)  # DLPack's device types for ordinary and for pinned memory
# By device type: CUDA's legacy stream, which kernels wait for. The owner orders its work before it.
_STREAMS = {2: 1, 13: 1}
_KINDS = {0: "i1 i2 i4 i8", 1: "u1 u2 u4 u8", 2: "f2 f4 f8", 5: "c8 c16", 6: "b1"}
_DTYPES = {(code, 8 * each.itemsize): each for code, names in _KINDS.items() for each in map(np.dtype, names.split())}
_MAJOR_VERSION = 1
_READ_ONLY, _COPIED = 1, 2


class _Tensor(ctypes.Structure):
    _fields_ = (
        ("data", ctypes.c_void_p),
        ("device", ctypes.c_int32 * 2),
        ("rank", ctypes.c_int32),
        ("code", ctypes.c_uint8),
        ("bits", ctypes.c_uint8),
        ("lanes", ctypes.c_uint16),
        ("shape", ctypes.POINTER(ctypes.c_int64)),
        ("strides", ctypes.POINTER(ctypes.c_int64)),
        ("byte_offset", ctypes.c_uint64),
    )


class _Versioned(ctypes.Structure):
    _fields_ = (
        ("version", ctypes.c_uint32 * 2),
        ("context", ctypes.c_void_p),
        ("deleter", ctypes.c_void_p),
        ("flags", ctypes.c_uint64),
        ("tensor", _Tensor),
    )


_name_of = ctypes.PYFUNCTYPE(ctypes.c_char_p, ctypes.py_object)(("PyCapsule_GetName", ctypes.pythonapi))
_pointer_in = ctypes.PYFUNCTYPE(ctypes.c_void_p, ctypes.py_object, ctypes.c_char_p)(
    ("PyCapsule_GetPointer", ctypes.pythonapi)
)


def _export(array: Any, stream: int | None) -> Any:
    if getattr(array, "is_neg", bool)():  # PyTorch would export such a view without its sign
        raise BufferError("it is a negated view; use its resolve_neg()")
    try:
        return array.__dlpack__(stream=stream, max_version=(_MAJOR_VERSION, 0))
    except TypeError:  # as the standard says to do for a library that predates versions
        return array.__dlpack__(stream=stream)


def tensor_in(capsule: Any) -> tuple[_Tensor, bool]:
    """And whether it is read-only."""
    name = _name_of(capsule)
    if name != b"dltensor_versioned":  # nothing says that it may be written
        return _Tensor.from_address(_pointer_in(capsule, name)), True
    versioned = _Versioned.from_address(_pointer_in(capsule, name))
    if (major := versioned.version[0]) != _MAJOR_VERSION:  # the owner need not heed `max_version`
        raise BufferError(f"its library gave version {major} of DLPack, not {_MAJOR_VERSION}")
    return versioned.tensor, bool(versioned.flags & (_READ_ONLY | _COPIED))


def _place(array: Any, owner: Any, label: str) -> Place:
    """The capsule is kept and not consumed, so dropping it releases the array."""
    device = tuple(map(int, array.__dlpack_device__()))
    memory = None if device[0] in _ON_HOST else getattr(owner.device, "address_spaces", {}).get(device)
    if device[0] not in _ON_HOST and memory is None:
        problem = f"a loop body cannot use `{label}`, which is on another device than this Gpu's"
        raise CompileError(problem, "Open the Gpu on that device, or copy the array to the host.")
    try:
        capsule = _export(array, _STREAMS.get(device[0]))
        tensor, read_only = tensor_in(capsule)
    except (BufferError, RuntimeError) as error:
        raise CompileError(f"a loop body cannot use `{label}`, which DLPack does not export: {error}") from error
    if (dtype := _DTYPES.get((tensor.code, tensor.bits))) is None or tensor.lanes != 1:
        raise CompileError(f"a loop body cannot use `{label}`, whose dtype NumPy lacks", "Convert it to float32.")

    shape = tuple(tensor.shape[: tensor.rank])
    dense = [math.prod(shape[axis + 1 :]) for axis in range(tensor.rank)]
    strides = tuple(dtype.itemsize * stride for stride in (tensor.strides or dense)[: tensor.rank])
    address = (tensor.data or 0) + tensor.byte_offset
    found = layout(dtype, shape, strides, address & 7)
    return Place(found, address - found.before, read_only, memory, capsule)


def capture_foreign(c: Compiler, source: Source) -> Val:
    return capture_place(c, c.sources.read("{}({}, {}, {})", _place, source, c.owner, source.label))
