"""Operators: arithmetic on scalars, and Python's protocol of special methods for all else."""

import operator
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from types import NoneType
from typing import Any, cast

import numpy as np

from .. import ir
from ..data.heap import Member
from ..data.instances import is_same
from ..frontend.compiler import Compiler, unsupported
from ..frontend.merging import taken_option
from ..frontend.numbers import Complex, Number, boolean
from ..frontend.rules import implements, lowers
from ..frontend.scratch import Room
from ..frontend.values import NOT_IMPLEMENTED, Host, Identity, Sequence, Static, Tuple, Union, Val, is_static
from .arithmetic import UFUNCS, calculate
from .conversions import is_numeric
from .enums import plain_value
from .ints import from_integer

_REFLECTED = {"eq": "eq", "ne": "ne", "lt": "gt", "le": "ge", "gt": "lt", "ge": "le"}
_UNARY: tuple[Callable[..., Any], ...] = (operator.neg, operator.pos, operator.invert, abs)
BINARY: list[Callable[..., Any]] = [function for function in (*UFUNCS, operator.matmul) if function not in _UNARY]


def special_name(function: Callable[..., Any]) -> str:
    return function.__name__.rstrip("_")


def _first_answer(c: Compiler, attempts: list[tuple[Val, str, Val]], otherwise: Callable[[], Val]) -> Val:
    """Tries methods in turn, until one does not return NotImplemented."""
    if not attempts:
        return otherwise()
    (owner, name, other), *rest = attempts
    method = None if is_numeric(owner) or owner.python_type is NoneType else c.method(owner, name)
    answer = c.call(method, other) if method else NOT_IMPLEMENTED
    return c.split(answer, lambda x: _first_answer(c, rest, otherwise) if is_static(x, NotImplemented) else x)


def _binary(function: Callable[..., Any], c: Compiler, a: Val, b: Val) -> Val:
    a, b = plain_value(c, a, b), plain_value(c, b, a)
    if is_numeric(a) and is_numeric(b) and function in UFUNCS:
        return calculate(c, function, a, b)
    name = special_name(function)
    attempts = [(a, f"__{name}__", b), (b, f"__{_REFLECTED.get(name, 'r' + name)}__", a)]
    if a.python_type is not b.python_type and issubclass(b.python_type, a.python_type):
        attempts.reverse()

    def otherwise() -> Val:
        if name in ("eq", "ne"):
            return c.apply(operator.is_ if name == "eq" else operator.is_not, a, b)
        c.fail_like(function, a, b)

    return _first_answer(c, attempts, otherwise)


def _in_place(function: Callable[..., Any], c: Compiler, a: Val, b: Val) -> Val:
    return _first_answer(c, [(a, f"__i{special_name(function)}__", b)], lambda: _binary(function, c, a, b))


def _unary(function: Callable[..., Any], c: Compiler, a: Val) -> Val:
    return calculate(c, function, a) if is_numeric(a) else by_method(function, f"__{special_name(function)}__", c, a)


def by_method(function: Callable[..., Any], name: str, c: Compiler, owner: Val, /, *args: Val, **keywords: Val) -> Val:
    """`function(owner, *args)`, which Python answers with one special method."""
    return c.call(c.method(owner, name) or c.fail_like(function, owner, *args), *args, **keywords)


for _function in BINARY:
    lowers(_function, pure=True, low_bits=True)(partial(_binary, _function))
    if _updating := getattr(operator, f"i{special_name(_function)}", None):
        lowers(_updating, pure=True, low_bits=True)(partial(_in_place, _function))
for _function in _UNARY:
    lowers(_function, pure=True, low_bits=True)(partial(_unary, _function))
lowers(operator.abs, pure=True)(partial(_unary, abs))
lowers(operator.inv, pure=True)(partial(_unary, operator.invert))


@lowers(operator.getitem, pure=True, unions=True, low_bits=True)
def _get_item(c: Compiler, owner: Val, key: Val) -> Val:
    return c.split(
        owner, lambda option: by_method(operator.getitem, "__getitem__", c, option, _one_index(c, option, key))
    )


@lowers(operator.setitem, unions=True, low_bits=True)
def _set_item(c: Compiler, owner: Val, key: Val, value: Val) -> Val:
    return c.split(
        owner, lambda option: by_method(operator.setitem, "__setitem__", c, option, _one_index(c, option, key), value)
    )


def _one_index(c: Compiler, owner: Val, key: Val) -> Val:
    """An index whose integer type depends on the path needs only one access, which can then be made indivisible."""
    if not isinstance(owner, Sequence) or _is_overridden(owner, "__getitem__"):
        return key
    if isinstance(key, Tuple):
        return replace(key, items=tuple(_one_index(c, owner, part) for part in key.items))
    if not isinstance(key, Union):
        return key
    options = {at: taken_option(key, at) for at in range(len(key.options)) if not is_static(key.options[at], None)}
    if not all(isinstance(each, Number) and each.kind in "iu" for each in options.values()):
        return key
    for at in range(len(key.options)):
        if at not in options:  # NumPy would add an axis, which is never what an index that was not found is for
            c.check(c.build.op("eq", key.tag, at), lambda: c.fail_with(TypeError, "an index is None"))
    (_, chosen), *others = ((at, from_integer(c, cast(Number, each))) for at, each in options.items())
    for at, whole in others:
        chosen = cast(Number, c.select(c.build.op("eq", key.tag, at), whole, chosen))
    return chosen


lowers(operator.delitem)(partial(by_method, operator.delitem, "__delitem__"))


@lowers(len, pure=True)
def _length(c: Compiler, owner: Val) -> Val:
    if isinstance(owner, Sequence) and not _is_overridden(owner, "__len__"):
        return Number(int, owner.length(c))
    return by_method(len, "__len__", c, owner)


def _is_overridden(owner: Val, name: str) -> bool:
    return not hasattr(getattr(owner.python_type, name, None), "__objclass__")


@lowers(bool, operator.truth, pure=True)
def _truth(c: Compiler, value: Val) -> Val:
    if isinstance(value, Number):
        return boolean(c.truth(value))
    if isinstance(value, Complex):
        return boolean(c.build.op("or", c.truth(value.real), c.truth(value.imag)))
    if c.has_method(value, "__bool__"):
        return by_method(bool, "__bool__", c, value)
    return c.apply(bool, c.apply(len, value)) if c.has_method(value, "__len__") else boolean(True)


@lowers(operator.not_, unions=True)
def _not(c: Compiler, value: Val) -> Val:
    return boolean(c.build.op("not", c.truth(value)))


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


@lowers(operator.contains, pure=True, unions=True)
def _contains(c: Compiler, items: Val, wanted: Val) -> Val:
    def search(option: Val) -> Val:
        if c.has_method(option, "__contains__"):
            return c.apply(bool, by_method(operator.contains, "__contains__", c, option, wanted))
        return c.apply(contains_by_search, option, wanted)

    return c.split(items, search)


@implements((tuple, "__contains__"), (frozenset, "__contains__"))
def contains_by_search(items: Any, wanted: Any) -> bool:
    for item in items:  # noqa: SIM110
        if item == wanted:
            return True
    return False


@lowers((object, "__eq__"), (object, "__lt__"), (object, "__le__"), (object, "__gt__"), (object, "__ge__"))
def _no_opinion(c: Compiler, a: Val, b: Val) -> Val:
    return NOT_IMPLEMENTED


@implements((object, "__ne__"))
def _unequal(a: Any, b: Any) -> Any:
    equal = a.__eq__(b)
    return equal if equal is NotImplemented else not equal
