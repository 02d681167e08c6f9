"""Random loop bodies must give plain Python's answer, or its exception. `nox -s fuzz` runs many more."""

import re

import pytest
from judge import check, shrink
from random_bodies import Writer


def pytest_generate_tests(metafunc):
    metafunc.parametrize("seed", range(*map(int, metafunc.config.getoption("--fuzz-seeds").split(":"))))


def fault_of(gpu, source, seed):
    try:
        check(gpu, source, seed)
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
