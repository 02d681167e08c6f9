"""Gives the arguments of a call to a Python function's parameters."""

import inspect
from typing import TYPE_CHECKING, Any, NoReturn

from ..bytecode import intrinsics
from ..errors import unsupported
from .values import Container, Function, Static, Tuple, Val

if TYPE_CHECKING:
    from .compiler import Compiler


def bind(c: "Compiler", function: Function, args: tuple[Val, ...], keywords: dict[str, Val]) -> dict[str, Val]:
    code = function.code
    count, names = code.co_argcount, iter(code.co_varnames)
    positional, named = [next(names) for _ in range(count)], [next(names) for _ in range(code.co_kwonlyargcount)]
    bound, extra = dict(zip(positional, args, strict=False)), dict(keywords)

    def refuse(problem: str, *details: Any) -> NoReturn:
        if function.home.fixed:
            unsupported("make this call with these arguments")
        c.fail_with(TypeError, "{}() " + problem, *map(Static, (code.co_qualname, *details)))

    if code.co_flags & inspect.CO_VARARGS:
        bound[next(names)] = Tuple(args[count:])
    elif len(args) > count:
        refuse("takes {} positional arguments but {} were given", count, len(args))
    for name in positional[code.co_posonlyargcount :] + named:
        if name in extra and name in bound:
            refuse("got multiple values for argument {!r}", name)
        if name in extra:
            bound[name] = extra.pop(name)
    if code.co_flags & inspect.CO_VARKEYWORDS:
        pairs = [each for name, value in extra.items() for each in (Static(name), value)]
        bound[next(names)] = c.apply(intrinsics.make_dict, *pairs)
    elif extra:
        refuse("got an unexpected keyword argument {!r}", next(iter(extra)))
    for position, name in enumerate(positional + named):
        if name not in bound:
            default = _default(c, function, name, position - count if position < count else name)
            bound[name] = default or refuse("missing a required argument: {!r}", name)
    return bound


def _default(c: "Compiler", function: Function, name: str, key: int | str) -> Val | None:
    """`key` is a position from the end, or the name of a keyword-only parameter."""
    local = function.defaults if isinstance(key, int) else function.keyword_defaults
    if isinstance(local, Tuple) and isinstance(key, int):
        return local.items[key] if -key <= len(local.items) else None
    if local is not None:
        return local.as_dict().get(name) if isinstance(local, Container) else None
    defaults = c.sources.read("{}.__defaults__" if isinstance(key, int) else "{}.__kwdefaults__", function.home)
    try:
        return c.capture(c.sources.read("{}[{}]", defaults, key, label=name))
    except (LookupError, TypeError):
        c.sources.pin(c.sources.read("len({} or ())", defaults))
        return None
