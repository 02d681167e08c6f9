"""`heapq`. Items move exactly as in CPython, since a program may look at the list."""

import heapq
from typing import Any

from ...frontend.rules import implements


def _rise(heap: Any, top: int, position: int, item: Any) -> None:
    while position > top and item < heap[parent := (position - 1) >> 1]:
        heap[position], position = heap[parent], parent
    heap[position] = item


def _sink(heap: Any, top: int, item: Any) -> None:
    """Makes a hole at a leaf by moving the smaller children up, and lets the item rise from there."""
    position = top
    while (child := 2 * position + 1) < len(heap):
        if child + 1 < len(heap) and not heap[child] < heap[child + 1]:
            child += 1
        heap[position], position = heap[child], child
    _rise(heap, top, position, item)


@implements(heapq.heappush)
def _push(heap: Any, item: Any, /) -> None:
    heap.append(item)
    _rise(heap, 0, len(heap) - 1, item)


@implements(heapq.heapreplace)
def _replace(heap: Any, item: Any, /) -> Any:
    smallest = heap[0]
    _sink(heap, 0, item)
    return smallest


@implements(heapq.heappop)
def _pop(heap: Any, /) -> Any:
    last = heap.pop()
    return _replace(heap, last) if heap else last


@implements(heapq.heapify)
def _heapify(heap: Any, /) -> None:
    for top in reversed(range(len(heap) // 2)):
        _sink(heap, top, heap[top])


implements(heapq.heappushpop)(lambda heap, item: _replace(heap, item) if heap and heap[0] < item else item)
implements(heapq.nsmallest)(lambda n, iterable, key=None: sorted(iterable, key=key)[: max(n, 0)])
implements(heapq.nlargest)(lambda n, iterable, key=None: sorted(iterable, key=key, reverse=True)[: max(n, 0)])
