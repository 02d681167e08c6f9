"""Numbers as unsigned integers that are in the same order."""

import struct
import sys
from typing import Any

import numpy as np


def ordinal(number: Any) -> Any:
    """A uint64 for a NumPy scalar. A NaN lies beyond the infinity of its sign, and -0.0 is below 0.0."""
    if not isinstance(number, (np.floating, np.signedinteger)):
        return np.uint64(number)
    if isinstance(number, np.float16):
        return ordinal(np.float32(number))
    bits: Any = number.view(_UNSIGNED[number.itemsize.bit_length() - 1])
    sign = type(bits)(1) << 8 * number.itemsize - 1
    return np.uint64(~bits if isinstance(number, np.floating) and bits >= sign else bits ^ sign)


def from_ordinal(word: int, dtype: np.dtype[Any]) -> Any:
    """On the host, as a Python number."""
    if dtype.char == "e":
        return from_ordinal(word, np.dtype(np.float32))
    sign = 1 << 8 * dtype.itemsize - 1
    if dtype.kind in "if":
        word ^= 2 * sign - 1 if dtype.kind == "f" and word < sign else sign
    return struct.unpack(dtype.char, word.to_bytes(dtype.itemsize, sys.byteorder))[0]


_UNSIGNED = np.uint8, np.uint16, np.uint32, np.uint64
