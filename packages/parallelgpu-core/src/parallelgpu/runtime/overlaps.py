"""Finds which of a call's storages overlap, and where the merged storages then lie."""

from collections.abc import Collection, Sequence
from typing import NamedTuple, TypeAlias

from ..backend import Region

_ALIGNMENT = 8  # of a merged storage, so that each member starts at a whole element


class Member(NamedTuple):
    storage: int  # its position among the kernel's
    twin: int  # the first member that starts at the same byte


Overlaps: TypeAlias = tuple[tuple[Member, ...], ...]


def address_of(region: Region) -> int:
    """Or its offset, in a memory that has no address."""
    return region.start + (getattr(region.memory, "address", None) or 0)


def _space_of(region: Region, shares_host_memory: bool) -> int:
    """Memory that has an address may have been lent to another library, and come back as that one's array."""
    if getattr(region.memory, "address", None) is None:
        return id(region.memory)
    return id(None) if shares_host_memory else 0


def find_overlaps(regions: Sequence[Region], written: Collection[int], shares_host_memory: bool) -> Overlaps:
    """The groups of storages that overlap. Those that are only read may stay apart."""
    starts = [(_space_of(x, shares_host_memory), address_of(x)) if x.memory else (id(None), x.start) for x in regions]
    groups: list[list[int]] = []
    last_space, reach, leader = None, 0, 0
    for at in sorted(range(len(regions)), key=starts.__getitem__):
        (space, start), size = starts[at], regions[at].size
        if not size:
            continue
        if space == last_space and start < reach:
            if not groups or groups[-1][0] != leader:
                groups.append([leader])
            groups[-1].append(at)
            reach = max(reach, start + size)
        else:
            last_space, reach, leader = space, start + size, at
    if not groups:
        return ()
    first_at = {starts[at]: at for group in groups for at in reversed(group)}
    return tuple(
        tuple(Member(at, first_at[starts[at]]) for at in sorted(group))
        for group in sorted(groups, key=min)
        if any(at in written for at in group)
    )


def merged_region(regions: Sequence[Region], group: Sequence[Member]) -> Region:
    first, *_ = members = [regions[member.storage] for member in group]
    start = min(map(address_of, members)) // _ALIGNMENT * _ALIGNMENT
    end = max(address_of(member) + member.size for member in members)
    return Region(first.memory, first.start + start - address_of(first), end - start)
