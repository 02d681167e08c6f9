"""`debug=True`: a `Gpu`'s methods that take a function, running it as plain Python while a ledger looks for races."""

import threading
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from functools import partial, reduce
from typing import TYPE_CHECKING, Any

import numpy as np

from ...algorithms.buffers import Data
from ...algorithms.groups import group_shape
from ...algorithms.mapping import as_input
from ...errors import RaceError
from ...runtime.engine import check_body
from ...spaces import Axes, Space, axes_of, count_points, point_at
from .adoption import Adopter
from .lanes import PlainLane, run_group
from .ledger import Actor
from .watcher import Watcher

if TYPE_CHECKING:
    from ..gpu import Gpu

_one_at_a_time = threading.RLock()  # as the stand-ins take the places of variables that threads may share


def debug(gpu: "Gpu") -> None:
    """Puts the plain methods in front of the class's own."""
    plain = _Debugger(gpu)
    gpu._run = plain.run
    for name in ("for_each", "parallel_groups", "map", "reduce", "collect"):
        setattr(gpu, name, getattr(plain, name))
    for name in ("sum", "min", "max", "argmin", "argmax", "any", "all"):
        setattr(gpu, name, partial(plain.reduction, getattr(gpu, name)))


def _points(axes: Axes) -> Iterator[tuple[int, ...]]:
    return (tuple(point_at(axes, rank)) for rank in range(count_points(axes)))


class _Debugger:
    """Where a method has results, plain Python finds the values, and the compiled method only combines them."""

    def __init__(self, gpu: "Gpu") -> None:
        self._gpu, self._engine = gpu, gpu._engine
        self._compiled: Any = type(gpu)

    def run(self, space: Space, body: Any) -> None:
        self._values(space, body, keep=False)

    def for_each(self, items: Any, body: Any = None, /) -> Any:
        if body is None:
            return lambda body: self.for_each(items, body) or body
        with self._loop(body) as (watcher, body, begin):
            items = watcher.watch(items, "items")
            items = items if isinstance(items, np.ndarray | list) else watcher.watch(list(items), "items")
            for position in range(len(items)):
                begin(Actor(f"iteration {position}", position))
                body(items[position])
        return None

    def parallel_groups(self, groups: Space, size: Any, body: Any = None) -> Any:
        if body is None:
            return lambda body: self.parallel_groups(groups, size, body) or body
        axes, shape = axes_of(groups), group_shape(size)
        lanes, size = (list(_points(shape)), shape) if isinstance(size, tuple) else (range(shape[0]), shape[0])
        with self._loop(body) as (watcher, body, begin):
            for number, point in enumerate(_points(axes)):
                group = point if isinstance(groups, tuple) else point[0]
                run_group([PlainLane(group, lane, size, watcher) for lane in lanes], body, number, begin)
        return None

    def map(self, fn: Any, /, *arrays: Any, out: Data | None = None) -> Any:
        inputs = np.broadcast_arrays(*(np.asarray(as_input(each)) for each in arrays))
        if not inputs or not inputs[0].size:
            return self._compiled.map(self._gpu, fn, *arrays, out=out)
        shape = inputs[0].shape
        values = self._values(shape or 1, fn, lambda point: [each[point[: each.ndim]] for each in inputs])
        return self._compiled.map(self._gpu, lambda at: values[at], np.arange(len(values)).reshape(shape), out=out)

    def reduction(self, compiled: Callable[..., Any], source: Any, fn: Any = None) -> Any:
        values = [] if fn is None else self._values(source, fn)
        return compiled(len(values), lambda at: values[at]) if values else compiled(source, fn)

    def collect(self, space: Space, fn: Any) -> Any:
        values = self._values(space, fn)
        return self._compiled.collect(self._gpu, *((len(values), lambda at: values[at]) if values else (space, fn)))

    def reduce(self, source: Any, combine: Any, identity: Any, value: Any = None) -> Any:
        values: Iterable[Any] = np.ravel(source) if hasattr(source, "dtype") and value is None else source
        with np.errstate(all="ignore"):
            return reduce(combine, values if value is None else self._values(source, value), identity)

    def _values(
        self, space: Space, function: Any, arguments: Callable[[Any], Any] = tuple, keep: bool = True
    ) -> list[Any]:
        axes, values = axes_of(space), []
        with self._loop(function) as (watcher, function, begin):
            for number, point in enumerate(_points(axes)):
                begin(Actor(f"iteration {point if len(point) > 1 else point[0]}", number))
                value = function(*arguments(point))
                if keep:
                    values.append(watcher.unwatch(value))
        return values

    @contextmanager
    def _loop(self, body: Any) -> Iterator[tuple[Watcher, Any, Callable[[Actor], None]]]:
        """Gives the function to call in place of `body`, and one to call before each iteration."""
        check_body(body)
        _, adopter, latest = self._engine.device, Adopter(self._engine), list[Actor]()

        def begin(actor: Actor) -> None:
            latest[:] = [actor]
            watcher.ledger.begin(actor if self._engine.options.check_races else None)

        with _one_at_a_time, Watcher(adopter) as watcher, np.errstate(all="ignore"):
            try:
                yield watcher, watcher.watch(body, "body"), begin
                watcher.ledger.finish()
            except BaseException as error:
                watcher.undo()
                if latest and not isinstance(error, RaceError):
                    error.add_note(f"In {latest[0].name} of a parallel loop")
                raise
            finally:
                watcher.ledger.begin(None)
        adopter.commit(watcher)
