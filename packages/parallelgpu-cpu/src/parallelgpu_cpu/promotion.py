"""Keeps in a register an element that every pass of a loop updates, as `c[i, j] += a[i, k] * b[k, j]` does."""

from collections.abc import Iterator, Mapping
from itertools import combinations

from parallelgpu.ir import BOOL, NESTING, Access, Block, Body, If, Jump, Load, Loop, Op, Store, Value, walk

from .counting import Count, count_of, terms_of

_MOST_ELEMENTS = 8  # of one storage


def promote(body: Body) -> set[Load]:
    """Changes a body whose invariants were hoisted. Gives the new loads, which may run where the old would not."""
    early = {load for each in body if isinstance(each, NESTING) for load in promote(each.body)}
    if body and isinstance(loop := body[-1], Loop) and (count := count_of(loop)) and (cells := list(_cells(count))):
        firsts = [Load(first.type, first.storage, first.args[:1]) for first, *_ in cells]
        body[-1:] = [*firsts, *_carrying(count, cells, firsts)]
        early.update(firsts)
    return early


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
