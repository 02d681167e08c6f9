"""Sets made in a loop body."""

import collections.abc
from typing import Any

from ...bytecode import intrinsics
from ...frontend.compiler import Compiler
from ...frontend.rules import implements, intrinsic
from ...frontend.values import Container, Val
from ..primitives import contain, refuse
from .keys import Keyed


class Set(Keyed):
    stands_for = set

    @staticmethod
    def rebuild(_keys: Any) -> Any:
        return set(_keys)

    def __iter__(self) -> Any:
        refuse("loop over a set that it has made, since the order would not be Python's", "Loop over sorted() of it.")

    def add(self, key: Any) -> None:
        if key not in self:
            self._keys.append(key)

    def update(self, items: Any) -> None:
        for key in in_any_order(items):
            self.add(key)

    def discard(self, key: Any) -> None:
        if (position := self._position(key)) >= 0:
            self._keys[position] = self._keys[-1]
            self._keys.pop()

    def remove(self, key: Any) -> None:
        if key not in self:
            raise KeyError(key)
        self.discard(key)

    def clear(self) -> None:
        self._keys.clear()

    def copy(self) -> Any:
        return contain(Set, _keys=self._keys.copy())

    def union(self, other: Any) -> Any:
        return _joined(self.copy(), other)

    def intersection(self, other: Any) -> Any:
        return {key for key in in_any_order(other) if key in self}

    def difference(self, other: Any) -> Any:
        unwanted = other if isinstance(other, (set, frozenset)) else set(other)
        return contain(Set, _keys=[key for key in self._keys if key not in unwanted])

    def issubset(self, other: Any) -> bool:
        return not self.difference(other)

    def isdisjoint(self, other: Any) -> bool:
        return not any(key in self for key in in_any_order(other))

    def issuperset(self, other: Any) -> bool:
        return all(key in self for key in in_any_order(other))

    def _become(self, other: Any) -> Any:
        self._keys[:] = other._keys
        return self

    def __or__(self, other: Any) -> Any:
        return self.union(_operand(other))

    def __and__(self, other: Any) -> Any:
        return self.intersection(_operand(other))

    def __sub__(self, other: Any) -> Any:
        return self.difference(_operand(other))

    def __xor__(self, other: Any) -> Any:
        return (self - other) | (set(other) - self)

    def __rsub__(self, other: Any) -> Any:
        return set(_operand(other)) - self

    __ror__, __rand__, __rxor__ = __or__, __and__, __xor__

    def __ior__(self, other: Any) -> Any:
        return _joined(self, _operand(other))

    def __iand__(self, other: Any) -> Any:
        return self._become(self & other)

    def __isub__(self, other: Any) -> Any:
        return self._become(self - other)

    def __ixor__(self, other: Any) -> Any:
        return self._become(self ^ other)

    def __eq__(self, other: Any) -> Any:
        return len(self) == len(other) and self <= other if isinstance(other, (set, frozenset)) else NotImplemented

    def __le__(self, other: Any) -> bool:
        return self.issubset(_operand(other))

    def __ge__(self, other: Any) -> bool:
        return self.issuperset(_operand(other))

    def __lt__(self, other: Any) -> bool:
        return len(self) < len(_operand(other)) and self <= other

    def __gt__(self, other: Any) -> bool:
        return len(self) > len(_operand(other)) and self >= other


def _operand(other: Any) -> Any:
    if not isinstance(other, collections.abc.Set):
        raise TypeError(f"an operator of a set takes another set, not a {type(other).__name__}")
    return other


def _joined(made: Set, items: Any) -> Set:
    made.update(items)
    return made


@intrinsic
def in_any_order(c: Compiler, items: Val) -> Val:
    """For a loop whose outcome does not depend on the order."""
    return items.fields.values[0] if isinstance(items, Container) and items.methods is Set else items


@implements(set)
def _set(items: Any = (), /) -> Any:
    return _joined(contain(Set, _keys=[]), items)


implements(intrinsics.make_set)(lambda *items: _set(items))
