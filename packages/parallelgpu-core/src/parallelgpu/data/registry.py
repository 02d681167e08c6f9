"""Which code captures each type. The built-in types are registered in the same way as a plugin's."""

from collections.abc import Callable, Iterator, Sequence
from typing import Any, TypeAlias

from ..frontend.compiler import Compiler
from ..frontend.sources import Source
from ..frontend.values import Val
from .packing import Packing
from .scalars import Single
from .schema import Column, Group
from .storages import Lessons

# Describes the object that a source gives, and requires of later calls all that the description relies on.
# It emits no IR, since its Val is reused wherever the source is read again.
Capturer: TypeAlias = Callable[[Compiler, Source], Val]
# Finds the kinds of values of that type which lie in a list or a field: see Kind.sort.
Sorter: TypeAlias = Callable[[Packing, Column, Sequence[int], list[Any]], Iterator[Group]]


class Registry:
    def __init__(self) -> None:
        self._entries: dict[type, tuple[Capturer, Sorter]] = {}
        self.version = 0  # compiled loops are valid for one version

    def register_capturer(self, cls: type, capturer: Capturer, sorter: Sorter = Single.sort) -> None:
        """The registration for the nearest base class serves a subclass."""
        self._entries[cls] = capturer, sorter
        self.version += 1

    def capture(self, c: Compiler, source: Source) -> Val:
        cls = type(c.sources[source])
        c.sources.require("type({}) is {}", source, cls)
        c.service(Lessons)[Registry] = self
        return self._entry(cls)[0](c, source)

    def sorter(self, cls: type) -> Sorter:
        return self._entry(cls)[1]

    def _entry(self, cls: type) -> tuple[Capturer, Sorter]:
        return self._entries.get(cls) or next(self._entries[base] for base in cls.__mro__ if base in self._entries)
