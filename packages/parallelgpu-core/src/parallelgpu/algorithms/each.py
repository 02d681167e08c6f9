"""`Gpu.for_each`."""

from collections.abc import Callable, Set
from functools import partial
from typing import Any

import numpy as np

from ..data.captures import sort_instances
from ..runtime.engine import Engine, check_body
from .graphs import Graph


def _visit(body: Callable[[Any], Any], items: Any, position: int) -> None:
    body(items[position])


def _has_positions(engine: Engine, items: Any) -> bool:
    """Whether a loop body that indexes it finds what a `for` loop does."""
    if isinstance(items, Set) or hasattr(items, "keys"):
        return False
    return hasattr(items, "__dlpack__") or engine.registry.sorter(type(items)) is not sort_instances


def for_each(engine: Engine, items: Any, body: Callable[[Any], Any]) -> None:
    check_body(body)
    if type(items) is not np.ndarray:
        items = items.roots if isinstance(items, Graph) else items if _has_positions(engine, items) else list(items)
    engine.run(len(items), partial(_visit, body, items))
