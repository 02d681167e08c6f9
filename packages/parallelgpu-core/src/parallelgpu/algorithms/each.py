"""`Gpu.for_each`."""

import operator
from collections.abc import Callable
from functools import partial
from typing import TYPE_CHECKING, Any

from ..data.captures import sort_instances
from ..frontend.compiler import Compiler
from ..frontend.numbers import Number
from ..frontend.rules import intrinsic
from ..frontend.values import Sequence, Val
from ..library.tuples import position_in

if TYPE_CHECKING:
    from ..runtime.engine import Engine


@intrinsic
def _item(c: Compiler, items: Val, position: Number) -> Val:
    """What a `for` loop gives in that round."""
    if isinstance(items, Sequence):
        return items.item(c, position_in(c, position, items.length(c), "there is no item {} among {}"))
    return c.apply(operator.getitem, items, position)


def _visit(body: Callable[[Any], Any], items: Any, position: int) -> None:
    body(_item(items, position))


def for_each(engine: "Engine", items: Any, body: Callable[[Any], Any]) -> None:
    if not callable(body):
        raise TypeError(f"a loop body is a function, not {body!r:.80}")
    # Any other iterable is walked here, on the host.
    if engine.registry.sorter(type(items)) is sort_instances and not hasattr(items, "__dlpack__"):
        items = list(items)
    engine.run(len(items), partial(_visit, body, items))
