"""Makes one Val of those that arrive by several paths, with a parameter for each IR value that differs.

In a Union of numbers, the options that are not taken *mirror* a Python int that is: each holds the int
in its own machine type. So in `total = 0; total += a[k]` both options of `total` add the same two
floats, the branch on the tag folds away, and the tag is dead code.
"""

from collections import Counter
from collections.abc import Hashable, Iterable, Sequence
from dataclasses import replace
from typing import Any, TypeAlias, TypeGuard, cast

import numpy as np

from .. import ir
from .numbers import Number, machine_cast
from .values import Identity, Pending, Union, Val

Leaf: TypeAlias = ir.Value | Identity
Column: TypeAlias = tuple[Any, ...]  # one entry for each path; None where that path does not care


def options_of(value: Val) -> tuple[Val, ...]:
    return value.options if isinstance(value, Union) else (value,)


def taken_option(union: Union, position: int) -> Val:
    """An option, for a path on which it is known to be the one taken."""
    option = union.options[position]
    if isinstance(option, Number) and option.cls is int:
        others = [other for other in union.options if isinstance(other, Number) and other.kind != "b"]
        return replace(option, mirrors={other.bits.type: other.bits for other in others})
    return option


class Merger:
    def __init__(self, build: ir.Builder, paths: Sequence[ir.Body], boundary: int, python_float: ir.Type) -> None:
        """Conversions are appended to `paths`. What is older than `boundary` is visible where they meet."""
        self.build, self.paths, self.boundary, self.python_float = build, paths, boundary, python_float
        self.merged: dict[Column, Leaf] = {}
        self.widened = False  # whether some result has options that the first path's value lacks

    def params(self) -> list[ir.Value]:
        return [leaf for leaf in self.merged.values() if isinstance(leaf, ir.Value)]

    def args(self, path: int) -> list[ir.Value]:
        pairs = self.merged.items()
        return [column[path] or ir.const(leaf.type, 0) for column, leaf in pairs if isinstance(leaf, ir.Value)]

    def merge(self, column: Sequence[Val | None]) -> Val:
        first = column[0] or next(filter(None, column))
        if first.serial < self.boundary and column.count(first) + column.count(None) == len(column):
            return first
        if _are_alike_numbers(first, column):
            parts = zip(*[cast(Val, value).anatomy()[1] for value in column], strict=True)
            return Number(first.cls, *map(self._merge_leaf, parts))
        offers = [{} if value is None else {_key(each): each for each in options_of(value)} for value in column]
        if any(
            isinstance(value, Union) and len(value.options) > len(offer)
            for value, offer in zip(column, offers, strict=True)
        ):
            return self.merge([value and self._with_distinct_options(path, value) for path, value in enumerate(column)])
        kinds = {key: option for offer in offers for key, option in offer.items()}
        if isinstance(first, Pending) or len(kinds) > 1:
            _reconcile(kinds.values())
        if {float, np.float32} <= {option.cls for option in kinds.values() if isinstance(option, Number)}:
            narrowed = [value and self._without_python_float(path, value) for path, value in enumerate(column)]
            self.widened |= narrowed[0] is not column[0]
            return self.merge(narrowed)
        self.widened |= column[0] is not None and len(kinds) > len(offers[0])
        options = [self._merge_option(key, example, offers) for key, example in kinds.items()]
        if len(options) == 1:
            return options[0]
        order = {key: position for position, key in enumerate(kinds)}
        tags = [
            value and self._tag(path, value, [order[key] for key in offers[path]]) for path, value in enumerate(column)
        ]
        return Union(self._merge_leaf(tuple(tags)), tuple(options))

    def _merge_option(self, key: Hashable, example: Val, offers: list[dict[Hashable, Val]]) -> Val:
        absent = [None] * len(example.anatomy()[1])
        rows: list[list[Any]] = []
        for path, offer in enumerate(offers):
            if key in offer:
                rows.append(offer[key].anatomy()[1])
            elif isinstance(example, Number):
                rows.append([self._mirror(path, example.bits.type, offer.values()), *absent[1:]])
            else:
                rows.append(absent)
        parts = []
        for column in zip(*rows, strict=True):
            nested = any(isinstance(part, Val) for part in column)
            parts.append(self.merge(column) if nested else self._merge_leaf(column))
        return example.with_parts(parts) if parts else example

    def _merge_leaf(self, column: Column) -> Any:
        first = column[0] or next(filter(None, column))
        if first.serial < self.boundary and column.count(first) + column.count(None) == len(column):
            return first
        if column not in self.merged:
            self.merged[column] = ir.Value(first.type) if isinstance(first, ir.Value) else Identity(first.choice)
        return self.merged[column]

    def _mirror(self, path: int, to: ir.Type, options: Iterable[Val]) -> ir.Value | None:
        numbers = [option for option in options if isinstance(option, Number)]
        for number in numbers:
            if number.bits.type is to:
                return number.bits
        for number in numbers:
            if number.cls is int and to is not ir.BOOL:
                with self.build.inside(self.paths[path]):
                    return machine_cast(self.build, number, to, self.python_float)
        return None

    def _tag(self, path: int, value: Val, positions: list[int]) -> ir.Value:
        tag: ir.Value = ir.const(ir.I32, positions[0])
        if not isinstance(value, Union):
            return tag
        if positions == list(range(len(positions))):
            return value.tag
        with self.build.inside(self.paths[path]):
            for old, new in list(enumerate(positions))[1:]:
                tag = self.build.op("select", self.build.op("eq", value.tag, old), new, tag)
        return tag

    def _with_distinct_options(self, path: int, value: Val) -> Val:
        """A change to an object may have given two options one key."""
        if not isinstance(value, Union):
            return value
        chosen = value.options[0]
        with self.build.inside(self.paths[path]):
            for at, option in list(enumerate(value.options))[1:]:
                chosen = select(self.build, self.build.op("eq", value.tag, at), option, chosen, self.python_float)
        return chosen

    def _without_python_float(self, path: int, value: Val) -> Val:
        """What is a Python float on one path and a float32 on another is a float32."""
        options = list(options_of(value))
        for position, option in enumerate(options):
            if isinstance(option, Number) and option.cls is float:
                with self.build.inside(self.paths[path]):
                    options[position] = Number(np.float32, self.build.cast(option.bits, ir.F32))
                return Union(value.tag, tuple(options)) if isinstance(value, Union) else options[0]
        return value

    def mark_ambiguous(self, results: Iterable[Val]) -> bool:
        """Marks the objects whose names are shared on one path but not on another; tells if that is news."""
        merged = {column: leaf for column, leaf in self.merged.items() if isinstance(leaf, Identity)}
        if not merged:
            return False
        kept = {leaf for result in results for leaf in result.leaves() if isinstance(leaf, Identity)}
        merged |= {(leaf,) * len(self.paths): leaf for leaf in kept - set(merged.values())}
        uses = Counter(entry for column in merged for entry in enumerate(column))
        news = False
        for column, leaf in merged.items():
            if any(source and (source.ambiguous or uses[path, source] > 1) for path, source in enumerate(column)):
                news |= column[0] is not None and not column[0].ambiguous
                leaf.ambiguous = True
        return news


class _Selector(Merger):
    """Merges two Vals without a branch: the first where `condition` holds, and else the second."""

    def __init__(self, build: ir.Builder, condition: ir.Value, python_float: ir.Type) -> None:
        super().__init__(build, [build.body, build.body], ir.next_serial(), python_float)
        self.condition = condition

    def _merge_leaf(self, column: Column) -> Any:
        yes, no = column[0] or column[1], column[1] or column[0]
        if isinstance(yes, ir.Value):
            return self.build.op("select", self.condition, yes, no)
        return yes if yes is no else super()._merge_leaf(column)


def select(build: ir.Builder, condition: ir.Value, yes: Val, no: Val, python_float: ir.Type) -> Val:
    if isinstance(condition, ir.Const):
        return yes if condition.value else no
    selector = _Selector(build, condition, python_float)
    chosen = selector.merge([yes, no])
    selector.mark_ambiguous([chosen, yes, no])
    return chosen


def _reconcile(options: Iterable[Val]) -> None:
    """Compiles again if that gives the options fewer forms."""
    shelves: dict[Hashable, Any] = {}
    for option in options:
        if isinstance(option, Pending):
            option.give_up()
        family, shelf = option.family()
        if shelf and family in shelves:
            shelf.join(shelves[family])
        elif shelf:
            shelves[family] = shelf


def _are_alike_numbers(first: Val, column: Sequence[Val | None]) -> TypeGuard[Number]:
    """As in most merges, which then need no search for options."""
    return isinstance(first, Number) and {value and _key(value) for value in column} == {_key(first)}


def _key(value: Val) -> Hashable:
    return value.anatomy()[0]
