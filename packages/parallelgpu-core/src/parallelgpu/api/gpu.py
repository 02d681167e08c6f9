"""The object that users hold."""

import operator
from collections.abc import Callable
from contextlib import AbstractContextManager
from functools import cache, cached_property, lru_cache, partial
from typing import TYPE_CHECKING, Any, Self, SupportsIndex, TypeVar, overload

from numpy.typing import ArrayLike, DTypeLike, NDArray

from ..algorithms import buffers, folds, reductions, sorting
from ..algorithms.appending import AppendBuffer
from ..algorithms.buffers import Buffer, Data
from ..algorithms.collecting import collect
from ..algorithms.each import for_each
from ..algorithms.graphs import Graph
from ..algorithms.groups import Group, parallel_groups
from ..algorithms.histograms import histogram
from ..algorithms.mapping import map_arrays
from ..algorithms.resident import resident
from ..backend import Device, DeviceInfo
from ..runtime.engine import Engine
from ..runtime.settings import Settings
from ..spaces import Space
from .discovery import backend_choices, default_backend, open_device
from .plugins import plugins

if TYPE_CHECKING:  # these modules are slow to import, and many programs need none of them
    from .explaining import Explanation
    from .options import GpuOptions
    from .profiling import Profile

Body = TypeVar("Body", bound=Callable[..., Any])


class Gpu:
    """One device, which may be the CPU. Make it from a `GpuOptions`, or from that model's fields."""

    def __init__(self, options: Settings | None = None, /, **fields: Any) -> None:
        settings = settings_of(options, fields)
        self._start(settings, *open_device(settings, plugins()))

    def _start(self, settings: Settings, info: DeviceInfo, device: Device) -> None:
        self.backend, self.device_name, self.is_gpu = info.backend, info.name, info.is_gpu
        self._engine = Engine(device, plugins().registry, plugins().manager, settings, info.is_gpu)
        self._run: Callable[[Any, Any], None] = self._engine.run
        if settings.debug:
            from .debugging import debug

            debug(self)

    @cached_property
    def options(self) -> "GpuOptions":
        return _validated(vars(self._engine.options))

    def __repr__(self) -> str:
        return f"<Gpu {self.backend}: {self.device_name}>"

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def __reduce__(self) -> tuple[type[Self], tuple[Settings]]:
        """Pickles as its options, so another process opens a device of its own."""
        return type(self), (self._engine.options,)

    def close(self) -> None:
        """Frees the device's memory and code. Any later use raises GpuError."""
        self._engine.close()

    def _opened(self) -> Engine:
        """For a call that may finish without the device, and so would not notice that it is closed."""
        _ = self._engine.device
        return self._engine

    @overload
    def parallel_for(self, space: Space, body: Callable[..., Any], /) -> None: ...
    @overload
    def parallel_for(self, start: SupportsIndex, stop: SupportsIndex, body: Callable[..., Any], /) -> None: ...
    @overload
    def parallel_for(self, space: Space, stop: SupportsIndex = ..., /) -> Callable[[Body], Body]: ...

    def parallel_for(self, space: Any, second: Any = ..., /, body: Any = ...) -> Any:
        """Calls `body` once for each point of a space, in any order, and has its results in place on return.

        The space is a count, a range, a tuple of those, or a start and a stop. Without `body` this is a
        decorator, which runs the loop at once and returns the function.
        """
        if body is ... and callable(second):
            return self._run(space, second)
        if second is not ...:
            space = range(space, second)
        return partial(self._decorate, space) if body is ... else self._run(space, body)

    def _decorate(self, space: Space, body: Body) -> Body:
        self._run(space, body)
        return body

    def parallel_groups(
        self, groups: Space, size: int | tuple[int, ...], body: Callable[[Group], Any] | None = None
    ) -> Any:
        """Calls `body` for each of `size` lanes in each group. The lanes of a group can share memory, and wait.

        Without `body` this is a decorator, which runs the loop at once and returns the function.
        """
        if body is None:
            return lambda body: self.parallel_groups(groups, size, body) or body
        return parallel_groups(self._engine, groups, size, body)

    def for_each(self, items: Any, body: Callable[[Any], Any] | None = None, /) -> Any:
        """Calls `body` with each item, in any order. Records, rows and objects change in place.

        Without `body` this is a decorator, which runs the loop at once and returns the function.
        """
        if body is None:
            return lambda body: self.for_each(items, body) or body
        return for_each(self._engine, items, body)

    def map(self, fn: Callable[..., Any], /, *arrays: Any, out: Data | None = None) -> Any:
        """`fn` of each element of the arrays, which broadcast: as a new array, or in `out`."""
        return map_arrays(self._engine, fn, arrays, out)

    # Reductions take an array or a buffer, or a space and a function. Their results are NumPy's.

    def sum(self, source: Any, fn: Callable[..., Any] | None = None) -> Any:
        """The sum of an array, or of `fn` over a space. If `fn` returns tuples, each item has its own sum."""
        return reductions.reduce_unordered(self._opened(), reductions.Sum, source, fn)

    def min(self, source: Any, fn: Callable[..., Any] | None = None) -> Any:
        """The least element of an array, or value of `fn` over a space; NaN if any is."""
        return reductions.reduce_unordered(self._opened(), reductions.Min, source, fn)

    def max(self, source: Any, fn: Callable[..., Any] | None = None) -> Any:
        """The greatest element of an array, or value of `fn` over a space; NaN if any is."""
        return reductions.reduce_unordered(self._opened(), reductions.Max, source, fn)

    def argmin(self, source: Any, fn: Callable[..., Any] | None = None) -> Any:
        """The first row-major position of what `min` gives."""
        return reductions.reduce_unordered(self._opened(), reductions.ArgMin, source, fn)

    def argmax(self, source: Any, fn: Callable[..., Any] | None = None) -> Any:
        """The first row-major position of what `max` gives."""
        return reductions.reduce_unordered(self._opened(), reductions.ArgMax, source, fn)

    def any(self, source: Any, fn: Callable[..., Any] | None = None) -> Any:
        """Whether some element of an array, or value of `fn` over a space, is true."""
        return reductions.reduce_unordered(self._opened(), reductions.AnyTrue, source, fn)

    def all(self, source: Any, fn: Callable[..., Any] | None = None) -> Any:
        """Whether every element of an array, or value of `fn` over a space, is true."""
        return reductions.reduce_unordered(self._opened(), reductions.AllTrue, source, fn)

    def reduce(
        self, source: Any, combine: Callable[[Any, Any], Any], identity: Any, value: Callable[..., Any] | None = None
    ) -> Any:
        """Folds an array, or `value` over a space, in order. `combine` must be associative."""
        return folds.reduce_in_order(self._opened(), source, combine, identity, value)

    # Output of a size that is not known

    def collect(self, space: Space, fn: Callable[..., Any]) -> NDArray[Any]:
        """The results of `fn` that are not None, in the order of the iterations."""
        return collect(self._engine, space, fn)

    def append_buffer(self, dtype: DTypeLike, capacity: int) -> AppendBuffer:
        """Room for values that a loop appends, in any order."""
        return AppendBuffer(self._engine, dtype, capacity)

    # These give an array for an array, and a buffer for a buffer.

    def scan(self, a: ArrayLike | Buffer, combine: Callable[[Any, Any], Any] = operator.add) -> Any:
        """Running totals in the input's dtype, each including its own element. `combine` must be associative."""
        return folds.scan(self._opened(), a, combine)

    def sort(self, a: ArrayLike | Buffer) -> Any:
        """`np.sort(a, kind="stable")`."""
        return sorting.sort(self._opened(), a)

    def argsort(self, a: ArrayLike | Buffer) -> Any:
        """`np.argsort(a, kind="stable")`."""
        return sorting.argsort(self._opened(), a)

    def unique(self, a: ArrayLike | Buffer) -> Any:
        """`np.unique(a)`."""
        return sorting.unique(self._opened(), a)

    def histogram(
        self, a: ArrayLike | Buffer, bins: int | ArrayLike = 10, range: tuple[float, float] | None = None
    ) -> tuple[Any, NDArray[Any]]:
        """`np.histogram(a, bins, range)`: the counts, and an array of the edges."""
        return histogram(self._opened(), a, bins, range)

    # Data that stays on the device

    def upload(self, array: ArrayLike | Buffer) -> Buffer:
        """A contiguous copy on the device."""
        return buffers.upload(self._engine, array)

    def allocate(self, shape: buffers.Shape, dtype: DTypeLike = float) -> Buffer:
        """A buffer of zeros."""
        return buffers.zeros(self._engine, shape, dtype)

    def upload_graph(self, roots: Any, capacity: SupportsIndex | None = None) -> Graph:
        """A copy, for the device, of a list and all that it leads to. `capacity` counts objects, old and new."""
        return Graph(self._engine, roots, capacity)

    def resident(self, *arrays: Data) -> AbstractContextManager[tuple[Buffer, ...]]:
        """A buffer for each array. The arrays are read-only until the end of the `with` writes them back."""
        return resident(self._engine, arrays)

    # Insight

    def explain(self, space: Space, body: Callable[..., Any]) -> "Explanation":
        """What `parallel_for` would do: types, checks and transfers by source line, then the code. Nothing runs."""
        from .explaining import explain

        return explain(self._engine, space, body)

    def profile(self) -> AbstractContextManager["Profile"]:
        """Counts the time and the bytes of each loop that this Gpu runs, on any thread, until the `with` ends."""
        from .profiling import profile

        return profile(self._opened().observers)


def settings_of(options: Settings | None, fields: dict[str, Any]) -> Settings:
    if not isinstance(options, Settings | None):
        raise TypeError(f"Gpu takes a GpuOptions, or keywords such as backend='cpu', not {options!r:.80}")
    fields = {"backend": default_backend(), **(vars(options) if options else {}), **fields}
    return Settings(**(fields if all(map(_needs_no_check, fields.items())) else vars(_validated(fields))))


def _needs_no_check(field: tuple[str, Any]) -> bool:
    """A back end's exact name, or a flag. Such options are the usual ones, and spare a program pydantic's import."""
    name, value = field
    if name == "backend":
        return type(value) is str and value in backend_choices()
    return type(value) is type(getattr(Settings, name, None)) is bool


def _validated(fields: dict[str, Any]) -> "GpuOptions":
    from .options import GpuOptions

    return GpuOptions(**fields)


@cache
def _shared(settings: Settings) -> Gpu:
    return Gpu(settings)


@lru_cache(maxsize=64, typed=True)
def _shared_for(default: str | None, /, **fields: Any) -> Gpu:
    return _shared(settings_of(None, fields))


def parallel_for(*args: Any, body: Callable[..., Any] | None = None, **options: Any) -> Any:
    """`Gpu.parallel_for`, on a Gpu that all calls with the same options share."""
    try:
        gpu = _shared_for(None if "backend" in options else default_backend(), **options)
    except TypeError:  # a value has no hash
        gpu = _shared(settings_of(None, options))
    args = args if body is None else (*args, body)
    return gpu.parallel_for(*args)
