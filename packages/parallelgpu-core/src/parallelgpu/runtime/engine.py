"""Runs loops on one device, and remembers those that it has compiled."""

from collections import OrderedDict
from collections.abc import Hashable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from logging import DEBUG
from types import FunctionType
from typing import Any
from weakref import WeakSet

from pluggy import PluginManager

from ..backend import Device
from ..backend.shortcuts import Shortcut
from ..data.registry import Registry
from ..errors import GpuError
from ..spaces import Axes, axes_of, extents_of
from .loops import Loop, Variant, WrongGuess
from .observers import Observers, Stopwatch, log
from .settings import Settings
from .shortcuts import record
from .tracing import Bindings, trace
from .transfers import Traffic

MAX_BODIES = 256  # that the cache holds
MAX_LOOPS_OF_A_BODY = 32  # each for other types or helpers
MAX_SHORTCUTS = 4  # of a body; each that declines costs a little
CALLS_BEFORE_SHORTCUT = 8
SLOW_CALL = 5e-3  # seconds; a shortcut would gain nothing
SLOW_BINDING = 2e-4  # likewise, and it would repeat that work whenever it declined


def check_body(body: Any) -> None:
    if not callable(body):
        raise TypeError(f"a loop body is a function, not {body!r:.80}")


def key_of(function: Any) -> Hashable:
    """Tells most functions apart, without keeping them or their data alive."""
    if type(function) is FunctionType:
        return id(function.__code__)
    if isinstance(function, partial):
        key = key_of(function.func)
        for arg in function.args:
            if callable(arg):
                key = key, key_of(arg)
        return key
    if isinstance(function, type):
        return id(function)
    return id(getattr(function, "__code__", None) or type(function))


@dataclass(slots=True)
class _Known:
    """What is compiled for one key, the latest first. Threads share it without a lock, so nothing changes in place."""

    loops: tuple[Loop, ...] = ()
    shortcuts: tuple[Shortcut, ...] = ()


class Engine:
    def __init__(
        self, device: Device, registry: Registry, hooks: PluginManager, options: Settings, is_gpu: bool
    ) -> None:
        self.registry, self.options, self.is_gpu = registry, options, is_gpu
        self.observers = Observers(hooks)
        self.blocks: WeakSet[Any] = WeakSet()  # of the buffers, which close with it
        self._device: Device | None = device
        self._known: OrderedDict[Hashable, _Known] = OrderedDict()
        self._version = self.registry.version

    @property
    def device(self) -> Device:
        if (device := self._device) is None:
            raise GpuError("this Gpu is closed")
        return device

    def run(self, space: Any, body: Any, guessing: bool = True) -> None:
        known = self._known.get(id(body.__code__) if type(body) is FunctionType else key_of(body))
        watched = self.observers.of_launches or log.isEnabledFor(DEBUG)
        try:
            if known and not watched and self._version == self.registry.version:
                for shortcut in known.shortcuts:
                    if shortcut(body, space):
                        return
            axes, _ = axes_of(space), self.device
            check_body(body)
            if all(extents := extents_of(axes)):
                self._run_in_python(axes, extents, body, bool(watched), guessing)
            return
        except WrongGuess:
            if known:
                known.shortcuts = ()
        self.run(space, body, guessing=False)  # even if its captures make it need another trace

    def _run_in_python(self, axes: Axes, extents: Sequence[int], body: Any, watched: bool, guessing: bool) -> None:
        stopwatch, traffic = Stopwatch(), Traffic()
        known, loop, bindings = self._find(axes, body, guessing)
        if not (quick := stopwatch.elapsed() < SLOW_BINDING):
            known.shortcuts = ()
        launch = loop.prepare(axes, bindings)
        variant, program = launch.variant, launch.variant.program
        variant.calls += 1
        if (hasattr(program, "prepare") and program.prepare(launch.extents, launch.scalars)) or variant.calls == 1:
            self.observers.tell(stopwatch.compiled(body))
        if not watched:
            loop.run(body, axes, bindings, launch, program, traffic)
            if quick and variant.calls % CALLS_BEFORE_SHORTCUT == 0 and stopwatch.elapsed() < SLOW_CALL:
                self._offer_shortcut(known, loop, variant, bindings)
            return
        try:
            loop.run(body, axes, bindings, launch, stopwatch.watching(program), traffic)
        except BaseException as error:
            if not isinstance(error, WrongGuess):
                self.observers.tell(stopwatch.launched(body, extents, traffic, failed=True))
            raise
        self.observers.tell(stopwatch.launched(body, extents, traffic, failed=False))

    def _offer_shortcut(self, known: _Known, loop: Loop, variant: Variant, bindings: Bindings) -> None:
        if (precaution := variant.rollback.precaution) not in variant.shortcuts:
            variant.shortcuts[precaution] = record(loop, variant, bindings, precaution)
        if (shortcut := variant.shortcuts[precaution]) and shortcut not in known.shortcuts:
            known.shortcuts = (shortcut, *known.shortcuts)[:MAX_SHORTCUTS]

    def find(self, axes: Axes, body: Any) -> tuple[Loop, Bindings]:
        """The loop that fits a call, traced now if need be."""
        return self._find(axes, body, guessing=True)[1:]

    def _find(self, axes: Axes, body: Any, guessing: bool) -> tuple[_Known, Loop, Bindings]:
        if self._version != self.registry.version:
            self._known, self._version = OrderedDict(), self.registry.version
        cache, key = self._known, key_of(body)
        known = cache.get(key) or _Known()
        for loop in known.loops:
            if bindings := loop.bind(body, axes):
                return known, loop, bindings
        traced, bindings = trace(body, axes, self.registry, self.options, self)
        loop = Loop(traced, self.device, self.options, guessing)
        known = cache.pop(key, known)
        known.loops, cache[key] = (loop, *known.loops)[:MAX_LOOPS_OF_A_BODY], known
        if len(cache) > MAX_BODIES:
            cache.popitem(last=False)
        return known, loop, bindings

    def close(self) -> None:
        device, self._device, self._known = self._device, None, OrderedDict()
        with suppress(KeyError):
            while True:  # another thread may be adding one, which would stop an iterator
                self.blocks.pop().close()
        if device:
            device.close()
