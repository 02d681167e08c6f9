"""OpenCL C."""

from parallelgpu.backend.c_family import Axis, Dialect
from parallelgpu.ir import F32, F64, I32, I64, U32, U64

_PRELUDE = """\
#ifndef FAST_MATH
#pragma OPENCL FP_CONTRACT OFF
#endif
#pragma OPENCL EXTENSION cl_khr_int64_base_atomics : enable
#pragma OPENCL EXTENSION cl_khr_int64_extended_atomics : enable
#ifdef cl_khr_fp64
typedef double f64;
#endif
typedef float f32;
typedef char i8; typedef short i16; typedef int i32; typedef long i64;
typedef uchar u8; typedef ushort u16; typedef uint u32; typedef ulong u64;
"""
_INTEGERS = {I32: "int", U32: "uint", I64: "long", U64: "ulong"}
_FUNCTIONS = {"clz": "clz({0})", "popcount": "popcount({0})", "mulhi": "mul_hi({0}, {1})"}
_ATOMICS = {name: name + "({0}, {1})" for name in ("add", "min", "max", "and", "or", "xor")}
_ATOMICS |= {"exchange": "xchg({0}, {1})", "cas": "cmpxchg({0}, {1}, {2})"}


def _axis(number: int) -> Axis:
    return Axis(*(f"get_{name}({number})" for name in ("global_id", "local_id", "group_id", "local_size")))


OPENCL = Dialect(
    prelude=_PRELUDE,
    entry="kernel void",
    helper="static inline",
    global_space="global ",
    group_space="local ",
    group_variable="local u64 {0}[{1}];",
    group_shape="__attribute__((reqd_work_group_size({0}, {1}, 1)))",
    barrier="barrier(CLK_LOCAL_MEM_FENCE | CLK_GLOBAL_MEM_FENCE)",
    restrict="restrict",
    axes=(_axis(0), _axis(1)),
    fence="atomic_work_item_fence(CLK_GLOBAL_MEM_FENCE, memory_order_acq_rel, memory_scope_device)",
    float_suffix="",
    bitcasts={F32: "as_float({0})", F64: "as_double({0})", U32: "as_uint({0})", U64: "as_ulong({0})"},
    truncations={(real, type_): f"convert_{name}({{0}})" for real in (F32, F64) for type_, name in _INTEGERS.items()},
    functions={(name, type_): call for name, call in _FUNCTIONS.items() for type_ in _INTEGERS},
    atomics={
        (name, type_): f"{'atomic' if type_.size == 4 else 'atom'}_{call}"
        for name, call in _ATOMICS.items()
        for type_ in _INTEGERS
    },
)
