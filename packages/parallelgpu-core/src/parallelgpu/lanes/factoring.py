"""Gives a group two axes where its body takes the lane apart, as `divmod(g.lane, 16)` does.

Both parts are then indices in their own right, so addresses that are made of them stay linear.
"""

from collections.abc import Iterator
from dataclasses import replace

from ..ir import I32, Const, Kernel, Op, Rewriter, Value, walk

_NARROWEST = 8  # a shorter last axis would leave a CPU's vectors half empty


def factor_lanes(kernel: Kernel) -> Kernel:
    if len(kernel.lanes) != 1:
        return kernel
    [(lane, size)], parts = kernel.lanes.items(), {op: _part(op) for op in _uses(kernel)}
    width = next((width for width, _ in parts.values() if _NARROWEST <= width < size and size % width == 0), 0)
    if not width:
        return kernel
    indices = Value(I32), Value(I32)
    factorer = _Factorer({op: indices[axis] for op, (divisor, axis) in parts.items() if divisor == width})
    op = factorer.build.op
    factorer.values[lane] = op("add", op("mul", indices[0], width, exact=True), indices[1], exact=True)
    return replace(factorer.rewrite(kernel), lanes={indices[0]: size // width, indices[1]: width})


def _uses(kernel: Kernel) -> Iterator[Op]:
    for each in walk(kernel.body):
        match each:
            case Op(args=(Op(name="cast", args=(lane,)) as whole, _)) if lane in kernel.lanes and whole.type.size >= 4:
                yield each


def _part(op: Op) -> tuple[int, int]:
    """A divisor, and 0 for the quotient or 1 for the remainder. The divisor is 0 for any other operation."""
    match op.name, op.args[1]:
        case "floordiv" | "mod", Const(value=divisor):
            return divisor, op.name == "mod"
        case "shr", Const(value=bits) if 0 <= bits < 32:
            return 1 << bits, 0
        case "and", Const(value=mask) if mask & (mask + 1) == 0:
            return mask + 1, 1
    return 0, 0


class _Factorer(Rewriter):
    def __init__(self, parts: dict[Op, Value]) -> None:
        super().__init__()
        self._parts = parts

    def op(self, op: Op, args: list[Value]) -> Value:
        return self.build.cast(self._parts[op], op.type) if op in self._parts else super().op(op, args)
