"""Loads the native scheduler, of which a process has one, and sizes its pool of threads."""

import ctypes
import math
import os
import struct
import threading
from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import cache
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from parallelgpu import NoDeviceError

from . import jit
from .target import Target, host_targets

_MOST_THREADS = 1024  # beds in scheduler.ll
_WORTH_THREADS = 1 << 19  # bytes
_POOL_BYTES = 8 * (18 + 2 * _MOST_THREADS)
_SERVICES = [f"parallelgpu_{name}" for name in ("claim", "go_alone", "lock", "report", "tick")]


class Scheduler:
    def __init__(self, target: Target) -> None:
        text = Path(__file__).with_suffix(".ll").read_text(encoding="utf-8")
        text = text.replace("KEEPING_FEATURES", target.features + ",-vzeroupper" * (target.vector_bits > 128))
        code = jit.compiler(target).machine_code(jit.Module(text))
        self._library = jit.link(code, {}, ["launch", "copy", "threads", "main_thread", "pool", *_SERVICES])
        self._library.detach()  # workers run this code until the process ends
        self.services = {name: self._library[name] for name in _SERVICES}
        prototype = ctypes.PYFUNCTYPE(ctypes.py_object, ctypes.c_char_p)
        self.launch: Callable[[bytes], bytes | None] = prototype(self._library["launch"])
        self.threads = thread_count()
        self._set("threads", self.threads)
        self._set("main_thread", threading.main_thread().ident or 0)
        os.register_at_fork(after_in_child=self._forget_workers)

    def copy(self, source: NDArray[np.uint8]) -> NDArray[np.uint8]:
        """Of contiguous bytes, made on all the threads if they are many."""
        if source.size < _WORTH_THREADS:
            return source.copy()
        copy = np.empty_like(source)
        self.launch(struct.pack("=5Q", self._library["copy"], 0, source.size, source.ctypes.data, copy.ctypes.data))
        return copy

    def _set(self, name: str, value: int) -> None:
        ctypes.c_uint64.from_address(self._library[name]).value = value

    def _forget_workers(self) -> None:
        ctypes.memset(self._library["pool"], 0, _POOL_BYTES)
        self._set("main_thread", threading.get_ident())


@cache
def scheduler() -> Scheduler:
    return Scheduler(next(iter(host_targets().values())))


def thread_count() -> int:
    """NUMBA_NUM_THREADS if it is set, or else the processors that affinity and quotas let this process use."""
    if setting := os.environ.get("NUMBA_NUM_THREADS"):
        if not (setting.strip().isdecimal() and int(setting) > 0):
            raise NoDeviceError(f"NUMBA_NUM_THREADS must be a positive integer, not {setting!r}")
        return min(int(setting), _MOST_THREADS)
    allowed = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    return min(allowed, _MOST_THREADS, *cgroup_quotas(Path("/proc/self/cgroup"), Path("/sys/fs/cgroup")))


def cgroup_quotas(membership: Path, mount: Path) -> Iterator[int]:
    """The CPU quota of each control group that holds this process, rounded up to whole processors."""
    for line in membership.read_text().splitlines() if membership.exists() else ():
        _, controllers, path = line.split(":", 2)
        names = ("cpu.cfs_quota_us", "cpu.cfs_period_us") if controllers else ("cpu.max",)
        group = Path(path.lstrip("/"))
        for folder in (group, *group.parents):
            with suppress(OSError, ValueError):  # no such controller here, or a quota of "max"
                words = " ".join((mount / controllers / folder / name).read_text() for name in names).split()
                quota, period = map(int, words)
                if quota > 0:
                    yield math.ceil(quota / period)
