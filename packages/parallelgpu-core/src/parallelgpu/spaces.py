"""The spaces that a loop runs over: a count, a range, or a tuple of those."""

import math
import operator
from collections.abc import Sequence
from functools import lru_cache
from typing import Any, SupportsIndex, TypeAlias

from .errors import CapacityError

Axis: TypeAlias = SupportsIndex | range
Space: TypeAlias = Axis | tuple[Axis, ...]
Axes: TypeAlias = tuple[int | range, ...]
MAX_AXES = 32


def axes_of(space: Any) -> Axes:
    try:
        if not isinstance(space, tuple):
            return (space if type(space) is range else operator.index(space),)
        axes = tuple([axis if type(axis) is range else operator.index(axis) for axis in space])
    except TypeError:
        raise TypeError(f"a space is a count, a range, or a tuple of those, not {space!r:.80}") from None
    if not 0 < len(axes) <= MAX_AXES:
        raise ValueError(f"a space has from 1 to {MAX_AXES} axes, not {len(axes)}")
    return axes


@lru_cache(maxsize=256)
def extents_of(axes: Axes) -> tuple[int, ...]:
    extents = tuple([max(-((x.start - x.stop) // x.step) if isinstance(x, range) else x, 0) for x in axes])
    if math.prod(extents) >= 2**63:
        raise CapacityError(f"a loop has fewer than 2**63 iterations, not {math.prod(extents)}")
    return extents


def count_points(axes: Axes) -> int:
    return math.prod(extents_of(axes))


def point_at(axes: Axes, rank: int) -> Sequence[int]:
    """The indices of the iteration at a row-major position."""
    point = []
    for axis, extent in zip(axes[::-1], extents_of(axes)[::-1], strict=True):
        rank, position = divmod(rank, extent)
        point.append(axis[position] if isinstance(axis, range) else position)
    return point[::-1]


def describe_iteration(axes: Axes, rank: int) -> str:
    point = point_at(axes, rank)
    return str(point[0] if len(point) == 1 else tuple(point))
