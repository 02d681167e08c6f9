"""Dicts, defaultdicts and Counters made in a loop body."""

import collections
import collections.abc
import operator
from typing import Any

from ...bytecode import intrinsics
from ...frontend.compiler import Compiler
from ...frontend.failures import constant_of
from ...frontend.rules import implements, lowers
from ...frontend.values import Tuple, Val
from ..equality import matches
from ..primitives import Absent, contain, refuse
from .keys import Keyed


def _pairs(source: Any) -> Any:
    if isinstance(source, dict):
        return source.items()
    return ((key, source[key]) for key in source.keys()) if hasattr(source, "keys") else source  # noqa: SIM118


class Dict(Keyed):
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
        return self.copy().__ior__(other) if isinstance(other, dict) else NotImplemented

    def __ror__(self, other: Any) -> Any:
        return _dict(other).__ior__(self) if isinstance(other, dict) else NotImplemented

    def __ior__(self, other: Any) -> Any:
        for key, value in _pairs(other):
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
        return contain(_Keys, _owner=self)

    def values(self) -> Any:
        return contain(_Values, _owner=self)

    def items(self) -> Any:
        return contain(_Items, _owner=self)

    def copy(self) -> Any:
        return contain(Dict, _keys=self._keys.copy(), _values=self._values.copy())

    def clear(self) -> None:
        self._keys.clear()
        self._values.clear()


class _View:
    stands_for: type
    _owner: Any

    @classmethod
    def rebuild(cls, _owner: Any) -> Any:
        return getattr(_owner, cls.stands_for.__name__.removeprefix("dict_"))()

    def __len__(self) -> int:
        return len(self._owner)

    def __eq__(self, other: Any) -> Any:
        refuse("compare a view of a dict that it has made", "Compare sorted() of it.")

    __lt__ = __le__ = __gt__ = __ge__ = __eq__


class _Keys(_View):
    stands_for: type = type({}.keys())

    def __iter__(self) -> Any:
        return iter(self._owner)

    def __contains__(self, key: Any) -> bool:
        return key in self._owner


class _Values(_View):
    stands_for: type = type({}.values())

    def __iter__(self) -> Any:
        return self._owner._each(lambda _, value: value)


class _Items(_View):
    stands_for: type = type({}.items())

    def __iter__(self) -> Any:
        return self._owner._each(lambda key, value: (key, value))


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
        refuse("join or order Counters")

    __lt__ = __le__ = __gt__ = __ge__ = __ior__

    def update(self, other: Any = (), /) -> None:  # type: ignore[override]
        for key in other:
            self[key] += other[key] if isinstance(other, collections.abc.Mapping) else 1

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
