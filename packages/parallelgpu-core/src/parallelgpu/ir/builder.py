"""Appends statements to a body, folding constants and sharing equal operations as it goes."""

from collections.abc import Hashable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any, TypeAlias

from ..errors import Location
from .folding import TRUE, const, fold
from .nodes import (
    ENDINGS,
    Atomic,
    Barrier,
    Block,
    Body,
    Fail,
    If,
    Jump,
    Load,
    Loop,
    Op,
    Repeat,
    Storage,
    Store,
    Value,
    next_serial,
)
from .operations import OPERATIONS
from .types import BOOL, Type

Operand: TypeAlias = Value | int | float


class Builder:
    def __init__(self) -> None:
        self.body: Body = []
        self.location: Location | None = None  # of what is built from now on
        self._item = 0  # as in Store
        self.writes = 0  # stores, atomics and barriers built so far
        self._visible: dict[Hashable, Value] = {}  # in order of creation, so leaving a body pops from the end

    @property
    def reachable(self) -> bool:
        return not (self.body and isinstance(self.body[-1], ENDINGS))

    def op(self, name: str, *operands: Operand, to: Type | None = None, exact: bool = False) -> Value:
        """A Python number takes the type of the last operand that has one, or else `to`."""
        common = to or BOOL
        args: tuple[Any, ...] = operands
        has_numbers = False
        for position, operand in enumerate(operands):
            if not isinstance(operand, Value):
                has_numbers = True
            elif position or name != "select":
                common = operand.type
        if has_numbers:
            args = tuple([each if isinstance(each, Value) else const(common, each) for each in operands])
        return self.typed_op(name, args, to or (BOOL if OPERATIONS[name].predicate else common), exact)

    def typed_op(self, name: str, args: tuple[Value, ...], result: Type, exact: bool) -> Value:
        """`op`, where all the types are known."""
        if OPERATIONS[name].commutative and args[0].serial < args[1].serial:  # constants, the oldest, go last
            args = args[::-1]
        key = (name, args, result, exact)
        found = self._visible.get(key) or fold(self, name, result, args, exact)
        if found is None:
            found = self._visible[key] = Op(result, name, args, exact, location=self.location)
            self.body.append(found)
        return found

    def cast(self, value: Value, to: Type, exact: bool = False) -> Value:
        if value.type is to:
            return value
        return self.op("ne", value, 0) if to is BOOL else self.typed_op("cast", (value,), to, exact)

    def bitcast(self, value: Value, to: Type) -> Value:
        return (
            self.op("bitcast", value, to=to) if (value.type.kind == "f") != (to.kind == "f") else self.cast(value, to)
        )

    def load(self, type_: Type, storage: Storage, offset: Value, epoch: int | None = None) -> Value:
        """An `epoch` promises that nothing has written to the storage since a load with the same one."""
        key = (type_, storage, offset, epoch)
        if key in self._visible:
            return self._visible[key]
        self.body.append(loaded := Load(type_, storage, (offset,), location=self.location))
        if epoch is not None:
            self._visible[key] = loaded
        return loaded

    def store(self, storage: Storage, offset: Value, value: Value, item: int = 0) -> None:
        self.writes += 1
        self.body.append(Store(storage, (offset, value), item or self._item, location=self.location))

    @contextmanager
    def one_item(self) -> Iterator[None]:
        """The stores that are built meanwhile set the words of one element."""
        outer = self._item
        self._item = outer or next_serial()
        try:
            yield
        finally:
            self._item = outer

    def atomic(self, name: str, storage: Storage, offset: Value, *operands: Value) -> Value:
        self.writes += 1
        self.body.append(old := Atomic(operands[0].type, name, storage, (offset, *operands), location=self.location))
        return old

    def barrier(self, location: Location | None = None) -> None:
        self.writes += 1
        self.body.append(Barrier(location))

    def jump(self, target: Block, args: Sequence[Value] = ()) -> None:
        self.body.append(Jump(target, tuple(args)))

    def repeat(self, args: Sequence[Value] = ()) -> None:
        self.body.append(Repeat(tuple(args)))

    def fail(self, record: Sequence[Value]) -> None:
        self.body.append(Fail(tuple(record)))

    def nest(self, statement: If | Block | Loop) -> "_Inside":
        """Appends a statement, and builds its body."""
        self.body.append(statement)
        return _Inside(self, statement.body)

    def inside(self, body: Body) -> "_Inside":
        """Builds onto another body, which must be able to see all that is visible here."""
        return _Inside(self, body)

    def mark(self) -> int:
        return len(self._visible)

    def forget(self, mark: int) -> None:
        """Stops sharing what was built since `mark`, because it is no longer visible."""
        for _ in range(len(self._visible) - mark):
            self._visible.popitem()

    def note(self, fact: Hashable) -> None:
        """Records something that holds from here to the end of the body."""
        self._visible[fact] = TRUE

    def knows(self, fact: Hashable) -> bool:
        return fact in self._visible

    def first_sight(self, value: Value) -> bool:
        """Whether this is the first time that this is asked of `value` on the way here."""
        seen = value in self._visible
        self._visible[value] = value
        return not seen


class _Inside:
    def __init__(self, build: Builder, body: Body) -> None:
        self.build, self.inner, self.outer, self.mark = build, body, build.body, build.mark()

    def __enter__(self) -> None:
        self.build.body = self.inner

    def __exit__(self, *_: object) -> None:
        self.build.body = self.outer
        self.build.forget(self.mark)
