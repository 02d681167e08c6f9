"""Puts stand-ins in place of all that a body can reach, for the length of one loop, and undoes a loop that fails."""

import array
import copy
import operator
import sys
from collections.abc import Callable, Iterator
from contextlib import ExitStack, suppress
from enum import Enum
from functools import partial
from types import CodeType, FunctionType, MethodType, ModuleType, SimpleNamespace
from typing import Any

import numpy as np

from ...algorithms.appending import AppendBuffer
from ...frontend.compiler import is_fixed
from .ledger import Ledger
from .stand_ins import Source, WatchedArray, WatchedList

_MISSING = object()
_LONGEST_NAME = 80


def _is_users(thing: Any) -> bool:
    module = thing.__name__ if isinstance(thing, ModuleType) else getattr(thing, "__module__", None)
    return not is_fixed(thing) and str(module).partition(".")[0] not in sys.stdlib_module_names - {"__main__"}


def _names_in(code: CodeType) -> Iterator[str]:
    yield from code.co_names
    for inner in code.co_consts:
        if isinstance(inner, CodeType):
            yield from _names_in(inner)


class Watcher(ExitStack):
    """A context manager. `adopt` gives what stands for an object that the library knows, or else None."""

    def __init__(self, adopt: Callable[["Watcher", Any, str], Any]) -> None:
        super().__init__()
        self.ledger, self._adopt = Ledger(), adopt
        self.changes: dict[tuple[int, str | None], tuple[Any, Callable[[], Any]]] = {}  # each with its undoing
        self._stand_ins: dict[int, tuple[Any, Any]] = {}
        self._originals: dict[int, Any] = {}
        self._instances: dict[int, str] = {}  # their names
        self._modules: list[ModuleType] = []
        self._names: set[str] = set()  # that the functions so far look up
        self._variables: set[Any] = set()
        self._hooked: set[type] = set()

    def watch(self, thing: Any, name: str) -> Any:
        """What a body should see in place of an object."""
        if thing is None or isinstance(thing, int | float | complex | str | bytes | np.number | np.bool_ | Enum):
            return thing
        if id(thing) not in self._stand_ins and id(thing) not in self._originals:
            self._stand_ins[id(thing)] = thing, thing
            stand_in = self._stand_in(thing, name if len(name) < _LONGEST_NAME else "..." + name[-_LONGEST_NAME // 2 :])
            self._stand_ins[id(thing)], self._originals[id(stand_in)] = (thing, stand_in), thing
        return self._stand_ins.get(id(thing), (thing, thing))[1]

    def unwatch(self, thing: Any) -> Any:
        """Takes the stand-ins out of something that will outlive the loop."""
        if id(thing) in self._originals:
            return self._originals[id(thing)]
        if type(thing) is list:
            thing[:] = map(self.unwatch, thing)
        elif type(thing) is tuple:
            return tuple(map(self.unwatch, thing))
        return thing.original if isinstance(thing, WatchedArray) else thing

    def before_change(self, thing: Any, attribute: str | None = None) -> None:
        if (id(thing), attribute) in self.changes:
            return
        if attribute:
            undo = partial(_put, thing, attribute, self.unwatch(_get(thing, attribute)))
        elif isinstance(thing, np.ndarray | memoryview):
            undo = partial(np.copyto, np.asarray(thing), np.array(thing))
        else:
            undo = partial(operator.setitem, thing, slice(None), copy.copy(thing))
        self.changes[id(thing), attribute] = thing, undo

    def undo(self) -> None:
        for _, undo in reversed(self.changes.values()):
            undo()

    def _stand_in(self, thing: Any, name: str) -> Any:
        if (adopted := self._adopt(self, thing, name)) is not None:
            return adopted
        match thing:
            case np.ndarray():
                return Source(self, plain := thing.view(np.ndarray), name).show(plain)
            case list() | bytearray() | array.array() | memoryview():
                return WatchedList(self, thing, name)
            case tuple():
                items = [self.watch(item, f"{name}[{at}]") for at, item in enumerate(thing)]
                self.watch(type(thing), name)
                return thing if all(map(operator.is_, items, thing)) else tuple.__new__(type(thing), items)
            case dict():
                for key in list(thing):
                    self._variable(thing, key, f"{name}[{key!r}]")
            case partial():
                keywords = {key: self.watch(value, key) for key, value in thing.keywords.items()}
                return partial(self.watch(thing.func, name), *self.watch(thing.args, "args"), **keywords)
            case MethodType():
                return MethodType(self.watch(thing.__func__, name), self.watch(thing.__self__, "self"))
            case SimpleNamespace():
                return self._instance(_Namespace(thing), name)
            case FunctionType() | ModuleType() | type():
                if _is_users(thing):
                    self._look_into(thing)
            case staticmethod() | classmethod() | property():
                self.watch(tuple(getattr(thing, part, None) for part in ("__func__", "fget", "fset")), name)
            case _ if callable(thing) and hasattr(thing, "__wrapped__"):
                return self.watch(thing.__wrapped__, name)
            case _ if _is_users(type(thing)) or isinstance(thing, AppendBuffer):
                self._instance(thing, name)
        return thing

    def _look_into(self, thing: FunctionType | ModuleType | type) -> None:
        if isinstance(thing, type):
            self.watch(thing.__bases__, "")
            for name in [name for name in vars(thing) if not name.startswith("__") or callable(vars(thing)[name])]:
                self._variable(thing, name, f"{thing.__name__}.{name}")
            return
        if isinstance(thing, ModuleType):
            self._modules.append(thing)
        else:
            self._names.update(names := set(_names_in(thing.__code__)))
            for name in names & thing.__globals__.keys():
                self._variable(thing.__globals__, name, name)
            for name, cell in zip(thing.__code__.co_freevars, thing.__closure__ or (), strict=True):
                self._variable(cell, "cell_contents", name)
            for name in ("__defaults__", "__kwdefaults__"):
                self._variable(thing, name, f"{thing.__name__}.{name}")
        for module in self._modules:
            for name in self._names & vars(module).keys():
                self._variable(vars(module), name, f"{module.__name__}.{name}")

    def _variable(self, holder: Any, key: Any, name: str) -> None:
        """Gives it a stand-in for now. What the loop assigns to it lasts only if the loop succeeds."""
        if (id(holder), key) in self._variables or (old := _get(holder, key)) is _MISSING:
            return
        self._variables.add((id(holder), key))
        if (new := self.watch(old, name)) is not old:
            _put(holder, key, new)

        @self.push
        def restore(failure: object, *_: object) -> None:
            if (now := _get(holder, key)) is not old and (failure or now is new):
                _put(holder, key, old)

    def _instance(self, instance: Any, name: str) -> Any:
        """It stays itself, and its class reports for it."""
        self._instances[id(instance)], cls = name, type(instance)
        self.watch(cls, name)
        if cls in self._hooked:
            return instance
        self._hooked.add(cls)
        get: Any = cls.__getattribute__
        put: Any = cls.__setattr__

        def is_watched(owner: Any, attribute: str) -> bool:
            return type(owner) is cls and id(owner) in self._instances and not attribute.startswith("__")

        def element(key: tuple[int, str]) -> str:
            return f"{self._instances[key[0]]}.{key[1]}"

        def getter(owner: Any, attribute: str) -> Any:
            found = get(owner, attribute)
            if not is_watched(owner, attribute) or isinstance(found, MethodType):
                return found
            if isinstance(getattr(cls, attribute, None), property):
                return found
            self.ledger.read(attribute, [(id(owner), attribute)], element)
            return self.watch(found, element((id(owner), attribute)))

        def setter(owner: Any, attribute: str, value: Any) -> None:
            if not is_watched(owner, attribute) or isinstance(getattr(cls, attribute, None), property):
                put(owner, attribute, value)
                return
            self.before_change(owner, attribute)
            put(owner, attribute, value := self.unwatch(value))
            self.ledger.write(attribute, [(id(owner), attribute)], [value], element)

        with suppress(TypeError):  # a class that is written in C
            for method, hook in (("__getattribute__", getter), ("__setattr__", setter)):
                old = _get(cls, method)
                _put(cls, method, hook)
                self.callback(_put, cls, method, old)
        return instance


class _Namespace:
    """Shares its attributes with a SimpleNamespace, whose class cannot be changed."""

    def __init__(self, original: SimpleNamespace) -> None:
        self.__dict__ = vars(original)


def _get(holder: Any, key: Any) -> Any:
    """Without a class's hooks."""
    if isinstance(holder, dict | type):
        return (vars(holder) if isinstance(holder, type) else holder).get(key, _MISSING)
    try:
        return object.__getattribute__(holder, key)
    except (AttributeError, ValueError):  # the second from an empty cell
        return _MISSING


def _put(holder: Any, key: Any, value: Any) -> None:
    access: Any = dict if isinstance(holder, dict) else type if isinstance(holder, type) else object
    name = "item" if access is dict else "attr"
    if value is not _MISSING:
        getattr(access, f"__set{name}__")(holder, key, value)
    elif _get(holder, key) is not _MISSING:
        getattr(access, f"__del{name}__")(holder, key)
