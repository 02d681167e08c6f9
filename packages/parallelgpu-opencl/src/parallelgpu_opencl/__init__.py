"""The OpenCL back end of parallelgpu. Importing it loads no driver."""

from collections.abc import Sequence

from parallelgpu import NoDeviceError, hookimpl
from parallelgpu.backend import Backend, DeviceInfo

parallelgpu_contract = 1


class OpenClBackend:
    name = "opencl"
    priority = 200

    def devices(self) -> Sequence[DeviceInfo]:
        try:
            from .discovery import find_devices
        except ImportError as error:
            raise NoDeviceError(f"pyopencl does not load ({error}). Run: pip install 'parallelgpu[opencl]'") from error
        return find_devices()


@hookimpl
def parallelgpu_backends() -> list[Backend]:
    return [OpenClBackend()]
