"""Typical values of a kernel's integers, from the scalars of one call."""

from collections.abc import Mapping, Sequence
from typing import Any, TypeAlias

from parallelgpu.ir import Atomic, Const, Kernel, Load, Loop, Op, Value, evaluate

from .counting import count_of

Scalars: TypeAlias = Sequence[Any]  # for a kernel's parameters; None where unknown
_PASSES = 24  # of a loop whose length depends on data
_DEEPEST = 12


class Guesses:
    def __init__(self, kernel: Kernel, extents: Sequence[int], scalars: Scalars) -> None:
        self._known: dict[Value, Any] = dict(zip(kernel.params, scalars, strict=True))
        self._known.update({index: extent // 2 for index, extent in zip(kernel.indices, extents, strict=True)})
        self._rows = extents[0]

    def liken(self, corners: Mapping[Value, Value]) -> None:
        self._known.update({corner: self._known[index] for index, corner in corners.items()})

    def see_check(self, fails: Value) -> None:
        """Core checks the ends of a count from data against a length. It is taken to be half that, or a share of it."""
        match fails:
            case Op(name="lt", args=(length, Load() as end)) if size := self._value(length):
                self._known.setdefault(end, size // 2)
            case Op(name="le", args=(length, Load() as first)) if (size := self._value(length)) and size >= self._rows:
                self._known.setdefault(first, size // 2 - size // self._rows)

    def passes(self, loop: Loop) -> float:
        """Ask about the loops around this one first."""
        if any(isinstance(each, Atomic) and each.name == "cas" for each in loop.body):
            return 1
        count = count_of(loop)
        if not count or (first := self._value(count.first)) is None or (end := self._value(count.end)) is None:
            return _PASSES
        self._known[count.counter] = (first + end) // 2
        passes: int = max(end - first, 1)
        return passes if count.runs_to_its_end else min(passes, _PASSES)

    def _value(self, value: Value, depth: int = 0) -> Any:
        if isinstance(value, Const):
            return value.value
        if value not in self._known and isinstance(value, Op) and value.type.kind != "f" and depth < _DEEPEST:
            args = [self._value(arg, depth + 1) for arg in value.args]
            self._known[value] = None if None in args else evaluate(value.name, value.type, value.args[-1].type, args)
        return self._known.get(value)
