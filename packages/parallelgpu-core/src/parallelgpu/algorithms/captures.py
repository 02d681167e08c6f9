"""Teaches loops to capture this package's objects."""

from ..data.registry import Registry
from . import group_rules, totals  # noqa: F401  # importing them enters their rules in the table
from .buffers import Buffer, capture_buffer
from .graphs import Graph, Roots, capture_graph, capture_roots
from .random import Random, refuse_capture
from .sweeps import Constant, Scratch, capture_constant, capture_scratch


def register_algorithms(registry: Registry) -> None:
    registry.register_capturer(Buffer, capture_buffer)
    registry.register_capturer(Constant, capture_constant)
    registry.register_capturer(Graph, capture_graph)
    registry.register_capturer(Roots, capture_roots)
    registry.register_capturer(Random, refuse_capture)
    registry.register_capturer(Scratch, capture_scratch)
