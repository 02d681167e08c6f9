"""Estimates the cycles that an iteration takes in a layout. Only the order of the estimates matters.

The constants are fitted to the times that `benchmarks/layouts.py` takes, so they are not any processor's own.
"""

import math
from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import TypeAlias

from parallelgpu.ir import (
    BOOL,
    Access,
    Atomic,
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
    Storage,
    Store,
    Value,
    escapes,
    walk,
)

from .counting import count_of, loops_in, split_offset, terms_of
from .crosswise import is_transposed
from .guesses import Guesses
from .occupancy import Waiting
from .operations import calls_libm, divides_as_floats
from .plan import Plan, is_rare
from .refilling import LEAST_BUSY
from .sharing import LOCKED, is_contended
from .tables import is_likely_small
from .target import OWN_CACHE, Target
from .tile import Layout
from .uniformity import LANES, ROWS

# Throughput
_SCALAR_OP, _VECTOR_OP, _JOIN = 0.22, 0.22, 0.12  # the last cuts up or joins a mask that spans registers
_CHECK, _BRANCH, _MISPREDICTION = 2.2, 0.45, 20
_LOOPING, _RUN, _ROW = 1.2, 6, 10  # for a pass of a loop, for a row of tiles, and for one that a loop maps
_SLOW = {"div": (2, 12), "sqrt": (3, 16), "quot": (3, 14), "rem": (3, 16)}  # on the divider, and the latency
_GATHER, _SCATTER, _RECORD, _LIBM = 2.5, 4, 2, 20  # for each lane
_STREAM, _STRIP = 2, 12  # for each vector; and the passes that the start and the end of a stream waste
_WINDOW = 2  # to place one, for each vector
_REDUCING = 5  # the lanes of a vector to one total
_STALL = 8  # a load that waits for a masked store
_MISS = 1.4  # for a cache line that the processor did not foresee
_REFILL, _UNEVEN = 40, 1.8  # to give lanes new iterations; and the factor by which masks slow a loop
_BYTES_A_CYCLE = 8
_ENDLESS = 1e18  # passes
_ROWS_FOLLOWED = 4  # at no cost, if they are of the only array
_LONG_ROWS = 1536  # bytes
# Latency
_QUICK, _JOINED, _LOADED, _LOADED_FAR, _GATHERED = 3.3, 2.6, 4, 8, 100
_EXPOSED = 0.28  # the share of a chain of dependent operations that the processor cannot hide behind other work
_HIDDEN = 20  # cycles of such a chain in scalar code
# Registers
_TEMPORARIES = 4  # values that code outside loops keeps at once, at a guess
_SPILL, _MASKS = 2.8, 5  # for each register too many; and the masks that leave room for conditions

_Kind: TypeAlias = tuple[int, int]  # a value's shape and bits


def _tally() -> defaultdict[_Kind, float]:
    return defaultdict(float)


@dataclass
class _Pass:
    """One pass of a loop, or the rest of an iteration."""

    count: float = 1  # in an iteration
    passes: float = 1  # in one run of its loop
    uneven_loops: int = 0  # this loop and those around it that lanes leave at different times
    in_main_loop: bool = False
    takes_lanes: bool = False  # for itself, along a row
    params: Sequence[Value] = ()  # of its loop
    work: defaultdict[_Kind, float] = field(default_factory=_tally)
    divider: defaultdict[_Kind, float] = field(default_factory=_tally)  # which runs beside the rest
    registers: defaultdict[_Kind, float] = field(default_factory=_tally)
    masked: defaultdict[_Kind, float] = field(default_factory=_tally)  # operations that make or take a mask
    each_lane: defaultdict[_Kind, float] = field(default_factory=_tally)
    revisited: Counter[_Kind] = field(default_factory=Counter)  # streams that are transposed once, while they fit
    crosswise: Counter[tuple[int, int]] = field(default_factory=Counter)  # accesses, by row step and bits
    scalar: float = 0.5  # its work, were it run one iteration at a time
    scalar_lanes: float = 1  # the passes that LLVM would then run at once
    chain: float = 0  # the latency of its longest chain of operations
    recurrence: float = 0  # and of the longest one that the next pass waits for
    carries_floats: bool = False  # whose latency, unlike that of integers, is the same in scalar code
    chases: int = 0  # gathers in a chain from one pass to the next
    leaving: set[Statement] = field(default_factory=set)  # on a way out, which each lane takes only once
    ready: defaultdict[Value, float] = field(default_factory=lambda: defaultdict(float))
    carried: dict[Value, float] = field(default_factory=dict)  # the same, from the values of the pass before
    chased: Counter[Value] = field(default_factory=Counter)  # the gathers on the way from those

    @property
    def scalar_cycles(self) -> float:
        work = self.scalar + _EXPOSED / 2 * max(self.chain - _HIDDEN, 0)
        waits = self.recurrence * (1 + self.chases if self.chases or self.carries_floats else 1 / 2)
        return max(work, waits) / self.scalar_lanes


def _waiting(one: _Pass, layout: Layout, measured: Waiting | None) -> float:
    """Lanes wait for the slowest of their tile, and those of a squarer tile are more alike."""
    if layout.refills and one.uneven_loops <= one.in_main_loop:
        return _UNEVEN * (2 / (1 + LEAST_BUSY) if one.in_main_loop else 1 / (1 - LEAST_BUSY))
    if measured and one.uneven_loops:
        return measured.in_tile_of(layout.size) * (1.6 + math.log2(layout.width) / 18)
    return (1 + math.log2(layout.width * layout.size) / 12) ** one.uneven_loops


def _steps_by_rows(offset: Value, counters: Sequence[Value]) -> bool:
    products = (term for term in terms_of((offset, 1)) if isinstance(term, Op) and term.name == "mul")
    return any(arg in counters for product in products for arg in product.args)


class Costs:
    def __init__(self, plan: Plan, model: Plan, target: Target, guesses: Guesses, waiting: Waiting | None) -> None:
        """`model` is the same plan without parking, which hides how long the loops are."""
        self._model = model
        self._twins = dict(zip(loops_in(plan.kernel.body), loops_in(model.kernel.body), strict=True))
        self.plan, self._target, self._guesses, self._shapes = plan, target, guesses, plan.uniformity.shapes
        guesses.liken(plan.corners)
        statements = list(walk(plan.kernel.body))
        self._revisited = {each for stream in plan.revisited for each in stream.accesses}
        self._needed = self._find_needed()
        self._tests = {each.body[1] for each in statements if isinstance(each, Loop) and count_of(each)}
        self._stored_alone = {x.storage for x in statements if isinstance(x, Store) and x not in plan.neighbours}
        self._fresh: defaultdict[Storage, float] = defaultdict(float)
        self._code, self._at_edges = _tally(), _tally()  # the latter go lane by lane at the ends of a row
        self._passes = [_Pass()]
        self.updates: dict[Atomic, float] = {}  # how often an iteration may reach each
        self._measured = waiting
        self._main_runs = 1.0  # of the main loop, in an iteration
        self._passes[0].registers[plan.uniformity.full, 32] = _TEMPORARIES
        self._visit(plan.kernel.body, self._passes[0])
        self.fresh_bytes = sum(self._fresh.values())  # that an iteration shares with no other
        self.has_long_streams = bool(plan.streamed) and self.fresh_bytes > _LONG_ROWS

    @property
    def goes_across_memory(self) -> bool:
        return any(each.each_lane or each.crosswise for each in self._passes)

    @property
    def is_uneven(self) -> bool:
        return bool(self._model.uneven)

    def cycles(self, layout: Layout, extents: Sequence[int]) -> float:
        if layout.lanes:
            each = [self._cycles(x, layout) * _waiting(x, layout, self._measured) / layout.size for x in self._passes]
        else:
            each = [one.scalar_cycles for one in self._passes]
        work = sum(one.count * x for one, x in zip(self._passes, each, strict=True))
        work += layout.refills * self._main_runs * _REFILL / (1 - LEAST_BUSY) / layout.size
        tiles_in_a_run = -(-extents[-1] // layout.sides(len(extents))[-1])
        work += (_RUN + layout.lanes * self._total(layout, self._at_edges)) / (tiles_in_a_run * layout.size)
        if math.prod(extents) * self.fresh_bytes < OWN_CACHE:
            return work
        # The more rows are in progress at once, the less the processor can fetch ahead.
        rows = layout.size**0.25 if self.plan.streamed else 1 if self.plan.row_steps else layout.rows
        if len(self._fresh) == 1 and not self.plan.streamed:
            rows = max(rows / _ROWS_FOLLOWED, 1)
        return math.hypot(work, self.fresh_bytes / _BYTES_A_CYCLE * (1 + math.log2(rows) / 2))

    def instructions(self, layout: Layout) -> float:
        return self._total(layout, self._code) if layout.lanes else sum(self._code.values())

    def _total(self, layout: Layout, tally: dict[_Kind, float]) -> float:
        return sum([amount * self._parts(layout, *kind) for kind, amount in tally.items()])

    def _parts(self, layout: Layout, shape: int, bits: int) -> int:
        """The registers that hold a value."""
        across = layout.vectors * max(layout.lanes * bits // self._target.vector_bits, 1) if shape & LANES else 1
        return across * (layout.rows if shape & ROWS else 1)

    def _cycles(self, one: _Pass, layout: Layout) -> float:
        work, chain = _LOOPING + self._total(layout, one.work), one.chain
        work += self._total(layout, one.each_lane) * layout.lanes
        for (shape, bits), count in one.masked.items():
            parts, masks = self._parts(layout, shape, bits), self._parts(layout, shape, 1)
            work += count * _JOIN * (parts - masks)
            chain += count * _JOINED * math.log2(parts / masks)
        for kind, count in one.revisited.items():
            parts = self._parts(layout, *kind)
            kept = self.plan.room_for_each_revisited / (one.passes * parts * self._target.vector_bits / 8)
            work += count * parts * _STREAM * max(1 - kept, 0)
        for (step, bits), count in one.crosswise.items():
            cache_lines = layout.width * math.ceil(layout.rows * max(abs(step), 1) * bits / 512)
            work += count * (_MISS * cache_lines + (0 if is_transposed(layout, step) else _GATHER * layout.size))
        work += max(self._total(layout, one.registers) - self._target.registers, 0) * _SPILL
        work += max(self._parts(layout, self.plan.uniformity.full, 1) - _MASKS, 0) * bool(one.uneven_loops)
        return max(work, self._total(layout, one.divider), one.recurrence + _GATHERED * one.chases) + _EXPOSED * chain

    def _find_needed(self) -> set[Value]:
        """What the usual path computes in every lane. Most offsets and failure records are not."""
        body, needed = self.plan.kernel.body, set[Value]()
        rare = {
            each for branch in walk(body) if isinstance(branch, If) and is_rare(branch) for each in walk(branch.body)
        }
        for each in reversed(list(walk(body))):
            if isinstance(each, Access) and (each in self.plan.streamed or each.args[0] in self.plan.steps.wanted):
                needed.update(each.args[1:])
            elif each not in rare and (each in needed or not isinstance(each, Op)):
                needed.update(each.args)
        return needed

    def _visit(self, body: Body, one: _Pass) -> None:
        for statement in body:
            match statement:
                case Op():
                    self._op(statement, one)
                case Load() | Store() | Atomic():
                    self._access(statement, one)
                case If() if is_rare(statement):
                    self._code[self._shapes[statement.args[0]], 32] += 8
                    one.scalar += 0.5
                    self._guesses.see_check(statement.args[0])
                    self._charge(one, statement.args[0], _CHECK)
                case If():
                    varies = bool(self._shapes[statement.args[0]])
                    one.scalar += _SCALAR_OP + _MISPREDICTION / 20 * (
                        varies and statement not in self._tests and one.scalar_lanes == 1
                    )
                    self._charge(one, statement.args[0], _BRANCH if varies else _SCALAR_OP)
                    self._visit(statement.body, one)
                case Block():
                    self._visit(statement.body, one)
                case Jump():
                    for param, arg in zip(statement.target.params, statement.args, strict=True):
                        self._depend(param, (arg,), 1, one)
                        if statement.target in self.plan.uniformity.divergent:
                            self._charge(one, param, _VECTOR_OP / 2, masked=True)
                case Loop():
                    self._loop(statement, one)

    def _loop(self, loop: Loop, outer: _Pass) -> None:
        uneven, passes = (twin := self._twins[loop]) in self._model.uneven, self._guesses.passes(twin)
        if is_main := loop is self.plan.main_loop:
            self._main_runs = outer.count
            if self._measured and self._measured.passes:
                passes = self._measured.passes / outer.count
        count = min(outer.count * passes, _ENDLESS)
        one = _Pass(count, passes, outer.uneven_loops + uneven, outer.in_main_loop or is_main)
        one.params = loop.params
        if loop in self.plan.along_rows:
            one.takes_lanes = True
            outer.each_lane[self.plan.uniformity.full, 1] += _ROW
        inside = [each for each in walk(loop.body) if not isinstance(each, Fail)]
        for param, following in zip(loop.params, loop.body[-1].args, strict=True):
            if terms_of((following, 1), (param, -1)).keys() - {None}:  # a counter runs ahead of the rest
                one.carried[param] = 0
        ways_out = set(escapes(loop.body))
        one.leaving = {each for x in inside if isinstance(x, If) and x.body[-1] in ways_out for each in x.body}
        stores = [each for each in inside if isinstance(each, Store)]
        written = {(each.storage, base): place for each in stores for base, place in [split_offset(each)]}
        loads = {each: split_offset(each) for each in inside if isinstance(each, Load)} if stores else {}
        echoes = [each for each, (base, place) in loads.items() if written.get((each.storage, base), place) != place]
        one.carried.update(dict.fromkeys(echoes, _LOADED_FAR))  # they probably read what the pass before stored
        self._passes.append(one)
        outer.scalar += _MISPREDICTION if uneven else 2
        outer.work[0, 1] += _MISPREDICTION / 2 * uneven
        if bits := self.plan.searches.get(loop) or (not echoes and self.plan.vectorisable.get(loop)):
            lanes = self._target.vector_bits // bits
            one.scalar_lanes = max(passes / (passes / lanes + 4), 1)
        self._visit(loop.body, one)
        kept = [*loop.body[-1].args, *(each.args[1] for each in stores if echoes)]
        one.recurrence = max((one.carried.get(value, 0) for value in kept), default=0)
        one.carries_floats = any(value.type.kind == "f" and value in one.carried for value in kept)
        steering = [arg for each in inside if isinstance(each, If | Repeat) for arg in each.args]
        one.chases = max((one.chased[value] for value in steering), default=0)

        made = {each for each in inside if isinstance(each, Value) and self._shapes[each]}
        exits = {each.target for each in inside if isinstance(each, Jump)} & self.plan.uniformity.divergent
        invariants = {arg for each in inside if each in self._needed for arg in each.args} - made - {*loop.params}
        for value in (*(param for block in exits for param in block.params), *invariants, *loop.params):
            if self._shapes[value] and value.type is not BOOL:  # the excess stands for temporaries
                one.registers[self._shapes[value], value.type.bits] += 1.5 if value in loop.params else 1.2
        widest = max([32, *(each.type.bits for each in made)])
        one.registers[self.plan.uniformity.full, widest] += min(one.chain / 36, 1.7)

    def _op(self, op: Op, one: _Pass) -> None:
        operand = op.args[-1].type
        dividing, latency = _SLOW.get(op.name, (0, _QUICK))
        if op.name in ("quot", "rem") and not divides_as_floats(op):
            dividing = 1
        if calls_libm(op):
            one.scalar += _LIBM
            one.each_lane[self._shapes[op], 1] += _LIBM
        elif op in self._needed:
            one.scalar += 1.25 * dividing or _SCALAR_OP * (2 if operand.kind == "f" else 1)
            one.divider[self._shapes[op], operand.bits] += dividing
            self._charge(one, op, _VECTOR_OP, max(op.type.bits, operand.bits), op.name == "select" or op.type is BOOL)
        self._depend(op, op.args, latency, one)

    def _access(self, access: Access, one: _Pass) -> None:
        plan, offset, value = self.plan, access.args[0], access.args[1] if isinstance(access, Store) else access
        shape, is_dense = self._shapes[offset] | self._shapes[value], plan.steps.is_dense(offset)
        kind, step = (shape, value.type.bits), abs(plan.steps.of(offset) or 0) * is_dense
        one.scalar += 1 if isinstance(access, Atomic) else 0.3
        self._code[kind] += 2 * step or 4
        if isinstance(access, Atomic) and access.storage.space == "global":
            self._atomic(access, one)
        if one.takes_lanes:
            one.work[kind] += _VECTOR_OP * (1 if isinstance(access, Load) else 3)
        elif access.storage in plan.accumulations and (plan.steps.of(offset) == 1 or access in plan.subtotals):
            one.work[kind] += 3 * _VECTOR_OP
            one.each_lane[shape, 1] += _SCATTER / one.passes * (access in plan.subtotals)
        elif isinstance(access, Atomic) and self._shapes[offset] & LANES:
            one.each_lane[shape, 1] += _SCATTER
        elif access in self._revisited:
            one.work[kind] += _VECTOR_OP + _STREAM * (one.passes / one.count + _STRIP / 4 / one.passes)
            one.revisited[kind] += 1
        elif access in plan.streamed:
            one.work[kind] += _STREAM * (1 + _STRIP / one.passes)
        elif isinstance(access, Load) and access in plan.windows.likely:
            fields = len(plan.records[access].fields) if access in plan.records else 1
            one.work[shape, max(value.type.bits, 32)] += 1 + _WINDOW / fields
        elif isinstance(access, Load) and access in plan.records:
            one.work[kind] += 1
            one.each_lane[shape, 1] += _RECORD / len(plan.records[access].fields)
        elif isinstance(access, Store) and access in plan.neighbours:
            one.work[kind] += 1 + step / 2
            if not is_dense and (fields := len(plan.neighbours[access])):
                one.each_lane[shape, 1] += _RECORD * (1 + fields / 8)
        elif access in plan.row_steps:
            one.crosswise[plan.row_steps[access], value.type.bits] += 1
            one.scalar += _MISS
        elif is_dense and (step < 2 or isinstance(access, Load) or self._target.masks(value.type)):
            one.work[kind] += max(step, _VECTOR_OP) * (1 if isinstance(access, Load) else 2)
            one.work[kind] += _STALL * (step > 1 and isinstance(access, Load) and access.storage in self._stored_alone)
            self._at_edges[shape, 1] += one.count * (offset in plan.steps.doubtful)
        elif isinstance(access, Load) and access in plan.lookups and is_likely_small(access):
            one.work[shape, max(value.type.bits, 32)] += 2 * value.type.size
        elif isinstance(access, Load):
            one.each_lane[shape, 1] += _GATHER
        else:
            one.each_lane[shape, 1] += _SCATTER / (one.passes if access in one.leaving else 1)
        moves_on = one is self._passes[0] or access in plan.streamed or one.takes_lanes
        if shape == plan.uniformity.full and (moves_on or (is_dense and _steps_by_rows(offset, one.params))):
            size = (
                value.type.size
                * (one.passes if access in self._revisited or one.takes_lanes else one.count)
                * (step or 1)
            )
            self._fresh[access.storage] = max(self._fresh[access.storage], size)
        if isinstance(access, Load):
            is_far = not is_dense and access not in plan.streamed
            self._depend(access, access.args, _LOADED_FAR if is_far else _LOADED, one)
            one.chased[access] += is_far and offset in one.carried

    def _atomic(self, atomic: Atomic, one: _Pass) -> None:
        """One that `sharing` can spare is taken to be plain."""
        plan, share = self.plan, 1 / one.passes if atomic in self.plan.subtotals else 1
        self.updates[atomic] = one.count * share
        if atomic.storage in plan.accumulations:
            one.work[0, 1] += _REDUCING * share * (not (plan.is_total(atomic) or self._shapes[atomic.args[0]]))
        elif atomic in self._needed and not is_contended(plan, atomic):  # once for each tile
            one.scalar += LOCKED
            one.work[0, 1] += LOCKED

    def _charge(self, one: _Pass, value: Value, cycles: float, bits: int = 0, masked: bool = False) -> None:
        shape, bits = self._shapes[value], bits or value.type.bits
        # The integer units are otherwise idle.
        one.work[shape, bits] += cycles if shape & LANES or value.type.kind == "f" else cycles / 3
        self._code[shape, bits] += 1
        if masked:
            one.masked[shape, bits] += 1

    def _depend(self, value: Value, args: tuple[Value, ...], latency: float, one: _Pass) -> None:
        one.ready[value] = max(one.ready[value], latency + max([one.ready[arg] for arg in args]))
        one.chain = max(one.chain, one.ready[value])
        if waits := [one.carried[arg] for arg in args if arg in one.carried]:
            one.carried[value] = max(one.carried.get(value, 0), latency + max(waits))
            one.chased[value] = max([one.chased[each] for each in (value, *args)])
