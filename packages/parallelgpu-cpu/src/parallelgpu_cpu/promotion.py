"""Keeps in a register what one pass of a loop stores or loads, and the next loads again.

That is one element in `c[i, j] += a[i, k] * b[k, j]`, a moving one in `x[i, t] = f(x[i, t - 1])`, and a chosen
one in `if a[k] > a[best]: best = k`.
"""

from collections.abc import Iterator
from itertools import chain, combinations, permutations

from parallelgpu.ir import BOOL, NESTING, Access, Block, Body, Builder, If, Jump, Load, Loop, Op, Store, Value

from .counting import Count, add_up, count_of, substitute, terms_of

_MOST_ELEMENTS = 8  # of one storage


def promote(body: Body) -> set[Load]:
    """Changes a body whose invariants were hoisted. Gives the new loads, which may run where the old would not."""
    early = {load for each in body if isinstance(each, NESTING) for load in promote(each.body)}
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
        body[-1:] = [*firsts, *_carrying(count, cells, firsts)]
        early.update(firsts)
    return early


def _recurrences(count: Count) -> Iterator[tuple[Load, Value]]:
    """Each load of the element that its storage's only store set in the pass before, and its next value."""
    always = {each for each in count.rest if isinstance(each, Load | Store)}
    for places in count.cacheable() if count.is_innermost else ():
        accesses = [each for same in places.values() for each in same]
        match [each for each in accesses if not isinstance(each, Load)]:
            case [Store() as store] if store in always and (pace := (count.advance(store) or [0])[0]):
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
    substitute(count.rest, loaded)
    loop.params, loop.args = [*loop.params, *params], (*loop.args, *firsts)
    loop.body[-1].args += tuple(latest)

    end, stored = Block([Value(each.type) for each in loop.params], [loop]), Block()
    ran = Op(BOOL, "lt", (count.first, count.end))
    loop.body[1:] = [If((count.test,), [Jump(end, tuple(loop.params))]), *(x for x in count.rest if x not in numbers)]
    finals = dict(zip(loop.params, end.params, strict=True))
    stores = [Store(first.storage, (*first.args, finals[param])) for first, param in zip(firsts, params, strict=True)]
    stored.body = [If((ran,), [*stores, Jump(stored, ())]), Jump(stored, ())]
    substitute(count.exit, finals)
    return [end, ran, stored, *count.exit]
