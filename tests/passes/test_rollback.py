"""A failing loop leaves host data as it was, and no loop disturbs bytes that are not its own."""

import math
import re
import tracemalloc

import numpy as np
import pytest

from parallelgpu.runtime import rollback


def peak_memory(call):
    call()
    tracemalloc.start()
    try:
        call()
        return tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()


@pytest.fixture
def eager_rehearsals(monkeypatch):
    monkeypatch.setattr(rollback, "_WORTH_A_COMPILATION", 0)


def test_a_proved_loop_copies_nothing(gpu):
    source, out = np.ones(1 << 20), np.zeros(1 << 20)

    def body(i):
        out[i] = source[i] + source[i - 1]

    assert peak_memory(lambda: gpu.parallel_for(len(out), body)) < out.nbytes // 10
    assert (out == 2).all()


def test_a_large_array_of_any_length_is_restored_whole(gpu):
    out = np.random.default_rng(0).integers(1, 256, 3_000_001, np.uint8)
    out[-1] = 0
    before = out.copy()

    def body(i):
        out[i] = 255 // int(out[i])

    with pytest.raises(ZeroDivisionError):
        gpu.parallel_for(len(out), body)
    assert (out == before).all()


@pytest.mark.usefixtures("eager_rehearsals")
def test_a_sparse_scatter_copies_nothing(gpu):
    places, out = np.arange(0, 1 << 20, 1 << 12), np.zeros(1 << 20)

    def body(i):
        out[places[i]] += i

    assert peak_memory(lambda: gpu.parallel_for(len(places), body)) < out.nbytes // 10
    before, places[200] = out.copy(), 1 << 20
    with pytest.raises(IndexError):
        gpu.parallel_for(len(places), body)
    assert (out == before).all()
    assert out[places[:200]].tolist() == list(range(0, 400, 2))


@pytest.mark.usefixtures("eager_rehearsals")
@pytest.mark.parametrize("after_the_store", [False, True])
def test_a_check_may_read_what_the_loop_writes(gpu, after_the_store):
    values = np.full((1 << 16, 2), 4.0)
    values[-1] = 1 if after_the_store else -1

    def body(i):
        values[i, i % 2] -= 2 * after_the_store
        values[i, 0] = math.sqrt(values[i, 1])

    before = values.copy()
    with pytest.raises(ValueError, match="iteration 65535"):
        gpu.parallel_for(len(values), body)
    assert (values == before).all()


@pytest.mark.usefixtures("eager_rehearsals")
@pytest.mark.parametrize(("start", "update"), [(0.5, math.log), (1e9, lambda x: int(x) * 2)])
def test_an_update_in_place_is_checked_only_on_its_old_value(gpu, start, update):
    values = np.full(100_003, start)

    @gpu.parallel_for(len(values))
    def _(i):
        values[i] = update(values[i])

    assert (values == values[0]).all()
    assert values[0] == pytest.approx(update(start))


class Meddler:
    """Stands between the runtime and a program, and writes to the gaps in mid-launch, as another thread might."""

    def __init__(self, program, gaps):
        self.program, self.gaps = program, gaps

    def launch(self, *args):
        self.gaps[...] = 7
        return self.program.launch(*args)


@pytest.mark.parametrize("rows", [range(8), range(2, 5), range(9)])
def test_the_gaps_of_a_view_are_left_alone(gpu, rows, monkeypatch):
    whole, expected = np.zeros((8, 6), np.int16), np.full((8, 6), 7, np.int16)
    left, right = whole[::-1, :3], whole[:, 3:]
    compile_ = gpu._engine.device.compile
    monkeypatch.setattr(gpu._engine.device, "compile", lambda kernel: Meddler(compile_(kernel), right))
    monkeypatch.setattr(gpu._engine, "_known", type(gpu._engine._known)())

    def body(r, c):
        left[r, c] = r + c

    expected[:, :3] = 0
    if len(rows) > len(whole):
        with pytest.raises(IndexError):
            gpu.parallel_for((rows, 3), body)
    else:
        gpu.parallel_for((rows, 3), body)
        expected[::-1, :3][rows] = np.add.outer(rows, range(3))
    assert (whole == expected).all()


@pytest.mark.usefixtures("eager_rehearsals")
@pytest.mark.parametrize("checked", ["row", "column", "both", "neither"])
def test_checks_that_run_first_leave_out_the_axes_that_they_ignore(gpu, checked):
    table, out = np.arange(10.0), np.zeros((400, 300))
    picks = np.zeros(out.shape, int)
    pick = {
        "row": lambda r, c: picks[r, 0],
        "column": lambda r, c: picks[0, c],
        "both": lambda r, c: picks[r, c],
        "neither": lambda r, c: picks[0, 0],
    }[checked]

    def body(r, c):
        out[r, c] += table[pick(r, c)] + 1

    for _ in range(20):
        gpu.parallel_for(out.shape, body)
    lowest = (123 * (checked in ("row", "both")), 45 * (checked in ("column", "both")))
    picks[lowest] = picks[-1, -1] = 10
    with pytest.raises(IndexError, match=re.escape(str(lowest))):
        gpu.parallel_for(out.shape, body)
    assert (out == 20).all()
