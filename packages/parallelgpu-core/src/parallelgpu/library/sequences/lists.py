"""The operators and methods of lists, local or captured."""

from typing import Any

import numpy as np

from ...bytecode import intrinsics
from ...errors import unsupported
from ...frontend.compiler import Compiler
from ...frontend.numbers import Number, boolean
from ...frontend.rules import implements, intrinsic, lowers
from ...frontend.values import NOT_IMPLEMENTED, Sequence, Val
from ..primitives import Absent
from .indexes import index_of, item_at, position_in, sliced_positions
from .local_lists import LocalList, new_list, repeated_list


@lowers(intrinsics.make_list, unions=True)
def _make_list(c: Compiler, *items: Val) -> Val:
    return new_list(c, items)


@implements(list, (list, "copy"))
def _list(items: Any = (), /) -> Any:
    return [item for item in items]  # noqa: C416


def _slice_of(items: Any, key: slice) -> Any:
    return [items[position] for position in sliced_positions(len(items), key)]


@lowers((list, "__getitem__"))
def _get_item(c: Compiler, items: Sequence, key: Val) -> Val:
    if key.python_type is slice:
        return c.apply(_slice_of, items, key)
    return item_at(c, items, key, "list")


@lowers((list, "__setitem__"), unions=True)
def _set_item(c: Compiler, items: Sequence, key: Val, value: Val) -> Val | None:
    if key.python_type is slice:
        return c.apply(_set_slice, items, key, value)
    message = "list assignment index out of range: {} of {} items"
    items.set_item(c, position_in(c, key, items.length(c), message), value)
    return None


def _set_slice(items: Any, key: slice, values: Any) -> None:
    positions, new = sliced_positions(len(items), key), list(values)
    if len(new) == len(positions):
        for position, value in zip(positions, new, strict=False):
            items[position] = value
    elif positions.step != 1:
        raise ValueError(f"attempt to assign sequence of size {len(new)} to extended slice of size {len(positions)}")
    elif not _is_local(items):
        raise ValueError("a parallel loop cannot resize a captured list")
    else:
        new += items[max(positions.start, positions.stop) :]
        _truncate(items, positions.start)
        items += new


@intrinsic
def _is_local(c: Compiler, items: Val) -> Val:
    return boolean(isinstance(items, LocalList))


def _resizable(items: Val) -> LocalList:
    if not isinstance(items, LocalList):
        unsupported("resize a captured list", "Use gpu.collect(), or gpu.append_buffer().")
    return items


@lowers((list, "append"), unions=True)
def _append(c: Compiler, items: Val, value: Val) -> None:
    c.split(items, lambda option: _resizable(option).append(c, value))


@intrinsic
def _truncate(c: Compiler, items: Val, count: Number) -> None:
    _resizable(items).truncate(c, count.bits)


@implements((list, "extend"))
def _extend(items: Any, more: Any) -> None:
    if isinstance(more, list):  # it may be `items` itself
        for position in range(len(more)):
            items.append(more[position])
    else:
        for item in more:
            items.append(item)


@intrinsic
def _has_reflected_add(c: Compiler, value: Val) -> Val:
    return boolean(c.has_method(value, "__radd__"))


@implements((list, "__iadd__"))
def _extended(items: Any, more: Any) -> Any:
    if _has_reflected_add(more):  # Python asks it first, so `items += array` is a sum
        return NotImplemented
    _extend(items, more)
    return items


@implements((list, "__add__"))
def _concatenate(a: Any, b: Any) -> Any:
    return _extended(list(a), b) if isinstance(b, list) else NotImplemented


@lowers((list, "__mul__"), (list, "__rmul__"))
def _repeat(c: Compiler, items: Sequence, times: Val) -> Val:
    return repeated_list(c, items, index_of(c, times)) if isinstance(times, Number) else NOT_IMPLEMENTED


@implements((list, "__imul__"))
def _repeat_in_place(items: Any, times: Any) -> Any:
    if not isinstance(times, (int, np.integer)):
        return NotImplemented
    items[:] = items * times
    return items


@implements((list, "pop"))
def _pop(items: Any, index: Any = Absent, /) -> Any:
    last = len(items) - 1
    if last < 0:
        raise IndexError("pop from empty list")
    found = items[last if index is Absent else index]
    if index is not Absent:
        for position in range(len(items))[index:last]:
            items[position] = items[position + 1]
    _truncate(items, last)
    return found


@implements((list, "__delitem__"))
def _delete(items: Any, key: Any) -> None:
    if not isinstance(key, slice):
        items.pop(key)
        return
    gone = sliced_positions(len(items), key)
    kept = gone.start if gone.step > 0 else 0
    for position in range(kept, len(items)):
        if position not in gone:
            items[kept], kept = items[position], kept + 1
    _truncate(items, kept)


@implements((list, "insert"))
def _insert(items: Any, index: Any, value: Any, /) -> None:
    later = range(len(items))[index:]
    items.append(value)
    for position in reversed(later):
        items[position + 1] = items[position]
    items[later.start] = value


@implements((list, "reverse"))
def _reverse(items: Any) -> None:
    for position in range(len(items) // 2):
        items[position], items[~position] = items[~position], items[position]


implements((list, "remove"))(lambda items, wanted: _delete(items, items.index(wanted)))
implements((list, "clear"))(lambda items: _truncate(items, 0))
