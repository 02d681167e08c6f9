"""Loop bodies that parallelgpu and its peers all run: one plain function for each iteration."""

from . import classic, numerical, streaming
from .registry import WORKLOADS, Workload

__all__ = ["WORKLOADS", "Workload", "classic", "numerical", "streaming"]
