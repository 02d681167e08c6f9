"""Writes one LLVM function as text. Variables are stack slots, which LLVM turns into registers."""

import struct
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, nullcontext
from functools import lru_cache
from itertools import count

from parallelgpu.ir import F32, F64, TYPES

from .outlining import Outliner, Piece, flattened

_LONGEST_FUNCTION, _PIECE = 2500, 700  # lines
ELEMENTS = {type_: f"i{type_.bits}" for type_ in TYPES} | {F32: "float", F64: "double"}
_NEUTRAL = dict.fromkeys(("add", "sub", "or", "xor", "shl", "lshr", "ashr"), 0) | {"mul": 1, "udiv": 1}
_WEIGHTS = {None: "", True: ", !prof !0", False: ", !prof !1"}
_METADATA = '!0 = !{!"branch_weights", i32 2000, i32 1}\n!1 = !{!"branch_weights", i32 1, i32 2000}\n!2 = !{!"memory"}'


def vector_type(element: str, lanes: int) -> str:
    return f"<{lanes} x {element}>" if lanes else element


class Reg:
    """A typed operand: a scalar if `lanes` is 0."""

    __slots__ = ("element", "lanes", "name", "type")

    def __init__(self, element: str, lanes: int, name: str) -> None:
        self.element, self.lanes, self.name = element, lanes, name
        self.type = f"<{lanes} x {element}>" if lanes else element

    def __str__(self) -> str:
        return f"{self.type} {self.name}"


def constant(element: str, value: float, lanes: int = 0) -> Reg:
    text = str(int(value)) if element[0] == "i" else "0x" + struct.pack(">d", value).hex()
    return Reg(element, lanes, f"splat ({element} {text})" if lanes else text)


@lru_cache(maxsize=256)
def word(value: int) -> Reg:
    return constant("i64", value)


def numbers(element: str, values: Sequence[int]) -> Reg:
    return Reg(element, len(values), "<" + ", ".join([f"{element} {value}" for value in values]) + ">")


def indices(values: Sequence[int]) -> Reg:
    """For a shuffle, where -1 stands for any element."""
    return Reg("i32", len(values), numbers("i32", values).name.replace("-1", "poison"))


@lru_cache(maxsize=256)
def ramp(element: str, start: int, lanes: int, step: int = 1) -> Reg:
    return numbers(element, range(start, start + step * lanes, step))


def _like(model: Reg, operand: Reg | float) -> Reg:
    return operand if isinstance(operand, Reg) else constant(model.element, operand, model.lanes)


class Function:
    def __init__(self) -> None:
        self._entry: Piece = []
        self._lines: Piece = []
        self._slots: dict[str, str] = {}
        self._types: dict[str, str] = {}
        self._declarations: dict[str, str] = {}
        self._number = count().__next__

    def text(self, header: str, attributes: str = "") -> str:
        whole, before, after = self._entry + self._lines, [], []
        lines = [*self._slots.values(), *flattened(whole)]
        if len(lines) > _LONGEST_FUNCTION:
            outliner = Outliner(whole, self._slots, self._types, attributes)
            before, lines, after = [outliner.frame_type], outliner.rest, outliner.functions
        after += [*self._declarations.values(), _METADATA]
        return "\n".join([*before, f"{header} {attributes} {{", *lines, "}", *after])

    def mark(self) -> int:
        return len(self._lines)

    def may_cut(self, mark: int) -> int:
        """Says that what was written since a mark could be a function of its own. Gives the mark for next time."""
        if len(self._lines) - mark < _PIECE:
            return mark
        self._lines[mark:] = [self._lines[mark:]]
        return self.mark()

    @contextmanager
    def at_entry(self) -> Iterator[None]:
        """Writes straight-line code that runs before everything else."""
        lines, self._lines = self._lines, self._entry
        yield
        self._lines = lines

    def do(self, instruction: str) -> None:
        self._lines.append("  " + instruction)

    def define(self, element: str, lanes: int, instruction: str) -> Reg:
        name = f"%v{self._number()}"
        self._lines.append(f"  {name} = {instruction}")
        value = Reg(element, lanes, name)
        self._types[name] = value.type
        return value

    # Arithmetic. A Python number takes the type of the operand beside it.

    def binary(self, operation: str, a: Reg, b: Reg | float) -> Reg:
        if not isinstance(b, Reg):
            if b == _NEUTRAL.get(operation):
                return a
            b = constant(a.element, b, a.lanes)
        return self.define(a.element, a.lanes, f"{operation} {a.type} {a.name}, {b.name}")

    def compare(self, predicate: str, a: Reg, b: Reg | float) -> Reg:
        instruction = "icmp" if a.element[0] in "ip" else "fcmp"
        return self.define("i1", a.lanes, f"{instruction} {predicate} {a}, {_like(a, b).name}")

    def select(self, condition: Reg, a: Reg, b: Reg | float) -> Reg:
        return self.define(a.element, a.lanes, f"select {condition}, {a}, {_like(a, b)}")

    def convert(self, operation: str, a: Reg, element: str) -> Reg:
        if a.element == element:
            return a
        return self.define(element, a.lanes, f"{operation} {a} to {vector_type(element, a.lanes)}")

    def resize(self, a: Reg, element: str, signed: bool = True) -> Reg:
        narrows = int(element[1:]) < int(a.element[1:])
        return self.convert("trunc" if narrows else "sext" if signed else "zext", a, element)

    def intrinsic(self, name: str, a: Reg, *others: Reg | float, flags: str = "") -> Reg:
        operands = ", ".join(str(_like(a, each)) for each in (a, *others))
        return self.define(a.element, a.lanes, f"call {flags} {a.type} @llvm.{name}({operands})")

    def reduce(self, operation: str, vector: Reg, *start: Reg) -> Reg:
        """Floats need a start, and are regrouped."""
        operands, flags = ", ".join(map(str, (*start, vector))), "reassoc" * len(start)
        return self.define(
            vector.element, 0, f"call {flags} {vector.element} @llvm.vector.reduce.{operation}({operands})"
        )

    def ones(self, bits: Reg) -> Reg:
        """How many are set, as an i64."""
        return self.resize(self.intrinsic("ctpop", bits), "i64", signed=False)

    def splat(self, scalar: Reg, lanes: int) -> Reg:
        if not lanes:
            return scalar
        if scalar.name[0] != "%":
            return Reg(scalar.element, lanes, f"splat ({scalar})")
        vector = vector_type(scalar.element, lanes)
        first = self.define(scalar.element, lanes, f"insertelement {vector} poison, {scalar}, i32 0")
        return self.shuffle(first, Reg("i32", lanes, "zeroinitializer"))

    def extract(self, vector: Reg, lane: int) -> Reg:
        return self.define(vector.element, 0, f"extractelement {vector}, i32 {lane}")

    def shuffle(self, vector: Reg, order: Reg, second: Reg | None = None) -> Reg:
        if order.name == ramp("i32", 0, vector.lanes).name:
            return vector
        other = second or f"{vector.type} poison"
        return self.define(vector.element, order.lanes, f"shufflevector {vector}, {other}, {order}")

    def split(self, vector: Reg, lanes: int) -> list[Reg]:
        return [self.shuffle(vector, ramp("i32", first, lanes)) for first in range(0, vector.lanes, lanes)]

    def join(self, vectors: Sequence[Reg]) -> Reg:
        """Of a number that is a power of two."""
        if not (half := len(vectors) // 2):
            return vectors[0]
        first, second = self.join(vectors[:half]), self.join(vectors[half:])
        return self.shuffle(first, ramp("i32", 0, 2 * first.lanes), second)

    def call(self, result: str, name: str, *operands: Reg, keeps_registers: bool = False) -> Reg:
        """Calls a function that the linker finds."""
        self._declarations[name] = f"declare {result} @{name}({', '.join(each.type for each in operands)}) nounwind"
        instruction = f"call {result} @{name}({', '.join(map(str, operands))})"
        instruction += ' "no_caller_saved_registers"' * keeps_registers
        if result == "void":
            self.do(instruction)
            return Reg(result, 0, "")
        return self.define(result, 0, instruction)

    # Memory

    def reserve(self, type_: str, aligned: bool = False) -> Reg:
        name = f"%s{self._number()}"
        self._slots[name] = f"  {name} = alloca {type_}{', align 64' * aligned}"
        return Reg("ptr", 0, name)

    def address(self, element: str, base: Reg, offset: Reg | int) -> Reg:
        if isinstance(offset, Reg):
            return self.define("ptr", offset.lanes, f"getelementptr {element}, {base}, {offset}")
        return self.define("ptr", 0, f"getelementptr {element}, {base}, i64 {offset}") if offset else base

    def load(self, element: str, lanes: int, address: Reg, note: str = "") -> Reg:
        return self.define(element, lanes, f"load {vector_type(element, lanes)}, ptr {address.name}, align 1{note}")

    def load_masked(self, element: str, address: Reg, active: Reg) -> Reg:
        """The other lanes get zeros."""
        vector = vector_type(element, active.lanes)
        call = f"call {vector} @llvm.masked.load({address}, {active}, {vector} zeroinitializer)"
        return self.define(element, active.lanes, call)

    def store(self, address: Reg, value: Reg, note: str = "") -> None:
        self._lines.append(f"  store {value.type} {value.name}, ptr {address.name}, align 1{note}")

    def prefetch(self, address: Reg, distance: Reg | int = 0) -> None:
        """Any address will do. `distance` is in bytes."""
        self.do(f"call void @llvm.prefetch({self.address('i8', address, distance)}, i32 0, i32 3, i32 1)")

    def alias_class(self) -> str:
        """A note for accesses that overlap none with the note of another class."""
        kind = f'!{{!"{self._number()}", !2}}'
        return f", !tbaa !{{{kind}, {kind}, i64 0}}"

    # Control flow

    def label(self, hint: str) -> str:
        return f"{hint}{self._number()}"

    def start(self, label: str) -> None:
        self._lines.append(label + ":")

    def goto(self, label: str) -> None:
        self.do(f"br label %{label}")

    def leave_for(self, label: str) -> None:
        """Ends a `when` with a jump."""
        self.goto(label)
        self.start(self.label("unreachable"))

    def enter(self, label: str) -> str:
        """Falls through to a label."""
        self.goto(label)
        self.start(label)
        return label

    def branch(self, condition: Reg, yes: str, no: str, expect: bool | None = None) -> None:
        self.do(f"br {condition}, label %{yes}, label %{no}{_WEIGHTS[expect]}")

    def require(self, condition: Reg, otherwise: str, expect: bool | None = None) -> None:
        """Carries on if the condition holds."""
        self.branch(condition, onward := self.label("onward"), otherwise, expect)
        self.start(onward)

    @contextmanager
    def when(self, condition: Reg, expect: bool | None = None) -> Iterator[None]:
        self.require(condition, after := self.label("after"), expect)
        yield
        self.enter(after)

    @contextmanager
    def counting(self, end: Reg) -> Iterator[Reg]:
        if end.name == "1":
            yield word(0)
            return
        counter = Variable(self, [word(0)])
        with self.when(self.compare("ne", end, 0)) if end.name[0] in "%0" else nullcontext():
            top = self.enter(self.label("count"))
            [index] = counter.get()
            yield index
            counter.set([following := self.binary("add", index, 1)])
            self.require(self.compare("eq", following, end), top)


class Variable:
    """Some operands that can be assigned."""

    def __init__(self, code: Function, first: list[Reg]) -> None:
        self._code, self._models = code, first
        self._slots = [code.reserve(each.type) for each in first]
        self.set(first)

    def get(self) -> list[Reg]:
        pairs = zip(self._models, self._slots, strict=True)
        return [self._code.load(model.element, model.lanes, slot) for model, slot in pairs]

    def set(self, values: list[Reg]) -> None:
        for slot, value in zip(self._slots, values, strict=True):
            self._code.store(slot, value)
