"""`iter`, `next`, and the builtins that walk one or several iterables."""

import itertools
import operator
from functools import partial, reduce
from typing import Any, cast

from ... import ir
from ...data.arrays import ZERO
from ...errors import unsupported
from ...frontend.compiler import Compiler
from ...frontend.failures import constant_of
from ...frontend.iteration import MAX_UNROLLED
from ...frontend.numbers import Number, boolean, integer
from ...frontend.rules import implements, intrinsic, lowers
from ...frontend.values import NONE, Bound, Generator, Identity, Mapping, Sequence, Static, Tuple, Val, value_class
from ..primitives import Absent
from ..scalars import ints
from ..sequences.indexes import index_of
from ..special_methods import by_method, catching, is_in_python
from ..text.forms import positioned
from .gathering import Gathering

_UNEQUAL = "zip() arguments have different lengths"


@value_class
class _Iterator(Sequence):
    """A builtin iterator over sequences, which can therefore be walked by position."""

    cls: type
    sources: tuple[Sequence, ...]
    identity: Identity
    is_rigid = True

    @property
    def python_type(self) -> type:
        return self.cls

    @property
    def unrolls(self) -> bool:  # type: ignore[override]
        return any(source.unrolls for source in self.sources)

    def length(self, c: Compiler) -> ir.Value:
        return reduce(partial(c.build.op, "min"), [source.length(c) for source in self.sources] or [ZERO])

    def is_past_end(self, c: Compiler, cursor: ir.Value) -> ir.Value:
        ends = [source.is_past_end(c, cursor) for source in self.sources if isinstance(source, _Iterator)]
        return reduce(partial(c.build.op, "or"), ends, super().is_past_end(c, cursor))

    def items(self, c: Compiler, position: ir.Value) -> tuple[Val, ...]:
        return c.in_turn(lambda source: source.item(c, position), self.sources)


@value_class
class _Zipped(_Iterator):
    def item(self, c: Compiler, position: ir.Value) -> Val:
        return Tuple(self.items(c, position))


@value_class
class _Enumerated(_Iterator):
    start: Number

    def item(self, c: Compiler, position: ir.Value) -> Val:
        return Tuple((ints.arithmetic(c, "add", self.start, integer(position)), self.sources[0].item(c, position)))


@value_class
class _Reversed(_Iterator):
    last: ir.Value

    def length(self, c: Compiler) -> ir.Value:
        return c.build.op("add", self.last, 1)

    def is_past_end(self, c: Compiler, cursor: ir.Value) -> ir.Value:
        """Also once the list has shrunk below the next item."""
        op, length = c.build.op, self.sources[0].length(c)
        is_gone = ir.FALSE if op("sub", length, 1) is self.last else op("le", length, op("sub", self.last, cursor))
        return op("or", is_gone, super().is_past_end(c, cursor))

    def item(self, c: Compiler, position: ir.Value) -> Val:
        return self.sources[0].item(c, c.build.op("sub", self.last, position))


@value_class
class _Mapped(_Iterator):
    function: Val

    def item(self, c: Compiler, position: ir.Value) -> Val:
        return c.call(self.function, *self.items(c, position))


def as_sequence(c: Compiler, items: Val) -> Val:
    """Text and constant sets, in a form that has positions."""
    known: Any = items.object if isinstance(items, Static) else None
    if isinstance(known, frozenset) or (isinstance(known, str | bytes) and len(known) <= MAX_UNROLLED):
        return c.constant(tuple(known))
    return positioned(c, items)  # type: ignore[no-any-return]


def _has_positions(items: Val) -> bool:
    """Or gets them from a list of its items, which cannot go out of date."""
    return isinstance(items, Sequence) or items.is_constant or items.python_type is str


def _sequences(c: Compiler, iterables: tuple[Val, ...], but: int | None = None) -> tuple[Any, ...]:
    """Takes over the iterators among them, and makes lists of text and constants."""
    with c.held(Tuple(iterables)) as slot:  # where an iterator that is given twice is seen to be spent
        for at in range(len(iterables)):
            if at != but:
                taken = iterables[at]
                if isinstance(taken, Sequence):
                    c.spend(taken)
                else:
                    taken = c.apply(list, taken)
                now = cast(Tuple, c.state[slot]).items
                c.state[slot] = Tuple(iterables := (*now[:at], taken, *now[at + 1 :]))
    return iterables


@intrinsic
def _items_at(c: Compiler, zipped: _Zipped, position: Number) -> Val:
    """None past the end."""
    is_past = zipped.is_past_end(c, position.bits) if zipped.sources else ir.FALSE
    return c.choose(is_past, lambda: NONE, lambda: zipped.item(c, position.bits))


def _zip_beside(before: Any, driver: Any, after: Any) -> Any:
    """Takes from a generator only the items that Python would, so it may be endless."""
    if (earlier := _items_at(before, 0)) is None:
        return
    for position, item in enumerate(driver):
        if (later := _items_at(after, position)) is None:
            return
        yield (*earlier, item, *later)
        if (earlier := _items_at(before, position + 1)) is None:
            return


def _zip_strictly_beside(before: Any, driver: Any, after: Any) -> Any:
    count = 0
    for item in driver:
        if (earlier := _items_at(before, count)) is None or (later := _items_at(after, count)) is None:
            raise ValueError(_UNEQUAL)
        yield (*earlier, item, *later)
        count += 1
    _require_length(count, before, after)


@intrinsic
def _require_length(c: Compiler, length: Number, *zipped: _Zipped) -> None:
    for source in (source for each in zipped for source in each.sources):
        c.check(c.build.op("ne", source.length(c), length.bits), lambda: c.fail_with(ValueError, _UNEQUAL))


@lowers(zip)
def _zip(c: Compiler, *iterables: Val, strict: Val | None = None) -> Val:
    if strict and not strict.is_constant:
        unsupported("call zip() with a `strict` that varies")
    is_strict = bool(strict and constant_of(strict))
    lazy = [at for at, each in enumerate(iterables) if not _has_positions(each)]
    lazy.sort(key=lambda at: not isinstance(iterables[at], Generator))  # which may be endless
    if len(lazy) > 1:
        again = Bound(Static(zip), (), Mapping.of({"strict": boolean(is_strict)}))
        return c.apply(_map_each, c.constant(_unchanged), Gathering(again, iterables, lazy[1]))
    if lazy:
        sources = _sequences(c, iterables, but=(at := lazy[0]))
        before, after = (_Zipped(zip, part, Identity()) for part in (sources[:at], sources[at + 1 :]))
        return c.apply(_zip_strictly_beside if is_strict else _zip_beside, before, sources[at], after)
    zipped = _Zipped(zip, _sequences(c, iterables), Identity())
    if is_strict and zipped.sources:
        c.apply(_require_length, integer(zipped.sources[0].length(c)), zipped)
    return zipped


def _count_off(items: Any, count: int) -> Any:
    for item in items:
        yield count, item
        count += 1


@lowers(enumerate)
def _enumerate(c: Compiler, iterable: Val, start: Val | None = None) -> Val:
    first = integer(index_of(c, start) if start else 0)
    if not isinstance(iterable, Sequence):
        return c.apply(_count_off, iterable, first)
    return _Enumerated(enumerate, _sequences(c, (iterable,)), Identity(), first)


@lowers(reversed)
def _reversed(c: Compiler, items: Val) -> Val:
    if (sequence := as_sequence(c, items)) is not items:
        return c.apply(reversed, sequence)
    if isinstance(items, Sequence) and not isinstance(items, _Iterator):
        return _Reversed(reversed, (items,), Identity(), c.build.op("sub", items.length(c), 1))
    if _has_only_index(c, items, "__reversed__"):
        return c.apply(_by_index, items, c.apply(operator.sub, c.apply(len, items), integer(1)), integer(-1))
    return by_method(reversed, "__reversed__", c, items)


def _map_each(function: Any, items: Any) -> Any:
    for item in items:
        yield function(item)


@lowers(map)
def _map(c: Compiler, function: Val, *iterables: Val) -> Val:
    if len(iterables) == 1 and not isinstance(iterables[0], Sequence):
        return c.apply(_map_each, function, *iterables)
    if not all(map(_has_positions, iterables)):
        return c.apply(itertools.starmap, function, c.apply(zip, *iterables))
    return _Mapped(map, _sequences(c, iterables), Identity(), function)


@implements(filter)
def _filter(keep: Any, items: Any) -> Any:
    for item in items:
        if item if keep is None else keep(item):
            yield item


def _has_only_index(c: Compiler, items: Val, method: str) -> bool:
    """Whether Python walks it with `__getitem__`, for want of a method."""
    return not (c.has_method(items, method) or hasattr(items.python_type, method)) and is_in_python(
        items.python_type, "__getitem__"
    )


@intrinsic
def _item_or_absent(c: Compiler, items: Val, position: Val) -> Val:
    return catching(c, (IndexError, StopIteration), lambda: c.apply(operator.getitem, items, position), Static(Absent))


def _by_index(items: Any, position: int, step: int) -> Any:
    while position >= 0 and (item := _item_or_absent(items, position)) is not Absent:
        yield item
        position += step


@lowers(iter)
def _iter(c: Compiler, items: Val) -> Val:
    if isinstance(items, Sequence) or hasattr(items.python_type, "gi_frame"):
        return items if hasattr(items.python_type, "__next__") else c.apply(_map_each, c.constant(_unchanged), items)
    if (sequence := as_sequence(c, items)) is not items:
        return c.apply(iter, sequence)
    if c.has_method(items, "__next__"):
        unsupported(f"loop over a {items.python_type.__name__}, which is an iterator", "Make a list of it first.")
    if _has_only_index(c, items, "__iter__"):
        return c.apply(_by_index, items, integer(0), integer(1))
    return by_method(iter, "__iter__", c, items)


def _unchanged(item: Any) -> Any:
    return item


@implements(next)
def _next(items: Any, default: Any = Absent) -> Any:
    if not hasattr(items, "__next__"):
        raise TypeError(f"{type(items).__name__!r} object is not an iterator")
    for item in items:
        return item
    if default is Absent:
        raise StopIteration
    return default
