"""Compiles CUDA C++ with NVRTC, which needs neither a driver nor a toolkit."""

from cuda.bindings import nvrtc

from parallelgpu import CompileError
from parallelgpu.backend import cached_code

from .api import Function, call

_EXACT = [b"--fmad=false", b"--prec-div=true", b"--prec-sqrt=true", b"--ftz=false"]
_FAST = [b"--fmad=true", b"--prec-div=false", b"--prec-sqrt=false"]  # --use_fast_math would spoil pow(-2.0, 3.0)


def major_version() -> int:
    """Raises RuntimeError if NVRTC is not installed."""
    return int(nvrtc.nvrtcVersion()[1])


def architecture_for(major: int, minor: int) -> int | None:
    """The newest target whose machine code runs on this compute capability."""
    known: list[int] = call(nvrtc.nvrtcGetSupportedArchs)
    return max((each for each in known if each // 10 == major and each % 10 <= minor), default=None)


def compile_cubin(text: str, architecture: int, fast_math: bool) -> bytes:
    """Machine code, since a driver refuses the PTX of an NVRTC that is newer than itself."""
    options = [b"--gpu-architecture=sm_%d" % architecture, b"--std=c++17", *(_FAST if fast_math else _EXACT)]
    return cached_code(["NVRTC", str(nvrtc.nvrtcVersion()[1:]), str(options), text], lambda: _compile(text, options))


def _compile(text: str, options: list[bytes]) -> bytes:
    program = call(nvrtc.nvrtcCreateProgram, text.encode(), b"loop.cu", 0, [], [])
    try:
        (status,) = nvrtc.nvrtcCompileProgram(program, len(options), options)
        if status != nvrtc.nvrtcResult.NVRTC_SUCCESS:
            log = _output(program, nvrtc.nvrtcGetProgramLogSize, nvrtc.nvrtcGetProgramLog)
            advice = "Choose another back end for this loop, and please report this."
            raise CompileError(f"NVRTC failed with {status.name}:\n{log[:-1].decode(errors='replace')}", advice)
        return _output(program, nvrtc.nvrtcGetCUBINSize, nvrtc.nvrtcGetCUBIN)
    finally:
        nvrtc.nvrtcDestroyProgram(program)


def _output(program: nvrtc.nvrtcProgram, measure: Function, fetch: Function) -> bytes:
    call(fetch, program, output := bytearray(call(measure, program)))
    return bytes(output)
