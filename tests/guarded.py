"""Arrays that touch a page which cannot be read or written, so that one byte too many ends the process."""

import ctypes
import mmap

import numpy as np

_protect = ctypes.CDLL(None).mprotect
_protect.argtypes = ctypes.c_void_p, ctypes.c_size_t, ctypes.c_int


def guarded(array, at_end):
    """A copy that ends where such a page starts, or else starts where one ends."""
    inner = -(-array.nbytes // mmap.PAGESIZE) * mmap.PAGESIZE
    room = np.frombuffer(mmap.mmap(-1, inner + 2 * mmap.PAGESIZE), np.uint8)
    for start in (0, mmap.PAGESIZE + inner):
        assert _protect(room.ctypes.data + start, mmap.PAGESIZE, 0) == 0
    start = mmap.PAGESIZE + (inner - array.nbytes) * at_end
    copy = room[start : start + array.nbytes].view(array.dtype).reshape(array.shape)
    copy[...] = array
    return copy
