"""`range` objects."""

from typing import TYPE_CHECKING, Any

from .. import ir
from .numbers import integer
from .values import Sequence, Val, value_class

if TYPE_CHECKING:
    from .compiler import Compiler
    from .failures import Reader


@value_class
class Range(Sequence):
    """Its cursor is the item itself, so that interval analysis sees the item compared with `stop`."""

    start: ir.Value
    stop: ir.Value
    step: ir.Value

    @property
    def python_type(self) -> type:
        return range

    def attribute(self, c: "Compiler", name: str) -> Val | None:
        return integer(getattr(self, name)) if name in ("start", "stop", "step") else None

    def to_python(self, read: "Reader") -> Any:
        return range(*map(read.scalar, (self.start, self.stop, self.step)))

    def length(self, c: "Compiler") -> ir.Value:
        op, cast = c.build.op, c.build.cast
        rising = op("lt", 0, self.step)
        low, high = op("select", rising, self.start, self.stop), op("select", rising, self.stop, self.start)
        span = cast(op("sub", op("max", high, low), low), ir.U64)
        stride = cast(op("select", rising, self.step, op("sub", 0, self.step)), ir.U64)
        return cast(op("quot", op("add", span, op("sub", stride, 1)), stride), ir.I64)

    def item(self, c: "Compiler", position: ir.Value) -> Val:
        return integer(c.build.op("add", self.start, c.build.op("mul", position, self.step)))

    def first_cursor(self) -> ir.Value:
        return self.start

    def is_past_end(self, c: "Compiler", cursor: ir.Value) -> ir.Value:
        op = c.build.op
        return op("select", op("lt", 0, self.step), op("le", self.stop, cursor), op("le", cursor, self.stop))

    def next_cursor(self, c: "Compiler", cursor: ir.Value) -> ir.Value:
        following = c.build.op("add", cursor, self.step)
        if isinstance(self.step, ir.Const) and abs(self.step.value) == 1:
            return following
        return c.build.op("select", c.build.op("add_overflows", cursor, self.step), self.stop, following)

    def item_at_cursor(self, c: "Compiler", cursor: ir.Value) -> Val:
        return integer(cursor)
