"""`is`, the default comparisons of objects, and how a collection compares its items."""

import operator
from typing import Any

import numpy as np

from .. import ir
from ..data.heap import Member
from ..data.instances import is_same
from ..frontend.compiler import Compiler, unsupported
from ..frontend.numbers import Number, boolean
from ..frontend.rules import implements, intrinsic, lowers
from ..frontend.scratch import Room
from ..frontend.values import NOT_IMPLEMENTED, Host, Identity, Static, Val


@lowers(operator.is_, low_bits=True)
def _is(c: Compiler, a: Val, b: Val) -> Val:
    if isinstance(a, Static) and isinstance(b, Static):
        return boolean(a.object is b.object)
    if a.python_type is not b.python_type:
        return boolean(False)
    if isinstance(a, Number) and isinstance(b, Number) and a.kind == "b":
        return boolean(c.build.op("eq", a.bits, b.bits))
    if isinstance(a, Member) or isinstance(b, Member):
        return boolean(is_same(c, a, b))
    if isinstance(a, Host) and isinstance(b, Host):
        return boolean(c.sources.param(ir.BOOL, c.sources.read("{} is {}", a.source, b.source)))
    rooms = [room for each in (a, b) if isinstance(room := getattr(each, "room", None), Room)]
    if rooms and a.python_type is not np.ndarray:
        return boolean(len(rooms) == 2 and rooms[0].is_same(c, rooms[1]))
    left, right = getattr(a, "identity", None), getattr(b, "identity", None)
    if (
        isinstance(left, Identity)
        and isinstance(right, Identity)
        and (left is right or not (left.ambiguous or right.ambiguous))
    ):
        return boolean(left is right)
    if isinstance(left, Identity) and isinstance(right, Identity):
        for identity in (left, right):
            if identity.choice and not identity.choice.taken:
                identity.choice.take()
    unsupported(f"tell whether two {a.python_type.__name__} objects are the same one", "Compare them with ==.")


@implements(operator.is_not)
def _is_not(a: Any, b: Any) -> bool:
    return not operator.is_(a, b)


@intrinsic
def matches(c: Compiler, a: Val, b: Val) -> Val:
    """`a is b or a == b`, which is how a collection compares its items."""
    if a.python_type is b.python_type and issubclass(a.python_type, float | complex | np.inexact):
        both = c.build.op("and", *(c.truth(c.apply(operator.ne, each, each)) for each in (a, b)))
        message = (
            "whether two NaNs in a collection match depends on their identity, which a parallel loop does not keep"
        )
        c.check(both, lambda: c.fail_with(ValueError, message))
    return boolean(c.truth(c.apply(operator.eq, a, b)))


@implements((tuple, "__contains__"), (frozenset, "__contains__"))
def contains_by_search(items: Any, wanted: Any) -> bool:
    for item in items:  # noqa: SIM110
        if matches(item, wanted):
            return True
    return False


@lowers((object, "__eq__"), (object, "__lt__"), (object, "__le__"), (object, "__gt__"), (object, "__ge__"))
def _no_opinion(c: Compiler, a: Val, b: Val) -> Val:
    return NOT_IMPLEMENTED


@implements((object, "__ne__"))
def _unequal(a: Any, b: Any) -> Any:
    equal = a.__eq__(b)
    return equal if equal is NotImplemented else not equal
