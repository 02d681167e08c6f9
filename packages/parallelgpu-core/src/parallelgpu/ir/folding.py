"""Constants, and the identities that give an operation a simpler form. All but those of `pow` hold bit for bit."""

import math
from functools import cache, lru_cache
from typing import TYPE_CHECKING, Any
from weakref import WeakValueDictionary

from .nodes import Const, Op, Value
from .operations import evaluate
from .powers import fold_power
from .types import BOOL, F64, Type

if TYPE_CHECKING:
    from .builder import Builder


class _Interned(Const):
    """A Const that can be referenced weakly."""

    def __reduce__(self) -> tuple[Any, ...]:
        return const, (self.type, self.value)


_constants: WeakValueDictionary[tuple[Type, Any], Const] = WeakValueDictionary()


def const(type_: Type, value: Any) -> Const:
    """The constant that a Python number casts to."""
    is_signed_zero = not value and type_.kind == "f"  # the cache would take one for the other
    return _intern(type_, value) if is_signed_zero else _recent(type_, value)


def _intern(type_: Type, value: Any) -> Const:
    if type_.kind == "f":
        value = float(value) if type_ is F64 else evaluate("cast", type_, F64, [value])
        key = (type_, (value.hex(), math.copysign(1, value)))
    else:
        value = bool(value) if type_ is BOOL else type_.wrap(int(value))
        key = (type_, value)
    return _constants.get(key) or _constants.setdefault(key, _Interned(type_, value, serial=-1))


_recent = lru_cache(maxsize=1024)(_intern)
TRUE, FALSE = const(BOOL, True), const(BOOL, False)
_OPPOSITE = {"eq": "ne", "ne": "eq", "lt": "le", "le": "lt"}
_ON_ITSELF = {"eq": 1, "ne": 0, "lt": 0, "le": 1, "sub": 0, "xor": 0}


@cache
def _right_hand_rules(type_: Type) -> dict[tuple[str, Const], Const | None]:
    """What an operation gives for a constant second operand: another constant, or None for its first operand."""
    zero, one, ones = const(type_, 0), const(type_, 1), const(type_, -1)
    if type_.kind == "f":
        return {("mul", one): None, ("div", one): None, ("sub", zero): None}
    keeps = [(name, zero) for name in ("add", "sub", "or", "xor", "shl", "shr")]
    keeps += [("mul", one), ("quot", one), ("floordiv", one), ("and", ones)]
    never = [("add_overflows", zero), ("sub_overflows", zero), ("mul_overflows", zero), ("mul_overflows", one)]
    decided = {("mul", zero): zero, ("and", zero): zero, ("or", ones): ones, ("mod", one): zero}
    return dict.fromkeys(keeps) | dict.fromkeys(never, FALSE) | decided


def fold(build: "Builder", name: str, result: Type, args: tuple[Value, ...], exact: bool) -> Value | None:
    """A simpler value equal to the operation, if there is one."""
    first, last = args[0], args[-1]
    if name == "select":
        return _fold_select(build, *args)
    if name == "from_end" and isinstance(first, Const):
        return build.op("add", last, first) if first.value < 0 else first
    if isinstance(last, Const):
        values = [each.value for each in args if isinstance(each, Const)] if isinstance(first, Const) else ()
        if len(values) == len(args):
            return const(result, evaluate(name, result, last.type, values))
        if name == "pow":
            return fold_power(build, first, last.value) if last.value else const(result, 1)
        rules = _right_hand_rules(last.type)
        if (name, last) in rules:
            return rules[name, last] or first
    elif len(args) == 2 and first is last and first.type.kind != "f":
        if name in ("and", "or", "min", "max"):
            return first
        if name in _ON_ITSELF:
            return const(result, _ON_ITSELF[name])
    return _fold_chain(build, name, result, first, exact) if len(args) == 1 and isinstance(first, Op) else None


def _fold_select(build: "Builder", condition: Value, yes: Value, no: Value) -> Value | None:
    if condition is TRUE or yes is no:
        return yes
    if condition is FALSE:
        return no
    if isinstance(condition, Op) and condition.name == "not":
        return build.op("select", condition.args[0], no, yes)
    if isinstance(condition, Op) and condition.name == "ne" and condition.args == (yes, no) and no.type.kind != "f":
        return yes
    if no is FALSE or no is condition:
        return build.op("and", condition, yes)
    if yes is TRUE or yes is condition:
        return build.op("or", condition, no)
    if yes is FALSE or no is TRUE:
        return build.op("and" if yes is FALSE else "or", build.op("not", condition), no if yes is FALSE else yes)
    return None


def _fold_chain(build: "Builder", name: str, result: Type, inner: Op, exact: bool) -> Value | None:
    source = inner.args[0]
    if name == inner.name and name in ("not", "neg", "bitcast") and source.type is result:
        return source
    if name == "not" and inner.name in _OPPOSITE and source.type.kind != "f":
        return build.op(_OPPOSITE[inner.name], *inner.args[::-1])
    if name == inner.name == "cast":
        start, middle = source.type, inner.type
        if middle is F64 and start.size <= 4 and "f" in (start.kind, result.kind):
            return build.cast(source, result)
        if "f" not in (start.kind, middle.kind):
            if inner.exact or (middle.low <= start.low and start.high <= middle.high):
                return build.cast(source, result, exact)
            if result.kind != "f" and result.size <= middle.size:
                return build.cast(source, result)
    return None
