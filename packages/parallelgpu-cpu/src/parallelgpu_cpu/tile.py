"""The iterations that run together: their values, and the mask of those that are active."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial, reduce
from typing import NamedTuple

from parallelgpu.ir import BOOL, Const, Op, Type, Value

from .assembly import ELEMENTS, Function, Reg, Variable, constant, ramp, vector_type
from .operations import Operations, calls_libm
from .target import Target
from .uniformity import LANES, ROWS, Uniformity

_ALWAYS = constant("i1", 1)


@dataclass(frozen=True)
class Layout:
    """A tile is `rows` along the axis before `axis`, by `vectors` registers of `lanes` along `axis`."""

    axis: int
    lanes: int = 0  # 0 runs one iteration at a time, in scalar code
    vectors: int = 1
    rows: int = 1
    ragged: bool = False  # for a space narrower than the tile; otherwise the last tile overlaps the one before
    refills: bool = False  # lanes that leave an uneven loop early take new iterations
    prefetches: bool = False  # for data too large for the cores' own caches
    bypasses_caches: bool = False  # for results too large to stay there, so that their old values are never fetched

    @property
    def width(self) -> int:
        return max(self.lanes, 1) * self.vectors

    @property
    def size(self) -> int:
        return self.width * self.rows

    def sides(self, rank: int) -> list[int]:
        return [{self.axis: self.width, self.axis - 1: self.rows}.get(axis, 1) for axis in range(rank)]


class Mask(NamedTuple):
    parts: list[Reg]
    # Set while every lane stands for a real iteration that takes this path, so that each may load.
    # It holds unless some of them are only repeats of the tile before, which must have no effect.
    whole: Reg | None = None

    @property
    def is_full(self) -> bool:
        """Whether it comes from `Tile.every_lane`, so that no lane is a repeat to be kept from having effects."""
        return self.whole is _ALWAYS

    @property
    def checked(self) -> "Mask":
        """Once the active lanes have passed a check. The others have not, so they may no longer load."""
        return self if self.is_full else Mask(self.parts)


def stored(type_: Type) -> str:
    return "i8" if type_ is BOOL else ELEMENTS[type_]


class Tile:
    """A value is a list of parts, row by row: one for each vector and each row that it varies along."""

    def __init__(self, target: Target, layout: Layout, uniformity: Uniformity, fast_math: bool, code: Function) -> None:
        self.code, self.target, self.layout = code, target, layout
        flag = "i1" if target.mask_registers or not layout.lanes else f"i{target.vector_bits // layout.lanes}"
        self.operations = Operations(self.code, target, flag, fast_math)
        self.shapes, self.full = uniformity.shapes, uniformity.full
        self.values: dict[Value, list[Reg]] = {}
        self.mask = Mask([])
        self.alive: Variable | None = None  # the lanes that have not failed
        self._buffers: list[Reg] = []

    def cells(self, shape: int) -> list[tuple[int, int]]:
        """The row and the vector of each part."""
        rows = range(self.layout.rows if shape & ROWS else 1)
        return [(row, vector) for row in rows for vector in range(self.layout.vectors if shape & LANES else 1)]

    def lanes(self, shape: int) -> int:
        return self.layout.lanes if shape & LANES else 0

    def filled(self, type_: Type, number: float, shape: int) -> list[Reg]:
        if type_ is BOOL and shape & LANES:
            return [constant(self.operations.flag, -number, self.layout.lanes)] * len(self.cells(shape))
        return [constant(ELEMENTS[type_], number, self.lanes(shape))] * len(self.cells(shape))

    def get(self, value: Value, shape: int) -> list[Reg]:
        """A value's parts, repeated to fill a shape that includes its own."""
        if isinstance(value, Const):
            return self.filled(value.type, value.value, shape)
        parts, own = self.values[value], self.shapes[value]
        if own == shape:
            return parts
        if own & LANES:
            return parts * self.layout.rows
        if shape & LANES:
            parts = [self.code.splat(part, self.layout.lanes) for part in parts]
            parts = [self.operations.to_flags(part) for part in parts] if value.type is BOOL else parts
        return [parts[row if own else 0] for row, _ in self.cells(shape)]

    def own(self, value: Value) -> list[Reg]:
        return self.get(value, self.shapes[value])

    def compute(self, op: Op) -> list[Reg]:
        shape = self.shapes[op]
        if shape & LANES and calls_libm(op):
            return self.lane_by_lane(op)
        columns = zip(*[self.get(arg, shape) for arg in op.args], strict=True)
        return [self.operations.apply(op, list(args)) for args in columns]

    # Masks

    def every_lane(self) -> Mask:
        return Mask(self.filled(BOOL, 1, self.full), _ALWAYS)

    def narrowed(self, condition: Value, holds: bool) -> Mask:
        """The active lanes in which a condition holds, or does not."""
        parts = self.get(condition, self.full)
        if not holds:
            parts = [self.code.binary("xor", part, -1) for part in parts]
        return Mask(parts if self.mask.is_full else self.combine("and", self.mask.parts, parts))

    def compare_lanes(self, predicate: str, limit: Reg) -> list[Reg]:
        """Compares the number of each lane in a row with a limit."""
        code, lanes = self.code, self.layout.lanes
        element = f"i{max(self.target.vector_bits // lanes, 16 if self.layout.width > 127 else 8)}"
        limits = code.splat(code.resize(limit, element), lanes)
        numbers = [ramp(element, vector * lanes, lanes) for vector in range(self.layout.vectors)]
        return [self.operations.to_flags(code.compare(predicate, each, limits)) for each in numbers]

    def retire(self) -> None:
        """Ends the iterations of the active lanes."""
        if self.alive:
            self.alive.set(self.combine("xor", self.alive.get(), self.mask.parts))

    def combine(self, operation: str, first: list[Reg], second: list[Reg]) -> list[Reg]:
        return [self.code.binary(operation, a, b) for a, b in zip(first, second, strict=True)]

    def any(self, parts: list[Reg]) -> Reg:
        return self.operations.any(reduce(partial(self.code.binary, "or"), parts))

    def all_active(self) -> Reg:
        if self.mask.whole:
            return self.mask.whole
        common = reduce(partial(self.code.binary, "and"), self.mask.parts)
        return self.code.compare("eq", self.operations.pack(common), -1)

    @contextmanager
    def if_all_active(self, after: str) -> Iterator[None]:
        """What follows it is for a mask that is not full."""
        if self.mask.is_full:
            yield
            return
        with self.code.when(self.all_active(), expect=True if self.mask.whole else None):
            yield
            self.code.leave_for(after)

    def active_bits(self) -> list[Reg]:
        return [self.operations.to_bits(part) for part in self.mask.parts]

    def blend(self, new: list[Reg], old: list[Reg]) -> list[Reg]:
        return [self.code.select(*each) for each in zip(self.active_bits(), new, old, strict=True)]

    # One lane at a time

    def active_set(self) -> Reg:
        """An integer with a bit for each active lane, row by row."""
        code, lanes = self.code, self.layout.lanes
        packed = [self.operations.pack(part) for part in self.mask.parts]
        widened = [code.resize(each, f"i{max(64, self.layout.size)}", signed=False) for each in packed]
        shifted = [code.binary("shl", each, lanes * number) for number, each in enumerate(widened)]
        return reduce(partial(code.binary, "or"), shifted)

    def lowest(self, lanes: Reg) -> Reg:
        return self.code.resize(self.code.intrinsic("cttz", lanes, constant("i1", 1)), "i64")

    @contextmanager
    def each_lane(self, values: Sequence[Value]) -> Iterator[tuple[Reg, list[Reg]]]:
        """Runs scalar code for each active lane, in order. Gives the lane's number and its values."""
        code = self.code
        if not self.layout.lanes:
            yield constant("i64", 0), [self.own(value)[0] for value in values]
            return
        buffers = {
            value: self.spill(value, 1 + number, self.full) for number, value in enumerate(values) if self.shapes[value]
        }

        def scalars(lane: Reg) -> list[Reg]:
            return [self.pick(each, buffers[each], lane) if each in buffers else self.own(each)[0] for each in values]

        waiting, after = Variable(code, [self.active_set()]), code.label("visited")
        top = code.enter(code.label("visit"))
        [left] = waiting.get()
        code.require(code.compare("ne", left, 0), after)
        lane = self.lowest(left)
        yield lane, scalars(lane)
        waiting.set([code.binary("and", left, code.binary("sub", left, 1))])
        code.goto(top)
        code.start(after)

    def lane_by_lane(self, op: Op) -> list[Reg]:
        with self.each_lane(op.args) as (lane, scalars):
            self.put_result(lane, op.type, self.operations.apply(op, scalars))
        return self.results(op.type)

    def put_result(self, lane: Reg, type_: Type, scalar: Reg) -> None:
        self.code.store(self.code.address(stored(type_), self.buffer(0), lane), self.to_memory(type_, scalar))

    def results(self, type_: Type) -> list[Reg]:
        """What `put_result` left for each lane."""
        return [self.read(type_, self.layout.lanes, at) for at in self.spread(type_, self.buffer(0), self.full)]

    def spread(self, type_: Type, start: Reg, shape: int) -> list[Reg]:
        """Where each part lies in an array that has an element for each lane."""
        numbers = range(len(self.cells(shape)))
        return [self.code.address(stored(type_), start, number * self.layout.lanes) for number in numbers]

    def buffer(self, number: int) -> Reg:
        while len(self._buffers) <= number:
            vector = vector_type("i8", self.target.vector_bits // 8)
            self._buffers.append(
                self.code.reserve(f"[{-(-self.layout.size * 64 // self.target.vector_bits)} x {vector}]")
            )
        return self._buffers[number]

    def spill(self, value: Value, number: int, shape: int) -> Reg:
        """A shape without rows takes the first."""
        buffer = self.buffer(number)
        for at, part in zip(
            self.spread(value.type, buffer, shape), self.get(value, shape | self.shapes[value]), strict=False
        ):
            self.code.store(at, self.to_memory(value.type, part))
        return buffer

    def pick(self, value: Value, buffer: Reg, lane: Reg) -> Reg:
        return self.read(value.type, 0, self.code.address(stored(value.type), buffer, lane))

    # In memory a bool is a byte

    def read(self, type_: Type, lanes: int, address: Reg) -> Reg:
        return self.from_memory(type_, self.code.load(stored(type_), lanes, address))

    def from_memory(self, type_: Type, part: Reg) -> Reg:
        return self.operations.to_flags(self.code.compare("ne", part, 0)) if type_ is BOOL else part

    def to_memory(self, type_: Type, part: Reg) -> Reg:
        return self.code.convert("zext", self.operations.to_bits(part), "i8") if type_ is BOOL else part
