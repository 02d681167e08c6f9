"""Finds which of a call's storages overlap, and where the merged storages then lie."""

from collections.abc import Collection, Sequence
from typing import NamedTuple, TypeAlias

from ..backend import Region
from ..data.arrays import Place

_ALIGNMENT = 8  # of a merged storage, so that each member starts at a whole element


class Member(NamedTuple):
    storage: int  # its position among the kernel's
    twin: int  # the first member that starts at the same byte


Overlaps: TypeAlias = tuple[tuple[Member, ...], ...]


def find_overlaps(places: Sequence[Place], written: Collection[int]) -> Overlaps:
    """The groups of storages that overlap. Those that are only read may stay apart."""
    spans = sorted([(id(p.memory), p.address, at, p.address + p.layout.size) for at, p in enumerate(places)])
    groups: list[list[int]] = []
    last_memory, reach, leader = None, 0, 0
    for memory, start, at, end in spans:
        if start == end:
            continue
        if memory == last_memory and start < reach:
            if not groups or groups[-1][0] != leader:
                groups.append([leader])
            groups[-1].append(at)
            reach = max(reach, end)
        else:
            last_memory, reach, leader = memory, end, at
    if not groups:
        return ()
    first_at = {(memory, start): at for memory, start, at, end in reversed(spans) if start < end}
    return tuple(
        tuple(Member(at, first_at[id(places[at].memory), places[at].address]) for at in sorted(group))
        for group in sorted(groups, key=min)
        if any(at in written for at in group)
    )


def merged_region(places: Sequence[Place], group: Sequence[Member]) -> Region:
    members = [places[member.storage] for member in group]
    start = min(place.address for place in members) // _ALIGNMENT * _ALIGNMENT
    return Region(members[0].memory, start, max(place.address + place.layout.size for place in members) - start)
