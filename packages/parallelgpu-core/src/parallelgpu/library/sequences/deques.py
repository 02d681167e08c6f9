"""Deques made in a loop body."""

import collections
import collections.abc
import operator
from typing import Any

from ...frontend.rules import implements
from ..primitives import contain, fail_like, refuse


class Deque:
    """`_gone[0]` items at the front have left. They are dropped once they make up half of the list."""

    stands_for = collections.deque
    _items: Any
    _gone: Any
    maxlen: Any

    @staticmethod
    def rebuild(_items: Any, _gone: Any, maxlen: Any) -> Any:
        return collections.deque(_items[_gone[0] :], maxlen)

    def __len__(self) -> int:
        return len(self._items) - int(self._gone[0])

    def __iter__(self) -> Any:
        count = len(self)
        for position in range(count):
            yield self[position]
            if len(self) != count:
                raise RuntimeError("deque mutated during iteration")

    def __eq__(self, other: Any) -> Any:
        return list(self) == list(other) if isinstance(other, collections.deque) else NotImplemented

    def __lt__(self, other: Any) -> Any:
        refuse("order deques", "Compare list() of each.")

    __le__ = __gt__ = __ge__ = __lt__

    def _place(self, key: Any) -> int:
        index = operator.index(key)
        if not -len(self) <= index < len(self):
            raise IndexError("deque index out of range")
        return index if index < 0 else index + int(self._gone[0])

    def __getitem__(self, index: int) -> Any:
        return self._items[self._place(index)]

    def __setitem__(self, index: int, value: Any) -> None:
        self._items[self._place(index)] = value

    def append(self, item: Any) -> None:
        self._items.append(item)
        if self.maxlen is not None and len(self) > self.maxlen:
            self.popleft()

    def appendleft(self, item: Any) -> None:
        self._items.insert(self._gone[0], item)
        if self.maxlen is not None and len(self) > self.maxlen:
            self.pop()

    def extend(self, items: Any) -> None:
        for item in items:
            self.append(item)

    def pop(self) -> Any:
        if not self:
            raise IndexError("pop from an empty deque")
        return self._items.pop()

    def popleft(self) -> Any:
        if not self:
            raise IndexError("pop from an empty deque")
        first = self._items[self._gone[0]]
        self._gone[0] += 1
        if 2 * self._gone[0] > len(self._items):
            del self._items[: self._gone[0]]
            self._gone[0] = 0
        return first

    def clear(self) -> None:
        del self._items[self._gone[0] :]


@implements(collections.deque)
def _deque(iterable: Any = (), maxlen: Any = None) -> Any:
    if maxlen is not None and maxlen < 0:
        fail_like(collections.deque, (), maxlen)
    made = contain(Deque, _items=[], _gone=[0], maxlen=maxlen)
    made.extend(iterable)
    return made
