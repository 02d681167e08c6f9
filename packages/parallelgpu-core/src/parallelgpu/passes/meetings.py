"""Where the lanes of a group kernel may meet in memory."""

from ..ir import Kernel, Storage, Store
from ..lanes import stretches
from .addresses import Addresses


def shared_by_lanes(kernel: Kernel, addresses: Addresses) -> set[Storage]:
    """The group storages where two lanes may store to one element with no barrier between."""
    shared = set()
    for stretch in stretches(kernel):
        stores = [each for each in stretch if isinstance(each, Store) and each in addresses.ranges.operands]
        for storage in dict.fromkeys(each.storage for each in stores if each.storage.space == "group"):
            if not addresses.never_meet([each for each in stores if each.storage is storage], axes=kernel.lanes):
                shared.add(storage)
    return shared
