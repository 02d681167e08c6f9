"""CUDA C++, as NVRTC takes it without any header."""

from parallelgpu.backend.c_family import Axis, Dialect
from parallelgpu.ir import F32, F64, I32, I64, U32, U64

_PRELUDE = """\
typedef float f32; typedef double f64;
typedef signed char i8; typedef short i16; typedef int i32; typedef long long i64;
typedef unsigned char u8; typedef unsigned short u16; typedef unsigned u32; typedef unsigned long long u64;
"""
_REALS = {F32: "float", F64: "double"}
_INTEGERS = {I32: "int", U32: "uint", I64: "ll", U64: "ull"}
_ATOMICS = {name: f"atomic{name.title()}({{0}}, {{1}})" for name in ("add", "min", "max", "and", "or", "xor")}
_ATOMICS |= {"exchange": "atomicExch({0}, {1})", "cas": "atomicCAS({0}, {1}, {2})"}
# The hardware's f32 atomicAdd flushes subnormals. With an operand this large, a subnormal element
# would be lost in the rounding anyway, and no sum can be subnormal.
_ADD_F32 = "(fabsf({1}) >= 0x1p-100f ? atomicAdd({0}, {1}) : add_f32({0}, {1}))"


def _axis(name: str) -> Axis:
    lane, group, group_size = f"threadIdx.{name}", f"blockIdx.{name}", f"blockDim.{name}"
    return Axis(f"{group} * {group_size} + {lane}", lane, group, group_size)


CUDA = Dialect(
    prelude=_PRELUDE,
    entry='extern "C" __global__ void',
    helper="__device__ inline",
    global_space="",
    group_space="",
    group_variable="__shared__ u64 {0}[{1}];",
    group_shape="__launch_bounds__({0} * {1})",
    barrier="__syncthreads()",
    restrict="__restrict__",
    axes=(_axis("x"), _axis("y")),
    fence="__threadfence()",
    float_suffix="f",
    bitcasts={
        F32: "__uint_as_float({0})",
        F64: "__longlong_as_double({0})",
        U32: "__float_as_uint({0})",
        U64: "__double_as_longlong({0})",
    },
    truncations={
        (real, integer): f"__{_REALS[real]}2{_INTEGERS[integer]}_rz({{0}})" for real in _REALS for integer in _INTEGERS
    },
    functions={
        ("clz", U32): "__clz({0})",
        ("clz", U64): "__clzll({0})",
        ("popcount", U32): "__popc({0})",
        ("popcount", U64): "__popcll({0})",
        ("mulhi", I32): "__mulhi({0}, {1})",
        ("mulhi", U32): "__umulhi({0}, {1})",
        ("mulhi", I64): "__mul64hi({0}, {1})",
        ("mulhi", U64): "__umul64hi({0}, {1})",
    },
    atomics={
        **{(name, type_): call for name, call in _ATOMICS.items() for type_ in _INTEGERS},
        ("add", F32): _ADD_F32,
        ("add", F64): _ATOMICS["add"],
    },
)
