"""The IR: typed scalar values in SSA form, under structured control flow.

A kernel describes one iteration. A value is visible from its statement to the end of the body that
holds it, and leaves that body only as an argument of a `Jump` or a `Repeat`. Every statement keeps
its operands in `args`, so a pass need not know a statement's class to follow its uses.
A `location` is the line that a statement came from. It is for people, and changes no code.
"""

from collections.abc import Iterator
from dataclasses import dataclass, field
from itertools import count
from typing import Any, Literal, TypeAlias

from ..errors import Location
from .types import Type

next_serial = count(1).__next__


@dataclass(eq=False, slots=True)
class Value:
    """Used as it is for loop indices and the parameters of a `Block` or a `Loop`."""

    type: Type
    serial: int = field(default_factory=next_serial, kw_only=True, repr=False)  # grows in the order of creation


@dataclass(eq=False, slots=True)
class Const(Value):
    """Made by `const`, which gives equal constants one identity."""

    value: Any  # a Python bool, int or float that the type holds exactly


@dataclass(eq=False, slots=True)
class Param(Value):
    """A scalar that the host passes at each launch."""

    name: str  # users' text, for people to read: never part of generated code
    serial: int = field(default=0, kw_only=True, repr=False)  # older than any block, as it is visible everywhere


@dataclass(eq=False, slots=True)
class Storage:
    """Memory that overlaps no other storage of its kernel.

    An access counts its offset in elements of its own type, and is aligned and in bounds whenever it
    is reached. A "global" storage is passed at launch. A "private" one belongs to one iteration,
    starts with unspecified contents, and is `count` elements that are only accessed as `type`. A "group" one
    is like that, but all lanes of the iteration share it, and may access it as any type of the same size.
    """

    name: str  # users' text, as in Param
    space: Literal["global", "private", "group"] = "global"
    type: Type | None = None
    count: int = 0
    whole: "Storage | None" = None  # the one whose elements this storage completes, offset for offset
    holds_starts: bool = False  # of rows that do not overlap: an offset that adds to one stays within its row


@dataclass(eq=False, slots=True)
class Op(Value):
    """A pure operation that never traps, so it may run speculatively. `OPERATIONS` defines each name."""

    name: str
    args: tuple[Value, ...]
    exact: bool = False  # an integer result that has not wrapped around, wherever it is really used
    location: Location | None = field(default=None, kw_only=True, repr=False)


@dataclass(eq=False, slots=True)
class Load(Value):
    storage: Storage
    args: tuple[Value, ...]  # offset, an i32 or an i64
    location: Location | None = field(default=None, kw_only=True, repr=False)


@dataclass(eq=False, slots=True)
class Store:
    storage: Storage
    args: tuple[Value, ...]  # offset, value
    item: int = 0  # unless 0, the same for all the stores by which one assignment sets an element of several words
    location: Location | None = field(default=None, kw_only=True, repr=False)

    @property
    def type(self) -> Type:
        return self.args[1].type


@dataclass(eq=False, slots=True)
class Atomic(Value):
    """An indivisible update with relaxed ordering, whose value is the element's old one.

    "cas" takes (offset, expected, desired), on integers of every width. The others take (offset, operand):
    "add" on 32- and 64-bit integers and floats; "min", "max", "and", "or", "xor" and "exchange" on 32- and
    64-bit integers, or on any integers if the device `has_narrow_atomics`. One whose value is unused is an
    accumulation, which a back end may regroup or privatise.
    """

    name: str
    storage: Storage
    args: tuple[Value, ...]
    location: Location | None = field(default=None, kw_only=True, repr=False)


@dataclass(eq=False, slots=True)
class If:
    """Runs `body` when the condition holds. The body never falls through, so what follows is the else."""

    args: tuple[Value, ...]  # condition
    body: "Body" = field(default_factory=list)
    rare: bool = False  # a slow path for unusual values

    @property
    def is_check(self) -> bool:
        """Whether the body does nothing but word a failure."""
        if not isinstance(self.body[-1], Fail):
            return False
        inside = set(walk(self.body))
        if not {Store, Atomic, Loop, Barrier}.isdisjoint(map(type, inside)):
            return False
        return inside.issuperset([each.target for each in inside if type(each) is Jump])


@dataclass(eq=False, slots=True)
class Block:
    """A label at the end of `body`, which never falls through. `params` are visible after the block."""

    params: list[Value] = field(default_factory=list)
    body: "Body" = field(default_factory=list)
    args: tuple[Value, ...] = ()
    serial: int = field(default_factory=next_serial, repr=False)


@dataclass(eq=False, slots=True)
class Jump:
    """Leaves an enclosing block, giving values to its parameters."""

    target: Block
    args: tuple[Value, ...]


@dataclass(eq=False, slots=True)
class Loop:
    """Runs `body` until a `Jump` or a `Fail` leaves it, so it is the last statement of its own body."""

    params: list[Value]
    args: tuple[Value, ...]  # the parameters' first values
    body: "Body" = field(default_factory=list)


@dataclass(eq=False, slots=True)
class Repeat:
    """The last statement directly in a loop's body, and its only way back: the parameters' next values."""

    args: tuple[Value, ...]


@dataclass(eq=False, slots=True)
class Barrier:
    """Every lane of a group reaches it or none does. What each wrote before it, all see after it.

    Once a lane has failed, no lane of its group passes a barrier.
    """

    location: Location | None = None
    args: tuple[Value, ...] = ()


@dataclass(eq=False, slots=True)
class Fail:
    """Ends the iteration with a failure record. A check is an `If` whose body ends in one.

    The record is `args`, all u64; the first is its rank. A launch reports the record of lowest rank.
    A rank is never below the iteration's row-major position, so iterations past a known rank may be skipped.
    The exception is a *final* failure, all constants and of rank 0, after which any iteration may be cut short.
    """

    args: tuple[Value, ...]

    @property
    def is_final(self) -> bool:
        values = [each.value if isinstance(each, Const) else None for each in self.args]
        return values[0] == 0 and None not in values


Access: TypeAlias = Load | Store | Atomic
Statement: TypeAlias = Op | Load | Store | Atomic | If | Block | Jump | Loop | Repeat | Barrier | Fail
Body: TypeAlias = list[Statement]
NESTING = (If, Block, Loop)
ENDINGS = (Jump, Loop, Repeat, Fail)


@dataclass(eq=False)
class Kernel:
    """`body` runs once for each point of a space, in any order, and may fall off its end.

    With `lanes`, an iteration is a group: each of its lanes runs the body, with private storages of its own.
    """

    name: str  # users' text, as in Param
    indices: list[Value]  # one for each axis, counting from 0; i32 where the extent is known to fit, else i64
    params: list[Param]
    storages: list[Storage]  # the global ones, in launch order
    body: Body
    fast_math: bool = False
    lanes: dict[Value, int] = field(default_factory=dict)  # an i32 index for each axis of a group, with its extent
    ordered: bool = False  # asks the passes to make the iterations take turns; a back end need not look
    own_updates: tuple[Storage, ...] = ()  # those whose atomics need be indivisible only within one launch

    def private_storages(self) -> list[Storage]:
        return self._storages_in("private")

    def group_storages(self) -> list[Storage]:
        return self._storages_in("group") if self.lanes else []

    def _storages_in(self, space: str) -> list[Storage]:
        used = dict.fromkeys(each.storage for each in walk(self.body) if isinstance(each, Access))
        return [storage for storage in used if storage.space == space]

    def written(self) -> set[Storage]:
        return written_in(self.body)

    def reads_own_writes(self) -> bool:
        """Whether running an iteration again could see what it had written."""
        written = {each for each in self.written() if each.space == "global"}
        return any(isinstance(each, Load | Atomic) and each.storage in written for each in walk(self.body))

    def record_length(self) -> int:
        """Words in the longest failure record; 0 if the kernel cannot fail."""
        return max((len(each.args) for each in walk(self.body) if type(each) is Fail), default=0)


def walk(body: Body) -> Iterator[Statement]:
    """Every statement in program order, each before those nested in it."""
    pending = body[::-1]
    while pending:
        yield (statement := pending.pop())
        if type(statement) is not Op and isinstance(statement, NESTING):
            pending += statement.body[::-1]


def written_in(body: Body) -> set[Storage]:
    return {each.storage for each in walk(body) if type(each) is Store or type(each) is Atomic}


def only_fails(body: Body) -> bool:
    """Whether operations alone lead to a failure."""
    return isinstance(body[-1], Fail) and all(isinstance(each, Op) for each in body[:-1])


def escapes(body: Body) -> list[Jump]:
    """The jumps in it to blocks outside it."""
    statements = dict.fromkeys(walk(body))
    return [each for each in statements if type(each) is Jump and each.target not in statements]
