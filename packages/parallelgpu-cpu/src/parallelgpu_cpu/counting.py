"""Recognises loops that count up by one, and sums of multiples of integers."""

from collections import defaultdict
from collections.abc import Collection, Hashable, Mapping
from functools import cached_property
from typing import TypeAlias

from parallelgpu.ir import (
    I64,
    Access,
    Atomic,
    Barrier,
    Block,
    Body,
    Builder,
    Const,
    Fail,
    If,
    Jump,
    Load,
    Loop,
    Op,
    Statement,
    Storage,
    Store,
    Type,
    Value,
    const,
    escapes,
    walk,
)

from .operations import is_slow

Terms: TypeAlias = dict[Value | None, int]  # the factor of each value, and under None the constant
Places: TypeAlias = dict[tuple[Value, Type], list[Access]]  # a storage's accesses, by offset and type
_DEEPEST_SUM = 8
_PACES: dict[type, tuple[int, ...]] = {Load: (0, 1, -1), Store: (1, -1), Atomic: (1,)}  # that whole vectors can take
_TOTALLING = ("add", "sub", "min", "max", "and", "or", "xor", "select", "lt", "le")


def never_wraps(op: Op) -> bool:
    source = op.args[0].type
    widens = op.name == "cast" and op.type.low <= source.low and source.high <= op.type.high
    return op.exact or op.type.bits == 64 or widens


def terms_of(*multiples: tuple[Value, int]) -> Terms:
    """A sum, modulo 2**64, in terms of values that are not sums themselves."""
    terms: Terms = defaultdict(int)
    pending = [(value, factor, 0) for value, factor in multiples]
    while pending:
        value, factor, depth = pending.pop()
        if isinstance(value, Const):
            terms[None] += factor * value.value
        elif isinstance(value, Op) and depth < _DEEPEST_SUM and (weights := _weights(value)):
            pending += [(arg, factor * weight, depth + 1) for arg, weight in zip(value.args, weights, strict=False)]
        else:
            terms[value] += factor
    return {value: factor for value, factor in terms.items() if factor}


def add_up(build: Builder, terms: Terms, values: Mapping[Value, Value]) -> Value:
    """As an i64. `values` stand in for some of the terms."""
    total: Value = const(I64, 0)
    for value, factor in terms.items():
        term = build.cast(values.get(value, value), I64) if value else const(I64, 1)
        total = build.op("add", total, build.op("mul", term, factor))
    return total


def split_offset(access: Access) -> tuple[Hashable, int]:
    """What it has in common with the accesses beside it, and its place among them."""
    terms = terms_of((access.args[0], 1))
    place = terms.pop(None, 0)
    return (access.type, frozenset(terms.items())), place


def _weights(op: Op) -> tuple[int, ...]:
    if op.type.kind not in "iu" or op.args[0].type.kind not in "iu" or not never_wraps(op):
        return ()
    if op.name == "mul" and isinstance(op.args[1], Const):
        return (op.args[1].value,)
    return {"add": (1, 1), "sub": (1, -1), "cast": (1,)}.get(op.name, ())


def defined_in(body: Body) -> set[Value]:
    statements = list(walk(body))
    params = [param for each in statements if isinstance(each, Block | Loop) for param in each.params]
    return {*params, *(each for each in statements if isinstance(each, Value))}


def loops_in(body: Body) -> list[Loop]:
    return [each for each in walk(body) if isinstance(each, Loop)]


def substitute(body: Body, values: Mapping[Value, Value]) -> None:
    for each in walk(body):
        each.args = tuple(map(values.get, each.args, each.args))


class Count:
    """A loop that starts by leaving if its counter has reached an end, as one over a `range` does."""

    def __init__(self, loop: Loop, test: Op, leave: If, end: Value, counter: Value) -> None:
        self.loop, self.test, self.exit, self.rest = loop, test, leave.body, loop.body[2:]
        self.end, self.counter = end, counter
        self.first = loop.args[loop.params.index(self.counter)]

    @cached_property
    def statements(self) -> list[Statement]:
        return list(walk(self.rest))

    @cached_property
    def is_innermost(self) -> bool:
        return not any(isinstance(each, Loop) for each in self.statements)

    @cached_property
    def runs_to_its_end(self) -> bool:
        """Unless it fails."""
        return not escapes(self.rest)

    @cached_property
    def changing(self) -> set[Value]:
        return {*self.loop.params, *defined_in(self.rest)}

    @cached_property
    def has_separate_passes(self) -> bool:
        """Whether it hands no value from one pass to the next, nor on to what follows."""
        return len(self.loop.params) == 1 and not any(self.counter in each.args for each in self.exit)

    @cached_property
    def is_bounded_by_an_array(self) -> bool:
        return any(self.pace(each) for each in self.rest if isinstance(each, Access))

    def cacheable(self) -> list[Places]:
        """Of each global storage. There are none beside a barrier, as lanes may then read each other's elements."""
        found = defaultdict[Storage, Places](dict)
        for each in self.statements:
            if isinstance(each, Barrier):
                return []
            if isinstance(each, Access) and each.storage.space == "global":
                found[each.storage].setdefault((each.args[0], each.type), []).append(each)
        return list(found.values())

    def advance(self, access: Access) -> tuple[int, Terms] | None:
        """The counter's factor in an offset, and the rest of it, if that is the same in every pass."""
        terms = terms_of((access.args[0], 1))
        factor = terms.pop(self.counter, 0)
        return (factor, terms) if self.changing.isdisjoint(terms) else None

    def pace(self, access: Access) -> int | None:
        return found[0] if (found := self.advance(access)) else None

    def widest_element(self, fast_math: bool) -> int | None:
        """Its bits, if LLVM can run several passes at once: they walk along arrays, and only share totals."""
        totals = [param for param in self.loop.params if param is not self.counter]
        if not self.runs_to_its_end or (not fast_math and any(each.type.kind == "f" for each in totals)):
            return None
        bits, running = max((each.type.bits for each in totals), default=8), set(totals)
        for each in self.statements:
            if isinstance(each, Atomic | Fail) or (isinstance(each, If) and each.rare):
                return None
            if isinstance(each, Load | Store) and self.pace(each) not in _PACES[type(each)]:
                return None
            if isinstance(each, Op | Store) and not running.isdisjoint(each.args):
                if isinstance(each, Store) or each.name not in _TOTALLING:
                    return None
                running.add(each)
            bits = max(bits, each.type.bits if isinstance(each, Value) else 0)
        return bits

    def widest_sought(self) -> int | None:
        """The bits of its widest value, if the loop only walks along arrays until a test takes it out, or fails."""
        steps = [each for each in self.rest[:-1] if not isinstance(each, If)]  # whose bodies can only leave
        if len(self.loop.params) > 1 or If not in map(type, self.rest):
            return None
        loads = [each for each in steps if isinstance(each, Load) and each.storage.space == "global"]
        ops = [each for each in steps if isinstance(each, Op) and (not is_slow(each) or each.name in ("div", "sqrt"))]
        if len(loads + ops) < len(steps) or any(self.pace(each) not in _PACES[Load] for each in loads):
            return None
        return max(
            [16, *(each.type.bits for each in loads), *(each.type.bits for each in ops if each.type.kind == "f")]
        )

    def widest_accumulated(self, storages: Collection[Storage]) -> int | None:
        """The bits of its widest element, if each pass only reads along rows and accumulates along a row of those."""
        if not (self.has_separate_passes and self.runs_to_its_end):
            return None
        accesses = [each for each in self.statements if isinstance(each, Access)]
        for each in accesses:
            is_allowed = each.storage in storages or (isinstance(each, Load) and each.storage.space == "global")
            if not is_allowed or self.pace(each) not in _PACES[type(each)]:
                return None
        is_plain = all(x.is_final for x in self.statements if isinstance(x, Fail)) and self.cacheable()
        return max(each.type.bits for each in accesses) if is_plain and Atomic in map(type, accesses) else None

    def maps_rows(self) -> bool:
        """Whether each pass sets elements of its own, and nothing else."""
        if not self.has_separate_passes:
            return False
        if any(isinstance(each, Access) and each.storage.space != "global" for each in self.statements):
            return False
        stores = [each for each in self.statements if isinstance(each, Store)]
        offsets = {each.storage: split_offset(each) for each in stores}
        own = [each for each in self.statements if isinstance(each, Access) and each.storage in offsets]
        return bool(stores and self.cacheable()) and all(split_offset(each) == offsets[each.storage] for each in own)


def count_of(loop: Loop, step: int = 1) -> Count | None:
    """All but `reshaping` ask for a step of 1, since it turns countdowns round."""
    match loop.body:
        case [Op(name="le") as test, If(body=[*ops, Jump()]) as leave, *_, repeat]:
            end, counter = test.args[::step]
            if not all(isinstance(op, Op) for op in ops) or any(test in each.args for each in leave.body):
                return None
            if leave.args == (test,) and counter in loop.params and counter.type.kind == "i" and end not in loop.params:
                match repeat.args[loop.params.index(counter)]:
                    case Op(name="add" | "sub" as name, args=(previous, Const(value=amount))) if previous is counter:
                        if (amount if name == "add" else -amount) == step:
                            return Count(loop, test, leave, end, counter)
    return None
