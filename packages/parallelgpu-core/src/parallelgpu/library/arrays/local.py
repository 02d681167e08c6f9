"""Arrays made in a loop body, and the walk over an array's elements. A small one stays in registers."""

import math
from collections.abc import Callable, Hashable
from dataclasses import field
from functools import partial, reduce
from typing import Any

import numpy as np

from ... import ir
from ...data.arrays import ONE, ZERO, Array, is_supported
from ...errors import unsupported
from ...frontend.compiler import Compiler
from ...frontend.flow import Register
from ...frontend.iteration import repeat
from ...frontend.numbers import MACHINE_TYPES, canonical
from ...frontend.scratch import MAX_IN_REGISTERS, Room, Shelf
from ...frontend.values import Identity, Val, value_class
from ..sequences.local_lists import SmallList, capped_product

Shape = tuple[ir.Value, ...]
_REGISTERS = ir.Storage("registers", "private")  # never accessed


@value_class
class SmallArray(Array):
    """A view of `cells`, which it shares with the other views of the same array."""

    cells: SmallList = field(kw_only=True)

    def family(self) -> tuple[Hashable, Any]:
        return (self.dtype, len(self.shape)), self.cells.shelf

    def load(self, c: Compiler) -> Val:
        return self.cells.item(c, self.offset)

    def store(self, c: Compiler, value: Val) -> None:
        c.disturbances += 1
        self.cells.set_item(c, self.offset, value)


@value_class
class StoredArray(Array):
    room: Room = field(kw_only=True)

    def family(self) -> tuple[Hashable, Any]:
        return (self.dtype, len(self.shape)), self.room.shelf


def small_size(shape: Shape) -> int | None:
    """The number of elements, if it is known to be small enough for registers."""
    extents = [extent.value for extent in shape if isinstance(extent, ir.Const)]
    return math.prod(extents) if len(extents) == len(shape) and math.prod(extents) <= MAX_IN_REGISTERS else None


def dense_strides(c: Compiler, shape: Shape, step: ir.Value) -> Shape:
    strides = [step]
    for extent in shape[:0:-1]:
        strides.append(c.build.op("mul", strides[-1], extent))
    return tuple(strides[: len(shape)][::-1])


def new_array(c: Compiler, shape: Shape, dtype: np.dtype[Any]) -> Array:
    """Its elements are yet to be set. No extent is negative."""
    if dtype.names or not is_supported(dtype):
        unsupported(f"make an array of {dtype}")
    cls, shape, shelf = canonical(dtype), tuple(map(c.known, shape)), c.choice(Shelf).leader
    dtype = np.dtype(cls)
    if (size := small_size(shape)) is not None and not shelf.taken:
        cells = SmallList(Identity(shelf), (c.constant(cls(0)),) * size)
        return SmallArray(_REGISTERS, dtype, dtype.itemsize, ZERO, shape, dense_strides(c, shape, ONE), cells=cells)

    op, room = c.build.op, shelf.allocate(c, reduce(partial(capped_product, c), shape or (ONE,)), dtype.itemsize)
    word = ir.U16 if cls is np.float16 else MACHINE_TYPES[type(cls(0).real)]
    width = dtype.itemsize // word.size
    storage, strides = shelf.storage(dtype, word, width), dense_strides(c, shape, ir.const(ir.I64, width))
    return StoredArray(storage, dtype, word.size, op("mul", room.start, width), shape, strides, room=room)


def visit(c: Compiler, grid: Any, run: Callable[[Any, Shape], Any], changing: list[Register] | None = None) -> Any:
    """Compiles `run(element, index)` for each element of an array or an expression, as a view without axes.

    Gives the array as it then is.
    """
    shape = tuple(map(c.known, grid.shape))

    def descend(index: Shape) -> None:
        if len(index) == len(shape):
            run(element_at(c, c.state[slot], index), index)
        else:
            repeat(c, shape[len(index)], lambda at: descend((*index, at)), changing, small_size(shape) is not None)

    with c.held(grid) as slot:
        descend(())
        return c.state[slot]


def element_at(c: Compiler, grid: Any, index: Shape) -> Any:
    for position in index:
        grid = grid.at(c, 0, position)
    return grid
