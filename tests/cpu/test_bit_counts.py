"""A loop that clears the lowest bit until none is left becomes a count of bits."""

import numpy as np
import pytest

from oracle import compare

LOOP = """
def body(i):
    v, count, down = words[i], i, np.int8(3)
    while {test}:
        v = {clear}
        count += 1
        down += np.int8(-50)
    out[i] = count + 1000 * int(down)
    rest[i] = v
"""


def loop(dtype, test, clear):
    limits, rng = np.iinfo(dtype), np.random.default_rng(0)
    words = np.concatenate(
        [np.array([0, 1, limits.min, limits.max], dtype), rng.integers(limits.min, limits.max, 99, dtype)]
    )
    data = {"np": np, "words": words, "out": np.zeros(len(words), int), "rest": np.ones_like(words)}
    exec(LOOP.format(test=test, clear=clear), data)
    return data


@pytest.mark.parametrize("dtype", [np.int8, np.uint16, np.int32, np.int64, np.uint64])
@pytest.mark.parametrize("test", ["v", "v != 0", "v > 0", "v > 1"])
@pytest.mark.parametrize("clear", ["v & (v - 1)", "(v - 1) & v", "v & (v - 1) & (v >> 1)"])
def test_counting_bits(gpu, dtype, test, clear):
    def run(gpu):
        data = loop(dtype, test, clear)
        gpu.parallel_for(len(data["out"]), data["body"])
        return data["out"], data["rest"]

    compare(gpu, run)


@pytest.mark.parametrize("dtype", [np.uint8, np.int32, np.int64, np.uint64])
@pytest.mark.parametrize("test", ["v", "v != 0", "v > 0"])
def test_it_takes_one_instruction(gpu, dtype, test):
    data = loop(dtype, test, "v & (v - 1)")
    assert "ctpop" in gpu.explain(len(data["out"]), data["body"]).code
    assert "parallelgpu_tick" not in gpu.explain(len(data["out"]), data["body"]).code
