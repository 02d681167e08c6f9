"""From the front end's kernel to a back end's, for one call and for all later calls that meet the same precondition."""

import os
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from ..ir import Kernel, Param, Rewriter, verify
from .deadcode import remove_dead_code
from .expansion import expand_derived
from .selects import flatten_branches
from .symbols import Assumptions, Formulas


@dataclass(frozen=True)
class Specialised:
    """Each function takes the values of a call's parameters, in the order in which `specialise` had them."""

    kernel: Kernel
    scalars: Callable[[Sequence[Any]], Sequence[Any] | None]  # for the kernel's parameters; None if it does not fit
    footprints: Callable[[Sequence[Any]], Sequence[tuple[int, int, int, int, int]]]


def _tidied(kernel: Kernel) -> Kernel:
    remove_dead_code(kernel)
    if os.environ.get("PARALLELGPU_VERIFY"):
        verify(kernel)
    return kernel


def simplify(kernel: Kernel) -> Kernel:
    """Shares repeated loads of what is never written, so no two storages may overlap if either is."""
    return _tidied(Rewriter().rewrite(kernel))


def specialise(kernel: Kernel, extents: Sequence[Param], values: Mapping[Param, Any], trusting: bool) -> Specialised:
    """`kernel` is simplified. Unless `trusting`, the result fits every call."""
    assumptions = Assumptions(values, trusting)
    kernel = _tidied(expand_derived(_tidied(flatten_branches(kernel))))
    entry = Formulas(list(values))
    for condition in assumptions.precondition():
        entry.require(*condition)
    whole = [(0, 2**63, 0, 2**63 * (storage in kernel.written()), 0) for storage in kernel.storages]
    return Specialised(kernel, entry.function(kernel.params), Formulas(list(values)).function(whole))
