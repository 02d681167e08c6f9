"""The machine word that holds an element, and the IR's atomic operations on it."""

import operator
from typing import Any, NoReturn

from .. import ir
from ..errors import unsupported
from ..frontend.compiler import Compiler
from ..frontend.numbers import Number, boolean
from ..frontend.rules import intrinsic
from ..frontend.values import Static, Tuple, Val, value_class


@value_class
class Cell(Val):
    storage: ir.Storage
    offset: ir.Value
    type: ir.Type

    @property
    def python_type(self) -> Any:
        return Cell


def _refuse() -> NoReturn:
    unsupported(
        "update this element atomically",
        "Use an element of an aligned array of integers, float32 or float64, or of a list of all ints or all floats.",
    )


@intrinsic
def find(c: Compiler, collection: Val, index: Val, convert: Val) -> Val:
    """An element's cell, its value, and `convert` of that.

    Any collection can take part, since this compiles an ordinary load and store, with their checks,
    and then takes the store back.
    """
    old = c.apply(operator.getitem, collection, index)
    if not (isinstance(old, Number) and isinstance(load := old.bits, ir.Load) and old.unsigned is ir.FALSE):
        _refuse()
    operand = c.settled(c.call(convert, old))
    start = len(c.build.body)
    c.apply(operator.setitem, collection, index, operand)
    stores = [each for each in ir.walk(c.build.body[start:]) if isinstance(each, ir.Store)]
    if len(stores) != 1 or stores[0] not in c.build.body or stores[0].storage is not load.storage:
        _refuse()
    c.build.body.remove(stores[0])
    return Tuple((Cell(load.storage, load.args[0], load.type), old, operand))


@intrinsic
def has_instruction(c: Compiler, cell: Cell, name: Static) -> Val:
    return boolean(cell.type.size >= 4 and (cell.type.kind != "f" or name.object in ("add", "exchange")))


@intrinsic
def apply(c: Compiler, cell: Cell, name: Static, *operands: Number) -> Val:
    word = ir.unsigned(cell.type) if name.object in ("cas", "exchange") else cell.type
    old = c.build.atomic(name.object, cell.storage, cell.offset, *(c.build.bitcast(x.bits, word) for x in operands))
    return Number(operands[0].cls, c.build.bitcast(old, cell.type))


@intrinsic
def are_identical(c: Compiler, a: Number, b: Number) -> Val:
    return boolean(c.build.op("eq", *(c.build.bitcast(each.bits, ir.unsigned(each.bits.type)) for each in (a, b))))


@intrinsic
def check_fits(c: Compiler, number: Number) -> None:
    """An int is checked on its way into any lowering."""
