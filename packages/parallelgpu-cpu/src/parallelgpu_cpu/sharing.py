"""How a launch's threads update the elements that they share: in copies, by atomics, or by leaving all to one thread.

An atomic takes many times as long as a plain update, so a loop that does little else is quicker alone.
"""

from collections import defaultdict
from typing import NamedTuple

from parallelgpu.ir import Access, Atomic, Body, Storage, walk

_MERGING = 3  # cycles to map, fill and merge an element of a copy, under a lock
_THREADS_A_BUS = 4  # that can do so at full speed
UNCONTENDED = 20  # cycles of an atomic in a large array


def find_accumulations(body: Body) -> dict[Storage, list[Atomic]]:
    """The storages that a kernel does nothing with but accumulate, in one way."""
    used = {arg for statement in walk(body) for arg in statement.args}
    accesses = defaultdict(list)
    for statement in walk(body):
        if isinstance(statement, Access) and statement.storage.space == "global":
            accesses[statement.storage].append(statement)
    found = {}
    for storage, statements in accesses.items():
        updates = [each for each in statements if isinstance(each, Atomic) and each not in used]
        ways = {(each.name, each.type) for each in updates}
        if updates == statements and len(ways) == 1 and updates[0].name not in ("cas", "exchange"):
            found[storage] = updates
    return found


class Sharing(NamedTuple):
    """Only a kernel's `own_updates` may be plain, outside a copy."""

    elements_under_locks: float = 0.5  # of a copy, that one iteration pays for
    elements_by_atomics: float = 0.5  # likewise, where other launches may be at the same storage
    prefers_alone: bool = False  # to accumulating by atomics
    is_alone: bool = False  # always


def choose_sharing(work: float, accumulating: float, updating: float, threads: int, is_sure: bool) -> Sharing:
    """From the cycles of an iteration with plain updates, and those that atomics would add, of each kind.

    Unless the ratio of those `is_sure`, more work may hide in a loop, and so all threads take part.
    """
    by_atomics = (work + accumulating) / threads
    is_alone = threads == 1 or (is_sure and work < (work + updating) / threads)
    prefers_alone = is_alone or (is_sure and work < by_atomics)
    saved = (work if prefers_alone else by_atomics) - work / threads
    merging = _MERGING * (1 + threads / _THREADS_A_BUS)
    return Sharing(saved / merging, accumulating / (2 * UNCONTENDED), prefers_alone, is_alone)
