"""The forms that a `str` or `bytes` takes in a loop body, and their code points."""

import operator
from dataclasses import field, replace
from typing import Any

import numpy as np

from ... import ir
from ...bytecode import intrinsics
from ...data.arrays import Array, capture_array
from ...errors import unsupported
from ...frontend.compiler import Compiler
from ...frontend.failures import Reader, constant_of
from ...frontend.iteration import MAX_UNROLLED
from ...frontend.numbers import Number, integer
from ...frontend.ranges import Range
from ...frontend.rules import intrinsic
from ...frontend.text import Character, Text
from ...frontend.values import Deferred, Sequence, Static, Tuple, Val, value_class
from ..sequences.local_lists import SmallList


class _Tables(dict[Any, Array]):
    def __init__(self, c: Compiler) -> None:
        super().__init__()


def constant_array(c: Compiler, key: Any, values: Any) -> Array:
    """`values` on the device, once for each key."""
    tables = c.service(_Tables)
    if key not in tables:
        tables[key] = capture_array(c, c.sources.constant(np.array(values, np.uint32), "a table"), temporary=True)
    return tables[key]


@value_class
class Spelled(Sequence):
    """Text that the loop body made. Nothing else refers to its list, which therefore never changes."""

    cls: type
    codes: Sequence

    @property
    def python_type(self) -> type:
        return self.cls

    def length(self, c: Compiler) -> ir.Value:
        return self.codes.length(c)

    def item(self, c: Compiler, position: ir.Value) -> Val:
        code: Any = self.codes.item(c, position)
        return Character(code.bits) if self.cls is str else code

    def to_python(self, read: Reader) -> Any:
        return from_codes(self.cls, self.codes.to_python(read) if isinstance(self.codes, SmallList) else b"...")


def from_codes(cls: type, codes: Any) -> Any:
    return "".join(map(chr, codes)) if cls is str else bytes(codes)


@value_class
class Formatted(Deferred):
    """Text that the host makes for a message. The loop spells it out only if it looks into it."""

    epoch: int = field(default=-1, compare=False)  # when it was made

    @property
    def python_type(self) -> type:
        return str


@value_class
class _Codes(Sequence):
    text: Sequence
    is_rigid = True

    @property
    def python_type(self) -> type:
        return tuple

    def length(self, c: Compiler) -> ir.Value:
        return c.apply(len, self.text).bits  # type: ignore[attr-defined, no-any-return]

    def item(self, c: Compiler, position: ir.Value) -> Val:
        def code_in(text: Any) -> Val:  # a merge may have made a Union of the text
            item: Val = text.item(c, position)
            return integer(item.point) if isinstance(item, Character) else item

        return c.split(self.text, code_in)


def is_literal(value: Val) -> bool:
    return isinstance(value, Static) and isinstance(value.object, str | bytes)


def _numbers_of(text: Any) -> list[int]:
    return list(map(ord, text) if isinstance(text, str) else text)


def positioned(c: Compiler, text: Any) -> Any:
    """As a Sequence."""
    if is_literal(text):
        table = constant_array(c, text.object, _numbers_of(text.object) or [0])
        cls = str if isinstance(text.object, str) else bytes
        return Text(cls, table.storage, ir.U32, table.offset, ir.const(ir.I64, len(text.object)))
    if isinstance(text, Formatted):
        function = constant_of(text.function)
        speller = _SPELLERS.get(function) if not text.keywords.keys else None
        return c.apply(speller or _refuse_to_spell, *text.args)
    return text


@intrinsic
def codes(c: Compiler, text: Val) -> Val:
    """The code points or the bytes, as a sequence of ints."""
    if isinstance(text, Character):
        return Tuple((integer(text.point),))
    if is_literal(text) and len(constant_of(text)) <= MAX_UNROLLED:
        return Tuple(tuple(map(integer, _numbers_of(constant_of(text)))))
    if not isinstance(text, Sequence):
        return c.apply(codes, positioned(c, text))
    return _Codes(text)


@intrinsic
def spell(c: Compiler, like: Val, points: Sequence) -> Val:
    """Text of the same class as `like`, from a new list of ints."""
    return Spelled(str if issubclass(like.python_type, str) else bytes, points)


@intrinsic
def part_of(c: Compiler, text: Val, positions: Range) -> Val:
    whole, op = positioned(c, text), c.build.op
    if not isinstance(whole, Text):
        return c.apply(_spelled_part, whole, positions)
    start, step = op("add", whole.start, op("mul", positions.start, whole.step)), op("mul", whole.step, positions.step)
    return replace(whole, start=start, count=positions.length(c), step=step)


def _spelled_part(text: Any, positions: range) -> Any:
    points = codes(text)
    return spell(text, [points[position] for position in positions])


@intrinsic
def character(c: Compiler, point: Number) -> Val:
    return Character(point.bits)


def concatenate(*parts: Any) -> Any:
    return spell(parts[0], [point for part in parts for point in codes(part)])


def _numeral(n: Any, base: int, prefix: str) -> str:
    points: list[int] = []
    rest = abs(operator.index(n))
    while rest or not points:
        rest, digit = divmod(rest, base)
        points.append(int(np.int64(digit)) + (48 if digit < 10 else 87))
    points.reverse()
    return concatenate("-" if n < 0 else "", prefix, spell("", points))  # type: ignore[no-any-return]


def _as_text(value: Any, spec: str = "") -> str:
    if isinstance(value, str) and spec == "":
        return value
    if isinstance(value, (bool, np.bool_)) or not isinstance(value, (int, np.integer)):
        _refuse_to_spell()
    return _numeral(value, _base_of(spec), "")


@intrinsic
def _base_of(c: Compiler, spec: Val) -> Val:
    base = {"": 10, "d": 10, "b": 2, "o": 8, "x": 16}.get(constant_of(spec)) if spec.is_constant else None
    return integer(base) if base else c.apply(_refuse_to_spell)


@intrinsic
def _refuse_to_spell(c: Compiler, *_: Val) -> Val:
    unsupported(
        "look into formatted text, other than an int in plain digits",
        "It can raise or print such text. To keep it, store the numbers and format them after the loop.",
    )


_SPELLERS: dict[Any, Any] = {
    str: _as_text,
    format: _as_text,
    bin: lambda n: _numeral(n, 2, "0b"),
    oct: lambda n: _numeral(n, 8, "0o"),
    hex: lambda n: _numeral(n, 16, "0x"),
    operator.add: concatenate,
    intrinsics.make_text: concatenate,
}
