"""Seeded random group kernels against plain Python, in each way that a device can run a group."""

import random

import numpy as np
import pytest
from plain_groups import compare_groups

from parallelgpu import Gpu

pytestmark = pytest.mark.filterwarnings("error::pytest.PytestUnhandledThreadExceptionWarning")


class Writer:
    """`x` and `y` vary between lanes, and `u` does not."""

    def __init__(self, seed):
        self.rng, self.lines = random.Random(seed), ["def body(g):"]
        self.add(
            1, "x, y, u, kept = int(a[g.group, g.lane]), g.lane, g.group, []", "cells = g.shared(g.size, np.int64)"
        )
        self.block(1, together=True, in_loop=False)
        self.add(1, "out[g.group, g.lane] += x + 3 * y + 5 * u + sum(kept)")

    def add(self, depth, *lines):
        self.lines += ["    " * depth + line for line in lines]

    def block(self, depth, together, in_loop):
        """`together` is whether barriers may come."""
        choose, number = self.rng.choice, lambda: self.rng.randrange(2, 7)
        for _ in range(self.rng.randrange(2, 6)):
            kind = choose(["own", "own", "meet", "meet", "if", "for", "leave"] if depth < 4 else ["own", "meet"])
            uniform = choose([True, False])
            test = f"{'u' if uniform else choose('xy')} % {number()} == 1"
            if kind == "own" or (kind == "meet" and not together):
                own = [f"x = (x * {number()} + y + u) % 1009", "y = (y + x) % 53", "kept.append(x)"]
                own += ["out[g.group, g.lane] += y", "if x % 2: y = a[g.group, y % g.size] % 9 + 0 * y; y = int(y)"]
                self.add(depth, choose(own + ["u = (u * 3 + 1) % 11"] * together))
            elif kind == "meet":
                meetings = [
                    ["u = g.sum(x) % 11"],
                    ["y = g.scan(y) % 53"],
                    ["x = g.shuffle(x, y % g.size)"],
                    [
                        "cells[g.lane] = x",
                        "g.barrier()",
                        "x, u = int(cells[y % g.size]), int(cells[0]) % 11",
                        "g.barrier()",
                    ],
                    ["cells[y % g.size] += 1", "g.barrier()", "y = int(cells[g.lane]) % 53", "g.barrier()"],
                ]
                self.add(depth, *choose(meetings))
            elif kind == "if":
                for head in [f"if {test}:", "else:"][: choose([1, 2])]:
                    self.add(depth, head)
                    self.block(depth + 1, together and uniform, in_loop and (uniform or not together))
            elif kind == "for":
                self.add(depth, f"for _ in range({'u' if uniform else 'y'} % 3 + 1):")
                self.block(depth + 1, together and uniform, "together" if together and uniform else "apart")
            elif in_loop and uniform and (together or in_loop == "apart"):
                self.add(depth, f"if {test}: {choose(['break', 'continue'])}")
            elif in_loop == "apart" or (in_loop and self.lines[-1].startswith("    " * depth) and self.is_round(depth)):
                self.add(depth, f"if {test}: continue")
                together = False
            else:
                self.add(depth, "y += 1")

    def is_round(self, depth):
        """Whether the current block is a loop's whole body."""
        return next(line for line in self.lines[::-1] if not line.startswith("    " * depth)).lstrip().startswith("for")


@pytest.fixture(scope="module", params=["as the device has them", "without groups"])
def gpu(backend, request):
    with Gpu(backend=backend, allow_cpu_fallback=True) as opened:
        opened._engine.device.runs_groups &= request.param != "without groups"
        yield opened


@pytest.mark.parametrize("seed", range(12))
def test_random_group_kernels(gpu, seed):
    text, size = "\n".join(Writer(seed).lines), [3, 16, 21, 48][seed % 4]
    print(text)

    def case(gpu):
        scope = {"np": np, "a": np.random.default_rng(seed).integers(0, 99, (3, size)), "out": np.zeros((3, size), int)}
        exec(text, scope)
        gpu.parallel_groups(3, size, scope["body"])
        return scope["out"]

    compare_groups(gpu, case)
