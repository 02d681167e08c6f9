"""The oracle must notice each kind of difference, or every test that leans on it is hollow."""

import numpy as np
import pytest

from oracle import Plain, assert_same, compare

FAILURES = (AssertionError, pytest.fail.Exception)
ONE_ULP_UP = np.nextafter(np.float32(1), np.float32(2))


@pytest.mark.parametrize(
    ("got", "expected"),
    [
        (1, 1.0),
        (True, 1),
        (0.0, -0.0),
        ([1, 2], [1, 2, 3]),
        ({"a": [1]}, {"a": [2]}),
        (np.zeros(2, np.int32), np.zeros(2, np.int64)),
        (np.array([1, ONE_ULP_UP], np.float32), np.ones(2, np.float32)),
        (np.array([np.nan]), np.array([np.inf])),
        (complex(1, 0.0), complex(1, -0.0)),
        (np.array([(1, 2.0)], "i4,f4"), np.array([(1, 3.0)], "i4,f4")),
    ],
)
def test_differences_are_noticed(got, expected):
    assert_same(expected, expected)
    with pytest.raises(FAILURES):
        assert_same(got, expected)


def test_tolerance_is_counted_in_ulp():
    assert_same(ONE_ULP_UP, np.float32(1), ulp=1)
    with pytest.raises(FAILURES):
        assert_same(np.nextafter(ONE_ULP_UP, np.float32(2)), np.float32(1), ulp=1)


def test_exceptions_are_compared_only_when_a_loop_raises_them():
    def divides_by_zero(gpu):
        gpu.parallel_for(2, lambda i: 1 // i)

    class RunsNothing(Plain):
        def parallel_for(self, *args):
            pass

    compare(Plain(), divides_by_zero, raises=ZeroDivisionError)
    with pytest.raises(FAILURES):
        compare(RunsNothing(), divides_by_zero)
    with pytest.raises(KeyError):
        compare(Plain(), lambda gpu: {}["a mistake"])
