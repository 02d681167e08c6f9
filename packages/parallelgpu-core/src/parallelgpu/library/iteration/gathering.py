"""Only one of several iterables can be inlined around a loop's body. Others without positions are gathered first.

Their items then come sooner than in Python, so whatever could tell the difference is refused.
"""

from collections.abc import Callable, Hashable
from typing import Any, NoReturn, cast

from ... import ir
from ...errors import unsupported
from ...frontend.compiler import Compiler
from ...frontend.flow import Register
from ...frontend.iteration import iterate
from ...frontend.numbers import Number
from ...frontend.values import Function, Generator, LocalCell, Producer, Record, Tuple, Val, value_class
from ..arrays.assignment import share_memory
from ..sequences.local_lists import LocalList


@value_class
class Gathering(Producer):
    """The items of `combine(*iterables)`, once the one at `position` is a list."""

    combine: Val
    iterables: tuple[Val, ...]
    position: int
    is_rigid = True

    @property
    def python_type(self) -> type:
        return Gathering

    def produce(self, c: Compiler, run: Callable[[Val], Any], changing: list[Register] | None) -> None:
        early, location = self.iterables[self.position], c.location
        inputs = Tuple((early.function, early.arguments) if isinstance(early, Generator) else (early,))

        def refuse() -> NoReturn:
            c.location = location
            unsupported("walk this iterable beside others while changing what it reads", "Index it instead.")

        def watched(item: Val) -> None:
            if any(c.state.get(each) is not gathered.state[each] for each in slots):
                refuse()
            run(item)

        with c.held(inputs) as slot, c.held(self) as own:
            start, slots = c.checkpoint(), _reached_from(c, slot)
            items = _gathered(c, early)
            gathered, now = c.checkpoint(), cast(Gathering, c.state[own])
            read = {each.storage for each in ir.walk(c.build.body[start.length :]) if isinstance(each, ir.Load)}
            iterables = *now.iterables[: self.position], items, *now.iterables[self.position + 1 :]
            iterate(c, c.call(now.combine, *iterables), watched, changing)
        written = ir.written_in(c.build.body[gathered.length :])
        if any(share_memory(c, one, other) != "apart" for one in read for other in written):
            refuse()


def _gathered(c: Compiler, items: Val) -> Val:
    before = c.checkpoint()
    gathered = c.apply(list, items)
    cells = (slot for slot in before.state if isinstance(slot, LocalCell))
    objects = (each for value in c.state.values() for each in value.nested(before.serial))
    if (
        any(storage.space != "private" for storage in ir.written_in(c.build.body[before.length :]))
        or any(isinstance(c.state[slot], Number) and c.state[slot] is not before.state[slot] for slot in cells)
        or any(isinstance(each, Record | LocalList) and each.identity.serial < before.serial for each in objects)
    ):
        unsupported("walk this generator beside others, since it has side effects", "Make a list of it first.")
    return gathered


def _reached_from(c: Compiler, start: Hashable) -> list[Hashable]:
    """A slot, and the cells of the functions that it leads to."""
    slots = [start]
    for slot in slots:
        cells = (cell for each in c.state[slot].nested() if isinstance(each, Function) for cell in each.cells)
        slots += [cell for cell in dict.fromkeys(cells) if cell in c.state and cell not in slots]
    return slots
