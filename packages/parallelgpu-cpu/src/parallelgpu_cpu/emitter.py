"""Writes a kernel as one LLVM function, which each thread of a launch calls once.

Its block is 8-byte words: two for the scheduler, where to start along the first axis, the extents, the scalars, then
each storage's address and size.
"""

import struct
from functools import partial, reduce
from itertools import count

from parallelgpu.ir import BOOL, ENDINGS, F64, I64, U64, Kernel, Type

from . import occupancy
from .accumulation import Accumulators
from .assembly import ELEMENTS, Function, Reg, word
from .flow import Flow
from .grid import Grid
from .lines import Lines
from .memory import Memory, Span
from .plan import Plan
from .refilling import RefillingGrid
from .sharing import Sharing
from .target import LINE, OWN_CACHE, Target
from .tile import Layout, Tile, stored

_BLOCK = Reg("ptr", 0, "%block")


def _passed_as(type_: Type) -> Type:
    return {"f": F64, "u": U64}.get(type_.kind, I64)


def block_format(kernel: Kernel) -> struct.Struct:
    scalars = "".join({F64: "d", U64: "Q", I64: "q"}[_passed_as(param.type)] for param in kernel.params)
    return struct.Struct(f"={3 + len(kernel.indices)}q{scalars}{2 * len(kernel.storages)}q")


def emit(plan: Plan, layout: Layout, target: Target, sharing: Sharing) -> str:
    kernel = plan.kernel
    tile = Tile(target, layout, plan.uniformity, kernel.fast_math, Function())
    code, lines = tile.code, Lines(tile, plan.steps)
    memory = Memory(tile, lines, plan.sweeps(layout))
    with code.at_entry():
        origin, *extents = _unpack(kernel, tile, memory)
        iterations = reduce(partial(code.binary, "mul"), extents)
    sums = Accumulators(plan, tile, memory, sharing, iterations)
    scratch = _allocate(plan, tile, memory, sums)
    sums.begin()
    if parking := plan.parking:
        grid: Grid = RefillingGrid(plan, tile, lines, extents, origin, parking, memory.spans[parking.parked].start)
    else:
        grid = Grid(plan, tile, lines, extents, origin)
    flow = Flow(plan, tile, lines, memory, sums, grid)
    flow.body(plan.prologue, resume="")  # which no lane leaves
    with grid.tiles(flow.begin_run) as done:
        for access, body, offset in plan.forecasts:
            start, size, _ = memory.spans[access.storage]
            with code.when(code.compare("ugt", size, OWN_CACHE)):
                flow.body(body, done)
                code.prefetch(code.address(stored(access.type), start, tile.own(offset)[0]))
        flow.begin_tile()
        flow.body(kernel.body, done)
        if not (kernel.body and isinstance(kernel.body[-1], ENDINGS)):
            code.goto(done)
    sums.flush()
    if layout.bypasses_caches:
        code.do("call void @llvm.x86.sse.sfence()")  # nothing else orders such stores
    if scratch:
        code.call("void", "PyMem_RawFree", scratch)
    code.do("ret void")
    width = f'"min-legal-vector-width"="{target.vector_bits}" "prefer-vector-width"="{target.vector_bits}"'
    return code.text("define void @kernel(ptr %worker, ptr %block)", f"nounwind {width}") + "\n" + occupancy.DEFINITION


def _unpack(kernel: Kernel, tile: Tile, memory: Memory) -> list[Reg]:
    code, positions = tile.code, count(2)

    def take(element: str) -> Reg:
        return code.load(element, 0, code.address("i64", _BLOCK, next(positions)))

    space = [
        take("i64"),
        *(word(kernel.lanes[index]) if index in kernel.lanes else take("i64") for index in kernel.indices),
    ]
    for param in kernel.params:
        passed = _passed_as(param.type)
        value = take(ELEMENTS[passed])
        tile.values[param] = [
            code.compare("ne", value, 0) if param.type is BOOL else tile.operations.cast(value, passed, param.type)
        ]
    for storage in kernel.storages:
        memory.spans[storage] = Span(take("ptr"), take("i64"), code.alias_class())
    return space


def _allocate(plan: Plan, tile: Tile, memory: Memory, sums: Accumulators) -> Reg | None:
    """The thread's own storages and copies. A thread that cannot have the memory takes no part in the launch."""
    code, kernel = tile.code, plan.kernel
    sizes = {x: word(x.count * x.type.size * tile.layout.size) for x in kernel.private_storages() if x.type}
    sizes |= {x: word(x.count * x.type.size) for x in kernel.group_storages() if x.type} | sums.sizes_of_copies
    sizes |= dict.fromkeys(plan.revisited.values(), word(plan.room_for_each_revisited))
    if not sizes:
        return None
    with code.at_entry():
        total = reduce(partial(code.binary, "add"), sizes.values(), word(LINE * (len(sizes) + 1)))
        end = scratch = code.call("ptr", "PyMem_RawMalloc", total)
        for storage, size in sizes.items():
            start = code.intrinsic("ptrmask", code.address("i8", end, LINE - 1), word(-LINE))
            memory.spans[storage], end = Span(start, size, code.alias_class()), code.address("i8", start, size)
    with code.when(code.compare("eq", scratch, Reg("ptr", 0, "null")), expect=False):
        code.do("ret void")
        code.start(code.label("unreachable"))
    return scratch
