"""Other libraries' data. PyTorch and JAX are large, so only `nox -s interop` installs them."""

import ctypes
import operator
import subprocess
import sys

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest

from parallelgpu import CompileError
from parallelgpu.data import dlpack

from oracle import Plain, assert_same, like_python


def test_none_of_them_is_imported():
    code = (
        "import sys, parallelgpu; parallelgpu.devices(); print(*{'pandas', 'pyarrow', 'torch', 'jax'} & {*sys.modules})"
    )
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == ""


@like_python
def test_series(gpu):
    frame = pd.DataFrame({"price": np.arange(6) / 2, "count": np.arange(6, dtype=np.int8)})
    price, count, out = frame["price"], frame["count"], np.zeros(6)
    twin, backwards = count, price[::-1]

    @gpu.parallel_for(len(price))
    def _(i):
        count[i] += 1
        out[i] = price[i] * twin[i] + backwards.iloc[i] + sum(backwards) + (i + 1 in price)

    return out, count.to_numpy(), frame["count"].to_numpy()


def test_series_keep_their_own_rules(gpu):
    numbered, labelled = pd.Series([1, 2, 3]), pd.Series([1, 2, 3], index=[2, 0, 1])
    nullable, frame = pd.Series([1, None], dtype="Int64"), numbered.to_frame("a")

    def halve(i):
        numbered[i] = (i + 2) / 2

    for body, error, words in (
        (lambda i: numbered[i - 1], KeyError, "-1"),
        (halve, TypeError, "1.5"),
        (lambda i: labelled[i], CompileError, "iloc"),
        (lambda i: numbered.mean(), CompileError, "to_numpy"),
        (lambda i: nullable[i], CompileError, "Int64"),
        (lambda i: frame["a"][i], CompileError, "column"),
    ):
        with pytest.raises(error, match=words):
            gpu.parallel_for(2, body)
    assert numbered.tolist() == [1, 2, 3]


def test_arrow_arrays(gpu):
    def run(gpu, numbers, flags, lists, pairs):
        out = [None] * len(numbers)

        @gpu.parallel_for(len(numbers))
        def _(i):
            total = None if lists[i] is None else sum(len(row) + sum(x or 0 for x in row) for row in lists[i] if row)
            out[i] = numbers[i] and numbers[i] * 200, flags[-1 - i], total, pairs[i][1]

        return out

    arrays = (
        pa.chunked_array([pa.array([9, 1], pa.int8()), pa.array([None, 3, 4], pa.int8())]),
        pa.array([True, None, False, True, False]),
        pa.array([[[9]], [[1.5, None], None], None, [], [[], [2, 3]]], pa.list_(pa.large_list(pa.float32()))),
        pa.array([[i, -i] for i in range(5)], pa.list_(pa.int64(), 2)),
    )
    for start in (0, 1):
        parts = [array[start:] for array in arrays]
        assert_same(run(gpu, *parts), run(Plain(), *(part.to_pylist() for part in parts)))


def test_arrow_arrays_are_read_only(gpu):
    numbers, words, out = pa.array([1, 2]), pa.array(["a"]), [0, 0]

    def body(i):
        out[i] = numbers[i].as_py()

    gpu.parallel_for(2, body)
    assert out == [1, 2]
    with pytest.raises(TypeError, match="assignment"):
        gpu.parallel_for(2, lambda i: operator.setitem(numbers, i, 0))
    with pytest.raises(CompileError, match="to_pylist"):
        gpu.parallel_for(1, lambda i: words[i])


def test_pytorch(gpu):
    torch = pytest.importorskip("torch")
    grid, flags = torch.arange(12.0).reshape(3, 4), torch.tensor([True, False, True])
    column, same = grid.T[1], grid.numpy()

    def body(i):
        if flags[i]:
            column[i] = -grid[i, 3]
        same[i, 0] = grid[i, 1] / divisor[i]

    divisor = [1, 1, 1]
    gpu.parallel_for(3, body)
    expected = [[-3, -3, 2, 3], [5, 5, 6, 7], [-11, -11, 10, 11]]
    assert grid.tolist() == expected
    divisor = [2, 2]
    with pytest.raises(IndexError):
        gpu.parallel_for(3, body)
    assert grid.tolist() == expected

    ones = torch.ones(2)
    for tensor in (ones.clone().requires_grad_(), ones.bfloat16(), (ones * 1j).conj().imag, ones.to_sparse()):
        with pytest.raises(CompileError, match="`tensor`"):
            gpu.parallel_for(2, lambda i: tensor[i])


def test_jax(gpu):
    jnp = pytest.importorskip("jax.numpy")
    squares, out = jnp.arange(6, dtype="int32").reshape(2, 3) ** 2, np.zeros(2)

    def write(i):
        squares[i, 0] = 1

    gpu.parallel_for(2, lambda i: operator.setitem(out, i, squares[i].sum()))
    assert out.tolist() == [5, 50]
    with pytest.raises(ValueError, match="read-only"):
        gpu.parallel_for(2, write)


class OnCuda:
    """Offers a stretch of a CUDA allocation as CuPy would."""

    def __init__(self, address, count):
        self.view, self.streams = np.ctypeslib.as_array((ctypes.c_int64 * count).from_address(address)), []

    def __dlpack_device__(self):
        return 2, 0

    def __dlpack__(self, stream, max_version):
        self.streams.append(stream)
        return self.view.__dlpack__(max_version=max_version)


class Altered:
    """Offers a NumPy array, with one field of its description changed."""

    def __init__(self, change):
        self.array, self.change = np.zeros(2, np.float32), change

    def __dlpack_device__(self):
        return 1, 0

    def __dlpack__(self, **options):
        capsule = self.array.__dlpack__(max_version=(1, 0))
        self.change(dlpack._Versioned.from_address(dlpack._pointer_in(capsule, b"dltensor_versioned")))
        return capsule


@pytest.mark.parametrize(
    ("change", "words"),
    [
        (lambda whole: operator.setitem(whole.version, 0, 2), "version 2"),
        (lambda whole: setattr(whole.tensor, "code", 5), "dtype"),  # PyTorch's complex32
        (lambda whole: setattr(whole.tensor, "bits", 128), "dtype"),
    ],
)
def test_a_description_that_is_not_understood_is_refused(gpu, change, words):
    array = Altered(change)
    with pytest.raises(CompileError, match=words):
        gpu.parallel_for(2, lambda i: array[i])


def test_arrays_on_a_cuda_device(gpu):
    def body(i):
        tail[i] = whole[i] * 10
        whole[i] = whole[i + 4] + 1

    if gpu.backend != "cuda":
        whole = tail = OnCuda(8, 0)
        with pytest.raises(CompileError, match="another device"):
            gpu.parallel_for(4, body)
        return
    memory, host = gpu._engine.device.allocate(64), np.arange(8)
    memory.write(0, host.view(np.uint8))
    whole, tail = OnCuda(memory.pointer, 8), OnCuda(memory.pointer + 32, 4)
    gpu.parallel_for(4, body)
    memory.read(0, host.view(np.uint8))
    memory.free()
    assert (host.tolist(), set(whole.streams)) == ([1, 11, 21, 31, 0, 10, 20, 30], {1})
