"""A traced loop, and the variants of it that have been compiled for one device."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import cached_property, partial
from typing import Any, NamedTuple

import numpy as np

from .. import ir
from ..backend import Device, Program, Region, deep_stack
from ..backend.shortcuts import Shortcut
from ..data.arrays import Place
from ..errors import RaceError
from ..lanes import without_lanes
from ..passes import Arguments, Specialised, simplify, specialise
from ..passes.aliases import merge_storages
from ..passes.guessing import WRONG_GUESS
from ..passes.races import Race
from ..spaces import Axes, describe_iteration
from .overlaps import Overlaps, address_of, find_overlaps, merged_region
from .rollback import Precaution, Rollback, restore
from .settings import Settings
from .tracing import Bindings, Trace, commit_all
from .transfers import Traffic, host_bytes, launch_on_copies

MAX_PROGRAMS = 8  # past this, calls that meet no precondition share one variant that assumes nothing
MAX_VARIANTS = 16  # many may share a program, so the oldest is cheap to lose
MAX_FLOAT_VARIANTS = 3  # past this, a new variant assumes nothing of floats, as a search may give them any signs
MAX_OVERLAP_PATTERNS = 32


class WrongGuess(Exception):
    """The call has changed nothing that matters, and must be made again."""


class Sweep(partial[Any]):
    """A loop body that visits the points of another space, in terms of which its failures are worded."""

    space: Axes


@dataclass(slots=True)
class Variant:
    specialised: Specialised
    program: Program
    storages: list[int]  # for each of the kernel's, its position among the call's regions
    at_risk: list[int]  # positions among the kernel's storages of those that a failure must restore
    rollback: Rollback
    merges: bool  # whether it is for storages that overlap
    calls: int = 0  # that Python has made
    shortcuts: dict[Precaution, Shortcut | None] = field(default_factory=dict)


class Launch(NamedTuple):
    variant: Variant
    values: Sequence[Any]  # of its family's parameters
    extents: Sequence[int]  # this and the rest are for `Program.launch`
    scalars: Sequence[Any]
    regions: list[Region]


class Family:
    """The variants for one pattern of overlaps. The region of a merged storage replaces its first member's."""

    def __init__(self, trace: Trace, overlaps: Overlaps, guessing: bool, is_undone: bool) -> None:
        """It guesses only if a call can be made again: if a failure `is_undone`, or leaves nothing that it reads."""
        self.trace, self.variants, self.is_undone = trace, list[Variant](), is_undone
        self._programs: dict[str, Program] = {}
        storages = trace.kernel.storages
        self._positions = {storage: position for position, storage in enumerate(storages)}
        starts = {at: ir.Param(ir.I64, f"start of {storages[at].name}") for group in overlaps for _, at in group}
        self.params = [*trace.kernel.params, *starts.values()]
        self.twins = [(at, group[0].storage) for group in overlaps for at in dict.fromkeys(twin for _, twin in group)]
        moved = {storages[at]: (storages[group[0].storage], starts[twin]) for group in overlaps for at, twin in group}
        self._kernel = simplify(merge_storages(trace.kernel, moved) if moved else trace.kernel)
        self._guessing = guessing and (is_undone or not self._kernel.reads_own_writes())

    def specialise(self, values: Sequence[Any], device: Device, guessing: bool) -> Specialised:
        given, trusting = dict(zip(self.params, values, strict=True)), len(self._programs) < MAX_PROGRAMS
        copying, trusts_floats = not device.shares_host_memory, len(self.variants) < MAX_FLOAT_VARIANTS
        kernel, is_narrow = self._kernel, getattr(device, "has_narrow_atomics", False)
        with deep_stack():
            return specialise(kernel, self.trace.extents, given, trusting, copying, guessing, trusts_floats, is_narrow)

    def variant(self, values: Sequence[Any], device: Device) -> tuple[Variant, Arguments]:
        """The first variant that fits a call, compiled now if need be."""
        for variant in self.variants:
            if arguments := variant.specialised.arguments(values):
                return variant, arguments
        specialised = self.specialise(values, device, self._guessing)
        with deep_stack():
            kernel = specialised.kernel if getattr(device, "runs_groups", False) else without_lanes(specialised.kernel)
            text = ir.show(kernel)
            program = self._programs.get(text) or self._programs.setdefault(text, device.compile(kernel))
        storages = [self._positions[storage] for storage in kernel.storages]
        written = kernel.written() if kernel.record_length() else set()
        lasting = [not self.trace.backings[position].temporary for position in storages]
        at_risk = [at for at, storage in enumerate(kernel.storages) if storage in written and lasting[at]]
        variant = Variant(specialised, program, storages, at_risk, Rollback(kernel, device), bool(self.twins))
        self.variants = [*self.variants[1 - MAX_VARIANTS :], variant]
        return variant, specialised.first_arguments(values)


class Loop:
    def __init__(self, trace: Trace, device: Device, options: Settings, guessing: bool = True) -> None:
        self.trace, self.device, self.options = trace, device, options
        written = trace.kernel.written()
        self.written = {at for at, storage in enumerate(trace.kernel.storages) if storage in written}
        self.families: dict[tuple[Overlaps, bool], Family] = {}
        self._guessing, self._is_lasting = guessing, not any(trace.backings[at].temporary for at in self.written)

    @cached_property
    def bind(self) -> Callable[[Any, Axes], Bindings | None]:
        """Reads a call's captures afresh. Gives None if they are not of the kinds that were traced."""
        parts = self.trace.values, self.trace.places, self.trace.commits
        return self.trace.binder.function(", ".join(f"({''.join(each + ', ' for each in part)})" for part in parts))

    def arrange(self, bindings: Bindings) -> tuple[Family, Sequence[Any], list[Region]]:
        """A call's family, the values of that family's parameters, and a region for each traced storage."""
        values, places, _ = bindings
        regions = [Region(place.memory, place.address, place.layout.size) for place in places]
        is_undone = self._is_lasting and all(regions[at].memory is None for at in self.written)
        family, starts, regions = self.merge(regions, is_undone)
        return family, [*values, *starts], regions

    def merge(self, regions: list[Region], is_undone: bool) -> tuple[Family, list[int], list[Region]]:
        """The family for some regions, the values of its own parameters, and the regions once merged."""
        overlaps = find_overlaps(regions, self.written, self.device.shares_host_memory)
        if (family := self.families.get((overlaps, is_undone))) is None:
            if len(self.families) >= MAX_OVERLAP_PATTERNS:
                self.families.clear()
            with deep_stack():
                family = self.families[overlaps, is_undone] = Family(self.trace, overlaps, self._guessing, is_undone)
        merged = regions.copy()
        for group in overlaps:
            merged[group[0].storage] = merged_region(regions, group)
        return family, [address_of(regions[at]) - address_of(merged[whole]) for at, whole in family.twins], merged

    def outputs(self, places: Sequence[Place]) -> list[Place]:
        return [places[position] for position in self.written]

    def prepare(self, axes: Axes, bindings: Bindings) -> Launch:
        """Compiles a variant if none fits."""
        family, values, regions = self.arrange(bindings)
        variant, (extents, scalars) = family.variant(values, self.device)
        find_race = variant.specialised.find_race
        if find_race and self.options.check_races and (race := find_race(values)):
            raise race_error(race, axes)
        return Launch(variant, values, extents, scalars, [regions[position] for position in variant.storages])

    def run(
        self, body: Any, axes: Axes, bindings: Bindings, launch: Launch, program: Program, traffic: Traffic
    ) -> None:
        """`program` is the variant's, or a stand-in that watches it."""
        (variant, values, extents, scalars, regions), (_, places, commits) = launch, bindings
        outputs = self.outputs(places)
        undo = _saved(launch, outputs) if self.trace.prints else None  # a `print` can fail once the launch is over
        if not self.device.shares_host_memory:
            footprints = variant.specialised.footprints(values)
            record = launch_on_copies(self.device, program, extents, scalars, regions, footprints, outputs, traffic)
        elif variant.at_risk and not undo:
            footprints = variant.specialised.footprints(values)
            at_risk = [(regions[at], footprints[at]) for at in variant.at_risk if regions[at].memory is None]
            record = variant.rollback.launch(program, extents, scalars, regions, at_risk, outputs, traffic)
        else:
            record = program.launch(extents, scalars, regions)
        try:
            if record:
                raise self.failure(record, body, axes, math.prod(extents[len(axes) :]))
            if undo:
                flush, *commits = commits
                flush(partial(_iteration, body, axes))
        except BaseException:  # the body may raise SystemExit too
            if undo:
                undo()
            raise
        if commits:
            commit_all(*commits)

    def failure(self, record: Sequence[int], body: Any, axes: Axes, points: int) -> BaseException:
        """Each iteration became that many `points` of the kernel's space."""
        rank, site, *words = record
        if site == WRONG_GUESS:
            self._guessing, self.families = False, {}
            return WrongGuess()
        binder = self.trace.binder
        objects = binder.constants | (binder.function("locals()")(body, axes) or {})
        return self.trace.sites[site].exception(words, objects, _iteration(body, axes, rank // points))


def _saved(launch: Launch, outputs: list[Place]) -> Callable[[], None]:
    """Copies what a launch may write, and gives what puts it back."""
    footprints = launch.variant.specialised.footprints(launch.values)
    pairs = zip(launch.regions, footprints, strict=True)
    views = [host_bytes(region, low, high) for region, (_, _, low, high, _) in pairs if region.memory is None]
    return partial(restore, views, list(map(np.copy, views)), outputs)


def _iteration(body: Any, axes: Axes, rank: int) -> str:
    return describe_iteration(body.space if isinstance(body, Sweep) else axes, rank)


def race_error(race: Race, axes: Axes) -> RaceError:
    writer, other = (describe_iteration(axes, rank) for rank in (race.writer, race.other))
    verb = "reads" if race.reads else "also writes"
    return RaceError(
        f"iteration {writer} writes an element of `{race.storage}` that iteration {other} {verb}, so the result would"
        " depend on their order\nWrite to a second array, or use a reduction or gpu.scan(). If any order will do,"
        " pass check_races=False."
    )
