"""Offsets that step evenly along the lanes, so that one scalar stands for all of them.

Beside such an integer, the code computes its value in lane 0 as an i64 that does not wrap, even where
lane 0 is inactive. Clamps, remainders, quotients and the like step evenly in most tiles, and a scalar test says where.
"""

from functools import partial, reduce
from typing import NamedTuple

from parallelgpu.ir import Access, Const, Kernel, Loop, Op, Value, walk

from .assembly import ELEMENTS, Reg, ramp, word
from .counting import never_wraps
from .tile import Tile
from .uniformity import LANES, ROWS, Uniformity

WIDEST_STEP = 8  # that loads and stores take with shuffles
_LONG_PERIOD = 256  # lanes, so that few tiles hold the end of one
_ARITHMETIC = ("add", "sub", "mul", "shl", "cast")


class Line(NamedTuple):
    start: Reg
    conditions: tuple[Reg, ...] = ()  # the lanes are on the line if all of these hold


def _is_arithmetic(op: Op) -> bool:
    by_constant = op.name != "shl" or (isinstance(count := op.args[1], Const) and 0 <= count.value < op.type.bits)
    return op.name in _ARITHMETIC and op.type.kind in "iu" and op.args[0].type.kind in "iu" and by_constant


class Steps:
    """By how much integers grow from one lane to the next."""

    def __init__(self, kernel: Kernel, uniformity: Uniformity) -> None:
        self._shapes = uniformity.shapes
        self._steps = {index: 1 for index in kernel.indices if self._shapes[index] & LANES}
        self.doubtful: set[Value] = set()  # those whose line has conditions
        self.increments: dict[Value, Value] = {}  # of the loop parameters that stay on a line
        self._sources: dict[Value, tuple[Value, ...]] = {}
        offsets = []
        for statement in walk(kernel.body):
            if isinstance(statement, Op):
                self._follow(statement)
            elif isinstance(statement, Loop):
                self._follow_counters(statement)
            elif isinstance(statement, Access) and self.is_dense(statement.args[0]):
                offsets.append(statement.args[0])
        self.wanted: set[Value] = set()  # those that need a line, because an address depends on it
        while offsets:
            if (value := offsets.pop()) in self._sources and value not in self.wanted:
                self.wanted.add(value)
                offsets += self._sources[value]

    def of(self, value: Value) -> int | None:
        return self._steps.get(value) if self._shapes[value] & LANES else 0

    def is_dense(self, offset: Value) -> bool:
        """Whether the lanes' elements lie within a few vectors."""
        return (step := self.of(offset)) is not None and abs(step) <= WIDEST_STEP

    def _follow(self, op: Op) -> None:
        sure = _is_arithmetic(op) and never_wraps(op)
        if not self._shapes[op] & LANES:
            if sure:
                self._sources[op] = op.args
            return
        sources = op.args
        if op.name == "select" and self._shapes[condition := op.args[0]] & LANES:
            if not (isinstance(condition, Op) and condition.name in ("lt", "le")):
                return
            sources = (*condition.args, *op.args[1:])
        if op.type.kind not in "iu" or any(self.of(each) is None for each in sources):
            return
        if (step := self._step(op)) is not None and abs(step) < 1 << 16:
            self._steps[op], self._sources[op] = step, sources
            if not sure or self.doubtful.intersection(sources):
                self.doubtful.add(op)

    def _step(self, op: Op) -> int | None:
        a, b = (self.of(each) or 0 for each in (op.args * 2)[-2:])
        number = op.args[-1].value if isinstance(op.args[-1], Const) else None
        match op.name:
            case "add":
                return a + b
            case "sub":
                return a - b
            case "cast":
                return a
            case "mul":
                return a * number if number else None if a or b else 0
            case "shl" if _is_arithmetic(op):
                return a << (number or 0)
            case "min" | "max" if not (a and b):
                return a or b or None
            case "select" if a == b or not (a and b):
                return a or b or None
            case "rem" if not b:
                return a
            case "and" if number and number + 1 >= _LONG_PERIOD and not number & (number + 1):
                return a
            case "quot" if not b and (number is None or number >= _LONG_PERIOD):
                return 0
            case "shr" if number and 0 < number < op.type.bits - 1 and 1 << number >= _LONG_PERIOD:
                return 0
        return None

    def _follow_counters(self, loop: Loop) -> None:
        for param, first, following in zip(loop.params, loop.args, loop.body[-1].args, strict=True):
            counts = isinstance(following, Op) and following.name == "add" and param in following.args
            if not (counts and isinstance(following, Op) and never_wraps(following)):
                continue
            increment = following.args[following.args[0] is param]
            if (step := self.of(first)) and not self._shapes[increment] & LANES:
                self._steps[param], self.increments[param], self._sources[param] = step, increment, (first, increment)
                if first in self.doubtful:
                    self.doubtful.add(param)


class Lines:
    def __init__(self, tile: Tile, steps: Steps) -> None:
        self._tile, self._code, self.steps = tile, tile.code, steps
        self.known: dict[Value, list[Line]] = {}  # one for each row that the value varies along

    def get(self, value: Value, row: int) -> Line:
        row = row if self._tile.shapes[value] & ROWS else 0
        if value in self.known:
            return self.known[value][row]
        if isinstance(value, Const):
            return Line(word(value.value))
        return Line(self._code.resize(self._tile.values[value][row], "i64", value.type.kind == "i"))

    def rows(self, value: Value) -> range:
        return range(self._tile.layout.rows if self._tile.shapes[value] & ROWS else 1)

    def set_index(self, index: Value, corner: Reg) -> None:
        tile, code, element = self._tile, self._code, ELEMENTS[index.type]
        starts = [code.binary("add", corner, row) for row in self.rows(index)]
        self.known[index] = [Line(start) for start in starts]
        parts = [code.resize(start, element) for start in starts]
        if lanes := tile.lanes(tile.shapes[index]):
            first = code.splat(parts[0], lanes)
            parts = [code.binary("add", first, ramp(element, k * lanes, lanes)) for k in range(tile.layout.vectors)]
        tile.values[index] = parts

    def follow(self, op: Op) -> None:
        if op in self.steps.wanted:
            self.known[op] = [self._trace(op, row) for row in self.rows(op)]

    def all_of(self, conditions: list[Reg]) -> Reg:
        return reduce(partial(self._code.binary, "and"), dict.fromkeys(conditions))

    def ends(self, value: Value, start: Reg) -> tuple[Reg, Reg]:
        """The lowest and the highest value in a row of the tile."""
        span = (self.steps.of(value) or 0) * (self._tile.layout.width - 1)
        last = self._code.binary("add", start, span)
        return (start, last) if span >= 0 else (last, start)

    def _trace(self, op: Op, row: int) -> Line:
        if op.name == "select":
            return self._trace_select(op, row)
        code, lines = self._code, [self.get(arg, row) for arg in op.args]
        a, b = lines[0].start, lines[-1].start
        conditions = [condition for line in lines for condition in line.conditions]
        if op.name in ("min", "max"):
            start, limit = (a, b) if self.steps.of(op.args[0]) else (b, a)
            lowest, highest = self._bounded_ends(op, start, conditions)
            at_most = "sle" if op.type.kind == "i" else "ule"
            conditions.append(code.compare(at_most, *((highest, limit) if op.name == "min" else (limit, lowest))))
        elif op.name in ("rem", "and", "quot", "shr"):
            lowest, _ = self._bounded_ends(op.args[0], a, conditions)
            period = self._period(op, b)
            rest = code.binary("urem", a, divisor := code.intrinsic("umax", period, 1))
            conditions += [code.compare("sge", lowest, 0), code.compare("sgt", period, 0)]
            conditions += [code.compare("ult", end, period) for end in self.ends(op.args[0], rest)]
            start = rest if op.name in ("rem", "and") else code.binary("udiv", a, divisor)
        else:
            start = a if op.name == "cast" else code.binary(op.name, a, b)
            if not never_wraps(op):
                self._bounded_ends(op, start, conditions)
        # One flag, or a long chain of operations would gather ever more of them.
        return Line(start, (self.all_of(conditions),) if conditions else ())

    def _period(self, op: Op, operand: Reg) -> Reg:
        """What an operation divides by, as a mask and a shift do too."""
        if op.name == "and":
            return self._code.binary("add", operand, 1)
        return self._code.binary("shl", word(1), operand) if op.name == "shr" else operand

    def _bounded_ends(self, value: Value, start: Reg, conditions: list[Reg]) -> tuple[Reg, Reg]:
        """The ends of a line, on the condition that it stays inside the value's type."""
        code, type_ = self._code, value.type
        lowest, highest = self.ends(value, start)
        if type_.bits == 64:
            conditions.append(code.compare("sle" if type_.kind == "i" else "ule", lowest, highest))
        else:
            room = type_.high - type_.low - abs(self.steps.of(value) or 0) * (self._tile.layout.width - 1)
            conditions.append(code.compare("ult", code.binary("sub", lowest, type_.low), max(room + 1, 0)))
        return lowest, highest

    def _trace_select(self, op: Op, row: int) -> Line:
        code, (test, *arms) = self._code, op.args
        lines = [self.get(arm, row) for arm in arms]
        conditions = [condition for line in lines for condition in line.conditions]
        if isinstance(test, Op) and self._tile.shapes[test] & LANES:
            choice = self._steady_choice(test, row, conditions)
        else:
            choice = self._tile.values[test][row if self._tile.shapes[test] else 0]
        if not self.steps.of(arms[0]):
            conditions.append(code.binary("xor", choice, -1))
        if not self.steps.of(arms[1]):
            conditions.append(choice)
        start = code.select(choice, lines[0].start, lines[1].start)
        return Line(start, (self.all_of(conditions),) if conditions else ())

    def _steady_choice(self, test: Op, row: int, conditions: list[Reg]) -> Reg:
        """The value of a comparison of two lines, on the condition that it is the same in every lane."""
        code, ends = self._code, []
        for side in test.args:
            line = self.get(side, row)
            conditions += line.conditions
            ends.append(self._bounded_ends(side, line.start, conditions))
        (a_low, a_high), (b_low, b_high) = ends
        predicate = ("s" if test.args[0].type.kind == "i" else "u") + test.name
        always, ever = code.compare(predicate, a_high, b_low), code.compare(predicate, a_low, b_high)
        conditions.append(code.compare("eq", always, ever))
        return always
