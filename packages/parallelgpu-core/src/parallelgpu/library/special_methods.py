"""Looking up and calling the special methods of a value."""

from collections.abc import Callable
from types import FunctionType
from typing import Any

from ..frontend.compiler import Compiler
from ..frontend.flow import Join
from ..frontend.values import Container, Deferred, Static, Val


def special_name(function: Callable[..., Any]) -> str:
    return function.__name__.rstrip("_")


def by_method(function: Callable[..., Any], name: str, c: Compiler, owner: Val, /, *args: Val, **keywords: Val) -> Val:
    """`function(owner, *args)`, which Python answers with one special method."""
    return c.call(method_of(c, owner, name) or c.fail_like(function, owner, *args), *args, **keywords)


def method_of(c: Compiler, owner: Val, name: str) -> Val | None:
    """Refuses one that a local collection has in Python, but not in a loop."""
    found = c.method(owner, name)
    return owner.attribute(c, name) if found is None and isinstance(owner, Container) else found


def is_in_python(cls: type, name: str) -> bool:
    """Whether a class has the method, and from a `def`."""
    return isinstance(getattr(cls, name, None), FunctionType)


def catching(c: Compiler, kinds: Any, run: Callable[[], Val], instead: Val) -> Val:
    """For the protocols that an exception ends: `run()`, or `instead` where that raises one of `kinds`."""
    done, outer = Join(), c.on_failure

    def catch(error: Val) -> None:
        kind = error.function if isinstance(error, Deferred) else error
        if isinstance(kind, Static) and isinstance(kind.object, type) and issubclass(kind.object, kinds):
            c.leave(done, instead)
        outer(error)

    c.on_failure = catch
    try:
        return c.until(done, run)
    finally:
        c.on_failure = outer
