"""Dicts, sets and deques made in a loop body. They keep local lists, and find a key by looking at each in turn."""

import collections
import collections.abc
import operator
from typing import Any

from ..bytecode import intrinsics
from ..frontend.compiler import Compiler
from ..frontend.failures import constant_of
from ..frontend.rules import Rule, implements, intrinsic, lowers
from ..frontend.values import Container, Mapping, Static, Tuple, Val
from .operators import is_same_key, matches
from .primitives import Absent, fail_like, refuse


def _contain(c: Compiler, methods: Static, **fields: Val) -> Val:
    return Container(methods.object, Mapping.of(fields))


contain = Rule(_contain, "contain", unions=True)


class _Keyed:
    _keys: Any

    def _position(self, key: Any) -> int:
        if type(key).__hash__ is None:
            fail_like(hash, key)
        for position, each in enumerate(self._keys):
            if is_same_key(each, key):
                return position
        return -1

    def __contains__(self, key: Any) -> bool:
        return self._position(key) >= 0

    def __len__(self) -> int:
        return len(self._keys)


class Dict(_Keyed):
    stands_for: type = dict
    _values: Any

    @classmethod
    def rebuild(cls, _keys: Any, _values: Any) -> Any:
        return cls.stands_for(dict(zip(_keys, _values, strict=True)))

    def __getitem__(self, key: Any) -> Any:
        position = self._position(key)
        return self._values[position] if position >= 0 else self.__missing__(key)

    def __missing__(self, key: Any) -> Any:
        raise KeyError(key)

    def __setitem__(self, key: Any, value: Any) -> None:
        if (position := self._position(key)) >= 0:
            self._values[position] = value
        else:
            self._keys.append(key)
            self._values.append(value)

    def __delitem__(self, key: Any) -> None:
        self.pop(key)

    def _each(self, pick: Any) -> Any:
        count = len(self._keys)
        for position in range(count):
            yield pick(self._keys[position], self._values[position])
            if len(self._keys) != count:
                raise RuntimeError("dictionary changed size during iteration")

    def __iter__(self) -> Any:
        return self._each(lambda key, _: key)

    def __eq__(self, other: Any) -> Any:
        if not isinstance(other, dict):
            return NotImplemented
        return len(self) == len(other) and all(
            key in other and matches(other[key], value) for key, value in self.items()
        )

    def __or__(self, other: Any) -> Any:
        return self.copy().__ior__(other)

    def __ror__(self, other: Any) -> Any:
        return _dict(other).__ior__(self)

    def __ior__(self, other: Any) -> Any:
        for key, value in other.items() if isinstance(other, dict) else other:
            self[key] = value
        return self

    def update(self, other: Any = (), /, **named: Any) -> None:
        self.__ior__(other).__ior__(named)

    def get(self, key: Any, default: Any = None, /) -> Any:
        position = self._position(key)
        return self._values[position] if position >= 0 else default

    def setdefault(self, key: Any, default: Any = None, /) -> Any:
        if (position := self._position(key)) >= 0:
            return self._values[position]
        self[key] = default
        return self._values[-1]

    def pop(self, key: Any, default: Any = Absent, /) -> Any:
        if (position := self._position(key)) >= 0:
            del self._keys[position]
            return self._values.pop(position)
        if default is Absent:
            raise KeyError(key)
        return default

    def keys(self) -> Any:
        return contain(_View, _owner=self, _pick=lambda key, _: key)

    def values(self) -> Any:
        return contain(_View, _owner=self, _pick=lambda _, value: value)

    def items(self) -> Any:
        return contain(_View, _owner=self, _pick=lambda key, value: (key, value))

    def copy(self) -> Any:
        return contain(Dict, _keys=self._keys.copy(), _values=self._values.copy())

    def clear(self) -> None:
        self._keys.clear()
        self._values.clear()


class _View:
    stands_for = collections.abc.MappingView
    _owner: Any
    _pick: Any

    @staticmethod
    def rebuild(_owner: Any, _pick: Any) -> Any:
        return collections.abc.MappingView(_owner)

    def __iter__(self) -> Any:
        return self._owner._each(self._pick)

    def __len__(self) -> int:
        return len(self._owner)

    def __eq__(self, other: Any) -> Any:
        refuse("compare a view of a dict that it has made", "Compare sorted() of it.")


class DefaultDict(Dict):
    stands_for = collections.defaultdict
    default_factory: Any

    @classmethod
    def rebuild(cls, _keys: Any, _values: Any, default_factory: Any = None) -> Any:
        return collections.defaultdict(default_factory, zip(_keys, _values, strict=True))

    def __missing__(self, key: Any) -> Any:
        if self.default_factory is None:
            raise KeyError(key)
        return self.setdefault(key, self.default_factory())

    def copy(self) -> Any:
        return _default_dict(self.default_factory, self)


class Counter(Dict):
    stands_for = collections.Counter

    def __missing__(self, key: Any) -> int:
        return 0

    def __delitem__(self, key: Any) -> None:
        self.pop(key, None)

    def __eq__(self, other: Any) -> Any:
        if not isinstance(other, collections.Counter):
            return super().__eq__(other)
        return all(self[key] == other[key] for key in self) and all(self[key] == other[key] for key in other)

    def __ior__(self, other: Any) -> Any:
        refuse("take the union of Counters")

    def update(self, other: Any = (), /) -> None:  # type: ignore[override]
        for key in other:
            self[key] += other[key] if isinstance(other, dict) else 1

    def copy(self) -> Any:
        return _counter(self)

    def total(self) -> Any:
        return sum(self._values)

    def most_common(self, n: Any = None) -> Any:
        return sorted(self.items(), key=operator.itemgetter(1), reverse=True)[: None if n is None else max(n, 0)]


@lowers(intrinsics.make_dict, unions=True)
def _make_dict(c: Compiler, *keys_and_values: Val) -> Val:
    keys, values = keys_and_values[::2], keys_and_values[1::2]
    if all(key.is_constant for key in keys) and len(set(map(constant_of, keys))) == len(keys):
        return c.apply(_dict_of, Tuple(keys), Tuple(values))
    return c.apply(_dict, Tuple(tuple(map(Tuple, zip(keys, values, strict=True)))))


def _dict_of(keys: Any, values: Any) -> Any:
    return contain(Dict, _keys=intrinsics.make_list(*keys), _values=intrinsics.make_list(*values))


@implements(dict)
def _dict(items: Any = (), /, **named: Any) -> Any:
    return _dict_of((), ()).__ior__(items).__ior__(named)


@implements(collections.defaultdict)
def _default_dict(default_factory: Any = None, items: Any = (), /) -> Any:
    return contain(DefaultDict, _keys=[], _values=[], default_factory=default_factory).__ior__(items)


@implements(collections.Counter)
def _counter(items: Any = (), /) -> Any:
    made = contain(Counter, _keys=[], _values=[])
    made.update(items)
    return made


class Set(_Keyed):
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
        return self.copy().__ior__(other)

    def intersection(self, other: Any) -> Any:
        return {key for key in in_any_order(other) if key in self}

    def difference(self, other: Any) -> Any:
        unwanted = other if isinstance(other, (set, frozenset)) else set(other)
        return contain(Set, _keys=[key for key in self._keys if key not in unwanted])

    def issubset(self, other: Any) -> bool:
        return not self.difference(other)

    def isdisjoint(self, other: Any) -> bool:
        return not any(key in self for key in in_any_order(other))

    def __ior__(self, other: Any) -> Any:  # type: ignore[misc]
        self.update(other)
        return self

    def __isub__(self, other: Any) -> Any:  # type: ignore[misc]
        self._keys[:] = self.difference(other)._keys
        return self

    def __iand__(self, other: Any) -> Any:  # type: ignore[misc]
        self._keys[:] = self.intersection(other)._keys
        return self

    def __ixor__(self, other: Any) -> Any:
        self._keys[:] = (self ^ other)._keys
        return self

    def __rsub__(self, other: Any) -> Any:
        return set(other) - self

    def __xor__(self, other: Any) -> Any:
        return (self - other) | (set(other) - self)

    def __eq__(self, other: Any) -> Any:
        return len(self) == len(other) and self <= other if isinstance(other, (set, frozenset)) else NotImplemented

    def __ge__(self, other: Any) -> bool:
        return all(key in self for key in in_any_order(other))

    def __lt__(self, other: Any) -> bool:
        return len(self) < len(other) and self.issubset(other)

    def __gt__(self, other: Any) -> bool:
        return len(self) > len(other) and self >= other

    __or__: Any = union
    __and__: Any = intersection
    __sub__: Any = difference
    __ror__, __rand__, __rxor__, __le__, issuperset = union, intersection, __xor__, issubset, __ge__


@intrinsic
def in_any_order(c: Compiler, items: Val) -> Val:
    """For a loop whose outcome does not depend on the order."""
    return items.fields.values[0] if isinstance(items, Container) and items.methods is Set else items


@implements(set)
def _set(items: Any = (), /) -> Any:
    return contain(Set, _keys=[]).__ior__(items)


implements(intrinsics.make_set)(lambda *items: _set(items))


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

    def _place(self, index: int) -> int:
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
    made = contain(Deque, _items=[], _gone=[0], maxlen=maxlen)
    made.extend(iterable)
    return made
