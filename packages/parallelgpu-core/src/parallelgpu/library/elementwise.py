"""Arithmetic on whole arrays: broadcasting, ufuncs, operators and assignment.

A result is a Formula until something needs it as an array, so `out[i] = a[i] * 2 + b[i]` is one loop without scratch.
"""

import operator
from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial, reduce
from typing import Any, NoReturn

import numpy as np

from .. import ir
from ..data.arrays import Array, Place
from ..data.storages import Storages
from ..frontend.choices import Choice
from ..frontend.compiler import Compiler, unsupported
from ..frontend.failures import Reader
from ..frontend.flow import Register
from ..frontend.numbers import canonical, integer
from ..frontend.rules import lowers, raw_intrinsic
from ..frontend.values import NONE, NOT_IMPLEMENTED, Identity, Pending, Producer, Static, Tuple, Val, value_class
from .arithmetic import UFUNCS
from .conversions import cast, for_store, is_numeric
from .local_arrays import ONE, ZERO, Shape, SmallArray, StoredArray, element_at, new_array, small_size, visit
from .operators import BINARY, special_name

MAX_FORMULA = 32  # operations that are put off


@value_class
class Expression(Val):
    """`function` of the operands' elements. The arrays and expressions among them have its shape."""

    function: Val
    operands: tuple[Val, ...]
    shape: Shape
    dtype: np.dtype[Any]

    def at(self, c: Compiler, axis: int, position: ir.Value) -> "Expression":
        return _each_array(self, lambda array: array.at(c, axis, position), self.shape[:axis] + self.shape[axis + 1 :])

    def load(self, c: Compiler) -> Val:
        return c.call(self.function, *(each.load(c) if isinstance(each, Grid) else each for each in self.operands))


Grid = Array | Expression


def _each_array(grid: Any, change: Callable[[Array], Array], shape: Shape) -> Any:
    """With `change`, which gives arrays of that shape, applied to every array in it."""
    if isinstance(grid, Expression):
        return replace(grid, shape=shape, operands=tuple(_each_array(each, change, shape) for each in grid.operands))
    return change(grid) if isinstance(grid, Array) else grid


def _parts_of(grid: Val) -> Iterator[Val]:
    yield grid
    for operand in grid.operands if isinstance(grid, Expression) else ():
        yield from _parts_of(operand)


class _AtOnce(Choice):
    """A formula's arrays may have changed before its use, so it is computed where it stands."""


def _epoch(c: Compiler) -> int:
    return c.disturbances + c.build.writes


@value_class
class Formula(Pending):
    expression: Expression
    epoch: int

    @property
    def python_type(self) -> type:
        return np.ndarray

    def claim(self, c: Compiler) -> Expression:
        return self.expression if self.epoch == _epoch(c) else self.give_up()

    def force(self, c: Compiler) -> Val:
        made = copy_of(c, self.claim(c))
        c.mutate(self.identity, made)
        c.disturbances += 1
        return made

    def on_naming(self, c: Compiler) -> None:
        if small_size(self.expression.shape) is not None:
            self.force(c)

    def to_python(self, read: Reader) -> Any:
        return np.broadcast_to(np.zeros((), self.expression.dtype), list(map(read.scalar, self.expression.shape)))


def outline(value: Any) -> Grid:
    """For the shape and the dtype of an array or a formula."""
    return value.expression if isinstance(value, Formula) else value  # type: ignore[no-any-return]


def is_array_like(value: Val) -> bool:
    return issubclass(value.python_type, np.ndarray | list | tuple | range)


def _operands(c: Compiler, values: tuple[Val, ...], use: Callable[[list[Any]], Val]) -> Val:
    """`use` of the values, as arrays, expressions and scalars."""
    for at, value in enumerate(values):
        if is_array_like(value) and not isinstance(value, Array | Formula):
            with c.held(Tuple(values)):
                array = c.apply(np.array, value)
            return c.split(array, lambda x, at=at: _operands(c, (*values[:at], x, *values[at + 1 :]), use))  # type: ignore[misc]
    return use([value.claim(c) if isinstance(value, Formula) else c.settled(value) for value in values])


# Broadcasting


def _shape_tuple(shape: Shape) -> Val:
    return Tuple(tuple(map(integer, shape)))


def _differ(c: Compiler, a: ir.Value, b: ir.Value | int) -> ir.Value:
    """Is answered when compiling where it can be, so that strides stay simple."""
    a, b = (c.known(each if isinstance(each, ir.Value) else ir.const(ir.I64, each)) for each in (a, b))
    return c.decided("ne", a, b)


def _common_shape(c: Compiler, shapes: list[Shape]) -> Shape:
    op, rank = c.build.op, max(map(len, shapes))

    def fail() -> NoReturn:
        message = "operands could not be broadcast together with shapes" + " {}" * len(shapes)
        c.fail_with(ValueError, message, *map(_shape_tuple, shapes))

    def common(a: ir.Value, b: ir.Value) -> ir.Value:
        c.check(op("and", _differ(c, a, b), op("and", _differ(c, a, 1), _differ(c, b, 1))), fail)
        a, b = c.known(a), c.known(b)
        return b if isinstance(b, ir.Const) and b is not ONE else op("select", _differ(c, a, 1), a, b)

    return tuple(
        reduce(common, [shape[axis] for shape in shapes if len(shape) >= -axis], ONE) for axis in range(-rank, 0)
    )


def _stretched(c: Compiler, grid: Any, shape: Shape) -> Any:
    """Each of the grid's extents is 1, or that of `shape`."""

    def stretch(array: Array) -> Array:
        pairs = zip(array.shape[::-1], array.strides[::-1], shape[::-1], strict=False)
        strides = [c.build.op("select", _differ(c, extent, wanted), ZERO, stride) for extent, stride, wanted in pairs]
        return replace(array, shape=shape, strides=(ZERO,) * (len(shape) - len(strides)) + tuple(strides[::-1]))

    return _each_array(grid, stretch, shape)


def _expression(c: Compiler, function: Val, operands: list[Any]) -> Expression:
    shape = _common_shape(c, [each.shape for each in operands if isinstance(each, Grid)])
    before = c.checkpoint()
    sample = c.call(
        function, *(c.constant(each.dtype.type(1)) if isinstance(each, Grid) else each for each in operands)
    )
    c.restore(before)
    if not is_numeric(sample):
        unsupported("apply this function to arrays", "Apply it to their elements, in a loop.")
    return Expression(
        function, tuple(_stretched(c, each, shape) for each in operands), shape, np.dtype(sample.python_type)
    )


def _result(c: Compiler, function: Val, operands: list[Any]) -> Val:
    if not any(isinstance(each, Grid) for each in operands):
        return c.call(function, *operands)
    expression, at_once = _expression(c, function, operands), c.choice(_AtOnce)
    if not expression.shape:
        return expression.load(c)
    if at_once.taken or sum(isinstance(part, Expression) for part in _parts_of(expression)) > MAX_FORMULA:
        return copy_of(c, expression)
    return Formula(Identity(at_once), expression, _epoch(c))


@raw_intrinsic
def elementwise(c: Compiler, function: Val, *values: Val) -> Val:
    """`function` takes scalars, and the class of its result depends only on theirs."""
    return _operands(c, values, partial(_result, c, function))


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
    return Flat(array.claim(c) if isinstance(array, Formula) else array)


@lowers((np.ndarray, "flat"), is_property=True)
def _flat(c: Compiler, array: Array) -> Val:
    return Flat(array)


# Assignment


def _fill(c: Compiler, target: Array, source: Any) -> Any:
    cls = canonical(target.dtype)

    def assign(element: Array, index: Shape) -> None:
        element.store(c, cast(c, element_at(c, source, index).load(c), cls) if isinstance(source, Grid) else source)

    return visit(c, target, assign)


def copy_of(c: Compiler, grid: Grid) -> Any:
    with c.held(grid):
        return _fill(c, new_array(c, grid.shape, grid.dtype), grid)


def _relation(a: Place, b: Place) -> str:
    if a.memory is not b.memory or a.address + a.layout.size <= b.address or b.address + b.layout.size <= a.address:
        return "apart"
    return "alike" if a.address == b.address else "overlapping"


def _reach(c: Compiler, array: Array) -> tuple[ir.Value, ir.Value]:
    """From its lowest byte to just past its highest."""
    op, low, high = c.build.op, array.offset, array.offset
    for extent, stride in zip(array.shape, array.strides, strict=True):
        span = op("mul", op("sub", extent, 1), stride)
        low, high = op("add", low, op("min", span, 0)), op("add", high, op("max", span, 0))
    return op("mul", low, array.unit), op("add", op("mul", high, array.unit), array.dtype.itemsize)


def _share_memory(c: Compiler, a: Array, b: Array) -> str:
    if a.storage is b.storage:
        return "alike"
    if c.service(Storages).is_entangled and a.storage.space == b.storage.space == "global":
        return "overlapping"
    backings = c.service(Storages).backings
    first, second = backings.get(a.storage), backings.get(b.storage)
    if first is None or second is None or first.temporary or second.temporary:
        return "apart"
    return str(c.sources.pin(c.sources.read("{}({}, {})", _relation, first.source, second.source)))


def _is_same_view(c: Compiler, a: Array, b: Array) -> ir.Value:
    """Of one shape, and in memories that start alike."""
    if (a.unit, a.dtype) != (b.unit, b.dtype):
        return ir.FALSE
    pairs = zip((a.offset, *a.strides), (b.offset, *b.strides), strict=True)
    return reduce(partial(c.build.op, "and"), [c.build.op("eq", *pair) for pair in pairs])


def _hazard(c: Compiler, target: Array, array: Array) -> ir.Value:
    """Whether filling the target in order may change an element of `array` before it is read."""
    op = c.build.op
    if isinstance(array, SmallArray) or (relation := _share_memory(c, target, array)) == "apart":
        return ir.FALSE  # registers are read as they were beforehand
    if relation == "overlapping":
        return ir.TRUE
    (low, high), (start, end) = _reach(c, target), _reach(c, array)
    meets = op("and", op("lt", low, end), op("lt", start, high))
    if isinstance(target, StoredArray) and isinstance(array, StoredArray):
        meets = op("and", meets, target.room.is_same(c, array.room))
    return op("and", meets, op("not", _is_same_view(c, target, array)))


def _assign(c: Compiler, target: Array, source: Grid) -> None:
    """As if the whole of the source were read first."""
    op, shape = c.build.op, tuple(map(c.known, target.shape))
    for extent, wanted in zip(source.shape[::-1], shape[::-1] + (ONE,) * len(source.shape), strict=False):
        message = "could not broadcast input array from shape {} into shape {}"
        wrong = op("and", _differ(c, extent, wanted), _differ(c, extent, 1))
        c.check(
            wrong, lambda message=message: c.fail_with(ValueError, message, *map(_shape_tuple, (source.shape, shape)))
        )  # type: ignore[misc]
    target, source = replace(target, shape=shape), _stretched(c, source, shape)
    hazards = {part: _hazard(c, target, part) for part in _parts_of(source) if isinstance(part, Array)}
    hazard = reduce(partial(op, "or"), hazards.values())

    def by_copies() -> Val:
        def guarded(array: Array) -> Any:
            if hazards[array] is ir.FALSE:
                return array
            c.state[kept] = Tuple((c.state[kept], copy := copy_of(c, array)))
            return copy

        with c.held(Tuple((target, source))) as kept:
            _fill(c, target, _each_array(source, guarded, shape))
        return NONE

    def directly() -> Val:
        _fill(c, target, source)
        return NONE

    c.choose(ir.TRUE if hazard is not ir.FALSE and small_size(shape) else hazard, by_copies, directly)


def _require_writable(c: Compiler, array: Array, role: str = "assignment destination") -> None:
    if not array.writable:
        c.fail_with(ValueError, f"{role} is read-only")


@raw_intrinsic
def assign(c: Compiler, target: Array, value: Val) -> Val | None:
    """`target[...] = value`."""
    _require_writable(c, target)
    if not is_array_like(value):
        _fill(c, target, for_store(c, value, canonical(target.dtype)))
    elif not isinstance(value, Array | Formula):
        return c.apply(_assign_sequence, target, value)
    elif is_itself(c, target, value) is not ir.TRUE:
        _assign(c, target, value.claim(c) if isinstance(value, Formula) else value)
    return None


def _assign_sequence(target: Any, items: Any) -> None:
    assign(target, np.array(items, target.dtype))


def is_itself(c: Compiler, target: Array, value: Val) -> ir.Value:
    """`a[k] += row` ends by storing the view that it changed. That must not touch what other iterations update."""
    if not isinstance(value, Array) or isinstance(value, SmallArray) or target.storage is not value.storage:
        return ir.FALSE
    return _is_same_view(c, target, value) if target.shape == value.shape else ir.FALSE


# ufuncs and operators


def _into(ufunc: np.ufunc, out: Any, *args: Any) -> None:
    ufunc(*args, out=np.array(out))


def _update(c: Compiler, ufunc: Static, *values: Val) -> Val:
    """The last of the values is `out`."""

    def update(operands: list[Any]) -> Val:
        *args, out = operands
        _require_writable(c, out, "output array")
        if not any(isinstance(each, Grid) for each in args):
            args[0] = c.apply(np.array, args[0])
        expression = _expression(c, ufunc, args)
        if len(expression.shape) > len(out.shape) or not np.can_cast(expression.dtype, out.dtype, "same_kind"):
            c.fail_like(_into, ufunc, out, *values[:-1])
        with c.held(out) as slot:
            _assign(c, out, expression)
            return c.state[slot]

    if isinstance(values[-1], Formula):
        values[-1].give_up()
    return _operands(c, values, update)


@lowers((np.ndarray, "__array_ufunc__"), low_bits=True)
def _array_ufunc(c: Compiler, _: Val, ufunc: Static, method: Val, *args: Val, out: Val = NONE) -> Val:
    for arg in args:
        if arg.python_type is type(None) and ufunc.object not in (np.equal, np.not_equal):
            c.fail_with(TypeError, "np.{} cannot take None", Static(ufunc.object.__name__))
        if not (is_numeric(arg) or is_array_like(arg)):
            unsupported(f"call np.{ufunc.object.__name__} on a {arg.python_type.__name__}")
    if ufunc.object.nout > 1:
        return c.apply(_two_results, ufunc, *args)
    if out.python_type is type(None):
        return elementwise.function(c, ufunc, *args)  # type: ignore[no-any-return]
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
        self.target = self.operand = self.result = NONE


def _in_place(ufunc: np.ufunc, c: Compiler, array: Val, other: Val) -> Val:
    result, latest = _array_ufunc(c, NONE, Static(ufunc), NONE, array, other, out=array), c.service(LatestUpdate)
    vars(latest).update(ufunc=ufunc, target=array, operand=other, result=result)
    return result


for _function, _ufunc in UFUNCS.items():
    _name = special_name(_function)
    lowers((np.ndarray, f"__{_name}__"), low_bits=True)(partial(_operator, _ufunc, 1))
    if _function in BINARY and hasattr(operator, f"i{_name}"):
        lowers((np.ndarray, f"__r{_name}__"), low_bits=True)(partial(_operator, _ufunc, -1))
        lowers((np.ndarray, f"__i{_name}__"), low_bits=True)(partial(_in_place, _ufunc))
