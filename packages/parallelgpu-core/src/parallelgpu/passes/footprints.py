"""Which bytes of each storage a call may touch, may write, and is sure to overwrite."""

import math
from collections import defaultdict
from collections.abc import Iterable
from itertools import combinations_with_replacement
from typing import Generic, NamedTuple, TypeAlias, TypeVar

from ..ir import Access, Block, Body, If, Jump, Kernel, Load, Loop, Repeat, Storage, Store, Value
from .addresses import Address, Addresses
from .induction import count_of
from .intervals import ONE, Interval
from .symbols import Bound, greatest, value_of

Bytes = TypeVar("Bytes")
_MAX_PARTS = 16  # of one pattern, such as the channels of a pixel


class Footprint(NamedTuple, Generic[Bytes]):
    """Each range is half open, and may reach beyond the storage."""

    start: Bytes
    end: Bytes
    written_start: Bytes
    written_end: Bytes
    overwritten: Bytes  # not 0 if a loop that succeeds sets every byte of the range, and reads none


class _Pattern(NamedTuple):
    storage: Storage
    size: int
    factors: frozenset[tuple[Value, Bound]]


_Stores: TypeAlias = dict[tuple[_Pattern, Bound], Address]  # with the address's constant


def find_footprints(kernel: Kernel, addresses: Addresses, copying: bool) -> dict[Storage, Footprint[Bound]]:
    """What is overwritten matters only if the device is `copying`."""

    def hull(accesses: Iterable[Access]) -> tuple[Bound, Bound]:
        spans = list(dict.fromkeys(map(addresses.span, accesses)))
        first, last = _joined(spans) if spans else (0, -1)
        return first, last + 1

    covered = _Coverage(kernel, addresses).bytes if copying else {}
    footprints = {}
    for storage, accesses in addresses.accesses.items():
        start, end = hull(accesses)
        filled = storage in covered and all(isinstance(each, Store) for each in accesses)
        overwritten = greatest(covered[storage] - (end - start) + 1, 0) if filled else 0
        written = hull(each for each in accesses if not isinstance(each, Load))
        footprints[storage] = Footprint(start, end, *written, overwritten)
    return footprints


def _joined(spans: list[Interval]) -> Interval:
    """By halves, so that the formula of many stays shallow."""
    half = len(spans) // 2
    return _joined(spans[:half]).join(_joined(spans[half:])) if half else spans[0]


class _Coverage:
    """Counts different bytes that are stored on every path."""

    def __init__(self, kernel: Kernel, addresses: Addresses) -> None:
        self._addresses, self._ranges = addresses, addresses.ranges
        self._lengths = {index: self._ranges.ranges[index].high + 1 for index in addresses.indices}
        self._exits: list[tuple[Block, _Stores]] = []
        parts = defaultdict[_Pattern, list[Address]](list)
        for (pattern, _), address in (self._body(kernel.body, {}) or {}).items():
            parts[pattern].append(address)
        self.bytes: dict[Storage, Bound] = {}
        for (storage, size, factors), group in parts.items():
            axes = [variable for variable, _ in factors]
            if len(group) <= _MAX_PARTS and self._lengths.keys() >= set(axes) and self._are_distinct(group, axes):
                count = math.prod([self._lengths[axis] for axis in axes], start=size * len(group))
                self.bytes[storage] = greatest(self.bytes.get(storage, 0), count)

    def _are_distinct(self, group: list[Address], axes: list[Value]) -> bool:
        group = sorted(group, key=lambda address: value_of(address.form.constant))
        return all(
            self._addresses.separates(a, b, axes)
            and (a is b or self._ranges.assumptions.holds(a.form.constant + a.size, b.form.constant))
            for a, b in combinations_with_replacement(group, 2)
        )

    def _body(self, body: Body, stored: _Stores) -> _Stores | None:
        """What has been stored at the body's end, or None if it leaves before that."""
        for statement in body:
            match statement:
                case _ if statement not in self._ranges.operands:
                    return None
                case Store() if statement.storage.space == "global":
                    address = self._addresses.of(statement)
                    factors = frozenset((variable, factor) for variable, factor, _ in address.form.terms)
                    stored = stored | {
                        (_Pattern(statement.storage, address.size, factors), address.form.constant): address
                    }
                case If():
                    self._body(statement.body, stored)
                case Jump():
                    self._exits.append((statement.target, stored))
                case Block():
                    self._body(statement.body, stored)
                    ways = [each for target, each in self._exits if target is statement] or [{}]
                    self._exits = [each for each in self._exits if each[0] is not statement]
                    stored = {key: address for key, address in ways[0].items() if all(key in way for way in ways)}
                case Loop():
                    self._loop(statement, stored)
        return stored if not body or not isinstance(body[-1], Jump | Loop) else None

    def _loop(self, loop: Loop, before: _Stores) -> None:
        mark, ranges = len(self._exits), self._ranges
        each_round, count = self._body(loop.body, before), count_of(loop)
        repeats = isinstance(loop.body[-1], Repeat) and each_round is not None and len(self._exits) == mark + 1
        if repeats and each_round and count and ranges.induction.steps.get(count.cursor) == ONE:
            start, stop = ranges.of(count.start), ranges.of(count.stop)
            if start.is_point and stop.is_point:
                self._lengths[count.cursor] = greatest(stop.low - start.low, 0)
                swept = {key: each for key, each in each_round.items() if count.cursor in dict(key[0].factors)}
                self._exits[mark] = self._exits[mark][0], before | swept
