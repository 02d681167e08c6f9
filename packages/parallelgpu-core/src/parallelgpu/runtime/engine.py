"""Runs loops on one device, and remembers those that it has compiled."""

import threading
from collections.abc import Hashable
from functools import partial
from typing import Any
from weakref import WeakSet

from ..algorithms.blocks import Block
from ..backend import Device
from ..data.registry import Registry
from ..errors import GpuError
from ..spaces import Axes, axes_of, extents_of
from .loops import Loop
from .options import GpuOptions
from .tracing import Bindings, trace

MAX_BODIES = 256  # that the cache holds
MAX_LOOPS_OF_A_BODY = 32  # each for other types or helpers


def key_of(function: Any) -> Hashable:
    """Tells most functions apart, without keeping them or their data alive."""
    if isinstance(function, partial):
        return key_of(function.func), *map(key_of, filter(callable, function.args))
    return id(getattr(function, "__code__", None) or type(function))


class Engine:
    def __init__(self, device: Device, registry: Registry, options: GpuOptions, is_gpu: bool = False) -> None:
        self.registry, self.options, self.is_gpu = registry, options, is_gpu
        self.blocks: WeakSet[Block] = WeakSet()  # of the buffers
        self._device: Device | None = device
        self._loops: dict[Hashable, list[Loop]] = {}  # the most recently compiled last
        self._version = registry.version
        self._changing = threading.Lock()

    @property
    def device(self) -> Device:
        if self._device is None:
            raise GpuError("this Gpu is closed")
        return self._device

    def run(self, space: Any, body: Any, key: Hashable = None) -> None:
        """`key` should be `key_of` the user's function, where `body` is a wrapper round it."""
        axes, _ = axes_of(space), self.device
        if not callable(body):
            raise TypeError(f"a loop body is a function, not {body!r:.80}")
        if all(extents := extents_of(axes)):
            loop, bindings = self.find(axes, body, key)
            loop.run(body, axes, extents, bindings)

    def find(self, axes: Axes, body: Any, key: Hashable = None) -> tuple[Loop, Bindings]:
        """The loop that fits a call, traced now if need be."""
        if self._version != self.registry.version:
            self._loops, self._version = {}, self.registry.version
        key = key_of(body), key
        for loop in self._loops.get(key, ()):
            if bindings := loop.bind(body, axes):
                return loop, bindings
        traced, bindings = trace(body, axes, self.registry, self.options, self)
        loop = Loop(traced, self.device, self.options)
        with self._changing:
            self._loops[key] = [loop, *self._loops.pop(key, ())][:MAX_LOOPS_OF_A_BODY]
            if len(self._loops) > MAX_BODIES:
                del self._loops[next(iter(self._loops))]
        return loop, bindings

    def close(self) -> None:
        device, self._device, self._loops = self._device, None, {}
        for block in list(self.blocks):
            block.close()
        if device:
            device.close()
