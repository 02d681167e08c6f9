"""`bytearray`, `array.array` and `memoryview`, which a loop uses in place."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from .. import ir
from ..errors import unsupported
from ..frontend.compiler import Compiler
from ..frontend.sources import Source
from ..frontend.values import Sequence, Val, value_class
from .arrays import Array, capture_array


@value_class
class Unboxed(Sequence):
    """An array of one axis whose items are Python's scalars, not NumPy's."""

    cls: type
    array: Array

    @property
    def python_type(self) -> type:
        return self.cls

    def length(self, c: Compiler) -> ir.Value:
        return self.array.length(c)

    def item(self, c: Compiler, position: ir.Value) -> Val:
        return c.call(c.method(self.array.item(c, position), "item") or unsupported("use a buffer of records"))


def view_of(buffer: Any) -> NDArray[Any]:
    return np.asarray(memoryview(buffer))


def capture_buffer(c: Compiler, source: Source) -> Val:
    array = capture_array(c, c.sources.read("{}({})", view_of, source))
    if len(array.shape) != 1:
        unsupported(f"use `{source.label}`, a memoryview with {len(array.shape)} axes", "Capture np.asarray() of it.")
    return Unboxed(type(c.sources[source]), array)
