"""What plain rules call to reach the compiler and the IR."""

import math
from functools import partial, reduce
from typing import Any, NoReturn

import numpy as np

from .. import ir
from ..errors import unsupported
from ..frontend import half
from ..frontend.compiler import Compiler
from ..frontend.failures import Misuse, constant_of
from ..frontend.numbers import MACHINE_TYPES, Number, boolean
from ..frontend.rules import Rule, intrinsic, name_of
from ..frontend.values import Container, Mapping, Static, Val


class Absent:
    """The default of a parameter for which None means something."""


@intrinsic
def primitive(c: Compiler, name: Static, *operands: Number) -> Val:
    """An IR operation on numbers of one class."""
    bits = c.build.op(name.object, *(operand.bits for operand in operands))
    return boolean(bits) if ir.OPERATIONS[name.object].predicate else Number(operands[-1].cls, bits)


@intrinsic
def reinterpret(c: Compiler, number: Number, cls: Static) -> Val:
    bits = half.encode(c.build, number.bits) if number.cls is np.float16 else number.bits
    if cls.object is np.float16:
        return Number(np.float16, half.decode(c.build, bits))
    return Number(cls.object, c.build.bitcast(bits, MACHINE_TYPES[cls.object]))


@intrinsic
def are_finite(c: Compiler, *values: Val) -> Val:
    """Of floats and complex numbers, without a branch."""
    op, parts = c.build.op, [part.bits for each in values for part in each.nested() if isinstance(part, Number)]
    return boolean(reduce(partial(op, "and"), [op("lt", op("fabs", part), math.inf) for part in parts]))


@intrinsic
def rarely(c: Compiler, condition: Val) -> Val:
    """For the test of an `if` whose body is a slow path."""
    return boolean(c.rarely(c.truth(condition)))


def _select(c: Compiler, condition: Val, yes: Val, no: Val) -> Val:
    return c.select(c.truth(condition), yes, no)


select = Rule(_select, "select", unions=True)  # `yes if condition else no`, without a branch


@intrinsic
def each_option(c: Compiler, function: Val, value: Val) -> Val:
    """`function(value)`, compiled apart for each type that the value may have."""
    return c.call(function, value)


@intrinsic
def is_constant(c: Compiler, value: Val) -> Val:
    return boolean(value.is_constant)


@intrinsic
def fail_like(c: Compiler, function: Val, *args: Val) -> NoReturn:
    """Ends the iteration with what `function(*args)` raises in plain Python."""
    c.fail(Misuse(function, args))


@intrinsic
def refuse(c: Compiler, *words: Static) -> NoReturn:
    """A CompileError: what a loop body cannot do, and perhaps advice."""
    unsupported(*map(constant_of, words))


def _contain(c: Compiler, methods: Static, **fields: Val) -> Val:
    return Container(methods.object, Mapping.of(fields))


contain = Rule(_contain, "contain", unions=True)


def constant_only(function: Any, c: Compiler, *args: Val, **keywords: Val) -> Val:
    unsupported(f"call `{name_of(function)}` with arguments that vary")
