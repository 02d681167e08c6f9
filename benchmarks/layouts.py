"""Times each layout that the CPU's planner could choose for a workload, beside the one that it does choose."""

import os
import statistics
import sys
from unittest import mock

import peers
from harness import race
from rich.progress import track
from workloads import WORKLOADS

import parallelgpu
from parallelgpu_cpu.planner import Planner

CHOSEN = "chosen"
LARGEST_TILE = 128  # iterations; larger ones take long to compile


def warmed(work, space, arrays):
    call = peers.with_parallelgpu(work, space, arrays, parallelgpu.Gpu(backend="cpu"))
    call()
    call()  # which may choose again, having seen how long lanes wait
    return call


def layouts(work):
    space, arrays = work.data()
    with mock.patch.object(Planner, "layouts", autospec=True, side_effect=Planner.layouts) as asked:
        calls = {CHOSEN: warmed(work, space, arrays)}
    for layout in Planner.layouts(*asked.call_args_list[0].args):
        if layout.size <= LARGEST_TILE:
            with mock.patch.object(Planner, "layouts", return_value=[layout]):
                name = f"{layout.lanes} lanes by {layout.vectors} vectors by {layout.rows} rows on axis {layout.axis}"
                calls[name] = warmed(work, space, arrays)
    return calls


def main():
    os.environ["PARALLELGPU_CACHE"] = "off"  # which would stand in for the planner
    losses = []
    for name in track(sys.argv[1:] or WORKLOADS, "Timing", transient=True, auto_refresh=False):
        times = race(layouts(WORKLOADS[name]), rounds=4)
        best = min(times, key=times.get)
        losses.append(times[CHOSEN] / times[best])
        print(f"{name}: {losses[-1]:.2f} times as long as {best}")
    print(f"geometric mean {statistics.geometric_mean(losses):.2f}, worst {max(losses):.2f}")


if __name__ == "__main__":
    main()
