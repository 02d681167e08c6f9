"""Runs a loop body, whose source comes on standard input, under caps on memory and CPU time. Prints the outcome."""

import os
import resource
import sys
import time
from pathlib import Path

import numpy as np

import parallelgpu

SECONDS, BYTES = 4, 1 << 30  # beyond what starting has taken


def main():
    gpu = parallelgpu.Gpu(backend="cpu")
    scope = {"np": np, "out": np.zeros(3), "a": np.ones(3), "SIXTEEN": tuple(range(16))}
    exec(sys.stdin.read(), scope)
    mapped = int(Path("/proc/self/statm").read_text().split()[0]) * os.sysconf("SC_PAGE_SIZE")
    resource.setrlimit(resource.RLIMIT_AS, (mapped + BYTES,) * 2)
    resource.setrlimit(resource.RLIMIT_CPU, (round(time.process_time()) + SECONDS,) * 2)
    try:
        gpu.parallel_for(2, scope["body"])
    except (parallelgpu.GpuError, OverflowError) as error:
        print(f"{type(error).__name__}: {error}")
    print(scope["out"].tolist())


if __name__ == "__main__":
    main()
