"""Assignment to a view, which reads the whole of its source first wherever the two may overlap."""

from dataclasses import replace
from functools import partial, reduce
from typing import Any

import numpy as np

from ... import ir
from ...data.arrays import ONE, Array, Place
from ...data.storages import Storages
from ...errors import unsupported
from ...frontend.compiler import Compiler
from ...frontend.numbers import canonical
from ...frontend.rules import raw_intrinsic
from ...frontend.values import NONE, Tuple, Val
from ..scalars.conversions import for_store, is_array_like
from .formulas import Formula, Grid, copy_of, differ, each_array, fill, parts_of, shape_tuple, stretched
from .local import SmallArray, StoredArray, small_size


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


def share_memory(c: Compiler, a: ir.Storage, b: ir.Storage) -> str:
    if a is b:
        return "alike"
    if c.service(Storages).is_entangled and a.space == b.space == "global":
        return "overlapping"
    backings = c.service(Storages).backings
    first, second = backings.get(a), backings.get(b)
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
    if isinstance(array, SmallArray) or (relation := share_memory(c, target.storage, array.storage)) == "apart":
        return ir.FALSE  # registers are read as they were beforehand
    if relation == "overlapping":
        return ir.TRUE
    (low, high), (start, end) = _reach(c, target), _reach(c, array)
    meets = op("and", op("lt", low, end), op("lt", start, high))
    if isinstance(target, StoredArray) and isinstance(array, StoredArray):
        meets = op("and", meets, target.room.is_same(c, array.room))
    return op("and", meets, op("not", _is_same_view(c, target, array)))


def assign_grid(c: Compiler, target: Array, source: Grid) -> None:
    """As if the whole of the source were read first."""
    op, shape = c.build.op, tuple(map(c.known, target.shape))
    message = "could not broadcast input array from shape {} into shape {}"
    for extent, wanted in zip(source.shape[::-1], shape[::-1] + (ONE,) * len(source.shape), strict=False):
        wrong = op("and", differ(c, extent, wanted), differ(c, extent, 1))
        c.check(wrong, partial(c.fail_with, ValueError, message, shape_tuple(source.shape), shape_tuple(shape)))
    target, source = replace(target, shape=shape), stretched(c, source, shape)
    hazards = {part: _hazard(c, target, part) for part in parts_of(source) if isinstance(part, Array)}
    hazard = reduce(partial(op, "or"), [ir.FALSE, *hazards.values()])

    def by_copies() -> Val:
        def guarded(array: Array) -> Any:
            if hazards[array] is ir.FALSE:
                return array
            c.state[kept] = Tuple((c.state[kept], copy := copy_of(c, array)))
            return copy

        with c.held(Tuple((target, source))) as kept:
            fill(c, target, each_array(source, guarded, shape))
        return NONE

    def directly() -> Val:
        fill(c, target, source)
        return NONE

    c.choose(ir.TRUE if hazard is not ir.FALSE and small_size(shape) else hazard, by_copies, directly)


def require_writable(c: Compiler, array: Array, role: str = "assignment destination") -> None:
    if not array.writable:
        c.fail_with(ValueError, f"{role} is read-only")


@raw_intrinsic
def require_scalar(c: Compiler, value: Val) -> None:
    """Of what is not `is_array_like`. NumPy would also look into a buffer, or into a sequence of any other class."""
    cls = value.python_type
    if (hasattr(cls, "__len__") or hasattr(cls, "__array__")) and not issubclass(cls, str | bytes | np.generic):
        unsupported(f"use this {cls.__name__} as an array", "Make a list of it, or capture np.asarray() of it.")


@raw_intrinsic
def assign(c: Compiler, target: Array, value: Val) -> Val | None:
    """`target[...] = value`."""
    require_writable(c, target)
    if not is_array_like(value):
        c.apply(require_scalar, value)
        fill(c, target, for_store(c, value, canonical(target.dtype)))
    elif not isinstance(value, Array | Formula):
        return c.apply(_assign_sequence, target, value)
    elif is_itself(c, target, value) is not ir.TRUE:
        assign_grid(c, target, value.claim(c) if isinstance(value, Formula) else value)
    return None


def _assign_sequence(target: Any, items: Any) -> None:
    assign(target, np.array(items, target.dtype))


def is_itself(c: Compiler, target: Array, value: Val) -> ir.Value:
    """`a[k] += row` ends by storing the view that it changed. That must not touch what other iterations update."""
    if not isinstance(value, Array) or isinstance(value, SmallArray) or target.storage is not value.storage:
        return ir.FALSE
    return _is_same_view(c, target, value) if target.shape == value.shape else ir.FALSE
