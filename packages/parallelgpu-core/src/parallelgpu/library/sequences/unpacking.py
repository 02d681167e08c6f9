"""`a, b = items`, `*items`, and sequence patterns."""

from collections.abc import Callable
from typing import Any

from ... import ir
from ...bytecode import intrinsics
from ...errors import GpuError, unsupported
from ...frontend.compiler import Compiler
from ...frontend.failures import constant_of
from ...frontend.numbers import Number, boolean, integer
from ...frontend.rules import implements, lowers
from ...frontend.values import Container, Sequence, Tuple, Val
from ..primitives import fail_like
from .tuples import MAX_TUPLE, as_tuple, first_items

MAX_SPREAD = 8  # items in `f(*items)`, where their number varies between iterations
_MATCHES_SEQUENCES = 1 << 5  # the flag of a class that a sequence pattern takes


def spread(c: Compiler, iterable: Val, use: Callable[[tuple[Val, ...]], Val]) -> Val:
    """`use` of the items, compiled once for each number of them that there may be."""
    if not isinstance(iterable, Sequence):
        return c.split(as_tuple(c, iterable), lambda items: spread(c, items, use))
    count = c.as_in_this_call(iterable.length(c))
    if not isinstance(count, ir.Const):
        message = f"`*` in a parallel loop spreads at most {MAX_SPREAD} items where their number varies, not {{}}"
        c.check(c.build.op("lt", MAX_SPREAD, count), lambda: c.fail_with(GpuError, message, integer(count)))
    elif count.value > MAX_TUPLE:
        unsupported(f"spread more than {MAX_TUPLE} items with `*`", "Pass the sequence itself.")
    return c.switch(count, MAX_SPREAD + 1, lambda each: use(first_items(c, iterable, each)))


@lowers(intrinsics.call_starred)
def _call_starred(c: Compiler, function: Val, args: Val, keywords: Val) -> Val:
    named = keywords.as_dict() if isinstance(keywords, Container) else {}
    return spread(c, args, lambda items: c.call(function, *items, **named))


def _wrong_count(found: int, wanted: int) -> None:
    intrinsics.unpack(range(min(found, wanted + 1)), wanted)


@lowers(intrinsics.unpack)
def _unpack(c: Compiler, items: Val, count: Number) -> Val:
    if not isinstance(items, Sequence):
        return c.apply(intrinsics.unpack, as_tuple(c, items), count)
    length = items.length(c)
    c.check(c.build.op("ne", length, count.bits), lambda: c.fail_like(_wrong_count, integer(length), count))
    return Tuple(first_items(c, items, constant_of(count)))


@implements(intrinsics.unpack_starred)
def _unpack_starred(items: Any, before: int, after: int) -> Any:
    found = items if isinstance(items, (tuple, list)) else list(items)
    end = len(found) - after
    if end < before:
        fail_like(intrinsics.unpack_starred, range(len(found)), before, after)
    rest = [found[position] for position in range(before, end)]
    return (*(found[k] for k in range(before)), rest, *(found[end + k] for k in range(after)))


@lowers(intrinsics.is_sequence)
def _is_sequence(c: Compiler, subject: Val) -> Val:
    return boolean(bool(subject.python_type.__flags__ & _MATCHES_SEQUENCES))
