"""Runs loops on the workers of a `dask.distributed` cluster. Needs `pip install parallelgpu[dask]`."""

from typing import Any, NoReturn

from distributed import Client

from ..api.gpu import Gpu, settings_of
from ..api.options import GpuOptions
from ..backend import DeviceInfo
from .device import ClusterDevice

__all__ = ["Cluster"]


class Cluster(Gpu):
    """A `Gpu` that splits each loop over a client's workers. Each worker opens a device with the given options.

    Bodies are compiled to IR here, so workers need parallelgpu, but none of the user's modules.
    """

    def __init__(self, client: Client, options: GpuOptions | None = None, /, **fields: Any) -> None:
        if not isinstance(client, Client):
            raise TypeError(f"Cluster takes a dask.distributed.Client, not {client!r:.80}")
        settings = settings_of(options, fields if options else {"allow_cpu_fallback": True} | fields)
        device = ClusterDevice(client, settings)
        self._start(settings, DeviceInfo("dask", device.name, device.is_gpu), device)
        self._engine.is_gpu = True  # to the algorithms, as launches are dear

    def __reduce__(self) -> NoReturn:
        raise TypeError("a Cluster cannot be pickled; in a task, use a Gpu")
