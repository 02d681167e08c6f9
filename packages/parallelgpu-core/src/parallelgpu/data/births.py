"""Tells apart the lists and instances that a loop makes, so that one which it stores twice arrives as one.

Each store makes a copy. In a body that may store an object twice, every object gets a *birth* that no other has.
"""

from typing import Any

import numpy as np

from ..errors import unsupported
from ..frontend.compiler import Compiler
from ..frontend.flow import Register
from ..frontend.numbers import Number, integer
from ..frontend.values import NONE, UNBOUND, Identity, Tuple, Val
from .heap import Heap
from .lessons import Lessons, Recompile
from .schema import Schema

_LATEST = Register(-1, "births")


def next_birth(c: Compiler) -> Val:
    """The iteration's rank, and how many objects it has made; or None where that is not needed."""
    if Births not in c.service(Lessons):
        return NONE
    latest: Any = c.split(c.state.get(_LATEST, UNBOUND), lambda x: x if isinstance(x, Number) else integer(0))
    c.state[_LATEST] = integer(c.build.op("add", latest.bits, 1))
    return Tuple((Number(np.uint64, c.rank()), c.state[_LATEST]))


class Births:
    """Finds whether they are needed. Get it with `Compiler.service`."""

    def __init__(self, c: Compiler) -> None:
        self._lessons, self._stored = c.service(Lessons), set[Identity]()

    def note_store(self, value: Val, heap: Heap) -> None:
        identity: Identity | None = getattr(value, "identity", None)
        if identity and not identity.ambiguous and identity not in self._stored and Births not in self._lessons:
            self._stored.add(identity)
        elif heap.schema is not self._lessons[Schema]:  # births are unique only within one call
            unsupported(
                f"store this {value.python_type.__name__} in a graph, since it may be stored elsewhere too",
                "Store a new one in each place, or what graph.new() gives.",
            )
        elif Births not in self._lessons:
            self._lessons[Births] = True
            raise Recompile
