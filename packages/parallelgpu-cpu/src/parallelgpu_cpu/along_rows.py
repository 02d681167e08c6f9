"""Inner loops that take the vector lanes for their own passes: one that maps or adds up rows, and one that searches."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial, reduce

from parallelgpu.ir import Body, Const, If, Load, Op, Value, walk

from .assembly import Reg, Variable, word
from .counting import Count
from .grid import Grid
from .lines import Lines
from .lowering import Lowered
from .memory import Memory
from .plan import Plan
from .tile import Layout, Mask, Tile

Writer = Callable[[Plan, Tile, Lines, Memory], None]  # of the plan's body


class AlongRows:
    def __init__(self, plan: Plan, tile: Tile, memory: Memory, grid: Grid, write: Writer) -> None:
        self._plan, self._outer, self._code = plan, tile, tile.code
        self._memory, self._grid, self._write = memory, grid, write

    def map(self, count: Count, bits: int) -> None:
        """Runs the loop for one iteration after another: whole vectors of passes, and then the rest."""
        code, body = self._code, count.rest[:-1]
        tile, run = self._passes(count, body, bits, speculative=False)
        lanes, inputs, longest = tile.layout.lanes, _inputs(count, body), Variable(code, [word(0)])
        with self._outer.each_lane([count.first, count.end, *inputs]) as (_, scalars):
            tile.values.update({value: [scalar] for value, scalar in zip(inputs, scalars[2:], strict=True)})
            first, end = self._ends(*scalars[:2])
            longest.set([code.intrinsic("umax", longest.get()[0], passes := code.binary("sub", end, first))])
            with code.counting(code.binary("udiv", passes, lanes)) as number:
                run(code.binary("add", first, code.binary("mul", number, lanes)), None)
            with code.when(code.compare("ne", rest := code.binary("urem", passes, lanes), 0)):
                run(code.binary("sub", end, rest), rest)
        self._grid.burn(longest.get()[0], count.loop)

    def skip(self, count: Count, counter: Variable) -> None:
        """For scalar code. Moves the counter past the passes that would not leave the loop, a vector at a time."""
        code, (first, end) = self._code, self._ends(*self._outer.own(count.first), *self._outer.own(count.end))
        body: Body = [each for each in count.rest if isinstance(each, Op | Load)]
        tests = [each.args[0] for each in count.rest if isinstance(each, If)]
        tile, run = self._passes(count, body, self._plan.searches[count.loop], speculative=True)
        tile.values.update({value: self._outer.own(value) for value in _inputs(count, [*body, If(tuple(tests))])})
        position, lanes, found = Variable(code, [first]), tile.layout.lanes, code.label("found")
        top = code.enter(code.label("search"))
        [start] = position.get()
        code.require(code.compare("uge", code.binary("sub", end, start), lanes), found)
        run(start, None)
        tile.mask = Mask(reduce(partial(tile.combine, "or"), [tile.get(each, tile.full) for each in tests]))
        with code.when(tile.any(tile.mask.parts)):
            position.set([code.binary("add", start, tile.lowest(tile.active_set()))])
            code.leave_for(found)
        position.set([code.binary("add", start, lanes)])
        self._grid.burn(word(1), count.loop)
        code.goto(top)
        code.start(found)
        counter.set([code.resize(position.get()[0], self._outer.own(count.first)[0].element)])

    def _ends(self, *ends: Reg) -> tuple[Reg, Reg]:
        first, end = (self._code.resize(each, "i64") for each in ends)
        return first, self._code.intrinsic("smax", first, end)

    def _passes(
        self, count: Count, body: Body, bits: int, speculative: bool
    ) -> tuple[Tile, Callable[[Reg, Reg | None], None]]:
        """A tile of passes, and what writes them from a start: so many of them, or else all."""
        target, kernel = self._outer.target, replace(self._plan.kernel, indices=[count.counter], body=body, lanes={})
        early = {each for each in body if isinstance(each, Load) and speculative}
        plan = Plan(Lowered(kernel, [], early, [], {}), target, 0, has_rows=False)
        layout = Layout(0, target.vector_bits // bits, prefetches=self._outer.layout.prefetches)
        tile = Tile(target, layout, plan.uniformity, kernel.fast_math, self._code)
        memory = Memory(tile, lines := Lines(tile, plan.steps), plan.sweeps(layout))
        memory.spans = self._memory.spans

        def run(start: Reg, passes: Reg | None) -> None:
            lines.set_index(count.counter, start)
            tile.mask = Mask(tile.compare_lanes("slt", passes)) if passes else tile.every_lane()
            self._write(plan, tile, lines, memory)

        return tile, run


def _inputs(count: Count, body: Body) -> list[Value]:
    used = dict.fromkeys(arg for each in walk(body) for arg in each.args)
    return [each for each in used if each not in count.changing and not isinstance(each, Const)]
