"""A call on arrays needs no memory beyond them and what it writes."""

import operator
import tracemalloc

import numpy as np
import pytest

SIZE = 1 << 20
SLACK = 2 * SIZE  # bytes: a quarter of one array, for the partial results of a reduction on a GPU


def gather(gpu, x, where, out):
    def body(i):
        out[i] = x[where[i]]

    gpu.parallel_for(len(out), body)


def total(gpu, x):
    found = 0.0

    def body(i):
        nonlocal found
        found += x[i]

    gpu.parallel_for(len(x), body)


# Each with the number of whole arrays that it may allocate.
CALLS = {
    "a check remains": (1, lambda gpu, x, out, where: gather(gpu, x, where, out)),
    "a small part is written": (0, lambda gpu, x, out, where: gather(gpu, x, where, out[:1000])),
    "a total": (0, lambda gpu, x, *_: total(gpu, x)),
    "map": (1, lambda gpu, x, *_: gpu.map(operator.mul, x, x)),
    "map that broadcasts": (1, lambda gpu, x, *_: gpu.map(operator.mul, x[:1024, None], x[:1024])),
    "map in place": (0, lambda gpu, x, *_: gpu.map(operator.neg, x[:], out=x[:])),
    "sum of a function": (0, lambda gpu, x, *_: gpu.sum(7 * SIZE, lambda i: i % 7)),
    "argmax of a transpose": (0, lambda gpu, x, *_: gpu.argmax(x.reshape(1024, -1).T)),
    "reduce of a transpose": (0, lambda gpu, x, *_: gpu.reduce(x.reshape(1024, -1).T, max, 0.0)),
}


@pytest.mark.parametrize("name", CALLS)
def test_a_call_allocates_no_more_than_it_writes(gpu, name):
    (arrays, call), data = CALLS[name], (np.ones(SIZE), np.ones(SIZE), np.arange(SIZE))
    call(gpu, *data)
    tracemalloc.start()
    try:
        call(gpu, *data)
        assert tracemalloc.get_traced_memory()[1] < arrays * 8 * SIZE + SLACK
    finally:
        tracemalloc.stop()
