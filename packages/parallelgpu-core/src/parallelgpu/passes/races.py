"""Looks for two iterations that are sure to depend on each other, by following a few with no knowledge of memory."""

import math
from collections import Counter
from collections.abc import Callable, Collection, Iterator, Sequence
from functools import lru_cache
from itertools import islice, product
from typing import Any, Literal, NamedTuple, TypeAlias

from ..ir import (
    Atomic,
    Block,
    Body,
    Const,
    Fail,
    If,
    Jump,
    Kernel,
    Load,
    Loop,
    Op,
    Param,
    Repeat,
    Storage,
    Store,
    Value,
    escapes,
    evaluate,
    walk,
)
from .updates import Updates

Point: TypeAlias = tuple[int, ...]
Kind: TypeAlias = Literal["read", "write", "update"]
_MAX_PAIRS, _MAX_GUESSES = 2000, 24
_GUARDED_SEARCHES = 4  # a red-black sweep may have new scalars in each call, and a search costs more than the sweep


class Race(NamedTuple):
    storage: str
    writer: int  # the iterations' row-major positions
    other: int
    reads: bool  # whether the other iteration reads the element, or writes it too


class _Depth(NamedTuple):
    """How far an iteration is followed."""

    rounds: int  # of each inner loop
    steps: int  # in all


_GLANCE, _SCRUTINY = _Depth(2, 5000), _Depth(4096, 50_000)


class _Touch(NamedTuple):
    kind: Kind
    storage: Storage
    byte: int
    size: int
    value: Any


class _Unknown(NamedTuple):
    """A value that depends on memory, or a float. Equal ones were computed in the same way."""

    digest: int


def race_finder(
    kernel: Kernel, extents: Sequence[Param], params: Sequence[Param], suspects: Collection[Storage], updates: Updates
) -> Callable[[Sequence[Any]], Race | None] | None:
    """A function of the values of `params`. None if only the data can tell where the suspects are written."""
    if not _has_foreseeable_store(kernel, suspects, updates):
        return None
    wanted = {*kernel.params, *extents}
    positions = [at for at, param in enumerate(params) if param in wanted and param.type.kind != "f"]
    script = _Script(kernel, suspects, updates)

    @lru_cache(maxsize=256)
    def find(*numbers: int) -> Race | None:
        if script.is_guarded and script.clean_calls >= _GUARDED_SEARCHES:
            return None
        given: dict[Value, Any] = {params[at]: number for at, number in zip(positions, numbers, strict=True)}
        race = _Search(script, given, [given[extent] for extent in extents]).race()
        script.clean_calls += race is None
        return race

    return lambda values: find(*[values[at] for at in positions])


def _has_foreseeable_store(kernel: Kernel, suspects: Collection[Storage], updates: Updates) -> bool:
    loaded, stores, reads = set[Value](), list[Store](), set[Storage]()
    for statement in walk(kernel.body):
        foreseeable = loaded.isdisjoint(statement.args[:1])
        if isinstance(statement, Store) and statement.storage in suspects and foreseeable:
            stores.append(statement)
        elif isinstance(statement, Load | Atomic) or (
            isinstance(statement, Op) and not loaded.isdisjoint(statement.args)
        ):
            loaded.add(statement)
            if isinstance(statement, Load) and foreseeable and not updates.only_updates(statement):
                reads.add(statement.storage)
        elif isinstance(statement, Loop):
            loaded.update(param for param, arg in zip(statement.params, statement.args, strict=True) if arg in loaded)
    return any(store not in updates.found or store.storage in reads for store in stores)


class _Script:
    """What following an iteration needs to know of the kernel."""

    def __init__(self, kernel: Kernel, suspects: Collection[Storage], updates: Updates) -> None:
        self.kernel, self.kinds = kernel, dict[Load | Store, Kind]()
        for access in walk(kernel.body):
            if isinstance(access, Load) and access.storage in suspects and not updates.only_updates(access):
                self.kinds[access] = "read"
            elif isinstance(access, Store) and access.storage in suspects and not _may_keep_value(access):
                self.kinds[access] = "update" if access in updates.found else "write"
        self.grain = min((access.type.size for access in self.kinds), default=1)  # bytes that are touched as one
        # Control can only leave these through their end.
        self.sealed = {each for each in walk(kernel.body) if isinstance(each, Block) and not escapes([each])}
        self.is_guarded, self.clean_calls = _is_guarded(kernel, suspects), 0


def _is_guarded(kernel: Kernel, suspects: Collection[Storage]) -> bool:
    """Whether a branch comes before the first store to a suspect. A loop's test does not count."""
    tests = set[object]()
    for statement in walk(kernel.body):
        if isinstance(statement, Loop):
            tests.add(next((each for each in statement.body if isinstance(each, If)), None))
        elif isinstance(statement, If) and not (statement in tests or statement.is_check or statement.rare):
            return True
        elif isinstance(statement, Store) and statement.storage in suspects:
            break
    return False


def _may_keep_value(store: Store) -> bool:
    """As `a[j] = min(a[j], v)` does, which is a guarded store in all but form."""
    offset, value = store.args
    chooses = isinstance(value, Op) and value.name in ("min", "max", "select")
    choices = value.args[-2:] if isinstance(value, Op) and chooses else ()
    return any(isinstance(each, Load) and (each.storage, each.args) == (store.storage, (offset,)) for each in choices)


class _Iteration:
    """The accesses that one iteration is sure to make."""

    def __init__(self, script: _Script, given: dict[Value, Any], point: Point, depth: _Depth) -> None:
        self._script, self._point, self._depth, self._steps = script, point, depth, 0
        self._values = given | dict(zip(script.kernel.indices, point, strict=True))
        self.touches: dict[tuple[Load | Store, int], _Touch] = {}  # with the round of each
        self._written, self._rounds = set[tuple[Storage, int]](), Counter[Load | Store]()
        if isinstance(self._run(script.kernel.body), Fail):
            self.touches.clear()

    def _read(self, value: Value) -> Any:
        return value.value if isinstance(value, Const) else self._values.get(value, _Unknown(id(value)))

    def _run(self, body: Body) -> Jump | Repeat | Fail | None:
        """How the body ends. None if that is not certain."""
        values = self._values
        self._steps += len(body)
        for statement in body:
            args = list(map(self._read, statement.args))
            match statement:
                case Op():
                    type_ = statement.args[-1].type
                    known = "f" not in (type_.kind, statement.type.kind) and _Unknown not in map(type, args)
                    name = statement.name
                    values[statement] = evaluate(name, statement.type, type_, args) if known else _digest(name, *args)
                case If() if isinstance(args[0], _Unknown):
                    if not statement.is_check:
                        return None
                case If() if args[0]:
                    return self._run(statement.body)
                case Block():
                    ending = self._run(statement.body)
                    if isinstance(ending, Jump) and ending.target is statement:
                        values.update(zip(statement.params, list(map(self._read, ending.args)), strict=True))
                    elif ending is None and statement in self._script.sealed:
                        values.update({param: _digest(param, self._point) for param in statement.params})
                    else:
                        return ending
                case Loop():
                    for _ in range(self._depth.rounds):
                        if self._steps >= self._depth.steps:
                            break
                        values.update(zip(statement.params, args, strict=True))
                        if not isinstance(ending := self._run(statement.body), Repeat):
                            return ending
                        args = list(map(self._read, ending.args))
                case Load() | Store():
                    self._access(statement, *args)
                case Jump() | Repeat() | Fail():
                    return statement
        return None

    def _access(self, access: Load | Store, offset: Any, value: Any = None) -> None:
        held = _digest(access.storage, offset)
        if isinstance(access, Load):
            self._values[access] = held
        if (kind := self._script.kinds.get(access)) and not isinstance(offset, _Unknown) and value != held:
            size = access.type.size
            touch = _Touch(kind, access.storage, offset * size, size, value)
            if kind != "read" or touch[1:3] not in self._written:
                self.touches[access, min(self._rounds[access], self._depth.rounds - 1)] = touch
                self._rounds[access] += 1
            if kind == "write":
                self._written.add((access.storage, touch.byte))


def _digest(*parts: object) -> _Unknown:
    return _Unknown(hash(repr(parts[1:])) ^ hash(parts[0]))  # repr, because -1 and -2 have one hash


class _Search:
    def __init__(self, script: _Script, given: dict[Value, Any], extents: list[int]) -> None:
        self._script, self._given, self._extents = script, given, extents
        self._seen: dict[Point, _Iteration] = {}
        self._bytes: dict[tuple[Storage, int], dict[tuple[str, Any], Point]] = {}
        self._rewriters: dict[Storage, Point] = {}  # iterations that seem to write just what another has

    def race(self) -> Race | None:
        return next(filter(None, self._findings()), None)

    def _findings(self) -> Iterator[Race | None]:
        """A row that two iterations write may be read first in another order, as in `rows[0] = rows[0][::-1]`."""
        yield from (self._visit(point, _GLANCE) for point in self._points() if point not in self._seen)
        for storage, point in list(self._rewriters.items()):
            if any(touch[:2] == ("read", storage) for touch in self._seen[point].touches.values()):
                yield self._visit(point, _SCRUTINY)

    def _points(self) -> Iterator[Point]:
        """The corners and the middle, their neighbours, and where a straight line says that two accesses meet."""
        extents = self._extents
        middle = tuple((extent - 1) // (axis + 2) for axis, extent in enumerate(extents))  # off every diagonal
        first, last = (0,) * len(extents), tuple(extent - 1 for extent in extents)
        yield from (first, middle, last)
        targets = [touch for point in (first, middle, last) for touch in self._seen[point].touches.values()]
        if all(touch.kind == "read" for touch in targets):
            return
        guesses: dict[Point, None] = {}
        for start in (middle, first):
            steps = {axis: _moved(start, axis) for axis, extent in enumerate(extents) if extent > 1}
            yield from steps.values()
            nearby = {axis: self._seen[point].touches for axis, point in steps.items()}
            for target, (key, touch) in islice(product(targets, self._seen[start].touches.items()), _MAX_PAIRS):
                if target.storage is touch.storage and {target.kind, touch.kind} not in ({"read"}, {"update"}):
                    slopes = {axis: near[key].byte - touch.byte for axis, near in nearby.items() if key in near}
                    guesses[self._solve(start, slopes, target.byte - touch.byte)] = None
        yield from islice((point for point in guesses if point not in self._seen), _MAX_GUESSES)

    def _solve(self, start: Point, slopes: dict[int, int], distance: int) -> Point:
        point = list(start)
        for axis, slope in sorted(slopes.items(), key=lambda item: -abs(item[1])):
            if slope:
                wanted = start[axis] + (2 * distance + slope) // (2 * slope)
                point[axis] = min(max(wanted, 0), self._extents[axis] - 1)
                distance -= (point[axis] - start[axis]) * slope
        return tuple(point)

    def _rank(self, point: Point) -> int:
        return sum(position * math.prod(self._extents[axis + 1 :]) for axis, position in enumerate(point))

    def _visit(self, point: Point, depth: _Depth) -> Race | None:
        iteration = self._seen[point] = _Iteration(self._script, self._given, point, depth)
        for kind, storage, byte, size, value in iteration.touches.values():
            way = kind, value if kind == "write" else None
            for at in range(byte, byte + size, self._script.grain):
                earlier = self._bytes.setdefault((storage, at), {})
                for other_way, other in earlier.items():
                    if other != point and other_way != way:
                        writer, second = (other, point) if other_way[0] != "read" else (point, other)
                        return Race(
                            storage.name, self._rank(writer), self._rank(second), "read" in (kind, other_way[0])
                        )
                if earlier.setdefault(way, point) != point and kind == "write":
                    self._rewriters[storage] = point
        return None


def _moved(point: Point, axis: int) -> Point:
    return (*point[:axis], point[axis] + 1, *point[axis + 1 :])
