from functools import partial

import pytest

import parallelgpu


@pytest.fixture
def open_gpu(backend):
    return partial(parallelgpu.Gpu, backend=backend, allow_cpu_fallback=backend == "auto")
