"""Indivisible updates of shared memory."""

from parallelgpu.ir import Atomic

from .assembly import Function, Reg, ramp
from .memory import Memory
from .tile import Tile


def update_in_each_lane(tile: Tile, memory: Memory, atomic: Atomic) -> list[Reg]:
    is_counter = atomic.name == "add" and atomic.type.kind != "f" and not tile.shapes[atomic.args[0]]
    if is_counter and tile.layout.lanes and atomic.storage.space != "private":
        return _add_at_once(tile, memory, atomic)
    with memory.each_address(atomic, atomic.type) as (lane, address, operands):
        old = update(tile.code, atomic, address, operands)
        if not tile.layout.lanes:
            return [old]
        tile.put_result(lane, atomic.type, old)
    return tile.results(atomic.type)


def _add_at_once(tile: Tile, memory: Memory, atomic: Atomic) -> list[Reg]:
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
    old = code.splat(update(code, atomic, address, [total]), lanes)
    return [code.binary("add", old, before) for before in befores]


def update(code: Function, atomic: Atomic, address: Reg, operands: list[Reg]) -> Reg:
    """One indivisible update. LLVM's float addition compares bits, so it ends on a NaN too."""
    element, kind = operands[0].element, atomic.type.kind
    if atomic.storage.space == "group" and atomic.name in ("add", "cas"):  # which only this thread can reach
        old = code.load(element, 0, address)
        if atomic.name == "cas":
            code.store(address, code.select(code.compare("eq", old, operands[0]), operands[1], old))
        else:
            code.store(address, code.binary("fadd" if kind == "f" else "add", old, operands[0]))
        return old
    if atomic.name == "cas":
        instruction = f"cmpxchg {address}, {operands[0]}, {operands[1]} monotonic monotonic"
        pair = code.define(f"{{{element}, i1}}", 0, instruction)
        return code.define(element, 0, f"extractvalue {pair}, 0")
    name = {"exchange": "xchg"}.get(atomic.name, atomic.name)
    prefix = "f" if kind == "f" else "u" if kind == "u" and name in ("min", "max") else ""
    return code.define(element, 0, f"atomicrmw {prefix}{name} {address}, {operands[0]} monotonic")
