"""`Gpu.sort`, `Gpu.argsort` and `Gpu.unique`.

A word holds some bits of a key above the element's position, so sorting words is stable, by any method.
"""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ..runtime.engine import Engine
from . import atomic
from .buffers import Data, as_data
from .folds import scanned
from .ordering import ordinal
from .reductions import Max, Min, reduce_unordered
from .selections import Selection
from .sweeps import Scratch, ceiling, copy_element, flat, is_small, nearby, result_like, scratch, scratch_like

_DIGIT_BITS, _RUN = 6, 257  # for one pass of the radix sort, and the words that one iteration moves
_DIGITS = 1 << _DIGIT_BITS
_MOST_TIES = 8


def sort(engine: Engine, source: Any) -> Any:
    data, own_sort = as_data(source), getattr(engine.device, "sort", None)
    if _suits_numpy(data) or own_sort:
        return result_like(engine, data, _sort_on_host(data, np.ndarray.sort if _suits_numpy(data) else own_sort))
    values, out = flat(engine, nearby(engine, data)), scratch_like(engine, data, data.shape, data.dtype)
    engine.run(data.size, partial(_take, values, _order(engine, values, data.shape[-1]), out.reshape(-1)))
    return result_like(engine, data, out)


def argsort(engine: Engine, source: Any) -> Any:
    data = as_data(source)
    if _suits_numpy(data):
        return result_like(engine, data, np.argsort(np.asarray(data), kind="stable"))
    order = _order(engine, flat(engine, nearby(engine, data)), data.shape[-1])
    if data.ndim > 1:
        engine.run(data.size, partial(_within_row, order, data.shape[-1]))
    return result_like(engine, data, order.reshape(data.shape))


def unique(engine: Engine, source: Any) -> Any:
    data = as_data(source)
    if _suits_numpy(data):
        return result_like(engine, data, np.unique(np.asarray(data)))
    values, selection = sort(engine, flat(engine, nearby(engine, data))), Selection(engine, data.size)
    engine.run(data.size, partial(_flag_firsts, values, selection.flags))
    firsts = scratch_like(engine, data, (selection.count(),), data.dtype)
    selection.copy([values], [firsts])
    return result_like(engine, data, firsts)


def _suits_numpy(data: Data) -> bool:
    is_real = data.dtype.kind in "biuf" and data.dtype.itemsize <= 8
    return is_small(data) or data.size <= 1 or not is_real


def _sort_on_host(data: Data, sort_in_place: Any) -> NDArray[Any]:
    original = np.asarray(data)
    if original.dtype.kind not in "biuf":
        return np.sort(original, kind="stable")
    result = np.array(original, order="C")
    sort_in_place(result)
    if result.dtype.kind == "f" and result.size:  # 0.0 and -0.0 are equal, and so must keep their order
        zero = result.dtype.type(0)
        if result.ndim > 1 or result.searchsorted(zero, "right") - result.searchsorted(zero) > 1:
            result[result == 0] = original[original == 0]
    return result


def _order(engine: Engine, values: Data, row: int) -> Any:
    """The positions that sort each row of a flattened array."""
    count = len(values)
    order = _reordered(engine, count, partial(_value_key, values), None)
    return order if row == count else _reordered(engine, count, partial(_row_key, row), order)


def _reordered(engine: Engine, count: int, key: Callable[[int], Any], order: Any) -> Any:
    """Sorts positions by their keys, in as few rounds as the keys' range needs. None stands for 0, 1, 2..."""
    lowest, highest = (reduce_unordered(engine, each, count, key) for each in (Min, Max))
    key_bits, position_bits = max(int(highest - lowest).bit_length(), 1), (count - 1).bit_length()
    room, mask = 64 - position_bits, np.uint64(2**position_bits - 1)

    def sorted_from(shift: int, order: Any) -> tuple[Any, Any]:
        words, following = scratch(engine, (count,), np.uint64), scratch(engine, (count,), np.int64)
        engine.run(count, partial(_make_word, key, order, lowest, np.uint64(shift), np.uint64(position_bits), words))
        return _sorted_words(
            engine, words, range(position_bits, position_bits + min(key_bits - shift, room))
        ), following

    if key_bits > room and order is None:  # the top bits alone usually put all but a few neighbours in order
        words, found = sorted_from(key_bits - room, None)
        unsettled = np.zeros(1, np.uint32).view(Scratch)
        engine.run(count, partial(_settle_ties, key, words, mask, found, unsettled))
        if not unsettled[0]:
            return found
    for shift in range(0, key_bits, room):
        earlier, (words, order) = order, sorted_from(shift, order)
        engine.run(count, partial(_follow_word, words, mask, earlier, order))
    return order


def _sorted_words(engine: Engine, words: Any, bits: range) -> Any:
    """The lower bits are in order already, and the higher ones are 0."""
    if own_sort := getattr(engine.device, "sort", None):
        own_sort(words)
        return words
    runs = ceiling(len(words), _RUN)
    spare, counts = scratch(engine, words.shape, np.uint64), scratch(engine, (_DIGITS, runs), np.int64)
    for shift in map(np.uint64, bits[::_DIGIT_BITS]):
        engine.run(runs, partial(_count_digits, words, shift, counts))
        ends = scanned(engine, counts.reshape(-1)).reshape(counts.shape)
        engine.run(runs, partial(_move_words, words, shift, ends, spare))
        words, spare = spare, words
    return words


def _value_key(values: Any, position: int) -> Any:
    """All NaNs come last, and adding 0 makes the two zeros alike."""
    value = values[position]
    if not isinstance(value, np.floating):
        return ordinal(value)
    return ordinal(type(value)(np.inf)) + 1 if value != value else ordinal(value + 0)


def _row_key(row: int, position: int) -> Any:
    return np.uint64(position // row)


def _make_word(key: Any, order: Any, lowest: Any, shift: Any, position_bits: Any, words: Any, at: int) -> None:
    words[at] = (key(at if order is None else int(order[at])) - lowest) >> shift << position_bits | np.uint64(at)


def _follow_word(words: Any, position_mask: Any, earlier: Any, order: Any, at: int) -> None:
    position = np.int64(words[at] & position_mask)
    if earlier is None:
        order[at] = position
    else:
        copy_element(order, at, earlier, position)


def _settle_ties(key: Any, words: Any, position_mask: Any, order: Any, unsettled: Any, at: int) -> None:
    """Neighbours whose words tie are ranked by their whole keys, unless there are too many of them."""

    def ties(other: int) -> Any:
        return (
            (other >= 0)
            & (other < len(words))
            & (words[max(min(other, len(words) - 1), 0)] ^ words[at] <= position_mask)
        )

    def key_at(other: int) -> Any:
        return key(int(np.int64(words[other] & position_mask)))

    place = start = stop = at
    if ties(at - 1) | ties(at + 1):
        while at - start < _MOST_TIES and ties(start - 1):
            start -= 1
        while stop - start <= _MOST_TIES and ties(stop):
            stop += 1
        if stop - start <= _MOST_TIES:
            mine, place = key_at(at), start
            for other in range(start, stop):
                place += bool(key_at(other) <= mine if other < at else key_at(other) < mine)
        elif start < at and key_at(at) < key_at(at - 1):
            atomic.or_(unsettled, 0, 1)
    order[place] = np.int64(words[at] & position_mask)


def _count_digits(words: Any, shift: Any, counts: Any, run: int) -> None:
    for digit in range(_DIGITS):
        counts[digit, run] = 0
    for at in range(run * _RUN, min((run + 1) * _RUN, len(words))):
        counts[words[at] >> shift & _DIGITS - 1, run] += 1


def _move_words(words: Any, shift: Any, ends: Any, out: Any, run: int) -> None:
    for at in range(min((run + 1) * _RUN, len(words)) - 1, run * _RUN - 1, -1):
        digit = words[at] >> shift & _DIGITS - 1
        ends[digit, run] = place = ends[digit, run] - 1
        out[place] = words[at]


def _take(values: Any, order: Any, out: Any, at: int) -> None:
    copy_element(out, at, values, order[at])


def _within_row(order: Any, row: int, at: int) -> None:
    order[at] %= row


def _flag_firsts(values: Any, flags: Any, at: int) -> None:
    """All NaNs count as one value."""
    before = values[max(at - 1, 0)]
    flags[at] = (at == 0) | ((values[at] != before) & (before == before))
