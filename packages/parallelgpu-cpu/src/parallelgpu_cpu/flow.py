"""Runs a body's control flow for a whole tile.

Lanes that part ways run one side after the other. When the active lanes have all left, control goes to
`resume`: the nearest place where other lanes may be waiting. Nothing but pure operations runs with an empty mask.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial, reduce

from parallelgpu.ir import (
    BOOL,
    Atomic,
    Barrier,
    Block,
    Body,
    Fail,
    If,
    Jump,
    Load,
    Loop,
    Op,
    Repeat,
    Statement,
    Store,
    Value,
    only_fails,
)

from .accumulation import Accumulators
from .along_rows import AlongRows
from .assembly import Reg, Variable, constant, word
from .atomics import update_in_each_lane
from .counting import Count, count_of
from .division import divide
from .grid import Grid
from .lines import Line, Lines
from .loads import Loads
from .memory import Memory
from .operations import divides_as_floats, is_slow
from .plan import Plan, is_rare
from .stores import Stores
from .streams import Kept, Stream, StreamBuffer, strip_length
from .tile import Mask, Tile
from .uniformity import LANES

_CHEAPER_THAN_A_BRANCH = 12  # operations
_FUEL_FOR_A_STRIP = 50_000


@dataclass
class _Exit:
    label: str
    params: list[Variable]
    arrived: Variable | None  # the mask at the block's end, unless it is the one at its start
    reached: bool = False  # whether any lane may have left its values in `params`


class Flow:
    def __init__(self, plan: Plan, tile: Tile, lines: Lines, memory: Memory, sums: Accumulators, grid: Grid) -> None:
        self._plan, self._tile, self._lines, self._memory = plan, tile, lines, memory
        self._loads, self._stores = Loads(plan, tile, lines, memory), Stores(plan, tile, lines, memory)
        self._sums, self._grid = sums, grid
        self._along_rows = AlongRows(plan, tile, memory, grid, self._write_passes)
        self._code, self._uniformity = tile.code, plan.uniformity
        self._kept: dict[Stream, Kept] = {}
        self._exits: dict[Block, _Exit] = {}
        self._written: set[Statement] = set()  # ahead of their place
        # What a block's parameter already has in all the active lanes. Each list stands for one assignment.
        self._held: dict[Value, list[Value]] = {}

    def begin_run(self) -> None:
        self._statements(ops := self._plan.for_each_run(), resume="")
        self._written.update(ops)

    def begin_tile(self) -> None:
        for stream, storage in self._plan.revisited.items():
            start = self._memory.spans[storage].start
            self._kept[stream] = Kept(Variable(self._code, [word(0)]), start, self._plan.room_for_each_revisited)

    def body(self, body: Body, resume: str) -> None:
        """Writes every statement but a final `Repeat`."""
        before = dict(self._held)
        self._statements(body, resume)
        self._held = {param: value for param, value in before.items() if self._held.get(param) is value}

    def _statements(self, body: Body, resume: str) -> None:
        tile, mark = self._tile, self._code.mark()
        for position, statement in enumerate(body):
            mark = self._code.may_cut(mark)
            match statement:
                case Op() if statement in self._written:
                    pass
                case Op():
                    divides = tile.shapes[statement] & LANES and divides_as_floats(statement)
                    tile.values[statement] = divide(tile, statement) if divides else tile.compute(statement)
                    self._lines.follow(statement)
                case Load():
                    tile.values[statement] = self._loads.load(statement)
                case Store():
                    self._stores.store(statement)
                case Atomic() if self._sums.takes(statement):
                    self._sums.add(tile, self._memory, statement)
                case Atomic():
                    is_plain = self._sums.is_plain(statement.storage)
                    tile.values[statement] = update_in_each_lane(tile, self._memory, statement, is_plain)
                case If() if not tile.shapes[statement.args[0]]:
                    self._uniform_if(statement, resume)
                case If(body=[Fail(is_final=True) as failure]):
                    self._final_check(statement.args[0], failure)
                case If() if only_fails(statement.body):
                    self._check(statement, resume)
                case If():
                    self._varying_if(statement)
                    following = body[position + 1 : position + 1 + _CHEAPER_THAN_A_BRANCH]
                    if not (isinstance(statement.body[-1], Jump) and self._harmless_when_empty(following)):
                        self._code.require(tile.any(tile.mask.parts), resume)
                case Block():
                    self._block(statement, resume)
                case Jump():
                    self._arrive(statement)
                    divergent = statement.target in self._uniformity.divergent
                    self._code.goto(resume if divergent else self._exits[statement.target].label)
                case Loop() if statement in self._plan.along_rows:
                    count, bits = self._plan.along_rows[statement]
                    self._along_rows.map(count, bits)
                    self.body(count.exit, resume)
                case Loop():
                    self._loop(statement, resume)
                case Barrier() if tile.layout.lanes and self._uniformity.outlives_failures:
                    with self._code.when(self._code.binary("xor", tile.all_active(), -1), expect=False):
                        tile.retire()  # since a lane has failed
                        self._code.leave_for(resume)
                case Fail() if statement.is_final:
                    self._code.goto(self._grid.end_for(statement))
                case Fail():
                    self._fail([statement])
                    self._code.goto(resume)

    def _harmless_when_empty(self, body: Body) -> bool:
        """Whether cheap operations lead to a statement that tests the mask itself, or has no effect without it."""
        for statement in body[:_CHEAPER_THAN_A_BRANCH]:
            match statement:
                case Jump():
                    return statement.target in self._uniformity.divergent
                case If():
                    return bool(self._tile.shapes[statement.args[0]]) and not only_fails(statement.body)
                case Repeat():
                    return True
            if not isinstance(statement, Op) or is_slow(statement):
                return False
        return False

    def _uniform_if(self, branch: If, resume: str) -> None:
        tile, code = self._tile, self._code
        mask, otherwise = tile.mask, code.label("else")
        code.require(tile.own(branch.args[0])[0], otherwise, False if is_rare(branch) else None)
        self.body(branch.body, resume)
        code.start(otherwise)
        tile.mask = mask

    def _varying_if(self, branch: If) -> None:
        tile, code, condition = self._tile, self._code, branch.args[0]
        mask, first = tile.mask, branch.body[0]
        if isinstance(first, Jump):
            # The lanes that stay will overwrite the parameters, unless the mask at the end depends on who came.
            if narrow := self._exits[first.target].arrived:
                tile.mask = tile.narrowed(condition, True)
            self._arrive(first)
            if not narrow:
                for param, arg in zip(first.target.params, first.args, strict=True):
                    self._held.setdefault(param, [arg])
        else:
            tile.mask, otherwise = tile.narrowed(condition, True), code.label("else")
            if is_rare(branch) or not self._harmless_when_empty(branch.body):
                code.require(tile.any(tile.mask.parts), otherwise, False if is_rare(branch) else None)
            self.body(branch.body, otherwise)
            code.start(otherwise)
        tile.mask = mask
        tile.mask = tile.narrowed(condition, False)

    def _final_check(self, condition: Value, failure: Fail) -> None:
        tile, code, passed = self._tile, self._code, self._code.label("passed")
        code.branch(tile.any(tile.narrowed(condition, True).parts), self._grid.end_for(failure), passed, expect=False)
        code.start(passed)
        tile.mask = tile.mask.checked

    def _check(self, check: If, resume: str) -> None:
        """The mask is only updated when a lane fails."""
        tile, code, condition = self._tile, self._code, check.args[0]
        mask, failing = tile.mask, tile.narrowed(condition, True)
        survivors = Variable(code, mask.parts)
        with code.when(tile.any(failing.parts), expect=False):
            tile.mask = failing
            self._fail(check.body)
            survivors.set(left := tile.combine("xor", mask.parts, failing.parts))
            code.require(tile.any(left), resume)
        tile.mask = Mask(survivors.get())

    def _fail(self, body: Body) -> None:
        """Works out each lane's record in scalar code, which is far shorter."""
        self._tile.retire()
        ops = [statement for statement in body if isinstance(statement, Op)]
        inputs = list(dict.fromkeys(arg for statement in body for arg in statement.args if arg not in ops))
        with self._tile.each_lane(inputs) as (_, scalars):
            known: dict[Value, Reg] = dict(zip(inputs, scalars, strict=True))
            for op in ops:
                known[op] = self._tile.operations.apply(op, [known[arg] for arg in op.args])
            self._grid.report([known[arg] for arg in body[-1].args])

    def _block(self, block: Block, resume: str) -> None:
        tile, code = self._tile, self._code
        mask, divergent, leaky = tile.mask, block in self._uniformity.divergent, block in self._uniformity.leaky
        params = [Variable(code, tile.filled(param.type, 0, tile.shapes[param])) for param in block.params]
        arrived = Variable(code, tile.filled(BOOL, 0, tile.full)) if leaky else None
        end = self._exits[block] = _Exit(code.label("end"), params, arrived)
        self.body(block.body, end.label if divergent else resume)
        code.start(end.label)
        tile.mask = Mask(arrived.get()) if arrived else mask
        if not arrived and block in self._uniformity.failing:
            tile.mask = Mask(tile.combine("and", mask.parts, tile.alive.get())) if tile.alive else mask.checked
        if divergent and tile.mask.parts is not mask.parts:
            code.require(tile.any(tile.mask.parts), resume)
        tile.values.update({param: variable.get() for param, variable in zip(block.params, params, strict=True)})

    def _arrive(self, jump: Jump) -> None:
        tile, end = self._tile, self._exits[jump.target]
        divergent = jump.target in self._uniformity.divergent
        for param, variable, arg in zip(jump.target.params, end.params, jump.args, strict=True):
            if self._held.get(param) != [arg]:
                parts = tile.get(arg, tile.shapes[param])
                variable.set(tile.blend(parts, variable.get()) if divergent and end.reached else parts)
                self._held.pop(param, None)
        end.reached = True
        if end.arrived:
            end.arrived.set(tile.combine("or", end.arrived.get(), tile.mask.parts) if divergent else tile.mask.parts)

    def _write_passes(self, plan: Plan, tile: Tile, lines: Lines, memory: Memory) -> None:
        done = self._code.label("passed")
        Flow(plan, tile, lines, memory, self._sums, self._grid).body(plan.kernel.body, done)
        self._code.enter(done)

    def _loop(self, loop: Loop, resume: str) -> None:
        tile, code, lines = self._tile, self._code, self._lines
        firsts = dict(zip(loop.params, loop.args, strict=True))
        params = {param: Variable(code, tile.get(first, tile.shapes[param])) for param, first in firsts.items()}
        starts = {
            param: Variable(code, [lines.get(first, row).start for row in lines.rows(param)])
            for param, first in firsts.items()
            if param in lines.steps.wanted
        }
        if loop in self._uniformity.failing:
            tile.mask = Mask(tile.mask.parts) if tile.alive else tile.mask.checked
        loses_lanes = loop in self._uniformity.leaky or (tile.alive and loop in self._uniformity.failing)
        mask = Variable(code, tile.mask.parts) if loses_lanes else None
        self._held.clear()
        for end in self._exits.values():
            end.reached = True  # in an earlier pass

        def enter() -> str:
            top = code.enter(code.label("loop"))
            tile.values.update({param: variable.get() for param, variable in params.items()})
            for param, variable in starts.items():
                conditions = [lines.get(firsts[param], row).conditions for row in lines.rows(param)]
                lines.known[param] = list(map(Line, variable.get(), conditions))
            if mask:
                tile.mask = Mask(mask.get())
            if loop is self._plan.main_loop:
                self._grid.begin_pass()
            return top

        def run(body: Body) -> None:
            self.body(body, resume)
            for (param, variable), following in zip(params.items(), body[-1].args, strict=True):
                variable.set(tile.get(following, tile.shapes[param]))
            for param, variable in starts.items():
                increments = [lines.get(lines.steps.increments[param], row).start for row in lines.rows(param)]
                variable.set(tile.combine("add", variable.get(), increments))
            if mask:
                mask.set(tile.mask.parts)
                if loop in self._uniformity.leaky:
                    code.require(tile.any(tile.mask.parts), resume)

        if loop in self._plan.searches and not tile.layout.lanes and (search := count_of(loop)):
            self._along_rows.skip(search, params[search.counter])
        if count := self._plan.strips.get(loop):
            self._strips(count, params[count.counter], enter, run, resume)
        else:
            top = enter()
            run(loop.body)
            self._grid.burn(word(1), loop, resume)
            code.goto(top)

    def _strips(
        self, count: Count, variable: Variable, enter: Callable[[], str], run: Callable[[Body], None], resume: str
    ) -> None:
        """Writes a counted loop as strips of passes. `variable` counts, `enter` starts a pass and `run` ends it."""
        tile, code, streams = self._tile, self._code, self._plan.streams[count.loop]
        fuel, is_even = self._grid.fuel_for(count.loop), not tile.shapes[count.end]
        length = strip_length(streams, tile.layout.lanes, tile.target) if streams else 1 + _FUEL_FOR_A_STRIP // fuel
        end, leave = reduce(partial(code.intrinsic, "smax"), tile.own(count.end)), code.label("leave")
        if end.lanes:
            end = code.reduce("smax", end)
        ends, limits = [*tile.own(count.first), end], self._memory.limits
        buffers = {
            x: StreamBuffer(x, ends, tile, limits(x.storage, x.type), length, self._kept.get(x)) for x in streams
        }

        def run_pass(position: Reg) -> None:
            """`position` is the counter as an i64, so that no address has to widen it."""
            tile.values[count.counter] = [code.resize(position, first.element)]
            tile.values[count.test], self._lines.known[count.counter] = [constant("i1", 0)], [Line(position)]
            run(count.rest if is_even else count.loop.body)
            del self._lines.known[count.counter]

        def run_unrolled_strips(unrolled: int) -> None:
            rooms = [code.binary("add", buffer.room_from(start), unrolled - 1) for buffer in buffers.values()]
            most = reduce(
                partial(code.intrinsic, "umin"), rooms, code.intrinsic("umin", left, _FUEL_FOR_A_STRIP // fuel)
            )
            with code.when(code.compare("uge", most, unrolled), expect=True):
                if is_even:
                    self._grid.burn(most, count.loop, resume)
                rows = {buffer: buffer.row_starts() for buffer in buffers.values()}
                with code.counting(code.binary("udiv", most, unrolled)) as number:
                    counter = code.binary("add", start, code.binary("mul", number, unrolled))
                    columns = [buffer.fetch(rows[buffer], counter) for buffer in rows]
                    for place in range(unrolled):
                        enter()
                        for stream, parts in zip(streams, columns, strict=True):
                            self._memory.fetched.update(dict.fromkeys(stream.accesses, parts[place]))
                        run_pass(code.binary("add", counter, place))
                    if not is_even:  # so that a sample sees the lanes that are left
                        self._grid.burn(word(unrolled), count.loop, resume)
                done = code.binary("sub", most, code.binary("urem", most, unrolled))
                variable.set([code.resize(code.binary("add", start, done), first.element)])
                code.leave_for(strip)

        self._sums.open(count.loop)
        strip, mask = enter(), tile.mask
        [first] = tile.own(count.counter)
        code.require(code.compare("slt", first, end), leave)
        start, left = code.resize(first, "i64"), code.resize(code.binary("sub", end, first), "i64", signed=False)
        code.goto(onward := code.label("onward"))

        code.start(leave)
        self._sums.close(count.loop)
        self.body(count.exit, resume)

        code.start(onward)
        tile.mask = mask
        if unrolled := self._plan.unrolling(count, tile.layout, tile.target):
            run_unrolled_strips(unrolled)
            tile.mask = mask
        passes = code.intrinsic("umin", left, length)
        stop, cursor = code.binary("add", start, passes), Variable(code, [start])
        self._grid.burn(passes, count.loop, resume)
        for buffer in buffers.values():
            buffer.begin(start)
        top = enter()
        [position] = cursor.get()
        for stream, buffer in buffers.items():
            addresses = buffer.addresses(code.binary("sub", position, start))
            self._memory.buffered.update(dict.fromkeys(stream.accesses, addresses))
        run_pass(position)
        cursor.set([following := code.binary("add nsw", position, 1)])
        code.require(code.compare("eq", following, stop), top)
        variable.set([code.resize(stop, first.element)])
        for buffer in buffers.values():
            buffer.end(passes)
        code.goto(strip)
