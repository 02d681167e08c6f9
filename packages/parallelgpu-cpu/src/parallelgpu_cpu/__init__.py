"""The back end of parallelgpu for the CPU: one iteration in each vector lane, on every core."""

from parallelgpu.backend import Backend, DeviceInfo, hookimpl

parallelgpu_contract = 1


class CpuBackend:
    name = "cpu"
    priority = 100

    def devices(self) -> list[DeviceInfo]:
        from .device import describe  # loads LLVM

        return [describe()]


@hookimpl
def parallelgpu_backends() -> list[Backend]:
    return [CpuBackend()]
