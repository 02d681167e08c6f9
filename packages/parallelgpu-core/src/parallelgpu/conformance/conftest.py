"""The back end under test, as a `Device` and as a `Gpu`."""

from contextlib import closing

import pytest

from parallelgpu import Gpu, GpuOptions
from parallelgpu.api.discovery import open_device
from parallelgpu.api.plugins import plugins

from .sketch import Sketch


@pytest.fixture(scope="session")
def backend():
    if (name := GpuOptions().backend) == "auto":
        pytest.exit("Set PARALLELGPU_BACKEND to the name of the back end to test.", pytest.ExitCode.USAGE_ERROR)
    return name


@pytest.fixture(scope="session")
def gpu(backend):
    with Gpu(backend=backend) as opened:
        yield opened


@pytest.fixture
def device(backend):
    with closing(open_device(GpuOptions(backend=backend, allow_cpu_fallback=True), plugins())[1]) as opened:
        yield opened


@pytest.fixture
def sketch(request):
    """Makes a Sketch, for the device under test unless `on` gives another."""
    return lambda *types, on=None, **options: Sketch(on or request.getfixturevalue("device"), *types, **options)
