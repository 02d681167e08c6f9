"""Runs an ordinary Python loop body, over the data it captures, on CUDA, OpenCL or the CPU's vector units."""

from .algorithms import atomic
from .algorithms.appending import AppendBuffer
from .algorithms.buffers import Buffer
from .algorithms.random import Random
from .backend import hookimpl
from .errors import CapacityError, CompileError, GpuError, NoDeviceError, RaceError
from .runtime.discovery import devices
from .runtime.gpu import Gpu, parallel_for
from .runtime.options import GpuOptions

__all__ = [
    "AppendBuffer",
    "Buffer",
    "CapacityError",
    "CompileError",
    "Gpu",
    "GpuError",
    "GpuOptions",
    "NoDeviceError",
    "RaceError",
    "Random",
    "atomic",
    "devices",
    "hookimpl",
    "parallel_for",
]
