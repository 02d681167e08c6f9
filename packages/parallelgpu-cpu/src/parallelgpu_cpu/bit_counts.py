"""Python long had no `bit_count`, so programs count bits by `while v: v &= v - 1`. That loop is one instruction."""

from parallelgpu.ir import Builder, Const, If, Jump, Loop, Op, Repeat, Value, unsigned, walk


def last_values(build: Builder, loop: Loop, firsts: list[Value]) -> list[Value] | None:
    """Of the parameters of such a loop, as they are in the pass that leaves it."""
    match [each for each in walk(loop.body) if not isinstance(each, Op)]:
        case [If(args=(Op(name="eq" | "le", args=(tested, Const(value=0))) as test,)), Jump(), Repeat(args=nexts)]:
            bits = _before_widening(tested)
        case _:
            return None
    pairs = dict(zip(loop.params, nexts, strict=True))
    steps = {param: step for param, following in pairs.items() if (step := _step(param, following))}
    if pairs.keys() - steps.keys() != {bits} or not _clears_lowest(bits, pairs[bits]):
        return None
    first = firsts[loop.params.index(bits)]
    last = build.op("select", build.op(test.name, build.cast(first, tested.type), 0), first, 0)
    passes = build.op("popcount", build.cast(build.op("xor", first, last), unsigned(first.type)))
    return [
        last if param is bits else build.op("add", start, build.op("mul", build.cast(passes, param.type), steps[param]))
        for param, start in zip(loop.params, firsts, strict=True)
    ]


def _before_widening(value: Value) -> Value:
    match value:
        case Op(name="cast", args=(source,)) if source.type.size <= value.type.size and value.type.kind in "iu":
            return source
    return value


def _step(counter: Value, following: Value) -> int | None:
    match following:
        case Op(name="add", args=(previous, Const(value=int(step)))) if previous is counter:
            return step
    return None


def _clears_lowest(bits: Value, following: Value) -> bool:
    match following:
        case Op(name="and", args=(Op(name="sub", args=(previous, Const(value=1))), mask)):
            return previous is bits is mask
    return False
