"""The options of a `Gpu`, once they have been checked."""

from dataclasses import dataclass
from typing import Literal

from .. import ir


@dataclass(frozen=True)
class Settings:
    backend: str = "auto"
    """auto, cuda, opencl, cpu or a plugin's name, in any letter case."""
    device_index: int = 0
    """Which of the back end's usable devices."""
    allow_cpu_fallback: bool = False
    """Whether "auto" may end at the CPU."""
    fast_math: bool = False
    """Allows fusing, regrouping and approximate functions."""
    python_float: Literal["float64", "float32"] = "float64"
    """What holds a Python float."""
    scratch_bytes: int = 16384
    """Room for each local list or array of an iteration."""
    check_races: bool = True
    """Whether a certain dependence between iterations raises RaceError."""
    debug: bool = False
    """Runs bodies as plain Python, and looks for races."""

    @property
    def float_type(self) -> ir.Type:
        return ir.F64 if self.python_float == "float64" else ir.F32
