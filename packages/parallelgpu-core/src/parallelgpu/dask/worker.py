"""The tasks that run on a worker."""

import os
import pickle
import threading
from collections.abc import Sequence
from contextlib import ExitStack
from functools import cache, lru_cache
from importlib.metadata import version

import numpy as np
from distributed import get_worker

from ..api.discovery import open_device
from ..api.plugins import plugins
from ..backend import Device, DeviceInfo, Program, Region, deep_stack
from ..ir import Rewriter
from ..runtime.settings import Settings
from ..runtime.transfers import Traffic, launch_on_copies
from .chunks import Chunk
from .merging import Bytes, Merge, Patch

_THREADS = "NUMBA_NUM_THREADS"
_opening = threading.Lock()


@cache
def _open(options: Settings) -> tuple[DeviceInfo, Device]:
    with _opening, ExitStack() as undo:
        # Several workers may share a machine, so a CPU device takes only the threads that its worker was given.
        if get_worker().nanny and _THREADS not in os.environ:
            os.environ[_THREADS] = str(get_worker().state.nthreads)
            undo.callback(os.environ.pop, _THREADS)
        return open_device(options, plugins())


def describe(options: Settings) -> tuple[str, bool, str]:
    info, _ = _open(options)
    return info.name, info.is_gpu, version("parallelgpu-core")


@lru_cache(maxsize=256)
def _program(options: Settings, pickled: bytes) -> Program:
    with deep_stack():
        kernel = Rewriter().rewrite(pickle.loads(pickled))  # the copy has this process's serials
        return _open(options)[1].compile(kernel)


def hold(data: Bytes) -> Bytes:
    """As a task's result, data that several chunks need reaches each worker once."""
    return data


def run_chunk(
    options: Settings, kernel: bytes, merges: Sequence[Merge | None], chunk: Chunk, *pieces: tuple[int, Bytes | None]
) -> tuple[Sequence[int] | None, list[Patch | None]]:
    """Each piece is the bytes of a storage from some offset. Gives a failure record, or else what was written."""
    device, program, memories, originals = _open(options)[1], _program(options, kernel), [], []
    for (offset, data), merge, (start, end, first, last, _) in zip(pieces, merges, chunk.footprints, strict=True):
        if merge and merge.starts_afresh:
            offset, data = start, merge.nothing(end - start)
        memories.append(memory := np.empty(end, np.uint8))  # pages that are never touched take no room
        if data is not None:
            memory[start:end] = data[start - offset : end - offset]
        originals.append(None if data is None else data[first - offset : last - offset])
    regions = [Region(None, memory.ctypes.data, len(memory)) for memory in memories]
    if device.shares_host_memory:
        record = program.launch(chunk.extents, chunk.scalars, regions)
    else:
        arguments = chunk.extents, chunk.scalars, regions, chunk.footprints
        record = launch_on_copies(device, program, *arguments, (), Traffic())
    return record, [
        merge.patch(original, memory[footprint.written_start : footprint.written_end]) if merge and not record else None
        for merge, memory, original, footprint in zip(merges, memories, originals, chunk.footprints, strict=True)
    ]
