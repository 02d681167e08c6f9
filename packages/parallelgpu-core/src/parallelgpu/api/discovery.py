"""Finds the devices of each back end, and picks the one that the options ask for."""

import os

from ..backend import Device, DeviceInfo
from ..errors import GpuError, NoDeviceError
from ..runtime.settings import Settings
from .plugins import Plugins, plugins

BUNDLED_BACKENDS = ("cuda", "opencl", "cpu")  # valid names even where their packages are not installed


def default_backend() -> str:
    return os.environ.get("PARALLELGPU_BACKEND") or Settings.backend


def backend_choices() -> list[str]:
    return list(dict.fromkeys(["auto", *BUNDLED_BACKENDS, *plugins().backends]))


def devices() -> list[DeviceInfo]:
    """Every device found, in the order that "auto" tries them. One that cannot be used has a `problem`."""
    return [info for name in _backend_names(plugins()) for info in _devices_of(plugins(), name)]


def _backend_names(loaded: Plugins) -> list[str]:
    return list(dict.fromkeys([*loaded.backends, *BUNDLED_BACKENDS, *loaded.failures]))


def _devices_of(loaded: Plugins, name: str) -> list[DeviceInfo]:
    problem = loaded.failures.get(name, f"not installed: pip install 'parallelgpu[{name}]'")
    if name in loaded.backends:
        try:
            if found := list(loaded.backends[name].devices()):
                return found
            problem = "it found no device"
        except Exception as error:
            problem = _reason(error)
    return [DeviceInfo(name, "", is_gpu=False, problem=problem)]


def _reason(error: Exception) -> str:
    return str(error) if isinstance(error, GpuError) else f"{type(error).__name__}: {error}"


def open_device(options: Settings, loaded: Plugins) -> tuple[DeviceInfo, Device]:
    tried: list[str] = []

    def pass_over(info: DeviceInfo, why: str) -> None:
        tried.append(f"  {info.backend}{f' ({info.name})' if info.name else ''}: {why}")

    for name in _backend_names(loaded) if options.backend == "auto" else [options.backend]:
        usable = []
        for info in _devices_of(loaded, name):
            if why := info.problem or _objection(info, options):
                pass_over(info, why)
            else:
                usable.append(info)
        if not usable:
            continue
        if options.device_index >= len(usable):
            names = ", ".join(f"{index} ({info.name})" for index, info in enumerate(usable))
            raise NoDeviceError(f"the {name} back end has no device_index={options.device_index}; it has {names}")
        info = usable[options.device_index]
        try:
            if info.open:
                return info, info.open()
        except Exception as error:
            pass_over(info, _reason(error))
    raise NoDeviceError("\n".join([f"no device fits backend={options.backend!r}. Tried:", *tried]))


def _objection(info: DeviceInfo, options: Settings) -> str | None:
    if options.backend != "auto" or info.is_gpu:
        return None
    if info.backend != "cpu":
        return f"it is no GPU; pass backend={info.backend!r} to use it"
    return None if options.allow_cpu_fallback else "pass allow_cpu_fallback=True or backend='cpu' to use it"
