"""The library's own errors. A failing iteration raises Python's exception instead."""

import linecache
from typing import NamedTuple, NoReturn


class Location(NamedTuple):
    """A line of a function, and the call through which a loop body reached it."""

    file: str
    line: int
    function: str
    caller: "Location | None" = None

    def __str__(self) -> str:
        """Outermost call first. A line that recursion reaches again is shown once."""
        chain: list[str] = []
        place: Location | None = self
        while place:
            text = linecache.getline(place.file, place.line).strip()
            chain.append(f'  File "{place.file}", line {place.line}, in {place.function}\n    {text}'.rstrip())
            place = place.caller
        return "\n".join(dict.fromkeys(reversed(chain)))


class GpuError(Exception):
    """The base of every error that parallelgpu itself raises."""


class CompileError(GpuError):
    """A loop body uses something that cannot be compiled. Nothing has run."""

    def __init__(self, problem: str, advice: str = "", location: Location | None = None) -> None:
        super().__init__(problem)
        self.problem, self.advice, self.location = problem, advice, location

    def __str__(self) -> str:
        return "\n".join(str(part) for part in (self.problem, self.location, self.advice) if part)


def unsupported(action: str, advice: str = "") -> NoReturn:
    raise CompileError(
        f"a loop body cannot {action}",
        advice or "Do that before or after the loop, or write it with what docs/supported.md lists.",
    )


class RaceError(GpuError):
    """One iteration depends on another. Nothing has run."""


class NoDeviceError(GpuError):
    """No device fits the options. The message lists what was tried."""


class CapacityError(GpuError):
    """Something of a fixed size is full: scratch space, an append buffer or device memory."""
