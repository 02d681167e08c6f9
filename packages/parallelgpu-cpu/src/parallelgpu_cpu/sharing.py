"""How a launch's threads update the elements that they share: in copies, by atomics, or by leaving all to one thread.

An atomic takes many times as long as a plain update, so a loop that does little else is quicker alone.
"""

from collections.abc import Iterator, Mapping
from typing import NamedTuple

from parallelgpu.ir import Atomic, Block, Body, If, Loop, Op, Statement, escapes, walk

from .counting import loops_in
from .plan import Plan, is_rare

LOCKED, _UNCONTENDED = 100, 20  # cycles of an atomic where all threads meet, and in a large array
_MERGING = 3  # cycles to map, fill and merge an element of a copy, under a lock
_THREADS_A_BUS = 4  # that can do so at full speed
_GUARDED = 1 / 8  # the share of iterations that make an update under a condition, at a cautious guess


class Sharing(NamedTuple):
    """Only a kernel's `own_updates` may be plain, outside a copy."""

    elements_under_locks: float = 0.5  # of a copy, that one iteration pays for
    elements_by_atomics: float = 0.5  # likewise, where other launches may be at the same storage
    prefers_alone: bool = False  # to accumulating by atomics
    is_alone: bool = False  # always


def choose_sharing(plan: Plan, work: float, counts: Mapping[Atomic, float], threads: int) -> Sharing:
    """From the cycles of an iteration with plain updates, and how often it may reach each."""
    if not counts:
        return Sharing()
    scattered = {x: count for x, count in counts.items() if x.storage in plan.accumulations and not plan.is_total(x)}
    likely = _likely(plan, {x: count for x, count in counts.items() if x in scattered or is_contended(plan, x)})
    accumulating = _UNCONTENDED * sum(count for x, count in likely.items() if x in scattered)
    updating = LOCKED * sum(count for x, count in likely.items() if x not in scattered)
    is_alone = threads == 1 or work < (work + updating) / threads
    prefers_alone = is_alone or work < (work + accumulating) / threads
    without_copies = work if prefers_alone else (work + _UNCONTENDED * sum(scattered.values())) / threads
    merging = _MERGING * (1 + threads / _THREADS_A_BUS)
    return Sharing((without_copies - work / threads) / merging, sum(scattered.values()) / 2, prefers_alone, is_alone)


def is_contended(plan: Plan, atomic: Atomic) -> bool:
    """Whether only running alone spares it. A compare-and-swap of a value that is picked is mostly skipped."""
    new = atomic.args[-1]
    new = new.args[0] if isinstance(new, Op) and new.name in ("cast", "bitcast") else new
    is_picked = not isinstance(new, Op) or new.name in ("select", "min", "max", "and", "or")
    is_own = atomic.storage in plan.kernel.own_updates and atomic.storage not in plan.accumulations
    return is_own and not (atomic.name == "cas" and is_picked)


def _likely(plan: Plan, counts: Mapping[Atomic, float]) -> dict[Atomic, float]:
    """How often each is made. A loop that does not make one in every pass may be long enough to outweigh them all."""
    usual = set(_usual(plan.kernel.body))
    in_each_pass = usual.intersection(counts).difference(plan.subtotals)
    if any(in_each_pass.isdisjoint(walk(each.body)) for each in loops_in(plan.kernel.body)):
        return {}
    return {each: count * (1 if each in usual else _GUARDED) for each, count in counts.items()}


def _usual(body: Body, is_a_pass: bool = False) -> Iterator[Statement]:
    """What no condition skips. One directly in a loop's body can only end the loop."""
    for each in body:
        yield each
        if isinstance(each, Block | Loop):
            yield from _usual(each.body, isinstance(each, Loop))
        if not (is_a_pass or is_rare(each)) and (isinstance(each, If) or escapes([each])):
            return
