"""Calls to the driver, with their statuses turned into errors."""

from collections.abc import Callable
from typing import Any, TypeAlias

from cuda.bindings import driver as cuda

from parallelgpu import CapacityError, GpuError
from parallelgpu.backend.c_family import DriverGuard

Function: TypeAlias = Callable[..., tuple[Any, ...]]  # of the bindings: it gives a status, then its results
GUARD = DriverGuard("CUDA")
_ADVICE = {
    # Faults and timeouts, which spoil the context for good.
    **dict.fromkeys(
        (226, 700, 702, 710, *range(714, 720), 721, 810, 911), "CUDA cannot be used again until the process restarts."
    ),
    3: GUARD.advice,  # what cuInit gives if another library started CUDA before a fork
    34: "The libcuda that was loaded is a stub: take the toolkit's `stubs` folder off the library path.",
    46: "Another process has the GPU to itself: see the compute mode in `nvidia-smi`.",
    100: "Check `nvidia-smi`, and whether CUDA_VISIBLE_DEVICES hides the GPU.",
    709: "Another library has reset the GPU, and with it this one's memory and code. Restart the process.",
    803: "The kernel's driver and libcuda differ in version. After an update of the driver, restart the machine.",
}


def call(function: Function, *args: object) -> Any:
    """The function's result, if it has one."""
    status, *results = function(*args)
    if status == cuda.CUresult.CUDA_SUCCESS:
        return results[0] if results else None
    failure = f"{function.__name__} gave {status.name}"
    if status == cuda.CUresult.CUDA_ERROR_OUT_OF_MEMORY:
        raise CapacityError(f"CUDA is out of memory: {failure}")
    raise GpuError(f"{failure}. {_ADVICE.get(int(status), 'Check `nvidia-smi`.')}")


def attribute(device: cuda.CUdevice, name: str) -> int:
    which = getattr(cuda.CUdevice_attribute, f"CU_DEVICE_ATTRIBUTE_{name}")
    return int(call(cuda.cuDeviceGetAttribute, which, device))


class Context:
    """A device's primary context, which CuPy and PyTorch use too. It is current only inside `with`.

    Like those libraries, this never lets go of it: memory may be freed at any time, and starting it again is slow.
    """

    def __init__(self, device: cuda.CUdevice) -> None:
        self._handle = call(cuda.cuDevicePrimaryCtxRetain, device)

    def __enter__(self) -> None:
        GUARD.enter()
        call(cuda.cuCtxPushCurrent, self._handle)

    def __exit__(self, *error: object) -> None:
        cuda.cuCtxPopCurrent()

    def dispose(self, function: Function, handle: object) -> None:
        """For finalizers, which can do nothing about an error, and nothing at all in a forked child."""
        if not GUARD.forked and cuda.cuCtxPushCurrent(self._handle) == (cuda.CUresult.CUDA_SUCCESS,):
            function(handle)
            cuda.cuCtxPopCurrent()
