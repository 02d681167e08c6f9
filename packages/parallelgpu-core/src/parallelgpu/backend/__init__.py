"""The plugin contract. With `parallelgpu.ir`, it is all that a back end needs."""

from ..lanes import Divergence, fold_lanes
from .code_cache import cached_code
from .events import Compiled, Launched
from .hooks import CONTRACT, hookimpl
from .protocols import Backend, Device, DeviceInfo, Memory, Program, Region
from .stack import deep_stack

__all__ = [
    "CONTRACT",
    "Backend",
    "Compiled",
    "Device",
    "DeviceInfo",
    "Divergence",
    "Launched",
    "Memory",
    "Program",
    "Region",
    "cached_code",
    "deep_stack",
    "fold_lanes",
    "hookimpl",
]
