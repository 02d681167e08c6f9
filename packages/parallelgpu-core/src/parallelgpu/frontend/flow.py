"""Control flow during compilation: branches, the joins where paths meet, and failures."""

from collections.abc import Callable, Collection, Hashable, Iterable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple, NoReturn, TypeAlias

from .. import ir
from ..errors import CompileError, Location
from .failures import Misuse, Site, overflow_error, recorded_leaves, to_word
from .merging import Merger, select, taken_option
from .numbers import NO_ORIGIN, Number
from .values import NONE, UNBOUND, Deferred, Identity, Pending, Static, Tuple, Union, Val

MAX_HUGE_INTS = 4  # constants beyond 64 bits that one variable or list may take in turn


class PathEnded(Exception):
    """The path being compiled has jumped away or failed. Caught where another path takes over."""


class Register(NamedTuple):
    owner: int  # the serial of the frame or the construct that it belongs to
    name: str


State: TypeAlias = dict[Hashable, Val]  # keyed by Registers and LocalCells


@dataclass(eq=False)
class Join:
    """A point where paths meet. Younger owners' registers end there, and those of `owner` that are not `live`."""

    owner: int = 0
    live: Collection[str] = ()
    serial: int = field(default_factory=ir.next_serial)

    def surviving(self, state: State) -> State:
        return {
            slot: value
            for slot, value in state.items()
            if not isinstance(slot, Register)
            or (slot.name in self.live if slot.owner == self.owner else slot.owner < self.serial)
        }


@dataclass(eq=False)
class Edge:
    """A path that waits at a join. Its body gets its ending once all the paths are known."""

    join: Join
    body: ir.Body
    state: State
    value: Val


class Option(NamedTuple):
    """Of a Union. The builder notes those that a path cannot have."""

    tag: ir.Value
    position: int


@dataclass(slots=True)
class Checkpoint:
    serial: int
    state: State
    location: Location | None
    length: int
    mark: int
    waiting: int


class Flow:
    def __init__(self, python_float: ir.Type) -> None:
        self.build = ir.Builder()
        self.python_float = python_float
        self.state: State = {}
        self.location: Location | None = None
        self.rank: Callable[[], ir.Value] = lambda: ir.const(ir.U64, 0)  # builds the iteration's row-major position
        self.sites: list[Site] = []
        self.on_failure: Callable[[Val], None] = lambda error: None  # may leave to a join instead
        self.origins: list[Location | None] = [None]
        self.disturbances = 0  # loops begun and changes to arrays in registers
        self._edges: list[Edge] = []
        self._rare: set[ir.Value] = set()
        self._rules_out: dict[tuple[ir.Value, bool], list[Option]] = {}  # for each outcome of a test on a Union

    @property
    def epoch(self) -> int:
        """Stays the same for as long as no array and nothing in memory can have changed."""
        return self.disturbances + self.build.writes

    # Branches

    def when(self, condition: ir.Value, run: Callable[[], Any]) -> None:
        """Compiles `run`, which must end its path, under a condition."""
        if condition is ir.TRUE:
            run()
        elif condition is not ir.FALSE:
            state, location, self.state = self.state, self.location, dict(self.state)
            with self.build.nest(ir.If((condition,), rare=condition in self._rare)), suppress(PathEnded):
                self._assume(condition, True)
                run()
            self.state, self.location = state, location
            self._assume(condition, False)

    def _assume(self, condition: ir.Value, holds: bool) -> None:
        if isinstance(condition, ir.Op) and condition.name == "not":
            condition, holds = condition.args[0], not holds
        for option in self._rules_out.get((condition, holds), ()):
            self.build.note(option)

    def rarely(self, condition: ir.Value) -> ir.Value:
        """Marks the condition of a slow path, which interval analysis then tries to rule out."""
        self._rare.add(condition)
        return condition

    def leave(self, join: Join, value: Val = NONE) -> NoReturn:
        self._wait(join, value)
        raise PathEnded

    def _wait(self, join: Join, value: Val) -> None:
        self._edges.append(Edge(join, self.build.body, join.surviving(self.state), value))

    def until(self, join: Join, run: Callable[[], Val | None]) -> Val:
        """Compiles `run`, and goes on from where it and each path that leaves to `join` meet."""
        body, start, mark, waiting = self.build.body, len(self.build.body), self.build.mark(), len(self._edges)
        location, boundary = self.location, ir.next_serial()
        with suppress(PathEnded):
            self._wait(join, run() or NONE)
        self.location = self.build.location = location
        edges = [edge for edge in self._edges[waiting:] if edge.join is join]
        self._edges[waiting:] = passing = [edge for edge in self._edges[waiting:] if edge.join is not join]
        if not edges:
            raise PathEnded
        if len(edges) == 1 and edges[0].body is body:
            self.state = edges[0].state
            return edges[0].value

        block = ir.Block(body=body[start:], serial=boundary)
        body[start:] = [block]
        self.build.forget(mark)
        for edge in edges + passing:
            edge.body = block.body if edge.body is body else edge.body
        merger = Merger(self.build, [edge.body for edge in edges], boundary, self.python_float)
        self.state = merge_states(merger, [edge.state for edge in edges])
        value = merger.merge([edge.value for edge in edges])
        merger.mark_ambiguous([value, *self.state.values()])
        block.params = merger.params()
        for path, edge in enumerate(edges):
            edge.body.append(ir.Jump(block, tuple(merger.args(path))))
        return value

    def choose(self, condition: ir.Value, yes: Callable[[], Val], no: Callable[[], Val]) -> Val:
        join = Join()

        def run() -> Val:
            self.when(condition, lambda: self.leave(join, yes()))
            return no()

        return self.until(join, run)

    def switch(self, position: ir.Value, count: int, case: Callable[[int], Val]) -> Val:
        """`case(position)`, for a position that is known to be below `count`."""
        if isinstance(position, ir.Const):
            return case(position.value)
        join = Join()

        def run() -> Val:
            for each in range(count - 1):
                self.when(self.build.op("eq", position, each), lambda each=each: self.leave(join, case(each)))  # type: ignore[misc]
            return case(count - 1)

        return self.until(join, run)

    def select(self, condition: ir.Value, yes: Val, no: Val) -> Val:
        return select(self.build, condition, yes, no, self.python_float)

    def split(self, value: Val, use: Callable[[Val], Val | None]) -> Val:
        """`use(value)`, compiled once for each option of a Union."""
        if not isinstance(union := self.narrowed(value), Union):
            return use(union) or NONE
        outcomes: dict[Option, Val | None] = {Option(union.tag, at): None for at in range(len(union.options))}

        def case(position: int) -> Val:
            for other in outcomes:
                if other.position != position:
                    self.build.note(other)
            outcome = outcomes[Option(union.tag, position)] = use(taken_option(union, position)) or NONE
            return outcome

        result = self.switch(union.tag, len(union.options), case)
        for option, outcome in outcomes.items():
            if outcome is None:
                self.build.note(option)
            elif isinstance(result, Number) and isinstance(outcome, Number) and outcome.bits in (ir.TRUE, ir.FALSE):
                self._rules_out.setdefault((result.bits, outcome.bits is ir.FALSE), []).append(option)
        return result

    def blend(self, value: Val, use: Callable[[Val], Val]) -> Val:
        """`split` without a branch, for a `use` that is cheap and has no effect. What the options share runs once."""
        if not isinstance(union := self.narrowed(value), Union):
            return use(union)
        result = use(taken_option(union, 0))
        for at in range(1, len(union.options)):
            result = self.select(self.build.op("eq", union.tag, at), use(taken_option(union, at)), result)
        return result

    def narrowed(self, value: Val) -> Val:
        """Without the options that tests on the way here have ruled out."""
        if not isinstance(value, Union):
            return value
        if isinstance(value.tag, ir.Const):
            return taken_option(value, value.tag.value)
        kept = [at for at in range(len(value.options)) if not self.build.knows(Option(value.tag, at))]
        if len(kept) in (0, len(value.options)):
            return value
        tag: ir.Value = ir.const(ir.I32, 0)
        for new, old in list(enumerate(kept))[1:]:
            tag = self.build.op("select", self.build.op("eq", value.tag, old), new, tag)
        options = tuple(value.options[at] for at in kept)
        return taken_option(value, kept[0]) if len(kept) == 1 else self.narrowed(Union(tag, options))

    # Mutable local objects

    @contextmanager
    def held(self, value: Val) -> Iterator[Register]:
        """Keeps a Val in the state, where it follows changes to its objects and can be carried round a loop."""
        slot = Register(ir.next_serial(), "held")
        self.state[slot] = value
        yield slot
        self.state.pop(slot, None)

    def in_turn(self, make: Callable[[Any], Val], keys: Iterable[Any]) -> tuple[Val, ...]:
        """`make(key)` for each key. Those that are made are held meanwhile, so that none loses its scratch space."""
        found: Any = Tuple(())
        for key in keys:
            with self.held(found) as slot:
                latest, found = make(key), self.state[slot]
            found = Tuple((*found.items, latest))
        return found.items  # type: ignore[no-any-return]

    def mutate(self, identity: Identity, changed: Val) -> None:
        """Makes every name of a local object see its new state."""
        if identity.ambiguous and identity.choice and not identity.choice.taken:
            identity.choice.take()
        if identity.ambiguous:
            raise CompileError(
                "this object cannot change here, since it may have another name, or a copy in a collection",
                "Make a new object instead.",
            )
        self._update(identity, lambda _: changed)

    def disown(self, identity: Identity) -> None:
        """From here on, the object has names that the compiler cannot follow."""
        unknown = Identity(identity.choice, ambiguous=True)
        self._update(identity, lambda value: replace(value, identity=unknown))

    def _update(self, identity: Identity, change: Callable[[Any], Val]) -> None:
        def update(part: Any) -> Any:
            if not isinstance(part, Val) or isinstance(part, Number) or part.serial < identity.serial:
                return part
            return change(part) if getattr(part, "identity", None) is identity else part.map_parts(update)

        self.state = {slot: update(value) for slot, value in self.state.items()}

    # Failures

    def fail(self, error: Val) -> NoReturn:
        """Ends the iteration with the exception that `error` is, or raises, on the host."""
        self.on_failure(error)
        words = [to_word(self.build, leaf) for leaf in recorded_leaves(error)]
        self.build.fail([self.rank(), ir.const(ir.U64, len(self.sites)), *words])
        self.sites.append(Site(self.location, error))
        raise PathEnded

    def fail_like(self, function: Callable[..., Any], *args: Val) -> NoReturn:
        """Ends the iteration with what `function(*args)` raises."""
        self.fail(Misuse(Static(function), args))

    def fail_with(self, kind: type[BaseException], message: str, *args: Val) -> NoReturn:
        """`message` has a {} for each of `args`."""
        self.fail(Deferred(Static(kind), (Deferred(Static(message.format), args),)))

    def check(self, bad: ir.Value, fail: Callable[[], NoReturn]) -> None:
        if bad is not ir.FALSE and self.build.first_sight(bad):
            self.when(bad, fail)

    def fitting(self, number: Number, taken: ir.Value = ir.TRUE) -> Number:
        """The same number, checked to fit in its bits."""
        if number.overflow is ir.FALSE:
            return number
        origin = Number(int, number.origin)
        error = Deferred(Static(overflow_error), (Static(self.origins), origin))
        self.check(self.build.op("and", taken, number.overflow), lambda: self.fail(error))
        return replace(number, overflow=ir.FALSE, origin=NO_ORIGIN, terms=None)

    def settled(self, value: Any, taken: ir.Value = ir.TRUE) -> Any:
        """With every int in it checked to fit, so that a loop need not carry the doubt."""
        if isinstance(value, Number):
            return self.fitting(value, taken)
        if isinstance(value, Pending):
            value.give_up()
        if isinstance(value, Union):
            tests = [self.build.op("eq", value.tag, position) for position in range(len(value.options))]
            options = tuple(map(self.settled, value.options, [self.build.op("and", taken, test) for test in tests]))
            return value if options == value.options else Union(value.tag, options)
        return value.map_parts(lambda part: self.settled(part, taken)) if isinstance(value, Val) else value

    def with_few_huge_ints(self, value: Val, earlier: Val | None) -> Val:
        """Each constant beyond 64 bits is a kind of its own, so computing one from the last would never end."""
        known = set() if earlier is None else _huge_ints(earlier)

        def admit(option: Val) -> Val:
            if _huge_ints(option) - known:
                self.fail_with(OverflowError, "a Python int that a loop computes does not fit in 64 bits")
            return option

        return self.split(value, admit) if len(known) >= MAX_HUGE_INTS and _huge_ints(value) - known else value

    def origin(self) -> ir.Value:
        """Names the current line, for an int that may overflow here."""
        if self.origins[-1] != self.location:
            self.origins.append(self.location)
        return ir.const(ir.I32, len(self.origins) - 1)

    # Going back

    def checkpoint(self) -> Checkpoint:
        length, mark = len(self.build.body), self.build.mark()
        return Checkpoint(ir.next_serial(), self.state.copy(), self.location, length, mark, len(self._edges))

    def restore(self, point: Checkpoint) -> None:
        """Undoes all that was compiled since a checkpoint, which was made in the body that is being built."""
        del self.build.body[point.length :], self._edges[point.waiting :]
        self.build.forget(point.mark)
        self.state, self.location = dict(point.state), point.location

    @contextmanager
    def attempt(self) -> Iterator[None]:
        """Undoes all that was compiled if a CompileError passes."""
        point = self.checkpoint()
        try:
            yield
        except CompileError:
            self.restore(point)
            raise


def _huge_ints(value: Val) -> set[int]:
    return {each.object for each in value.nested() if isinstance(each, Static) and type(each.object) is int}


def merge_states(merger: Merger, states: list[State]) -> State:
    merged: State = {}
    for state in states:
        merged |= state
    # In a long body, most slots are the same on every path.
    differing = {slot for state in states for slot, value in merged.items() if state.get(slot) is not value}
    for slot in [slot for slot, value in merged.items() if value.serial >= merger.boundary or slot in differing]:
        missing = UNBOUND if isinstance(slot, Register) else None
        merged[slot] = merger.merge([state.get(slot, missing) for state in states])
    return merged
