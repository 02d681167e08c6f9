"""Most of a back end for a device that compiles a dialect of C. The rest is a `Dialect` and a `Driver`."""

from .device import CDevice
from .dialect import Axis, Dialect
from .driver import Driver, DriverGuard, Function, Pointer, Run, Window
from .emitter import Source, emit
from .grid import Grid, Limits

__all__ = [
    "Axis", "CDevice", "Dialect", "Driver", "DriverGuard", "Function", "Grid", "Limits", "Pointer", "Run", "Source",
    "Window", "emit",
]  # fmt: skip
