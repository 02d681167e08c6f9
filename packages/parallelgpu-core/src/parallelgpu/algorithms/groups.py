"""`Gpu.parallel_groups`, and the object that its body is given."""

import math
import operator
from collections.abc import Callable, Sequence
from typing import Any, NoReturn

import numpy as np
from numpy.typing import DTypeLike, NDArray

from ..runtime.engine import Engine, check_body
from ..runtime.loops import Sweep
from ..spaces import Space, axes_of
from .sweeps import Constant

MAX_LANES = 4096


class Group:
    """One lane's view of its group. Every lane of the group must make each call, and waits there for the others."""

    def __init__(self, group: Any, lane: Any, size: Any) -> None:
        self.group, self.lane, self.size = group, lane, size

    def barrier(self) -> None:
        """Afterwards each lane sees what the others of its group wrote before it."""
        self._gather(None)

    def shared(self, shape: int | tuple[int, ...], dtype: DTypeLike = float) -> NDArray[Any]:
        """A new array of zeros, which is the same array for all lanes of the group."""
        raise NotImplementedError

    def sum(self, value: Any) -> Any:
        """The sum of all lanes' values, for each of them. Of tuples, each item has its own sum."""
        if isinstance(value, tuple):
            return tuple(self.sum(item) for item in value)
        count, position = count_of(self.size), position_of(self.lane, self.size)
        values, width = self._gather(addend(value, count)), _first_adders(count)
        total = values[0]
        if position < width:
            total = values[position]
            for start in range(width, count - width + 1, width):
                total = plus(total, values[start + position])
            if position < count % width:
                total = plus(total, values[count - count % width + position])
        return _pairwise(self._gather(total), 0, width)

    def scan(self, value: Any) -> Any:
        """The sum of this lane's value and those of the lanes before it."""
        if isinstance(value, tuple):
            return tuple(self.scan(item) for item in value)
        count, position = count_of(self.size), position_of(self.lane, self.size)
        total = addend(value, count)
        for distance in (1, 4, 16, 64, 256, 1024):
            if distance < count:
                totals = self._gather(total)
                total = totals[position]
                for back in (distance, 2 * distance, 3 * distance):
                    if back <= position:
                        total = plus(totals[position - back], total)
        return total

    def shuffle(self, value: Any, lane: Any) -> Any:
        """The `value` of another lane. A negative lane counts from the end."""
        if isinstance(self.size, tuple):
            source = position_of(tuple(_checked_lane(*pair) for pair in zip(lane, self.size, strict=True)), self.size)
        else:
            source = _checked_lane(lane, self.size)
        return self._gather(value)[source]

    def _gather(self, value: Any) -> Sequence[Any]:
        """Every lane's value, to be read before the next call."""
        raise NotImplementedError


def count_of(size: Any) -> Any:
    return math.prod(size) if isinstance(size, tuple) else size


def position_of(lane: Any, size: Any) -> Any:
    if not isinstance(size, tuple):
        return lane
    return lane[0] if len(size) == 1 else lane[0] * size[1] + lane[1]


def _checked_lane(lane: Any, extent: int) -> int:
    index = operator.index(lane)
    if not -extent <= index < extent:
        raise IndexError(f"lane {index} is out of bounds for a group of size {extent}")
    return index + extent if index < 0 else index


def _first_adders(count: int) -> Any:
    """How many lanes add up a column of the values. All lanes then add up their sums."""
    return min(count, 16 if count <= 512 else 32)


def _pairwise(values: Any, start: int, stop: int) -> Any:
    middle = (start + stop) // 2
    return values[start] if middle == start else plus(_pairwise(values, start, middle), _pairwise(values, middle, stop))


def addend(value: Any, count: int) -> Any:
    """As the type in which `count` like it are added up."""
    return widened_to_add(value, count)


def widened_to_add(value: Any, count: int) -> Any:
    if isinstance(value, int):
        if not -(2**63 // count) <= value <= (2**63 - 1) // count:
            _too_large(value, count)
        return int(np.int64(value))
    if isinstance(value, np.unsignedinteger):
        return np.uint64(value)
    if isinstance(value, (np.integer, np.bool_)):
        return np.int64(value)
    if not isinstance(value, (float, complex, np.inexact)):
        raise TypeError("the lanes of a group can only add up numbers, or tuples of them")
    return np.float32(value) if isinstance(value, np.float16) else value


def _too_large(value: int, count: int) -> NoReturn:
    raise OverflowError(f"a sum of {count} ints as large as {value} may not fit in 64 bits")


def plus(a: Any, b: Any) -> Any:
    return a + b


def own_lane(size: Any) -> Any:
    raise TypeError("only a compiled loop has lanes")


def _run_group(form: Any, body: Callable[[Group], Any], *group: int) -> None:
    size, has_axes = form
    body(Group(group if has_axes else group[0], own_lane(size), size))


def group_shape(size: Any) -> tuple[int, ...]:
    try:
        shape = tuple(map(operator.index, size if isinstance(size, tuple) else (size,)))
    except TypeError:
        raise TypeError(f"the size of a group is a count, or a pair of counts, not {size!r:.80}") from None
    if not (0 < len(shape) <= 2 and min(shape) > 0 and math.prod(shape) <= MAX_LANES):
        raise ValueError(f"a group has from 1 to {MAX_LANES} lanes, along one axis or two, not {size}")
    return shape


def parallel_groups(engine: Engine, groups: Space, size: Any, body: Callable[[Group], Any]) -> None:
    axes, shape = axes_of(groups), group_shape(size)
    check_body(body)
    form = Constant((shape if isinstance(size, tuple) else shape[0], isinstance(groups, tuple)))
    bound = Sweep(_run_group, form, body)
    bound.space = (*axes, *shape)
    engine.run(axes, bound)
