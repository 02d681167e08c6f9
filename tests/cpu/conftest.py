"""The CPU back end's own tests, which a run for another back end leaves out."""

import functools

import pytest

import parallelgpu
from parallelgpu_cpu import planner
from parallelgpu_cpu.target import host_targets


@pytest.fixture(autouse=True)
def _only_on_the_cpu(backend):
    if backend != "cpu":
        pytest.skip("tests the CPU back end")


@pytest.fixture
def open_cpu(monkeypatch):
    """Opens the CPU for an instruction set. With a layout, every space that is large enough runs in that."""

    def open_(target, layout=None, **options):
        if target not in host_targets():
            pytest.skip(f"this processor lacks {target}")
        monkeypatch.setenv("PARALLELGPU_CPU_TARGET", target)
        if layout:
            monkeypatch.setattr(planner, "_WORTH_CONSTANTS", 0)
            monkeypatch.setattr(planner, "OWN_CACHE", 0)
            monkeypatch.setattr(planner.Planner, "layouts", functools.partialmethod(only, layout))
        return parallelgpu.Gpu(backend="cpu", **options)

    return open_


def only(self, shape, extents, axes):
    """`shape` is the bits for each lane (0 for scalar code), the vectors and the rows."""
    (bits, vectors, rows), axis = shape, axes[0]
    layout = planner.Layout(axis, bits and self._target.vector_bits // bits, vectors, rows if axis else 1)
    fits = all(side <= extent for side, extent in zip(layout.sides(len(extents)), extents, strict=True))
    return [layout if fits else planner.Layout(axis, layout.lanes, ragged=True)]
