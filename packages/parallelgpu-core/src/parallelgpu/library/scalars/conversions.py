"""Conversions between scalar classes: by a constructor, as an operand of a ufunc, and by a store into an array."""

import operator
from typing import Any, TypeGuard

import numpy as np

from ... import ir
from ...errors import unsupported
from ...frontend import half
from ...frontend.compiler import Compiler
from ...frontend.numbers import COMPLEX_OF, MACHINE_TYPES, Complex, Number, boolean, is_huge, is_negative, machine_cast
from ...frontend.values import Static, Val
from ..primitives import fail_like
from . import ints

PART_OF = {whole: part for part, whole in COMPLEX_OF.items()}


def is_numeric(value: Val) -> bool:
    return isinstance(value, Number | Complex) or is_big_constant(value)


def is_array_like(value: Val) -> bool:
    return issubclass(value.python_type, np.ndarray | list | tuple | range)


def is_big_constant(value: Val) -> TypeGuard[Static]:
    return isinstance(value, Static) and type(value.object) is int


def cast(c: Compiler, value: Val, cls: type) -> Any:
    """A scalar as another class, the way NumPy casts an array: integers wrap, and an imaginary part is dropped."""
    if is_big_constant(value):
        return cast(c, c.apply(float, value), cls)
    if cls in PART_OF:
        real, imag = (value.real, value.imag) if isinstance(value, Complex) else (value, c.constant(0.0))
        return Complex(cast(c, real, PART_OF[cls]), cast(c, imag, PART_OF[cls]))
    to = c.python_float if cls is float else ir.BOOL if cls is bool else MACHINE_TYPES.get(cls)
    if isinstance(value, Complex):
        either = c.build.op("or", c.truth(value.real), c.truth(value.imag))
        return cast(c, boolean(either) if to is ir.BOOL else value.real, cls)
    if not isinstance(value, Number) or to is None:
        unsupported(f"convert a {value.python_type.__name__} to {cls.__name__}")
    number = c.fitting(value)
    if cls is np.float16 and number.cls is not np.float16:
        wide = number.bits.type if number.kind == "f" else ir.F32
        return Number(cls, half.rounded(c.build, machine_cast(c.build, number, wide, c.python_float)))
    if number.kind == "f" and to.kind in "iu" and to.size < 4:  # out of range is undefined; most CPUs wrap
        number = Number(np.int32, c.build.cast(number.bits, ir.I32))
    return Number(cls, machine_cast(c.build, number, to, c.python_float))


def _as_int64(real: float) -> None:
    raise OverflowError(f"{int(real)} does not fit in the 64 bits of an int in a parallel loop")


def truncate(c: Compiler, number: Number) -> Number:
    """`int()`."""
    if number.kind != "f":
        return ints.from_integer(c, number)
    op = c.build.op
    fits = op("and", op("le", -(2.0**63), number.bits), op("lt", number.bits, 2.0**63))
    c.check(op("not", fits), lambda: c.fail_like(_as_int64, number))
    return Number(int, c.build.cast(number.bits, ir.I64))


def narrow(c: Compiler, value: Number | Static, cls: type) -> Number:
    """`cls(int(value))`, for a NumPy integer class, which raises if the value is out of range."""
    if isinstance(value, Static):
        c.fail_like(cls, value)
    op, to, number = c.build.op, MACHINE_TYPES[cls], c.fitting(value)
    if number.kind == "f":
        below = op("lt", op("trunc", number.bits), to.low)
        bad = op("or", below, op("not", op("lt", number.bits, to.high + 1)))
    else:
        whole = ints.from_integer(c, number)
        if to.size == 8:
            bad = is_negative(c.build, whole) if to is ir.U64 else is_huge(c.build, whole)
        else:
            bad = op("or", is_huge(c.build, whole), op("outside", op("sub", whole.bits, to.low), 1 << to.bits))
    c.check(bad, lambda: c.fail_like(lambda value: cls(int(value)), number))
    return Number(cls, machine_cast(c.build, number, to, c.python_float))


def construct(c: Compiler, value: Val, cls: type) -> Any:
    """`cls(value)` for a NumPy scalar class. A ufunc converts its operands in the same way."""
    if isinstance(value, Complex):
        if value.is_weak and cls not in PART_OF and cls is not np.bool_:
            c.fail_like(cls, value)
    elif issubclass(cls, np.integer) and (is_big_constant(value) or (isinstance(value, Number) and value.is_weak)):
        return narrow(c, value, cls)
    return cast(c, value, cls)


def _element_of(items: Any, cls: type) -> Any:
    if not isinstance(items, np.ndarray):
        fail_like(_store, cls, items)
    if items.ndim:
        raise ValueError("setting an array element with a sequence.")
    return items[()]


def _store(cls: type, value: Any) -> None:
    np.empty(1, cls)[0] = value


def for_store(c: Compiler, value: Val, cls: type) -> Any:
    """What an element of class `cls` becomes when it is assigned `value`, which is no Union."""
    if cls is np.bool_:
        return Number(cls, c.truth(value))
    if issubclass(value.python_type, np.ndarray | list | tuple):
        return c.split(c.apply(_element_of, value, Static(cls)), lambda option: cast(c, option, cls))
    if not is_numeric(value):
        converter = int if issubclass(cls, np.integer) else float
        is_none = value.python_type is type(None) and converter is float
        number = c.constant(np.nan) if is_none else c.apply(converter, value)
        return c.split(number, lambda option: for_store(c, option, cls))
    if isinstance(value, Number) and issubclass(cls, np.signedinteger) and value.cls is not cls:
        return narrow(c, value, cls)  # NumPy checks its own scalars too, but only on their way to a signed type
    return construct(c, value, cls)


def as_index(c: Compiler, value: Val) -> ir.Value:
    """`operator.index`, as an i64. `value` is no Union."""
    if not isinstance(value, Number) or value.kind == "f" or value.cls is np.bool_:
        if is_big_constant(value):
            c.fail_like([].__getitem__, value)
        index = c.split(c.apply(operator.index, value), lambda option: Number(int, as_index(c, option)))
        return index.bits  # type: ignore[attr-defined, no-any-return]
    number = c.fitting(ints.from_integer(c, value))
    c.check(is_huge(c.build, number), lambda: c.fail_like([].__getitem__, number))
    return number.bits
