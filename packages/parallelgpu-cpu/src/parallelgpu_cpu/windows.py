"""Where the lanes' elements lie close together, two vectors hold them all, and one permutation replaces a gather.

That is usual in resampling, as in `row[int(c * scale)]`. Each vector is tested, since the scale is not known.
"""

import math
from collections import defaultdict
from collections.abc import Collection, Mapping
from functools import partial, reduce
from typing import NamedTuple

from parallelgpu.ir import Const, Kernel, Load, Op, Value, walk

from .assembly import Reg, indices
from .memory import Memory
from .tables import cut_from_words, permute
from .tile import Tile, stored
from .uniformity import LANES

_STEEPEST = 2  # elements from one lane to the next


class Windows(NamedTuple):
    tried: Collection[Load] = ()  # the gathers that are worth the test
    likely: Collection[Load] = ()  # to pass it


def find_windows(kernel: Kernel, gathers: Collection[Load], shapes: Mapping[Value, int]) -> Windows:
    """An index that comes from floats in an array is tried too, as those are often smooth."""
    slopes, from_floats = defaultdict[Value, float](lambda: math.inf, dict.fromkeys(kernel.indices, 1)), set[Value]()
    for op in walk(kernel.body):
        if isinstance(op, Op) and shapes[op] & LANES:
            operands = [each for each in op.args[op.name == "select" :] if shapes[each] & LANES]
            slopes[op] = _slope(op, [float(slopes[each]) for each in operands] or [0.0])
            if any(each.type.kind == "f" or each in from_floats for each in operands):
                from_floats.add(op)
    likely = {each for each in gathers if slopes[each.args[0]] <= _STEEPEST}
    return Windows(likely | {each for each in gathers if each.args[0] in from_floats}, likely)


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
        starts = code.intrinsic("usub.sat", memory.count(first.storage, first.type), 2 * half + max(fields.values()))

    def pieces_of(value: Value) -> list[Reg]:
        return [piece for part in tile.get(value, tile.shapes[first]) for piece in code.split(part, lanes)]

    windows, offset = [], first.args[0]
    for offsets, varying in zip(pieces_of(offset), pieces_of(_varying_term(offset, tile.shapes)), strict=True):
        start = code.binary("sub", code.resize(code.extract(offsets, lanes // 2), "i64"), half + place)
        middle = code.shuffle(varying, indices([lanes // 2] * lanes))
        windows.append((start, code.binary("add", code.binary("sub", varying, middle), half)))
    last_start, last_place = (reduce(partial(code.intrinsic, "umax"), each) for each in zip(*windows, strict=True))
    code.require(code.binary("xor", tile.any([code.compare("uge", last_place, 2 * half)]), -1), otherwise, expect=True)
    code.require(code.compare("ult", last_start, starts), otherwise, expect=True)

    def pick(start: Reg, places: Reg, field: int) -> Reg:
        at = code.address(element, memory.spans[first.storage].start, start)
        low, high = (code.load(f"i{bits}", lanes, code.address(element, at, field + k)) for k in (0, half))
        numbers = code.binary("lshr", code.resize(places, f"i{bits}"), (half // lanes).bit_length() - 1)
        words = permute(code, low, numbers, high)
        return code.convert("bitcast", cut_from_words(code, words, places, size) if size < 4 else words, element)

    pieces, count = [pick(*each, field) for field in fields.values() for each in windows], tile.layout.lanes // lanes
    return [code.join(pieces[at : at + count]) for at in range(0, len(pieces), count)]


def _varying_term(offset: Value, shapes: Mapping[Value, int]) -> Value:
    """Without what all lanes add to it, so that LLVM shares one test among rows, and takes it out of loops."""
    while isinstance(offset, Op) and offset.name == "add" and not all(shapes[each] & LANES for each in offset.args):
        offset = next(each for each in offset.args if shapes[each] & LANES)
    return offset
