"""The IR's constants, operations and atomics as C expressions, free of undefined behaviour and of traps."""

import math

from ...ir import BOOL, F32, F64, I32, U8, U16, U32, U64, Const, Op, Type, Value, evaluate, type_of, unsigned
from .dialect import Dialect

_INFIX = {
    "add": "+", "sub": "-", "mul": "*", "div": "/", "quot": "/", "rem": "%", "and": "&", "or": "|", "xor": "^",
    "shl": "<<", "shr": ">>", "eq": "==", "ne": "!=", "lt": "<", "le": "<=",
}  # fmt: skip
_TEMPLATES = {
    "select": "{0} ? {1} : {2}",
    "min": "{1} < {0} ? {1} : {0}",
    "max": "{0} < {1} ? {1} : {0}",
    "not": "!{0}",
    "neg": "-{0}",
}

_ADD_BY_CAS = """{helper} {type} {name}({space}{type} *place, {type} operand) {{
  {space}{bits} *word = ({space}{bits} *)place;
  {bits} seen = *({space}volatile {bits} *)word;
  for (;;) {{
    {type} old = {seen_as_float}, sum = old + operand;
    {bits} expected = seen, desired = {sum_as_bits};
    if (desired == expected) return old;
    seen = {cas};
    if (seen == expected) return old;
  }}
}}
"""
_NARROW_CAS = """{helper} {type} {name}({space}{type} *place, {type} wanted, {type} replacement) {{
  u32 byte = (u32)(size_t)place & 3, shift = byte * 8;
  {space}u32 *word = ({space}u32 *)(({space}char *)place - byte);
  u32 seen = *({space}volatile u32 *)word;
  for (;;) {{
    {type} old = ({type})(seen >> shift);
    if (old != wanted) return old;
    u32 expected = seen, desired = seen ^ ((u32)(old ^ replacement) << shift);
    seen = {cas};
    if (seen == expected) return old;
  }}
}}
"""


def _promoted(type_: Type) -> Type:
    """The type of the same sign that C would not promote any further."""
    return type_of(type_.kind, max(type_.size, 4))


class Expressions:
    def __init__(self, dialect: Dialect, space: str) -> None:
        self.dialect, self.space = dialect, space  # of the memory that the atomics update

    def literal(self, constant: Const) -> str:
        type_, value = constant.type, constant.value
        if type_ is BOOL:
            return "true" if value else "false"
        if type_.kind == "f":
            if math.isfinite(value):
                return f"({value.hex()}{'f' if type_ is F32 else ''})"
            return self.bitcast(f"{evaluate('bitcast', unsigned(type_), type_, [value]):#x}U", type_)
        digits = f"({value + 1} - 1)" if value == type_.low < 0 else f"{value}{'U' if type_.kind == 'u' else ''}"
        return digits if type_ in (I32, U32) and value >= 0 else f"(({type_}){digits})"

    def bitcast(self, value: str, to: Type) -> str:
        if to.kind == "f":
            return self.dialect.bitcasts[to].format(f"({unsigned(to)}){value}")
        return f"({to})" + self.dialect.bitcasts[unsigned(to)].format(value)

    def operation(self, op: Op, args: list[str]) -> str:
        """An expression to assign to a variable of the operation's type, which wraps it."""
        name, type_ = op.name, op.args[-1].type
        if name in _TEMPLATES:
            return _TEMPLATES[name].format(*args)
        if name == "bitcast":
            return self.bitcast(args[0], op.type)
        if name == "cast":
            if type_.kind == "f" and op.type.kind != "f":
                return self.dialect.truncations[type_, _promoted(op.type)].format(*args)
            return f"({op.type}){args[0]}"
        if type_.kind in "iu":
            return self._on_integers(op, type_, *args)
        if name in _INFIX:
            return f" {_INFIX[name]} ".join(args)
        return f"{name}{self.dialect.float_suffix if type_ is F32 else ''}({', '.join(args)})"

    def _on_integers(self, op: Op, type_: Type, a: str, b: str = "") -> str:
        name, wide, last = op.name, _promoted(type_), op.args[-1]
        if name == "mulhi" and wide is not type_:
            return f"(({wide}){a} * ({wide}){b}) >> {type_.bits}"
        if name not in _INFIX:
            call = self.dialect.functions[name, wide].format(f"({wide}){a}", f"({wide}){b}")
            return f"{call} - {wide.bits - type_.bits}" if name == "clz" and wide is not type_ else call
        if name in ("shl", "shr"):
            b = str(last.value % type_.bits) if isinstance(last, Const) else f"({b} & {type_.bits - 1})"
        elif name in ("quot", "rem") and not (isinstance(last, Const) and last.value > 0):
            overflows = f" | (({b} == -1) & ({a} < -{type_.high}))" if type_.kind == "i" else ""
            b = f"((({b} == 0){overflows}) ? 1 : {b})"
        wraps = name == "shl" or (name in ("add", "sub", "mul") and not op.exact)
        if wraps and type_ is not unsigned(wide):
            a, b = f"({unsigned(wide)}){a}", f"({unsigned(wide)}){b}"
        return f"{a} {_INFIX[name]} {b}"

    def atomic(self, name: str, type_: Type, pointer: str, *operands: str) -> str:
        """The element's old value. Where the sign makes no difference, the dialect sees an unsigned type."""
        if type_.kind == "i" and name not in ("min", "max"):
            type_ = unsigned(type_)
        args = [f"({self.space}{type_} *)({pointer})", *(f"({type_}){each}" for each in operands)]
        template = self.dialect.atomics.get((name, type_))
        return template.format(*args) if template else f"{self._helper(name, type_)}({', '.join(args)})"

    def _helper(self, name: str, type_: Type) -> str:
        return f"{name}_{type_} {self.space}".strip().replace(" ", "_")

    def update(self, name: str, type_: Type, old: str, *operands: str) -> str:
        """What an atomic would store."""
        if name == "cas":
            return f"{old} == {operands[0]} ? {operands[1]} : {old}"
        if name == "exchange":
            return operands[0]
        return self.operation(Op(type_, name, (Value(type_), Value(type_))), [old, *operands])

    def helpers(self, code: str) -> str:
        """Definitions of the functions that `atomic` has made `code` call."""
        found = []
        for name, type_ in (("add", F32), ("add", F64), ("cas", U8), ("cas", U16)):
            if f"{self._helper(name, type_)}(" not in code:
                continue
            bits = U64 if type_ is F64 else U32
            cas = self.dialect.atomics["cas", bits].format("word", "expected", "desired")
            fields = {"helper": self.dialect.helper, "space": self.space, "type": type_, "cas": cas}
            fields["name"] = self._helper(name, type_)
            if name == "cas":
                found.append(_NARROW_CAS.format(**fields))
            else:
                casts = {"seen_as_float": self.bitcast("seen", type_), "sum_as_bits": self.bitcast("sum", bits)}
                found.append(_ADD_BY_CAS.format(bits=bits, **casts, **fields))
        return "".join(found)
