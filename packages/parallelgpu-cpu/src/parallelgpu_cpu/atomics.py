"""Indivisible updates of shared memory."""

from collections import defaultdict

from parallelgpu.ir import Access, Atomic, Body, Storage, walk

from .assembly import Function, Reg, constant, ramp
from .memory import Memory
from .spacing import store_spaced
from .tile import Tile


def find_accumulations(body: Body) -> dict[Storage, list[Atomic]]:
    """The storages that a kernel does nothing with but accumulate, in one way."""
    if Atomic not in map(type, walk(body)):
        return {}
    used = {arg for statement in walk(body) for arg in statement.args}
    accesses = defaultdict(list)
    for statement in walk(body):
        if isinstance(statement, Access) and statement.storage.space == "global":
            accesses[statement.storage].append(statement)
    found = {}
    for storage, statements in accesses.items():
        updates = [each for each in statements if isinstance(each, Atomic) and each not in used]
        ways = {(each.name, each.type) for each in updates}
        if updates == statements and len(ways) == 1 and updates[0].name not in ("cas", "exchange"):
            found[storage] = updates
    return found


def update_in_each_lane(tile: Tile, memory: Memory, atomic: Atomic, is_plain: bool) -> list[Reg]:
    is_counter = atomic.name == "add" and atomic.type.kind != "f" and not tile.shapes[atomic.args[0]]
    if is_counter and tile.layout.lanes and atomic.storage.space != "private":
        return _add_at_once(tile, memory, atomic, is_plain)
    with memory.each_address(atomic, atomic.type) as (lane, address, operands):
        old = update(tile.code, atomic, address, operands, is_plain)
        if not tile.layout.lanes:
            return [old]
        tile.put_result(lane, atomic.type, old)
    return tile.results(atomic.type)


def _add_at_once(tile: Tile, memory: Memory, atomic: Atomic, is_plain: bool) -> list[Reg]:
    """One update for the tile. Each lane's old value then includes what the lanes before it added."""
    code, lanes, (offset, amount) = tile.code, tile.layout.lanes, atomic.args
    zeros, [total], befores = tile.filled(atomic.type, 0, tile.full), tile.filled(atomic.type, 0, 0), []
    for amounts in tile.blend(tile.get(amount, tile.full), zeros):
        running = amounts
        for power in range(lanes.bit_length() - 1):
            shifted = code.shuffle(zeros[0], ramp("i32", lanes - 2**power, lanes), running)
            running = code.binary("add", running, shifted)
        befores.append(code.binary("add", code.binary("sub", running, amounts), code.splat(total, lanes)))
        last = code.define(total.element, 0, f"extractelement {running}, i32 {lanes - 1}")
        total = code.binary("add", total, last)
    address = code.address(total.element, memory.spans[atomic.storage].start, tile.own(offset)[0])
    old = code.splat(update(code, atomic, address, [total], is_plain), lanes)
    return [code.binary("add", old, before) for before in befores]


def identity(atomic: Atomic) -> float:
    return {"add": -0.0, "min": atomic.type.high, "max": atomic.type.low, "and": -1}.get(atomic.name, 0)


def is_touched(code: Function, atomic: Atomic, total: Reg) -> Reg:
    """The offset of an untouched total may be out of bounds, or its element not this loop's to write."""
    pair = total, constant(total.element, identity(atomic), total.lanes)
    return code.compare("ne", *(code.convert("bitcast", each, f"i{atomic.type.bits}") for each in pair))


def operation(atomic: Atomic) -> str:
    prefixes = {"f": "f", "i": "s", "u": "u"} if atomic.name in ("min", "max") else {"f": "f"}
    return prefixes.get(atomic.type.kind, "") + atomic.name


def combine(code: Function, atomic: Atomic, old: Reg, *operands: Reg) -> Reg:
    """The element's new value."""
    if atomic.name in ("cas", "exchange"):
        return code.select(code.compare("eq", old, operands[0]), operands[1], old) if operands[1:] else operands[0]
    return (code.intrinsic if atomic.name in ("min", "max") else code.binary)(operation(atomic), old, operands[0])


def update(code: Function, atomic: Atomic, address: Reg, operands: list[Reg], is_plain: bool = False) -> Reg:
    """One update, which `is_plain` if only this thread can reach it. Gives the old value.

    LLVM's float addition compares bits, so it ends on a NaN too.
    """
    element = operands[0].element
    if is_plain:
        code.store(address, combine(code, atomic, old := code.load(element, 0, address), *operands))
        return old
    if atomic.name == "cas":
        instruction = f"cmpxchg {address}, {operands[0]}, {operands[1]} monotonic monotonic"
        pair = code.define(f"{{{element}, i1}}", 0, instruction)
        return code.define(element, 0, f"extractvalue {pair}, 0")
    name = {"exchange": "xchg", "smin": "min", "smax": "max"}.get(operation(atomic), operation(atomic))
    return code.define(element, 0, f"atomicrmw {name} {address}, {operands[0]} monotonic")


def update_vector(code: Function, atomic: Atomic, address: Reg, operand: Reg, active: Reg | None) -> None:
    """Plain updates of adjacent elements. `active` is None for every lane."""
    element = operand.element
    old = code.load_masked(element, address, active) if active else code.load(element, operand.lanes, address)
    store_spaced(code, address, [combine(code, atomic, old, operand)], 1, active)
