"""Finds the forms of the values that a loop carries, by compiling its body until they are the same at both ends."""

from collections import Counter, defaultdict
from collections.abc import Callable, Collection, Hashable, Iterable
from contextlib import suppress
from typing import TYPE_CHECKING, Any, NoReturn

from .. import ir
from ..errors import CompileError
from .flow import Join, PathEnded, Register, State, merge_states
from .merging import Merger
from .numbers import Complex, Number, generalised
from .values import Static, Tuple, Union, Val

if TYPE_CHECKING:
    from .compiler import Compiler

MAX_LOOP_DEPTH = 32
MAX_ATTEMPTS = 12
_PLAIN_VALUES = Number, Complex, Tuple, Union, Static


class Draft:
    """What compiling a loop has shown, for when a loop around it is compiled again.

    Without it, each attempt at that one would repeat all attempts at this one, and the work would double at each depth.
    """

    def __init__(self) -> None:
        self.began = 0  # a serial
        self.repeats = True
        self.carried: dict[Hashable, Val] = {}  # by `_labels`
        self._earlier: dict[Hashable, list[Draft]] = {}
        self._inner = defaultdict[Hashable, list[Draft]](list)  # by place

    def next_attempt(self) -> None:
        self._earlier, self._inner = self._inner, defaultdict(list)

    def inner(self, place: Hashable) -> "Draft":
        """That of the last attempt, unless the place then had several loops, which may have been unlike."""
        earlier = self._earlier.pop(place, ())
        self._inner[place].append(draft := earlier[0] if len(earlier) == 1 else Draft())
        return draft


def loop(c: "Compiler", join: Join, run: Callable[[], Any], changing: Collection[Hashable] = ()) -> NoReturn:
    """Repeats `run` until it leaves. `join` ends a round, and `changing` is a guess at the slots that change."""
    if len(c.loops) >= MAX_LOOP_DEPTH:
        raise CompileError(f"loops nest more than {MAX_LOOP_DEPTH} deep", "Split the work over several parallel loops.")
    draft = c.loops[-1].inner(c.place) if c.loops else Draft()
    draft.began = ir.next_serial()
    c.disturbances += 1
    c.loops.append(draft)
    try:
        _Attempts(c, join, run, changing).settle()
    finally:
        c.loops.pop()
    raise PathEnded


class _Attempts:
    def __init__(self, c: "Compiler", join: Join, run: Callable[[], Any], changing: Collection[Hashable]) -> None:
        self.c, self.join, self.run, self.draft = c, join, run, c.loops[-1]
        self.entry = join.surviving(c.state)
        self.labels = _labels(dict.fromkeys([*self.entry, *changing]))
        self.changing = [slot for slot in changing if slot in self.entry]
        self.entry |= {slot: c.settled(self.entry[slot]) for slot in self.changing}

    def settle(self) -> None:
        c, entry, draft, before = self.c, self.entry, self.draft, self.c.checkpoint()
        if not draft.repeats:
            if self._round(entry) is None:
                return
            c.restore(before)
        ends = [entry | self._guess()]
        for attempt in range(MAX_ATTEMPTS):
            start = Merger(c.build, [c.build.body] + [[] for _ in ends], before.serial, c.python_float)
            header = merge_states(start, [entry, *ends])
            start.mark_ambiguous(header.values())
            statement, point = ir.Loop(start.params(), tuple(start.args(0))), c.checkpoint()
            with c.build.inside(statement.body):
                end = self._round(header)
                fits = end is not None and self._repeat(start, header, end)
            draft.repeats = end is not None
            if fits:
                c.build.body.append(statement)
                c.headers[statement] = header
                draft.carried = {
                    label: header[x] for x, label in self.labels.items() if header.get(x) is not entry.get(x)
                }
                return
            c.restore(point)
            if end is None:  # no path comes round again, so this is no loop
                self._round(entry)
                return
            if attempt >= 2:  # a change may be creeping along a list, by one item a round
                end |= {slot: generalised(end[slot]) for slot in end if end[slot] is not header.get(slot)}
            ends.append(end)
        raise CompileError(
            "a variable gets a new kind of value in each round of this loop",
            "A tuple cannot grow, nor a chain of functions or objects: use a list.",
        )

    def _guess(self) -> State:
        """What a round is likely to leave. A good guess saves an attempt."""
        guess = {slot: _unknown(self.entry[slot], {}) for slot in self.changing}
        fresh: dict[ir.Value, ir.Value] = {}
        for slot, label in self.labels.items():
            carried = self.draft.carried.get(label)
            if carried and all(type(each) in _PLAIN_VALUES for each in carried.nested()):
                guess[slot] = _renewed(carried, fresh)
        return guess

    def _round(self, start: State) -> State | None:
        """The state at its end, if that is reached."""
        c = self.c
        c.state = dict(start)
        self.draft.next_attempt()
        with suppress(PathEnded):
            c.until(self.join, self.run)
            return {
                slot: value if value is start.get(slot) else c.with_few_huge_ints(c.settled(value), start.get(slot))
                for slot, value in list(c.state.items())
                if slot in start or isinstance(slot, Register)
            }
        return None

    def _repeat(self, start: Merger, header: State, end: State) -> bool:
        """Ends a loop's body with its way back, if `end` fits the header."""
        build = self.c.build
        back = Merger(build, [[], build.body], start.boundary, start.python_float)
        merged = merge_states(back, [header, end])
        if back.widened or back.mark_ambiguous(merged.values()):
            return False
        carried, following = set(start.merged.values()), dict[Any, ir.Value]()
        for old, new in back.merged:
            if new is not None and (old not in carried or following.setdefault(old, new) is not new):
                return False
        build.repeat([following.get(param, param) for param in start.params()])
        return True


def _labels(slots: Iterable[Hashable]) -> dict[Hashable, Hashable]:
    """Names that are the same in each compilation of a loop, which the slots of an inlined call are not."""
    labels, seen = dict[Hashable, Hashable](), Counter[str]()
    for slot in slots:
        name = slot.name if isinstance(slot, Register) else ""
        labels[slot] = name, seen[name]
        seen[name] += 1
    return labels


def _unknown(value: Any, mirrored: dict[ir.Value, ir.Value]) -> Any:
    """What an assignment is likely to leave."""
    if isinstance(value, Number):
        return Number(value.cls, mirrored.setdefault(value.bits, ir.Value(value.bits.type)))
    if isinstance(value, Union):
        return Union(ir.Value(ir.I32), tuple([_unknown(option, mirrored) for option in value.options]))
    return value.map_parts(lambda part: _unknown(part, {})) if isinstance(value, Tuple | Complex) else value


def _renewed(part: Any, fresh: dict[ir.Value, ir.Value]) -> Any:
    """With a new IR value for each that is no constant."""
    if isinstance(part, Val):
        return part.map_parts(lambda each: _renewed(each, fresh))
    return part if isinstance(part, ir.Const) else fresh.setdefault(part, ir.Value(part.type))
