"""Gets a process, and those that it starts, ready to test one back end.

As a script, runs a command in that state: `python tests/devices/setup.py cudasim python my_program.py`.
"""

import ctypes
import hashlib
import os
import subprocess
import sys
from pathlib import Path

import platformdirs

CUDASIM = Path(__file__).resolve().with_name("cudasim")


def prepare(name: str) -> str:
    """Takes "cpu", "auto", "cuda", "opencl" or "cudasim", and gives the back end to ask `Gpu` for."""
    choose_opencl_runtime()
    if name != "cudasim":
        return name
    library = build_stand_in()
    os.environ["PARALLELGPU_CACHE"] = str(library.parent / "machine-code")  # each cubin needs its build for the host
    ctypes.CDLL(str(library))  # the bindings take the libcuda that is loaded already
    os.environ["LD_LIBRARY_PATH"] = os.pathsep.join(filter(None, [str(library.parent), os.getenv("LD_LIBRARY_PATH")]))
    return "cuda"


def choose_opencl_runtime() -> None:
    """Intel's wheel registers a path that does not exist, so the loader must be told."""
    intel = Path(sys.prefix, "lib", "libintelocl.so")
    if intel.exists() and not {"OCL_ICD_VENDORS", "OCL_ICD_FILENAMES"} & os.environ.keys():
        os.environ["OCL_ICD_VENDORS"] = str(intel)


def build_stand_in() -> Path:
    """The stand-in for NVIDIA's driver. Its folder also keeps the kernels that were built for it."""
    sources = sorted(path for path in CUDASIM.iterdir() if path.is_file())
    digest = hashlib.sha256(b"".join(bytes(path) + path.read_bytes() for path in sources)).hexdigest()[:16]
    folder = platformdirs.user_cache_path("parallelgpu-cudasim") / digest
    library = folder / "libcuda.so.1"
    if not library.exists():
        folder.mkdir(parents=True, exist_ok=True)
        draft = folder / f"libcuda.{os.getpid()}"
        options = ["-std=c++17", "-O1", "-shared", "-fPIC", "-pthread", f"-Wl,-soname,{library.name}"]
        places = [f'-DFOLDER="{folder}"', f'-DNVRTC_TAP="{CUDASIM / "nvrtc_tap.py"}"']
        subprocess.run(["g++", *options, *places, CUDASIM / "driver.cpp", "-o", draft, "-ldl"], check=True)
        draft.replace(library)
    return library


if __name__ == "__main__":
    os.environ["PARALLELGPU_BACKEND"] = prepare(sys.argv[1])
    sys.exit(subprocess.call(sys.argv[2:]))
