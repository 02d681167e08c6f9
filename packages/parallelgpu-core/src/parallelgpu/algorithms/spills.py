"""Keeps frozen values between loops: each machine number in one goes to a column of its own."""

from collections.abc import Callable, Hashable
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from .. import ir
from ..frontend.compiler import Compiler
from ..frontend.failures import Reader
from ..frontend.numbers import Number
from ..frontend.rules import Rule, intrinsic
from ..frontend.values import Host, Val
from .results import Results, column, describe, store_numbers


@dataclass(frozen=True)
class Template:
    """A value with holes. Those of one make-up are equal, so one compiled loop serves them all."""

    key: Hashable
    value: Val = field(compare=False)
    holes: list[ir.Value] = field(compare=False)


def _key(part: Any) -> Hashable:
    if not isinstance(part, Val):
        return part if isinstance(part, ir.Const) else None
    key, parts = part.anatomy()
    return key, *map(_key, parts)


def _filled(part: Any, fill: Callable[[ir.Value], ir.Value]) -> Any:
    if isinstance(part, Val):
        return part.map_parts(lambda each: _filled(each, fill))
    return part if isinstance(part, ir.Const) else fill(part)


def _spill(c: Compiler, results: Host, at: Val, value: Val) -> None:
    numbers, holes = [], []

    def hole(leaf: ir.Value) -> ir.Value:
        numbers.append(Number(leaf.type.dtype.type, leaf))
        holes.append(ir.Value(leaf.type))
        return holes[-1]

    describe(c, results.source, Template(_key(value), _filled(value, hole), holes))
    store_numbers(c, results.source, at, numbers)


spill = Rule(_spill, "spill", unions=True)


@intrinsic
def restore(c: Compiler, results: Host, at: Val) -> Val:
    template = c.sources.pin(c.sources.read("{}.form", results.source))
    columns = c.sources.read("{}.columns", results.source)
    positions = iter(range(len(c.sources[columns])))
    return _filled(template.value, lambda _: column(c, columns, next(positions), at).load(c).bits)  # type: ignore[no-any-return]


def spilled_value(results: Results) -> Any:
    """The first, on the host."""
    numbers = [np.asarray(each).item(0) for each in results.columns]
    return results.form.value.to_python(Reader(dict(zip(results.form.holes, numbers, strict=True))))
