"""Runs an ordinary Python loop body, over the data it captures, on CUDA, OpenCL or the CPU's vector units."""

from typing import TYPE_CHECKING, Any

from .algorithms import atomic
from .algorithms.appending import AppendBuffer
from .algorithms.buffers import Buffer
from .algorithms.graphs import Graph
from .algorithms.groups import Group
from .algorithms.random import Random
from .api.discovery import devices
from .api.gpu import Gpu, parallel_for
from .api.plugins import register_collection, register_value
from .backend import hookimpl
from .data.adapters import Snapshot
from .errors import CapacityError, CompileError, GpuError, NoDeviceError, RaceError

if TYPE_CHECKING:
    from .api.options import GpuOptions

__all__ = [
    "AppendBuffer",
    "Buffer",
    "CapacityError",
    "CompileError",
    "Gpu",
    "GpuError",
    "GpuOptions",
    "Graph",
    "Group",
    "NoDeviceError",
    "RaceError",
    "Random",
    "Snapshot",
    "atomic",
    "devices",
    "hookimpl",
    "parallel_for",
    "register_collection",
    "register_value",
]


def __getattr__(name: str) -> Any:
    if name != "GpuOptions":
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    from .api.options import GpuOptions  # only now, as pydantic is slow to import

    return GpuOptions
