"""Times whole `parallel_for` calls beside Numba, Taichi, NumPy and hand-written OpenCL, and checks every answer."""

import argparse
import os
import statistics
import sys
import warnings
from functools import partial

import numpy as np
import peers
from harness import OURS, clock, duration, race, report, speedup
from rich.progress import track
from workloads import WORKLOADS

import parallelgpu

HANDWRITTEN = "OpenCL C"
SAMPLES = 100  # iterations that plain Python repeats


def contenders(work, space, arrays, gpu):
    calls = {
        OURS: peers.with_parallelgpu(work, space, arrays, gpu),
        "numba": peers.with_numba(work, space, arrays, fastmath=False),
        "numba fastmath": peers.with_numba(work, space, arrays, fastmath=True),
    }
    if work.taichi:
        calls["taichi"] = peers.with_taichi(work, space, arrays)
    if work.numpy:
        calls["numpy"] = partial(work.numpy, *arrays)
    if work.group == "classic":
        calls[HANDWRITTEN] = peers.with_opencl(work, space, arrays)
    return calls


def share_wrong(got, expected):
    if got.dtype.kind in "biu":
        return np.mean(got != expected)
    got, expected = (each.view(got.dtype[0]) if got.dtype.names else each for each in (got, expected))
    tolerance = np.finfo(got.dtype).eps ** 0.5
    return np.mean(~np.isclose(got, expected, rtol=tolerance, atol=tolerance * np.abs(expected).max()))


def plain_python_agrees(work, space, arrays, before, got):
    """Runs some iterations afresh. Whatever they change must match."""
    out, rng = before.copy(), np.random.default_rng(0)
    with np.errstate(all="ignore"):
        for position in rng.choice(np.prod(space), SAMPLES, replace=False):
            work.item(*map(int, np.unravel_index(position, space)), out, *arrays[1:])
    changed = out != before
    return not share_wrong(got[changed], out[changed])


def first_calls(work, space, arrays, calls, exact):
    """Each contender's seconds for its first call, and the names of those that gave a wrong answer."""
    out, before, seconds, answers = arrays[0], arrays[0].copy(), {}, {}
    for name, call in calls.items():
        out[...], start = before, clock()
        call()
        seconds[name], answers[name] = clock() - start, out.copy()
    # Fast math moves the few elements that lie on an edge, as of a fractal.
    allowed = dict.fromkeys(calls, 0.03) | ({OURS: 0} if exact else {})
    wrong = [name for name in calls if share_wrong(answers[name], answers["numba"]) > allowed[name]]
    if exact and not work.shared and not plain_python_agrees(work, space, arrays, before, answers[OURS]):
        wrong.append(OURS)
    return seconds, wrong


def summarise(title, ratios):
    mean = statistics.geometric_mean(ratios)
    print(f"{title}: {mean:.2f}x (geometric mean of {len(ratios)}), worst {min(ratios):.2f}x")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", metavar="WORKLOAD", help=", ".join(WORKLOADS))
    parser.add_argument("--backend", default="cpu")
    parser.add_argument("--fast-math", action="store_true")
    options = parser.parse_args()
    if unknown := set(options.names) - set(WORKLOADS):
        parser.error(f"no such workload: {', '.join(sorted(unknown))}")

    os.environ["PARALLELGPU_CACHE"] = "off"  # first calls must compile
    warnings.filterwarnings("ignore", module="pyopencl|taichi")
    warm, first, mistakes = {}, {}, []
    with parallelgpu.Gpu(backend=options.backend, fast_math=options.fast_math) as gpu:
        print(f"{gpu.backend}: {gpu.device_name}")
        for name in track(options.names or WORKLOADS, "Timing", transient=True, auto_refresh=False):
            work = WORKLOADS[name]
            space, arrays = work.data()
            calls = contenders(work, space, arrays, gpu)
            first[name], wrong = first_calls(work, space, arrays, calls, exact=not options.fast_math)
            mistakes += [f"{who} gave a wrong answer for {name}" for who in wrong]
            warm[name] = race(calls, rounds=5, settle=0.02)

    python_peers = {name: {who: t for who, t in times.items() if who != HANDWRITTEN} for name, times in warm.items()}
    report("A warm call, and the fastest peer's time over ours", python_peers, worst_first=True)
    if by_hand := {name: times for name, times in warm.items() if HANDWRITTEN in times}:
        pairs = {name: {who: times[who] for who in (OURS, HANDWRITTEN)} for name, times in by_hand.items()}
        report("Beside hand-written OpenCL", pairs, worst_first=True)
    for kind in dict.fromkeys((WORKLOADS[name].group, WORKLOADS[name].bound) for name in warm):
        members = [name for name in warm if (WORKLOADS[name].group, WORKLOADS[name].bound) == kind]
        summarise("{}, {}-bound".format(*kind), [speedup(python_peers[name]) for name in members])
    for who in (OURS, "taichi", "numba"):
        if compiling := [first[name][who] - warm[name][who] for name in warm if who in warm[name]]:
            print(f"{who} compiles in {duration(statistics.median(compiling))} (worst {duration(max(compiling))})")
    return "\n".join(mistakes) or 0


if __name__ == "__main__":
    sys.exit(main())
