"""What one attempt to compile a loop passes on to the next."""

from ..frontend.compiler import Compiler


class Recompile(Exception):
    """Something was learnt that earlier code should have known. It is in `Lessons`; compile again."""


class Lessons(dict[object, object]):
    """What survives a Recompile, such as the types that a list receives. Get it with `Compiler.service`."""

    def __init__(self, c: Compiler) -> None:
        super().__init__()
        self._fallbacks: list[object] = []

    def falls_back(self, key: object) -> bool:
        """False, until the body has proved impossible to compile in the way that goes with that."""
        self._fallbacks.append(key)
        return key in self

    def take_fallback(self, error: Exception) -> bool:
        """After a CompileError: whether there is another way to try."""
        key = next((key for key in reversed(self._fallbacks) if key not in self), None)
        if key is not None:
            self[key] = error
        return key is not None
