"""From the front end's kernel to a back end's, for one call and for all later calls that meet the same precondition."""

import os
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from ..ir import Kernel, Load, Param, Rewriter, Storage, Store, verify
from ..lanes import remove_idle_barriers, without_lanes
from .addresses import Addresses
from .atomics import make_indivisible, run_in_order
from .compound import settle_compound_updates
from .deadcode import remove_dead_code
from .expansion import expand_derived
from .footprints import Footprint, find_footprints
from .meetings import shared_by_lanes
from .narrowing import narrow
from .races import Race, race_finder
from .ranges import Ranges
from .selects import flatten_branches
from .symbols import Assumptions, Bound, Formulas, Sum
from .updates import Updates


@dataclass(frozen=True)
class Specialised:
    """Each function takes the values of a call's parameters, in the order of `params`."""

    kernel: Kernel
    params: Sequence[Param]
    find_race: Callable[[Sequence[Any]], Race | None] | None  # None where none could be found
    in_order: bool  # whether one iteration of the kernel runs the whole space
    precondition: Sequence[tuple[Sum, int | None, int | None]]  # what `scalars` tests
    bounds: Sequence[Footprint[Bound]]  # what `footprints` computes

    @cached_property
    def scalars(self) -> Callable[[Sequence[Any]], Sequence[Any] | None]:
        """For the kernel's parameters; None if the call does not fit."""
        formulas = Formulas(self.params)
        for condition in self.precondition:
            formulas.require(*condition)
        return formulas.function(self.kernel.params)

    @cached_property
    def footprints(self) -> Callable[[Sequence[Any]], Sequence[tuple[int, int, int, int, int]]]:
        """As in Footprint, by storage."""
        return Formulas(self.params).function(self.bounds)


def _tidied(kernel: Kernel) -> Kernel:
    remove_dead_code(kernel)
    if os.environ.get("PARALLELGPU_VERIFY"):
        verify(kernel)
    return kernel


def simplify(kernel: Kernel) -> Kernel:
    """Shares repeated loads, so no two storages may overlap if either is written."""
    return _tidied(Rewriter().rewrite(kernel))


def specialise(
    kernel: Kernel, extents: Sequence[Param], values: Mapping[Param, Any], trusting: bool, copying: bool
) -> Specialised:
    """`kernel` is simplified. Unless `trusting`, the result fits every call. A `copying` device has its own memory."""
    assumptions, params = Assumptions(values, trusting), list(values)
    ranges = Ranges(kernel, extents, assumptions)
    addresses = Addresses(kernel, ranges)
    footprints = find_footprints(kernel, addresses, copying)
    shared, suspects = _meeting_places(addresses)
    if kernel.lanes:  # barriers order their accesses, so none is a certain race
        shared, suspects = shared | shared_by_lanes(kernel, addresses), set()
    kernel = _tidied(flatten_branches(_tidied(narrow(kernel, ranges))))
    updates = Updates(kernel, shared)
    suspects -= settle_compound_updates(kernel, shared, updates) | updates.ordered
    find_race = race_finder(kernel, extents, params, suspects, updates) if suspects else None
    if updates.needs_order:
        kernel = run_in_order(without_lanes(kernel), extents)
    elif updates.found:
        kernel = make_indivisible(kernel, updates.found)
    kernel = _tidied(expand_derived(remove_idle_barriers(kernel) if kernel.lanes else kernel))
    bounds = [footprints[storage] for storage in kernel.storages]
    return Specialised(kernel, params, find_race, updates.needs_order, assumptions.precondition(), bounds)


def _meeting_places(addresses: Addresses) -> tuple[set[Storage], set[Storage]]:
    """The storages where two iterations may store to one element, and those where either may also be a load."""
    shared, suspects = set(), set()
    for storage, accesses in addresses.accesses.items():
        if stores := [each for each in accesses if isinstance(each, Store)]:
            if not addresses.never_meet(stores):
                shared.add(storage)
            if storage in shared or not addresses.never_meet(stores, [x for x in accesses if isinstance(x, Load)]):
                suspects.add(storage)
    return shared, suspects
