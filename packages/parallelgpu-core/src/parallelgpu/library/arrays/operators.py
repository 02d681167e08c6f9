"""ufuncs and operators on arrays."""

import operator
from functools import partial
from typing import Any

import numpy as np

from ...errors import unsupported
from ...frontend.compiler import Compiler
from ...frontend.rules import lowers
from ...frontend.values import NONE, NOT_IMPLEMENTED, Static, Val
from ..operators import BINARY
from ..scalars.arithmetic import UFUNCS
from ..scalars.conversions import is_array_like, is_numeric
from ..special_methods import special_name
from .assignment import assign_grid, require_writable
from .formulas import Formula, elementwise, expression_of, with_operands


def _into(ufunc: np.ufunc, out: Any, *args: Any) -> None:
    ufunc(*args, out=np.array(out))


def _update(c: Compiler, ufunc: Static, *values: Val) -> Val:
    """The last of the values is `out`."""

    def update(operands: list[Any]) -> Val:
        *args, out = operands
        require_writable(c, out, "output array")
        expression = expression_of(c, ufunc, args)
        if len(expression.shape) > len(out.shape) or not np.can_cast(expression.dtype, out.dtype, "same_kind"):
            c.fail_like(_into, ufunc, out, *values[:-1])
        with c.held(out) as slot:
            assign_grid(c, out, expression)
            return c.state[slot]

    if isinstance(values[-1], Formula):
        values[-1].give_up()
    return with_operands(c, values, update)


@lowers((np.ndarray, "__array_ufunc__"), low_bits=True)
def _array_ufunc(c: Compiler, _: Val, ufunc: Static, method: Val, *args: Val, out: Val = NONE) -> Val:
    for arg in args:
        if arg.python_type is type(None) and ufunc.object not in (np.equal, np.not_equal):
            c.fail_with(TypeError, "np.{} cannot take None", Static(ufunc.object.__name__))
        if not (is_numeric(arg) or is_array_like(arg)):
            unsupported(f"call np.{ufunc.object.__name__} on a {arg.python_type.__name__}")
    if out.python_type is type(None):
        return c.apply(_two_results if ufunc.object.nout > 1 else elementwise, ufunc, *args)
    if ufunc.object.nout > 1 or out.python_type is tuple:
        unsupported(f"call np.{ufunc.object.__name__} with this `out`", "Assign its result instead.")
    if out.python_type is not np.ndarray:
        c.fail_with(TypeError, "return arrays must be of ArrayType")
    return _update(c, ufunc, *args, out)


def _two_results(ufunc: np.ufunc, *args: Any) -> Any:
    first = np.array(elementwise(lambda *scalars: ufunc(*scalars)[0], *args))
    return first, np.array(elementwise(lambda *scalars: ufunc(*scalars)[1], *args))


def _operator(ufunc: np.ufunc, order: int, c: Compiler, *args: Val) -> Val:
    if getattr(args[-1].python_type, "__array_ufunc__", True) is None:
        return NOT_IMPLEMENTED
    return _array_ufunc(c, NONE, Static(ufunc), NONE, *args[::order])


class LatestUpdate:
    """The latest `target op= operand` on an array. Get it with `Compiler.service`."""

    def __init__(self, c: Compiler) -> None:
        self.ufunc: np.ufunc = np.add
        self.target: Val = NONE
        self.operand: Val = NONE
        self.result: Val = NONE


def _in_place(ufunc: np.ufunc, c: Compiler, array: Val, other: Val) -> Val:
    result, latest = _array_ufunc(c, NONE, Static(ufunc), NONE, array, other, out=array), c.service(LatestUpdate)
    latest.ufunc, latest.target, latest.operand, latest.result = ufunc, array, other, result
    return result


for _function, _ufunc in UFUNCS.items():
    _name = special_name(_function)
    lowers((np.ndarray, f"__{_name}__"), low_bits=True)(partial(_operator, _ufunc, 1))
    if _function in BINARY and hasattr(operator, f"i{_name}"):
        lowers((np.ndarray, f"__r{_name}__"), low_bits=True)(partial(_operator, _ufunc, -1))
        lowers((np.ndarray, f"__i{_name}__"), low_bits=True)(partial(_in_place, _ufunc))
