"""Compiles a walk over the items of an iterable: as a loop, or unrolled where that is needed and affordable."""

from collections.abc import Callable
from typing import TYPE_CHECKING, Any, NamedTuple, cast

from .. import ir
from .choices import Choice
from .flow import Join, Register
from .loops import loop
from .numbers import Number, integer
from .ranges import Range
from .values import NONE, Generator, Pending, Producer, Sequence, Static, Union, Val

if TYPE_CHECKING:
    from .compiler import Compiler

MAX_UNROLLED = 16  # items
MAX_COPIES = 64  # of one statement, that nested loops make when they are unrolled on request


class Unrolling(Choice):
    """Of a loop with a few rounds, so that a list or an array that it indexes can stay in registers."""


class RolledLoop(NamedTuple):
    unrolling: Unrolling
    serial: int  # older than all that its body computes
    cursors: set[ir.Value]


def unroll_to_know(c: "Compiler", value: ir.Value) -> None:
    """Compiles again with a loop unrolled, if the value depends on nothing but the cursors of short loops."""
    pending, seen, wanted = [value], set(), None
    while pending and c.short_loops:
        if isinstance(each := pending.pop(), ir.Const) or each in seen:
            continue
        seen.add(each)
        if isinstance(each, ir.Op):
            pending += each.args
        elif not (wanted := next((short for short in c.short_loops if each in short.cursors), None)):
            return
    if wanted:
        wanted.unrolling.take()


def unroll_around(c: "Compiler", serial: int) -> bool:
    """Whether no loop that began after a serial is still going. Compiles again if unrolling can make that so."""
    loops, short = sum(each.began > serial for each in c.loops), [x for x in c.short_loops if x.serial > serial]
    if short and len(short) == loops:
        short[-1].unrolling.take()
    return not loops


def repeat(
    c: "Compiler",
    count: ir.Value,
    run: Callable[[ir.Value], Any],
    changing: list[Register] | None = None,
    unroll: bool = False,
) -> None:
    """`iterate`, over positions."""
    positions = Range(ir.const(ir.I64, 0), count, ir.const(ir.I64, 1))
    iterate(c, positions, lambda position: run(cast(Number, position).bits), changing, unroll)


def iterate(
    c: "Compiler",
    iterable: Val,
    run: Callable[[Val], Any],
    changing: list[Register] | None = None,
    unroll: bool = False,
) -> Val:
    """Compiles `run(item)` for each item. `unroll` asks to unroll any short sequence of constant length."""
    if isinstance(iterable, Union):
        return c.split(iterable, lambda option: iterate(c, option, run, changing, unroll))
    if isinstance(iterable, Generator):
        c.spend(iterable)
        return c.run_generator(iterable, run)
    if isinstance(iterable, Producer):
        iterable.produce(c, run, changing)
        return NONE
    if isinstance(iterable, Pending):
        return iterate(c, iterable.force(c), run, changing, unroll)
    if not isinstance(iterable, Sequence):
        return iterate(c, c.call(Static(iter), iterable), run, changing, unroll)

    c.spend(iterable)
    done, cursors, budget = Join(), set[ir.Value](), c.budget
    with c.held(iterable) as sequence, c.held(integer(iterable.first_cursor())) as counter:

        def step() -> None:
            current: Any = c.state[sequence]
            cursor = cast(Number, c.state[counter]).bits
            cursors.add(cursor)
            c.when(current.is_past_end(c, cursor), lambda: c.leave(done))
            c.state[counter] = integer(current.next_cursor(c, cursor))
            run(current.item_at_cursor(c, cursor))

        def steps() -> None:
            length, around = iterable.length(c), (budget.copies, c.short_loops)
            try:
                if isinstance(length, ir.Const) and length.value <= MAX_UNROLLED:
                    unrolling = None if unroll or iterable.unrolls else c.choice(Unrolling)
                    if not unrolling or unrolling.taken:
                        budget.copies *= length.value
                        for _ in range(length.value + 1):
                            began = budget.steps
                            step()
                            budget.forecast(done, began, budget.copies)
                    elif budget.copies * length.value <= MAX_COPIES:
                        c.short_loops = [*c.short_loops, RolledLoop(unrolling, ir.next_serial(), cursors)]
                loop(c, Join(), step, [counter, *(changing or ())])
            finally:
                budget.copies, c.short_loops = around

        c.until(done, steps)
    return NONE
