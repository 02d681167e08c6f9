"""Plain rules for functions of arrays, which may take each argument's number of axes for a constant."""

from collections.abc import Callable, Iterator
from functools import partial
from typing import Any, cast

from ...data.arrays import Array
from ...frontend.compiler import Compiler
from ...frontend.rules import F, lowers
from ...frontend.values import Mapping, Tuple, Union, Val


def implements_by_rank(*targets: Any) -> Callable[[F], F]:
    """As `implements`, but compiled apart for each rank. A total that starts as 0 and gains rows has two."""

    def register(function: F) -> F:
        lowers(*targets, unions=True, low_bits=True)(partial(_call, function))
        return function

    return register


def _call(function: Any, c: Compiler, /, *args: Val, **keywords: Val) -> Val:
    given = Tuple((Tuple(args), Mapping.of(keywords)))
    if not (union := next(_of_several_ranks(given), None)):
        return c.apply(function, *args, **keywords)

    def call_with(option: Val) -> Val:
        args, keywords = cast(Any, _replaced(given, union, option)).items
        return _call(function, c, *args.items, **keywords.as_dict())

    return c.split(union, call_with)


def _of_several_ranks(value: Any) -> Iterator[Union]:
    if isinstance(value, Tuple | Mapping):
        for part in value.anatomy()[1]:
            yield from _of_several_ranks(part)
    elif isinstance(value, Union) and len({len(x.shape) if isinstance(x, Array) else 0 for x in value.options}) > 1:
        yield value


def _replaced(value: Any, old: Val, new: Val) -> Any:
    if isinstance(value, Tuple | Mapping):
        return value.map_parts(lambda part: _replaced(part, old, new))
    return new if value is old else value
