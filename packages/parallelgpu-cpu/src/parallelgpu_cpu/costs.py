"""Estimates the cycles that an iteration takes in a layout. Only the order of the estimates matters."""

import math
from collections import Counter, defaultdict
from dataclasses import dataclass, field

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
    Storage,
    Store,
    Value,
    walk,
)

from .counting import count_of, terms_of
from .crosswise import is_transposed
from .guesses import Guesses
from .occupancy import Waiting
from .operations import calls_libm, divides_as_floats
from .plan import Plan, is_rare
from .tables import is_likely_small
from .target import Target
from .tile import Layout
from .uniformity import LANES, ROWS

_SCALAR_OP, _VECTOR_OP = 0.12, 0.35
_MISPREDICTION = 16
_EXPOSED = 0.15  # the share of a chain of dependent operations that the processor cannot hide behind other work
_HIDDEN = 20  # cycles of such a chain in scalar code
_SLOW = {"div": (4, 12), "sqrt": (6, 16), "quot": (6, 14), "rem": (6, 16)}  # throughput and latency
_GATHER, _SCATTER, _LIBM = 3, 4, 20  # for each lane
_BYTES_A_CYCLE = 12
_LOOPING, _UNBUFFERED = 1.5, 0.7  # for a pass; and what is left of the rest, once its strip is unrolled
_TEMPORARIES = 3  # values that code outside loops keeps at once, at a guess
_STALL = 12  # a load that waits for a masked store
_MISS = 12  # for a cache line that the processor did not foresee
_SPILL, _MASKS = 0.5, 4  # for each register too many; and the masks that leave room for conditions
_STREAM, _STRIP = 3, 12  # for each vector; and the passes that the start and the end of a stream waste


@dataclass
class _Pass:
    """One pass of a loop, or the rest of an iteration. Work and registers are keyed by shape and bits."""

    loop: Loop | None = None
    count: float = 1  # in an iteration
    passes: int = 1  # in one run of its loop
    uneven_loops: int = 0  # this loop and those around it that lanes leave at different times
    work: defaultdict[tuple[int, int], float] = field(default_factory=lambda: defaultdict(float))
    each_lane: defaultdict[int, float] = field(default_factory=lambda: defaultdict(float))
    registers: Counter[tuple[int, int]] = field(default_factory=Counter)
    masked: Counter[tuple[int, int]] = field(default_factory=Counter)  # operations that make or take a mask
    crosswise: Counter[tuple[int, int]] = field(default_factory=Counter)  # accesses, by row step and bits
    scalar: float = 0.5  # its work, were it run one iteration at a time
    scalar_lanes: float = 1  # the passes that LLVM would then run at once
    chain: float = 0  # the latency of its longest chain of operations
    recurrence: float = 0  # and of the longest one that the next pass waits for
    ready: defaultdict[Value, float] = field(default_factory=lambda: defaultdict(float))
    carried: dict[Value, float] = field(default_factory=dict)  # the same, from the values of the pass before

    @property
    def scalar_cycles(self) -> float:
        return max(self.scalar + _EXPOSED * max(self.chain - _HIDDEN, 0), self.recurrence) / self.scalar_lanes


def _waiting(one: _Pass, layout: Layout, measured: Waiting | None) -> float:
    """Lanes wait for the slowest of their tile, and those of a squarer tile are more alike."""
    if measured and one.uneven_loops:
        return measured.in_tile_of(layout.size) * (1.6 + math.log2(layout.width) / 32)
    return (1 + math.log2(layout.width * layout.size) / 16) ** one.uneven_loops


class Costs:
    def __init__(self, plan: Plan, target: Target, guesses: Guesses) -> None:
        self._plan, self._target, self._guesses, self._shapes = plan, target, guesses, plan.uniformity.shapes
        guesses.liken(plan.corners)
        streams = [stream for each in plan.streams.values() for stream in each]
        self._streamed = plan.streamed
        in_loops = {each for loop in plan.sizes if loop for each in (*loop.params, *walk(loop.body))}
        self._revisited = {each for stream in streams if in_loops.isdisjoint(stream.base) for each in stream.accesses}
        self._needed = self._find_needed()
        self._tests = {each.body[1] for each in walk(plan.kernel.body) if isinstance(each, Loop) and count_of(each)}
        self._fresh: defaultdict[Storage, float] = defaultdict(float)
        self._code: Counter[tuple[int, int]] = Counter()
        self._written = plan.kernel.written()
        self._passes = [_Pass(registers=Counter({(plan.uniformity.full, 32): _TEMPORARIES}))]
        self._visit(plan.kernel.body, self._passes[0])
        self.fresh_bytes = sum(self._fresh.values())  # that an iteration shares with no other

    @property
    def goes_across_memory(self) -> bool:
        return any(each.each_lane or each.crosswise for each in self._passes)

    def cycles(self, layout: Layout, cached: bool, waiting: Waiting | None) -> float:
        """`cached` says that the launch's data fits in a core's own cache."""
        if layout.lanes:
            each = [self._cycles(one, layout) * _waiting(one, layout, waiting) / layout.size for one in self._passes]
        else:
            each = [one.scalar_cycles for one in self._passes]
        work = sum(one.count * cycles for one, cycles in zip(self._passes, each, strict=True))
        # The more rows are in progress at once, the less the processor can fetch ahead.
        rows = layout.size**0.25 if self._streamed else 1 if self._plan.row_steps else layout.rows
        memory = 0 if cached else self.fresh_bytes / _BYTES_A_CYCLE * (1 + math.log2(rows) / 4)
        return max(work, memory) + _EXPOSED * min(work, memory)

    def instructions(self, layout: Layout) -> int:
        return sum(count * self._parts(layout, *kind) if layout.lanes else count for kind, count in self._code.items())

    def _parts(self, layout: Layout, shape: int, bits: int) -> int:
        """The registers that hold a value."""
        across = layout.vectors * max(layout.lanes * bits // self._target.vector_bits, 1) if shape & LANES else 1
        return across * (layout.rows if shape & ROWS else 1)

    def _cycles(self, one: _Pass, layout: Layout) -> float:
        work = _LOOPING + sum(cycles * self._parts(layout, *kind) for kind, cycles in one.work.items())
        work += sum(cycles * self._parts(layout, shape, 1) * layout.lanes for shape, cycles in one.each_lane.items())
        for (shape, bits), count in one.masked.items():  # a mask that spans registers is cut up and joined again
            work += count * _VECTOR_OP * (self._parts(layout, shape, bits) - self._parts(layout, shape, 1))
        for (step, bits), count in one.crosswise.items():
            cache_lines = layout.width * math.ceil(layout.rows * max(abs(step), 1) * bits / 512)
            work += count * (_MISS * cache_lines + (0 if is_transposed(layout, step) else _GATHER * layout.size))
        live = sum(count * self._parts(layout, *kind) for kind, count in one.registers.items())
        work += max(live - self._target.registers, 0) * _SPILL
        work += max(self._parts(layout, self._plan.uniformity.full, 1) - _MASKS, 0) * bool(one.uneven_loops)
        if self._plan.unrolls(one.loop, layout, self._target):
            return max((work - _LOOPING) * _UNBUFFERED, one.recurrence)
        return max(work, one.recurrence) + _EXPOSED * one.chain

    def _find_needed(self) -> set[Value]:
        """What the usual path computes in every lane. Most offsets and failure records are not."""
        body, needed = self._plan.kernel.body, set[Value]()
        rare = {
            each for branch in walk(body) if isinstance(branch, If) and is_rare(branch) for each in walk(branch.body)
        }
        for each in reversed(list(walk(body))):
            if isinstance(each, Access) and (each in self._streamed or each.args[0] in self._plan.steps.wanted):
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
                    self._charge(one, statement.args[0], _VECTOR_OP)
                case If():
                    varies = bool(self._shapes[statement.args[0]])
                    one.scalar += _SCALAR_OP + _MISPREDICTION / 16 * (
                        varies and statement not in self._tests and one.scalar_lanes == 1
                    )
                    self._charge(one, statement.args[0], 3 * _VECTOR_OP if varies else _SCALAR_OP)
                    self._visit(statement.body, one)
                case Block():
                    self._visit(statement.body, one)
                case Jump():
                    for param, arg in zip(statement.target.params, statement.args, strict=True):
                        self._depend(param, (arg,), 1, one)
                        if statement.target in self._plan.uniformity.divergent:
                            self._charge(one, param, _VECTOR_OP / 2, masked=True)
                case Loop():
                    self._loop(statement, one)

    def _loop(self, loop: Loop, outer: _Pass) -> None:
        uneven, passes = loop in self._plan.uniformity.leaky, self._guesses.passes(loop)
        one = _Pass(loop, outer.count * passes, passes, outer.uneven_loops + uneven)
        for param, following in zip(loop.params, loop.body[-1].args, strict=True):
            if terms_of((following, 1), (param, -1)).keys() - {None}:  # a counter runs ahead of the rest
                one.carried[param] = 0
        self._passes.append(one)
        outer.scalar += _MISPREDICTION if uneven else 2
        if loop in self._plan.vectorisable:
            lanes = self._target.vector_bits // self._plan.vectorisable[loop]
            one.scalar_lanes = max(passes / (passes / lanes + 4), 1)
        self._visit(loop.body, one)
        one.recurrence = max((one.carried.get(arg, 0) for arg in loop.body[-1].args), default=0)
        inside = [each for each in walk(loop.body) if not isinstance(each, Fail)]
        made = {each for each in inside if isinstance(each, Value)}
        results = {param for each in inside if isinstance(each, Jump) for param in each.target.params}
        invariants = {arg for each in inside if each in self._needed for arg in each.args} - made
        for value in (*results, *invariants | {*loop.params}, *loop.params):  # the last stand for temporaries
            if self._shapes[value] and value.type is not BOOL:
                one.registers[self._shapes[value], value.type.bits] += 1

    def _op(self, op: Op, one: _Pass) -> None:
        operand = op.args[-1].type
        throughput, latency = _SLOW.get(op.name, (_VECTOR_OP, 3 if operand.kind == "f" or op.name == "mul" else 2))
        if op.name in ("quot", "rem") and not divides_as_floats(op):
            throughput = 3
        if calls_libm(op):
            one.scalar += _LIBM
            one.each_lane[self._shapes[op]] += _LIBM
        elif op in self._needed:
            one.scalar += throughput if op.name in _SLOW else _SCALAR_OP * (2 if operand.kind == "f" else 1)
            masked = op.name == "select" or op.type is BOOL
            self._charge(one, op, throughput, max(op.type.bits, operand.bits), masked)
        self._depend(op, op.args, latency, one)

    def _access(self, access: Access, one: _Pass) -> None:
        offset, value = access.args[0], access.args[1] if isinstance(access, Store) else access
        shape, step = self._shapes[offset] | self._shapes[value], self._plan.steps.of(offset)
        one.scalar += 1 if isinstance(access, Atomic) else 0.3
        self._code[shape, value.type.bits] += 2 * abs(step) if step and self._plan.steps.is_dense(offset) else 4
        can_space = isinstance(access, Load) or self._target.masks(value.type)
        if isinstance(access, Atomic) and step != 0:
            one.each_lane[shape] += _SCATTER
        elif access in self._streamed:
            one.work[shape, value.type.bits] += _STREAM * (1 + _STRIP / one.passes)
        elif (record := isinstance(access, Load) and self._plan.records.get(access)) or (
            access in self._plan.neighbours and not self._plan.steps.is_dense(offset)
        ):
            fields = len(record.fields) if record else len(self._plan.neighbours[access])
            one.work[shape, value.type.bits] += 1
            one.each_lane[shape] += 1 / fields if record else fields and 1 + fields / 8
        elif access in self._plan.row_steps:
            one.crosswise[self._plan.row_steps[access], value.type.bits] += 1
            one.scalar += _MISS
        elif access in self._plan.neighbours:
            one.work[shape, value.type.bits] += 1 + abs(step or 0) / 2
        elif self._plan.steps.is_dense(offset) and (abs(step or 0) < 2 or can_space):
            if abs(step or 0) > 1 and isinstance(access, Load) and access.storage in self._written:
                one.work[shape, value.type.bits] += _STALL
            one.work[shape, value.type.bits] += max(abs(step or 0), 0.5) * (1 if isinstance(access, Load) else 2)
        elif isinstance(access, Load) and access in self._plan.lookups and is_likely_small(access):
            one.work[shape, max(value.type.bits, 32)] += 2 * value.type.size
        else:
            one.each_lane[shape] += _GATHER if isinstance(access, Load) else _SCATTER
        if shape == self._plan.uniformity.full and (one is self._passes[0] or access in self._streamed):
            passes = one.passes if access in self._revisited else one.count
            size = value.type.size * passes * (abs(step) if step and self._plan.steps.is_dense(offset) else 1)
            self._fresh[access.storage] = max(self._fresh[access.storage], size)
        if isinstance(access, Load):
            self._depend(access, access.args, 4, one)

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
