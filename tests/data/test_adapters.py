"""Registered collections and values. Each test has classes of its own, since a registration lasts."""

import datetime
from dataclasses import dataclass
from decimal import Decimal
from fractions import Fraction

import numpy as np
import pytest

import parallelgpu
from parallelgpu import CompileError, Snapshot
from parallelgpu.api.plugins import Plugins
from parallelgpu.runtime.engine import Engine


@pytest.fixture
def ring():
    class Ring:
        def __init__(self, items, read_only=False):
            self.items, self.read_only, self.commits = items, read_only, []

        def commit(self, array):
            self.commits.append(array.tolist())
            self.items[:] = array.tolist()

    parallelgpu.register_collection(Ring, lambda r: Snapshot(np.array(r.items), r.read_only, r.items, r.commit))
    return Ring


def test_one_commit_for_each_storage_that_was_written(gpu, ring):
    def run(a, b, c):
        @gpu.parallel_for(len(a.items))
        def _(i):
            a[i] += c[-1 - i]
            b[i] *= 2

    items = [1, 2, 3]
    a, twin, source = ring(items), ring(items), ring([10, 20, 30], read_only=True)
    run(a, twin, source)
    assert (items, a.commits + twin.commits, source.commits) == ([62, 44, 26], [[62, 44, 26]], [])
    a, b = ring([1, 2, 3]), ring([1, 2, 3])
    run(a, b, source)
    assert (a.commits, b.commits) == ([[31, 22, 13]], [[2, 4, 6]])

    a = ring([1, 2, 3])
    with pytest.raises(IndexError):
        run(a, b, ring([5], read_only=True))
    with pytest.raises(ValueError, match="read-only"):
        run(a, source, source)
    assert (a.items, a.commits) == ([1, 2, 3], [])


def test_registering_later_recompiles(gpu):
    class Box:
        data = np.arange(3)

        def __getitem__(self, i):
            return -1

    box, out = Box(), np.zeros(3, np.int64)

    def body(i):
        out[i] = box[i]

    for adapter, expected in ((None, [-1] * 3), (lambda b: Snapshot(b.data), [0, 1, 2])):
        if adapter:
            parallelgpu.register_collection(Box, adapter)
        gpu.parallel_for(3, body)
        assert out.tolist() == expected

    for adapter, error in ((lambda b: b.data, TypeError), (lambda b: int("no"), ValueError)):
        parallelgpu.register_collection(Box, adapter)
        with pytest.raises(error):
            gpu.parallel_for(3, body)
    with pytest.raises(TypeError, match="only a class"):
        parallelgpu.register_collection(box, Snapshot)


def test_a_registered_value_is_itself_or_its_device_value(gpu):
    @dataclass
    class Money:
        cents: int

    parallelgpu.register_value(Money, to_device=lambda m: m.cents, from_device=Money)
    prices, fee, out = [Money(100), Money(250), None], Money(5), np.zeros(2, np.int64)

    @gpu.parallel_for(2)
    def _(i):
        prices[i] = Money(prices[i].cents + fee.cents)

    assert prices == [Money(105), Money(255), None]
    untouched = prices[0]

    @gpu.parallel_for(2)
    def _(i):
        out[i] = prices[i]
        if prices[i] > 200:
            prices[i] = prices[i] * 2 + fee

    assert (prices, out.tolist()) == ([Money(105), Money(515), None], [105, 255])
    assert prices[0] is untouched

    def unsupported(i):
        out[i] = prices[i].cents
        open("file")  # noqa: PTH123

    with pytest.raises(CompileError, match="open"):
        gpu.parallel_for(2, unsupported)


def test_a_plugin_registers_types(gpu):
    class Plugin:
        @parallelgpu.hookimpl
        def parallelgpu_register(self, registry):
            registry.register_value(datetime.date, datetime.date.toordinal, datetime.date.fromordinal)
            registry.register_value(Decimal, float)
            registry.register_value(Fraction, Fraction.as_integer_ratio, lambda pair: Fraction(*pair))

    loaded = Plugins([("dates", Plugin)])
    engine = Engine(gpu._engine.device, loaded.registry, loaded.manager, gpu.options, gpu.is_gpu)
    days, shares, rate = [datetime.date(2024, 2, 28), datetime.date(1, 1, 5)], [Fraction(1, 3)] * 2, Decimal("0.5")

    def body(i):
        days[i] += int(shift * rate)
        top, bottom = shares[i]
        shares[i] = top + i, bottom

    shift = 4
    engine.run(2, body)
    expected = [datetime.date(2024, 3, 1), datetime.date(1, 1, 7)], [Fraction(1, 3), Fraction(2, 3)]
    assert (days, shares) == expected
    shift = -100
    with pytest.raises(ValueError, match="ordinal"):
        engine.run(2, body)
    assert (days, shares) == expected
