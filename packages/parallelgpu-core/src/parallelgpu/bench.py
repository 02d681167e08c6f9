"""`python -m parallelgpu bench`: a few loops on each device, beside plain Python and NumPy."""

import math
import time
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from .api.discovery import devices
from .api.gpu import Gpu
from .api.options import GpuOptions
from .api.tables import Table
from .errors import GpuError, NoDeviceError

SIZES = (100, 1_000, 10_000, 100_000, 1_000_000, 10_000_000)
PLAIN_PYTHON_LIMIT = 10_000  # the time for more elements is scaled up from this many
PATIENCE = 0.02  # seconds spent repeating a quick call

Vector = NDArray[np.float64]
Row = tuple[str, ...]


@dataclass(frozen=True)
class Workload:
    title: str
    element: Callable[[Any], Any]
    with_numpy: Callable[[Vector], Vector]

    def body(self, x: Any, out: Any) -> Callable[[int], None]:
        element = self.element

        def body(i: int) -> None:
            out[i] = element(x[i])

        return body

    def run(self, gpu: Gpu, x: Any, out: Any) -> None:
        gpu.parallel_for(len(x), self.body(x, out))

    def run_in_python(self, x: list[float], out: list[float]) -> None:
        body = self.body(x, out)
        for i in range(len(x)):
            body(i)


def _scaled(x: Any) -> Any:
    return 2.5 * x + 1


def _logistic_map(x: Any) -> Any:
    for _ in range(20):
        x = 3.2 * x * (1 - x)
    return x


WORKLOADS = (
    Workload("2.5 * x + 1, which memory limits", _scaled, _scaled),
    Workload("exp(-x) * cos(x)", lambda x: math.exp(-x) * math.cos(x), lambda x: np.exp(-x) * np.cos(x)),
    Workload("20 rounds of x = 3.2 * x * (1 - x), which arithmetic limits", _logistic_map, _logistic_map),
)


def bench(backend: str | None, largest: int) -> None:
    """Prints a table for each workload. Each device is opened afresh for it, so that its first call compiles."""
    inputs = [np.random.default_rng(1).random(size) for size in SIZES if size <= largest]
    chosen = _usable_devices(backend)
    for label, (name, _) in chosen.items():
        print(f"{label}: {name}")
    print("Each time is for one call, on float64 arrays of that size. A time with ~ is scaled from a smaller size.")
    for workload in WORKLOADS:
        print(f"\n{workload.title}", flush=True)
        numpy_times = [_best_seconds(partial(workload.with_numpy, x)) for x in inputs]
        rows = [_plain_python_row(workload, inputs), ("NumPy", "", *map(_duration, numpy_times), "")]
        for label, (_, options) in chosen.items():
            try:
                with Gpu(options) as gpu:
                    rows += _device_rows(label, gpu, workload, inputs, numpy_times)
            except GpuError as error:
                print(f"{label} is left out: {error}")
        print(Table(("", "first call", *(f"{len(x):,}" for x in inputs), "beats NumPy from"), rows).render("simple"))


def _usable_devices(backend: str | None) -> dict[str, tuple[str, GpuOptions]]:
    """A name and the options for each, by a short label."""
    found = devices()
    candidates = [info for info in found if backend in (None, "auto", info.backend)]
    if not candidates:
        names = ", ".join(dict.fromkeys(info.backend for info in found))
        raise NoDeviceError(f"unknown back end {backend!r}: choose from {names}")
    seen: Counter[str] = Counter()
    usable = {}
    for info in candidates:
        if not info.problem:
            index = seen[info.backend]
            usable[f"{info.backend} {index}"] = info.name, GpuOptions(backend=info.backend, device_index=index)
            seen[info.backend] += 1
    if not usable:
        raise NoDeviceError("\n".join(["no device is usable:", *(f"  {i.backend}: {i.problem}" for i in candidates)]))
    return usable


def _plain_python_row(workload: Workload, inputs: Sequence[Vector]) -> Row:
    cells = []
    for x in inputs:
        part = x[:PLAIN_PYTHON_LIMIT].tolist()
        seconds = _best_seconds(partial(workload.run_in_python, part, part.copy()))
        cells.append("~" * (len(part) < len(x)) + _duration(seconds * len(x) / len(part)))
    return "plain Python", "", *cells, ""


def _device_rows(
    label: str, gpu: Gpu, workload: Workload, inputs: Sequence[Vector], numpy_times: Sequence[float]
) -> Iterator[Row]:
    first = _seconds(partial(workload.run, gpu, inputs[0], np.empty_like(inputs[0])))
    whole, resident = [], []
    for x in inputs:
        out, resident_out = np.zeros_like(x), np.zeros_like(x)
        whole.append(_best_seconds(partial(workload.run, gpu, x, out)))
        with gpu.resident(x, resident_out) as buffers:
            resident.append(_best_seconds(partial(workload.run, gpu, *buffers)))
        expected = workload.with_numpy(x)
        if not (np.allclose(out, expected) and np.allclose(resident_out, expected)):
            raise GpuError(f"its results for {len(x):,} elements differ from NumPy's")
    for kind, first_call, times in ("whole call", _duration(first), whole), ("resident", "", resident):
        yield f"{label}, {kind}", first_call, *map(_duration, times), _break_even(times, numpy_times)


def _break_even(times: Sequence[float], rivals: Sequence[float]) -> str:
    """The size from which every time is less than its rival."""
    return next((f"{SIZES[k]:,}" for k in range(len(times)) if np.less(times[k:], rivals[k:]).all()), "none of these")


def _seconds(call: Callable[[], object]) -> float:
    start = time.perf_counter()
    call()
    return time.perf_counter() - start


def _best_seconds(call: Callable[[], object]) -> float:
    call()  # it may compile, and touches the output's pages
    times = [_seconds(call)]
    deadline = time.perf_counter() + PATIENCE
    while len(times) < 3 or time.perf_counter() < deadline:
        times.append(_seconds(call))
    return min(times)


def _duration(seconds: float) -> str:
    scale, unit = (1e6, "us") if seconds < 0.9995e-3 else (1e3, "ms") if seconds < 0.9995 else (1, "s")
    return f"{seconds * scale:.3g} {unit}"
