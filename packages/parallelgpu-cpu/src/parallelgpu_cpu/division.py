"""Divides vectors of integers as floats, since processors have no instruction for it."""

from functools import partial, reduce

from parallelgpu.ir import F64, I32, U32, Op

from .assembly import Function, Reg, Variable, constant
from .tile import Tile
from .uniformity import LANES

_TWO_52 = 0x4330_0000_0000_0000  # as a double; an integer below 2**52 fits in its low bits
_NUDGE = 1 + 2.0**-40  # lifts a product that should be a whole number over it, and no other that far


def divide(tile: Tile, op: Op) -> list[Reg]:
    return _divide_wide(tile, op) if op.type.bits == 64 else _divide_narrow(tile, op)


def _divide_narrow(tile: Tile, op: Op) -> list[Reg]:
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


def _divide_wide(tile: Tile, op: Op) -> list[Reg]:
    """Doubles are exact for numbers from 0 to 2**52. If an active lane has another, each lane divides alone."""
    code = tile.code
    pairs = list(zip(*(tile.get(arg, tile.full) for arg in op.args), strict=True))
    sizes = tile.blend([code.binary("or", a, b) for a, b in pairs], tile.filled(op.type, 0, tile.full))
    large = code.compare("ne", code.binary("lshr", reduce(partial(code.binary, "or"), sizes), 52), 0)
    slowly, after = code.label("slowly"), code.label("divided")
    code.require(code.binary("xor", tile.operations.any(large), -1), slowly, expect=True)
    results = Variable(code, [_divide_small(code, op.name, a, b) for a, b in pairs])
    code.goto(after)
    code.start(slowly)
    results.set(tile.lane_by_lane(op))
    code.enter(after)
    return results.get()


def _divide_small(code: Function, name: str, a: Reg, b: Reg) -> Reg:
    biased = [code.convert("bitcast", code.binary("or", each, _TWO_52), "double") for each in (a, b)]
    top, bottom = (code.binary("fsub", each, 2.0**52) for each in biased)
    result = code.intrinsic("trunc", code.binary("fdiv", top, bottom))
    if name == "rem":
        result = code.binary("fsub", top, code.binary("fmul", result, bottom))
    return code.binary("xor", code.convert("bitcast", code.binary("fadd", result, 2.0**52), "i64"), _TWO_52)
