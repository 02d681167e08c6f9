"""float16, which no back end needs to know: it is computed in an f32, and stored as a u16."""

import math

import numpy as np

from .. import ir

SMALLEST_NORMAL, SMALLEST = 2.0**-14, 2.0**-24
FIRST_INFINITE = 65520.0  # half way from the largest float16 to 2**16
REBIAS = 127 - 15


def rounded(build: ir.Builder, real: ir.Value) -> ir.Value:
    """The float16 nearest to an f32 or an f64, as an f32."""
    op, type_ = build.op, real.type
    exponent_bits = np.array(np.inf, type_.dtype).view(ir.unsigned(type_).dtype).item()
    power = build.bitcast(op("and", build.bitcast(real, ir.unsigned(type_)), exponent_bits), type_)
    spacing = op("select", op("lt", power, SMALLEST_NORMAL), SMALLEST, op("mul", power, 2.0**-10))
    nearest = op("mul", op("rint", op("div", real, spacing)), spacing)
    too_large = op("le", FIRST_INFINITE, op("fabs", real))
    return build.cast(op("select", too_large, op("copysign", math.inf, real), nearest), ir.F32)


def decode(build: ir.Builder, stored: ir.Value) -> ir.Value:
    op, bits = build.op, build.cast(stored, ir.U32)
    magnitude = op("and", bits, 0x7FFF)
    subnormal = build.bitcast(op("mul", build.cast(build.cast(magnitude, ir.I32), ir.F32), SMALLEST), ir.U32)
    bias = op("select", op("lt", magnitude, 0x7C00), REBIAS << 23, 2 * REBIAS << 23, to=ir.U32)
    positive = op("select", op("lt", magnitude, 0x0400), subnormal, op("add", op("shl", magnitude, 13), bias))
    return build.bitcast(op("or", positive, op("shl", op("and", bits, 0x8000), 16)), ir.F32)


def encode(build: ir.Builder, real: ir.Value) -> ir.Value:
    """`real` is an f32 that holds a float16."""
    op, bits = build.op, build.bitcast(real, ir.U32)
    size, magnitude = op("fabs", real), op("and", bits, 0x7FFFFFFF)
    subnormal = build.cast(build.cast(op("div", size, SMALLEST), ir.I32), ir.U32)
    bias = op("select", op("lt", size, math.inf), REBIAS << 10, 2 * REBIAS << 10, to=ir.U32)
    positive = op("select", op("lt", size, SMALLEST_NORMAL), subnormal, op("sub", op("shr", magnitude, 13), bias))
    return build.cast(op("or", positive, op("and", op("shr", bits, 16), 0x8000)), ir.U16)
