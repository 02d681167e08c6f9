"""Sorts with NumPy's vector code, which releases the GIL, on all the threads."""

from concurrent.futures import ThreadPoolExecutor
from typing import Any

from numpy.typing import NDArray

_LEAST_SHARE = 1 << 17  # elements that repay starting a thread


def sort_in_place(array: NDArray[Any], threads: int) -> None:
    """Along the last axis. A single row is first split round its median, where NumPy has vector code for that."""
    if threads == 1 or array.size < 2 * _LEAST_SHARE or (array.ndim == 1 and array.itemsize < 4):
        array.sort(kind="stable" if array.itemsize == 1 else None)  # which is then a counting sort
        return
    if len(array) == 1:
        sort_in_place(array[0], threads)
        return
    middle = max(len(array) * (threads // 2) // threads, 1)
    if array.ndim == 1:
        array.partition(middle)
    with ThreadPoolExecutor(1) as helper:
        lower = helper.submit(sort_in_place, array[:middle], threads // 2)
        sort_in_place(array[middle:], threads - threads // 2)
        lower.result()
