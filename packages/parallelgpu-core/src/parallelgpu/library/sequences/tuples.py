"""Making, slicing and joining tuples."""

import operator
from typing import Any, cast

from ... import ir
from ...bytecode import intrinsics
from ...errors import CompileError, unsupported
from ...frontend.compiler import Compiler
from ...frontend.failures import constant_of
from ...frontend.iteration import iterate
from ...frontend.numbers import Number, integer
from ...frontend.rules import lowers
from ...frontend.values import NOT_IMPLEMENTED, Sequence, Static, Tuple, Val, value_class
from ..special_methods import is_in_python
from .indexes import item_at

MAX_TUPLE = 256  # items in a tuple that is made of another sequence


@value_class
class LongTuple(Sequence):
    """Its length is not known when compiling. Nothing else refers to its list, which therefore never changes."""

    contents: Sequence
    is_rigid = True

    @property
    def python_type(self) -> type:
        return tuple

    def length(self, c: Compiler) -> ir.Value:
        return self.contents.length(c)

    def item(self, c: Compiler, position: ir.Value) -> Val:
        return self.contents.item(c, position)

    def to_python(self, read: Any) -> Any:
        return tuple(self.contents.to_python(read))


def items_of(c: Compiler, iterable: Val) -> tuple[Val, ...]:
    """The items of something whose length is known when compiling."""
    if isinstance(iterable, Tuple):
        return iterable.items
    if isinstance(iterable, Sequence) and (count := c.known(length := iterable.length(c))) is not length:
        return first_items(c, iterable, constant_of(integer(count)))
    with c.held(Tuple(())) as slot:

        def add(item: Val) -> None:
            found = c.state[slot]
            if not isinstance(found, Tuple) or len(found.items) >= MAX_TUPLE:
                unsupported("make a tuple whose length is not known when compiling", "Use a list.")
            c.state[slot] = Tuple((*found.items, item))

        iterate(c, iterable, add, unroll=True)
        found = c.state[slot]
    if not isinstance(found, Tuple):
        unsupported("make a tuple whose length is not known when compiling", "Use a list.")
    return found.items


def first_items(c: Compiler, items: Sequence, count: int) -> tuple[Val, ...]:
    c.spend(items)
    return c.in_turn(lambda at: items.item(c, ir.const(ir.I64, at)), range(count))


@lowers(intrinsics.make_tuple, unions=True, low_bits=True)
def _make_tuple(c: Compiler, *items: Val) -> Val:
    return Tuple(items)


@lowers(tuple)
def as_tuple(c: Compiler, iterable: Val | None = None) -> Val:
    if iterable is None:
        return Tuple(())
    try:
        with c.attempt():
            return Tuple(items_of(c, iterable))
    except CompileError:
        return c.split(c.apply(list, iterable), lambda items: LongTuple(cast(Sequence, items)))


@lowers(tuple.__new__)
def _new_tuple(c: Compiler, cls: Static, iterable: Val) -> Val:
    if not (isinstance(cls.object, type) and issubclass(cls.object, tuple)):
        c.fail_like(tuple.__new__, cls)
    if is_in_python(cls.object, "__iter__") or is_in_python(cls.object, "__reversed__"):
        unsupported(f"make a `{cls.object.__name__}`, a tuple that is walked in a way of its own", "Use a dataclass.")
    return Tuple(items_of(c, iterable), cls.object)


@lowers((tuple, "__getitem__"))
def _get_item(c: Compiler, items: Sequence, key: Val) -> Val:
    if key.python_type is not slice:
        return item_at(c, items, key, "tuple")
    if key.is_constant and isinstance(items, Tuple):
        return Tuple(items.items[constant_of(key)])
    return c.apply(_by_way_of_lists, Static(operator.getitem), items, key)


def _by_way_of_lists(operation: Any, items: Any, other: Any) -> Any:
    return tuple(operation(list(items), list(other) if isinstance(other, tuple) else other))


@lowers((tuple, "__add__"))
def _concatenate(c: Compiler, a: Val, b: Val) -> Val:
    if not issubclass(b.python_type, tuple):
        return NOT_IMPLEMENTED
    if LongTuple in (type(a), type(b)):
        return c.apply(_by_way_of_lists, Static(operator.add), a, b)
    return Tuple(items_of(c, a) + items_of(c, b))


@lowers((tuple, "__mul__"), (tuple, "__rmul__"))
def _repeat(c: Compiler, items: Val, times: Val) -> Val:
    if not isinstance(times, Number) or times.kind == "f":
        return NOT_IMPLEMENTED
    if times.is_constant and isinstance(items, Tuple) and len(items.items) * int(constant_of(times)) <= MAX_TUPLE:
        return Tuple(items.items * constant_of(times))
    return c.apply(_by_way_of_lists, Static(operator.mul), items, times)
