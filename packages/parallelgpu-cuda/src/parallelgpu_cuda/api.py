"""Calls to the driver and to NVRTC, with their statuses turned into errors."""

from collections.abc import Callable
from typing import Any, TypeAlias

from cuda.bindings import driver as cuda

from parallelgpu import CapacityError, GpuError
from parallelgpu.backend.c_family import DriverGuard

Function: TypeAlias = Callable[..., tuple[Any, ...]]  # of the bindings: it gives a status, then its results
GUARD = DriverGuard("CUDA")
# Faults and timeouts, which spoil the context for good.
_FATAL = """
    ASSERT CONTAINED EXTERNAL_DEVICE HARDWARE_STACK_ERROR ILLEGAL_ADDRESS ILLEGAL_INSTRUCTION INVALID_ADDRESS_SPACE
    INVALID_PC LAUNCH_FAILED LAUNCH_TIMEOUT MISALIGNED_ADDRESS MPS_CLIENT_TERMINATED TENSOR_MEMORY_LEAK
"""
_ADVICE = {
    **dict.fromkeys(_FATAL.split(), "CUDA cannot be used again until the process restarts."),
    "CONTEXT_IS_DESTROYED": "Another library has reset the GPU, with all that was on it. Restart the process.",
    "DEVICE_UNAVAILABLE": "Another process has the GPU to itself: see the compute mode in `nvidia-smi`.",
    "NO_DEVICE": "Check `nvidia-smi`, and whether CUDA_VISIBLE_DEVICES hides the GPU.",
    "NOT_INITIALIZED": GUARD.advice,  # what cuInit gives if another library started CUDA before a fork
    "STUB_LIBRARY": "The libcuda that was loaded is a stub: take the toolkit's `stubs` folder off the library path.",
    "SYSTEM_DRIVER_MISMATCH": "libcuda and the kernel's driver differ. After an update, restart the machine.",
}


def call(function: Function, *args: object) -> Any:
    """The function's result, if it has one."""
    status, *results = function(*args)
    if status == 0:  # success, for the driver and for NVRTC
        return results[0] if results else None
    failure, problem = f"{function.__name__} gave {status.name}", status.name.partition("_ERROR_")[2]
    if problem == "OUT_OF_MEMORY":
        raise CapacityError(f"CUDA is out of memory: {failure}")
    raise GpuError(f"{failure}. {_ADVICE.get(problem, 'Check `nvidia-smi`.')}")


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
