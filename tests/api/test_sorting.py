"""sort, argsort, unique and histogram. A buffer takes the device's path at any size."""

import numpy as np
import pytest

from parallelgpu import Buffer

from oracle import Plain, assert_same


def assert_like_numpy(gpu, a, names=("sort", "argsort", "unique")):
    for name in names:
        result = getattr(gpu, name)(gpu.upload(a))
        assert isinstance(result, Buffer)
        assert_same(result.to_array(), getattr(Plain(), name)(a))


def test_every_boundary(gpu):
    for size in [0, 1, 2, *(edge + step for edge in (16, 64, 257, 514, 4096) for step in (-1, 0, 1))]:
        assert_like_numpy(gpu, np.random.default_rng(size).integers(-size, size + 1, size))


@pytest.mark.parametrize("dtype", ["i1", "u8", "f2", "f8"])
def test_every_bit_pattern_has_its_place(gpu, dtype):
    rng = np.random.default_rng(0)
    pool = np.frombuffer(rng.bytes(8000), dtype)
    assert_like_numpy(gpu, rng.choice(pool[pool != 0] if "f" in dtype else pool, 3000))


@pytest.mark.parametrize("longest", [2, 8, 9, 40])
def test_keys_that_differ_only_in_their_lowest_bits(gpu, longest):
    rng = np.random.default_rng(longest)
    clusters = np.repeat(rng.integers(-(2**43), 2**43, 300) << 20, rng.integers(1, longest + 1, 300))
    assert_like_numpy(gpu, rng.permutation(clusters + rng.integers(0, 5, len(clusters))), ["argsort"])


def test_equal_floats_keep_their_order(gpu):
    a = np.random.default_rng(1).choice([0.0, -0.0, np.nan, -np.nan, np.inf, -np.inf, 1.0, np.nextafter(1, 2)], 900)
    assert_like_numpy(gpu, a, ("sort", "argsort"))
    assert_like_numpy(gpu, a.reshape(3, 4, 75), ("sort", "argsort"))
    assert_like_numpy(gpu, a + 0, ["unique"])
    assert_same(gpu.sort(a), np.sort(a, kind="stable"))


def test_large_arrays_and_views(gpu):
    a = np.random.default_rng(2).integers(0, 4000, 600_002, np.int32)
    before = a.copy()
    for name in ("sort", "argsort", "unique"):
        assert_same(getattr(gpu, name)(a[::-2]), getattr(Plain(), name)(a[::-2]))
    assert_same(gpu.sort(a.reshape(2, -1)), np.sort(a.reshape(2, -1)))
    assert_same(a, before)


def test_other_dtypes_are_numpys_to_sort(gpu):
    assert_like_numpy(gpu, np.array([2 + 1j, 1 + 5j, 2 - 1j, 1 + 5j]))
    assert gpu.sort(["b", "a"]).tolist() == ["a", "b"]


@pytest.mark.parametrize("dtype", ["u1", "f4", "f8"])
def test_histograms_are_numpys(gpu, dtype):
    edges = np.linspace(0.1, 99.7, 84)
    near = np.concatenate([np.nextafter(edges.astype(kind), way) for kind in "fd" for way in (-np.inf, np.inf)])
    a = np.concatenate([edges, near, np.random.default_rng(3).uniform(0, 120, 20_000)]).astype(dtype)
    for bins, limits in [(83, (0.1, 99.7)), (1, (5, 5)), (256, None), ([0, 1, 1, 2.5, 50, 99], None)]:
        assert_same(gpu.histogram(a, bins, limits), np.histogram(a, bins, limits))
    counts, _ = gpu.histogram(gpu.upload(a.reshape(2, -1)), 256)
    assert_same(counts.to_array(), np.histogram(a, 256)[0])


def test_histograms_pass_over_nans_and_refuse_as_numpy_does(gpu):
    a = gpu.upload([np.nan, 1, np.inf, 2, -np.inf])
    assert gpu.histogram(a, 2, (0, 2))[0].to_array().tolist() == [0, 2]
    for bins, limits in [(3, None), (0, (0, 1)), (3, (2, 1)), ([2, 1], None)]:
        with pytest.raises(ValueError):
            gpu.histogram(a, bins, limits)
