"""Chooses how to lay a call's iterations out over the vector lanes."""

import math
from collections.abc import Hashable, Iterator, Sequence
from dataclasses import replace
from functools import cache
from typing import NamedTuple, TypeAlias

from parallelgpu.ir import Kernel, Param

from .costs import Costs
from .counting import loops_in
from .guesses import Guesses, Scalars
from .lowering import Lowered, lower
from .occupancy import Waiting
from .parking import park
from .plan import Plan
from .refilling import MOST_REFILLED
from .reshaping import telling_params
from .sharing import Sharing, choose_sharing
from .target import OWN_CACHE, Target
from .tile import Layout

MOST_LANES = 256  # in a tile, so each of its sides divides this
_SMALL = 8  # a stride or a count up to this may become a constant
_WORTH_CONSTANTS = 2048  # iterations
_MOST_SETS_OF_CONSTANTS = 4
_WIDE = 32  # an extent that leaves few lanes idle
_THRIFT = 0.2  # each 1% more code must gain this many percent in speed, as it takes time to compile
_LEAST_CODE = 50  # instructions
_DEAR_INSTRUCTIONS = 9000  # past which it must gain as much as it grows
_GAIN_WORTH_COMPILING = 0.8
_LAST_CACHE_BYTES = 96 << 20
_NEAR_STREAMS = 12  # own caches; a processor fetches long rows well from its last cache, but not from memory
_WAKING_CYCLES = 30_000
_NEGLIGIBLE_CYCLES = 3000  # beside the cost of a call

Constants: TypeAlias = tuple[tuple[Param, int], ...]


class Choice(NamedTuple):
    constants: Constants
    layout: Layout


class Planner:
    def __init__(self, kernel: Kernel, target: Target, threads: int) -> None:
        self._kernel, self._target, self._threads = kernel, target, threads
        telling = telling_params(kernel)
        self.telling = [position for position, param in enumerate(kernel.params) if param in telling]  # of the scalars
        self._lowered, self._plan, self._refilling = cache(self._lower), cache(self._analyse), cache(self._park)
        self._chosen: list[Choice] = []
        self.sharing = Sharing()  # for the last choice. Code keeps its first, since any gives right answers

    def kind_of(self, extents: Sequence[int], scalars: Scalars) -> Hashable:
        """Equal for calls that one choice suits. It has few values."""
        return (
            *map(int.bit_length, extents),
            *[scalars[at] if abs(scalars[at]) <= _SMALL else math.inf for at in self.telling],
        )

    def choose(self, extents: Sequence[int], scalars: Scalars, waiting: Waiting | None = None) -> Choice:
        constants, guesses = self._constants(extents, scalars), Guesses(self._kernel, extents, scalars)

        @cache
        def estimate(axis: int, has_rows: bool, refills: bool) -> Costs:
            model = self._plan(constants, axis, has_rows)
            return Costs(self._refilling(constants) if refills else model, model, self._target, guesses, waiting)

        costs = dict[int, Costs]()
        for axis in reversed(range(len(extents))):
            costs[axis] = estimate(axis, axis > 0, False)
            if extents[axis] >= _WIDE and not costs[axis].goes_across_memory:
                break

        def costs_of(layout: Layout) -> Costs:
            """A loop whose count differs only between rows is even in a tile that has just one."""
            if layout.rows > 1 or not self._plan(constants, layout.axis, layout.axis > 0).uneven:
                return costs[layout.axis]
            return estimate(layout.axis, False, layout.refills)

        def fitted(layout: Layout) -> Layout:
            size = math.prod(extents) * costs[layout.axis].fresh_bytes if layout.lanes else 0
            overflows = size > _LAST_CACHE_BYTES and self._target.is_x86
            near = OWN_CACHE * max(self._threads, _NEAR_STREAMS * costs[layout.axis].has_long_streams)
            return replace(layout, prefetches=size > near, bypasses_caches=overflows)

        def regret(layout: Layout) -> float:
            cycles = self._cycles(costs_of(layout), layout, extents)
            if Choice(constants, layout) in self._chosen and not waiting:
                return cycles * _GAIN_WORTH_COMPILING - _NEGLIGIBLE_CYCLES
            size = costs[layout.axis].instructions(layout)
            return cycles * (1 + size / _DEAR_INSTRUCTIONS) * math.pow(1 + size / _LEAST_CODE, _THRIFT)

        layouts = list(map(fitted, self.layouts(extents, list(costs))))
        if waiting:
            layouts += self.refilling_layouts(constants, layouts, len(extents) - 1)
        choice = Choice(constants, min(layouts, key=regret))
        if choice not in self._chosen:
            self._chosen.append(choice)
        best = costs_of(choice.layout)
        self.sharing = choose_sharing(best.plan, best.cycles(choice.layout, extents), best.updates, self._threads)
        return choice

    def plan(self, choice: Choice) -> Plan:
        layout = choice.layout
        if layout.refills:
            return self._refilling(choice.constants)
        return self._plan(choice.constants, layout.axis if layout.lanes else None, layout.rows > 1)

    def layouts(self, extents: Sequence[int], axes: Sequence[int]) -> Iterator[Layout]:
        """Every side is a power of two, so a layout fits all spaces of the same kind."""
        yield Layout(axes[0])
        for axis in axes:
            for lanes in (self._target.vector_bits // bits for bits in (64, 32, 16, 8)):
                if extents[axis] < lanes:
                    yield Layout(axis, lanes, ragged=True)
                    break
                for vectors in (1, 2, 4):
                    for rows in (1, 2, 4, 8, 16) if axis else (1,):
                        layout = Layout(axis, lanes, vectors, rows)
                        if layout.width <= extents[axis] and rows <= extents[axis - 1] and layout.size <= MOST_LANES:
                            yield layout

    def refilling_layouts(self, constants: Constants, layouts: list[Layout], axis: int) -> list[Layout]:
        fitting = [
            x for x in layouts if (x.axis, x.rows, x.ragged) == (axis, 1, False) and 0 < x.lanes <= MOST_REFILLED
        ]
        can_park = fitting and self._plan(constants, axis, False).can_park
        return [replace(each, refills=True) for each in fitting if can_park]

    def _cycles(self, costs: Costs, layout: Layout, extents: Sequence[int]) -> float:
        """For the launch, counting the lanes and the threads that stay idle."""
        tiles = math.prod(-(-extent // side) for extent, side in zip(extents, layout.sides(len(extents)), strict=True))
        each = costs.cycles(layout, extents) * layout.size
        turns = -(-tiles // self._threads) + costs.is_uneven  # one thread may be left with the longest tile
        return min(tiles * each, turns * each + _WAKING_CYCLES)

    def _constants(self, extents: Sequence[int], scalars: Scalars) -> Constants:
        small = tuple((self._kernel.params[at], int(scalars[at])) for at in self.telling if abs(scalars[at]) <= _SMALL)
        known = {choice.constants for choice in self._chosen}
        worthwhile = math.prod(extents) >= _WORTH_CONSTANTS and len(known) < _MOST_SETS_OF_CONSTANTS
        return small if small in known or worthwhile else ()

    def _lower(self, constants: Constants, has_lanes: bool) -> Lowered:
        return lower(self._kernel, self._target, dict(constants), has_lanes)

    def _analyse(self, constants: Constants, axis: int | None, has_rows: bool) -> Plan:
        return Plan(self._lowered(constants, axis is not None), self._target, axis, has_rows)

    def _park(self, constants: Constants) -> Plan:
        """Parking changes a kernel, so it takes one of its own."""
        axis = len(self._kernel.indices) - 1
        lowered, model = self._lower(constants, has_lanes=True), self._plan(constants, axis, False)
        pairs = zip(loops_in(lowered.kernel.body), loops_in(model.kernel.body), strict=True)
        lowered, parking = park(lowered, next(own for own, twin in pairs if twin is model.main_loop))
        return Plan(lowered, self._target, axis, False, parking)
