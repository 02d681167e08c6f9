"""Formatting is done late, and some iterables and cached properties early. Neither may change the answer."""

import collections
import dataclasses
import functools
import statistics
import types

import numpy as np
import pytest
from expressions import ITERATIONS, body_of, check, split

from parallelgpu import CompileError

from oracle import compare, like_python

NAMES = {"TEMPLATE": "%d of %d", "SPEC": "d", "ODD": np.array([1, 2, np.nan, 4, 5, 6, 7])}
FAULTY_FORMATS = """
    f'{x:d}'; f'{n:.2s}'; f'{text:.1f}'; f'{z:%}'; f'{row:.2f}'; f'{few:5}'; f'{Point(x):>9}'; f'{(n, k):5}'; hex(x)
    f'{x if k else None:.2f}'; f'{x:.{k - 1}f}'; f'{n:c}'; f'{n * n << 20:c}'; f'{x:{SPEC}}'; format(x, SPEC)
    '%d %d' % (n,); '%d' % text; '%s %d' % (x, ODD[i]); TEMPLATE % n; '{} {}'.format(n); '{a}'.format(b=n)
    '%d' % few; '%s %s' % row; '%s %d' % (few, text); '%.1f' % Point(x); '{:5}'.format(few); '{:.1f}'.format(row)
    '{} {}'.format(Point(x)); '{0[0]}'.format(Point(x)); '{0.x} {1:d}'.format(Point(x), x); f'{Pair(n, k):5}'
"""


@pytest.mark.parametrize("text", split(FAULTY_FORMATS))
def test_faulty_formatting_fails_though_nothing_shows_it(gpu, text):
    body = body_of([f"({text}, 0)[1]"], **NAMES)
    compare(gpu, lambda gpu: gpu.parallel_for(ITERATIONS, body), raises=Exception)


def test_sound_formatting_passes(gpu):
    sound = """
        f'{x:{n}.{k}f}'; f'{n + 99:c}'; '{0[3]}'.format(text); '%c %d %s' % (text[0], x, few); TEMPLATE % (n, k)
        f'{n if k else x:.1f}'; f'{n:{SPEC}}'; f'{text:>{k}}'; f'{row}'; '%d' % octet; '{0.second}'.format(Pair(n, k))
        '{:,{}}'.format(n, SPEC); '{0[2]}'.format(f'{n + 999}'); ('{%d}' % (k * 0)).format(x)
        '%d %d' % Pair(n, k); '{0[1]:.1f} {1.x:5}'.format(row, Point(x)); '{:.{.y}f}'.format(x, Point(x, k))
        '{!s:9}'.format(few); '%s' % few; '%*d' % (Level.LOW if k else Level.HIGH, n); f'{np.array(x):.1f}'
    """
    check(gpu, sound, **NAMES)


def each(items):
    yield from items


def through_an_element(i, rows):
    for k, (a, b) in enumerate(zip(each(rows[i]), (rows[i, k - 1] for k in range(20)), strict=False)):
        rows[i, k] = a + b


def through_a_variable(i, rows):
    total = 1
    for a, b in zip(each(rows[i]), (total for _ in range(20)), strict=True):
        total += a * b


def through_a_short_list(i, rows):
    items = [i, 1, 2]
    for a, b in zip(each(range(3)), each(items), strict=False):
        items[-1] = rows[i, a] = a + b


def through_a_long_list(i, rows):
    items = list(rows[i])
    for total in map(max, each(rows[i]), each(items)):
        items[-1] += total


@pytest.mark.parametrize("change", [through_an_element, through_a_variable, through_a_short_list, through_a_long_list])
def test_a_gathered_generator_may_not_miss_a_change(gpu, change):
    rows = np.ones((3, 20), int)
    with pytest.raises(CompileError, match="while changing what it reads"):
        gpu.parallel_for(3, lambda i: change(i, rows))


@like_python
def test_iterables_beside_others_see_what_python_sees(gpu):
    rows, out = np.arange(60).reshape(3, 20), np.zeros((3, 20), int)

    @gpu.parallel_for(3)
    def _(i):
        scale, total = 2, 0
        pairs = zip(each(rows[i]), (scale * x for x in rows[i]), (scale + k for k in range(20)), strict=True)
        scale = i
        for k, (a, b, c) in enumerate(pairs):
            total += a * b + c
            out[i, k] = total
        for k, x in enumerate(map(max, (out[i, k - 1] + 1 for k in range(20)), rows[i])):
            out[i, k] += x
        queue, table = collections.deque(rows[i, :4]), {1: i, 2: 5}
        for k, x in zip(range(4), queue, strict=False):
            queue[-1] += x + k
        for key, x in zip(table, queue, strict=False):
            table[key] += x
        items = list(rows[i])
        for _ in range(i):
            items = [a + b for a, b in zip(items, (x // 2 for x in items), strict=True)]
        rows[i, :3] = queue[-1], table[2], items[5]

    return rows, out


@like_python(raises=ValueError)
@pytest.mark.parametrize("lengths", [(2, 3, 3), (3, 2, 3), (3, 3, 2), (4, 3, 3), (3, 4, 3), (3, 3, 4)])
def test_a_strict_zip_of_a_generator(gpu, lengths):
    a, b, c = map(np.arange, lengths)
    return gpu.sum(2, lambda i: sum(map(sum, zip(a, each(b), c, strict=True))))


class Series:
    def __init__(self):
        self.values, self.items, self.gain, self.out = np.arange(4.0), [1.0, 2.0], 2.0, np.zeros(4)

    def amplified(self):
        return [self.gain * k for k in range(3)]

    @functools.cached_property
    def total(self):
        return self.values.sum() + sum(self.items) + self.amplified()[-1]

    @staticmethod
    def first_of(series):
        return series.values[0]

    @functools.cached_property
    def first(self):
        return self.first_of(self)

    @functools.cached_property
    def inner(self):
        return self.values[1:-1]


@pytest.mark.parametrize(
    "change",
    [
        lambda series: series.values.fill(1),
        lambda series: series.items.reverse(),
        lambda series: setattr(series, "gain", 3.0),
    ],
)
def test_a_cached_property_may_not_miss_a_change(gpu, change):
    one, many = Series(), [Series(), Series()]
    for body in (lambda i: (change(one), one.total), lambda i: (change(many[i]), many[i].total)):
        with pytest.raises(CompileError, match="Series may compute"):
            gpu.parallel_for(1, body)


@pytest.mark.parametrize("name", ["total", "first"])
def test_a_cached_property_may_not_miss_a_change_in_an_earlier_round(gpu, name):
    series, rounds = Series(), 3

    def body(i):
        for k in range(rounds):
            if k:
                series.out[k] = series.total if name == "total" else series.first
            series.values[k] += 1

    with pytest.raises(CompileError, match="Series may compute"):
        gpu.parallel_for(1, body)


@like_python
def test_a_cached_property_beside_changes_that_it_cannot_miss(gpu):
    one, many = Series(), [Series(), Series()]

    @gpu.parallel_for(4)
    def _(i):
        one.values[i] /= one.total

    @gpu.parallel_for(2)
    def _(i):
        one.out[i] = one.inner[i] = 5
        one.inner[i] += 1

    @gpu.for_each(many)
    def _(series):
        for k in range(4):
            series.out[k] = series.values[k] / series.total

    return one.values, one.out, [series.out for series in many]


class Table:
    def __init__(self):
        self.cells, self.width, self.gain = np.arange(4.0), 4, 2.0

    def __getitem__(self, k):
        return self.cells[k] * self.gain

    def __iter__(self):
        return iter(self.cells * self.gain)

    def __array__(self, dtype=None, copy=None):
        return self.cells * self.gain

    def __neg__(self):
        return -self[0]

    def corner(self):
        return self.cells[0] * self.gain


class Wrapper(Table):
    def corner(self):
        return super().corner()


class Corner:
    def __init__(self, table):
        self.value = table.cells[0] * table.gain


@dataclasses.dataclass
class LateCorner:
    table: object

    def __post_init__(self):
        self.value = self.table.cells[0] * self.table.gain


class Knob:
    def __init__(self, level):
        self.level = self.gain = level


class Bare:
    __init__ = Table.__init__


def sheet_with(compute):
    """A table that holds more of them, with a cached property."""
    sheet = type("Sheet", (Table,), {"summary": functools.cached_property(compute)})()
    sheet.inner, sheet.rows, sheet.helpers = Wrapper(), [Table()], types.ModuleType("helpers")
    sheet.getter, sheet.helpers.corner = functools.partial(Table.corner, sheet), Table.corner
    sheet.bare = Bare()
    return sheet


FIELDS = "cells", "gain"
ROUTES = {
    "item": lambda self: self[0],
    "item, by another name": lambda this: this[0],
    "iteration": lambda self: sum(self),
    "conversion": lambda self: np.sum(self),
    "operator": lambda self: -self,
    "item of a field": lambda self: self.inner[0],
    "method of a field": lambda self: self.inner.corner(),
    "constructor": lambda self: Corner(self.bare).value,
    "constructor of a dataclass": lambda self: LateCorner(self.bare).value,
    "item of an item": lambda self: sum(row[0] for row in self.rows),
    "function in a field": lambda self: self.getter(),
    "function in a module": lambda self: self.helpers.corner(self),
    "getattr": lambda self: sum(np.sum(getattr(self, name)) for name in FIELDS),
    "vars": lambda self: vars(self)["cells"][0] * vars(self)["gain"],
}


@pytest.mark.parametrize("change", [lambda table: table.cells.fill(7), lambda table: setattr(table, "gain", 3.0)])
@pytest.mark.parametrize("route", ROUTES)
def test_a_cached_property_may_not_miss_a_change_by_any_route(gpu, route, change):
    sheet = sheet_with(ROUTES[route])
    changed = sheet.inner if "of a field" in route else sheet.rows[0] if "of an item" in route else sheet
    changed = sheet.bare if "constructor" in route else changed
    with pytest.raises(CompileError, match="Sheet may compute"):
        gpu.parallel_for(1, lambda i: (change(changed), sheet.summary))


@like_python
def test_a_cached_property_beside_special_methods_that_it_does_not_use(gpu):
    sheet = sheet_with(lambda self: statistics.mean(self.width * k for k in range(self.inner.width)))

    @gpu.parallel_for(4)
    def _(i):
        sheet.cells[i] = sheet[i] + 1
        sheet.inner.cells[i] = sheet.cells[i] * sheet.summary

    return sheet.cells, sheet.inner.cells


@like_python
def test_a_cached_property_may_make_an_object_with_a_field_that_the_loop_sets(gpu):
    sheet = sheet_with(lambda self: Knob(self.width).level)
    gpu.parallel_for(1, lambda i: setattr(sheet, "gain", sheet.summary / 8))
    return sheet.gain
