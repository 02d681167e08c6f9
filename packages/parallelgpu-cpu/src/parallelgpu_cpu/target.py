"""The instruction sets that code is made for, and which of them this host has."""

import os
from dataclasses import dataclass, replace

import llvmlite.binding as llvm

from parallelgpu import NoDeviceError
from parallelgpu.ir import Type

# In bytes: a cache line, how far ahead to ask for memory, and what a core keeps close by.
LINE, AHEAD, OWN_CACHE = 64, 4096, 2 << 20


@dataclass(frozen=True)
class Target:
    name: str
    triple: str
    cpu: str
    features: str
    vector_bits: int = 128
    registers: int = 16
    fma: bool = False
    mask_registers: bool = False
    converts_64: bool = False  # between vectors of doubles and of 64-bit integers
    smallest_masked: int = 16  # bytes in the smallest element that has masked loads and stores

    def masks(self, element: Type) -> bool:
        return element.size >= self.smallest_masked

    @property
    def is_x86(self) -> bool:
        return self.triple.startswith("x86")

    @property
    def gathers(self) -> bool:
        return self.smallest_masked <= 4


_X86 = "x86_64-unknown-linux-gnu"
_SSE4 = "+sse4.2,+popcnt"
_AVX2 = _SSE4 + ",+avx2,+fma,+bmi,+bmi2,+lzcnt"
_AVX512 = _AVX2 + ",+avx512f,+avx512vl,+avx512bw,+avx512dq,+avx512cd"

# Widest first. The last one needs nothing but what LLVM assumes of every processor of the host's kind.
TARGETS = {
    target.name: target
    for target in (
        Target(
            "avx512",
            _X86,
            "x86-64-v4",
            _AVX512,
            512,
            32,
            fma=True,
            mask_registers=True,
            converts_64=True,
            smallest_masked=1,
        ),
        Target("avx2", _X86, "x86-64-v3", _AVX2, 256, fma=True, smallest_masked=4),
        Target("sse4", _X86, "x86-64-v2", _SSE4),
        Target("neon", "aarch64-unknown-linux-gnu", "generic", "+neon", registers=32, fma=True, converts_64=True),
        Target("baseline", _X86, "", ""),
    )
}


def host_targets() -> dict[str, Target]:
    """The targets that run here, widest first."""
    triple = llvm.get_process_triple()
    # Every AArch64 processor has NEON, and macOS lists no features.
    features = "+neon" if triple.startswith(("aarch64", "arm64")) else llvm.get_host_cpu_features().flatten()
    present = {"", *features.split(",")}
    usable = [replace(each, triple=triple) for each in TARGETS.values() if present >= set(each.features.split(","))]
    usable[0] = replace(usable[0], cpu=llvm.get_host_cpu_name(), features=features)
    return {target.name: target for target in usable}


def chosen_target() -> Target:
    usable = host_targets()
    name = os.environ.get("PARALLELGPU_CPU_TARGET", "").lower() or next(iter(usable))
    if name not in usable:
        raise NoDeviceError(f"PARALLELGPU_CPU_TARGET is {name!r}, but this processor runs only {', '.join(usable)}")
    return usable[name]
