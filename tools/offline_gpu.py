"""Tests and benchmarks the CUDA back end on a machine that has a GPU and no network.

python tools/offline_gpu.py gather    # where there is a network: fills .wheels/
python tools/offline_gpu.py run       # on the GPU machine, in a copy of this folder
"""

import argparse
import os
import re
import shutil
import subprocess
import sys
import tempfile
import tomllib
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]
WHEELS = ROOT / ".wheels"
PACKAGES = [ROOT / "packages" / f"parallelgpu-{name}" for name in ("core", "cpu", "cuda")]
PEERS = ["numba-cuda[cu13]"]
LARGE = re.compile(r"numpy|numba|llvmlite|cuda-|pillow")  # hundreds of megabytes, and part of most CUDA images
UNUSED = re.compile(r"mlxtend|pandas|pyarrow")  # only the tests below need them
SKIPPED = ["tests/bytecode", "tests/cpu", "tests/samples", "tests/data/test_other_libraries.py"]
PIP = [sys.executable, "-m", "pip", "--quiet", "--disable-pip-version-check"]
TEST_SECONDS, BENCHMARK_SECONDS = 360, 200


def read_project(folder: Path) -> dict:
    return tomllib.loads((folder / "pyproject.toml").read_text(encoding="utf-8"))


def gather(options: argparse.Namespace) -> int:
    needs = [need for folder in PACKAGES for need in read_project(folder)["project"]["dependencies"]]
    needs += read_project(ROOT)["dependency-groups"]["test"] + PEERS
    needs = [need for need in needs if not need.startswith("parallelgpu") and not UNUSED.match(need)]
    needs = [need for need in needs if options.all or not LARGE.match(need)]
    platforms = [f"--platform=manylinux_2_{minor}_{options.machine}" for minor in range(17, 35)]
    platforms += [f"--platform=manylinux{year}_{options.machine}" for year in (2010, 2014)]
    target = ["--only-binary=:all:", f"--python-version={options.python}", *platforms]
    shutil.rmtree(WHEELS, ignore_errors=True)
    subprocess.run([*PIP, "wheel", "--no-deps", "--wheel-dir", WHEELS, *PACKAGES], check=True)
    subprocess.run([*PIP, "download", *target, "--dest", WHEELS, *needs], check=True)
    sizes = [wheel.stat().st_size for wheel in WHEELS.iterdir()]
    print(f"{len(sizes)} wheels, {sum(sizes) / 2**20:.0f} MiB, in {WHEELS}")
    return 0


def step(name: str, arguments: list[str], seconds: int, environment: dict[str, str], logs: Path) -> bool:
    """Runs Python, keeps all its output in a log, and shows the end of that."""
    log = logs / f"{name}.log"
    with log.open("w") as output:
        command = ["timeout", "--kill-after=10", str(seconds), sys.executable, "-u", *arguments]
        status = subprocess.call(command, cwd=ROOT, env=environment, stdout=output, stderr=subprocess.STDOUT)
    print(*log.read_text(errors="replace").splitlines()[-40:], sep="\n")
    verdict = {0: "passed", 124: f"stopped after {seconds} s"}.get(status, "FAILED")
    print(f"== {name}: {verdict}; see {log}", flush=True)
    return status == 0


def run(options: argparse.Namespace) -> int:
    wheels = sorted(WHEELS.glob("*.whl"))
    if not wheels:
        sys.exit(f"{WHEELS} has no wheels. Run `gather` on a machine with a network, and copy that folder here.")
    logs = options.logs.resolve()
    logs.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory() as site:
        subprocess.run([*PIP, "install", "--no-index", "--no-deps", "--target", site, *wheels], check=True)
        # The sources come first, so that an edit needs no new wheels.
        paths = [*(str(folder / "src") for folder in PACKAGES), site]
        environment = os.environ | {"PYTHONPATH": os.pathsep.join(paths)}
        backend = "CudaSim" if options.simulated else "Cuda"
        workers = min(len(os.sched_getaffinity(0)), 8)  # each holds a CUDA context
        tests = ["-m", "pytest", "-q", "--tb=short", f"--backend={backend}", f"-n{workers}", *options.tests]
        tests += [f"--ignore={path}" for path in SKIPPED]
        benchmarks = ["benchmarks/cuda_peers.py"]
        if options.simulated:
            benchmarks = ["tests/devices/setup.py", "cudasim", sys.executable, *benchmarks, "--rounds=1"]
        passed = [
            step("tests", tests, TEST_SECONDS, environment, logs),
            step("benchmarks", benchmarks, BENCHMARK_SECONDS, environment, logs),
        ]
    return 0 if all(passed) else 1


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    commands = parser.add_subparsers(required=True)
    gathering = commands.add_parser("gather", help="build and download the wheels")
    gathering.add_argument("--python", default="3.12", help="the GPU machine's Python (default: %(default)s)")
    gathering.add_argument("--machine", default="x86_64", help="its processor (default: %(default)s)")
    gathering.add_argument("--all", action="store_true", help="with NumPy, Numba, Pillow and NVIDIA's packages too")
    gathering.set_defaults(command=gather)
    running = commands.add_parser("run", help="install them in a temporary folder, then test and benchmark")
    running.add_argument("tests", nargs="*", help="test files (default: all that use the device)")
    running.add_argument("--logs", type=Path, default=WHEELS / "logs", help="the folder for the full output")
    running.add_argument("--simulated", action="store_true", help="rehearse on CudaSim, whose timings mean nothing")
    running.set_defaults(command=run)
    options = parser.parse_args()
    return options.command(options)


if __name__ == "__main__":
    sys.exit(main())
