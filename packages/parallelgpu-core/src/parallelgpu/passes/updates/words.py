"""Tells from the form of their offsets whether two accesses of one iteration are of the same machine word."""

import math
from collections.abc import Hashable
from typing import NamedTuple

from ...ir import I32, I64, OPERATIONS, Access, Block, Const, Kernel, Load, Loop, Op, Storage, Value, walk


class Word(NamedTuple):
    """`size` bytes from `base * scale + shift`. Equal words are surely the same bytes."""

    storage: Storage
    base: Value | None
    scale: int
    shift: int
    size: int

    @property
    def slot(self) -> tuple[Storage, Value | None, int, int]:
        """What the words of one item of a list have in common, each in a storage of its own."""
        return family_of(self.storage), self.base, self.scale // self.size, self.shift // self.size

    def is_beside(self, other: "Word") -> bool:
        """Whether the distance between the two is a constant."""
        return (self.storage, self.base, self.scale) == (other.storage, other.base, other.scale)

    def may_overlap(self, other: "Word") -> bool:
        gap = other.shift - self.shift
        if self.is_beside(other):
            return -other.size < gap < self.size
        if self.storage is not other.storage:
            return False
        period = math.gcd(self.scale, other.scale)
        return not self.size <= gap % period <= period - other.size


def family_of(storage: Storage) -> Storage:
    return storage.whole or storage


def word_of(access: Access) -> Word:
    base, shift = access.args[0], 0
    scale = size = access.type.size
    while isinstance(base, Op) and base.type in (I32, I64):
        match base.name, base.args:
            case "add", (rest, Const(value=step)):
                shift += step * scale
            case "mul", (rest, Const(value=factor)):
                scale *= factor
            case "cast", (rest,) if rest.type in (I32, I64):
                pass
            case _:
                break
        base = rest
    if isinstance(base, Const):
        return Word(access.storage, None, 0, shift + base.value * scale, size)
    return Word(access.storage, base, scale, shift, size)


class Spellings:
    """Accesses that are spelled alike may be of one word, as both in `a[f(x)] = a[f(x)] + 1` are.

    What branches and loops compute is not looked into, so all of that is spelled alike. With `any_round`, so are the
    variables of all loops.
    """

    def __init__(self, kernel: Kernel, any_round: bool = False) -> None:
        self._numbers: dict[Hashable, int] = {}
        opaque = [x for x in walk(kernel.body) if isinstance(x, Block) or (any_round and isinstance(x, Loop))]
        self._known: dict[Value, Hashable] = {param: None for each in opaque for param in each.params}

    def of(self, access: Access) -> Hashable:
        return access.storage, access.type.size, self._of_value(access.args[0])

    def _of_value(self, value: Value) -> Hashable:
        if value not in self._known:
            self._known[value] = self._spell(value)
        return self._known[value]

    def _spell(self, value: Value) -> Hashable:
        match value:
            case Op(name="cast" | "from_end"):  # each may be needless in one place, but not in another
                return self._of_value(value.args[0])
            case Op():
                operands = map(self._of_value, value.args)
                return self._number(value.name, (frozenset if OPERATIONS[value.name].commutative else tuple)(operands))
            case Load():
                return None if value.storage.space == "private" else self._number(self.of(value))
            case Const():
                return "constant", value.value
        return value

    def _number(self, *parts: Hashable) -> int:
        return self._numbers.setdefault(parts, len(self._numbers))
