"""Random loop bodies must give plain Python's answer, or its exception. `nox -s fuzz` runs many more."""

import contextlib
import math
import random
import re

import pytest
from judge import check, shrink
from random_bodies import Writer

from parallelgpu import Gpu
from parallelgpu.runtime import loops
from parallelgpu_cpu import assembly, planner, sharing
from parallelgpu_cpu.target import host_targets

from refills import always_refill


def pytest_generate_tests(metafunc):
    metafunc.parametrize("seed", range(*map(int, metafunc.config.getoption("--fuzz-seeds").split(":"))))


@contextlib.contextmanager
def varied(gpu, seed):
    """Some seeds get code that assumes nothing. On the CPU, each gets some instruction set and some tile."""
    choice = random.Random(seed).choice
    with pytest.MonkeyPatch.context() as patch:
        if seed % 7 == 3:
            patch.setattr(loops, "MAX_PROGRAMS", 0)
        if gpu.backend != "cpu":
            yield gpu
            return
        every_layout, pick = planner.Planner.layouts, choice(range(1000))

        def one_layout(*args):
            layouts = [each for each in every_layout(*args) if each.vectors * each.rows <= 4]
            return [layouts[pick % len(layouts)]]

        patch.setattr(planner.Planner, "layouts", one_layout)
        if seed % 3 == 1:
            always_refill(patch)
        patch.setattr(planner, "_WORTH_CONSTANTS", choice([0, math.inf]))
        if seed % 13 == 5:  # as a far longer body would be cut
            patch.setattr(assembly, "_LONGEST_FUNCTION", 0)
            patch.setattr(assembly, "_PIECE", 120)
        patch.setenv("PARALLELGPU_CPU_TARGET", choice([*host_targets(), *[next(iter(host_targets()))] * 4]))
        way = sharing.Sharing(choice([0, 1e9]), choice([0, 1e9]), *choice([(), (True,), (True, True)]))
        patch.setattr(planner, "choose_sharing", lambda *_: way)
        with Gpu(gpu.options) as other:
            yield other


def fault_of(gpu, source, seed):
    try:
        with varied(gpu, seed) as device:
            check(device, source, seed)
    except (Exception, pytest.fail.Exception) as error:
        return error
    return None


def symptom(fault):
    return type(fault), re.sub(r"[^a-z]", "", str(fault))[:12]


def test_random_body(gpu, seed):
    source = Writer(seed).source()
    if fault := fault_of(gpu, source, seed):
        smallest = shrink(source, lambda text: symptom(fault_of(gpu, text, seed)) == symptom(fault))
        fault = fault_of(gpu, smallest, seed) or fault
        fault.add_note(f"The smallest body that fails with the data of seed {seed}:\n{smallest}")
        raise fault
