"""Loads the plugins of the entry-point group "parallelgpu"."""

import warnings
from collections.abc import Callable, Iterable
from functools import cache
from importlib.metadata import entry_points
from typing import Any, TypeVar

import pluggy

from .. import library  # noqa: F401  # importing it fills the table of rules
from ..algorithms.captures import register_algorithms
from ..backend import CONTRACT, Backend, hooks
from ..data.adapters import Snapshot
from ..data.captures import register_builtins
from ..data.registry import Registry
from ..errors import GpuError
from ..library.interop import register_interop

T = TypeVar("T")


class Plugins:
    """`loaders` are the plugins' names, each with a function that imports it. A failure is reported and skipped."""

    def __init__(self, loaders: Iterable[tuple[str, Callable[[], Any]]]) -> None:
        self.manager = pluggy.PluginManager("parallelgpu")
        self.manager.add_hookspecs(hooks)
        self.registry = Registry()
        register_builtins(self.registry)
        register_algorithms(self.registry)
        register_interop(self.registry)
        self.backends: dict[str, Backend] = {}
        self.failures: dict[str, str] = {}
        for name, load in loaders:
            try:
                self.add(load(), name)
            except Exception as error:
                self.failures[name] = f"the plugin failed to load: {type(error).__name__}: {error}"
                warnings.warn(f"parallelgpu skips {name!r}: {self.failures[name]}", RuntimeWarning, stacklevel=2)

    def add(self, plugin: object, name: str) -> None:
        if (version := getattr(plugin, "parallelgpu_contract", CONTRACT)) != CONTRACT:
            raise GpuError(
                f"it is for version {version!r} of the plugin contract, not {CONTRACT}. Upgrade the older one."
            )
        others = self.manager.get_plugins()
        try:
            self.manager.register(plugin, name)
            self.manager.check_pending()
            offers = self.manager.subset_hook_caller("parallelgpu_backends", others)()
            backends = {backend.name.lower(): backend for offer in offers for backend in offer}
            self.manager.subset_hook_caller("parallelgpu_register", others)(registry=self.registry)
        except Exception:
            if plugin not in others and self.manager.is_registered(plugin):
                self.manager.unregister(plugin)
            raise
        self.backends = dict(sorted((self.backends | backends).items(), key=lambda item: -item[1].priority))


@cache
def plugins() -> Plugins:
    return Plugins((entry.name, entry.load) for entry in entry_points(group="parallelgpu"))


def register_collection(cls: type[T], adapter: Callable[[T], Snapshot]) -> None:
    """Lets loops index an instance as the array that `adapter(instance)` offers at each call."""
    plugins().registry.register_collection(cls, adapter)


def register_value(cls: type[T], to_device: Callable[[T], Any], from_device: Callable[[Any], T] | None = None) -> None:
    """Lets a loop that cannot use an instance as it is see `to_device(instance)`, such as a number or a tuple.

    What the loop stores in place of such instances comes back through `from_device`.
    """
    plugins().registry.register_value(cls, to_device, from_device)
