"""Writes to the host through strided views. The bytes between their elements may be another thread's."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ..data.arrays import Layout, Place


def gapped_views(target: NDArray[np.uint8], written: Sequence[Place]) -> list[Place]:
    """The written arrays that lie in `target`, unless one of them has every byte of it."""
    start, end = target.ctypes.data, target.ctypes.data + len(target)
    inside = [p for p in written if p.memory is None and p.address < end and start < p.address + p.layout.size]
    whole = any(p.address <= start and end <= p.address + p.layout.size and _is_dense(p.layout) for p in inside)
    return [] if whole else inside


def copy_elements(target: NDArray[np.uint8], source: NDArray[np.uint8], views: Sequence[Place]) -> None:
    """`target[:] = source`, but only where `views` have elements, if there are any views."""
    if not views:
        target[:] = source
    for layout, address, *_ in views:
        offset = address - target.ctypes.data
        if 0 <= offset <= len(target) - layout.size:
            _elements(target[offset:], layout)[...] = _elements(source[offset:], layout)
        else:
            owned = np.zeros(layout.size, np.uint8)
            _elements(owned, layout)[...] = b"\1" * layout.form[0].itemsize
            part = slice(max(offset, 0), min(offset + layout.size, len(target)))
            np.copyto(target[part], source[part], where=owned[part.start - offset : part.stop - offset].view(bool))


def _is_dense(layout: Layout) -> bool:
    return bool(math.prod(layout.shape) * layout.form[0].itemsize >= layout.size)


def _elements(memory: NDArray[np.uint8], layout: Layout) -> NDArray[Any]:
    dtype, unit, *_ = layout.form
    strides = [stride * unit for stride in layout.strides]
    return np.ndarray(layout.shape, (np.void, dtype.itemsize), memory, layout.before, strides)
