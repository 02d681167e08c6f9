"""Launches a program on copies of host data, which is then either wholly updated or wholly as it was."""

import ctypes
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from ..backend import Device, Memory, Program, Region
from ..data.arrays import Place
from .gaps import copy_elements, gapped_views

_ALIGNMENT = 256  # a copy keeps its address modulo this
Footprint = tuple[int, int, int, int, int]  # as in passes.footprints


@dataclass(slots=True)
class Traffic:
    """Bytes that one launch moved."""

    uploaded: int = 0
    downloaded: int = 0
    saved: int = 0  # for rollback


def host_bytes(region: Region, low: int, high: int) -> NDArray[np.uint8]:
    """A view of part of a region of the host's memory, clipped to the region."""
    low, high = max(low, 0), min(high, region.size)
    if low >= high:
        return np.empty(0, np.uint8)
    return np.frombuffer(_ALL_MEMORY[region.start + low : region.start + high], np.uint8)


_ALL_MEMORY = memoryview((ctypes.c_char * (2**63 - 1)).from_address(0))


def launch_on_copies(
    device: Device,
    program: Program,
    extents: Sequence[int],
    scalars: Sequence[int | float],
    regions: Sequence[Region],
    footprints: Sequence[Footprint],
    outputs: Sequence[Place],
    traffic: Traffic,
) -> Sequence[int] | None:
    """Uploads what the kernel may touch, and downloads what it may have written only if it succeeded."""
    placed: list[Region] = []
    owned: list[Memory] = []
    downloads = []
    try:
        for region, (low, high, first_written, end_written, overwritten) in zip(regions, footprints, strict=True):
            if region.memory is None:
                low, touched = max(low, 0), host_bytes(region, low, high)
                offset = (region.start + low) % _ALIGNMENT
                owned.append(memory := device.allocate(offset + len(touched) + 1))
                if len(touched) and not overwritten:
                    memory.write(offset, touched)
                    traffic.uploaded += len(touched)
                if len(written := host_bytes(region, first_written, end_written)):
                    downloads.append((memory, offset + max(first_written, 0) - low, written))
                region = Region(memory, offset - low, region.size)
            placed.append(region)
        record = program.launch(extents, scalars, placed)
        for memory, offset, written in () if record else downloads:
            if views := gapped_views(written, outputs):
                memory.read(offset, staged := np.empty_like(written))
                copy_elements(written, staged, views)
            else:
                memory.read(offset, written)
            traffic.downloaded += len(written)
        return record
    finally:
        for memory in owned:
            memory.free()
