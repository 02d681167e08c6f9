"""`Gpu.profile`: where the time and the bytes of each loop went."""

import threading
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from ..backend.events import Compiled, Launched, Origin
from ..runtime.observers import Observers
from .tables import Report, Table


@dataclass
class LoopProfile:
    """Totals over the calls of one loop. `Compiled` and `Launched` say what each counts."""

    origin: Origin
    calls: int = 0
    failures: int = 0
    iterations: int = 0
    compile_seconds: float = 0
    transfer_seconds: float = 0
    run_seconds: float = 0
    uploaded: int = 0
    downloaded: int = 0
    saved: int = 0

    @property
    def seconds(self) -> float:
        return self.compile_seconds + self.transfer_seconds + self.run_seconds


class Profile(Report):
    def __init__(self) -> None:
        self._loops: dict[Origin, LoopProfile] = {}
        self._lock = threading.Lock()

    @property
    def loops(self) -> list[LoopProfile]:
        """The costliest first."""
        return sorted(self._loops.copy().values(), key=lambda loop: -loop.seconds)

    def parallelgpu_compiled(self, event: Compiled) -> None:
        with self._totals(event.origin) as loop:
            loop.compile_seconds += event.seconds

    def parallelgpu_launched(self, event: Launched) -> None:
        with self._totals(event.origin) as loop:
            loop.calls += 1
            loop.failures += event.failed
            for name in ("iterations", "transfer_seconds", "run_seconds", "uploaded", "downloaded", "saved"):
                setattr(loop, name, getattr(loop, name) + getattr(event, name))

    @contextmanager
    def _totals(self, origin: Origin) -> Iterator[LoopProfile]:
        with self._lock:
            yield self._loops.setdefault(origin, LoopProfile(origin))

    def sections(self) -> Iterator[tuple[str, Table | str]]:
        headings = "loop", "calls", "iterations", "compile ms", "transfer ms", "run ms"
        rows = [
            (
                f"{loop.origin.name.rpartition('.<locals>.')[2]} ({Path(loop.origin.file).name}:{loop.origin.line})",
                loop.calls,
                loop.iterations,
                *(1e3 * seconds for seconds in (loop.compile_seconds, loop.transfer_seconds, loop.run_seconds)),
                loop.uploaded,
                loop.downloaded,
                loop.saved,
            )
            for loop in self.loops
        ]
        yield "Profile", Table((*headings, "bytes up", "bytes down", "bytes saved"), rows)


@contextmanager
def profile(observers: Observers) -> Iterator[Profile]:
    observers.of_launches.append(report := Profile())
    try:
        yield report
    finally:
        observers.of_launches.remove(report)
