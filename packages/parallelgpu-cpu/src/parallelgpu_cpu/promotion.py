"""Keeps in a register what one pass of a loop stores or loads, and the next loads again.

That is one element in `c[i, j] += a[i, k] * b[k, j]`, a moving one in `x[i, t] = f(x[i, t - 1])`, and a chosen
one in `if a[k] > a[best]: best = k`.
"""

from collections.abc import Iterator, Sequence
from itertools import chain, combinations, groupby, permutations

from parallelgpu.ir import (
    BOOL,
    FALSE,
    NESTING,
    TRUE,
    Access,
    Atomic,
    Block,
    Body,
    Builder,
    If,
    Jump,
    Load,
    Loop,
    Op,
    Statement,
    Store,
    Value,
    walk,
)

from .counting import Count, add_up, count_of, substitute, terms_of

_MOST_ELEMENTS = 8  # of one storage


def promote(body: Body, stores: Sequence[Store] = ()) -> set[Load]:
    """Changes a body whose invariants were hoisted. Gives the new loads, which may run where the old would not.

    `stores` are the latest on every way to it.
    """
    early = set[Load]()
    for each in body:
        if isinstance(each, Store):
            stores = [each, *stores[:_MOST_ELEMENTS]]
        elif isinstance(each, NESTING):
            early |= promote(each.body, stores)
    if not (body and isinstance(loop := body[-1], Loop) and (count := count_of(loop))):
        return early
    before, starts, carried = Builder(), dict(zip(loop.params, loop.args, strict=True)), dict[Value, Value]()
    for load, following in dict([*_recurrences(count), *_choices(count)]).items():
        early.add(first := Load(load.type, load.storage, (add_up(before, terms_of((load.args[0], 1)), starts),)))
        before.body.append(first)
        carried[load] = Value(load.type)
        loop.params, loop.args = [*loop.params, carried[load]], (*loop.args, first)
        loop.body[-1].args += (following,)
        loop.body.remove(load)
    body[-1:-1] = before.body
    substitute(loop.body if carried else [], carried)
    if (count := count_of(loop)) and (cells := list(_cells(count))):
        firsts = [Load(first.type, first.storage, first.args[:1]) for first, *_ in cells]
        body[-1:] = [*firsts, *_Carrier(count, cells, firsts, stores).statements()]
        early.update(firsts)
    return early


def _recurrences(count: Count) -> Iterator[tuple[Load, Value]]:
    """Each load of the element that its storage's only store set in the pass before, and its next value."""
    always = {each for each in count.rest if isinstance(each, Load | Store)}
    for places in count.cacheable() if count.is_innermost else ():
        accesses = [each for same in places.values() for each in same]
        match [each for each in accesses if not isinstance(each, Load)]:
            case [Store() as store] if store in always and (pace := count.pace(store)):
                for each in accesses:
                    is_behind = terms_of((store.args[0], 1), (each.args[0], -1)) == {None: pace}
                    if isinstance(each, Load) and each in always and each.type is store.type and is_behind:
                        yield each, store.args[1]


def _choices(count: Count) -> Iterator[tuple[Load, Value]]:
    """Each load at a position that a pass either keeps or moves to where it has loaded, and its next value."""
    loop, always = count.loop, {each for each in count.rest if isinstance(each, Load)}
    accesses = [list(chain(*places.values())) for places in count.cacheable()]
    rows = [[each for each in row if isinstance(each, Load)] for row in accesses if always.issuperset(row)]
    for position, choice in zip(loop.params, loop.body[-1].args, strict=True):
        if not (isinstance(choice, Op) and choice.name == "select" and position in choice.args[1:]):
            continue
        condition, *arms = choice.args
        other = arms[arms[0] is position]
        for kept, new in chain.from_iterable(permutations(row, 2) for row in rows if len(row) <= _MOST_ELEMENTS):
            factor = (rest := terms_of((kept.args[0], 1))).pop(position, 0)
            gap = terms_of((new.args[0], 1), (kept.args[0], -1), (position, factor), (other, -factor))
            if factor and not gap and count.changing.isdisjoint(rest) and kept.type is new.type:
                values = [kept if arm is position else new for arm in arms]
                loop.body.insert(-1, following := Op(kept.type, "select", (condition, *values)))
                yield kept, following


def _cells(count: Count) -> Iterator[list[Access]]:
    """The accesses to each such element. The loop reaches no other part of its storage that might be the same."""
    always, deeper = set(count.rest), set(walk([each for each in count.statements if isinstance(each, Loop)]))
    for places in count.cacheable() if count.runs_to_its_end else ():
        offsets, types = zip(*places, strict=True)
        accesses = list(chain(*places.values()))
        is_plain = deeper.isdisjoint(accesses) and Atomic not in map(type, accesses) and len(set(types)) == 1
        is_fixed = len(offsets) <= _MOST_ELEMENTS and count.changing.isdisjoint(offsets)
        gaps = (terms_of((a, 1), (b, -1)) for a, b in combinations(offsets, 2))
        if is_plain and is_fixed and all(gap.keys() == {None} for gap in gaps):
            for cell in places.values():
                if Store in map(type, cell) and (Load in map(type, cell) or always.issuperset(cell)):
                    yield cell


class _Carrier:
    """Gives a loop a variable for each element, and a flag for each that the iteration may leave untouched."""

    def __init__(self, count: Count, cells: list[list[Access]], firsts: list[Load], earlier: Sequence[Store]) -> None:
        self._count, self._firsts = count, firsts
        self._elements = {each: first for first, cell in zip(firsts, cells, strict=True) for each in cell}
        certain = {(x.storage, x.args[0], x.type) for x in (*earlier, *count.rest) if isinstance(x, Store)}
        self._flags = {x: Value(BOOL) for x in firsts if (x.storage, x.args[0], x.type) not in certain}
        self._loaded: dict[Value, Value] = {}
        self._passed: dict[Block, list[Value]] = {}  # the variables that each changes

    def statements(self) -> Body:
        """The loop, then the stores of what it has set, then its old way out."""
        count, loop, build = self._count, self._count.loop, Builder()
        params: dict[Value, Value] = {each: Value(each.type) for each in (*self._firsts, *self._flags.values())}
        latest = self._follow(count.rest, params)
        substitute(count.rest, self._loaded)
        loop.params = [*loop.params, *params.values()]
        loop.args += (*self._firsts, *[FALSE] * len(self._flags))
        loop.body[-1].args += tuple(map(latest.__getitem__, params))

        build.body.append(end := Block([Value(each.type) for each in loop.params], [loop]))
        loop.body[1:] = [If((count.test,), [Jump(end, tuple(loop.params))]), *count.rest]
        finals, ran = dict(zip(loop.params, end.params, strict=True)), build.op("lt", count.first, count.end)
        for flag, firsts in groupby(self._firsts, self._flags.get):
            with build.nest(stored := Block()):
                with build.nest(If((finals[params[flag]] if flag else ran,))):
                    for first in firsts:
                        build.store(first.storage, first.args[0], finals[params[first]])
                    build.jump(stored)
                build.jump(stored)
        substitute(count.exit, finals)
        return [*build.body, *count.exit]

    def _follow(self, body: Body, latest: dict[Value, Value]) -> dict[Value, Value]:
        """Takes out the accesses. Gives the variables' values at the body's end."""
        for each in body:
            if isinstance(each, Load) and each in self._elements:
                self._loaded[each] = latest[self._elements[each]]
            elif isinstance(each, Store):
                latest = latest | self._set_by(each)
            elif isinstance(each, Jump):
                each.args += tuple(map(latest.__getitem__, self._passed[each.target]))
            elif isinstance(each, Block):
                merged = {x: Value(x.type) for inner in walk(each.body) for x in self._set_by(inner)}
                each.params, self._passed[each] = [*each.params, *merged.values()], list(merged)
                self._follow(each.body, latest)
                latest = latest | merged
            elif isinstance(each, If | Loop):
                self._follow(each.body, latest)
        body[:] = [each for each in body if each not in self._elements]
        return latest

    def _set_by(self, statement: Statement) -> dict[Value, Value]:
        """Each variable that a statement sets, and its new value."""
        if not (isinstance(statement, Store) and (first := self._elements.get(statement))):
            return {}
        flags = {self._flags[first]: TRUE} if first in self._flags else {}
        return {first: self._loaded.get(statement.args[1], statement.args[1]), **flags}
