"""AVX-512's instructions for a float's exponent, as operations that only this back end has."""

from .assembly import Function, Reg, constant

# The instruction of each, and its immediate operands.
EXPONENT_OPERATIONS = {
    "scale": ("scalef", ()),  # a * 2**b, rounded once
    "exponent": ("getexp", ()),  # floor(log2(a)), also of a subnormal
    "mantissa": ("getmant", (0,)),  # what that leaves, from 1 to 2
}
_CURRENT_ROUNDING = 4


def apply_to_exponents(code: Function, name: str, args: list[Reg]) -> Reg:
    element, lanes = args[0].element, args[0].lanes
    size, suffix = (32, "ps") if element == "float" else (64, "pd")
    if not lanes:
        vector = apply_to_exponents(code, name, [code.splat(arg, 128 // size) for arg in args])
        return code.define(element, 0, f"extractelement {vector}, i32 0")
    if lanes * size > 512:
        pieces = zip(*(code.split(arg, 512 // size) for arg in args), strict=True)
        return code.join([apply_to_exponents(code, name, list(each)) for each in pieces])
    instruction, immediates = EXPONENT_OPERATIONS[name]
    operands = [*args, *(constant("i32", each) for each in immediates), args[0], constant(f"i{max(lanes, 8)}", -1)]
    operands += [constant("i32", _CURRENT_ROUNDING)] * (lanes * size == 512)
    callee = f"@llvm.x86.avx512.mask.{instruction}.{suffix}.{lanes * size}"
    return code.define(element, lanes, f"call {args[0].type} {callee}({', '.join(map(str, operands))})")
