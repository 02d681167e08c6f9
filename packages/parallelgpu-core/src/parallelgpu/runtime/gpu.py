"""The object that users hold."""

from collections.abc import Callable
from functools import cache, partial
from typing import Any, Self, SupportsIndex, TypeVar, overload

from .discovery import open_device
from .engine import Engine
from .options import GpuOptions
from .plugins import plugins
from .spaces import Space

Body = TypeVar("Body", bound=Callable[..., Any])


class Gpu:
    """One device, which may be the CPU. Make it from a `GpuOptions`, or from that model's fields."""

    def __init__(self, options: GpuOptions | None = None, /, **fields: Any) -> None:
        if not isinstance(options, GpuOptions | None):
            raise TypeError(f"Gpu takes a GpuOptions, or keywords such as backend='cpu', not {options!r:.80}")
        self.options = options if options and not fields else GpuOptions(**dict(options or ()) | fields)
        info, device = open_device(self.options, plugins())
        self.backend, self.device_name, self.is_gpu = info.backend, info.name, info.is_gpu
        self._engine = Engine(device, plugins().registry, self.options)

    def __repr__(self) -> str:
        return f"<Gpu {self.backend}: {self.device_name}>"

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def close(self) -> None:
        """Frees the device's memory and code. Any later use raises GpuError."""
        self._engine.close()

    @overload
    def parallel_for(self, space: Space, body: Callable[..., Any], /) -> None: ...
    @overload
    def parallel_for(self, start: SupportsIndex, stop: SupportsIndex, body: Callable[..., Any], /) -> None: ...
    @overload
    def parallel_for(self, space: Space, stop: SupportsIndex = ..., /) -> Callable[[Body], Body]: ...

    def parallel_for(self, *args: Any, body: Any = None) -> Any:
        """Calls `body` once for each point of a space, in any order, and has its results in place on return.

        The space is a count, a range, a tuple of those, or a start and a stop. Without `body` this is a
        decorator, which runs the loop at once and returns the function.
        """
        if body is None and args and callable(args[-1]):
            body, args = args[-1], args[:-1]
        if len(args) not in (1, 2):
            raise TypeError("parallel_for takes a space, or a start and a stop, and then a function")
        space = args[0] if len(args) == 1 else range(*args)
        return partial(self._decorate, space) if body is None else self._engine.run(space, body)

    def _decorate(self, space: Space, body: Body) -> Body:
        self._engine.run(space, body)
        return body


@cache
def _shared(options: GpuOptions) -> Gpu:
    return Gpu(options)


def parallel_for(*args: Any, body: Callable[..., Any] | None = None, **options: Any) -> Any:
    """`Gpu.parallel_for`, on a Gpu that all calls with the same options share."""
    return _shared(GpuOptions(**options)).parallel_for(*args, *([body] if body else []))
