from .backend import hookimpl
from .errors import CapacityError, CompileError, GpuError, NoDeviceError, RaceError

__all__ = ["CapacityError", "CompileError", "GpuError", "NoDeviceError", "RaceError", "hookimpl"]
