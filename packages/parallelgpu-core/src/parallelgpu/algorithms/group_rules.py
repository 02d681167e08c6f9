"""What a `Group`'s barrier, shared arrays and exchanges of values mean in a compiled loop."""

import math
from collections import Counter
from typing import Any, cast

import numpy as np

from .. import ir
from ..data.arrays import ZERO, Array
from ..errors import unsupported
from ..frontend.compiler import Compiler
from ..frontend.failures import constant_of, recorded_leaves
from ..frontend.iteration import repeat
from ..frontend.merging import options_of
from ..frontend.numbers import Complex, Number, canonical, integer
from ..frontend.rules import implements, lowers
from ..frontend.values import NONE, Sequence, Static, Tuple, Union, Val, value_class
from ..library.arrays.local import dense_strides
from ..library.primitives import primitive
from ..library.scalars import conversions
from ..library.sequences.indexes import index_of
from ..library.sequences.tuples import items_of
from .groups import Group, addend, own_lane, plus, widened_to_add

MAX_SHARED_BYTES = 1 << 24  # in one array; a GPU has far less
_MARGIN = 64  # unused elements, so that a CPU can load a whole vector of earlier lanes' values even in the first


class _Lanes:
    """Of one compilation. Get it with `Compiler.service`."""

    def __init__(self, c: Compiler) -> None:
        self._c = c
        self._mailboxes: dict[tuple[int, int, int], ir.Storage] = {}
        self._exchanges = 0

    @property
    def count(self) -> int:
        return math.prod(self._c.lanes.values())

    def position(self) -> ir.Value:
        build, position = self._c.build, ZERO
        for lane, extent in self._c.lanes.items():
            position = build.op("add", build.op("mul", position, extent), build.cast(lane, ir.I64))
        return position

    def mailboxes(self, types: list[ir.Type]) -> tuple[ir.Storage, ...]:
        """Two sets take turns, so that one barrier can end an exchange and begin the next."""
        self._exchanges += 1
        seen = Counter[int]()
        found = []
        for type_ in types:
            seen[type_.size] += 1
            fresh = ir.Storage("exchanged values", "group", type_, _MARGIN + self.count)
            found.append(self._mailboxes.setdefault((type_.size, seen[type_.size], self._exchanges % 2), fresh))
        return tuple(found)


@lowers(own_lane)
def _own_lane(c: Compiler, size: Val) -> Val:
    lanes, group_rank = c.service(_Lanes), c.rank
    shape = constant_of(size)
    c.lanes = {ir.Value(ir.I32): extent for extent in (shape if isinstance(shape, tuple) else (shape,))}
    op = c.build.op
    c.rank = lambda: op("add", op("mul", group_rank(), lanes.count), c.build.cast(lanes.position(), ir.U64))
    indices = tuple(integer(c.build.cast(lane, ir.I64)) for lane in c.lanes)
    return Tuple(indices) if isinstance(shape, tuple) else indices[0]


@lowers((Group, "barrier"))
def _barrier(c: Compiler, group: Val) -> None:
    c.build.barrier(c.location)


@lowers((Group, "shared"))
def _shared(c: Compiler, group: Val, shape: Val, dtype: Val | None = None) -> Val:
    wanted = constant_of(c.apply(np.dtype, dtype)) if dtype else c.python_float.dtype
    if wanted.kind not in "biufc" or wanted.char in "gG":
        unsupported(f"share an array of {wanted}", "Give it a numeric dtype.")
    dtype_ = np.dtype(canonical(wanted))
    axes = items_of(c, shape) if isinstance(shape, Sequence) else (shape,)
    extents = [_fixed(c, index_of(c, axis)) for axis in axes]
    if min(extents, default=0) < 0:
        c.fail_with(ValueError, "negative dimensions are not allowed")
    if (size := math.prod(extents) * dtype_.itemsize) > MAX_SHARED_BYTES:
        unsupported(f"share an array of {size:,} bytes", f"The limit is {MAX_SHARED_BYTES:,}: use smaller tiles.")

    unit = dtype_.itemsize // (2 if dtype_.kind == "c" else 1)
    word = ir.type_of("u", unit) if dtype_.char == "e" else ir.type_of(dtype_.kind.replace("c", "f"), unit)
    storage = ir.Storage("shared array", "group", word, size // unit)
    _barrier(c, group)  # in a loop, some lanes may still be using the last round's array
    _clear(c, storage, word)
    _barrier(c, group)
    constants = tuple(ir.const(ir.I64, extent) for extent in extents)
    return Array(
        storage, dtype_, unit, ZERO, constants, dense_strides(c, constants, ir.const(ir.I64, dtype_.itemsize // unit))
    )


def _clear(c: Compiler, storage: ir.Storage, word: ir.Type) -> None:
    lanes, op = c.service(_Lanes), c.build.op
    turns, rest = divmod(storage.count, lanes.count)

    def clear(turn: ir.Value) -> Val:
        c.build.store(storage, op("add", op("mul", turn, lanes.count), lanes.position()), ir.const(word, 0))
        return NONE

    repeat(c, last := ir.const(ir.I64, turns), clear, unroll=turns <= 2)
    if rest:
        c.choose(op("lt", lanes.position(), rest), lambda: clear(last), lambda: NONE)


def _fixed(c: Compiler, value: ir.Value) -> Any:
    """What a function of captured numbers is in this call. With other numbers, the loop will be compiled apart."""
    if isinstance(value, ir.Param):
        value = c.pinned.setdefault(value, ir.const(value.type, c.sources.pin(c.sources.params[value])))
    if isinstance(value, ir.Const):
        return value.value
    if not isinstance(value, ir.Op):
        unsupported("share an array whose shape is not known before the loop", "Compute the shape outside the body.")
    return ir.evaluate(value.name, value.type, value.args[-1].type, [_fixed(c, arg) for arg in value.args])


@value_class
class _Gathered(Sequence):
    form: Val
    storages: tuple[ir.Storage, ...]  # for its recorded leaves

    @property
    def python_type(self) -> type:
        return _Gathered

    def item(self, c: Compiler, position: ir.Value) -> Val:
        pairs = zip(recorded_leaves(self.form), self.storages, strict=True)
        loaded = {
            leaf: c.build.load(leaf.type, storage, c.build.op("add", position, _MARGIN)) for leaf, storage in pairs
        }

        def swap(part: Any) -> Any:
            return part.map_parts(swap) if isinstance(part, Val) else loaded.get(part, part)

        return cast(Val, swap(self.form))


@lowers((_Gathered, "__getitem__"))
def _gathered_item(c: Compiler, values: _Gathered, position: Number) -> Val:
    return values.item(c, position.bits)


@lowers((Group, "_gather"), unions=True)
def _gather(c: Compiler, group: Val, value: Val) -> Val:
    for part in value.nested():
        if not isinstance(part, Number | Complex | Tuple | Union | Static):
            unsupported(f"pass this {part.python_type.__name__} to another lane", "Pass numbers, or tuples of them.")
    value, lanes = c.settled(value), c.service(_Lanes)
    leaves = recorded_leaves(value)
    storages = lanes.mailboxes([leaf.type for leaf in leaves])
    _barrier(c, group)
    for leaf, storage in zip(leaves, storages, strict=True):
        c.build.store(storage, c.build.op("add", lanes.position(), _MARGIN), leaf)
    _barrier(c, group)
    return _Gathered(value, storages)


@lowers(addend, unions=True)
def _common_addend(c: Compiler, value: Val, count: Val) -> Val:
    """One type for all lanes, whichever path each has taken."""
    widened = c.split(value, lambda option: c.apply(widened_to_add, option, count))
    common = type(sum(option.python_type(0) for option in options_of(widened)))
    return c.split(
        widened, lambda option: option if option.python_type is common else conversions.cast(c, option, common)
    )


@implements(plus)
def _plus(a: Any, b: Any) -> Any:
    """`addend` has ruled out an overflow."""
    return primitive("add", a, b) if type(a) is int else a + b
