"""An inner loop that maps rows element by element takes the vector lanes for itself, one iteration after another."""

from collections.abc import Iterator
from dataclasses import replace

from parallelgpu.ir import BOOL, Const, Value

from .assembly import constant
from .counting import Count
from .grid import Grid
from .lines import Lines
from .lowering import Lowered
from .memory import Memory
from .plan import Plan
from .tile import Layout, Mask, Tile


def along_rows(
    count: Count, outer_plan: Plan, outer: Tile, memory: Memory, grid: Grid
) -> Iterator[tuple[Plan, Tile, Lines, Memory]]:
    """Gives what is needed to write the body twice: for whole vectors of passes, and for the rest of a row."""
    code, target, counter = outer.code, outer.target, count.counter
    kernel = replace(outer_plan.kernel, indices=[counter], body=count.rest[:-1], lanes={})
    plan = Plan(Lowered(kernel, [], set(), [], {}), target, 0, has_rows=False)
    lanes = target.vector_bits // outer_plan.along_rows[count.loop]
    layout = Layout(0, lanes, prefetches=outer.layout.prefetches)
    tile = Tile(target, layout, plan.uniformity, kernel.fast_math, code)
    lines, used = Lines(tile, plan.steps), dict.fromkeys(arg for each in count.statements for arg in each.args)
    row_memory = Memory(tile, lines, plan.sweeps(layout))
    row_memory.spans = memory.spans
    inputs: list[Value] = [each for each in used if each not in count.changing and not isinstance(each, Const)]

    first, end = (code.resize(outer.own(each)[0], "i64") for each in (count.first, count.end))
    passes = code.binary("sub", code.intrinsic("smax", first, end), first)
    whole, rest = code.binary("udiv", passes, lanes), code.binary("urem", passes, lanes)
    with outer.each_lane(inputs) as (_, scalars):
        tile.values.update({value: [scalar] for value, scalar in zip(inputs, scalars, strict=True)})
        with code.counting(whole) as number:
            lines.set_index(counter, code.binary("add", first, code.binary("mul", number, lanes)))
            tile.mask = Mask(tile.filled(BOOL, 1, tile.full), constant("i1", 1))
            yield plan, tile, lines, row_memory
        with code.when(code.compare("ne", rest, 0)):
            lines.set_index(counter, code.binary("sub", end, rest))
            tile.mask = Mask(tile.compare_lanes("slt", rest))
            yield plan, tile, lines, row_memory
    grid.burn(passes, count.loop)
