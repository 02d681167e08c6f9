"""The table that says what library functions and the methods of built-in types mean. `library` fills it."""

from collections.abc import Callable, Hashable
from dataclasses import dataclass
from typing import Any, TypeVar

F = TypeVar("F", bound=Callable[..., Any])


@dataclass(frozen=True, eq=False)
class Rule:
    """A *lowering* runs at compile time: it takes the Compiler and Vals, and gives a Val.

    A *plain* rule is ordinary Python, compiled like any helper.
    """

    function: Callable[..., Any]
    name: str
    plain: bool = False
    fold: Callable[..., Any] | None = None  # called instead, at compile time, when every argument is a constant
    unions: bool = False  # a lowering takes Unions whole, and is not run once for each option
    low_bits: bool = False  # a lowering takes ints that may have overflowed, and Pending objects
    is_property: bool = False

    def __call__(self, *args: Any, **keywords: Any) -> Any:
        raise TypeError(f"{self.name} only has a meaning inside a compiled loop")


# A key is a function or a class, or (class, name) for a method, an operator or a property.
RULES: dict[Hashable, Rule] = {}


def name_of(target: Any) -> str:
    if isinstance(target, tuple):
        return f"{target[0].__name__}.{target[1]}"
    name, module = getattr(target, "__qualname__", None) or repr(target), getattr(target, "__module__", None)
    return name if module in (None, "builtins", "__main__") else f"{module.lstrip('_')}.{name}"


def rule_for(target: Any) -> Rule | None:
    if isinstance(target, Rule):
        return target
    return RULES.get(target) if callable(target) and type(target).__hash__ is not None else None


def lowers(*targets: Any, pure: bool = False, **traits: bool) -> Callable[[F], F]:
    """Registers a lowering. `pure` lets the real function answer for constant arguments."""

    def register(function: F) -> F:
        for target in targets:
            real = getattr(*target) if pure and isinstance(target, tuple) else target
            RULES[target] = Rule(function, name_of(target), fold=real if pure else None, **traits)
        return function

    return register


def implements(*targets: Any, pure: bool = False, **traits: bool) -> Callable[[F], F]:
    """Registers a plain rule."""
    return lowers(*targets, pure=pure, plain=True, **traits)


def intrinsic(function: Callable[..., Any]) -> Rule:
    """A lowering for plain rules to call."""
    return Rule(function, function.__name__)


def raw_intrinsic(function: Callable[..., Any]) -> Rule:
    """An intrinsic with `low_bits`."""
    return Rule(function, function.__name__, low_bits=True)
