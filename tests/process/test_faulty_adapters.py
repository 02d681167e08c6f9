"""A user's adapter that raises costs no data."""

import numpy as np
import pytest

import parallelgpu
from parallelgpu import Snapshot
from parallelgpu.runtime import engine


def test_an_adapter_that_raises_loses_no_data(gpu):
    class Box:
        def __init__(self):
            self.data, self.problem = [1.0, 2.0], None

    def snapshot(box):
        if box.problem:
            raise box.problem
        return Snapshot(np.array(box.data), commit=lambda array: setattr(box, "data", array.tolist()))

    parallelgpu.register_collection(Box, snapshot)
    box, other, items = Box(), np.zeros(2), [0, 0]

    def body(i):
        other[i] += 1
        items[i] += 1
        box[i] += 1

    for done in range(1, 3 * engine.CALLS_BEFORE_SHORTCUT):
        gpu.parallel_for(2, body)
        box.problem = (OSError, KeyError, KeyboardInterrupt)[done % 3]("unreadable")
        with pytest.raises(type(box.problem), match="unreadable"):
            gpu.parallel_for(2, body)
        assert (box.data, other.tolist(), items) == ([1 + done, 2 + done], [done] * 2, [done] * 2)
        box.problem = None


def test_a_commit_that_raises_does_not_stop_the_others(gpu):
    class Broken:
        pass

    def refuse(array):
        raise OSError("unwritable")

    parallelgpu.register_collection(Broken, lambda _: Snapshot(np.zeros(2), commit=refuse))
    broken, items, total = Broken(), [0, 0], 0

    def body(i):
        nonlocal total
        broken[i] = 1
        items[i] += 1
        total += 1

    for done in range(1, 3 * engine.CALLS_BEFORE_SHORTCUT):
        with pytest.raises(OSError, match="unwritable"):
            gpu.parallel_for(2, body)
        assert (items, total) == ([done] * 2, 2 * done)
