"""Launches a program on the host's own memory, so that a failure leaves that memory as it was."""

import math
from collections.abc import Sequence
from functools import cached_property
from typing import NamedTuple, TypeVar

import numpy as np
from numpy.typing import NDArray

from ..backend import Device, Program, Region, deep_stack
from ..data.arrays import Place
from ..ir import Kernel
from ..passes.rehearsal import Rehearsal, rehearsal_of
from .gaps import copy_elements, gapped_views
from .transfers import Footprint, Traffic, host_bytes

Extent = TypeVar("Extent")
_OPERATIONS_A_BYTE = 8  # that vector code gets through in the time it takes to save one byte
_WORTH_A_COMPILATION = 1 << 26  # bytes saved, over all calls
_WORTH_A_LAUNCH = 1 << 18  # bytes saved in one call


class Precaution(NamedTuple):
    """What a launch did in case of a failure."""

    checks: Program | None = None  # that ran first
    saves_much: bool = False  # since checking first would cost more


class Rollback:
    """Saves what a kernel may write. Where it is cheaper, runs the kernel's checks alone first, and saves nothing."""

    def __init__(self, kernel: Kernel, device: Device) -> None:
        self._kernel, self._device = kernel, device
        self._spent = 0
        self.precaution = Precaution()  # of the last launch
        self.copy = getattr(device, "copy", np.copy)

    @cached_property
    def _rehearsal(self) -> Rehearsal | None:
        with deep_stack():
            return rehearsal_of(self._kernel)

    @cached_property
    def _checks(self) -> Program | None:
        with deep_stack():
            return self._rehearsal and self._device.compile(self._rehearsal.kernel)

    def suits_rehearsal(self, size: int, *extents: int) -> bool:
        """For a launch that would save `size` bytes."""
        cost = self._rehearsal.cost * math.prod(self.space_of_checks(extents)) if self._rehearsal else math.inf
        return cost < _OPERATIONS_A_BYTE * size

    def space_of_checks(self, extents: Sequence[Extent]) -> list[Extent]:
        return [extents[axis] for axis in self._rehearsal.axes] if self._rehearsal else []

    def launch(
        self,
        program: Program,
        extents: Sequence[int],
        scalars: Sequence[int | float],
        regions: Sequence[Region],
        at_risk: Sequence[tuple[Region, Footprint]],
        outputs: Sequence[Place],
        traffic: Traffic,
    ) -> Sequence[int] | None:
        views = [host_bytes(region, low, high) for region, (_, _, low, high, _) in at_risk]
        size = sum(map(len, views))
        self._spent += size
        is_much = size >= _WORTH_A_LAUNCH and self._spent >= _WORTH_A_COMPILATION
        checks = self._checks if is_much and self.suits_rehearsal(size, *extents) else None
        self.precaution = Precaution(checks, is_much and not checks)
        if checks:
            record = checks.launch(self.space_of_checks(extents), scalars, regions)
            return record or program.launch(extents, scalars, regions)
        copies = list(map(self.copy, views))
        traffic.saved += size
        if record := program.launch(extents, scalars, regions):
            restore(views, copies, outputs)
        return record


def restore(views: Sequence[NDArray[np.uint8]], copies: Sequence[NDArray[np.uint8]], outputs: Sequence[Place]) -> None:
    for view, copy in zip(views, copies, strict=True):
        copy_elements(view, copy, gapped_views(view, outputs))
