"""What the hooks `parallelgpu_compiled` and `parallelgpu_launched` are told. An event holds none of the loop's data."""

from dataclasses import dataclass
from typing import NamedTuple


class Origin(NamedTuple):
    """The user's function that a loop runs, or else one of the library's own."""

    name: str
    file: str
    line: int

    def __str__(self) -> str:
        return f"{self.name} ({self.file}:{self.line})"


@dataclass(frozen=True)
class Compiled:
    origin: Origin
    seconds: float
    built: bool  # False if all the machine code was at hand, in memory or in the disk cache


@dataclass(frozen=True)
class Launched:
    origin: Origin
    iterations: int
    run_seconds: float
    transfer_seconds: float  # the rest of the call: reading the captures, copying them, and writing results back
    uploaded: int  # bytes
    downloaded: int
    saved: int  # bytes copied in case the loop had to be undone
    failed: bool
