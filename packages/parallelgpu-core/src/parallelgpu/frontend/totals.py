"""Follows a captured name that a loop updates, as in `nonlocal total; total += x`, from its read to its assignment."""

import operator
from collections.abc import Hashable
from typing import TYPE_CHECKING, Any, NoReturn

from ..errors import CompileError
from .sources import Source
from .values import Static, Val, value_class

if TYPE_CHECKING:
    from .compiler import Compiler

_OPERATIONS: dict[Any, str] = {min: "min", max: "max"} | {
    getattr(operator, f"__{prefix}{name}__"): name
    for name in ("add", "sub", "and", "or", "xor")
    for prefix in ("", "i")
}


def accumulate(*args: Any) -> None:
    """Stands for a rule that `algorithms` supplies: of a Place, an operation's name and its operand."""


def refuse(name: str) -> NoReturn:
    raise CompileError(
        f"a loop cannot assign to the captured name `{name}`, except to add up a total that it does not otherwise read",
        f"Write `{name} += x` (or -=, &=, |=, ^=), or `{name} = max({name}, x)` (or min), with one operation "
        "throughout. For anything else, store into an element of an array or a list, or use gpu.reduce().",
    )


@value_class
class Place(Val):
    name: str
    holder: Source  # gives the cell, or the module's globals


@value_class
class Total(Place):
    """Has no value in the loop. It only gathers updates, until it is assigned back to its name."""

    operations: tuple[str, ...] = ()
    operands: tuple[Val, ...] = ()

    @property
    def python_type(self) -> type:
        refuse(self.name)

    def to_python(self, read: Any) -> Any:
        return f"<{self.name}>"

    def updated(self, function: Val, args: list[Val]) -> "Total":
        """`function(*args)`, where this is one of `args`."""
        operation = _OPERATIONS.get(function.object) if isinstance(function, Static) else None
        others = tuple([arg for arg in args if not isinstance(arg, Total)])
        if not (operation and 0 < len(others) == len(args) - 1) or (operation == "sub" and args[0] is not self):
            refuse(self.name)
        at = args.index(self) if operation in ("min", "max") else 0  # the operands before the total win a tie
        operations = (f"r{operation}",) * at + (operation,) * (len(others) - at)
        operands = others[:at][::-1] + others[at:]
        return Total(self.name, self.holder, self.operations + operations, self.operands + operands)


class CapturedNames:
    """How one compilation uses each cell and global. Get it with `Compiler.service`."""

    def __init__(self, c: "Compiler") -> None:
        self.c = c
        self._uses: dict[Hashable, str] = {}

    def note(self, holder: object, name: str, use: str) -> None:
        """`use` is "read" or an operation. Updates commute only if they are all of one kind, and nothing looks."""
        use = {"sub": "add", "rmin": "min", "rmax": "max"}.get(use, use)
        if self._uses.setdefault((id(holder), name), use) != use:
            refuse(name)

    def assign(self, holder: Source, name: str, value: Val) -> Val:
        if not (isinstance(value, Total) and (value.holder, value.name) == (holder, name)):
            refuse(name)
        for operation, operand in zip(value.operations, value.operands, strict=True):
            self.note(self.c.sources[holder], name, operation)
            self.c.apply(accumulate, Place(name, holder), Static(operation), operand)
        return value
