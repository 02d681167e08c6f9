"""Plain Python as the oracle: runs one case on a back end and sequentially, and compares the two.

@like_python
def test_doubling(gpu):
    out = np.zeros(9)

    @gpu.parallel_for(9)
    def _(i):
        out[i] = i * 2

    return out
"""

import contextlib
import dataclasses
import functools
import itertools
import operator
import warnings

import numpy as np
import pytest


def like_python(case=None, /, **options):
    """Turns a function of `gpu` (and other fixtures or parameters) into a test. The options are those of `compare`."""
    if case is None:
        return functools.partial(like_python, **options)

    @functools.wraps(case)
    def test(gpu, **arguments):
        compare(gpu, functools.partial(case, **arguments), **options)

    return test


def compare(gpu, case, *, ulp=0, raises=None):
    """`case(gpu)` must return what `case(Plain())` does, or raise the same type of exception from a loop.

    With `raises`, plain Python must raise that.
    """
    plain = Plain()
    try:
        with warnings.catch_warnings(action="ignore", category=RuntimeWarning):
            expected = case(plain)
    except Exception as error:
        if error is not plain.failure or not isinstance(error, raises or Exception):
            raise  # a mistake in the test itself
        with pytest.raises(type(error)) as caught:
            case(gpu)
        assert caught.type is type(error)
    else:
        assert raises is None, f"plain Python did not raise {raises.__name__}"
        assert expected is not None, "the case returns nothing to compare"
        assert_same(case(gpu), expected, ulp)


def assert_same(got, expected, ulp=0, where="result"):
    """Types must be equal, and floats equal to the bit (any NaN for a NaN) or within `ulp`."""
    assert type(got) is type(expected), f"{where}: {got!r} is not {expected!r}"
    if isinstance(expected, np.ndarray | np.generic | float | complex):
        _assert_same_array(np.asarray(got), np.asarray(expected), ulp, where)
    elif isinstance(expected, list | tuple):
        assert len(got) == len(expected), f"{where}: the lengths differ"
        for index, pair in enumerate(zip(got, expected, strict=True)):
            assert_same(*pair, ulp, f"{where}[{index}]")
    elif isinstance(expected, dict):
        assert list(got) == list(expected), f"{where}: the keys differ"
        for key in expected:
            assert_same(got[key], expected[key], ulp, f"{where}[{key!r}]")
    elif dataclasses.is_dataclass(expected):
        for field in dataclasses.fields(expected):
            assert_same(getattr(got, field.name), getattr(expected, field.name), ulp, f"{where}.{field.name}")
    else:
        assert got == expected, f"{where}: {got!r} is not {expected!r}"


def _assert_same_array(got, expected, ulp, where):
    assert (got.dtype, got.shape) == (expected.dtype, expected.shape), where
    for name in expected.dtype.names or ():
        _assert_same_array(got[name], expected[name], ulp, f"{where}[{name!r}]")
    if expected.dtype.names:
        return
    wrong = ~_are_close(got, expected, ulp) if expected.dtype.kind in "fc" else np.asarray(got != expected)
    if wrong.any():
        at = tuple(map(int, np.argwhere(wrong)[0]))
        pytest.fail(
            f"{where}{list(at) or ''}: {got[at]!r} is not {expected[at]!r} ({wrong.sum()} of {wrong.size} differ)"
        )


def _are_close(got, expected, ulp):
    def identical(one, other):
        return ((one == other) & (np.signbit(one) == np.signbit(other))) | (np.isnan(one) & np.isnan(other))

    close = identical(got.real, expected.real) & identical(got.imag, expected.imag)
    if ulp:
        with np.errstate(all="ignore"):
            close |= np.abs(got - expected) <= ulp * np.spacing(np.abs(expected))
    return np.asarray(close)


def points(space):
    axes = space if isinstance(space, tuple) else (space,)
    return itertools.product(*(axis if isinstance(axis, range) else range(axis) for axis in axes))


class PlainBuffer(np.ndarray):
    def to_array(self):
        return np.array(self)

    def copy_from(self, array):
        self[...] = array

    def copy_to(self, array):
        array[...] = self

    def close(self):
        pass


class PlainAppendBuffer:
    def __init__(self, dtype, capacity):
        self.dtype, self.capacity, self.items = dtype, capacity, []

    def append(self, value):
        self.items.append(value)

    def try_append(self, value):
        self.append(value)
        return len(self.items) - 1 if len(self.items) <= self.capacity else -1

    def to_array(self):
        assert len(self.items) <= self.capacity
        return np.array(self.items, self.dtype)

    def reset(self):
        self.items = []


class Plain:
    """`Gpu`'s methods as sequential Python. A failing loop is not rolled back."""

    backend, device_name, is_gpu = "plain", "plain", False
    append_buffer = PlainAppendBuffer

    def __init__(self):
        self.failure = None  # what a loop body last raised

    def _each(self, function, arguments):
        try:
            return [function(*each) for each in arguments]
        except Exception as error:
            self.failure = error
            raise

    def _values(self, source, fn):
        return np.ravel(np.asarray(source)) if fn is None else self._each(fn, points(source))

    def parallel_for(self, *args):
        if not callable(args[-1]):
            return lambda body: self.parallel_for(*args, body) or body
        *space, body = args
        self._each(body, points(space[0] if len(space) == 1 else range(*space)))
        return None

    def for_each(self, items, body=None):
        if body is None:
            return lambda body: self.for_each(items, body) or body
        self._each(body, zip(items, strict=True))
        return None

    def map(self, fn, *arrays, out=None):
        together = np.broadcast(*arrays)
        result = np.array(self._each(fn, together)).reshape(together.shape)
        if out is None:
            return result
        out[...] = result
        return out

    def sum(self, source, fn=None):
        values = self._values(source, fn)
        if len(values) and isinstance(values[0], tuple):
            return tuple(map(np.sum, zip(*values, strict=True)))
        return np.sum(values)

    def _reduce_with(self, reduction, source, fn=None):
        return reduction(self._values(source, fn))

    min = functools.partialmethod(_reduce_with, np.min)
    max = functools.partialmethod(_reduce_with, np.max)
    argmin = functools.partialmethod(_reduce_with, np.argmin)
    argmax = functools.partialmethod(_reduce_with, np.argmax)
    any = functools.partialmethod(_reduce_with, np.any)
    all = functools.partialmethod(_reduce_with, np.all)

    def reduce(self, source, combine, identity, value=None):
        values = source if isinstance(source, list) else self._values(source, value)
        return functools.reduce(combine, values, identity)

    def collect(self, space, fn):
        return np.array([value for value in self._values(space, fn) if value is not None])

    def upload(self, array):
        return np.array(array).view(PlainBuffer)

    def allocate(self, shape, dtype):
        return np.zeros(shape, dtype).view(PlainBuffer)

    def resident(self, *arrays):
        return contextlib.nullcontext(arrays)

    def scan(self, array, combine=operator.add):
        return np.array(list(itertools.accumulate(array, combine)), array.dtype).view(type(array))

    def sort(self, array):
        return np.sort(array, kind="stable")

    def argsort(self, array):
        return np.argsort(array, kind="stable")

    def unique(self, array):
        return np.unique(array).view(type(array))

    def histogram(self, array, bins, range):
        return np.histogram(array, bins, range)
