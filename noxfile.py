"""The project's checks. `nox --list` names them."""

import argparse
import os
import platform
import shutil
from collections.abc import Sequence
from pathlib import Path

import nox

nox.needs_version = ">=2025.2.9"
nox.options.default_venv_backend = "uv|virtualenv"
nox.options.sessions = ["tests"]
nox.options.error_on_missing_interpreters = True

PROJECT = nox.project.load_toml("pyproject.toml")

# The second is an undeclared dependency of the first. Intel builds them for x86-64 only.
OPENCL_RUNTIME = ["intel-opencl-rt", "intel-cmplr-lib-rt"] if platform.machine() in ("x86_64", "AMD64") else []
OLDEST_NVRTC = ["cuda-toolkit[nvrtc]==13.0.*"]

# For each back end under test: the workspace's packages beside core and the CPU, and what else it needs.
NEEDS = {
    "cpu": ([], []),
    "cuda": (["cuda"], []),
    "cudasim": (["cuda"], OLDEST_NVRTC),
    "opencl": (["opencl"], OPENCL_RUNTIME),
    "auto": (["cuda", "opencl"], []),
}


def install(session: nox.Session, group: str, packages: list[str], others: list[str]) -> None:
    editable = [f"--editable=packages/parallelgpu-{name}" for name in ("core", "cpu", *packages)]
    session.install(*editable, *nox.project.dependency_groups(PROJECT, group), *others)


def run_pytest(session: nox.Session, *args: str, needs: Sequence[str] = ()) -> None:
    """Installs what `--backend` needs. The session's other arguments go to pytest."""
    parser = argparse.ArgumentParser(add_help=False, allow_abbrev=False)
    parser.add_argument("--backend", default=os.environ.get("PARALLEL_GPU_TEST_BACKEND") or "Cpu")
    options, rest = parser.parse_known_args(session.posargs)
    if options.backend.lower() not in NEEDS:
        session.error(f"unknown back end {options.backend!r}: choose from {', '.join(NEEDS)}")
    packages, others = NEEDS[options.backend.lower()]
    install(session, "test", packages, [*others, *needs])
    session.run("python", "-m", "pytest", f"--backend={options.backend}", *args, *rest)


@nox.session
def tests(session: nox.Session) -> None:
    """Runs the tests: `nox -s tests -- --backend=Cpu|Cuda|OpenCL|CudaSim|Auto`."""
    run_pytest(session, "--numprocesses=auto")


@nox.session
def frontend(session: nox.Session) -> None:
    """Runs the tests that depend on the version of Python: `nox -s frontend --force-python 3.14`."""
    run_pytest(session, "--numprocesses=auto", "tests/bytecode", "tests/language", "tests/calls")


@nox.session
def fuzz(session: nox.Session) -> None:
    """Compares many random loop bodies with plain Python: `nox -s fuzz -- --fuzz-seeds=5000:9000`."""
    tests = "tests/fuzz", "tests/language/test_standard_library.py"
    run_pytest(session, "--numprocesses=auto", *tests, "--fuzz-seeds=0:5000", "--thorough")


@nox.session
def cluster(session: nox.Session) -> None:
    """Runs loops on a local Dask cluster."""
    run_pytest(session, "tests/cluster", needs=["dask[array,distributed]"])


@nox.session(venv_backend="venv")
def interop(session: nox.Session) -> None:
    """Runs loops on the arrays of PyTorch and JAX, which are too large for the other sessions."""
    run_pytest(session, "tests/data/test_other_libraries.py", needs=["torch==2.13.0", "jax"])


@nox.session
def build(session: nox.Session) -> None:
    """Makes an sdist of each distribution, and a wheel from that, in dist/."""
    session.install("uv")
    shutil.rmtree("dist", ignore_errors=True)
    top = session.create_tmp()  # away from `packages`, it names its dependencies by version and not by path
    for name in ("pyproject.toml", "hatch_build.py", "README.md", "LICENSE"):
        shutil.copy(name, top)
    for project in (top, *sorted(Path("packages").iterdir())):
        session.run("uv", "build", "--quiet", "--out-dir=dist", project)


@nox.session(requires=["build"])
def installs(session: nox.Session) -> None:
    """Installs the built distributions, and the last commit from a git URL, in clean environments."""
    run_pytest(session, "tests/installs", "--numprocesses=auto", needs=["pip", "uv"])


@nox.session
def bench(session: nox.Session) -> None:
    """Times loops beside their peers. `nox -s bench -- primitives` runs another script in benchmarks/."""
    named = session.posargs and Path("benchmarks", f"{session.posargs[0]}.py").exists()
    script, *args = session.posargs if named else ("loops", *session.posargs)
    install(session, "bench", ["opencl"], OPENCL_RUNTIME)
    session.run("python", f"benchmarks/{script}.py", *args)


@nox.session
def lint(session: nox.Session) -> None:
    """Checks style, types and the direction of imports."""
    install(session, "lint", ["cuda", "opencl"], [])
    session.run("ruff", "check")
    session.run("ruff", "format", "--check")
    session.run("mypy")
    session.run("lint-imports")
