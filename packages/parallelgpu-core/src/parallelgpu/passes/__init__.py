"""From the front end's kernel to a back end's, for one call and for all later calls that meet the same precondition."""

import os
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, TypeAlias

from ..ir import Flattener, Kernel, Param, Rewriter, verify
from ..lanes import remove_idle_barriers, without_lanes
from .addresses import Addresses
from .deadcode import remove_dead_code
from .deepening import deepen
from .expansion import expand_derived
from .footprints import Footprint, find_footprints
from .guessing import guess_success, tighten_checks
from .meetings import find_meetings
from .narrowing import narrow
from .races import Race, race_finder
from .ranges import Ranges
from .spans import check_spans_first
from .symbols import Assumptions, Bound, Formulas, Sum, value_of
from .updates import Updates, make_indivisible, run_in_order

Arguments: TypeAlias = tuple[Sequence[int], Sequence[Any]]  # the extents and the scalars of a launch


@dataclass(frozen=True)
class Specialised:
    """Each function takes the values of a call's parameters, in the order of `params`."""

    kernel: Kernel
    params: Sequence[Param]
    find_race: Callable[[Sequence[Any]], Race | None] | None  # None where none could be found
    in_order: bool  # whether one iteration of the kernel runs the whole space
    extents: Sequence[Param | Bound]  # of the kernel's space, whose last axes may stand for inner loops
    scalars: Sequence[Param | Bound]  # for the kernel's parameters
    precondition: Sequence[tuple[Sum, int | None, int | None]]  # what `arguments` tests
    float_limits: Mapping[Param, tuple[float, float]]  # likewise
    bounds: Sequence[Footprint[Bound]]  # what `footprints` computes

    @cached_property
    def arguments(self) -> Callable[[Sequence[Any]], Arguments | None]:
        """None if the call does not fit."""
        formulas = Formulas(self.params)
        for condition in self.precondition:
            formulas.require(*condition)
        for param, limits in self.float_limits.items():
            formulas.require(param, *limits)
        return formulas.function((self.extents, self.scalars))

    def first_arguments(self, values: Sequence[Any]) -> Arguments:
        """For the call that this was made for, which need not wait for `arguments` to be compiled."""
        given = dict(zip(self.params, values, strict=True))
        extents, scalars = (
            [given[x] if isinstance(x, Param) else value_of(x) for x in part] for part in (self.extents, self.scalars)
        )
        return extents, scalars

    @cached_property
    def footprints(self) -> Callable[[Sequence[Any]], Sequence[tuple[int, int, int, int, int]]]:
        """As in Footprint, by storage."""
        return Formulas(self.params).function(self.bounds)


def _tidied(kernel: Kernel, has_narrow_atomics: bool = False) -> Kernel:
    remove_dead_code(kernel)
    if os.environ.get("PARALLELGPU_VERIFY"):
        verify(kernel, has_narrow_atomics)
    return kernel


def simplify(kernel: Kernel) -> Kernel:
    """Shares repeated loads, so no two storages may overlap if either is written."""
    return _tidied(Rewriter().rewrite(kernel))


def specialise(
    kernel: Kernel,
    extents: Sequence[Param],
    values: Mapping[Param, Any],
    trusting: bool,
    copying: bool,
    guessing: bool = False,
    trusts_floats: bool = False,
    has_narrow_atomics: bool = False,
) -> Specialised:
    """`kernel` is simplified. Unless `trusting`, the result fits every call. A `copying` device has its own memory."""
    assumptions, params = Assumptions(values, trusting, trusts_floats), list(values)
    addresses = Addresses(kernel, Ranges(kernel, extents, assumptions))
    if guessing and (checked := check_spans_first(kernel, addresses.ranges)):
        kernel = _tidied(checked)
        addresses = Addresses(kernel, Ranges(kernel, extents, assumptions))
    while deeper := deepen(kernel, extents, addresses, guessing):
        candidate, axes = _tidied(deeper.kernel), [*extents, deeper.extent]
        proofs = Addresses(candidate, Ranges(candidate, axes, assumptions))
        if any(find_meetings(candidate, proofs)):
            break
        kernel, extents, addresses = candidate, axes, proofs
    if guessing and (tightened := tighten_checks(kernel, addresses.ranges)):
        kernel = _tidied(tightened)
        addresses = Addresses(kernel, Ranges(kernel, extents, assumptions))
    footprints = find_footprints(kernel, addresses, copying)
    meetings = find_meetings(kernel, addresses)
    kernel = narrow(kernel, addresses.ranges)
    if guessing:
        guess_success(kernel)
    kernel = _tidied(Flattener().rewrite(_tidied(kernel)))
    updates = Updates(kernel, meetings.shared, meetings.among_groups)
    suspects = meetings.suspects - updates.settled
    find_race = race_finder(kernel, extents, params, suspects, updates) if suspects else None
    if updates.needs_order:
        kernel = run_in_order(without_lanes(kernel, updates.contended), extents)
    elif updates.found:
        kernel = make_indivisible(kernel, updates.found, has_narrow_atomics)
    kernel = _tidied(expand_derived(remove_idle_barriers(kernel) if kernel.lanes else kernel), has_narrow_atomics)
    bounds = [footprints[storage] for storage in kernel.storages]
    sizes = [1 if updates.needs_order else assumptions.defined.get(each, each) for each in extents]
    scalars = [assumptions.defined.get(each, each) for each in kernel.params]
    preconditions = assumptions.precondition(), assumptions.floats
    return Specialised(kernel, params, find_race, updates.needs_order, sizes, scalars, *preconditions, bounds)
