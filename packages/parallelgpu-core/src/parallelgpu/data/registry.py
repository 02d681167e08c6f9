"""Which code captures each type. The built-in types are registered in the same way as a plugin's."""

from collections.abc import Callable
from typing import TypeAlias

from ..frontend.compiler import Compiler
from ..frontend.sources import Source
from ..frontend.values import Val

# Describes the object that a source gives, and requires of later calls all that the description relies on.
# It emits no IR, since its Val is reused wherever the source is read again.
Capturer: TypeAlias = Callable[[Compiler, Source], Val]


class Registry:
    def __init__(self) -> None:
        self._capturers: dict[type, Capturer] = {}
        self.version = 0  # compiled loops are valid for one version

    def register_capturer(self, cls: type, capturer: Capturer) -> None:
        """The registration for the nearest base class serves a subclass."""
        self._capturers[cls] = capturer
        self.version += 1

    def capture(self, c: Compiler, source: Source) -> Val:
        cls = type(c.sources[source])
        c.sources.require("type({}) is {}", source, cls)
        return next(self._capturers[base] for base in cls.__mro__ if base in self._capturers)(c, source)
