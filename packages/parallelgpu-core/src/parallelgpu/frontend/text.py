"""A `str` or `bytes` whose contents are not known when compiling. `library.strings` has their operations."""

from typing import TYPE_CHECKING

from .. import ir
from .numbers import integer
from .values import Sequence, Val, value_class

if TYPE_CHECKING:
    from .compiler import Compiler
    from .failures import Reader


@value_class
class Character(Sequence):
    """A `str` of length 1."""

    point: ir.Value  # an i64

    @property
    def python_type(self) -> type:
        return str

    def length(self, c: "Compiler") -> ir.Value:
        return ir.const(ir.I64, 1)

    def item(self, c: "Compiler", position: ir.Value) -> Val:
        return self

    def to_python(self, read: "Reader") -> str:
        return chr(read.scalar(self.point))


@value_class
class Text(Sequence):
    """Code points or bytes, evenly spaced in a storage."""

    cls: type  # str or bytes
    storage: ir.Storage
    unit: ir.Type  # unsigned; `start` and `step` count in it
    start: ir.Value
    count: ir.Value
    step: ir.Value = ir.const(ir.I64, 1)

    @property
    def python_type(self) -> type:
        return self.cls

    def length(self, c: "Compiler") -> ir.Value:
        return self.count

    def item(self, c: "Compiler", position: ir.Value) -> Val:
        offset = c.build.op("add", self.start, c.build.op("mul", position, self.step))
        code = c.build.cast(c.build.load(self.unit, self.storage, offset), ir.I64)
        return Character(code) if self.cls is str else integer(code)
