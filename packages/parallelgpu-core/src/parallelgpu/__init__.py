"""Runs an ordinary Python loop body, over the data it captures, on CUDA, OpenCL or the CPU's vector units."""

from .algorithms import atomic
from .algorithms.appending import AppendBuffer
from .algorithms.buffers import Buffer
from .algorithms.graphs import Graph
from .algorithms.groups import Group
from .algorithms.random import Random
from .backend import hookimpl
from .data.adapters import Snapshot
from .errors import CapacityError, CompileError, GpuError, NoDeviceError, RaceError
from .runtime.discovery import devices
from .runtime.gpu import Gpu, parallel_for
from .runtime.options import GpuOptions
from .runtime.plugins import register_collection, register_value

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
