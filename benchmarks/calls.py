"""What a call costs beside its work.

python calls.py warm       one call on 64 elements, in each style, beside Numba's prange
python calls.py sizes      a simple loop on 1 to 1e8 elements, beside Numba's prange
python calls.py start      importing and compiling in a new process, with the disk cache empty and then filled
python calls.py lengths    compiling bodies of 100 and of 1,000 lines
python calls.py growth     memory over 100,000 fresh closures and 10,000 distinct bodies
"""

import argparse
import gc
import json
import os
import resource
import subprocess
import sys
import tempfile
import time
from functools import cache, partial
from pathlib import Path

import numpy as np
from harness import OURS, duration, race, report

import parallelgpu
from parallelgpu.runtime.engine import CALLS_BEFORE_SHORTCUT


@cache
def with_numba():
    import numba

    def axpy(a, x, y, out):
        for i in numba.prange(len(x)):
            out[i] = a * x[i] + y[i]

    def gather(table, where, out):
        for i in numba.prange(len(out)):
            out[i] = table[where[i]]

    def mapped(a, x, y):
        out = np.empty_like(x)
        for i in numba.prange(len(x)):
            out[i] = a * x[i] + y[i]
        return out

    def dot(x, y):
        total = 0.0
        for i in numba.prange(len(x)):
            total += x[i] * y[i]
        return total

    return {each.__name__: numba.njit(parallel=True)(each) for each in (axpy, gather, mapped, dot)}


def axpy(gpu, a, x, y, out):
    def body(i):
        out[i] = a * x[i] + y[i]

    gpu.parallel_for(len(x), body)


def warm_race(ours, numba, **how):
    for _ in range(CALLS_BEFORE_SHORTCUT + 1):
        ours()
    return race({OURS: ours, "numba": numba}, **how)


def warm(gpu):
    peer, (x, y, out), where = with_numba(), np.ones((3, 64)), np.arange(64)
    buffers, steps, backend = [gpu.upload(x) for _ in range(3)], iter(range(10**12)), gpu.backend
    records = np.ones(64, [("x", float), ("y", float), ("out", float)])

    def decorated(a, x, y, out):
        @gpu.parallel_for(len(x))
        def _(i):
            out[i] = a * x[i] + y[i]

    def shared(a, x, y, out):
        def body(i):
            out[i] = a * x[i] + y[i]

        parallelgpu.parallel_for(len(x), body, backend=backend)

    def ranged(a, x, y, out):
        def body(i):
            out[i] = a * x[i] + y[i]

        gpu.parallel_for(0, len(x), body)

    def gather(table, where, out):
        def body(i):
            out[i] = table[where[i]]

        gpu.parallel_for(len(out), body)

    def total(x, y):
        found = 0.0

        def body(i):
            nonlocal found
            found += x[i] * y[i]

        gpu.parallel_for(len(x), body)
        return found

    def visit(records):
        @gpu.for_each(records)
        def _(each):
            each["out"] = 2.0 * each["x"] + each["y"]

    def pair(ours, name, *args):
        return warm_race(lambda: ours(*args), lambda: peer[name](*args), rounds=40)

    usual = partial(axpy, gpu)
    rows = {
        "parallel_for": pair(usual, "axpy", 2.0, x, y, out),
        "as a decorator": pair(decorated, "axpy", 2.0, x, y, out),
        "with a start and a stop": pair(ranged, "axpy", 2.0, x, y, out),
        "on a shared Gpu": pair(shared, "axpy", 2.0, x, y, out),
        "with an int that changes": pair(lambda _, *arrays: usual(next(steps), *arrays), "axpy", 2, x, y, out),
        "with two names for one array": pair(usual, "axpy", 2.0, x, out, out),
        "on buffers": pair(lambda *_: usual(2.0, *buffers), "axpy", 2.0, x, y, out),
        "with a check that remains": pair(gather, "gather", x, where, out),
        "with a nonlocal total": pair(total, "dot", x, y),
        "map": pair(lambda a, x, y: gpu.map(lambda p, q: a * p + q, x, y), "mapped", 2.0, x, y),
        "map, with out": pair(
            lambda a, x, y, out: gpu.map(lambda p, q: a * p + q, x, y, out=out), "axpy", 2, x, y, out
        ),
        "sum": pair(lambda x, y: gpu.sum(len(x), lambda i: x[i] * y[i]), "dot", x, y),
        "min": pair(lambda x, y: gpu.min(len(x), lambda i: x[i] * y[i]), "dot", x, y),
        "argmax": pair(lambda x, y: gpu.argmax(len(x), lambda i: x[i] * y[i]), "dot", x, y),
        "sum of an array": pair(lambda x, _: gpu.sum(x), "dot", x, y),
        "for_each": pair(lambda *_: visit(records), "axpy", 2.0, x, y, out),
        "collect": pair(lambda a, x, y: gpu.collect(len(x), lambda i: a * x[i] if y[i] else None), "mapped", 2.0, x, y),
    }
    report("A warm call on 64 elements, with a fresh closure", rows)


def sizes(gpu):
    rows = {}
    for size in (10**power for power in range(9)):
        args = 2.0, *np.ones((3, size), np.float32)
        contenders = partial(axpy, gpu, *args), partial(with_numba()["axpy"], *args)
        rows[f"{size:,}"] = warm_race(*contenders, rounds=15 if size < 10**7 else 3, settle=0.02)
    report("A multiply-add on float32 arrays", rows)


FIRST_CALLS = """
import json, sys, time, numpy
start = time.perf_counter()
import parallelgpu
gpu = parallelgpu.Gpu(backend=sys.argv[1])
seconds = {"import and open": time.perf_counter() - start}
from workloads import WORKLOADS
for name, work in WORKLOADS.items():
    if work.group == "classic":
        space, arrays = work.data()
        data = tuple(arrays)
        with gpu.profile() as report:
            gpu.parallel_for(space, lambda *at: work.item(*at, *data))
        seconds[name] = report.loops[0].compile_seconds
print(json.dumps(seconds))
"""


def start(gpu, rounds=3):
    def first_calls(cache):
        command, environment = (
            [sys.executable, "-c", FIRST_CALLS, gpu.backend],
            os.environ | {"PARALLELGPU_CACHE": cache},
        )
        return json.loads(subprocess.check_output(command, env=environment, cwd=Path(__file__).parent))

    runs = {"filled cache": [], "empty cache": []}
    for _ in range(rounds):
        with tempfile.TemporaryDirectory() as cache:
            for state in reversed(runs):
                runs[state].append(first_calls(cache))
    names = runs["empty cache"][0]
    rows = {name: {state: min(run[name] for run in runs[state]) for state in runs} for name in names}
    rows["mean of the loops"] = {state: np.mean([row[state] for row in rows.values()][1:]) for state in runs}
    report("Compiling in a new process", rows, ours="filled cache")


REPEATED = {
    "arithmetic": ["t = t * 0.99 + x[i] * {k}.5"],
    "branches": ["if t > x[i] * {k}:", "    t = t * 0.5 - {k}"],
    "inner loops": ["for k in range(rounds):", "    t += x[k] * x[i] * {k}.5"],
    "wrapped indices": ["t += x[(i + {k}) % len(x)]"],
    "gathers": ["t += x[where[i] + {k}]"],
    "stores": ["table[{k}, i] = x[i] + {k}"],
}


def lengths(gpu, size=4096):
    def first_call(lines, length):
        data = {"x": np.ones(size), "where": np.arange(size) % 99, "table": np.zeros((1000, size)), "rounds": 20}
        data["out"] = np.zeros(size)
        repeated = [line.format(k=k) for k in range(length // len(lines)) for line in lines]
        exec("\n    ".join(["def body(i):", "t = x[i]", *repeated, "out[i] = t"]), data)
        gc.collect()  # or the body before would be freed on this one's time
        start = time.process_time()
        gpu.parallel_for(size, data["body"])
        return time.process_time() - start

    os.environ["PARALLELGPU_CACHE"] = "off"
    first_call(["t += {k}"], 1)
    for kind, lines in REPEATED.items():
        short, long = (min(first_call(lines, length) for _ in range(3)) for length in (100, 1000))
        print(f"{kind}: {duration(short)} and {duration(long)}, {long / short:.1f} times")


def resident_bytes():
    gc.collect()
    return int(Path("/proc/self/statm").read_text().split()[1]) * resource.getpagesize()


def growth(gpu, closures=100_000, bodies=10_000):
    def fresh(turn):
        axpy(gpu, float(turn), *np.ones((3, 64 + turn % 5)))

    def distinct(turn):
        gpu.parallel_for(64, eval(f"lambda i: out.__setitem__(i, i + {turn})", {"out": np.zeros(64)}))

    os.environ["PARALLELGPU_CACHE"] = "off"
    for call, count in ((fresh, closures), (distinct, bodies)):
        for turn in range(count):
            if turn == count // 5:  # by when the caches are full
                before = resident_bytes()
            call(turn)
        print(f"{count:,} {call.__name__} bodies: {(resident_bytes() - before) / (0.8 * count):.1f} bytes a call")


if __name__ == "__main__":
    parts = {part.__name__: part for part in (warm, sizes, start, lengths, growth)}
    parser = argparse.ArgumentParser(usage=__doc__)
    parser.add_argument("part", choices=parts)
    parser.add_argument("--backend", default="cpu")
    options = parser.parse_args()
    with parallelgpu.Gpu(backend=options.backend) as opened:
        parts[options.part](opened)
