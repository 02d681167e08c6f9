"""The launch logic that CUDA and OpenCL share, over a driver that only keeps accounts."""

import random
from contextlib import contextmanager, nullcontext
from dataclasses import replace

import pytest

from parallelgpu import CapacityError, CompileError, ir
from parallelgpu.backend.c_family import Axis, CDevice, Dialect, Limits, device
from parallelgpu.backend.c_family.accumulations import find_accumulators
from parallelgpu.backend.c_family.grid import LARGEST_BOX, fit_grid, next_box

LIMITS = Limits(
    memory=1 << 20,
    scratch=1 << 16,
    argument_bytes=1024,
    units=4,
    threads=1024,
    smallest_group=32,
    largest_group=256,
    row_groups=65535,
)


class Ledger:
    """Its clock advances by `cost` seconds an iteration."""

    dialect = Dialect(*[""] * 5, (Axis("", "", "", ""),) * 2, "", "", {}, {}, {}, {})
    limits, shares_host_memory, largest_group = LIMITS, False, 1024

    def __init__(self):
        self.held, self.reservations, self.boxes = {}, 0, []
        self.now, self.cost = 0.0, 0.0

    def reserve(self, size):
        if sum(self.held.values()) + size > self.limits.memory:
            raise CapacityError("full")
        self.reservations += 1
        self.held[self.reservations] = size
        return self.reservations

    def release(self, pointer):
        del self.held[pointer]

    def build(self, kernel, source):
        self.numbers = source.numbers
        return self

    @contextmanager
    def bind(self, pointers):
        yield lambda grid, numbers: self.boxes.append(self.numbers.unpack(numbers)[:4])
        self.wait()

    def wait(self):
        self.now += 1e-5 + self.cost * self.boxes[-1][2] * self.boxes[-1][3]


@pytest.fixture
def ledger(monkeypatch):
    ledger = Ledger()
    monkeypatch.setattr(device, "perf_counter", lambda: ledger.now)
    return ledger


def launches(ledger, program, count, cost, scalars=()):
    ledger.boxes, ledger.cost = [], cost
    program.launch([count], scalars, [])
    sizes = [columns for _, _, columns, _ in ledger.boxes]
    assert [box[0] for box in ledger.boxes] == [sum(sizes[:k]) for k in range(len(sizes))]
    assert sum(sizes) == count
    return sizes


def test_short_work_is_one_launch(sketch, ledger):
    program = sketch(on=CDevice(ledger)).program()
    assert len(launches(ledger, program, 4000, 1e-9)) == 1
    assert len(launches(ledger, program, 10**7, 1e-9)) <= 3
    assert len(launches(ledger, program, 10, 1e-9)) == 1
    assert len(launches(ledger, program, 10**7, 1e-9)) == 1


@pytest.mark.parametrize(("count", "cost"), [(10**7, 1e-6), (2**33 + 5, 1e-9), (2**35, 1e-12)])
def test_long_work_is_split(sketch, ledger, count, cost):
    sizes = launches(ledger, sketch(ir.I64, on=CDevice(ledger)).program(), count, cost)
    assert max(sizes) <= min(device.LAUNCH_SECONDS / cost, LARGEST_BOX)
    assert len(sizes) <= 10 + max(1.1 * count * cost / device.LAUNCH_SECONDS, count / LARGEST_BOX)


def test_a_new_trip_count_is_measured_afresh(sketch, ledger):
    k = sketch(on=CDevice(ledger))
    with k.counting(k.scalar(ir.I32, 0)):
        pass
    launches(ledger, k.program(), 10**6, 1e-9, [1])
    assert max(launches(ledger, k.program(), 10**6, 1e-5, [10_000])) <= 10_000


def test_grids_cover_their_boxes_within_the_limits():
    rng = random.Random(0)
    for _ in range(3000):
        columns, rows, most = (rng.randint(1, 1 << rng.randrange(bits)) for bits in (40, 23, 31))
        limits = replace(LIMITS, row_groups=rng.choice([3, 65535]), threads=rng.choice([1024, 270_336]))
        largest, position = rng.choice([1, 96, 1024]), rng.choice([0, rng.randrange(columns * rows)])
        box, grid = fit_grid(next_box(position, most, columns, rows), limits, largest, rng.random() < 0.5)
        assert box.row * columns + box.column == position
        assert 1 <= box.columns * box.rows <= most
        assert box.column + box.columns <= columns
        assert box.row + box.rows <= rows
        assert box.rows == 1 or box.columns == columns
        assert grid.group[0] * grid.group[1] <= min(largest, limits.largest_group)
        assert grid.groups[1] <= limits.row_groups
        for needed, groups, group, turns in zip(box[2:], grid.groups, grid.group, grid.turns, strict=True):
            assert (groups - 1) * group * turns < needed <= groups * group * turns < 2**31


def test_freed_memory_serves_again(ledger):
    pooled = CDevice(ledger)
    for size in range(100_000, 100_100):
        pooled.allocate(size).free()
    assert ledger.reservations == 1


def test_two_threads_never_take_one_allocation(ledger):
    pooled, taken = CDevice(ledger), []

    class Overtaken(dict):
        def copy(self):
            pooled.pool._idle = dict(self)
            taken.append(pooled.allocate(10))  # as another thread might
            return self

    pooled.allocate(10).free()
    pooled.pool._idle = Overtaken(pooled.pool._idle)
    assert pooled.allocate(10).pointer != taken[0].pointer


def test_idle_memory_is_bounded_and_gives_way(ledger):
    pooled = CDevice(ledger)
    for each in [pooled.allocate(size) for size in [100_000] * 8 + [1] * 200]:
        each.free()
    assert 0 < sum(ledger.held.values()) <= LIMITS.memory / 4
    assert len(ledger.held) < 100
    whole = pooled.allocate(LIMITS.memory)
    with pytest.raises(CapacityError, match=r"no room for 5 more bytes.*slices"):
        pooled.allocate(5)
    whole.free()
    assert not ledger.held


def test_idle_memory_gives_way_to_a_launch(sketch, ledger, monkeypatch):
    """A GPU reserves its threads' own memory at the first launch that needs so much."""
    pooled, needs = CDevice(ledger), []
    monkeypatch.setattr(ledger, "bind", lambda _: nullcontext(lambda *_: needs.append(ledger.reserve(LIMITS.memory))))
    pooled.allocate(1000).free()
    sketch(on=pooled).program().launch([1], [], [])
    assert list(ledger.held) == needs


def test_closing_releases_memory_that_is_freed_before_or_after(ledger):
    pooled = CDevice(ledger)
    before, after = pooled.allocate(10), pooled.allocate(10)
    before.free()
    pooled.close()
    after.free()
    assert not ledger.held


def test_too_many_arguments(sketch, ledger):
    k = sketch(on=CDevice(ledger))
    for _ in range(200):
        k.scalar(ir.I64, 0)
    with pytest.raises(CompileError, match=r"(?s)allows 1024.*into an array"):
        k.program()


@pytest.mark.parametrize(
    ("other", "expected"),
    [
        (lambda k, s, at: None, 1),
        (lambda k, s, at: k.atomic("add", s, k.i, k.i), 1),
        (lambda k, s, at: k.atomic("max", s, ir.const(ir.I32, 1), k.i), 2),
        (lambda k, s, at: k.atomic("max", s, at, k.i), 0),
        (lambda k, s, at: k.atomic("max", s, k.i, k.i), 0),
        (lambda k, s, at: k.load(ir.I32, s, at), 0),
        (lambda k, s, at: k.op("add", k.atomic("add", s, at, k.i), 1), 0),
    ],
)
def test_only_updates_that_nothing_observes_are_privatised(sketch, ledger, other, expected):
    k, storage, at = sketch(on=CDevice(ledger)), ir.Storage("total"), ir.const(ir.I32, 0)
    k.atomic("add", storage, at, k.i)
    other(k, storage, at)
    assert len(find_accumulators(ir.Kernel("", k.indices, [], [storage], k.body))) == expected
