"""Run by the stand-in driver when it starts: each loop that NVRTC compiles is then built for the host as well.

The driver cannot run the machine code that it is given, so it finds the host's build by the kernel's name.
"""

import re
import subprocess
import tempfile
from pathlib import Path

from cuda.bindings import nvrtc

HEADER = Path(__file__).with_name("kernel.h")
OPTIONS = ["-std=c++17", "-O1", "-w", "-pipe", "-ffp-contract=off", "-fno-builtin", "-fno-exceptions"]
OPTIONS += ["-fsanitize=integer-divide-by-zero,shift-exponent,alignment", "-fsanitize-undefined-trap-on-error"]
OPTIONS += ["-shared", "-fPIC", "-nostdlib"]


def build_for_host(text, entry, folder):
    library, stamp = folder / f"{entry}.so", folder / f"{entry}.cu"
    if stamp.exists() and stamp.read_text() == text:
        return
    # As members of a struct, the kernel and its helpers see the indices of their own thread.
    members = text.replace('extern "C"', "")
    traits = f"{int('atomic' in text)}, {int('__shared__' in text or '__syncthreads' in text)}"
    unit = f"namespace {{ struct Kernel : Thread {{\n{members}\n}}; }}\nEXPORT({entry}, {traits})\n"
    with tempfile.TemporaryDirectory(dir=folder) as drafts:
        draft = Path(drafts, library.name)
        subprocess.run(
            ["g++", *OPTIONS, "-include", HEADER, "-xc++", "-", "-o", draft], input=unit.encode(), check=True
        )
        draft.replace(library)
    stamp.write_text(text)


def install(folder):
    create, compile_, texts = nvrtc.nvrtcCreateProgram, nvrtc.nvrtcCompileProgram, {}

    def create_program(text, *args):
        status, program = create(text, *args)
        texts[int(program)] = text.decode()
        return status, program

    def compile_program(program, *args):
        (status,), text = compile_(program, *args), texts.pop(int(program), "")
        if status == nvrtc.nvrtcResult.NVRTC_SUCCESS:
            for entry in re.findall(r"__global__ void (?:__launch_bounds__\(.*?\) )?(\w+)", text):
                build_for_host(text, entry, Path(folder))
        return (status,)

    nvrtc.nvrtcCreateProgram, nvrtc.nvrtcCompileProgram = create_program, compile_program
