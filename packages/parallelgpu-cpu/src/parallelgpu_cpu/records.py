"""Where lanes lie far apart, each moves neighbouring elements as one short vector, and those are transposed.

So `points[j, 0]`, `points[j, 1]` and `points[j, 2]` cost less than one gather.
"""

from collections import defaultdict
from collections.abc import Hashable, Iterator, Mapping
from typing import NamedTuple

from parallelgpu.ir import NESTING, Access, Atomic, Barrier, Body, Load, Storage, Store, walk

from .assembly import Reg, Variable, constant, word
from .counting import split_offset
from .crosswise import load_columns, store_columns
from .memory import Memory
from .target import Target
from .tile import Tile, stored


class Record(NamedTuple):
    """Loads in program order, each with its place among `length` elements. The first fetches for all."""

    fields: dict[Load, int]
    length: int  # a power of two


def longest_record(target: Target) -> int:
    """The fewest lanes that a vector may have."""
    return target.vector_bits // 64


def find_records(body: Body, gathers: Mapping[Load, int], target: Target) -> Iterator[Record]:
    """`gathers` have their shapes, which may differ in one row where terms cancel."""
    rows: list[dict[Load, int]] = []
    growing = defaultdict[Storage, dict[Hashable, dict[Load, int]]](dict)  # the rows that a load may still join
    changed = set[tuple[Storage, Hashable, int]]()  # also before a row's first load, as a store may wait for others
    for statement in body:
        if isinstance(statement, Load) and statement in gathers:
            (base, place), known = split_offset(statement), growing[statement.storage]
            if base not in known or (statement.storage, base, place) in changed:
                known[base] = {}
                rows.append(known[base])
            known[base][statement] = place
        elif isinstance(statement, NESTING):
            yield from find_records(statement.body, gathers, target)
        for each in walk([statement]):
            if isinstance(each, Barrier):
                growing.clear()
            elif isinstance(each, Store | Atomic):
                (base, place), known = split_offset(each), growing[each.storage]
                changed.add((each.storage, base, place))
                growing[each.storage] = {base: known[base]} if base in known else {}
    for row in rows:
        while row:
            start, shape = min((place, gathers[load]) for load, place in row.items())
            near = {load: place - start for load, place in row.items() if place - start < longest_record(target)}
            fields = {load: place for load, place in near.items() if gathers[load] == shape}
            row = {load: place for load, place in row.items() if load not in fields}
            if (length := 1 << max(fields.values()).bit_length()) > 1 and length < 4 * len(fields):
                yield Record(fields, length)


def load_record(tile: Tile, memory: Memory, record: Record, is_masked: bool) -> list[Reg]:
    """The parts of each load in turn. Later ones may never be reached, so they may lie outside the storage."""
    code, lanes, ((first, place), *_) = tile.code, tile.layout.lanes, record.fields.items()
    element, (start, last), shape = stored(first.type), memory.limits(first.storage, first.type), tile.shapes[first]
    offsets = [code.binary("sub", code.resize(part, "i64"), place) for part in tile.own(first.args[0])]
    if is_masked:
        offsets = tile.blend(offsets, [constant("i64", 0, lanes)] * len(offsets))
    size, spilled = lanes * len(offsets), tile.buffer(1)
    for number, part in enumerate(offsets):
        code.store(code.address("i64", spilled, number * lanes), part)

    room, edge, after = code.intrinsic("usub.sat", last, record.length - 2), code.label("edge"), code.label("fetched")
    outside = [tile.operations.to_flags(code.compare("uge", part, code.splat(room, lanes))) for part in offsets]
    code.require(code.binary("xor", tile.any(outside), -1), edge, expect=True)
    addresses = [code.address(element, start, _offset(tile, word(lane))) for lane in range(size)]
    columns = [load_columns(code, element, record.length, addresses[at : at + lanes]) for at in range(0, size, lanes)]
    found = {load: Variable(code, [each[field] for each in columns]) for load, field in record.fields.items()}
    code.goto(after)

    code.start(edge)
    buffer = code.reserve(f"[{record.length * size} x {element}]")
    with code.counting(word(record.length * size)) as at:
        offset = code.binary("add", _offset(tile, code.binary("urem", at, size)), code.binary("udiv", at, size))
        value = code.load(element, 0, code.address(element, start, code.intrinsic("umin", offset, last)))
        code.store(code.address(element, buffer, at), value)
    for load, field in record.fields.items():
        parts = tile.spread(first.type, code.address(element, buffer, field * size), shape)
        found[load].set([code.load(element, lanes, at) for at in parts])
    code.enter(after)
    return [part for variable in found.values() for part in variable.get()]


def _offset(tile: Tile, lane: Reg) -> Reg:
    return tile.code.load("i64", 0, tile.code.address("i64", tile.buffer(1), lane))


def store_record(tile: Tile, memory: Memory, first: Access, fields: list[list[Reg]]) -> None:
    """Writes the parts of adjacent fields from the offset of `first` on. Inactive lanes write to the stack."""
    code, lanes, element = tile.code, tile.layout.lanes, stored(first.type)
    nowhere = code.splat(code.reserve(f"[{len(fields)} x {element}]"), lanes)
    places = [code.address(element, memory.spans[first.storage].start, x) for x in tile.get(first.args[0], tile.full)]
    length = min(1 << len(fields).bit_length() - 1, longest_record(tile.target))
    for number, part in enumerate(tile.blend(places, [nowhere] * len(places))):
        code.store(tile.buffer(1), part)
        starts = [code.load("ptr", 0, code.address("ptr", tile.buffer(1), lane)) for lane in range(lanes)]
        for at in {*range(0, len(fields) - length, length), len(fields) - length}:
            rows = [field[number] for field in fields[at : at + length]]
            store_columns(code, rows, [code.address(element, each, at) for each in starts])
