"""Checks the options of a `Gpu`. Importing this takes a while, as it needs pydantic."""

from pydantic import BaseModel, ConfigDict, Field, field_validator

from ..runtime.settings import Settings
from .discovery import backend_choices, default_backend

MAX_SCRATCH_BYTES = 1 << 24


class GpuOptions(BaseModel, Settings, frozen=True):
    """Has the fields of `Settings`. A bad value or an unknown field raises ValueError."""

    model_config = ConfigDict(extra="forbid", defer_build=True)

    backend: str = Field(default_factory=default_backend, validate_default=True)
    device_index: int = Field(default=Settings.device_index, ge=0)
    scratch_bytes: int = Field(default=Settings.scratch_bytes, ge=0, le=MAX_SCRATCH_BYTES)

    @field_validator("backend")
    @classmethod
    def _is_known(cls, given: str) -> str:
        if (name := given.strip().lower()) not in backend_choices():
            raise ValueError(f"unknown back end {given!r}: choose from {', '.join(backend_choices())}")
        return name
