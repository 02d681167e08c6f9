"""The IR's pure operations in LLVM, on scalars or vectors. None of them traps or gives poison."""

from parallelgpu.ir import BOOL, F32, F64, I64, OPERATIONS, U64, Const, Op, Type

from .assembly import ELEMENTS, Function, Reg, constant
from .exponents import EXPONENT_OPERATIONS, apply_to_exponents
from .target import Target

_PREDICATES = {
    "eq": {"f": "oeq", "i": "eq", "u": "eq", "b": "eq"},
    "ne": {"f": "une", "i": "ne", "u": "ne", "b": "ne"},
    "lt": {"f": "olt", "i": "slt", "u": "ult"},
    "le": {"f": "ole", "i": "sle", "u": "ule"},
}
_INTRINSICS = {name: name for name in ("fabs", "sqrt", "floor", "ceil", "trunc", "copysign", "fma")}
_INTRINSICS |= {"rint": "roundeven", "popcount": "ctpop"}
_FAST_MATH = "reassoc contract arcp afn nsz"  # not nnan or ninf, which make poison


def calls_libm(op: Op) -> bool:
    return (op.name in OPERATIONS and OPERATIONS[op.name].approximate) or op.name == "fmod"


def divides_as_floats(op: Op) -> bool:
    """LLVM divides by a constant with a multiplication."""
    return op.name in ("quot", "rem") and not isinstance(op.args[1], Const)


def is_slow(op: Op) -> bool:
    return op.name in OPERATIONS and OPERATIONS[op.name].slow


class Operations:
    """A vector of bools has elements of type `flag`, all ones or all zeros, so that it stays in one register."""

    def __init__(self, code: Function, target: Target, flag: str, fast_math: bool) -> None:
        self.code, self.target, self.flag, self.fast_math = code, target, flag, fast_math

    def to_flags(self, bits: Reg) -> Reg:
        return self.code.convert("sext", bits, self.flag) if bits.lanes else bits

    def to_bits(self, flags: Reg) -> Reg:
        return flags if flags.element == "i1" else self.code.compare("slt", flags, 0)

    def any(self, flags: Reg) -> Reg:
        return self.code.compare("ne", self.pack(flags), 0)

    def pack(self, flags: Reg) -> Reg:
        """An integer with one bit for each lane."""
        return self.code.define(f"i{flags.lanes}", 0, f"bitcast {self.to_bits(flags)} to i{flags.lanes}")

    def apply(self, op: Op, args: list[Reg]) -> Reg:
        code, name, a, operand = self.code, op.name, args[0], op.args[-1].type
        sign = "s" if operand.kind == "i" else "u"
        # The math library marks its float operations exact, since its tricks depend on each rounding.
        flags = _FAST_MATH if self.fast_math and operand.kind == "f" and not op.exact else ""
        match name:
            case "add" | "sub" | "mul" | "div" if operand.kind == "f":
                return code.binary(f"f{name} {flags}", *args)
            case "add" | "sub" | "mul" | "and" | "or" | "xor":
                return code.binary(name, *args)
            case "eq" | "ne" | "lt" | "le":
                return self.to_flags(code.compare(_PREDICATES[name][operand.kind], *args))
            case "select":
                return code.select(self.to_bits(a), args[1], args[2])
            case "not":
                return code.binary("xor", a, -1)
            case "neg":
                return code.define(a.element, a.lanes, f"fneg {flags} {a}")
            case "min" | "max":
                return code.intrinsic(sign + name, *args)
            case "shl" | "shr":
                return self._shift(op, *args)
            case "quot" | "rem":
                return self._divide(op, *args)
            case "mulhi":
                wide = [code.resize(each, f"i{2 * operand.bits}", sign == "s") for each in args]
                return code.resize(code.binary("lshr", code.binary("mul", *wide), operand.bits), a.element)
            case "clz":
                return code.intrinsic("ctlz", a, constant("i1", 0))
            case "cast":
                return self.cast(a, operand, op.type)
            case "bitcast":
                return code.convert("bitcast", a, ELEMENTS[op.type])
        if name in EXPONENT_OPERATIONS:
            return apply_to_exponents(code, name, args)
        if calls_libm(op):
            return code.call(a.element, name + "f" * (operand is F32), *args)
        return code.intrinsic(_INTRINSICS[name], *args, flags=flags)

    def _shift(self, op: Op, value: Reg, count: Reg) -> Reg:
        instruction = "shl" if op.name == "shl" else "ashr" if op.type.kind == "i" else "lshr"
        if isinstance(known := op.args[1], Const):
            return self.code.binary(instruction, value, known.value % op.type.bits)
        return self.code.binary(instruction, value, self.code.binary("and", count, op.type.bits - 1))

    def cast(self, value: Reg, source: Type, result: Type) -> Reg:
        code, element = self.code, ELEMENTS[result]
        if source is BOOL:
            return code.select(self.to_bits(value), constant(element, 1, value.lanes), 0)
        if source.kind == "f" and result.kind == "f":
            return code.convert("fpext" if result is F64 else "fptrunc", value, element)
        if value.lanes and not self.target.converts_64 and (source, result) in ((I64, F64), (F64, I64), (F64, U64)):
            return self._long_to_double(value) if result is F64 else self._double_to_long(value)
        if source.kind == "f":
            truncated = code.convert("fptosi" if result.kind == "i" else "fptoui", value, element)
            return code.define(element, value.lanes, f"freeze {truncated}")
        if result.kind == "f":
            return code.convert("sitofp" if source.kind == "i" else "uitofp", value, element)
        return code.resize(value, element, source.kind == "i")

    def _long_to_double(self, value: Reg) -> Reg:
        """Puts each half in the low bits of a double, and subtracts what the high bits stand for."""
        code = self.code
        high = code.binary("xor", code.binary("lshr", value, 32), 0x4530_0000_8000_0000)
        low = code.binary("or", code.binary("and", value, 0xFFFF_FFFF), 0x4330_0000_0000_0000)
        high = code.binary("fsub", code.convert("bitcast", high, "double"), 2.0**84 + 2.0**63 + 2.0**52)
        return code.binary("fadd", high, code.convert("bitcast", low, "double"))

    def _double_to_long(self, value: Reg) -> Reg:
        """Adding a large number rounds a double, and leaves what remains in the low bits of the sum."""
        code, coarse, fine = self.code, 1.5 * 2.0**84, 1.5 * 2.0**52
        whole = code.intrinsic("trunc", value)
        high = code.binary("fadd", whole, coarse)
        low = code.binary("fadd", code.binary("fsub", whole, code.binary("fsub", high, coarse)), fine)
        high, low = (code.convert("bitcast", each, "i64") for each in (high, low))
        return code.binary("add", code.binary("shl", high, 32), code.binary("sub", low, 0x4338_0000_0000_0000))

    def _divide(self, op: Op, a: Reg, b: Reg) -> Reg:
        code, signed = self.code, op.type.kind == "i"
        instruction = ("s" if signed else "u") + ("div" if op.name == "quot" else "rem")
        if isinstance(known := op.args[1], Const) and known.value not in (0, -1):
            return code.binary(instruction, a, b)  # LLVM multiplies
        if not signed:
            return code.binary(instruction, a, code.intrinsic("umax", b, 1))
        traps = code.compare("ult", code.binary("add", b, 1), 2)  # 0 or -1
        result = code.binary(instruction, a, code.select(traps, constant(b.element, 1, b.lanes), b))
        return code.select(traps, code.binary("mul", a, b), result) if op.name == "quot" else result
