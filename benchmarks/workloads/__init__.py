"""Loop bodies that parallelgpu and its peers all run: one plain function for each iteration."""

from . import awkward, classic, numerical, rows, scattering, streaming, uneven
from .registry import WORKLOADS, Workload

__all__ = ["WORKLOADS", "Workload", "awkward", "classic", "numerical", "rows", "scattering", "streaming", "uneven"]
