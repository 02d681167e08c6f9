"""Divides vectors of integers of up to 32 bits as floats, since processors have no instruction for it."""

from parallelgpu.ir import F64, I32, U32, Op

from .assembly import Reg, constant
from .tile import Tile
from .uniformity import LANES

_NUDGE = 1 + 2.0**-40  # lifts a product that should be a whole number over it, and no other that far


def divide(tile: Tile, op: Op) -> list[Reg]:
    code, cast, shape, results = tile.code, tile.operations.cast, tile.shapes[op], []
    for a, b in zip(*(tile.get(arg, shape) for arg in op.args), strict=True):
        top, bottom = cast(a, op.type, F64), cast(b, op.type, F64)
        if tile.shapes[op.args[1]] & LANES:
            ratio = code.binary("fdiv", top, bottom)
        else:  # LLVM shares this division, and takes it out of loops
            ratio = code.binary("fmul", top, code.binary("fdiv", constant("double", _NUDGE, b.lanes), bottom))
        quotient = code.resize(cast(ratio, F64, U32 if op.type is U32 else I32), a.element)
        results.append(quotient if op.name == "quot" else code.binary("sub", a, code.binary("mul", quotient, b)))
    return results
