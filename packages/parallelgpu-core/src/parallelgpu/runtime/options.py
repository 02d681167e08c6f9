"""The settings of a `Gpu`."""

import os
from typing import Literal

from pydantic import BaseModel, ConfigDict, Field, field_validator

from .plugins import plugins

BACKEND_VARIABLE = "PARALLELGPU_BACKEND"
BUNDLED_BACKENDS = ("cuda", "opencl", "cpu")  # valid names even where their packages are not installed
MAX_SCRATCH_BYTES = 1 << 24


class GpuOptions(BaseModel):
    """A bad value or an unknown field raises ValueError."""

    model_config = ConfigDict(frozen=True, extra="forbid", defer_build=True)

    backend: str = Field(default_factory=lambda: os.environ.get(BACKEND_VARIABLE) or "auto", validate_default=True)
    """auto, cuda, opencl, cpu or a plugin's name, in any letter case."""
    device_index: int = Field(default=0, ge=0)
    """Which of the back end's usable devices."""
    allow_cpu_fallback: bool = False
    """Whether "auto" may end at the CPU."""
    fast_math: bool = False
    """Allows fusing, regrouping and approximate functions."""
    python_float: Literal["float64", "float32"] = "float64"
    """What holds a Python float."""
    scratch_bytes: int = Field(default=16384, ge=0, le=MAX_SCRATCH_BYTES)
    """Room for one iteration's local lists and arrays."""
    check_races: bool = True
    """Whether a certain dependence between iterations raises RaceError."""
    debug: bool = False
    """Runs bodies as plain Python, and looks for races."""

    @field_validator("backend")
    @classmethod
    def _is_known(cls, given: str) -> str:
        name = given.strip().lower()
        if name not in (known := dict.fromkeys(["auto", *BUNDLED_BACKENDS, *plugins().backends])):
            raise ValueError(f"unknown back end {given!r}: choose from {', '.join(known)}")
        return name
