"""Python's int in 64 bits.

`+ - * << & | ^` give the right low bits whatever happens, and note in the Number that the whole may not fit.
A mask clears that doubt, `%` resolves it from the recorded terms, and any other use checks it.
"""

import operator
import typing
from collections.abc import Callable

from ... import ir
from ...frontend.compiler import Compiler
from ...frontend.numbers import NO_ORIGIN, Number, Terms, integer, is_huge, is_negative

MAX_TERMS_DEPTH = 4


def from_integer(c: Compiler, number: Number) -> Number:
    """`int()` of a bool or of any integer."""
    if number.cls is int:
        return number
    return Number(int, c.build.cast(number.bits, ir.I64), ir.const(ir.BOOL, number.bits.type in (ir.U32, ir.U64)))


def from_constant(c: Compiler, value: int) -> Number:
    """For a constant that does not fit."""
    return Number(int, ir.const(ir.I64, value), overflow=ir.TRUE, origin=c.origin())


def is_plain(*numbers: Number) -> bool:
    return all(number.unsigned is ir.FALSE for number in numbers)


def magnitude(c: Compiler, number: Number) -> ir.Value:
    """A u64."""
    op = c.build.op
    return c.build.cast(op("select", is_negative(c.build, number), op("sub", 0, number.bits), number.bits), ir.U64)


def _result(c: Compiler, bits: ir.Value, unsigned: ir.Value, overflow: ir.Value, *operands: Number) -> Number:
    """Inherits the operands' doubts."""
    origin = NO_ORIGIN if overflow is ir.FALSE else c.origin()
    for operand in operands:
        if operand.overflow is not ir.FALSE:
            first = overflow is ir.FALSE
            origin = operand.origin if first else c.build.op("select", operand.overflow, operand.origin, origin)
            overflow = c.build.op("or", overflow, operand.overflow)
    return Number(int, bits, unsigned, overflow, origin)


def _widened(
    c: Compiler, bits: ir.Value, spills: ir.Value, fits_unsigned: ir.Value, fits_negative: ir.Value, *operands: Number
) -> Number:
    """A result that may use the unsigned range. `spills` tells if it overflows as signed arithmetic."""
    op = c.build.op
    for operand in operands:
        spills = op("or", spills, is_huge(c.build, operand))
    overflow = op("and", spills, op("not", op("or", fits_unsigned, fits_negative)))
    return _result(c, bits, op("and", spills, fits_unsigned), overflow, *operands)


def arithmetic(c: Compiler, name: str, a: Number, b: Number) -> Number:
    """`name` is "add", "sub" or "mul"."""
    bits, spills = c.build.op(name, a.bits, b.bits), c.build.op(f"{name}_overflows", a.bits, b.bits)
    if is_plain(a, b):
        result = _result(c, bits, ir.FALSE, spills, a, b)
    else:
        fits = _product_fits(c, a, b) if name == "mul" else _sum_fits(c, name, a, b)
        result = _widened(c, bits, spills, *fits, a, b)
    return _with_terms(result, name, a, b)


def _with_terms(result: Number, name: str, a: Number, b: Number) -> Number:
    depth = 1 + max(each.terms.depth if each.terms else 0 for each in (a, b))
    if result.overflow is not ir.FALSE and depth <= MAX_TERMS_DEPTH:
        result.terms = Terms(name, a, b, depth)
    return result


def _sum_fits(c: Compiler, name: str, a: Number, b: Number) -> tuple[ir.Value, ir.Value]:
    op, cast = c.build.op, c.build.cast
    carry = cast(op(f"{name}_overflows", cast(a.bits, ir.U64), cast(b.bits, ir.U64)), ir.I32)
    sign_a, sign_b = (cast(is_negative(c.build, each), ir.I32) for each in (a, b))
    high_word = op(name, op("sub", 0, sign_a), op("sub", carry, sign_b))
    return op("eq", high_word, 0), op("and", op("eq", high_word, -1), op("lt", op(name, a.bits, b.bits), 0))


def _product_fits(c: Compiler, a: Number, b: Number) -> tuple[ir.Value, ir.Value]:
    op, sizes = c.build.op, (magnitude(c, a), magnitude(c, b))
    size, fits = op("mul", *sizes), op("not", op("mul_overflows", *sizes))
    negative = op("and", op("xor", is_negative(c.build, a), is_negative(c.build, b)), op("ne", size, 0))
    return op("and", fits, op("not", negative)), op("and", fits, op("le", size, 2**63))


def bitwise(c: Compiler, name: str, a: Number, b: Number) -> Number:
    """`name` is "and", "or" or "xor"."""
    op, bits = c.build.op, c.build.op(name, a.bits, b.bits)
    doubtful = a.overflow is not ir.FALSE or b.overflow is not ir.FALSE
    if is_plain(a, b) and not (doubtful and name == "and"):
        return _result(c, bits, ir.FALSE, ir.FALSE, a, b)
    negative = op(name, is_negative(c.build, a), is_negative(c.build, b))
    too_low = ir.FALSE if name == "and" else op("and", negative, op("le", 0, bits))
    result = _result(c, bits, op("not", negative), too_low, a, b)
    if name == "and":
        for mask in (a, b):
            result.overflow = op("and", result.overflow, op("or", mask.overflow, is_negative(c.build, mask)))
    return result


def _shift_count(c: Compiler, shift: Callable[[int, int], int], count: Number) -> ir.Value:
    count = c.fitting(count)
    c.check(is_negative(c.build, count), lambda: c.fail_like(shift, integer(0), count))
    return c.build.op("select", is_huge(c.build, count), 64, count.bits)


def shift_left(c: Compiler, a: Number, count: Number) -> Number:
    op, cast, by = c.build.op, c.build.cast, _shift_count(c, operator.lshift, count)
    bits, spills = op("select", op("lt", by, 64), op("shl", a.bits, by), 0), op("shl_overflows", a.bits, by)
    if is_plain(a) and not a.is_constant:
        result = _result(c, bits, ir.FALSE, spills, a)
    else:
        lost = op("or", is_negative(c.build, a), op("shl_overflows", cast(a.bits, ir.U64), cast(by, ir.U64)))
        result = _widened(c, bits, spills, op("not", lost), ir.FALSE, a)
    if isinstance(by, ir.Const) and by.value < 63:
        return _with_terms(result, "mul", a, integer(1 << by.value))
    return result


def shift_right(c: Compiler, a: Number, count: Number) -> Number:
    op, cast, by, a = c.build.op, c.build.cast, _shift_count(c, operator.rshift, count), c.fitting(a)
    bits = op("shr", a.bits, op("min", by, 63))
    if not is_plain(a):
        logical = op("select", op("lt", by, 64), op("shr", cast(a.bits, ir.U64), cast(by, ir.U64)), 0)
        bits = op("select", a.unsigned, cast(logical, ir.I64), bits)
    return Number(int, bits, a.unsigned)


def divisor(c: Compiler, divide: Callable[..., object], a: Number, b: Number) -> Number:
    """`b`, checked not to be zero."""
    b, dividend = c.fitting(b), Number(int, a.bits, a.unsigned)
    c.check(c.build.op("eq", b.bits, 0), lambda: c.fail_like(divide, dividend, b))
    return b


def floor_divide(c: Compiler, a: Number, b: Number) -> Number:
    op, b, a = c.build.op, divisor(c, operator.floordiv, a, b), c.fitting(a)
    if is_plain(a, b):
        overflow = op("and", op("eq", a.bits, ir.I64.low), op("eq", b.bits, -1))
        return _result(c, op("floordiv", a.bits, b.bits), ir.FALSE, overflow)
    sizes = magnitude(c, a), magnitude(c, b)
    negative = op("xor", is_negative(c.build, a), is_negative(c.build, b))
    size = op("add", op("quot", *sizes), c.build.cast(op("and", negative, op("ne", op("rem", *sizes), 0)), ir.U64))
    bits = c.build.cast(op("select", negative, op("sub", 0, size), size), ir.I64)
    return _result(c, bits, op("not", negative), op("and", negative, op("lt", 2**63, size)))


def modulo(c: Compiler, a: Number, m: Number) -> Number:
    op, m = c.build.op, divisor(c, operator.mod, a, m)

    def from_residue(a: Number) -> Number:
        size = magnitude(c, m)
        residue = op("min", _residue(c, a, size), op("sub", size, 1))  # so that interval analysis knows
        negative = op("and", is_negative(c.build, m), op("ne", residue, 0))
        return Number(int, c.build.cast(op("select", negative, op("sub", residue, size), residue), ir.I64), m.unsigned)

    def direct(a: Number) -> Number:
        return integer(op("mod", a.bits, m.bits)) if is_plain(a, m) else from_residue(a)

    if a.terms is None:
        return direct(c.fitting(a))
    low_bits = Number(int, a.bits, a.unsigned)
    return typing.cast(Number, c.choose(c.rarely(a.overflow), lambda: from_residue(a), lambda: direct(low_bits)))


def _residue(c: Compiler, a: Number, m: ir.Value) -> ir.Value:
    """`a` modulo a u64, however large its terms make it."""
    op = c.build.op
    if a.terms is None:
        a = c.fitting(a)
        rest = op("rem", magnitude(c, a), m)
        return op("select", op("and", is_negative(c.build, a), op("ne", rest, 0)), op("sub", m, rest), rest)
    left, right = _residue(c, a.terms.left, m), _residue(c, a.terms.right, m)
    if a.terms.operation == "mul":
        return op("muladdmod", left, right, 0, m)
    gap = right if a.terms.operation == "sub" else op("sub", m, right)
    return op("add", op("sub", left, gap), op("select", op("lt", left, gap), m, 0))


def _is_natural_constant(number: Number) -> bool:
    """Its bits read the same with a sign and without."""
    return isinstance(number.bits, ir.Const) and number.bits.value >= 0


def compare(c: Compiler, name: str, a: Number, b: Number) -> ir.Value:
    """`name` is "eq", "ne", "lt" or "le"."""
    op, a, b = c.build.op, c.fitting(a), c.fitting(b)
    if name in ("eq", "ne") and any(_is_natural_constant(each) for each in (a, b)):
        return op(name, a.bits, b.bits)
    if not is_plain(a, b) and all(each.unsigned is ir.TRUE or _is_natural_constant(each) for each in (a, b)):
        return op(name, c.build.cast(a.bits, ir.U64), c.build.cast(b.bits, ir.U64))
    huge_a, huge_b = is_huge(c.build, a), is_huge(c.build, b)
    across = {"eq": ir.FALSE, "ne": ir.TRUE}.get(name, huge_b)
    return op("select", op("xor", huge_a, huge_b), across, op(name, a.bits, b.bits))
