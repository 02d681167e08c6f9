"""Cuts a space into launches, and a launch into groups of threads."""

from typing import NamedTuple

from .driver import Limits

LARGEST_BOX = 1 << 30  # iterations, so that a thread's place in its box is an i32 even when the grid overhangs
_GROUPS_A_UNIT = 8  # enough to even out groups of unequal cost


class Box(NamedTuple):
    column: int
    row: int
    columns: int
    rows: int


class Grid(NamedTuple):
    """Each field is (along the columns, along the rows)."""

    groups: tuple[int, int]
    group: tuple[int, int]
    turns: tuple[int, int]  # iterations that one thread runs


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


def fit_grid(box: Box, limits: Limits, largest_group: int, takes_turns: bool) -> tuple[Box, Grid]:
    """A grid for a box, and the box, which loses rows if the device allows no grid so tall."""
    threads = box.columns * box.rows
    if takes_turns:
        threads = min(threads, limits.threads)
    size = max(threads // (limits.units * _GROUPS_A_UNIT), limits.smallest_group)
    size = _power_below(min(size, limits.largest_group, largest_group))
    width = min(size, _power_above(box.columns))
    height = min(size // width, _power_above(box.rows))
    across, down = _ceiling(box.columns, width), _ceiling(box.rows, height)
    if not takes_turns:
        down = min(down, limits.row_groups)
        return box._replace(rows=min(box.rows, down * height)), Grid((across, down), (width, height), (1, 1))
    groups = _ceiling(threads, width * height)
    row_turns = _ceiling(down, min(groups, limits.row_groups))
    down = _ceiling(down, row_turns)
    column_turns = _ceiling(across, max(groups // down, 1))
    return box, Grid((_ceiling(across, column_turns), down), (width, height), (column_turns, row_turns))
