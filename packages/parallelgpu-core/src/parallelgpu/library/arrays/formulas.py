"""Functions of whole arrays, element by element, with broadcasting.

A result is a Formula until something needs it as an array, so `out[i] = a[i] * 2 + b[i]` is one loop without scratch.
"""

from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial, reduce
from typing import Any, NoReturn

import numpy as np

from ... import ir
from ...data.arrays import ONE, ZERO, Array, stand_in
from ...errors import unsupported
from ...frontend.choices import Choice
from ...frontend.compiler import Compiler
from ...frontend.failures import Reader
from ...frontend.flow import Register
from ...frontend.numbers import canonical, integer
from ...frontend.rules import lowers, raw_intrinsic
from ...frontend.values import NONE, Identity, Pending, Producer, Tuple, Val, is_static, value_class
from ..scalars.conversions import cast, is_array_like, is_numeric
from ..scalars.ufuncs import check_exponent
from .local import Shape, element_at, new_array, small_size, visit

MAX_FORMULA = 32  # operations that are put off


@value_class
class Expression(Val):
    """`function` of the operands' elements. The arrays and expressions among them have its shape."""

    function: Val
    operands: tuple[Val, ...]
    shape: Shape
    dtype: np.dtype[Any]
    given: tuple[Val, ...] = ()  # the operands before broadcasting, if nothing else has changed them

    def at(self, c: Compiler, axis: int, position: ir.Value) -> Any:
        return each_array(self, lambda array: array.at(c, axis, position), self.shape[:axis] + self.shape[axis + 1 :])

    def load(self, c: Compiler) -> Val:
        return c.call(self.function, *(each.load(c) if isinstance(each, Grid) else each for each in self.operands))


Grid = Array | Expression


def each_array(grid: Any, change: Callable[[Array], Array], shape: Shape) -> Any:
    """With `change`, which gives arrays of that shape, applied to every array in it."""
    if isinstance(grid, Expression):
        operands = tuple(each_array(each, change, shape) for each in grid.operands)
        return replace(grid, shape=shape, operands=operands, given=())
    return change(grid) if isinstance(grid, Array) else grid


def parts_of(grid: Val) -> Iterator[Val]:
    yield grid
    for operand in grid.operands if isinstance(grid, Expression) else ():
        yield from parts_of(operand)


class _AtOnce(Choice):
    """A formula's arrays may have changed before its use, so it is computed where it stands."""


@value_class
class Formula(Pending):
    expression: Expression
    epoch: int

    @property
    def python_type(self) -> type:
        return np.ndarray

    def claim(self, c: Compiler) -> Expression:
        return self.expression if self.epoch == c.epoch else self.give_up()

    def force(self, c: Compiler) -> Val:
        made = copy_of(c, self.claim(c))
        c.mutate(self.identity, made)
        c.disturbances += 1
        return made

    def on_naming(self, c: Compiler) -> None:
        if small_size(self.expression.shape) is not None:
            self.force(c)

    def to_python(self, read: Reader) -> Any:
        return stand_in(read, self.expression.dtype, self.expression.shape)


def outline(value: Any) -> Grid:
    """For the shape and the dtype of an array or a formula."""
    return value.expression if isinstance(value, Formula) else value


def with_operands(c: Compiler, values: tuple[Val, ...], use: Callable[[list[Any]], Val]) -> Val:
    """`use` of the values, as arrays, expressions and scalars."""
    for at, value in enumerate(values):
        if is_array_like(value) and not isinstance(value, Array | Formula):
            with c.held(Tuple(values)):
                array = c.apply(np.array, value)
            return c.split(array, lambda x, at=at: with_operands(c, (*values[:at], x, *values[at + 1 :]), use))  # type: ignore[misc]
    return use([value.claim(c) if isinstance(value, Formula) else c.settled(value) for value in values])


# Broadcasting


def shape_tuple(shape: Shape) -> Val:
    return Tuple(tuple(map(integer, shape)))


def differ(c: Compiler, a: ir.Value, b: ir.Value | int) -> ir.Value:
    """Is answered when compiling where it can be, so that strides stay simple."""
    a, b = (c.known(each if isinstance(each, ir.Value) else ir.const(ir.I64, each)) for each in (a, b))
    return c.decided("ne", a, b)


def _common_shape(c: Compiler, shapes: list[Shape]) -> Shape:
    op, rank = c.build.op, max(map(len, shapes), default=0)

    def fail() -> NoReturn:
        message = "operands could not be broadcast together with shapes" + " {}" * len(shapes)
        c.fail_with(ValueError, message, *map(shape_tuple, shapes))

    def common(a: ir.Value, b: ir.Value) -> ir.Value:
        c.check(op("and", differ(c, a, b), op("and", differ(c, a, 1), differ(c, b, 1))), fail)
        a, b = c.known(a), c.known(b)
        return b if isinstance(b, ir.Const) and b is not ONE else op("select", differ(c, a, 1), a, b)

    return tuple(
        reduce(common, [shape[axis] for shape in shapes if len(shape) >= -axis], ONE) for axis in range(-rank, 0)
    )


def stretched(c: Compiler, grid: Any, shape: Shape) -> Any:
    """Each of the grid's extents is 1, or that of `shape`."""

    def stretch(array: Array) -> Array:
        pairs = zip(array.shape[::-1], array.strides[::-1], shape[::-1], strict=False)
        strides = [c.build.op("select", differ(c, extent, wanted), ZERO, stride) for extent, stride, wanted in pairs]
        return replace(array, shape=shape, strides=(ZERO,) * (len(shape) - len(strides)) + tuple(strides[::-1]))

    if isinstance(grid, Expression) and grid.given:  # afresh, so that an operand of that very shape keeps its strides
        return replace(grid, shape=shape, operands=tuple(stretched(c, each, shape) for each in grid.given))
    return each_array(grid, stretch, shape)


def expression_of(c: Compiler, function: Val, operands: list[Any]) -> Expression:
    if any(each.dtype.names for each in operands if isinstance(each, Grid)):
        unsupported("compute with whole records", "Take their fields one by one.")
    shape = _common_shape(c, [each.shape for each in operands if isinstance(each, Grid)])
    before, sites = c.checkpoint(), len(c.sites)
    sample = c.call(
        function, *(c.constant(each.dtype.type(1)) if isinstance(each, Grid) else each for each in operands)
    )
    if len(c.sites) == sites:  # else its checks on the scalars stay, since they hold even if no element is used
        c.restore(before)
    if not is_numeric(sample):
        unsupported("apply this function to arrays", "Apply it to their elements, in a loop.")
    return stretched(c, Expression(function, (), shape, np.dtype(sample.python_type), tuple(operands)), shape)  # type: ignore[no-any-return]


def _check_exponents(c: Compiler, exponents: Val) -> None:
    """The one way in which an element can fail. It must do so here, however the formula is used."""
    if isinstance(exponents, Grid) and exponents.dtype.kind == "i":
        undisturbed = c.disturbances
        visit(c, exponents, lambda each, _: c.apply(check_exponent, each.load(c)))
        c.disturbances = undisturbed


def _result(c: Compiler, function: Val, operands: list[Any]) -> Val:
    if not any(isinstance(each, Grid) for each in operands):
        return c.call(function, *operands)
    expression, at_once = expression_of(c, function, operands), c.choice(_AtOnce)
    if not expression.shape:
        return expression.load(c)
    if is_static(function, np.power) and expression.dtype.kind == "i":
        _check_exponents(c, expression.operands[1])
    if at_once.taken or sum(isinstance(part, Expression) for part in parts_of(expression)) > MAX_FORMULA:
        return copy_of(c, expression)
    return Formula(Identity(at_once), expression, c.epoch)


@raw_intrinsic
def elementwise(c: Compiler, function: Val, *values: Val) -> Val:
    """`function` takes scalars, and the class of its result depends only on theirs."""
    return with_operands(c, values, partial(_result, c, function))


@value_class
class Flat(Producer):
    """The elements in row-major order."""

    grid: Val
    is_rigid = True

    @property
    def python_type(self) -> type:
        return np.flatiter

    def produce(self, c: Compiler, run: Callable[[Val], Any], changing: list[Register] | None) -> None:
        c.split(self.grid, lambda grid: visit(c, grid, lambda element, _: run(element.load(c)), changing) and NONE)


@raw_intrinsic
def elements(c: Compiler, array: Val) -> Val:
    """For a loop that stores into no array that a formula may read."""
    if is_numeric(array):  # as an operation on an array without axes gives
        return Tuple((array,))
    return Flat(array.claim(c) if isinstance(array, Formula) else array)


@value_class
class _FlatIterator(Flat):
    identity: Identity

    def produce(self, c: Compiler, run: Callable[[Val], Any], changing: list[Register] | None) -> None:
        c.spend(self)
        super().produce(c, run, changing)


@lowers((np.ndarray, "flat"), is_property=True)
def _flat(c: Compiler, array: Array) -> Val:
    return _FlatIterator(array, Identity())


def fill(c: Compiler, target: Array, source: Any) -> Array:
    cls = canonical(target.dtype)

    def assign(element: Array, index: Shape) -> None:
        element.store(c, cast(c, element_at(c, source, index).load(c), cls) if isinstance(source, Grid) else source)

    return visit(c, target, assign)  # type: ignore[no-any-return]


def copy_of(c: Compiler, grid: Grid) -> Array:
    with c.held(grid):
        return fill(c, new_array(c, grid.shape, grid.dtype), grid)
