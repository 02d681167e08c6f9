"""Vector units neither divide 64-bit integers nor give the high half of their product."""

from parallelgpu.ir import BOOL, F64, FALSE, I64, U64, Block, Builder, Const, If, Op, Rewriter, Value, const

_HALF = 2**32 - 1
_SURELY_FITS = 0.99 * 2.0**63


class WideIntegers(Rewriter):
    def op(self, op: Op, args: list[Value]) -> Value:
        build = self.build
        if op.args[0].type.bits == 64 and not all(isinstance(arg, Const) for arg in args):
            match op.name, op.args:
                case "mulhi", _:
                    return _high_half(build, *args)
                case "quot" | "rem", _:
                    return _divide(build, *args)[op.name == "rem"]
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


def _divide(build: Builder, a: Value, b: Value) -> tuple[Value, Value]:
    """Each round takes away a quotient of doubles that is never too high, and is right to 49 bits."""
    op, type_ = build.op, a.type
    if type_.kind == "i":
        signs = [op("shr", each, 63) for each in (a, b)]
        sizes = [build.cast(_negated(build, *pair), U64) for pair in zip((a, b), signs, strict=True)]
        quotient, rest = (build.cast(each, type_) for each in _divide(build, *sizes))
        return _negated(build, quotient, op("xor", *signs)), _negated(build, rest, signs[0])
    inverse = op("div", 1 - 2.0**-50, build.cast(b, F64), exact=True)
    quotient, rest = const(U64, 0), a
    for _ in range(1 if _is_small(a) else 2):
        share = build.cast(op("mul", build.cast(rest, F64), inverse, exact=True), U64)
        quotient, rest = op("add", quotient, share), op("sub", rest, op("mul", share, b))
    return op("add", quotient, build.cast(op("le", b, rest), U64)), op("min", rest, op("sub", rest, b))


def _negated(build: Builder, value: Value, sign: Value) -> Value:
    """Where the sign is -1."""
    return build.op("sub", build.op("xor", value, sign), sign)


def _is_small(value: Value) -> bool:
    if not (isinstance(value, Op) and value.name == "cast"):
        return False
    source = value.args[0].type
    return source.bits <= 32 and (source.kind == "u" or (source.kind == "i" and value.exact))
