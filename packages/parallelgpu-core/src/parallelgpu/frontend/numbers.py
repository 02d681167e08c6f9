"""Real scalars, Python's and NumPy's, and the conversions between them that cannot fail."""

from collections.abc import Hashable
from dataclasses import field, replace
from functools import lru_cache
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from .. import ir
from .values import Part, Val, value_class

if TYPE_CHECKING:
    from .failures import Reader

PYTHON_NUMBERS = (bool, int, float)
# A float16 is held in an f32, and rounded after each step.
MACHINE_TYPES: dict[type, ir.Type] = {each.dtype.type: each for each in ir.TYPES} | {np.float16: ir.F32}
COMPLEX_OF: dict[type, type] = {float: complex, np.float32: np.complex64, np.float64: np.complex128}
NO_ORIGIN = ir.const(ir.I32, 0)


@lru_cache(maxsize=64)
def canonical(dtype: np.dtype[Any]) -> type:
    """The scalar class of a dtype. C's `long` and `long long` are two classes to NumPy, but one here."""
    return np.dtype(dtype.str).type


class Terms(NamedTuple):
    """How an int that may have overflowed was computed."""

    operation: str
    left: "Number"
    right: "Number"
    depth: int


@value_class
class Number(Val):
    """A Python int is an i64, and only a use that needs more than its low 64 bits checks that it fits."""

    cls: type
    bits: ir.Value
    unsigned: ir.Value = ir.FALSE  # the int is not negative, and `bits` reads as a u64
    overflow: ir.Value = ir.FALSE  # the int does not fit, and `bits` is its low bits
    origin: ir.Value = NO_ORIGIN  # the number of the line where it overflowed, in the compiler's list of origins
    terms: Terms | None = field(default=None, compare=False)
    mirrors: dict[ir.Type, ir.Value] | None = field(default=None, compare=False)  # see `merging`

    @property
    def python_type(self) -> type:
        return self.cls

    @property
    def is_weak(self) -> bool:
        return self.cls in PYTHON_NUMBERS

    @property
    def kind(self) -> str:
        return self.bits.type.kind

    @property
    def is_constant(self) -> bool:
        return isinstance(self.bits, ir.Const) and isinstance(self.unsigned, ir.Const) and self.overflow is ir.FALSE

    def _dissect(self) -> tuple[Hashable, list[Part]]:
        """As for any Val, but quicker."""
        return (Number, self.cls, self.bits.type), [self.bits, self.unsigned, self.overflow, self.origin]

    def to_python(self, read: "Reader") -> Any:
        value = read.scalar(self.bits)
        if read.scalar(self.overflow):
            raise OverflowError("a Python int in a loop body does not fit in 64 bits")
        return self.cls(ir.U64.wrap(value) if read.scalar(self.unsigned) else value)


@value_class
class Complex(Val):
    """The class of its parts decides whether it is Python's, a complex64 or a complex128."""

    real: Number
    imag: Number
    is_rigid = True

    @property
    def python_type(self) -> type:
        return COMPLEX_OF[self.real.cls]

    @property
    def is_weak(self) -> bool:
        return self.real.is_weak

    @property
    def is_constant(self) -> bool:
        return self.real.is_constant and self.imag.is_constant

    def to_python(self, read: "Reader") -> Any:
        return self.python_type(complex(self.real.to_python(read), self.imag.to_python(read)))


def integer(bits: ir.Value | int) -> Number:
    """A Python int from an i64."""
    return Number(int, bits if isinstance(bits, ir.Value) else ir.const(ir.I64, bits))


def boolean(bits: ir.Value | bool) -> Number:
    return Number(bool, bits if isinstance(bits, ir.Value) else ir.const(ir.BOOL, bits))


def is_settled_number(value: Val) -> bool:
    """Whether it can be used without a check."""
    return isinstance(value, Number) and value.overflow is ir.FALSE


def generalised(value: Any) -> Any:
    """Of the same form, but with an unknown value for each number in it."""
    if isinstance(value, Number):
        return replace(value, bits=ir.Value(value.bits.type), terms=None, mirrors=None)
    return value.map_parts(generalised) if isinstance(value, Val) else value


def is_negative(build: ir.Builder, number: Number) -> ir.Value:
    """For an integer or a bool."""
    if number.kind != "i":
        return ir.FALSE
    return build.op("and", build.op("lt", number.bits, 0), build.op("not", number.unsigned))


def is_huge(build: ir.Builder, number: Number) -> ir.Value:
    """Whether a Python int is 2**63 or more."""
    return ir.FALSE if number.unsigned is ir.FALSE else build.op("and", build.op("lt", number.bits, 0), number.unsigned)


def machine_cast(build: ir.Builder, number: Number, to: ir.Type, python_float: ir.Type) -> ir.Value:
    """The value in another machine type, unchecked. As in NumPy, a Python int becomes a float32 by way of a float."""
    if number.mirrors and to in number.mirrors:
        return number.mirrors[to]
    if number.cls is not int or to.kind != "f":
        return build.cast(number.bits, to)
    wide = ir.F64 if to is ir.F64 else python_float
    real = build.cast(number.bits, wide)
    if number.unsigned is not ir.FALSE:
        real = build.op("select", is_huge(build, number), build.cast(build.cast(number.bits, ir.U64), wide), real)
    return build.cast(real, to)
