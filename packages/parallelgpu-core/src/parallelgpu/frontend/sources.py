"""Records how each captured object was reached, so that a later call can read it again and check it.

The record becomes a small Python function. Users' text never enters its source: a template
comes from this library, and whatever fills it is a variable.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cache
from typing import Any, NamedTuple

from .. import ir


class Source(NamedTuple):
    variable: str
    label: str  # how the user knows it
    fixed: bool = False  # belongs to a library, and cannot change between calls


class Step(NamedTuple):
    target: str | None  # None for a condition that a later call must meet
    template: str
    operands: tuple[str, ...]


class Mismatch(Exception):
    """Raised by a step to say that a compiled loop does not fit this call."""


MISMATCHES = Mismatch, AttributeError, LookupError, ValueError  # any of them means that


@dataclass(frozen=True)
class Binder:
    """Holds the recorded steps and their constants, but none of the data."""

    steps: list[Step]
    constants: dict[str, Any]

    def function(self, result: str) -> Callable[[Any, Any], Any]:
        """Of a body and a space; evaluates `result`, or gives None if a condition fails."""
        lines = ["def bind(body, space):", " try:"]
        for target, template, operands in self.steps:
            expression = template.format(*operands)
            lines.append(f"  {target} = {expression}" if target else f"  if not ({expression}): return None")
        lines += [f"  return {result}", " except MISMATCHES: return None"]
        scope = {**self.constants, "MISMATCHES": MISMATCHES}
        exec("\n".join(lines), scope)
        return scope.pop("bind")  # type: ignore[no-any-return]


@cache
def as_function(template: str, count: int) -> Callable[..., Any]:
    names = [f"x{position}" for position in range(count)]
    return eval(f"lambda {', '.join(names)}: {template.format(*names)}", {})  # type: ignore[no-any-return]


class Sources:
    BODY, SPACE = Source("body", "the loop body"), Source("space", "the space")

    def __init__(self, body: Any, space: Any) -> None:
        self.objects: dict[str, Any] = {"body": body, "space": space}  # as they are in this call
        self.binder = Binder([], {})
        self.params: dict[ir.Param, Source] = {}
        self._param_of: dict[tuple[str, ir.Type], ir.Param] = {}
        self._steps: dict[tuple[str, tuple[str, ...]], str] = {}

    def __getitem__(self, source: Source) -> Any:
        return self.objects[source.variable]

    def constant(self, thing: Any, label: str = "", fixed: bool = True) -> Source:
        """With `fixed=False` the object is the same in each call, but what it holds may change."""
        return Source(self._hold(thing), label, fixed)

    def read(self, template: str, *operands: Any, label: str | None = None) -> Source:
        """Evaluates an expression, now and in each later call. An operand that is no Source is a constant."""
        variables, first_label, fixed = self._name(operands)
        key, label = (template, variables), first_label if label is None else label
        if key not in self._steps:
            found = as_function(template, len(variables))(*map(self.objects.__getitem__, variables))
            if fixed:
                return self.constant(found, label)
            self.objects[self._record(key, f"v{len(self._steps)}")] = found
        return Source(self._steps[key], label)

    def require(self, template: str, *operands: Any) -> None:
        """Notes a condition that holds now, and on which the compiled loop relies."""
        variables, _, fixed = self._name(operands)
        if not fixed and (template, variables) not in self._steps:
            self._record((template, variables), "")

    def pin(self, source: Source) -> Any:
        """The value of something small and comparable, on which the compiled loop now relies."""
        self.require("{} == {}", source, self[source])
        return self[source]

    def param(self, type_: ir.Type, source: Source) -> ir.Value:
        """A Python bool, int or float that the type holds, as an IR value."""
        if source.fixed:
            return ir.const(type_, self[source])
        if (source.variable, type_) not in self._param_of:
            param = self._param_of[source.variable, type_] = ir.Param(type_, source.label)
            self.params[param] = source
        return self._param_of[source.variable, type_]

    def keep_constants(self) -> None:
        """Completes the binder. A step, a result or a failure's message may name any constant."""
        self.binder.constants.update({name: thing for name, thing in self.objects.items() if name.startswith("k")})

    def _hold(self, thing: Any) -> str:
        self.objects[variable := f"k{id(thing):x}"] = thing
        return variable

    def _name(self, operands: tuple[Any, ...]) -> tuple[tuple[str, ...], str, bool]:
        """The operands' variables, the first label among them, and whether all are fixed."""
        variables, label, fixed = [], "", True
        for each in operands:
            if isinstance(each, Source):
                label, fixed = label or each.label, fixed and each.fixed
            variables.append(each.variable if isinstance(each, Source) else self._hold(each))
        return tuple(variables), label, fixed

    def _record(self, key: tuple[str, tuple[str, ...]], target: str) -> str:
        self._steps[key] = target
        self.binder.steps.append(Step(target or None, *key))
        return target
