"""`is`, the default comparisons of objects, and how a collection compares its items."""

import operator
from contextlib import suppress
from typing import Any

import numpy as np

from .. import ir
from ..data.heap import Member
from ..data.instances import is_same
from ..errors import CompileError, unsupported
from ..frontend.compiler import Compiler
from ..frontend.numbers import Number, boolean
from ..frontend.rules import implements, intrinsic, lowers
from ..frontend.scratch import Room
from ..frontend.values import NOT_IMPLEMENTED, Host, Identity, Static, Val
from .special_methods import is_in_python

_DEPENDS_ON_IDENTITY = (
    "whether two NaNs in a collection match, or two other values that do not equal themselves, "
    "depends on their identity, which a parallel loop does not keep"
)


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
    if isinstance(left, Identity) and isinstance(right, Identity):
        if left is right or not (left.ambiguous or right.ambiguous):
            return boolean(left is right)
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

    def equal(a: Val, b: Val) -> ir.Value:
        return c.truth(c.apply(operator.eq, a, b))

    if (cls := a.python_type) is b.python_type:
        if _has_own_equality(cls):
            with suppress(CompileError), c.attempt():
                return c.choose(
                    c.truth(c.apply(operator.is_, a, b)), lambda: boolean(True), lambda: boolean(equal(a, b))
                )
        if _has_own_equality(cls) or issubclass(cls, float | complex | np.inexact | np.ndarray | np.void):
            neither = c.build.op("not", c.build.op("or", equal(a, a), equal(b, b)))
            c.check(neither, lambda: c.fail_with(ValueError, _DEPENDS_ON_IDENTITY))
    return boolean(equal(a, b))


def _has_own_equality(cls: Any) -> bool:
    """The `__eq__` that a dataclass is given sees to identity itself, or leaves that to a tuple."""
    return is_in_python(cls, "__eq__") and not cls.__eq__.__code__.co_qualname.startswith("__create_fn__")


@implements((tuple, "__contains__"), (list, "__contains__"))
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
