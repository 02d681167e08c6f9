"""Data that stays on the device."""

import gc
import pickle
import weakref

import numpy as np
import pytest

import parallelgpu
from parallelgpu import CapacityError, GpuError

from oracle import assert_same, like_python

RECORD = np.dtype([("id", "i4"), ("place", "f8", 2), ("flag", "?")])
KEYS = [
    1,
    -1,
    np.s_[1:3],
    np.s_[::-1],
    np.s_[:, 2],
    np.s_[..., ::2],
    np.s_[3:1],
    np.s_[None, 1:, ..., -2],
    np.s_[2, 3, 4, ...],
]


@pytest.mark.parametrize("dtype", ["?", "u1", "f2", ">i4", "f8", "c16", "S3", "M8[s]", RECORD])
def test_any_dtype_goes_there_and_back(gpu, dtype):
    array = np.arange(24).astype(dtype).reshape(2, 3, 4)
    for view in (array, array.T, array[:, ::-1, 1], array[0, 0, 0, ...], array[:0]):
        buffer = gpu.upload(view)
        assert (buffer.shape, buffer.dtype, buffer.nbytes) == (view.shape, view.dtype, view.nbytes)
        assert_same(buffer.to_array(), view.copy())


@pytest.mark.parametrize("shape", [0, 5, (3, 0), (), (130, 70)])
def test_allocations_are_zeroed(gpu, shape):
    gpu.upload(np.ones(shape)).close()
    assert_same(np.asarray(gpu.allocate(shape, np.float64)), np.zeros(shape))


@pytest.mark.parametrize("key", KEYS, ids=str)
def test_views_copy_their_own_elements_only(gpu, key):
    array = np.arange(120.0).reshape(4, 5, 6)
    buffer = gpu.upload(array)
    assert_same(buffer[key].to_array(), array[key].copy())
    buffer[key].copy_from(-array[key])
    array[key] *= -1
    assert_same(buffer.to_array(), array)


def test_copies_cast_broadcast_and_overlap_as_assignments_do(gpu):
    array = np.arange(12, dtype=np.int32).reshape(3, 4)
    buffer = gpu.upload(array)
    for each in (array, buffer):
        each[0] = [9.5, 8.5, 7.5, 6.5]
        each[:, 1] = 5
        each[1:] = each[:-1]
        each[2, 2] = each.T[3, 0]
    target = np.zeros((3, 8))
    buffer.copy_to(target[:, ::2])
    assert_same(target[:, ::2].astype(np.int32), array)
    assert not target[:, 1::2].any()
    assert list(buffer.reshape(-1)) == list(array.flat)
    with pytest.raises(ValueError, match="broadcast"):
        buffer.copy_from(np.zeros(5))
    with pytest.raises(ValueError, match="broadcast"):
        buffer.copy_to(np.zeros(5))
    with pytest.raises(IndexError):
        buffer[3]
    with pytest.raises(TypeError, match="integers and slices"):
        buffer[[0, 1]]


def test_fields_of_records_are_views(gpu):
    buffer = gpu.allocate(9, RECORD)
    ids, places = buffer["id"], buffer["place"]

    @gpu.parallel_for(9)
    def _(i):
        ids[i], places[i, 1] = i, i / 2

    assert buffer.to_array()["id"].tolist() == list(range(9))
    assert buffer[3]["place"].tolist() == [0, 1.5]


@like_python
def test_loops_capture_buffers_and_their_views(gpu):
    grid = gpu.upload(np.arange(200.0).reshape(10, 20))
    left, right, out = grid[:, :10], grid[::-1, 10:], gpu.allocate((10, 10), np.float32)

    @gpu.parallel_for(out.shape)
    def _(y, x):
        left[y, x] += right[y][x - 10] * len(grid)
        out[y, x] = grid[y, x]

    return grid.to_array(), out.to_array()


def test_buffers_are_bounds_checked(gpu):
    part = gpu.allocate(20, int)[:10]

    def body(i):
        part[i] = 1

    with pytest.raises(IndexError, match="index 10"):
        gpu.parallel_for(11, body)


def test_closed_and_foreign_buffers_are_errors(gpu):
    def body(i):
        buffer[i] = i

    buffer = gpu.allocate(4, np.int16)
    view = buffer[1:]
    gpu.parallel_for(4, body)
    assert repr(buffer) == "<Buffer int16[4], 8 bytes>"
    buffer.close()
    buffer.close()
    assert repr(view) == "<Buffer int16[3], closed>"
    for use in (view.to_array, lambda: view.copy_from(1), lambda: gpu.parallel_for(4, body), lambda: gpu.sum(view)):
        with pytest.raises(GpuError, match="closed"):
            use()

    with pickle.loads(pickle.dumps(gpu)) as other:
        assert other.options == gpu.options
        buffer = other.upload(np.arange(4, dtype=np.int16))
        with pytest.raises(GpuError, match="another Gpu"):
            gpu.parallel_for(4, body)
        assert gpu.upload(buffer).to_array().tolist() == [0, 1, 2, 3]
    for use in (buffer.to_array, lambda: other.allocate(1, int), lambda: other.sum([1])):
        with pytest.raises(GpuError, match="closed"):
            use()


def test_bad_requests_are_refused(gpu):
    with pytest.raises(ValueError, match="negative"):
        gpu.allocate((-2, -2), int)
    with pytest.raises(TypeError, match="upload_graph"):
        gpu.upload([object()])
    with pytest.raises(TypeError, match="mask"):
        gpu.upload(np.ma.array([1, 2], mask=[0, 1]))
    with pytest.raises(TypeError, match="resident takes arrays"), gpu.resident([1]):
        pass
    for size in (2**50, 2**70):
        with pytest.raises(CapacityError):
            gpu.allocate(size, int)


def test_the_last_view_to_go_frees_the_memory(gpu):
    buffer = gpu.allocate(100, int)
    view, lease = buffer[50:], weakref.ref(buffer._block.backing)
    gpu.sum(view)
    gc.disable()
    try:
        del buffer
        assert lease()
        del view
        assert not lease()
    finally:
        gc.enable()


def smooth(gpu, a, b, steps):
    for _ in range(steps):

        @gpu.parallel_for(1, len(a) - 1)
        def _(i):
            b[i] = (a[i - 1] + a[i] + a[i + 1]) / 3

        a, b = b, a


def test_a_resident_stencil_moves_its_arrays_once_each_way(gpu, monkeypatch):
    memory, moved = type(gpu.allocate(1, int)._block.backing.memory), []

    def counted(name, real):
        return lambda self, offset, host: (moved.append((name, host.size)), real(self, offset, host))

    for name in ("write", "read"):
        monkeypatch.setattr(memory, name, counted(name, getattr(memory, name)))
    a, b = np.random.default_rng(0).random((2, 3000))
    expected = [a.copy(), b.copy()]
    for step in range(1000):
        old, new = expected[step % 2], expected[1 - step % 2]
        new[1:-1] = (old[:-2] + old[1:-1] + old[2:]) / 3

    with gpu.resident(a, b) as buffers:
        smooth(gpu, *buffers, 1000)

    assert_same([a, b], expected)
    assert moved == [("write", a.nbytes)] * 2 + [("read", a.nbytes)] * 2


@like_python
def test_resident_arrays_keep_their_layouts_and_overlaps(gpu):
    base, columns = np.arange(40), np.asfortranarray(np.ones((4, 5)))
    with gpu.resident(base[::2], base, columns, base) as (evens, whole, grid, again):

        @gpu.parallel_for(20)
        def _(i):
            evens[i] *= 3
            whole[2 * i + 1] = again[2 * i]
            grid[i // 5, i % 5] = i

    return base, columns


def test_originals_are_locked_and_then_written_back_even_after_an_error(gpu):
    a, fixed = np.zeros(5), np.broadcast_to(1.0, 5)
    view = a[1:]
    with pytest.raises(KeyError), gpu.resident(a, view, fixed) as (buffer, _, constant):
        buffer[2] = 7
        for locked in (a, view, constant):
            with pytest.raises(ValueError, match="read-only"):
                locked[0] = 1
        raise KeyError
    assert a.tolist() == [0, 0, 7, 0, 0]
    assert (a.flags.writeable, view.flags.writeable, fixed.flags.writeable) == (True, True, False)


def test_after_the_block_its_buffers_are_the_arrays_themselves(gpu):
    a, b = originals = np.arange(8.0) ** 2, np.zeros(8)
    with gpu.resident(a, b) as (a, b):
        assert isinstance(a, parallelgpu.Buffer)
    originals[0][1] = 5
    smooth(gpu, a, b, 1)
    assert b[1] == originals[1][1] == 3


class Borrowed:
    """Another library's array, as far as a loop can tell."""

    def __init__(self, buffer):
        self.__dlpack_device__, self.capsule = buffer.__dlpack_device__, buffer.__dlpack__

    def __dlpack__(self, **options):
        return self.capsule(**options)


def test_buffers_lend_their_memory(gpu):
    array = np.arange(12.0).reshape(3, 4)
    buffer = gpu.upload(array)
    view = buffer[::-1, 1]
    assert hasattr(view, "__cuda_array_interface__") == (gpu.backend == "cuda")
    if gpu.backend == "opencl":
        with pytest.raises(BufferError, match="to_array"):
            np.from_dlpack(view)
        return
    assert_same(np.from_dlpack(view, device="cpu", copy=True), array[::-1, 1])
    borrowed = Borrowed(view)

    @gpu.parallel_for(3)
    def _(i):
        borrowed[i] = -i

    assert buffer[:, 1].to_array().tolist() == [-2, -1, 0]
    seen = np.zeros(3)

    def through_both_names(i):
        borrowed[i] = view[i] + 1
        seen[i] = view[i]

    for turn in range(1, 12):  # until it has a shortcut
        gpu.parallel_for(3, through_both_names)
        assert seen.tolist() == [turn, turn - 1, turn - 2]
    if gpu.backend == "cuda":
        whole, part = buffer.__cuda_array_interface__, view.__cuda_array_interface__
        assert (part["shape"], part["strides"], part["typestr"], part["version"]) == ((3,), (-32,), "<f8", 3)
        assert part["data"] == (whole["data"][0] + 72, False)
    capsule, lease = view.__dlpack__(), weakref.ref(buffer._block.backing)
    buffer.close()
    assert lease()
    del capsule
    assert not lease()
