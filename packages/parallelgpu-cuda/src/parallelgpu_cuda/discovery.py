"""Lists the CUDA devices, and says why any cannot be used."""

from functools import cache, partial

from cuda.bindings import driver as cuda

from parallelgpu import GpuError, NoDeviceError
from parallelgpu.backend import DeviceInfo
from parallelgpu.backend.c_family import CDevice

from . import compiler
from .api import GUARD, attribute, call
from .driver import CudaDriver


def find_devices() -> list[DeviceInfo]:
    try:
        _, version = cuda.cuDriverGetVersion()
    except RuntimeError as error:
        raise NoDeviceError("NVIDIA's driver was not found. If this machine has an NVIDIA GPU, install it.") from error
    GUARD.enter()
    try:
        call(cuda.cuInit, 0)
        return [_describe(ordinal, version) for ordinal in range(call(cuda.cuDeviceGetCount))]
    except GpuError as error:
        raise NoDeviceError(f"NVIDIA's driver offers no GPU: {error}") from error


def _describe(ordinal: int, driver_version: int) -> DeviceInfo:
    device = call(cuda.cuDeviceGet, ordinal)
    name = call(cuda.cuDeviceGetName, 256, device).partition(b"\0")[0].decode(errors="replace")
    try:
        architecture = _architecture(device, driver_version)
    except NoDeviceError as error:
        return DeviceInfo("cuda", name, True, problem=str(error))
    return DeviceInfo("cuda", name, True, open=partial(_open, ordinal, architecture))


def _architecture(device: cuda.CUdevice, driver_version: int) -> int:
    try:
        needed = compiler.major_version()
    except RuntimeError as error:
        raise NoDeviceError("NVRTC was not found. Run: pip install 'parallelgpu[cuda]'") from error
    if driver_version // 1000 < needed:
        supported = f"{driver_version // 1000}.{driver_version % 1000 // 10}"
        raise NoDeviceError(f"its driver is too old: it supports CUDA {supported}, not {needed}. Update the driver.")
    major, minor = attribute(device, "COMPUTE_CAPABILITY_MAJOR"), attribute(device, "COMPUTE_CAPABILITY_MINOR")
    architecture = compiler.architecture_for(major, minor)
    if architecture is None:
        raise NoDeviceError(
            f"NVRTC {needed} cannot compile for its compute capability, {major}.{minor}. "
            "For a GPU newer than that, run: pip install --upgrade 'cuda-toolkit[nvrtc]'"
        )
    return architecture


@cache
def _driver(ordinal: int, architecture: int) -> CudaDriver:
    return CudaDriver(call(cuda.cuDeviceGet, ordinal), architecture)


def _open(ordinal: int, architecture: int) -> CDevice:
    GUARD.enter()
    try:
        return CDevice(_driver(ordinal, architecture))
    except GpuError as error:
        raise NoDeviceError(f"CUDA device {ordinal} does not open. {error}") from error
