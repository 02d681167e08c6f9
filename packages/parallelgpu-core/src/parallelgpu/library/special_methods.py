"""Looking up and calling the special methods of a value."""

from collections.abc import Callable
from typing import Any

from ..frontend.compiler import Compiler
from ..frontend.values import Val


def special_name(function: Callable[..., Any]) -> str:
    return function.__name__.rstrip("_")


def by_method(function: Callable[..., Any], name: str, c: Compiler, owner: Val, /, *args: Val, **keywords: Val) -> Val:
    """`function(owner, *args)`, which Python answers with one special method."""
    return c.call(c.method(owner, name) or c.fail_like(function, owner, *args), *args, **keywords)


def is_overridden(owner: Val, name: str) -> bool:
    return not hasattr(getattr(owner.python_type, name, None), "__objclass__")
