"""Kernels whose iterations are groups of lanes that meet at barriers. The passes and the back ends share this."""

from .divergence import Divergence
from .factoring import factor_lanes
from .folding import fold_lanes
from .serial import without_lanes
from .stretches import remove_idle_barriers, stretches

__all__ = ["Divergence", "factor_lanes", "fold_lanes", "remove_idle_barriers", "stretches", "without_lanes"]
