"""Python's data model where it is easy to get wrong: dispatch, descriptors, identity, and classes that change."""

import abc
import functools
import math
from typing import NamedTuple

import numpy as np
import pytest

from parallelgpu import CompileError, GpuError

from oracle import compare, like_python


class Base:
    @classmethod
    def make(cls):
        return cls()

    def size(self):
        return 1


class Derived(Base):
    def size(self):
        return super().size() + 1


class Leaf(Derived):
    def __new__(cls):
        return super().__new__(cls)

    @classmethod
    def make(cls):
        return super().make()


@like_python
def test_each_of_several_classes_keeps_its_methods_and_attributes(gpu):
    shapes, out = [Base(), Derived(), Leaf()] * 2, [None] * 6

    @gpu.parallel_for(6)
    def _(i):
        made = Leaf.make() if i % 2 else Base.make()
        made.count = i
        made.count += 1
        out[i] = shapes[i].size(), made.size(), made.count

    return out


class Link:
    def __init__(self, value, rest):
        self.value, self.rest = value, rest


@like_python
def test_a_chain_grows_at_its_head(gpu):
    out = [0] * 6

    @gpu.parallel_for(6)
    def _(i):
        head = None
        for k in range(i):
            head = Link(k + 1, head)
        while head:
            out[i], head = out[i] * 10 + head.value, head.rest

    return out


class Scaled:
    def __rmul__(self, factor):
        return factor / 3


class ScaledPair(NamedTuple):
    x: int
    y: int
    __rmul__ = Scaled.__rmul__


@like_python
def test_a_numpy_scalar_meets_an_object_as_numpy_has_it(gpu):
    factors, out = np.arange(5, dtype=np.float32), [None] * 5

    @gpu.parallel_for(5)
    def _(i):
        out[i] = factors[i] * Scaled(), (factors[i] * ScaledPair(1, 2))[1], i * ScaledPair(1, 2)

    return out


@like_python
def test_classes_and_functions_are_read_afresh(gpu):
    scope, results = {}, []  # with no __name__, as `exec` often has it
    exec("class Upper:\n    k = 1\nclass Lower(Upper):\n    def get(self): return self.k", scope)
    upper, lower = scope["Upper"], scope["Lower"]

    @functools.wraps(math.sqrt)
    def root(x):
        return math.sqrt(x) + root.offset

    def body(i):
        results[-1][i] = lower().get(), bool(lower()), root(i)

    root.offset = 0
    for owner, name, value in ((upper, "k", 2), (lower, "k", 3), (upper, "__len__", lambda _: 0), (root, "offset", 1)):
        setattr(owner, name, value)
        results.append([None] * 2)
        gpu.parallel_for(2, body)
    return results


@like_python
def test_a_recursion_may_end_at_its_first_call(gpu):
    out = np.zeros((2, 3))

    def nested(depth, x):
        return x if depth == 0 else 2 * nested(depth - 1, x + 1)

    def body(i):
        out[depth, i] = nested(depth, i)

    for depth in range(2):
        gpu.parallel_for(3, body)
    return out


class Slotted:
    __slots__ = ("x",)


class Abstract(abc.ABC):
    @abc.abstractmethod
    def run(self): ...


class Odd:
    def __init__(self, result=None):
        return result  # noqa: PLE0101

    def __len__(self):
        return -1  # noqa: PLE0303


@pytest.mark.parametrize(
    ("body", "kind"),
    [
        (lambda i: setattr(Slotted(), "y", i), AttributeError),
        (lambda i: Slotted().x, AttributeError),
        (lambda i: Abstract(), TypeError),
        (lambda i: Base(i), TypeError),
        (lambda i: Odd(i), TypeError),
        (lambda i: len(Odd()), ValueError),
        (lambda i: math.atan2(i), TypeError),
        (lambda i: min(i, 1, default=2), TypeError),
        (lambda i: np.ones(2)[..., i, ...], IndexError),
        (lambda i: np.ones(2)[i][0], IndexError),
        (lambda i: ScaledPair(*range(i + 1)), TypeError),
    ],
)
def test_misuse_raises_as_in_python(gpu, body, kind):
    compare(gpu, lambda gpu: gpu.parallel_for(2, body), raises=kind)


class Doubling:
    def __set__(self, instance, value):
        instance.hidden = 2 * value


class Described:
    doubled = Doubling()

    @functools.cached_property
    def cached(self):
        return 1


class Intercepting:
    def __getattribute__(self, name):
        return 7


@pytest.mark.parametrize(
    "body",
    [
        lambda i: setattr(Described(), "doubled", i),
        lambda i: Described().cached,
        lambda i: Intercepting(),
        lambda i: isinstance(i, "int"),
    ],
)
def test_what_cannot_be_followed_is_refused(gpu, body):
    with pytest.raises(CompileError):
        gpu.parallel_for(2, body)


@pytest.mark.parametrize("look", [lambda x: x in [x], lambda x: (x, 1) == (x, 1), lambda x: {x: 1}[x]])
def test_nans_whose_identity_matters_raise(gpu, look):
    values = [1.0, math.nan]
    with pytest.raises(ValueError, match=r"(?s)two NaNs.*iteration 1"):
        gpu.parallel_for(2, lambda i: look(values[i]))


def test_spreading_a_varying_number_of_items_has_a_limit(gpu):
    with pytest.raises(GpuError, match=r"(?s)at most 8 items.*iteration 9"):
        gpu.parallel_for(10, lambda i: math.hypot(*range(i)))


def test_printing_an_int_that_does_not_fit_changes_nothing(gpu, capsys):
    out = np.zeros(3)
    with pytest.raises(OverflowError):
        gpu.parallel_for(3, lambda i: (out.fill(1), print((i * 2**62, i))))
    assert (out.any(), capsys.readouterr().out) == (False, "")
