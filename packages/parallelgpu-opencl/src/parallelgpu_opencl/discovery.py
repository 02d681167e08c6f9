"""Lists the OpenCL devices, and says what each unusable one lacks."""

from functools import partial

import pyopencl as cl

from parallelgpu import GpuError, NoDeviceError
from parallelgpu.backend import DeviceInfo
from parallelgpu.backend.c_family import CDevice

from .driver import GUARD, OpenClDriver, major_version

_INSTALL = "Install the OpenCL driver of your GPU, or a CPU runtime such as PoCL 7."
_NEEDED_EXTENSIONS = ("cl_khr_int64_base_atomics", "cl_khr_int64_extended_atomics")


def find_devices() -> list[DeviceInfo]:
    """GPUs come first. One platform that fails does not hide the devices of the others."""
    GUARD.enter()
    try:
        platforms = cl.get_platforms()
    except cl.Error as error:
        raise NoDeviceError(f"No OpenCL platform was found ({error}). {_INSTALL}") from error
    found = []
    for platform in platforms:
        try:
            found += [_describe(device) for device in platform.get_devices()]
        except cl.Error as error:
            found.append(DeviceInfo("opencl", platform.name, False, f"its driver failed ({error}). {_INSTALL}"))
    if not found:
        raise NoDeviceError(f"No OpenCL platform has a device. {_INSTALL}")
    return sorted(found, key=lambda each: not each.is_gpu)


def _describe(device: cl.Device) -> DeviceInfo:
    problem = _problem(device)
    is_gpu = bool(device.type & cl.device_type.GPU)
    return DeviceInfo("opencl", device.name.strip(), is_gpu, problem, None if problem else partial(_open, device))


def _problem(device: cl.Device) -> str | None:
    major = major_version(device)
    if major < 2 or (major > 2 and not device.generic_address_space_support):
        return (
            f"it lacks generic address-space support, which is optional in OpenCL 3.0 and absent before 2.0 (it is "
            f"{' '.join(device.version.split()[:2])}). Use a newer driver, or the cuda back end for an NVIDIA GPU."
        )
    if missing := [name for name in _NEEDED_EXTENSIONS if name not in device.extensions.split()]:
        return f"it lacks 64-bit atomics ({', '.join(missing)}). A newer driver may have them."
    whole = cl.device_atomic_capabilities.SCOPE_DEVICE
    if major > 2 and not device.atomic_fence_capabilities & device.atomic_memory_capabilities & whole:
        return "it lacks atomics and fences for the whole device, optional in OpenCL 3.0. A newer driver may have them."
    if not device.endian_little:
        return "it is big-endian, and arrays are copied as they are."
    if not (device.available and device.compiler_available):
        return "its driver reports that it, or its compiler, is not available."
    return None


def _open(device: cl.Device) -> CDevice:
    try:
        return CDevice(OpenClDriver(device))
    except GpuError as error:
        raise NoDeviceError(f"{device.name.strip()} does not work. {error}") from error
