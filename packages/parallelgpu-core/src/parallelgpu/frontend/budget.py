"""Counts the work of a compilation, and refuses a body that is too large as soon as that can be told."""

from collections import Counter, defaultdict
from collections.abc import Hashable
from types import CodeType
from typing import NoReturn

from ..errors import CompileError
from .numbers import Number
from .values import Val

MAX_STEPS = 200_000  # statements compiled, counting each inlined or unrolled copy
MAX_INLINED, MAX_RECURSIVE = 4000, 1000  # copies of one function; these stop an explosion long before MAX_STEPS
MAX_BULK = 50_000  # values within one, as in `t = t, t`, which doubles them at each step
_SAMPLE = 3  # copies of some code that tell what the others will cost


class Budget:
    def __init__(self) -> None:
        self.steps = 0
        self.copies = 1  # of the current statement, that the unrolled loops around it make
        self.mentions = Counter[int]()  # of a function, by the id of its code, in the latest caller to name it
        self._callers = defaultdict[int, set[Hashable]](set)
        self._made, self._cheapest = Counter[Hashable](), dict[Hashable, int]()

    def step(self) -> None:
        self.steps += 1
        if self.steps > MAX_STEPS:
            _too_large(f"{MAX_STEPS} operations")

    def admit(self, name: str, value: Val) -> None:
        if not isinstance(value, Number) and value.bulk > MAX_BULK:
            raise CompileError(f"`{name}` holds more than {MAX_BULK} values", "Keep them in a list or an array.")

    def inline(self, code: CodeType, place: Hashable, is_recursive: bool) -> None:
        (places := self._callers[id(code)]).add(place)
        if len(places) > (limit := MAX_RECURSIVE if is_recursive else MAX_INLINED):
            _too_large(f"{limit} copies of `{code.co_name}`")

    def forecast(self, original: Hashable, began: int, expected: int) -> None:
        """Notes a copy that was begun after `began` steps. Of all those `expected`, few will be cheaper."""
        self._made[original] += 1
        cheapest = self._cheapest[original] = min(self.steps - began, self._cheapest.get(original, MAX_STEPS))
        if self._made[original] >= _SAMPLE and cheapest * expected > MAX_STEPS:
            _too_large(f"{MAX_STEPS} operations")


def _too_large(limit: str) -> NoReturn:
    raise CompileError(
        f"the loop body grows past {limit} once its calls are inlined",
        "Turn recursion into a loop, or split the work over several parallel loops.",
    )
