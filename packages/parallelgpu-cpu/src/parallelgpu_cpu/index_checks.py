"""In scalar code, one comparison tells that an index neither counts from the end nor is out of range."""

from parallelgpu.ir import I64, U64, Block, Body, Builder, Const, If, Op, Param, Rewriter, Value


class IndexShortcuts(Rewriter):
    def __init__(self, build: Builder | None = None) -> None:
        super().__init__(build)
        self._replaced: list[tuple[Value, Value]] = []

    def body(self, body: Body) -> None:
        mark = len(self._replaced)
        super().body(body)
        while len(self._replaced) > mark:  # what replaced it is visible no further
            position, original = self._replaced.pop()
            self.values[position] = original

    def op(self, op: Op, args: list[Value]) -> Value:
        result = super().op(op, args)
        if op.name == "cast" and op.type.kind == "u" and isinstance(args[0], Param):
            self._limit(result)  # now, so that no loop has to work it out
        return result

    def _limit(self, length: Value) -> Value:
        """What no negative index is below, as an unsigned number."""
        return self.build.op("min", self.build.cast(length, U64), I64.high)

    def branch(self, branch: If, condition: Value) -> None:
        match branch.args[0]:
            case Op(name="le", args=(length, Op(name="cast", args=(Op(name="select") as position,)))) if (
                branch.is_check and length.type.kind == "u" and length.type.bits == position.type.bits
            ):
                match position.args:
                    case (Op(name="lt", args=(tested, Const(value=0))), _, index) if tested is index:
                        return self._take_shortcut(branch, condition, position, length)
        return super().branch(branch, condition)

    def _take_shortcut(self, check: If, condition: Value, position: Op, length: Value) -> None:
        build, end = self.build, Block([Value(I64)])  # which saves widening it for an address
        index, length, wrapped = (self.values.get(each, each) for each in (position.args[2], length, position))
        wide = build.cast(index, I64)
        unusual = build.op("le", self._limit(length), build.cast(wide, U64))
        with build.nest(end):
            with build.nest(If((unusual,), rare=True)):
                super().branch(check, condition)
                if build.reachable:
                    build.jump(end, [build.cast(wrapped, I64)])
            build.jump(end, [wide])
        self._replaced.append((position, wrapped))
        self.values[position] = build.cast(end.params[0], position.type, exact=True)
