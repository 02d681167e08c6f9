"""Where in memory the iterations of a kernel may meet, and the lanes of its groups."""

from collections.abc import Iterator
from typing import NamedTuple

from ..ir import Kernel, Load, Storage, Store
from ..lanes import stretches
from .addresses import Addresses


class Meetings(NamedTuple):
    shared: set[Storage]  # two iterations or lanes may store to one element
    among_groups: set[Storage]  # of those, the ones in which two groups may, whatever barriers lie between
    suspects: set[Storage]  # one iteration may store to an element that another loads or stores


def find_meetings(kernel: Kernel, addresses: Addresses) -> Meetings:
    stores = {storage: [x for x in all_ if isinstance(x, Store)] for storage, all_ in addresses.accesses.items()}
    written = [storage for storage in stores if stores[storage]]
    shared = {storage for storage in written if not addresses.never_meet(stores[storage])}
    if kernel.lanes:  # barriers order their accesses, so none is a certain race
        among_groups = {each for each in shared if not addresses.never_meet(stores[each], axes=kernel.indices)}
        return Meetings(shared.union(_shared_by_lanes(kernel, addresses)), among_groups, set())
    loads = {storage: [x for x in addresses.accesses[storage] if isinstance(x, Load)] for storage in written}
    suspects = {each for each in written if each in shared or not addresses.never_meet(stores[each], loads[each])}
    return Meetings(shared, set(), suspects)


def _shared_by_lanes(kernel: Kernel, addresses: Addresses) -> Iterator[Storage]:
    """The group storages where two lanes may store to one element with no barrier between."""
    for stretch in stretches(kernel):
        stores = [each for each in stretch if isinstance(each, Store) and each in addresses.ranges.operands]
        for storage in dict.fromkeys(each.storage for each in stores if each.storage.space == "group"):
            if not addresses.never_meet([each for each in stores if each.storage is storage], axes=kernel.lanes):
                yield storage
