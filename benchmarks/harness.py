"""Times named contenders against each other, and prints how they compare."""

import math
import os
import sys
import time
from collections.abc import Callable, Mapping
from pathlib import Path

from rich.console import Console
from rich.table import Table

OURS = "parallelgpu"
SHORTEST_SAMPLE = 1e-3  # seconds; quicker calls are timed in batches
CPU_TIME = os.environ.get("BENCH_CLOCK") == "cpu"  # for a run on one core of a busy machine
clock = time.process_time if CPU_TIME else time.perf_counter
Times = Mapping[str, float]

# Intel's wheel registers a path that does not exist, and the loader must know before anything asks it for devices.
if (_intel := Path(sys.prefix, "lib", "libintelocl.so")).exists():
    os.environ.setdefault("OCL_ICD_VENDORS", str(_intel))


def _seconds(call: Callable[[], object], repeats: int) -> float:
    start = clock()
    for _ in range(repeats):
        call()
    return (clock() - start) / repeats


def _turn(call: Callable[[], object], repeats: int, settle: float) -> float:
    time.sleep(settle)
    end, best = clock() + settle, _seconds(call, repeats)
    while clock() < end:
        best = min(best, _seconds(call, repeats))
    return best


def race(contenders: Mapping[str, Callable[[], object]], rounds: int = 7, settle: float = 0) -> dict[str, float]:
    """Each contender's best seconds for one warm call. They take turns, so that noise falls on all alike.

    `settle` is a pause before each turn, in which the last contender's threads stop spinning. The turn then lasts as
    long again, since the caches and the threads take several calls to warm up.
    """
    for call in contenders.values():
        call()
    repeats = {name: math.ceil(SHORTEST_SAMPLE / _seconds(call, 1)) for name, call in contenders.items()}
    samples = [{name: _turn(call, repeats[name], settle) for name, call in contenders.items()} for _ in range(rounds)]
    return {name: min(sample[name] for sample in samples) for name in contenders}


def speedup(times: Times, ours: str = OURS) -> float:
    """How many times faster `ours` is than the fastest of the others."""
    return min(seconds for name, seconds in times.items() if name != ours) / times[ours]


def duration(seconds: float) -> str:
    scale, unit = (1e6, "us") if seconds < 1e-3 else (1e3, "ms") if seconds < 1 else (1, "s")
    return f"{seconds * scale:.3g} {unit}"


def report(title: str, rows: Mapping[str, Times], ours: str = OURS, worst_first: bool = False) -> None:
    """Prints a row for each result of `race`. A row may lack any contender but `ours` and one other."""
    names = list(dict.fromkeys([ours, *(name for times in rows.values() for name in times)]))
    table = Table("", title=title)
    for heading in (*names, "speed-up"):
        table.add_column(heading, justify="right")
    for label in sorted(rows, key=lambda label: speedup(rows[label], ours)) if worst_first else rows:
        cells = [duration(rows[label][name]) if name in rows[label] else "" for name in names]
        table.add_row(label, *cells, f"{speedup(rows[label], ours):.2f}x")
    Console(width=120).print(table)
