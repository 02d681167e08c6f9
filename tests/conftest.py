"""Chooses the back end that the tests run on. One that is asked for and is missing fails the tests that need it."""

import importlib
import os

import pytest

import parallelgpu

pytest.register_assert_rewrite("oracle")

BACKENDS = ("cpu", "cuda", "opencl", "cudasim", "auto")
BACKEND_NAME = pytest.StashKey[str]()


def pytest_addoption(parser):
    parser.addoption(
        "--backend",
        default=os.environ.get("PARALLEL_GPU_TEST_BACKEND") or "Cpu",
        help="Cpu, Cuda, OpenCL, CudaSim or Auto, in any letter case (default: PARALLEL_GPU_TEST_BACKEND, or Cpu)",
    )
    parser.addoption("--fuzz-seeds", default="0:60", help="START:STOP, the seeds of the random loop bodies")
    parser.addoption("--thorough", action="store_true", help="feed the front end all, not a share, of its corpus")


def pytest_configure(config):
    name = config.getoption("--backend").lower()
    if name not in BACKENDS:
        raise pytest.UsageError(f"unknown back end {name!r}: choose from {', '.join(BACKENDS)}")
    os.environ["PARALLELGPU_VERIFY"] = "1"
    os.environ.setdefault("PARALLELGPU_CACHE", str(config.rootpath / ".pytest_cache" / "machine-code"))
    config.stash[BACKEND_NAME] = name if name == "cpu" else importlib.import_module("devices.setup").prepare(name)


def pytest_report_header(config):
    return f"back end: {config.getoption('--backend')}"


@pytest.fixture(scope="session")
def backend(pytestconfig):
    """The name to pass to `Gpu`."""
    return pytestconfig.stash[BACKEND_NAME]


@pytest.fixture(scope="session")
def gpu(backend):
    with parallelgpu.Gpu(backend=backend, allow_cpu_fallback=backend == "auto") as opened:
        yield opened
