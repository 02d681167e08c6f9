"""Runs loops on the workers of a `dask.distributed` cluster. Needs `pip install parallelgpu[dask]`."""

from typing import Any, NoReturn

from distributed import Client

from ..runtime.engine import Engine
from ..runtime.gpu import Gpu
from ..runtime.options import GpuOptions
from ..runtime.plugins import plugins
from .device import ClusterDevice

__all__ = ["Cluster"]


class Cluster(Gpu):
    """A `Gpu` that splits each loop over a client's workers. Each worker opens a device with the given options.

    Bodies are compiled to IR here, so workers need parallelgpu, but none of the user's modules.
    """

    def __init__(self, client: Client, options: GpuOptions | None = None, /, **fields: Any) -> None:
        if not isinstance(client, Client):
            raise TypeError(f"Cluster takes a dask.distributed.Client, not {client!r:.80}")
        self.options = GpuOptions(**dict(options or {"allow_cpu_fallback": True}) | fields)
        device = ClusterDevice(client, self.options)
        self.backend, self.device_name, self.is_gpu = "dask", device.name, device.is_gpu
        self._engine = Engine(device, plugins(), self.options, is_gpu=True)  # launches are dear, as on a GPU

    def __reduce__(self) -> NoReturn:
        raise TypeError("a Cluster cannot be pickled; in a task, use a Gpu")
