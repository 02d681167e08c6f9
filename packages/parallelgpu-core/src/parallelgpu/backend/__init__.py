"""The plugin contract. With `parallelgpu.ir`, it is all that a back end needs."""

from .code_cache import cached_code
from .events import Compiled, Launched
from .hooks import hookimpl
from .protocols import Backend, Device, DeviceInfo, Memory, Program, Region

__all__ = [
    "Backend",
    "Compiled",
    "Device",
    "DeviceInfo",
    "Launched",
    "Memory",
    "Program",
    "Region",
    "cached_code",
    "hookimpl",
]
