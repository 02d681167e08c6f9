"""Gives counted loops the form that suits vector code: short ones are unrolled, and lanes share their counts."""

from collections.abc import Mapping, Sequence
from itertools import takewhile

from parallelgpu.ir import (
    BOOL,
    FALSE,
    I32,
    I64,
    OPERATIONS,
    Access,
    Body,
    Const,
    If,
    Kernel,
    Loop,
    Op,
    Param,
    Repeat,
    Rewriter,
    Value,
    const,
    walk,
)

from .counting import Count, Terms, count_of, terms_of

_MOST_UNROLLED = 8  # passes
_UNROLLING_BUDGET = 150  # statements
_FUNCTION_SIZE = 30


def reshape_loops(kernel: Kernel, constants: Mapping[Param, int]) -> Kernel:
    """`constants` replace some of the parameters."""
    reshaper = _Reshaper(kernel)
    reshaper.values.update({param: const(param.type, number) for param, number in constants.items()})
    return reshaper.rewrite(kernel)


def telling_params(kernel: Kernel) -> set[Value]:
    """The strides, and the lengths of loops that could be unrolled. Either is better known, if it is small."""
    telling: list[Value | None] = []
    for each in walk(kernel.body):
        if isinstance(each, Access):
            products = [term for term in terms_of((each.args[0], 1)) if isinstance(term, Op) and term.name == "mul"]
            telling += [term for product in products for arg in product.args for term in terms_of((arg, 1))]
        elif (
            isinstance(each, Loop)
            and (count := count_of(_without_leading_invariants(each)[1]))
            and _can_unroll(count, 3)
        ):
            length = terms_of((count.end, 1), (count.first, -1))
            telling += length if all(isinstance(term, Param | None) for term in length) else ()
    return {each for each in telling if isinstance(each, Param) and each.type.kind == "i"}


def _without_leading_invariants(loop: Loop) -> tuple[Body, Loop]:
    """The end of a count may be worked out inside the loop, just before its test."""
    ops: Body = [*takewhile(lambda each: isinstance(each, Op) and set(loop.params).isdisjoint(each.args), loop.body)]
    return ops, Loop(loop.params, loop.args, loop.body[len(ops) :])


def _can_unroll(count: Count, passes: int) -> bool:
    sizes = [_FUNCTION_SIZE if isinstance(x, Op) and OPERATIONS[x.name].approximate else 1 for x in count.statements]
    return count.is_innermost and passes <= _MOST_UNROLLED and passes * sum(sizes) <= _UNROLLING_BUDGET


class _Reshaper(Rewriter):
    def __init__(self, kernel: Kernel) -> None:
        super().__init__()
        self._counters: dict[Op, Value] = {}  # what stands for the counter of a loop that has a new one
        self._fixed: set[Value | None] = {None, *kernel.params}
        for each in walk(kernel.body):
            if isinstance(each, Op) and all(isinstance(arg, Const) or arg in self._fixed for arg in each.args):
                self._fixed.add(each)

    def op(self, op: Op, args: list[Value]) -> Value:
        result = super().op(op, args)
        if op in self._counters:
            self.values[self._counters[op]] = result
        return result

    def loop(self, loop: Loop) -> None:
        invariants, loop = _without_leading_invariants(loop)
        self.body(invariants)
        count = count_of(loop)
        if count and count.counter.type is I32:  # so that its length cannot overflow an i64
            length = terms_of((count.end, 1), (count.first, -1))
            passes = self._total(length) if length.keys() <= self._fixed else None
            if isinstance(passes, Const) and _can_unroll(count, passes.value):
                return self._unroll(count, passes.value)
            if passes and not (isinstance(count.first, Const) or count.first in self._fixed):
                self.values[count.test] = FALSE
                loop = self._with_shared_count(count, passes)
        return super().loop(loop)

    def _total(self, terms: Terms) -> Value:
        build = self.build
        total: Value = const(I64, 0)
        for value, factor in terms.items():
            term = build.cast(self.values.get(value, value), I64) if value else const(I64, 1)
            total = build.op("add", total, build.op("mul", term, factor))
        return total

    def _unroll(self, count: Count, passes: int) -> None:
        loop = count.loop
        self.values.update(zip(loop.params, self.args(loop), strict=True))
        self.values[count.test] = FALSE
        for _ in range(passes):
            self.body(count.rest[:-1])
            if not self.build.reachable:
                return
            self.values.update(zip(loop.params, self.args(loop.body[-1]), strict=True))
        self.body(count.exit)

    def _with_shared_count(self, count: Count, passes: Value) -> Loop:
        """Makes all lanes leave a window such as `range(i - r, i + r + 1)` together, by counting its passes."""
        loop, number = count.loop, Value(I64)
        done, following = Op(BOOL, "le", (passes, number)), Op(I64, "add", (number, const(I64, 1)), exact=True)
        distance = Op(I32, "cast", (number,), exact=True)
        counter = Op(I32, "add", (count.first, distance), exact=True)
        self._counters[counter] = count.counter

        def swapped(values: Sequence[Value], new: Value) -> tuple[Value, ...]:
            return tuple(new if param is count.counter else old for param, old in zip(loop.params, values, strict=True))

        body: Body = [done, If((done,), [distance, counter, *count.exit]), distance, counter, *count.rest[:-1]]
        body += [following, Repeat(swapped(loop.body[-1].args, following))]
        return Loop(list(swapped(loop.params, number)), swapped(loop.args, const(I64, 0)), body)
