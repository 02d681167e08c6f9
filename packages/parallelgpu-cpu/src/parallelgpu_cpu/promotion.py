"""Keeps in a register what one pass of a loop stores and the next loads.

That is one element in `c[i, j] += a[i, k] * b[k, j]`, and a moving one in `x[i, t] = f(x[i, t - 1])`.
"""

from collections.abc import Iterator, Mapping
from itertools import combinations

from parallelgpu.ir import BOOL, NESTING, Access, Block, Body, Builder, If, Jump, Load, Loop, Op, Store, Value, walk

from .counting import Count, add_up, count_of, terms_of

_MOST_ELEMENTS = 8  # of one storage


def promote(body: Body) -> set[Load]:
    """Changes a body whose invariants were hoisted. Gives the new loads, which may run where the old would not."""
    early = {load for each in body if isinstance(each, NESTING) for load in promote(each.body)}
    if not (body and isinstance(loop := body[-1], Loop) and (count := count_of(loop))):
        return early
    for load, store in list(_recurrences(count)):
        before, terms = Builder(), terms_of((load.args[0], 1))
        early.add(first := Load(load.type, load.storage, (add_up(before, terms, {count.counter: count.first}),)))
        body[-1:-1] = [*before.body, first]
        loop.params, loop.args = [*loop.params, param := Value(load.type)], (*loop.args, first)
        loop.body[-1].args += (store.args[1],)
        loop.body.remove(load)
        _substitute(loop.body, {load: param})
    if (count := count_of(loop)) and (cells := list(_cells(count))):
        firsts = [Load(first.type, first.storage, first.args[:1]) for first, *_ in cells]
        body[-1:] = [*firsts, *_carrying(count, cells, firsts)]
        early.update(firsts)
    return early


def _recurrences(count: Count) -> Iterator[tuple[Load, Store]]:
    """Each load of the element that its storage's only store set in the pass before."""
    always = {each for each in count.rest if isinstance(each, Load | Store)}
    for places in count.cacheable() if count.is_innermost else ():
        accesses = [each for same in places.values() for each in same]
        match [each for each in accesses if not isinstance(each, Load)]:
            case [Store() as store] if store in always and (pace := (count.advance(store) or [0])[0]):
                for each in accesses:
                    is_behind = terms_of((store.args[0], 1), (each.args[0], -1)) == {None: pace}
                    if isinstance(each, Load) and each in always and each.type is store.type and is_behind:
                        yield each, store


def _cells(count: Count) -> Iterator[list[Access]]:
    """The accesses to each such element. The loop reaches no other part of its storage that might be the same."""
    always = {each for each in count.rest if isinstance(each, Load | Store)}
    for places in count.cacheable() if count.runs_to_its_end else ():
        offsets, types = zip(*places, strict=True)
        is_plain = all(map(always.issuperset, places.values())) and len(set(types)) == 1
        is_fixed = len(offsets) <= _MOST_ELEMENTS and count.changing.isdisjoint(offsets)
        gaps = (terms_of((a, 1), (b, -1)) for a, b in combinations(offsets, 2))
        if is_plain and is_fixed and all(gap.keys() == {None} for gap in gaps):
            yield from (cell for cell in places.values() if any(isinstance(each, Store) for each in cell))


def _carrying(count: Count, cells: list[list[Access]], firsts: list[Load]) -> Body:
    """The loop with a parameter for each element, then the stores if it ran at all, then its old way out."""
    loop, params = count.loop, [Value(each.type) for each in firsts]
    numbers = {each: number for number, cell in enumerate(cells) for each in cell}
    latest, loaded = list(params), dict[Value, Value]()
    for each in count.rest:
        if isinstance(each, Load) and each in numbers:
            loaded[each] = latest[numbers[each]]
        elif isinstance(each, Store) and each in numbers:
            latest[numbers[each]] = loaded.get(each.args[1], each.args[1])
    _substitute(count.rest, loaded)
    loop.params, loop.args = [*loop.params, *params], (*loop.args, *firsts)
    loop.body[-1].args += tuple(latest)

    end, stored = Block([Value(each.type) for each in loop.params], [loop]), Block()
    ran = Op(BOOL, "lt", (count.first, count.end))
    loop.body[1:] = [If((count.test,), [Jump(end, tuple(loop.params))]), *(x for x in count.rest if x not in numbers)]
    finals = dict(zip(loop.params, end.params, strict=True))
    stores = [Store(first.storage, (*first.args, finals[param])) for first, param in zip(firsts, params, strict=True)]
    stored.body = [If((ran,), [*stores, Jump(stored, ())]), Jump(stored, ())]
    _substitute(count.exit, finals)
    return [end, ran, stored, *count.exit]


def _substitute(body: Body, values: Mapping[Value, Value]) -> None:
    for each in walk(body):
        each.args = tuple(map(values.get, each.args, each.args))
