"""Where in memory the iterations of a kernel may meet, and the lanes of its groups."""

from collections.abc import Collection, Iterator
from typing import NamedTuple

from ..ir import Access, Atomic, Kernel, Load, Storage, Store, Value
from ..lanes import stretches
from .addresses import Addresses


class Meetings(NamedTuple):
    shared: set[Storage]  # two iterations or lanes may write one element, and one of them by a store
    among_groups: set[Storage]  # of those, the ones in which two groups may, whatever barriers lie between
    suspects: set[Storage]  # one iteration may store to an element that another loads or stores


def find_meetings(kernel: Kernel, addresses: Addresses) -> Meetings:
    accesses = addresses.accesses
    shared = {storage for storage in accesses if _stores_meet(addresses, accesses[storage], Store, Atomic)}
    if kernel.lanes:  # barriers order their accesses, so none is a certain race
        among_groups = {x for x in shared if _stores_meet(addresses, accesses[x], Store, Atomic, axes=kernel.indices)}
        return Meetings(shared.union(_shared_by_lanes(kernel, addresses)), among_groups, set())
    suspects = {each for each in accesses if each in shared or _stores_meet(addresses, accesses[each], Load)}
    return Meetings(shared, set(), suspects)


def _shared_by_lanes(kernel: Kernel, addresses: Addresses) -> Iterator[Storage]:
    """The group storages where two lanes may write one element with no barrier between."""
    for stretch in stretches(kernel):
        reached = [each for each in stretch if each.storage.space == "group" and each in addresses.ranges.operands]
        for storage in dict.fromkeys(each.storage for each in reached):
            if _stores_meet(addresses, [x for x in reached if x.storage is storage], Store, Atomic, axes=kernel.lanes):
                yield storage


def _stores_meet(addresses: Addresses, accesses: list[Access], *kinds: type, axes: Collection[Value] = ()) -> bool:
    """Whether one of the stores may meet another iteration's access of one of those kinds."""
    stores = [each for each in accesses if isinstance(each, Store)]
    for kind in kinds if stores else ():
        others = [each for each in accesses if type(each) is kind]
        if others and not addresses.never_meet(stores, None if kind is Store else others, axes):
            return True
    return False
