"""Structured arrays, and the standard library's buffers."""

import array

import numpy as np
import pytest

from parallelgpu import CompileError

from oracle import compare, like_python

FIELDS = [("alive", "?"), ("mass", "f8"), ("at", "f4", (3,)), ("tag", [("id", ">i2"), ("z", "c8")]), ("name", "U3")]


@pytest.mark.parametrize("align", [False, True])
@like_python
def test_structured_arrays(gpu, align):
    bodies, pairs = np.zeros(11, np.dtype(FIELDS, align=align)), np.zeros((11, 2), "i4,f4")
    bodies["mass"], bodies["name"] = np.arange(11), "abc"
    backwards = bodies[::-1]

    @gpu.parallel_for(11)
    def _(i):
        body = backwards[i]
        body["at"][1] = body["mass"] / 2
        body["at"] += 1
        body["tag"] = i * 300, i * 1j
        backwards["alive"][i] = body[1] > 4
        pairs[i, 0] = i, backwards[i]["tag"]["z"].imag
        pairs[i, 1] = pairs[i, 0]
        whole, real = pairs[i, 1]
        pairs[i, 1]["f1"] = whole + real + (pairs[i, 0] == pairs[i, 1])

    return bodies, pairs


@like_python
def test_record_arrays_and_for_each(gpu):
    records = np.rec.fromarrays([np.arange(5.0), np.arange(5)], names="x,n")
    first = records.copy()[3]

    @gpu.for_each(records)
    def _(record):
        record.x += records.n[record.n] * first.x

    return np.asarray(records)


@like_python
def test_shared_updates_of_fields(gpu):
    packed, aligned = np.zeros(2, "u1,i8"), np.zeros(2, "i4,f4")

    def count(table):
        def body(i):
            table[i * i % 3]["f1"] += 1

        gpu.parallel_for(50_001, body)
        return table

    return count(packed), count(aligned)


@like_python
def test_stdlib_buffers_share_memory_and_give_python_scalars(gpu):
    octets, reals, out = bytearray(range(200, 232)), array.array("f", range(8)), [0] * 8
    words, same = memoryview(octets).cast("I"), np.frombuffer(reals, np.float32)

    @gpu.parallel_for(8)
    def _(i):
        octets[4 * i] = i
        reals[i] /= 3
        out[i] = words[i] * 4, octets[4 * i + 1] + 200, same[i], sum(octets[4 * i : 4 * i + 2]), reals[i]
        octets[4 * i + 2 : 4 * i + 4] = b"ok"

    return octets, reals, out


@pytest.mark.parametrize(
    ("make", "value", "error"),
    [
        (lambda: bytearray(2), 256, ValueError),
        (lambda: array.array("b", [0, 0]), -129, OverflowError),
        (lambda: array.array("i", [0, 0]), 1.5, TypeError),
        (lambda: memoryview(b"ab"), 1, TypeError),
    ],
)
def test_bad_stores_raise_as_in_python(gpu, make, value, error):
    def case(gpu):
        target = make()

        @gpu.parallel_for(2)
        def _(i):
            target[i] = value

    compare(gpu, case, raises=error)


@like_python
def test_a_memory_map(gpu, tmp_path):
    mapped = np.memmap(tmp_path / gpu.backend, np.int32, "w+", shape=(9,))

    @gpu.parallel_for(9)
    def _(i):
        mapped[i] = i * i

    mapped.flush()
    return np.fromfile(tmp_path / gpu.backend, np.int32)


class Doubling(list):
    def __iter__(self):
        return (2 * item for item in list.__iter__(self))


class Odd(int):
    def __add__(self, other):
        return 0


@pytest.mark.filterwarnings("ignore::PendingDeprecationWarning")
def test_subclasses_that_behave_differently_are_refused(gpu):
    masked, out = np.ma.masked_array([1, 2], [0, 1]), np.zeros(2)
    for data in (masked, np.matrix([[1], [2]]), [masked[:1], masked[1:]], Doubling([1, 2]), [Odd(1), Odd(2)]):

        def body(i):
            out[i] = data[i] + 1

        with pytest.raises(CompileError, match="`data"):
            gpu.parallel_for(2, body)
