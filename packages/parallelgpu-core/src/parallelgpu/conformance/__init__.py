"""Tests that any back end must pass: `PARALLELGPU_BACKEND=name pytest --pyargs parallelgpu.conformance`."""
