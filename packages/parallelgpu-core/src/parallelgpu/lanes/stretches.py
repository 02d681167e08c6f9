"""The stretches of a kernel between its barriers, within which lanes may be anywhere at once."""

from collections import defaultdict
from dataclasses import dataclass, field

from ..ir import NESTING, Access, Barrier, Block, Body, Fail, If, Jump, Kernel, Load, Loop, Repeat, Storage, walk


@dataclass(eq=False)
class _Stretch:
    read: set[Storage] = field(default_factory=set)
    written: set[Storage | None] = field(default_factory=set)  # None for a failure, whose order matters too
    part_of: "_Stretch | None" = None

    @property
    def whole(self) -> "_Stretch":
        found = self
        while found.part_of:
            found = found.part_of
        return found

    def join(self, other: "_Stretch") -> None:
        if (mine := self.whole) is not (theirs := other.whole):
            mine.read |= theirs.read
            mine.written |= theirs.written
            theirs.part_of = mine

    def disturbs(self, other: "_Stretch") -> bool:
        return not self.whole.written.isdisjoint(other.whole.read | other.whole.written)


class _Survey:
    def __init__(self, kernel: Kernel) -> None:
        self.accesses: dict[Access, _Stretch] = {}
        self.sides: dict[Barrier, tuple[_Stretch, _Stretch]] = {}
        self._ends = defaultdict[Block, _Stretch](_Stretch)
        self._visit(kernel.body, _Stretch())

    def _visit(self, body: Body, first: _Stretch) -> None:
        here = first
        for statement in body:
            match statement:
                case _ if isinstance(statement, Access):
                    self.accesses[statement] = here
                    if statement.storage.space != "private":
                        (here.whole.read if isinstance(statement, Load) else here.whole.written).add(statement.storage)
                case Fail():
                    here.whole.written.add(None)
                case Barrier():
                    self.sides[statement] = here, (here := _Stretch())
                case If() | Loop():
                    self._visit(statement.body, here)
                case Block():
                    self._visit(statement.body, here)
                    here = self._ends[statement]
                case Jump():
                    self._ends[statement.target].join(here)
                case Repeat():
                    first.join(here)


def stretches(kernel: Kernel) -> list[list[Access]]:
    """The accesses, so divided that a barrier always lies between those of two parts."""
    parts = defaultdict[_Stretch, list[Access]](list)
    for access, stretch in _Survey(kernel).accesses.items():
        parts[stretch.whole].append(access)
    return list(parts.values())


def remove_idle_barriers(kernel: Kernel) -> Kernel:
    """Changes the kernel in place. A barrier is idle if neither side writes what the other touches."""
    idle = set()
    for barrier, (before, after) in _Survey(kernel).sides.items():
        if not (before.disturbs(after) or after.disturbs(before)):
            before.join(after)
            idle.add(barrier)
    for body in [kernel.body, *(each.body for each in walk(kernel.body) if isinstance(each, NESTING))]:
        body[:] = [statement for statement in body if statement not in idle]
    return kernel
