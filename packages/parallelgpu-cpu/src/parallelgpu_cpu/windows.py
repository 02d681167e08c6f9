"""Where the lanes' elements lie close together, two vectors hold them all, and one permutation replaces a gather.

That is usual in resampling, as in `row[int(c * scale)]`. Each vector is tested, since the scale is not known.
"""

import math
from collections import defaultdict
from collections.abc import Collection, Mapping

from parallelgpu.ir import Const, Kernel, Load, Op, Value, walk

from .assembly import Reg, word
from .memory import Memory
from .tables import cut_from_words, permute
from .tile import Tile, stored
from .uniformity import LANES

_STEEPEST = 2  # elements from one lane to the next


def find_windows(kernel: Kernel, gathers: Collection[Load], shapes: Mapping[Value, int]) -> set[Load]:
    """The gathers whose offsets probably change little between lanes."""
    slopes = defaultdict[Value, float](lambda: math.inf, dict.fromkeys(kernel.indices, 1))
    for op in walk(kernel.body):
        if isinstance(op, Op) and shapes[op] & LANES:
            operands = op.args[op.name == "select" :]
            slopes[op] = _slope(op, [slopes[each] for each in operands if shapes[each] & LANES] or [0])
    return {each for each in gathers if slopes[each.args[0]] <= _STEEPEST}


def _slope(op: Op, slopes: list[float]) -> float:
    """A factor that is not known is taken to be about 1 if it is a float, and otherwise a stride."""
    steepest, stride = max(slopes), 1 << 10
    number = abs(last.value) if isinstance(last := op.args[-1], Const) else None
    if op.type.kind == "f":
        return steepest if math.isinf(steepest) else 1
    match op.name:
        case "mul":
            return steepest * (number or stride)
        case "quot":
            return steepest / (number or stride)
        case "shl" | "shr":
            return steepest * 2.0 ** ((number or 0) % 64 * (1 if op.name == "shl" else -1))
    return sum(slopes) if op.name == "add" else steepest


def load_window(tile: Tile, memory: Memory, fields: Mapping[Load, int], otherwise: str) -> list[Reg]:
    """The parts of each field of a record in turn. Goes to a label if the lanes of any vector lie too far apart."""
    code, ((first, place), *_) = tile.code, fields.items()
    size, element = first.type.size, stored(first.type)
    bits = max(8 * size, 32)
    lanes = min(tile.layout.lanes, tile.target.vector_bits // bits)
    half = lanes * bits // (8 * size)  # of a window, in elements
    with code.at_entry():
        spare = code.binary("sub", memory.count(first.storage, first.type), 2 * half + max(fields.values()))
        length = code.select(code.compare("sge", spare, 0), word(2 * half), 0)

    windows, misses = [], []
    for offsets in (piece for part in tile.own(first.args[0]) for piece in code.split(part, lanes)):
        ends = [code.resize(code.extract(offsets, lane), "i64") for lane in (0, lanes - 1)]
        centred = code.binary("sub", code.binary("ashr", code.binary("add", *ends), 1), place + half - 1)
        start = code.intrinsic("smin", code.intrinsic("smax", centred, 0), spare)
        origin, end = (code.splat(code.resize(x, offsets.element), lanes) for x in (code.binary("add", start, place), length))
        windows.append((start, places := code.binary("sub", offsets, origin)))
        misses.append(code.compare("uge", places, end))
    code.require(code.binary("xor", tile.any(misses), -1), otherwise, expect=True)

    def pick(start: Reg, places: Reg, field: int) -> Reg:
        at = code.address(element, memory.spans[first.storage].start, start)
        low, high = (code.load(f"i{bits}", lanes, code.address(element, at, field + k)) for k in (0, half))
        numbers = code.binary("lshr", code.resize(places, f"i{bits}"), (half // lanes).bit_length() - 1)
        words = permute(code, low, numbers, high)
        return code.convert("bitcast", cut_from_words(code, words, places, size) if size < 4 else words, element)

    pieces, count = [pick(*each, field) for field in fields.values() for each in windows], tile.layout.lanes // lanes
    return [code.join(pieces[at : at + count]) for at in range(0, len(pieces), count)]
