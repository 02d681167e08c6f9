"""Estimates the cycles that an iteration takes in a layout. Only the order of the estimates matters."""

import math
from collections import Counter, defaultdict
from dataclasses import dataclass, field

from parallelgpu.ir import BOOL, Access, Atomic, Block, Body, Const, If, Jump, Load, Loop, Op, Statement, Store, Value

from .operations import calls_libm, divides_as_floats
from .plan import Analysis, is_rare
from .target import Target
from .tile import Layout
from .uniformity import LANES, ROWS

_TRIPS = 24  # of a loop whose count is not a constant
_SCALAR_OP, _VECTOR_OP = 0.2, 0.4
_MISPREDICTION = 16
_OVERLAP = 0.85  # the share of a chain of dependent operations that the processor hides behind other work
_SLOW = {"div": (4, 12), "sqrt": (6, 16), "quot": (6, 14), "rem": (6, 16), "mulhi": (3, 6)}  # throughput, latency
_GATHER, _SCATTER, _LIBM = 1.6, 2.5, 20  # for each lane


@dataclass
class _Pass:
    """One pass of a loop, or the rest of an iteration. Work and registers are keyed by shape and bits."""

    count: float = 1
    uneven_loops: int = 0  # this loop and those around it that lanes leave at different times
    work: defaultdict[tuple[int, int], float] = field(default_factory=lambda: defaultdict(float))
    each_lane: defaultdict[int, float] = field(default_factory=lambda: defaultdict(float))
    registers: Counter[tuple[int, int]] = field(default_factory=Counter)
    forks: int = 0
    scalar: float = 1  # its work, were it run one iteration at a time
    chain: float = 0  # the latency of its longest chain of operations
    recurrence: float = 0  # and of the longest one that the next pass waits for


class Costs:
    def __init__(self, analysis: Analysis, target: Target) -> None:
        self._analysis, self._target, self._shapes = analysis, target, analysis.uniformity.shapes
        self._passes = [_Pass()]
        self._ready: defaultdict[Value, float] = defaultdict(float)
        self._visit(analysis.kernel.body, self._passes[0], {})

    def cycles(self, layout: Layout) -> float:
        return sum(each.count * self._cycles(each, layout) for each in self._passes) / layout.size

    def _cycles(self, one: _Pass, layout: Layout) -> float:
        hidden = 1 - _OVERLAP
        if not layout.lanes:
            return max(one.scalar + one.forks * _MISPREDICTION / 8, one.recurrence * _OVERLAP) + hidden * one.chain / 4

        def parts(shape: int, bits: int) -> int:
            across = layout.vectors * math.ceil(layout.lanes * bits / self._target.vector_bits) if shape & LANES else 1
            return across * (layout.rows if shape & ROWS else 1)

        work = 2 + sum(cycles * parts(*kind) for kind, cycles in one.work.items())
        work += sum(cycles * parts(shape, 1) * layout.lanes for shape, cycles in one.each_lane.items())
        spilled = sum(count * parts(*kind) for kind, count in one.registers.items()) - self._target.registers
        work += max(spilled, 0) * _VECTOR_OP
        # Lanes wait for the slowest of their tile, and those of a squarer tile are more alike.
        waiting = (1 + math.log2(max(layout.width, layout.rows)) / 12 + math.log2(layout.size) / 12) ** one.uneven_loops
        return waiting * (max(work, one.recurrence) + hidden * one.chain)

    def _visit(self, body: Body, one: _Pass, carried: dict[Value, float]) -> None:
        """`carried` has the latency, since the start of this pass, of the values that depend on the one before."""
        for statement in body:
            if is_rare(statement):
                one.scalar += _SCALAR_OP
                self._charge(one, statement.args[0], _VECTOR_OP)
            elif isinstance(statement, Loop):
                self._loop(statement, one)
            elif isinstance(statement, If):
                varies = bool(self._shapes[statement.args[0]])
                one.forks += varies
                one.scalar += _SCALAR_OP
                self._charge(one, statement.args[0], 3 * _VECTOR_OP if varies else _SCALAR_OP)
                self._visit(statement.body, one, carried)
            elif isinstance(statement, Block):
                self._visit(statement.body, one, carried)
            elif isinstance(statement, Jump):
                for param, arg in zip(statement.target.params, statement.args, strict=True):
                    self._depend(param, [arg], 1, one, carried)
                    if statement.target in self._analysis.uniformity.divergent:
                        self._charge(one, param, _VECTOR_OP)
            elif isinstance(statement, Op):
                self._op(statement, one, carried)
            elif isinstance(statement, Access):
                self._access(statement, one, carried)

    def _loop(self, loop: Loop, outer: _Pass) -> None:
        uneven = loop in self._analysis.uneven
        one = _Pass(outer.count * _trips(loop), outer.uneven_loops + uneven)
        self._passes.append(one)
        outer.scalar += _MISPREDICTION * uneven
        carried = dict.fromkeys(loop.params, 0.0)
        self._visit(loop.body, one, carried)
        one.recurrence = max((carried.get(arg, 0) for arg in loop.body[-1].args), default=0)
        for param in loop.params:
            if self._shapes[param] & LANES:
                one.registers[self._shapes[param], param.type.bits] += 2  # and about as many temporaries

    def _op(self, op: Op, one: _Pass, carried: dict[Value, float]) -> None:
        operand = op.args[-1].type
        throughput, latency = _SLOW.get(op.name, (_VECTOR_OP, 3 if operand.kind == "f" or op.name == "mul" else 1.5))
        if op.name in ("quot", "rem") and not divides_as_floats(op):
            throughput = 3
        if calls_libm(op):
            one.scalar += _LIBM
            one.each_lane[self._shapes[op]] += _LIBM
        else:
            one.scalar += throughput / 2 if operand.kind != "f" and op.name not in _SLOW else throughput
            if op not in self._analysis.steps.implied:
                self._charge(one, op, throughput, max(op.type.bits, operand.bits))
        self._depend(op, list(op.args), latency, one, carried)

    def _access(self, access: Access, one: _Pass, carried: dict[Value, float]) -> None:
        offset, value = access.args[0], access.args[1] if isinstance(access, Store) else access
        shape = self._shapes[offset] | self._shapes[value]
        one.scalar += _VECTOR_OP
        step = self._analysis.steps.of(offset)
        if isinstance(access, Atomic):
            if shape & LANES and step == 0:
                self._charge(one, value, 2 * _VECTOR_OP)
            else:
                one.each_lane[self._analysis.uniformity.full] += _SCATTER
            one.scalar += 1
        elif step in (-1, 0, 1):
            one.work[shape, value.type.bits] += 1.5 * _VECTOR_OP
        else:
            one.each_lane[shape] += _GATHER if isinstance(access, Load) else _SCATTER
        if isinstance(access, Load):
            self._depend(access, [offset], 4, one, carried)

    def _charge(self, one: _Pass, value: Value, cycles: float, bits: int = 0) -> None:
        shape = self._shapes[value]
        if not shape & LANES and value.type.kind != "f":
            cycles /= 3  # the integer units are otherwise idle
        one.work[shape, bits or (1 if value.type is BOOL else value.type.bits)] += cycles

    def _depend(self, value: Value, args: list[Value], latency: float, one: _Pass, carried: dict[Value, float]) -> None:
        self._ready[value] = max(self._ready[value], latency + max(self._ready[arg] for arg in args))
        one.chain = max(one.chain, self._ready[value])
        if waits := [carried[arg] for arg in args if arg in carried]:
            carried[value] = max(carried.get(value, 0), latency + max(waits))


def _trips(loop: Loop) -> float:
    test: Statement = loop.body[0]
    if isinstance(test, Op) and test.name == "le" and test.args[1] in loop.params:
        first, end = loop.args[loop.params.index(test.args[1])], test.args[0]
        if isinstance(first, Const) and isinstance(end, Const):
            return float(min(max(end.value - first.value, 1), _TRIPS))
    return _TRIPS
