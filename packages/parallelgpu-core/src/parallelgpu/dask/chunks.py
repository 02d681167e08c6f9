"""Cuts a launch into chunks, and finds the bytes that each chunk needs and may write."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from itertools import pairwise
from typing import Any, NamedTuple

from ..backend import Region, deep_stack
from ..ir import I64, Kernel, Param, Rewriter
from ..passes.addresses import Addresses
from ..passes.footprints import Footprint, find_footprints
from ..passes.ranges import Ranges
from ..passes.symbols import Assumptions, Formulas

_MAX_ANALYSES = 16


class Chunk(NamedTuple):
    extents: list[int]
    scalars: list[int | float]  # the launch's, and then where each axis starts
    footprints: list[Footprint[int]]  # clipped to their storages


class Splitter:
    """`kernel` is the given one, with a further parameter for the start of each axis."""

    def __init__(self, whole: Kernel) -> None:
        starts, self._extents = ([Param(I64, name) for _ in whole.indices] for name in ("start", "extent"))
        shifter = Rewriter()
        for index, start in zip(whole.indices, starts, strict=True):
            offset = shifter.build.cast(start, index.type, exact=True)
            shifter.values[index] = shifter.build.op("add", index, offset, exact=True)
        self.kernel = replace(shifter.rewrite(whole), params=[*whole.params, *starts])
        self._analyses: list[Callable[[Sequence[Any]], Any]] = []

    def split(
        self, extents: Sequence[int], scalars: Sequence[int | float], regions: Sequence[Region], count: int
    ) -> list[Chunk]:
        """At most `count` chunks, along the first axis that is long enough."""
        axis = max(range(len(extents)), key=lambda axis: min(extents[axis], count))
        cuts = dict.fromkeys(extents[axis] * part // count for part in range(count + 1))
        chunks = []
        for start, stop in pairwise(cuts):
            lengths = [stop - start if each == axis else extent for each, extent in enumerate(extents)]
            values = [*scalars, *(start * (each == axis) for each in range(len(extents)))]
            footprints = list(map(_clipped, self._footprints([*values, *lengths]), regions))
            chunks.append(Chunk(lengths, values, footprints))
        return chunks

    def _footprints(self, values: Sequence[Any]) -> Any:
        for analysis in self._analyses:
            if (found := analysis(values)) is not None:
                return found
        kernel, params = self.kernel, [*self.kernel.params, *self._extents]
        assumptions, formulas = Assumptions(dict(zip(params, values, strict=True)), trusting=True), Formulas(params)
        with deep_stack():
            bounds = find_footprints(kernel, Addresses(kernel, Ranges(kernel, self._extents, assumptions)), True)
        for condition in assumptions.precondition():
            formulas.require(*condition)
        analysis = formulas.function([bounds[storage] for storage in kernel.storages])
        self._analyses = [analysis, *self._analyses[:_MAX_ANALYSES]]
        return analysis(values)


def _clipped(footprint: Sequence[int], region: Region) -> Footprint[int]:
    start, end, written_start, written_end = (min(max(each, 0), region.size) for each in footprint[:4])
    return Footprint(start, max(start, end), written_start, max(written_start, written_end), footprint[4])
