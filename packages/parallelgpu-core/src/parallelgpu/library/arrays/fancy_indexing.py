"""Indexing an array with arrays of integers, or with a mask."""

import operator
from typing import Any, NamedTuple

import numpy as np

from ...data.arrays import Array
from ...errors import Location, unsupported
from ...frontend.compiler import Compiler
from ...frontend.values import Static, Tuple, Val
from ..primitives import fail_like, is_constant, refuse
from ..scalars.conversions import is_array_like
from .making import tabulate
from .operators import LatestUpdate


def chooses_several(key: Val) -> bool:
    return any(map(is_array_like, key.items)) if isinstance(key, Tuple) else is_array_like(key)


def _is_several(key: Any) -> bool:
    return isinstance(key, (np.ndarray, list, tuple, range))


def _integers(key: Any) -> Any:
    """One array for each axis that the key takes."""
    index = np.array(key)
    if index.dtype.kind == "b":
        return np.nonzero(index)
    if index.dtype.kind not in "iu" and index.size:
        fail_like(operator.getitem, np.empty(0), index)
    return (index if index.dtype.kind in "iu" else index.astype(np.int64),)


def _resolve(a: Any, key: Any) -> Any:
    """A view with the chosen axes first, the arrays that index those, and how many axes came before them."""
    keys = key if isinstance(key, tuple) else (key,)
    if not is_constant(len(keys)):
        refuse("index with a tuple whose length is not known when compiling", "Unpack it first: `row, column = index`.")
    before = next(k for k, each in enumerate(keys) if not isinstance(each, slice))
    after = before + sum(not isinstance(each, slice) for each in keys)
    if any(isinstance(each, slice) or each is None or each is ... for each in keys[before:after]):
        refuse("index with arrays that have a slice, None or ... beside or between them", "Index in two steps.")
    indexes: Any = ()
    for each in keys[before:after]:
        parts = _integers(each)
        taken = before + len(indexes)
        if np.asarray(each).dtype.kind == "b" and np.shape(each) != a.shape[taken : taken + len(parts)]:
            raise IndexError(f"a mask of shape {np.shape(each)} does not match an array of shape {a.shape}")
        indexes += parts
    view = a[keys[:before] + (slice(None),) * len(indexes) + keys[after:]]
    zero = 0 if len(indexes) == 1 else np.array(sum(index.astype(np.int64) * 0 for index in indexes))
    return (
        view,
        indexes if len(indexes) == 1 else tuple(np.array(index.astype(np.int64) + zero) for index in indexes),
        before,
    )


def _shape_chosen(view: Any, indexes: Any, before: int) -> Any:
    return view.shape[:before] + indexes[0].shape + view.shape[before + len(indexes) :]


def _gather(a: Any, key: Any) -> Any:
    view, indexes, before = _resolve(a, key)
    after = before + indexes[0].ndim
    return tabulate(
        _shape_chosen(view, indexes, before),
        lambda *at: view[at[:before] + tuple(index[at[before:after]] for index in indexes) + at[after:]],
    )


def _scatter(a: Any, key: Any, value: Any, ufunc: Any) -> None:
    """With a ufunc, `a[key] = ufunc(a[key], value)`: an element that is chosen twice changes once."""
    if isinstance(key, np.ndarray) and key.dtype.kind == "b" and np.ndim(value) == 0 and key.shape == a.shape:
        _put_where(a, key.copy(), value, ufunc)
        return
    view, indexes, before = _resolve(a, key)
    shape, flat = _shape_chosen(view, indexes, before), tuple(index.ravel() for index in indexes)
    is_number = not _is_several(value)
    values = value if is_number else np.full(shape, value, a.dtype if ufunc is None else None)
    rows = values if is_number else values.reshape(shape[:before] + flat[0].shape + shape[before + indexes[0].ndim :])
    whole = (slice(None),) * before

    def places(k: int) -> Any:
        return tuple(int(index[k]) for index in flat)

    def is_chosen_later(k: int) -> bool:
        sizes = view.shape[before:]
        return any(
            all((p - q) % max(size, 1) == 0 for p, q, size in zip(places(k), places(later), sizes, strict=False))
            for later in range(k + 1, len(flat[0]))
        )

    for k in range(len(flat[0])):
        if ufunc is None or not is_chosen_later(k):
            _put(view[(*whole, *places(k), ...)], rows if is_number else rows[(*whole, k, ...)], ufunc)


def _put(place: Any, value: Any, ufunc: Any) -> None:
    if ufunc is None:
        place[...] = value
    else:
        ufunc(place, value, out=place)


def _put_where(a: Any, mask: Any, value: Any, ufunc: Any) -> None:
    if a.ndim:
        for position in range(len(a)):
            _put_where(a[position, ...], mask[position, ...], value, ufunc)
    elif mask[()]:
        _put(a, value, ufunc)


class _Gathering(NamedTuple):
    location: Location | None
    array: Array
    key: Val
    result: Val


class _Gatherings(list[_Gathering]):
    def __init__(self, c: Compiler) -> None:
        super().__init__()


def gather(c: Compiler, array: Array, key: Val) -> Val:
    result = c.apply(_gather, array, key)
    c.service(_Gatherings).append(_Gathering(c.location, array, key, result))
    return result


def _outline(key: Val) -> list[Any]:
    return [*key.leaves(), *(each.anatomy()[0] for each in key.nested())]


def scatter(c: Compiler, array: Array, key: Val, value: Val) -> Val:
    """`a[key] += x` arrives as a gathered copy that was changed. It is done again in place, where it is indivisible."""
    update = c.service(LatestUpdate)
    copies = [each for each in c.service(_Gatherings) if each.location == c.location and each.array is array]
    if copies and array.storage.space == "global":
        is_same_key = _outline(key) == _outline(copies[-1].key)
        if value is not update.result or update.target is not copies[-1].result or not is_same_key:
            unsupported(
                "both read and assign chosen elements of a captured array in one statement",
                "Write it as `a[chosen] += x` or the like, or in a loop over the elements.",
            )
        return c.apply(_scatter, array, key, update.operand, Static(update.ufunc))
    return c.apply(_scatter, array, key, value, Static(None))
