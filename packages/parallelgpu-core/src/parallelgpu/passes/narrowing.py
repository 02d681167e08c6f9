"""Rewrites a kernel by what interval analysis found: no needless checks, and 32-bit integers where they suffice."""

from dataclasses import replace
from itertools import repeat

from ..ir import BOOL, I32, U32, Access, Const, Kernel, Op, Rewriter, Statement, Storage, Type, Value, const, unsigned
from .intervals import Interval
from .ranges import Ranges
from .symbols import value_of

_MODULAR = {"add", "sub", "mul", "and", "or", "xor"}  # the result's low bits depend only on the operands'
_MAY_WRAP = {"add", "sub", "mul", "shl", "cast"}
_KEEP_VALUES = {  # these mean the same in any type that holds their operands and their result
    *("min", "max", "quot", "rem", "floordiv", "mod", "shl", "shr", "eq", "ne", "lt", "le", "from_end", "outside"),
}
_TRUNCATION_DEPTH = 12


def narrow(kernel: Kernel, ranges: Ranges) -> Kernel:
    narrower = _Narrower(ranges)
    indices = [Value(I32) if narrower.fits(ranges.ranges[index], I32) else index for index in kernel.indices]
    for old, new in zip(kernel.indices, indices, strict=True):
        narrower.values[old] = narrower.build.cast(new, old.type, exact=True)
    return replace(narrower.rewrite(kernel), indices=indices)


class _Narrower(Rewriter):
    def __init__(self, ranges: Ranges) -> None:
        super().__init__()
        self.ranges, self.fits, self.holds = ranges, ranges.arithmetic.fits, ranges.assumptions.holds

    def args(self, statement: Statement) -> list[Value]:
        args = super().args(statement)
        for position, (low, high) in enumerate(self.ranges.operands.get(statement, ())):
            if isinstance(low, int) and low == high and args[position].type.kind != "f":
                args[position] = const(args[position].type, low)
        return args

    def param_type(self, param: Value) -> Type:
        interval = self.ranges.ranges.get(param)
        return (interval and _is_wide(param.type) and self._narrowest(interval)) or param.type

    def place(self, access: Access) -> tuple[Storage, Value]:
        storage, offset = super().place(access)
        known = self.ranges.operands.get(access)
        if storage.space != "global" or (known and self.fits(known[0], I32)):
            offset = self.build.cast(offset, I32, exact=True)
        return storage, offset

    def op(self, op: Op, args: list[Value]) -> Value:
        operands, build, common = self.ranges.operands.get(op), self.build, args[-1].type
        if operands and op.name == "cast" and common.kind == "f" and self.param_type(op) is I32:
            return build.cast(build.cast(args[0], I32), op.type, exact=True)
        if operands is None or common.kind in "bf" or op.name == "bitcast":
            return super().op(op, args)
        root, offset = self.ranges.root(op)
        if op.name == "from_end" and root is not op:
            return args[0]
        if op.name in ("min", "max") and root is not op:
            return args[0] if self.ranges.root(op.args[0]) == (root, offset) else args[1]
        operands = tuple(map(_tightened, operands, args))
        if op.name == "cast":
            return self._cast(op, args[0], operands[0])
        result = self.ranges.ranges[root].shifted(offset)
        if op in self.ranges.exact:
            result = self.ranges.ranges[op]
        if op.name == "select":
            small = _is_wide(common) and self._narrowest(result)
            arms = [build.cast(arm, small or common, exact=True) for arm in args[1:]]
            return build.cast(build.op("select", args[0], *arms), common, exact=True)
        exact = op.name in _MAY_WRAP and (op.exact or op in self.ranges.exact)
        if _is_wide(common) and (op.name in _MODULAR or op.name in _KEEP_VALUES):
            if small := self._type_for(op, operands, result):
                args = [build.cast(arg, small, exact=True) for arg in args]
            elif op.name in _MODULAR and (small := self._narrowest(result)):
                args, exact = [self._low_bits(arg, small, {}) for arg in args], False
        return build.cast(self._compute(op.name, args, operands, exact), op.type, exact=True)

    def _narrowest(self, *intervals: Interval) -> Type | None:
        for small in (I32, U32):
            if all(map(self.fits, intervals, repeat(small))):
                return small
        return None

    def _type_for(self, op: Op, operands: tuple[Interval, ...], result: Interval) -> Type | None:
        """A 32-bit type in which an operation has the same operands and the same result."""
        if op.type is not BOOL and op not in self.ranges.exact:
            return None
        small = self._narrowest(*operands, result)
        if op.name in ("shl", "shr"):
            return small if small and self.holds(operands[1].high, 31) else None
        return None if small is U32 and op.name in ("from_end", "outside") else small

    def _cast(self, op: Op, value: Value, interval: Interval) -> Value:
        if op in self.ranges.exact:
            return self.build.cast(value, op.type, exact=True)
        if op.type.kind == "f":
            small = _is_wide(value.type) and self._narrowest(interval)
            return self.build.cast(self.build.cast(value, small or value.type, exact=True), op.type)
        return self.build.cast(
            self._low_bits(value, U32, {}) if op.type.size <= 4 < value.type.size else value, op.type
        )

    def _compute(self, name: str, args: list[Value], operands: tuple[Interval, ...], exact: bool) -> Value:
        build, type_ = self.build, args[0].type
        if name in ("floordiv", "mod") and self.holds(1, operands[1].low):
            (a, b), (dividend, divisor) = args, operands
            if name == "mod" and not isinstance(b, Const) and self._wraps_once(dividend, divisor):
                if not self.holds(dividend.high, divisor.low - 1):
                    a = build.op("select", build.op("le", b, a), build.op("sub", a, b), a)
                return a if self.holds(0, dividend.low) else build.op("from_end", a, b)
            if self.holds(0, dividend.low):
                a, b = (build.cast(arg, unsigned(type_), exact=True) for arg in args)
                by_shifts = isinstance(b, Const) and b.value.bit_count() == 1
                return build.op(name if by_shifts else "rem" if name == "mod" else "quot", a, b)
        return build.op(name, *args, exact=exact)

    def _wraps_once(self, dividend: Interval, divisor: Interval) -> bool:
        """As `(i + 1) % n` does. A range that is not about as long as the divisor only does so by chance."""
        length, period = value_of(dividend.high) - value_of(dividend.low) + 1, value_of(divisor.low)
        alike = divisor.is_point and abs(length - period) <= 2 + period // 8
        return alike and self.holds(-divisor.low, dividend.low) and self.holds(dividend.high, 2 * divisor.low - 1)

    def _low_bits(self, value: Value, small: Type, done: dict[Value, Value], depth: int = 0) -> Value:
        """Redoes in 32 bits the arithmetic that made a wide value, so that the wide operations may die."""
        if value not in done:
            by_constant = isinstance(value, Op) and value.name == "shl" and isinstance(value.args[1], Const)
            modular = isinstance(value, Op) and (value.name in _MODULAR or (by_constant and value.args[1].value < 32))  # type: ignore[attr-defined]
            if isinstance(value, Op) and modular and depth < _TRUNCATION_DEPTH:
                args = [self._low_bits(arg, small, done, depth + 1) for arg in value.args]
                done[value] = self.build.op(value.name, *args)
            else:
                done[value] = self.build.cast(value, small)
        return done[value]


def _is_wide(type_: Type) -> bool:
    return type_.size == 8 and type_.kind != "f"


def _tightened(interval: Interval, value: Value) -> Interval:
    """A loop's parameter may have become narrow after its uses were analysed."""
    if isinstance(value, Op) and value.name == "cast" and value.exact:
        source = value.args[0].type
        return Interval(source.low, source.high).meet(interval)
    return interval
