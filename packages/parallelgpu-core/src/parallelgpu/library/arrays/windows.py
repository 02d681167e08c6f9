"""Slices such as `a[i - r : i + r + 1]`, whose length is the same in every iteration unless an end clips them."""

from collections import Counter
from functools import partial, reduce
from itertools import product
from typing import Any

from ... import ir
from ...frontend.compiler import Compiler
from ...frontend.numbers import Number, integer
from ...frontend.values import Tuple, Val, is_static
from ..sequences.indexes import Slice, bound_of, positions_in

_MAX_DEPTH = 6  # of the arithmetic that is looked into

Polynomial = Counter[tuple[ir.Value, ...]]  # a coefficient for each product


def start_count_step(c: Compiler, key: Val, length: ir.Value) -> tuple[ir.Value, ...]:
    """Of `range(length)[key]`. A window's clipping is a slow path, which interval analysis can then remove."""

    def clipped() -> Val:
        positions = positions_in(c, key, length)
        return Tuple(tuple(map(integer, (positions.start, positions.length(c), positions.step))))

    def window(start: ir.Value, stop: ir.Value) -> Val:
        if (width := _width(c.build, start, stop)) is None:
            return clipped()
        op = c.build.op
        clips = reduce(partial(op, "or"), [op("lt", each, 0) for each in (start, stop, width)], op("lt", length, stop))
        return c.choose(c.rarely(clips), clipped, lambda: Tuple((integer(start), integer(width), integer(1))))

    result: Any
    if isinstance(key, Slice) and is_static(key.step, None) and type(key.start) is type(key.stop) is Number:
        result = window(bound_of(c, key.start), bound_of(c, key.stop))
    else:
        result = clipped()
    return tuple(item.bits for item in result.items)


def _width(build: ir.Builder, start: ir.Value, stop: ir.Value) -> ir.Value | None:
    """`stop - start` in 64 bits, without the terms that cancel. None if there are no such terms."""
    terms = _expanded(stop, _MAX_DEPTH)
    terms.subtract(_expanded(start, _MAX_DEPTH))
    if all(coefficient for factors, coefficient in terms.items() if factors):
        return None
    products = (reduce(partial(build.op, "mul"), (ir.const(ir.I64, by), *factors)) for factors, by in terms.items())
    return reduce(partial(build.op, "add"), products)


def _expanded(value: ir.Value, depth: int) -> Polynomial:
    if isinstance(value, ir.Const):
        return Polynomial({(): value.value})
    if depth and isinstance(value, ir.Op) and value.name in ("add", "sub", "mul"):
        left, right = (_expanded(arg, depth - 1) for arg in value.args)
        if value.name != "mul":
            (left.update if value.name == "add" else left.subtract)(right)
            return left
        if len(left) == 1 or len(right) == 1:
            pairs = product(left.items(), right.items())
            return Polynomial({tuple(sorted(a + b, key=lambda x: x.serial)): m * n for (a, m), (b, n) in pairs})
    return Polynomial({(value,): 1})
