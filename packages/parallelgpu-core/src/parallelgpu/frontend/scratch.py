"""Private memory, for the local lists, arrays and objects that cannot stay in registers.

The objects made at one place in the code live on one *shelf*. While only variables refer to them, the compiler knows
which are alive, and each new one takes the first slot that none of those has. Once a reference is itself stored in
memory, the shelf packs its objects end to end instead, and is emptied when nothing can reach it.
"""

from collections.abc import Callable, Hashable, Iterable
from functools import reduce
from typing import TYPE_CHECKING, Any, NoReturn, cast

from .. import ir
from ..errors import CapacityError, CompileError
from .choices import Choice, Redo
from .flow import Register
from .merging import Merger
from .numbers import Number, generalised, integer
from .values import UNBOUND, Function, Identity, LocalCell, Record, Static, Val, value_class

if TYPE_CHECKING:
    from .compiler import Compiler

MAX_IN_REGISTERS = 16  # items of a list or an array
MAX_SELECTED = 8  # items in registers among which a position that varies may choose
MAX_WIDENINGS = 64  # of a list that has been read, and so may be making each new kind of item from the last
ITEM_BYTES = 8  # what a list's item counts against `scratch_bytes`, as its pointer does in Python
_ALL_INNER = "all that a local list has held, since it was made,"
_FULL = "{} needs {} bytes, and scratch_bytes is {}{}: open the Gpu with a larger scratch_bytes"


class Shelf(Choice):
    """Once `taken`, its objects are in memory."""

    def __init__(self) -> None:
        super().__init__()
        self.capacity = 0  # items in a slot
        self._limit = 0  # the capacity that `room_bytes` gives, if an object's size is not known
        self.grows = False
        self.keeps_lengths = False  # in memory, because a list is resized that may have unknown names
        self.holders: set[Shelf] = set()  # those whose items refer to these objects, or are copies of them
        self.is_packed = False
        self._leader = self
        self._clear()

    def _clear(self) -> None:
        self._items = 0
        self._columns: dict[Hashable, Columns] = {}
        self._storages: dict[Hashable, tuple[ir.Storage, int]] = {}

    @property
    def leader(self) -> "Shelf":
        """The one shelf of all the places whose objects meet in a variable."""
        return self if self._leader is self else self._leader.leader

    @property
    def is_elastic(self) -> bool:
        """Whether its size is in proportion to `room_bytes`."""
        return self.is_packed or self.capacity == self._limit

    def storages(self) -> list[ir.Storage]:
        return [storage for storage, _ in self._storages.values()]

    def revise(self, learn: Callable[[], Any], *others: "Shelf") -> NoReturn:
        """Compiles again all that depends on the form of these shelves' objects."""
        affected = {each.leader for shelf in (self, *others) for each in (shelf, *shelf.leader.holders)}

        def relearn() -> None:
            learn()
            for shelf in affected:
                shelf._clear()

        raise Redo(min(shelf.born for shelf in affected), relearn)

    def require(self, **traits: Any) -> None:
        if any(getattr(self.leader, name) != value for name, value in traits.items()):
            self.revise(lambda: vars(self.leader).update(traits))

    def take(self) -> NoReturn:
        self.revise(lambda: setattr(self.leader, "taken", True))

    def join(self, other: "Shelf") -> None:
        first, second = self.leader, other.leader

        def learn() -> None:
            second._leader, first.taken, first.born = first, True, min(first.born, second.born)
            for trait in ("capacity", "grows", "keeps_lengths", "is_packed"):
                setattr(first, trait, max(getattr(first, trait), getattr(second, trait)))
            first.holders |= second.holders

        if first is not second or not first.taken:
            self.revise(learn, other)

    def storage(self, key: Hashable, type_: ir.Type, width: int = 1) -> ir.Storage:
        """Has `width` elements for each item."""
        made = ir.Storage("scratch", "private", type_, width * self._items)
        return self._storages.setdefault((key, type_, width), (made, width))[0]

    def columns(self, name: str = "") -> "Columns":
        return self._columns.setdefault(name, Columns(self))

    def allocate(self, c: "Compiler", count: ir.Value, item_bytes: int = ITEM_BYTES) -> "Room":
        """`count` is not negative."""
        rooms = [each for value in c.state.values() for each in value.nested() if isinstance(each, Room)]
        in_use = shelves_in_use(c, rooms)
        for shelf in c.service(_Packed):
            if shelf.leader not in in_use:
                c.state[shelf.leader._top] = integer(0)
        if self.is_packed:
            return Room(self, self.pack(c, c.build.op("max", count, 1), item_bytes))
        if isinstance(count, ir.Const) and not self.grows:
            check_room(c, count, item_bytes, c.scratch_bytes)
            needed = max(1, count.value)
        else:
            needed = self._limit = max(1, check_room(c, count, item_bytes))
        if 0 < self.capacity < needed:
            self.require(capacity=needed)
        self.capacity = max(self.capacity, needed)
        return Room(self, self._free_slot(c, {room.start: None for room in rooms if room.shelf is self}))

    def _free_slot(self, c: "Compiler", used: dict[ir.Value, None]) -> ir.Value:
        op, varying = c.build.op, [start for start in used if not isinstance(start, ir.Const)]
        starts = [ir.const(ir.I64, slot * self.capacity) for slot in range(len(used) + 1)]
        *earlier, last = [start for start in starts if start not in used][: len(varying) + 1]
        self._extend(last.value + self.capacity)
        chosen: ir.Value = last
        for start in reversed(earlier):
            is_used = reduce(lambda a, b: op("or", a, b), [op("eq", other, start) for other in varying])
            chosen = op("select", is_used, chosen, start)
        return chosen

    def _extend(self, items: int) -> None:
        self._items = max(self._items, items)
        for storage, width in self._storages.values():
            storage.count = width * self._items

    def _reachable_from(self, found: set["Shelf"]) -> set["Shelf"]:
        found.add(self)
        for holder in self.holders:
            if holder.leader not in found:
                holder.leader._reachable_from(found)
        return found

    @property
    def _top(self) -> Register:
        return Register(-1, str(id(self)))

    def top(self, c: "Compiler") -> ir.Value:
        """Where a packed shelf's next object starts."""
        top = c.split(c.state.get(self._top, UNBOUND), lambda x: x if isinstance(x, Number) else integer(0))
        return cast(Number, top).bits

    def pack(self, c: "Compiler", count: ir.Value, item_bytes: int = ITEM_BYTES) -> ir.Value:
        c.service(_Packed)[self] = None
        check_room(c, count, item_bytes)
        start = self.top(c)
        end = c.build.op("add", start, count)
        self._extend(check_room(c, end, item_bytes, what=_ALL_INNER))
        c.state[self._top] = integer(end)
        return start


class _Packed(dict[Shelf, None]):
    def __init__(self, c: "Compiler") -> None:
        super().__init__()


def shelves_in_use(c: "Compiler", values: Iterable[Val]) -> set[Shelf]:
    """Those with an object that the values refer to, or may lead to."""
    named = {each.shelf.leader for value in values for each in value.nested() if isinstance(each, Room)}
    return named | {shelf.leader for shelf in c.service(_Packed) if named & shelf.leader._reachable_from(set())}


def check_room(
    c: "Compiler",
    count: ir.Value,
    item_bytes: int = ITEM_BYTES,
    room: int | None = None,
    what: str = "a local list or array",
) -> int:
    """Gives the most items that fit."""
    room = c.room_bytes if room is None else room
    limit = room // item_bytes
    share = f", or {room} for each where a loop keeps so many at once" if room < c.scratch_bytes else ""

    def fail() -> NoReturn:
        needed = c.build.op("mul", c.build.op("min", count, 2**58), item_bytes)
        c.fail_with(CapacityError, _FULL, Static(what), integer(needed), integer(c.scratch_bytes), Static(share))

    c.check(c.build.op("lt", limit, count), fail)
    return limit


@value_class
class Room(Val):
    """Where an object is on its shelf. No two objects that are alive have one start."""

    shelf: Shelf
    start: ir.Value

    def family(self) -> tuple[Hashable, Any]:
        return Room, self.shelf

    def is_same(self, c: "Compiler", other: "Room") -> ir.Value:
        return c.build.op("eq", self.start, other.start) if self.shelf is other.shelf else ir.FALSE


class Columns:
    """Holds a Val at each position of a shelf, with a storage for each of its IR values that varies."""

    def __init__(self, shelf: Shelf) -> None:
        self._shelf = shelf
        self._example: Val | None = None  # every Val that is stored fits it
        self._was_read, self._widenings = False, 0

    def load(self, c: "Compiler", position: ir.Value) -> Val:
        self._was_read = True
        if self._example is None:
            c.fail_with(IndexError, "list index out of range")
        loaded: dict[Any, Any] = {}

        def fill(part: Any) -> Any:
            if isinstance(part, Val):
                return part.map_parts(fill)
            if isinstance(part, Identity):
                return Identity(part.choice, ambiguous=True)
            if part not in loaded and not isinstance(part, ir.Const):
                loaded[part] = c.build.load(part.type, self._shelf.storage(part, part.type), position)
            return loaded.get(part, part)

        return cast(Val, fill(self._example))

    def store(self, c: "Compiler", position: ir.Value, value: Val) -> None:
        value = c.with_few_huge_ints(c.settled(value), self._example)
        for each in value.nested():
            self._admit(c, each)
        if self._example is None and not self._was_read:
            self._example = _widened(c, generalised(value), value)
        contents = self._contents(c, self._example, value) if self._example else None
        if contents is None:
            self._widen(c, value)
        for column, bits in contents.items():
            c.build.store(self._shelf.storage(column, column.type), position, bits)

    def _widen(self, c: "Compiler", value: Val) -> NoReturn:
        self._widenings += self._was_read
        if self._widenings > MAX_WIDENINGS:
            raise CompileError(f"a local list gets more than {MAX_WIDENINGS} kinds of item", "Keep numbers in it.")
        wider = _widened(c, self._example or generalised(value), generalised(value))
        raise Redo(self._shelf.born, lambda: setattr(self, "_example", wider))

    def _admit(self, c: "Compiler", value: Val) -> None:
        if isinstance(value, Function) and any(isinstance(cell, LocalCell) for cell in value.cells):
            raise CompileError(
                "a list that lives in memory cannot hold a function that uses local variables",
                "Keep the functions in a tuple, or keep their data in the list.",
            )
        identity = getattr(value, "identity", None)
        if isinstance(value, Room):
            value.shelf.require(is_packed=True, holders=value.shelf.holders | {self._shelf})
        elif isinstance(identity, Identity) and isinstance(identity.choice, Shelf):
            identity.choice.leader.holders.add(self._shelf)
        if isinstance(identity, Identity) and not identity.ambiguous:
            c.disown(identity)

    @staticmethod
    def _contents(c: "Compiler", example: Val, value: Val) -> dict[ir.Value, ir.Value] | None:
        merger = Merger(c.build, [[], c.build.body], 0, c.python_float)
        merger.merge([example, value])
        contents: dict[ir.Value, ir.Value] = {}
        for column, bits in merger.merged:
            if isinstance(bits, ir.Value) and (
                column is None or isinstance(column, ir.Const) or contents.setdefault(column, bits) is not bits
            ):
                return None
        return None if merger.widened else contents


def _widened(c: "Compiler", example: Val, value: Val) -> Val:
    return Merger(c.build, [[], []], 0, c.python_float).merge([example, value])


@value_class
class StoredRecord(Val):
    """An instance made in the loop body, which is changed through names that the compiler cannot follow."""

    cls: type
    names: tuple[str, ...]
    room: Room

    @staticmethod
    def of(c: "Compiler", record: Record, shelf: Shelf) -> "StoredRecord":
        stored = StoredRecord(record.cls, record.names, shelf.allocate(c, ir.const(ir.I64, 1)))
        for name, value in record.as_dict().items():
            stored.assign(c, name, value)
        return stored

    @property
    def python_type(self) -> type:
        return self.cls

    def family(self) -> tuple[Hashable, Any]:
        return (self.cls, self.names), self.room.shelf

    def loaded(self, c: "Compiler") -> Record:
        """A copy in registers."""
        values = tuple(self.room.shelf.columns(name).load(c, self.room.start) for name in self.names)
        return Record(self.cls, self.names, values, Identity())

    def attribute(self, c: "Compiler", name: str) -> Val | None:
        return self.room.shelf.columns(name).load(c, self.room.start) if name in self.names else None

    def assign(self, c: "Compiler", name: str, value: Val) -> None:
        if name not in self.names:
            raise CompileError(f"this {self.cls.__name__} cannot gain the attribute `{name}`", "Set it in __init__.")
        self.room.shelf.columns(name).store(c, self.room.start, value)
