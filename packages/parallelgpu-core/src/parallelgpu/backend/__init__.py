"""The plugin contract. With `parallelgpu.ir`, it is all that a back end needs."""

from .hooks import hookimpl
from .protocols import Backend, Device, DeviceInfo, Memory, Program, Region

__all__ = ["Backend", "Device", "DeviceInfo", "Memory", "Program", "Region", "hookimpl"]
