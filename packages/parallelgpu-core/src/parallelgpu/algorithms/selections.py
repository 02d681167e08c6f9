"""Copies the flagged elements of arrays, in order and without gaps."""

from collections.abc import Sequence
from functools import partial
from typing import Any

import numpy as np

from ..library.primitives import primitive
from ..runtime.engine import Engine
from .buffers import Data
from .folds import scanned
from .sweeps import ceiling, copy_element, scratch

_WORD = 64  # flags
_GATHER_BITS = np.uint64(0x0102040810204080)  # takes the low bit of each of 8 bytes to the top byte


class Selection:
    """A loop sets each of `flags`. Then `count` says how much room `copy` needs."""

    def __init__(self, engine: Engine, size: int) -> None:
        self.engine, self.size, self.words = engine, size, ceiling(size, _WORD)
        self.flags = scratch(engine, (self.words * _WORD,), bool)

    def count(self) -> int:
        engine, words = self.engine, self.words
        if not words:
            return 0
        self._masks, counts = scratch(engine, (words,), np.uint64), scratch(engine, (words,), np.int64)
        engine.run(words, partial(_pack_flags, self.flags.view(np.uint64), self.size, self._masks, counts))
        self._ends = scanned(engine, counts)
        return int(self._ends[-1])

    def copy(self, sources: Sequence[Data], targets: Sequence[Data]) -> None:
        pairs = tuple(zip(sources, targets, strict=True))
        self.engine.run(self.words, partial(_close_gaps, pairs, self._masks, self._ends))


def _popcount(mask: Any) -> Any:
    return np.int64(primitive("popcount", mask))


def _pack_flags(octets: Any, size: int, masks: Any, counts: Any, word: int) -> None:
    mask = np.uint64(0)
    for k in range(8):
        mask |= (octets[8 * word + k] & 0x0101010101010101) * _GATHER_BITS >> 56 << 8 * k
    mask &= ~np.uint64(0) >> np.uint64(max((word + 1) * _WORD - size, 0))
    masks[word], counts[word] = mask, _popcount(mask)


def _close_gaps(pairs: Any, masks: Any, ends: Any, word: int) -> None:
    mask = masks[word]
    to = ends[word] - _popcount(mask)
    while mask:
        lowest_bit = _popcount(~mask & mask - 1)
        for source, target in pairs:
            copy_element(target, to, source, lowest_bit + word * _WORD)
        mask, to = mask & mask - 1, to + 1
