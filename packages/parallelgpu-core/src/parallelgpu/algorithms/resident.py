"""Keeps arrays on the device for the length of a `with` block."""

from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ..backend import Region
from ..data.arrays import locate
from ..runtime.engine import Engine
from ..runtime.overlaps import find_overlaps
from ..runtime.transfers import host_bytes
from .blocks import Block, Home
from .buffers import Buffer, as_data

_ALIGNMENT = 8  # the copy keeps each address modulo this, so its loops are those of the original


@contextmanager
def resident(engine: Engine, originals: Sequence[Any]) -> Iterator[tuple[Buffer, ...]]:
    arrays = {id(each): each for each in originals if not isinstance(each, Buffer)}
    for each in arrays.values():
        if not isinstance(each, np.ndarray) or as_data(each).dtype.hasobject:
            raise TypeError(f"resident takes arrays of numbers or records, not {each!r:.80}: see gpu.upload_graph()")
    buffers: dict[int, Buffer] = {}
    with ExitStack() as stack:
        for group in _overlapping(list(arrays.values())):
            buffers.update(zip(map(id, group), stack.enter_context(_moved(engine, group)), strict=True))
        # An array can be unlocked only after its base, so the bases go last.
        for array in sorted(arrays.values(), key=lambda array: id(array.base) not in arrays):
            stack.enter_context(_locked(array))
        yield tuple(buffers.get(id(each), each) for each in originals)


def _overlapping(arrays: list[NDArray[Any]]) -> list[list[NDArray[Any]]]:
    """In groups, some of one array."""
    regions = [Region(None, place.address, place.layout.size) for place in map(locate, arrays)]
    groups = [[member.storage for member in group] for group in find_overlaps(regions, range(len(arrays)), True)]
    groups += [[at] for at in range(len(arrays)) if not any(at in group for group in groups)]
    return [[arrays[at] for at in group] for group in groups]


@contextmanager
def _moved(engine: Engine, arrays: list[NDArray[Any]]) -> Iterator[list[Buffer]]:
    """One block serves arrays that overlap. Afterwards its buffers are other names for the arrays themselves."""
    arrays = [array.view(np.ndarray) for array in arrays]  # which stay writable while the originals are locked
    places = list(map(locate, arrays))
    low = min(place.address for place in places)
    size = max(place.address + place.layout.size for place in places) - low
    home = Home(host_bytes(Region(None, low, size), 0, size), low % _ALIGNMENT, arrays)
    block = Block(engine, home.origin + size)
    block.opened().write(home.origin, home.content)
    starts = [home.origin + place.address + place.layout.before - low for place in places]
    buffers = [
        Buffer(block, array.dtype, array.shape, array.strides, start, place.read_only)
        for array, start, place in zip(arrays, starts, places, strict=True)
    ]
    try:
        yield buffers
    finally:
        for array, buffer in zip(arrays, buffers, strict=True):
            if not buffer.read_only:
                buffer.copy_to(array)
        block.move_to(block.backing and home)


@contextmanager
def _locked(array: NDArray[Any]) -> Iterator[None]:
    locked = False
    if array.flags.writeable:
        with suppress(ValueError):  # NumPy cannot unlock a view of some other libraries' memory
            array.flags.writeable = True
            array.flags.writeable, locked = False, True
    try:
        yield
    finally:
        if locked:
            array.flags.writeable = True
