"""Vector units have no 128-bit products, which overflow checks and division by a constant rest on."""

from parallelgpu.ir import BOOL, F64, FALSE, I64, U64, Block, Builder, Const, If, Op, Rewriter, Value, const

_HALF = 2**32 - 1
_SURELY_FITS = 0.99 * 2.0**63


class WideIntegers(Rewriter):
    def op(self, op: Op, args: list[Value]) -> Value:
        build = self.build
        if op.args[0].type.bits == 64 and not isinstance(args[0], Const):
            match op.name, op.args:
                case "mulhi", _:
                    return _high_half(build, *args)
                case "quot" | "rem", (_, Const(value=divisor)) if divisor > 1:
                    quotient = _quotient(build, args[0], divisor)
                    return (
                        quotient if op.name == "quot" else build.op("sub", args[0], build.op("mul", quotient, divisor))
                    )
                case "ne", (Op(name="shr", args=(Op(name="mul") as low, Const(value=63))), Op(name="mulhi") as high):
                    if low.args == high.args and high.type is I64:
                        return self._product_overflows(self.args(high), args)
        return super().op(op, args)

    def _product_overflows(self, factors: list[Value], halves: list[Value]) -> Value:
        """A product of doubles settles nearly every case. LLVM moves the exact halves into the branch."""
        build, end = self.build, Block([Value(BOOL)])
        size = build.op("fabs", build.op("mul", *(build.cast(each, F64) for each in factors)))
        with build.nest(end):
            with build.nest(If((build.op("lt", _SURELY_FITS, size),), rare=True)):
                build.jump(end, [build.op("ne", *halves)])
            build.jump(end, [FALSE])
        return end.params[0]


def _high_half(build: Builder, a: Value, b: Value) -> Value:
    op, type_ = build.op, a.type
    (a_low, a_high), (b_low, b_high) = [
        (op("and", each, _HALF), op("shr", each, 32)) for each in (build.cast(a, U64), build.cast(b, U64))
    ]
    first = op("add", op("mul", a_high, b_low), op("shr", op("mul", a_low, b_low), 32))
    second = op("add", op("mul", a_low, b_high), op("and", first, _HALF))
    high = build.cast(
        op("add", op("mul", a_high, b_high), op("add", op("shr", first, 32), op("shr", second, 32))), type_
    )
    if type_.kind == "u":
        return high
    return op("sub", high, op("add", op("and", op("shr", a, 63), b), op("and", op("shr", b, 63), a)))


def _quotient(build: Builder, a: Value, divisor: int) -> Value:
    """Granlund and Montgomery's multiplication by a rounded-up reciprocal."""
    op, shift = build.op, (divisor - 1).bit_length()
    if a.type.kind == "i":
        sign = op("shr", a, 63)
        size = build.cast(op("sub", op("xor", a, sign), sign), U64)  # at most 2**63, so 64 bits of reciprocal do
        reciprocal = const(U64, -(-(1 << 63 + shift) // divisor))
        quotient = build.cast(op("shr", _high_half(build, size, reciprocal), shift - 1), a.type)
        return op("sub", op("xor", quotient, sign), sign)
    high = _high_half(build, a, const(U64, (1 << 64 + shift) // divisor + 1))  # which drops the 65th bit
    return op("shr", op("add", high, op("shr", op("sub", a, high), 1)), shift - 1)
