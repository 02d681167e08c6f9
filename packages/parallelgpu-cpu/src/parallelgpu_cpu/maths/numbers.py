"""Arithmetic on IR values with Python's operators, so that the formulas read as formulas."""

import math
from collections.abc import Callable, Mapping, Sequence
from typing import TypeAlias

import numpy as np

from parallelgpu.ir import F32, Block, Builder, If, Op, Type, Value, const, type_of, unsigned

Operand: TypeAlias = "Number | float"


def _operator(name: str, swap: bool = False) -> Callable[["Number", Operand], "Number"]:
    return lambda a, b: a.like(b).apply(name, a) if swap else a.apply(name, b)


class MathBuilder(Builder):
    def __init__(self, exponents: bool, fast_math: bool) -> None:
        super().__init__()
        self.exponents = exponents  # whether the operations in `exponents.py` may be used
        self.fast_math = fast_math


class Number:
    def __init__(self, build: MathBuilder, value: Value) -> None:
        self.build, self.value, self.type = build, value, value.type

    def like(self, operand: Operand) -> "Number":
        return operand if isinstance(operand, Number) else Number(self.build, const(self.type, operand))

    def apply(self, name: str, *others: Operand) -> "Number":
        operands = [each.value if isinstance(each, Number) else each for each in others]
        # On floats, `exact` keeps fast_math away.
        return Number(self.build, self.build.op(name, self.value, *operands, exact=self.type.kind == "f"))

    def apply_to_exponent(self, name: str, *others: "Number") -> "Number":
        self.build.body.append(op := Op(self.type, name, (self.value, *(each.value for each in others))))
        return Number(self.build, op)

    __add__ = __radd__ = _operator("add")
    __mul__ = __rmul__ = _operator("mul")
    __sub__, __rsub__ = _operator("sub"), _operator("sub", swap=True)
    __truediv__, __rtruediv__ = _operator("div"), _operator("div", swap=True)
    __lt__, __gt__ = _operator("lt"), _operator("lt", swap=True)
    __le__, __ge__ = _operator("le"), _operator("le", swap=True)
    __and__, __or__, __xor__ = _operator("and"), _operator("or"), _operator("xor")
    __lshift__, __rshift__ = _operator("shl"), _operator("shr")
    equals, differs, with_sign_of = _operator("eq"), _operator("ne"), _operator("copysign")

    def __neg__(self) -> "Number":
        return self.apply("neg")

    def __abs__(self) -> "Number":
        return self.apply("fabs")

    def __invert__(self) -> "Number":
        return self.apply("not")

    def to(self, type_: Type) -> "Number":
        return Number(self.build, self.build.cast(self.value, type_))

    def bits(self) -> "Number":
        return Number(self.build, self.build.bitcast(self.value, unsigned(self.type)))

    def as_float(self) -> "Number":
        return Number(self.build, self.build.bitcast(self.value, type_of("f", self.type.size)))

    # The layout of a float

    @property
    def fraction_bits(self) -> int:
        return 23 if self.type is F32 else 52

    @property
    def bias(self) -> int:
        return 127 if self.type is F32 else 1023

    @property
    def rounder(self) -> float:
        """Adding this rounds to an integer, which is then in the sum's lowest bits."""
        return 1.5 * (1 << self.fraction_bits)

    def split(self, pieces: Sequence[float]) -> list[float]:
        """A constant that is the sum of some doubles, as three numbers of this type."""
        found: list[float] = []
        for _ in range(3):
            found.append(float(self.type.dtype.type(math.fsum([*pieces, *np.negative(found)]))))
        return found


def fma(a: Number, b: Operand, c: Operand) -> Number:
    return a.apply("fma", b, c)


def where(condition: Number, yes: Operand, no: Operand) -> Number:
    """One of the choices must be a Number."""
    return condition.apply("select", yes, no)


def clamp(x: Number, low: float, high: float) -> Number:
    """Keeps a NaN."""
    x = where(x < low, low, x)
    return where(x > high, high, x)


def polynomial(table: Mapping[Type, Sequence[float]], x: Number) -> Number:
    *lower, highest = table[x.type]
    total = x.like(highest)
    for coefficient in reversed(lower):
        total = fma(total, x, coefficient)
    return total


def two_sum(large: Number, small: Number) -> tuple[Number, Number]:
    """A sum and its rounding error. The first operand must be zero, or have the larger exponent."""
    total = large + small
    return total, (large - total) + small


def two_product(a: Number, b: Operand) -> tuple[Number, Number]:
    product = a * b
    return product, fma(a, b, -product)


def unless(rare: Number, usual: Number, name: str, *operands: Number) -> Number:
    """Leaves rare arguments to the C library."""
    return otherwise(rare, usual, lambda: Number(usual.build, usual.build.op(name, *(x.value for x in operands))))


def otherwise(rare: Number, usual: Number, slowly: Callable[[], Number]) -> Number:
    build, end = usual.build, Block([Value(usual.type)])
    with build.nest(end):
        with build.nest(If((rare.value,), rare=True)):
            build.jump(end, [slowly().value])
        build.jump(end, [usual.value])
    return Number(build, end.params[0])
