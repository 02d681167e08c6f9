"""Cuts a space into launches, and a launch into groups of threads."""

from collections.abc import Iterable
from dataclasses import dataclass
from functools import lru_cache
from typing import NamedTuple

LARGEST_BOX = 1 << 30  # iterations, so that a thread's place in its box is an i32 even when the grid overhangs
_GROUPS_A_UNIT = 8  # enough to even out groups of unequal cost


@dataclass(frozen=True, eq=False)  # each launch hashes it
class Limits:
    memory: int  # bytes
    scratch: int  # the most bytes of private storages that one launch should take
    argument_bytes: int
    units: int  # that each run whole groups
    threads: int  # that keep the whole device busy
    smallest_group: int  # below which a group wastes some of a unit
    largest_group: int  # past which a group gains nothing
    row_groups: int  # the most groups along a grid's second axis
    widest_group: int = 1  # the most threads that can meet at a barrier
    group_bytes: int = 0  # that they can share
    window_alignment: int = 1  # of host memory, below which the driver would copy it; at most a page


class Box(NamedTuple):
    column: int
    row: int
    columns: int
    rows: int


class Grid(NamedTuple):
    """Each field is (along the columns, along the rows)."""

    threads: tuple[int, int]
    group: tuple[int, int]
    turns: tuple[int, int]  # iterations that one thread runs

    @property
    def groups(self) -> tuple[int, int]:
        return _ceiling(self.threads[0], self.group[0]), _ceiling(self.threads[1], self.group[1])


def next_box(position: int, most: int, columns: int, rows: int) -> Box:
    """Up to `most` iterations that start at a row-major position: whole rows, or a part of one."""
    row, column = divmod(position, columns)
    if column or most < columns:
        return Box(column, row, min(most, columns - column), 1)
    return Box(0, row, columns, min(most // columns, rows - row))


def _ceiling(a: int, b: int) -> int:
    return -(-a // b)


def _power_above(number: int) -> int:
    return 1 << (number - 1).bit_length()


def _power_below(number: int) -> int:
    return 1 << number.bit_length() >> 1


def fit_lanes(extents: Iterable[int], most: int) -> list[int]:
    """The shape of a group of at most `most` threads, which take equal shares of the lanes if they can."""
    shape: list[int] = []
    for extent in reversed(list(extents)):
        shape.insert(0, _ceiling(extent, _ceiling(extent, most)))
        most //= shape[0]
    return shape


def grid_of_groups(box: Box, limits: Limits, group: tuple[int, int]) -> tuple[Box, Grid]:
    """As `fit_grid`, for a kernel each of whose iterations is a group."""
    box = box._replace(rows=min(box.rows, limits.row_groups))
    return box, Grid((box.columns * group[0], box.rows * group[1]), group, (1, 1))


@lru_cache(maxsize=64)
def fit_grid(box: Box, limits: Limits, largest_group: int, takes_turns: bool) -> tuple[Box, Grid]:
    """A grid for a box, and the box, which loses rows if the device allows no grid so tall."""
    count, size = box.columns * box.rows, limits.smallest_group
    if not takes_turns:  # or else a small group is best, as a CPU passes over its patch once for each vector
        size = max(count // (limits.units * _GROUPS_A_UNIT), size)
    size = _power_below(min(size, limits.largest_group, largest_group))
    width = min(size, _power_above(box.columns))
    height = min(size // width, _power_above(box.rows))
    if not takes_turns:
        rows = min(box.rows, limits.row_groups * height)
        return Box(box.column, box.row, box.columns, rows), Grid((box.columns, rows), (width, height), (1, 1))
    across, down = _ceiling(box.columns, width), _ceiling(box.rows, height)
    groups = _ceiling(min(count, limits.threads), width * height)
    row_turns = _ceiling(down, min(groups, limits.row_groups))
    down = _ceiling(down, row_turns)
    column_turns = _ceiling(across, max(groups // down, 1))
    across = _ceiling(across, column_turns)
    return box, Grid((across * width, down * height), (width, height), (column_turns, row_turns))
