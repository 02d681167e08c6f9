"""The hooks of a plugin, which is a module or an object named in the entry-point group "parallelgpu"."""

from collections.abc import Iterable
from typing import TYPE_CHECKING

import pluggy

from .events import Compiled, Launched
from .protocols import Backend

if TYPE_CHECKING:
    from ..data.registry import Registry

# A plugin names the version that it was written for as `parallelgpu_contract`. This changes only if such a plugin
# might break: hooks may gain arguments, and protocols optional members, within one version.
CONTRACT = 1

hookspec = pluggy.HookspecMarker("parallelgpu")
hookimpl = pluggy.HookimplMarker("parallelgpu")


@hookspec
def parallelgpu_backends() -> Iterable[Backend] | None:
    """The plugin's back ends, or None. Runs once, when plugins load, and must import no driver."""


@hookspec
def parallelgpu_register(registry: "Registry") -> None:
    """Teaches loops to capture more types. Runs once, when plugins load."""


@hookspec
def parallelgpu_compiled(event: Compiled) -> None:
    """Runs on the caller's thread when a call has had to compile, before its launch."""


@hookspec
def parallelgpu_launched(event: Launched) -> None:
    """Runs on the caller's thread after each launch, even one that failed. Warm calls then take microseconds more."""
