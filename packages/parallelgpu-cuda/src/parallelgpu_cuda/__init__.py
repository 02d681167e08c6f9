"""The CUDA back end of parallelgpu. Importing it loads no driver."""

from collections.abc import Sequence

from parallelgpu import NoDeviceError, hookimpl
from parallelgpu.backend import Backend, DeviceInfo

parallelgpu_contract = 1


class CudaBackend:
    name = "cuda"
    priority = 300

    def devices(self) -> Sequence[DeviceInfo]:
        try:
            from .discovery import find_devices
        except ImportError as error:
            advice = "Run: pip install 'parallelgpu[cuda]'"
            raise NoDeviceError(f"cuda-bindings does not load ({error}). {advice}") from error
        return find_devices()


@hookimpl
def parallelgpu_backends() -> list[Backend]:
    return [CudaBackend()]
