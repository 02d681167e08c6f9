"""Operators: arithmetic on scalars, and Python's protocol of special methods for all else."""

import operator
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from types import NoneType
from typing import Any, cast

import numpy as np

from ..frontend.compiler import Compiler
from ..frontend.merging import options_of, taken_option
from ..frontend.numbers import Complex, Number, boolean, is_settled_number
from ..frontend.rules import lowers
from ..frontend.values import NOT_IMPLEMENTED, Sequence, Static, Tuple, Union, Val, is_static
from .enums import bitwise_result, plain_value
from .equality import contains_by_search
from .scalars.arithmetic import UFUNCS, calculate
from .scalars.conversions import is_numeric
from .scalars.ints import from_integer
from .special_methods import by_method, is_in_python, method_of, special_name

_REFLECTED = {"eq": "eq", "ne": "ne", "lt": "gt", "le": "ge", "gt": "lt", "ge": "le"}
_UNARY: tuple[Callable[..., Any], ...] = (operator.neg, operator.pos, operator.invert, abs)
_CHEAP, _DOUBLES = (operator.add, operator.sub, operator.mul), (float, np.float64)
BINARY: list[Callable[..., Any]] = [function for function in (*UFUNCS, operator.matmul) if function not in _UNARY]


def _first_answer(c: Compiler, attempts: list[tuple[Val, str, Val]], otherwise: Callable[[], Val]) -> Val:
    """Tries methods in turn, until one does not return NotImplemented."""
    if not attempts:
        return otherwise()
    (owner, name, other), *rest = attempts
    if is_numeric(owner) or owner.python_type is NoneType:
        answer = _numpy_answer(c, owner, name, other) if issubclass(owner.python_type, np.generic) else NOT_IMPLEMENTED
    else:
        answer = c.call(method, other) if (method := method_of(c, owner, name)) else NOT_IMPLEMENTED
    return c.split(answer, lambda x: _first_answer(c, rest, otherwise) if is_static(x, NotImplemented) else x)


def _numpy_answer(c: Compiler, scalar: Val, name: str, other: Val) -> Val:
    """A NumPy scalar makes an array of a sequence, and meets any other object as a Python number."""
    cls = other.python_type
    defers = hasattr(cls, "__array_ufunc__") or hasattr(cls, "__array_priority__") or name.startswith("__i")
    if defers or is_numeric(other) or issubclass(cls, str | bytes | dict | NoneType):
        return NOT_IMPLEMENTED
    if not (c.has_method(other, "__len__") and c.has_method(other, "__getitem__")):
        return _first_answer(c, [(other, _reflected(name), c.apply(np.generic.item, scalar))], lambda: NOT_IMPLEMENTED)
    if name in ("__mul__", "__rmul__") and issubclass(cls, list | tuple) and not is_in_python(cls, "__rmul__"):
        return NOT_IMPLEMENTED  # it repeats
    return _first_answer(c, [(c.apply(np.array, scalar), name, other)], lambda: NOT_IMPLEMENTED)


def _reflected(name: str) -> str:
    core = name.strip("_")
    return f"__{_REFLECTED.get(core, 'r' + core)}__"


def _binary(function: Callable[..., Any], c: Compiler, a: Val, b: Val) -> Val:
    name = special_name(function)
    forward, reflected = f"__{name}__", _reflected(name)
    given, a, b = (a, b), plain_value(c, a, b, forward), plain_value(c, b, a, reflected)
    if is_numeric(a) and is_numeric(b) and function in UFUNCS:
        result = calculate(c, function, a, b)
        return bitwise_result(c, *given, result) if name in ("and", "or", "xor") else result
    attempts, left, right = [(a, forward, b), (b, reflected, a)], a.python_type, b.python_type
    if left is right:
        attempts = attempts if name in _REFLECTED else attempts[:1]
    elif issubclass(right, left) and (
        name in _REFLECTED or getattr(right, reflected, None) is not getattr(left, reflected, None)
    ):
        attempts.reverse()

    def otherwise() -> Val:
        if name in ("eq", "ne"):
            return c.apply(operator.is_ if name == "eq" else operator.is_not, a, b)
        c.fail_like(function, a, b)

    return _first_answer(c, attempts, otherwise)


def _in_place(function: Callable[..., Any], c: Compiler, a: Val, b: Val) -> Val:
    return _first_answer(c, [(a, f"__i{special_name(function)}__", b)], lambda: _binary(function, c, a, b))


def _unary(function: Callable[..., Any], c: Compiler, a: Val) -> Val:
    name = f"__{special_name(function)}__"
    a = a if function is operator.invert else plain_value(c, a, a, name)  # a flag inverts within its class
    return calculate(c, function, a) if is_numeric(a) else by_method(function, name, c, a)


def _on_options(how: Callable[..., Val], function: Callable[..., Any], c: Compiler, a: Val, b: Val) -> Val:
    """A total that starts as a Python float is a Union in most loops, and needs no branch for each sum."""
    if not (isinstance(a, Union) or isinstance(b, Union)):
        return how(function, c, a, b)
    kinds = [{each.python_type if is_settled_number(each) else None for each in options_of(x)} for x in (a, b)]
    if function in _CHEAP and kinds[0] | kinds[1] <= {int, *_DOUBLES} and (int not in kinds[0] or int not in kinds[1]):
        return c.blend(a, lambda x: c.blend(b, partial(calculate, c, function, x)))
    answer = Static(function if how is _binary else getattr(operator, f"i{special_name(function)}"))
    if isinstance(a, Union):
        return c.split(a, lambda option: c.call(answer, option, b))
    return c.split(b, partial(c.call, answer, a))


for _function in BINARY:
    lowers(_function, pure=True, unions=True, low_bits=True)(partial(_on_options, _binary, _function))
    if _updating := getattr(operator, f"i{special_name(_function)}", None):
        lowers(_updating, pure=True, unions=True, low_bits=True)(partial(_on_options, _in_place, _function))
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
    if not isinstance(owner, Sequence) or is_in_python(owner.python_type, "__getitem__"):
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
    if (
        isinstance(owner, Sequence)
        and hasattr(cls := owner.python_type, "__len__")
        and not is_in_python(cls, "__len__")
    ):
        return Number(int, owner.length(c))
    return c.apply(_checked_length, by_method(len, "__len__", c, owner))


def _checked_length(length: Any) -> int:
    if operator.index(length) < 0:
        raise ValueError("__len__() should return >= 0")
    return operator.index(length)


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


@lowers(operator.contains, pure=True, unions=True)
def _contains(c: Compiler, items: Val, wanted: Val) -> Val:
    def search(option: Val) -> Val:
        if c.has_method(option, "__contains__"):
            return c.apply(bool, by_method(operator.contains, "__contains__", c, option, wanted))
        return c.apply(contains_by_search, option, wanted)

    return c.split(items, search)
