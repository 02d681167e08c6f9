"""What the suite knows about a workload."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

WORKLOADS: dict[str, "Workload"] = {}


@dataclass(frozen=True)
class Workload:
    item: Callable  # (*indices, output, *inputs) -> None
    bound: str  # "compute" or "memory"
    setup: Callable  # (rng) -> (space, output, *inputs)
    numpy: Callable | None = None  # (output, *inputs) -> None: the same job on whole arrays
    taichi: tuple[str, str] | None = ("f64", "i32")  # its default float and integer; None if it cannot run the body
    shared: bool = False  # iterations update the same elements, which Numba's prange gets wrong

    @property
    def group(self):
        module = self.item.__module__.rpartition(".")[2]
        return "everyday" if module in ("numerical", "streaming") else module

    def data(self):
        space, *arrays = self.setup(np.random.default_rng(7))
        return space if isinstance(space, tuple) else (space,), arrays


def workload(bound, setup, **traits):
    def register(item):
        WORKLOADS[item.__name__] = Workload(item, bound, setup, **traits)
        return item

    return register
