"""A back end for parallelgpu that builds each loop with the system's C compiler: `Gpu(backend="cc")`.

It behaves like a device with its own memory and one thread. All that it supplies is a dialect of C and a driver.
"""

import ctypes
import shutil
import subprocess
import tempfile
from contextlib import contextmanager
from pathlib import Path

import numpy as np

from parallelgpu import CapacityError, CompileError, NoDeviceError, hookimpl
from parallelgpu.backend import DeviceInfo
from parallelgpu.backend.c_family import Axis, CDevice, Dialect, Limits
from parallelgpu.ir import F32, F64, I32, I64, U32, U64

parallelgpu_contract = 1

PRELUDE = """\
#include <math.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
typedef float f32; typedef double f64;
typedef int8_t i8; typedef int16_t i16; typedef int32_t i32; typedef int64_t i64;
typedef uint8_t u8; typedef uint16_t u16; typedef uint32_t u32; typedef uint64_t u64;
static _Thread_local u32 across, down;
#define BITS(from, to, x) ((union { from given; to wanted; }){x}).wanted
#define UPDATE(place, next) ({ __auto_type at = place; __auto_type old = *at; *at = next; old; })
"""
LAUNCHER = """
void launch(void **pointers, const Numbers *given, u32 columns, u32 rows) {{
  for (down = 0; down < rows; down++)
    for (across = 0; across < columns; across++) {entry}({arguments}*given);
}}
"""
INTEGERS = I32, I64, U32, U64
UPDATES = {
    "add": "old + {1}", "and": "old & {1}", "or": "old | {1}", "xor": "old ^ {1}", "exchange": "{1}",
    "min": "{1} < old ? {1} : old", "max": "{1} > old ? {1} : old", "cas": "old == {1} ? {2} : old",
}  # fmt: skip

C = Dialect(
    prelude=PRELUDE,
    entry="static void",
    helper="static",
    global_space="",
    restrict="restrict",
    axes=(Axis("across", "0", "across", "1"), Axis("down", "0", "down", "1")),
    fence="",
    float_suffix="f",
    bitcasts={
        to: f"BITS({given}, {to}, {{0}})" for pair in ((U32, F32), (U64, F64)) for given, to in (pair, pair[::-1])
    },
    truncations={(real, to): f"({to}){{0}}" for real in (F32, F64) for to in INTEGERS},
    functions={
        **{("clz", each): f"({{0}} ? __builtin_clzll({{0}}) - {64 - each.bits} : {each.bits})" for each in (U32, U64)},
        **{("popcount", each): "__builtin_popcountll({0})" for each in (U32, U64)},
        **{("mulhi", each): f"((unsigned __int128){{0}} * {{1}} >> {each.bits})" for each in INTEGERS},
    },
    atomics={(name, each): f"UPDATE({{0}}, {new})" for name, new in UPDATES.items() for each in INTEGERS},
)


class Function:
    largest_group = 1

    def __init__(self, library):
        self.library = library

    @contextmanager
    def bind(self, arrays):
        pointers = (ctypes.c_void_p * len(arrays))(*(array.ctypes.data for array in arrays))
        yield lambda grid, numbers: self.library.launch(pointers, numbers, *grid.threads)


class Driver:
    dialect, shares_host_memory = C, False
    limits = Limits(
        memory=1 << 30, scratch=1 << 24, argument_bytes=1 << 16, units=1, threads=1,
        smallest_group=1, largest_group=1, row_groups=1 << 30,
    )  # fmt: skip

    def build(self, kernel, source):
        arguments = "".join(f"pointers[{at}], " for at in range(source.pointers))
        text = source.text + LAUNCHER.format(entry=source.entry, arguments=arguments)
        with tempfile.TemporaryDirectory() as folder:
            library = Path(folder, f"{source.entry}.so")
            command = ["cc", "-O2", "-ffp-contract=off", "-shared", "-fPIC", "-xc", "-", "-o", library, "-lm"]
            done = subprocess.run(command, input=text, capture_output=True, text=True, check=False)
            if done.returncode:
                raise CompileError(f"cc failed:\n{done.stderr}", "Use a recent GCC or Clang.")
            return Function(ctypes.CDLL(library))

    def reserve(self, size):
        try:
            return np.empty(size, np.uint8)
        except MemoryError as error:
            raise CapacityError(str(error)) from error

    def release(self, array):
        """Python frees it."""

    def write(self, array, offset, host):
        array[offset : offset + host.size] = host

    def read(self, array, offset, host):
        host[:] = array[offset : offset + host.size]

    def wait(self):
        """Every call has finished by the time that it returns."""


class Backend:
    name, priority = "cc", 0

    def devices(self):
        if not shutil.which("cc"):
            raise NoDeviceError("there is no `cc` on the PATH. Install GCC or Clang.")
        return [DeviceInfo(self.name, "one thread of C", is_gpu=False, open=lambda: CDevice(Driver()))]


@hookimpl
def parallelgpu_backends():
    return [Backend()]
