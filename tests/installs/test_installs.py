"""Installs the distributions in clean environments outside the checkout. `nox -s installs` builds them first."""

import os
import subprocess
import sys
import tarfile
import zipfile

import pytest
from test_manual import ROOT, examples

DIST = ROOT / "dist"
NAMES = ["parallelgpu", *(f"parallelgpu_{part}" for part in ("core", "cpu", "cuda", "opencl"))]
EXAMPLE = examples(ROOT / "README.md")
PROBE = """
import sys, parallelgpu
assert not {"llvmlite", "numba", "pyopencl", "cuda", "dask"} & sys.modules.keys()
try:
    gpu = parallelgpu.Gpu(backend=sys.argv[1])
except (parallelgpu.NoDeviceError, ValueError) as error:
    print("refused:", error)
else:
    print("total:", gpu.sum(100, lambda i: i * i))
"""


class Environment:
    def __init__(self, folder):
        self.folder, self.python = folder, folder / "venv" / ("Scripts" if os.name == "nt" else "bin") / "python"
        self.run("uv", "venv", "--python", sys.executable, "venv")

    def run(self, *command, stdin=None):
        settings = {name: value for name, value in os.environ.items() if not name.startswith(("PARALLELGPU", "OCL_"))}
        done = subprocess.run(command, cwd=self.folder, env=settings, input=stdin, capture_output=True, text=True)
        assert done.returncode == 0, done.stderr
        return done.stdout

    def install(self, *requirements):
        self.run("uv", "pip", "install", "--python", self.python, *requirements)

    def install_built(self, *requirements):
        """The constraints keep the installer from looking for these names anywhere else."""
        wheels = [f"{name} @ {next(DIST.glob(f'{name}-*.whl')).as_uri()}" for name in NAMES]
        (self.folder / "constraints.txt").write_text("\n".join(wheels))
        self.install("--constraints", "constraints.txt", *requirements)

    def probe(self, backend):
        return self.run(self.python, "-c", PROBE, backend)


@pytest.fixture
def environment(tmp_path):
    return Environment(tmp_path)


@pytest.mark.parametrize("name", NAMES)
def test_archives_name_no_local_path(name):
    [wheel], [sdist] = DIST.glob(f"{name}-*.whl"), DIST.glob(f"{name}-*.tar.gz")
    with zipfile.ZipFile(wheel) as zipped, tarfile.open(sdist) as packed:
        files = {each: zipped.read(each) for each in zipped.namelist()}
        files |= {each.name: packed.extractfile(each).read() for each in packed if each.isfile()}
    assert [each for each, data in files.items() if bytes(ROOT) in data or b"@ file:" in data] == []
    assert name == "parallelgpu" or f"{name.removesuffix('_core')}/py.typed" in files


def test_base(environment):
    environment.install_built("parallelgpu")
    assert environment.probe("cpu") == "total: 328350\n"
    assert "parallelgpu[cuda]" in environment.probe("cuda")
    assert "allow_cpu_fallback" in environment.probe("auto")


@pytest.mark.parametrize("backend", ["cuda", "opencl"])
@pytest.mark.parametrize("alone", [False, True])
def test_a_gpu_back_end_runs_or_says_why_not(environment, backend, alone):
    environment.install_built(f"parallelgpu-{backend}" if alone else f"parallelgpu[{backend}]")
    answer = environment.probe(backend)
    assert answer == "total: 328350\n" or (answer.startswith("refused") and f"parallelgpu[{backend}]" not in answer)
    assert ("parallelgpu[cpu]" if alone else "total: 328350") in environment.probe("cpu")


@pytest.mark.parametrize("installer", ["pip", "uv"])
def test_the_readme_example_after_installing_from_git(environment, installer):
    python, requirement = environment.python, f"git+{ROOT.as_uri()}"
    if installer == "uv":
        environment.install(requirement)
    else:
        environment.run(sys.executable, "-m", "pip", "--python", python, "install", "--no-compile", requirement)
    (environment.folder / "example.py").write_text(EXAMPLE)
    assert environment.run(python, "example.py") == "[2, 4, 6]\n"
    assert environment.run(python, "-", stdin=EXAMPLE) == "[2, 4, 6]\n"
    assert environment.run(python, "-i", stdin=EXAMPLE) == "[2, 4, 6]\n"


def test_the_sample_plugins_work_through_their_entry_points(environment):
    samples = ROOT / "samples" / "plugins"
    environment.install_built("parallelgpu-core", "pytest", samples / "parallelgpu-cc", samples / "parallelgpu-sparse")
    assert "the product is right" in environment.run(environment.python, samples / "use_both.py")
    suite = "env", "PARALLELGPU_BACKEND=cc", environment.python, "-m", "pytest", "--pyargs", "parallelgpu.conformance"
    assert " passed" in environment.run(*suite)


def test_the_readme_sample(environment):
    environment.install(f"{ROOT}[samples]")
    assert "Device: " in environment.run(environment.python, ROOT / "samples" / "mandelbrot.py")
    assert (environment.folder / "mandelbrot.png").stat().st_size > 10_000
