"""Rewrites the derived operations into those that back ends implement."""

from collections.abc import Callable
from functools import partial

from ..ir import OPERATIONS, Builder, Const, Kernel, Op, Operand, Rewriter, Value, unsigned

_HALF = 2**32


def expand_derived(kernel: Kernel) -> Kernel:
    return _Expander().rewrite(kernel)


class _Expander(Rewriter):
    def op(self, op: Op, args: list[Value]) -> Value:
        return _EXPANSIONS[op.name](self.build, *args) if OPERATIONS[op.name].derived else super().op(op, args)


def _from_end(build: Builder, index: Value, length: Value) -> Value:
    return build.op("select", build.op("lt", index, 0), build.op("add", index, length), index)


def _outside(build: Builder, index: Value, length: Value) -> Value:
    return build.op("le", *(build.cast(each, unsigned(each.type)) for each in (length, index)))


def _divide(part: int, build: Builder, a: Value, b: Value) -> Value:
    """`divmod(a, b)[part]`."""
    op = build.op
    if isinstance(b, Const) and b.value > 0 and b.value.bit_count() == 1:
        return op("and", a, b.value - 1) if part else op("shr", a, b.value.bit_length() - 1)
    quotient = op("quot", a, b)
    rest = op("sub", a, op("mul", quotient, b))
    if a.type.kind == "u":
        return rest if part else quotient
    if isinstance(b, Const) and b.value > 0:
        rounded_up = op("lt", rest, 0)
    else:
        rounded_up = op("and", op("ne", rest, 0), op("lt", op("xor", rest, b), 0))
    return (
        op("add", rest, op("select", rounded_up, b, 0)) if part else op("sub", quotient, build.cast(rounded_up, a.type))
    )


def _beyond(build: Builder, a: Value, low: int, high: int) -> Value:
    below, above = build.op("lt", a, max(low, a.type.low)), build.op("lt", min(high, a.type.high), a)
    return above if low <= a.type.low else below if high >= a.type.high else build.op("or", below, above)


def _sum_overflows(name: str, build: Builder, a: Value, b: Value) -> Value:
    op = build.op
    if isinstance(b, Const):
        change = b.value if name == "add" else -b.value
        return _beyond(build, a, a.type.low - change, a.type.high - change)
    result = op(name, a, b)
    if a.type.kind == "u":
        return op("lt", result, a) if name == "add" else op("lt", a, b)
    return op("lt", op("and", op("xor", a, result), op("xor", b, result if name == "add" else a)), 0)


def _product_overflows(build: Builder, a: Value, b: Value) -> Value:
    op, type_ = build.op, a.type
    if isinstance(b, Const) and b.value:
        least, most = (type_.low, type_.high)[:: 1 if b.value > 0 else -1]
        return _beyond(build, a, -(-least // b.value), most // b.value)
    return op("ne", op("mulhi", a, b), 0 if type_.kind == "u" else op("shr", op("mul", a, b), type_.bits - 1))


def _shift_overflows(build: Builder, a: Value, count: Value) -> Value:
    op = build.op
    restored = op("select", op("lt", count, a.type.bits), op("shr", op("shl", a, count), count), 0)
    return op("ne", restored, a)


def _multiply_add_modulo(build: Builder, a: Value, b: Value, c: Value, m: Value) -> Value:
    """Möller and Granlund's division by a reciprocal, all of whose slow part depends on `m` alone."""
    op = build.op

    def carry(total: Value, term: Value) -> Value:
        return build.cast(op("lt", total, term), m.type)

    shift = op("and", op("clz", m), 63)
    divisor, low = op("shl", m, shift), op("add", op("mul", a, b), c)
    high = op("add", op("mulhi", a, b), carry(low, c))
    high, low = (
        op("or", op("shl", high, shift), op("shr", op("shr", low, 1), op("xor", shift, 63))),
        op("shl", low, shift),
    )
    reciprocal = _reciprocal(build, divisor)
    fraction = op("add", op("mul", reciprocal, high), low)
    quotient = op("add", op("add", op("mulhi", reciprocal, high), high), op("add", carry(fraction, low), 1))
    rest = op("sub", low, op("mul", quotient, divisor))
    rest = op("select", op("lt", fraction, rest), op("add", rest, divisor), rest)
    return op("shr", op("min", rest, op("sub", rest, divisor)), shift)


def _reciprocal(build: Builder, divisor: Value) -> Value:
    """(2**128 - 1) // divisor - 2**64, for a divisor whose top bit is set: long division in 32-bit digits."""
    op = build.op
    upper, lower = op("shr", divisor, 32), op("and", divisor, _HALF - 1)
    rest = op("xor", divisor, -1)
    result: Operand = 0
    for _ in range(2):
        digit = op("quot", rest, upper)
        for _ in range(2):  # the estimate is at most two too high
            left = op("sub", rest, op("mul", digit, upper))
            exceeds = op("lt", op("or", op("shl", left, 32), _HALF - 1), op("mul", digit, lower))
            digit = op("sub", digit, build.cast(op("and", op("lt", left, _HALF), exceeds), digit.type))
        rest = op("sub", op("or", op("shl", rest, 32), _HALF - 1), op("mul", digit, divisor))
        result = digit = op("or", op("shl", result, 32, to=digit.type), digit)
    return digit


_EXPANSIONS: dict[str, Callable[..., Value]] = {
    "from_end": _from_end,
    "outside": _outside,
    "floordiv": partial(_divide, 0),
    "mod": partial(_divide, 1),
    "add_overflows": partial(_sum_overflows, "add"),
    "sub_overflows": partial(_sum_overflows, "sub"),
    "mul_overflows": _product_overflows,
    "shl_overflows": _shift_overflows,
    "muladdmod": _multiply_add_modulo,
}
