"""The private memory that an iteration reserves, and lists that take turns in it."""

import numpy as np
import pytest

from parallelgpu import CapacityError
from parallelgpu.frontend.overlay import MAX_RESERVED
from parallelgpu.runtime.tracing import trace

from oracle import like_python


def body_of(*lines):
    scope = {"np": np, "out": np.zeros(4)}
    exec("\n    ".join(["def body(i):", *lines]), scope)
    return scope["body"], scope["out"]


def reserved(gpu, body):
    """In multiples of `scratch_bytes`."""
    kernel = trace(body, (4,), gpu._engine.registry, gpu.options, gpu._engine)[0].kernel
    return sum(each.count * each.type.size for each in kernel.private_storages()) / gpu.options.scratch_bytes


def test_lists_that_follow_each_other_share_their_room(gpu):
    body, out = body_of(*["items = [1.5] * (2045 + i)", "out[i] += sum(items)"] * 12)
    assert reserved(gpu, body) == 1
    gpu.parallel_for(4, body)
    assert out.tolist() == [18 * (2045 + i) for i in range(4)]


def test_many_lists_at_once_get_less_room_each(gpu):
    names = [f"list{k}" for k in range(2 * MAX_RESERVED)]
    made = [f"{name} = [{k}] * (1022 + i)" for k, name in enumerate(names)]
    body, out = body_of(*made, *(f"out[i] += {name}[-1]" for name in names))
    assert reserved(gpu, body) == MAX_RESERVED
    gpu.parallel_for(3, body)
    assert out.tolist() == [sum(range(len(names)))] * 3 + [0]
    with pytest.raises(CapacityError, match="needs 8200 bytes, and scratch_bytes is 16384, or 8192 for each"):
        gpu.parallel_for(4, body)


def test_too_many_arrays_of_fixed_size_are_refused(gpu):
    body, out = body_of(*(f"a{k} = np.ones(2000)" for k in range(9)), *(f"out[i] += a{k}[i]" for k in range(9)))
    with pytest.raises(CapacityError, match="need 144000 bytes"):
        gpu.parallel_for(4, body)
    assert not out.any()


@like_python
def test_what_a_loop_carries_is_not_overlaid(gpu):
    out = np.zeros((11, 4))

    @gpu.parallel_for(11)
    def _(i):
        history, table, before = [], [], [i + 0.5] * (i + 1)
        for k in range(i):
            out[i, 0] += before[k]
            history.append(k / 2)
            out[i, 1] += sum(history)
            table.append([k / 4] * (k + 1))
            out[i, 2] += sum(row[-1] for row in table)
            passing = [9.0] * (k + 30)
            out[i, 3] += sum(passing)

    return out
