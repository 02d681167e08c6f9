"""Remembers who has touched each element, and finds the first two whose order matters."""

import dis
import inspect
from collections.abc import Callable, Hashable
from functools import cache
from types import CodeType
from typing import Any, Literal, NamedTuple

from ...algorithms import atomic
from ...errors import Location, RaceError


class Actor(NamedTuple):
    """An iteration, or one lane of it between two barriers."""

    name: str
    iteration: int
    barriers: int = 0  # that it has passed

    def may_overtake(self, other: "Actor") -> bool:
        return self.iteration != other.iteration or (self.barriers == other.barriers and self.name != other.name)


class Site(NamedTuple):
    code: CodeType
    offset: int
    line: int

    def __str__(self) -> str:
        return str(Location(self.code.co_filename, self.line, self.code.co_name))

    def names_its_result(self) -> bool:
        following = next((each for each in dis.get_instructions(self.code) if each.offset > self.offset), None)
        return following is not None and following.opname.startswith(("STORE_FAST", "STORE_DEREF", "STORE_NAME"))


class Touch(NamedTuple):
    kind: Literal["reads", "writes", "updates"]
    site: Site
    actor: Actor
    value: Any = None


class Ledger:
    """Two iterations may both update an element, or both write the same value to it, but nothing else.

    An update writes what has just been read. A read that always serves one when it leads to a write is part of it
    even when it does not, as in `if v < a[j]: a[j] = v`. So reads beside updates are judged at the end.
    """

    def __init__(self) -> None:
        self._actor: Actor | None = None
        self._touches: dict[Hashable, dict[tuple[str, Site], tuple[Touch, Touch]]] = {}  # the first, and of late
        self._just_read: dict[Hashable, dict[Site, list[Any]]] = {}  # of each collection, since its last write
        self._matches: dict[tuple[Site, Site], set[bool]] = {}  # whether a read and a write were of the same elements
        self._suspects: dict[Site, RaceError] = {}
        self._is_named = cache(Site.names_its_result)

    def begin(self, actor: Actor | None) -> None:
        """With None, nothing is noted."""
        self._actor, self._just_read = actor, {}

    def read(self, collection: Hashable, elements: list[Any], name: Callable[[Any], str]) -> None:
        site, is_atomic = _caller()
        if self._actor and not is_atomic:
            self._just_read.setdefault(collection, {})[site] = elements
            for element in elements:
                self._note(element, Touch("reads", site, self._actor), name)

    def write(self, collection: Hashable, elements: list[Any], values: list[Any], name: Callable[[Any], str]) -> None:
        site, updates = _caller()
        for read, seen in self._just_read.pop(collection, {}).items():
            if not self._is_named(read):
                self._matches.setdefault((read, site), set()).add(seen == elements)
                updates |= seen == elements
        if self._actor:
            for element, value in zip(elements, values, strict=True):
                self._note(element, Touch("updates" if updates else "writes", site, self._actor, value), name)

    def finish(self) -> None:
        in_updates = {read for (read, _), matches in self._matches.items() if all(matches)}
        for site, error in self._suspects.items():
            if site not in in_updates:
                raise error

    def _note(self, element: Hashable, new: Touch, name: Callable[[Any], str]) -> None:
        ways = self._touches.setdefault(element, {})
        for (kind, _), touches in ways.items():
            for old in touches if kind != new.kind or kind == "writes" else ():
                if not old.actor.may_overtake(new.actor) or (kind == new.kind and _are_equal(old.value, new.value)):
                    continue
                if "writes" in (kind, new.kind):
                    raise _race(name(element), old, new)
                if (read := (old if kind == "reads" else new).site) not in self._suspects:
                    self._suspects[read] = _race(name(element), old, new)
        first, late = ways.get(new[:2], (new, new))
        ways[new[:2]] = first, late if late.actor[1:] == new.actor[1:] else new


def _caller() -> tuple[Site, bool]:
    """The innermost place outside this library and NumPy, and whether an atomic operation lies between."""
    frame: Any = inspect.currentframe()
    is_atomic = False
    while frame.f_back and str(frame.f_globals.get("__name__")).startswith(("parallelgpu.", "numpy.")):
        is_atomic, frame = is_atomic or frame.f_globals is vars(atomic), frame.f_back
    return Site(frame.f_code, frame.f_lasti, frame.f_lineno), is_atomic


def _are_equal(a: Any, b: Any) -> bool:
    return a is b or (type(a) is type(b) and not hasattr(a, "shape") and a == b) or repr(a) == repr(b)


def _race(element: str, first: Touch, second: Touch) -> RaceError:
    advice = "Write to a second array, or use a reduction, an atomic or gpu.scan()."
    if first.actor.iteration == second.actor.iteration:
        advice = "Put g.barrier() between the two."
    return RaceError(
        f"{first.actor.name} {first.kind} `{element}` and {second.actor.name} {second.kind} it, so the result would "
        f"depend on their order\n{first.site}\n{second.site}\n{advice} If any order will do, pass check_races=False."
    )
