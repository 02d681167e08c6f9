"""Gives counted loops the form that suits vector code: short ones are unrolled, and lanes share their counts."""

from collections import ChainMap
from collections.abc import Mapping, Sequence
from dataclasses import replace
from itertools import takewhile

from parallelgpu.ir import (
    BOOL,
    FALSE,
    I32,
    I64,
    OPERATIONS,
    Access,
    Block,
    Body,
    Const,
    If,
    Jump,
    Kernel,
    Load,
    Loop,
    Op,
    Param,
    Repeat,
    Rewriter,
    Store,
    Value,
    const,
    walk,
)

from .bit_counts import last_values
from .counting import Count, add_up, count_of, terms_of

_MOST_UNROLLED = 8  # passes
_UNROLLING_BUDGET, _BUDGET_FOR_STORES = 150, 400  # statements
_FUNCTION_SIZE = 30


def reshape_loops(kernel: Kernel, constants: Mapping[Param, int], corners: Mapping[Value, Value]) -> Kernel:
    """`constants` replace some of the parameters. `corners` stand for each index's lowest value in a tile, if any."""
    reshaper = _Reshaper(kernel, corners)
    reshaper.values.update({param: const(param.type, number) for param, number in constants.items()})
    kernel = reshaper.rewrite(kernel)
    return reshape_loops(kernel, {}, corners) if reshaper.unrolled_within_a_loop else kernel  # which may now be short


def telling_params(kernel: Kernel) -> set[Value]:
    """The strides, and the lengths of loops that could be unrolled. Either is better known, if it is small."""
    telling: list[Value | None] = []
    for each in walk(kernel.body):
        if isinstance(each, Access):
            products = [term for term in terms_of((each.args[0], 1)) if isinstance(term, Op) and term.name == "mul"]
            telling += [term for product in products for arg in product.args for term in terms_of((arg, 1))]
        elif (
            isinstance(each, Loop)
            and (count := count_of(tested := _with_test_first(each)[1]) or count_of(tested, step=-1))
            and _can_unroll(count, 3)
        ):
            length = terms_of((count.end, 1), (count.first, -1))
            telling += length if all(isinstance(term, Param | None) for term in length) else ()
    return {each for each in telling if isinstance(each, Param) and each.type.kind == "i"}


def _with_test_first(loop: Loop) -> tuple[Body, Loop]:
    """Before its test, a loop may widen its counter and work out its end. Also gives the invariants among those."""
    ops: Body = [*takewhile(lambda each: isinstance(each, Op), loop.body)]
    casts: Body = [each for each in ops if isinstance(each, Op) and each.name == "cast" and each.args[0] in loop.params]
    others = [each for each in ops if each not in casts]
    invariants: Body = [*takewhile(lambda each: {*loop.params, *casts}.isdisjoint(each.args), others)]
    match [*others[len(invariants) :], *loop.body[len(ops) :]]:
        case [Op() as test, If() as leave, *rest] if set(casts).isdisjoint(test.args) and leave.args == (test,):
            wanted = [cast for cast in casts if any(cast in each.args for each in walk(leave.body))]
            body = [test, replace(leave, body=wanted + leave.body), *casts, *rest]
        case rest:
            body = casts + rest
    return invariants, Loop(loop.params, loop.args, body)


def _can_unroll(count: Count, passes: int) -> bool:
    """Stores are worth more code, since those side by side then become one."""
    if not count.is_innermost or passes > _MOST_UNROLLED:
        return False
    changing, size = set(count.loop.params), 0
    for each in count.statements:
        if not isinstance(each, Op) or not changing.isdisjoint(each.args):  # the passes share all others
            changing.update(each.params if isinstance(each, Block) else [each] if isinstance(each, Value) else ())
            size += _FUNCTION_SIZE if isinstance(each, Op) and OPERATIONS[each.name].approximate else 1
    is_straight = all(isinstance(each, Op | Load | Store | Repeat) for each in count.rest)
    return passes * size <= (
        _BUDGET_FOR_STORES if is_straight and Store in map(type, count.rest) else _UNROLLING_BUDGET
    )


def _walks_a_segment(count: Count) -> bool:
    """Whether it reads along an array from a start in another. Counted from 0, that is a stream."""
    paces = (count.pace(each) for each in count.rest if isinstance(each, Load))
    starts_in_data = any(isinstance(each, Load) for each in terms_of((count.first, 1)))
    return starts_in_data and count.is_innermost and not count.maps_rows() and 1 in paces


class _Reshaper(Rewriter):
    def __init__(self, kernel: Kernel, corners: Mapping[Value, Value]) -> None:
        super().__init__()
        self._corners = corners
        self.unrolled_within_a_loop = False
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

    def branch(self, branch: If, condition: Value) -> None:
        """Unrolled passes repeat their checks."""
        if not self.build.knows((condition, FALSE)):
            super().branch(branch, condition)
            self.build.note((condition, FALSE))

    def loop(self, loop: Loop) -> None:
        if lasts := last_values(self.build, loop, self.args(loop)):
            self.values.update(zip(loop.params, lasts, strict=True))
            return self.body([x for each in loop.body for x in (each.body if isinstance(each, If) else [each])])
        invariants, loop = _with_test_first(loop)
        self.body(invariants)
        count = count_of(loop := self._counting_up(loop))
        if count and count.counter.type is I32:  # so that its length cannot overflow an i64
            length = terms_of((count.end, 1), (count.first, -1))
            passes = add_up(self.build, length, self.values) if length.keys() <= self._fixed else None
            if isinstance(passes, Const) and _can_unroll(count, passes.value):
                return self._unroll(count, passes.value)
            if passes and not (isinstance(count.first, Const) or count.first in self._fixed):
                self.values[count.test] = FALSE
                loop = self._with_shared_count(count, passes)
            elif start := self._lowest_start(count):
                self.values[count.test] = FALSE
                loop = self._with_shared_start(count, start)
            elif self._corners and _walks_a_segment(count):
                self.values[count.test] = FALSE
                loop = self._with_shared_count(count, add_up(self.build, length, self.values))
        return super().loop(loop)

    def _counting_up(self, loop: Loop) -> Loop:
        """Gives a countdown the counter -1 - k, which no k overflows."""
        if not (count := count_of(loop, step=-1)):
            return loop
        type_, number = count.counter.type, Value(count.counter.type)
        first, end, counter = (
            Op(type_, "sub", (const(type_, -1), x), exact=True) for x in (count.first, count.end, number)
        )
        self.body([first, end])
        self.values[count.test] = FALSE
        return self._recounted(count, number, first, end, [counter])

    def _recounted(self, count: Count, number: Value, first: Value, end: Value, recovery: list[Op]) -> Loop:
        """The loop with `number` counting from `first` to `end`. The last of `recovery` gives its old counter."""
        loop, done = count.loop, Op(BOOL, "le", (end, number))
        following = Op(number.type, "add", (number, const(number.type, 1)), exact=True)
        self._counters[recovery[-1]] = count.counter

        def swapped(values: Sequence[Value], new: Value) -> tuple[Value, ...]:
            return tuple(new if param is count.counter else old for param, old in zip(loop.params, values, strict=True))

        body: Body = [done, If((done,), [*recovery, *count.exit]), *recovery, *count.rest[:-1]]
        body += [following, Repeat(swapped(loop.body[-1].args, following))]
        return Loop(list(swapped(loop.params, number)), swapped(loop.args, first), body)

    def _unroll(self, count: Count, passes: int) -> None:
        loop = count.loop
        self.unrolled_within_a_loop |= bool(self._loops)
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
        distance = Op(I32, "cast", (number := Value(I64),), exact=True)
        counter = Op(I32, "add", (count.first, distance), exact=True)
        return self._recounted(count, number, const(I64, 0), passes, [distance, counter])

    def _lowest_start(self, count: Count) -> Value | None:
        """In a tile, of a count from beside an index to a fixed end."""
        terms = terms_of((count.first, 1))
        match [(term, factor) for term, factor in terms.items() if term not in self._fixed]:
            case [(Value() as index, 1)] if index in self._corners and terms_of((count.end, 1)).keys() <= self._fixed:
                start = add_up(self.build, terms, ChainMap({index: self._corners[index]}, self.values))
                return self.build.cast(self.build.op("max", start, I32.low), I32)
        return None

    def _with_shared_start(self, count: Count, start: Value) -> Loop:
        """Makes all lanes of `range(i + 1, n)` count from the lowest start. Each joins in when it reaches its own."""
        loop, number = count.loop, Value(I32)
        others = [at for at, param in enumerate(loop.params) if param is not count.counter]
        params, firsts, nexts = ([each[at] for at in others] for each in (loop.params, loop.args, loop.body[-1].args))
        done = Op(BOOL, "le", (count.end, number))
        waits, following = Op(BOOL, "lt", (number, count.first)), Op(I32, "add", (number, const(I32, 1)), exact=True)
        last, counter = Op(I32, "max", (number, count.first)), Op(I32, "add", (number, const(I32, 0)))
        self._counters.update({last: count.counter, counter: count.counter})
        one = Block([Value(param.type) for param in params])
        one.body = [waits, If((waits,), [Jump(one, tuple(params))]), counter, *count.rest[:-1], Jump(one, tuple(nexts))]
        body: Body = [done, If((done,), [last, *count.exit]), one, following, Repeat((following, *one.params))]
        return Loop([number, *params], (start, *firsts), body)
