"""A cluster as a device. To core it is one that works on the host's memory, and changes it only on success."""

import pickle
import warnings
from collections.abc import Sequence
from functools import partial
from importlib.metadata import version
from typing import Any

import numpy as np

from ..backend import Region
from ..errors import NoDeviceError
from ..ir import Kernel
from ..runtime.settings import Settings
from ..runtime.transfers import host_bytes
from . import worker
from .chunks import Chunk, Splitter
from .merging import Bytes, Merge, merges_of

_CHUNKS_A_WORKER = 2  # evens out the work, and a lost worker loses less of it


class ClusterDevice:
    shares_host_memory = True

    def __init__(self, client: Any, options: Settings) -> None:
        self.client, self.options = client, options
        ask = partial(client.submit, worker.describe, options, allow_other_workers=True, pure=False)
        names, are_gpus, versions = zip(*client.gather([ask(workers=[each]) for each in self.workers()]), strict=True)
        if others := set(versions) - {own := version("parallelgpu-core")}:
            raise NoDeviceError(f"a worker has parallelgpu {others.pop()}; install {own} on all, as on the client")
        self.name = ", ".join(f"{names.count(name)} x {name}" for name in dict.fromkeys(names))
        self.is_gpu = all(are_gpus)

    def workers(self) -> list[str]:
        if not (addresses := list(self.client.nthreads())):
            raise NoDeviceError("the cluster has no workers; call client.wait_for_workers() first")
        return addresses

    def compile(self, kernel: Kernel) -> "ClusterProgram":
        return ClusterProgram(self, kernel)

    def allocate(self, size: int) -> "ClientMemory":
        return ClientMemory(size)

    def close(self) -> None:
        """The client is its owner's to close."""


class ClientMemory:
    """A cluster's buffers stay with the client, so that no worker's loss can lose them."""

    def __init__(self, size: int) -> None:
        self.bytes = np.empty(size, np.uint8)

    def write(self, offset: int, host: Bytes) -> None:
        self.bytes[offset : offset + len(host)] = host

    def read(self, offset: int, host: Bytes) -> None:
        host[:] = self.bytes[offset : offset + len(host)]

    def free(self) -> None:
        self.bytes = np.empty(0, np.uint8)


class ClusterProgram:
    def __init__(self, device: ClusterDevice, kernel: Kernel) -> None:
        self._device, self._splitter = device, Splitter(kernel)
        self._kernel = self._splitter.kernel
        self._pickled, self._merges = pickle.dumps(self._kernel), merges_of(self._kernel)

    def launch(
        self, extents: Sequence[int], scalars: Sequence[int | float], regions: Sequence[Region]
    ) -> Sequence[int] | None:
        client, options, merges = self._device.client, self._device.options, self._merges
        chunks = self._splitter.split(extents, scalars, regions, _CHUNKS_A_WORKER * len(self._device.workers()))
        storages = list(map(_bytes_of, regions))
        for at, (storage, merge) in enumerate(zip(self._kernel.storages, merges, strict=True)):
            if merge:
                merge.check(storage, [chunk.footprints[at] for chunk in chunks])
        # The data travels inside the tasks, so the scheduler can run them again when it loses a worker.
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", "Sending large graph")
            pieces = [self._pieces(at, data, merges[at], chunks) for at, data in enumerate(storages)]
            tasks = [
                client.submit(worker.run_chunk, options, self._pickled, merges, chunk, *own, pure=False)
                for chunk, *own in zip(chunks, *pieces, strict=True)
            ]
        records, patches = zip(*client.gather(tasks), strict=True)
        if any(records):
            return list(min(filter(None, records)))
        for chunk, own in zip(chunks, patches, strict=True):
            for data, merge, footprint, patch in zip(storages, merges, chunk.footprints, own, strict=True):
                if merge:
                    merge.apply(patch, data[footprint.written_start : footprint.written_end])
        return None

    def _pieces(self, at: int, data: Bytes, merge: Merge | None, chunks: Sequence[Chunk]) -> list[tuple[int, Any]]:
        """What each chunk is sent of a storage: its own footprint, or one copy of all if they overlap a lot."""
        footprints = [chunk.footprints[at] for chunk in chunks]
        needs = [not (each.overwritten or (merge and merge.starts_afresh)) for each in footprints]
        low, high = min(each.start for each in footprints), max(each.end for each in footprints)
        if all(needs) and sum(each.end - each.start for each in footprints) > 1.5 * (high - low):
            return [(low, self._device.client.submit(worker.hold, data[low:high], pure=False))] * len(chunks)
        return [
            (each.start, data[each.start : each.end] if need else None)
            for each, need in zip(footprints, needs, strict=True)
        ]


def _bytes_of(region: Region) -> Bytes:
    if isinstance(region.memory, ClientMemory):
        return region.memory.bytes[region.start : region.start + region.size]
    return host_bytes(region, 0, region.size)
