"""Which code captures each type. The built-in types are registered in the same way as a plugin's."""

from collections.abc import Callable
from enum import Enum
from functools import partial
from typing import Any, NoReturn, TypeAlias

from ..errors import CompileError, unsupported
from ..frontend.compiler import Compiler
from ..frontend.failures import Misuse
from ..frontend.sources import Source
from ..frontend.values import Deferred, Val, is_static
from .adapters import Snapshot, capture_collection
from .lessons import Lessons, Recompile
from .registered_values import ValueMapping
from .scalars import Single
from .schema import Schema, Sorter
from .subclasses import OWN_WAYS, differs

# Describes the object that a source gives, and requires of later calls all that the description relies on.
# It emits no IR, since its Val is reused wherever the source is read again.
Capturer: TypeAlias = Callable[[Compiler, Source], Val]
_IMMUTABLE_TYPE = 1 << 8  # the flag of a class that is written in C


class Registry:
    """The registration for the nearest base class serves a subclass, and a later one replaces an earlier."""

    def __init__(self) -> None:
        self._entries: dict[type | str, tuple[Capturer, Sorter]] = {}
        self._mappings: dict[type | str, ValueMapping] = {}
        self.version = 0  # compiled loops are valid for one version

    def register_collection(self, cls: type, adapter: Callable[[Any], Snapshot]) -> None:
        """As `parallelgpu.register_collection`."""
        _check(cls, adapter=adapter)
        self.register_capturer(cls, partial(capture_collection, adapter))

    def register_value(
        self, cls: type, to_device: Callable[[Any], Any], from_device: Callable[[Any], Any] | None = None
    ) -> None:
        """As `parallelgpu.register_value`."""
        _check(cls, to_device=to_device, from_device=from_device or to_device)
        self._mappings[cls] = ValueMapping(cls, to_device, from_device)
        self.version += 1

    def register_capturer(self, cls: type | str, capturer: Capturer, sorter: Sorter = Single.sort) -> None:
        """A name such as "pandas.Series" stands for a class whose package need not be imported."""
        self._entries[cls] = capturer, sorter
        self._mappings.pop(cls, None)
        self.version += 1

    def capture(self, c: Compiler, source: Source) -> Val:
        cls = type(c.sources[source])
        c.sources.require("type({}) is {}", source, cls)
        return self._entry(cls, c.service(self._start))[0](c, source)

    def sorter(self, cls: type, maps: bool = False) -> Sorter:
        return self._entry(cls, maps)[1]

    def adapter(self, cls: type) -> Callable[[Any], Snapshot] | None:
        """Of a registered collection."""
        capturer = self._entry(cls, maps=False)[0]
        return capturer.args[0] if isinstance(capturer, partial) and capturer.func is capture_collection else None

    def _start(self, c: Compiler) -> bool:
        """Whether this compilation maps the registered values of classes that are written in Python."""
        lessons = c.service(Lessons)
        maps = bool(self._mappings) and lessons.falls_back(ValueMapping)
        if (Schema, maps) not in lessons:
            lessons[Schema, maps] = Schema(partial(self.sorter, maps=maps), c.python_float)
        lessons[Schema] = lessons[Schema, maps]
        if self._mappings:
            c.finishers.append(partial(self._review, c, maps))
        return maps

    def _review(self, c: Compiler, maps: bool) -> None:
        """Chooses the other way of seeing registered values, if this way makes an operation on one fail."""
        lessons, errors = c.service(Lessons), [site.error for site in c.sites if isinstance(site.error, Deferred)]
        if not maps:
            operands = [arg for error in errors if isinstance(error, Misuse) for arg in error.args]
            if any(not isinstance(x, Deferred) and self._mappings.keys() & x.python_type.__mro__ for x in operands):
                lessons[ValueMapping] = True
                raise Recompile
        lacks_attribute = any(is_static(error.function, AttributeError) for error in errors)
        if lacks_attribute and isinstance(reason := lessons.get(ValueMapping), CompileError):
            raise reason

    def _entry(self, cls: type, maps: bool) -> tuple[Capturer, Sorter]:
        for base in cls.__mro__:
            if (mapping := self._mappings.get(base)) and (maps or base.__flags__ & _IMMUTABLE_TYPE):
                return mapping.capture, mapping.sort
            name = f"{str(base.__module__).partition('.')[0]}.{base.__name__}"
            if entry := self._entries.get(base) or self._entries.get(name):
                if issubclass(cls, Enum) and base in (int, float, *OWN_WAYS):
                    return self._entries[Enum]
                return (_refuse_subclass, Single.sort) if differs(cls, base) else entry
        raise AssertionError("object is registered")


def _refuse_subclass(c: Compiler, source: Source) -> NoReturn:
    unsupported(
        f"use `{source.label}`, a {type(c.sources[source]).__name__}, which may not behave like its base class",
        "Convert it to the base class, or see parallelgpu.register_value() and register_collection().",
    )


def _check(cls: Any, **functions: Any) -> None:
    if not isinstance(cls, type):
        raise TypeError(f"only a class can be registered, not {cls!r:.80}")
    for name, function in functions.items():
        if not callable(function):
            raise TypeError(f"{name} must be a function, not {function!r:.80}")
