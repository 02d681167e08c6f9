"""The operators and methods of `str` and `bytes`, and formatting."""

import operator
import sys
from collections.abc import Callable
from functools import partial
from typing import Any

from ...bytecode import intrinsics
from ...data.heap import on_host
from ...data.texts import PooledText
from ...errors import CompileError
from ...frontend.compiler import Compiler
from ...frontend.numbers import boolean
from ...frontend.rules import RULES, implements, lowers
from ...frontend.values import NOT_IMPLEMENTED, Mapping, Static, Val
from ..primitives import constant_only, fail_like
from ..sequences.indexes import item_at, positions_in
from .characters import has_trait, in_case
from .forms import Formatted, character, codes, concatenate, part_of, positioned, spell
from .rehearsal import require_valid
from .snapshots import formatted


def _method(*names: str, lowering: bool = False) -> Callable[[Any], Any]:
    targets = [(cls, name) for cls in (str, bytes) for name in names if hasattr(cls, name)]
    return (lowers if lowering else implements)(*targets, pure=True)


def _checked_format(function: Any, c: Compiler, *args: Val, **keywords: Val) -> Val:
    require_valid(c, Formatted(Static(function), args, Mapping.of(keywords)))
    return formatted(function, c, *args, **keywords)


for _function in (repr, str, ascii, intrinsics.make_text):
    lowers(_function, pure=True, unions=True)(partial(formatted, _function))
for _formatter in (format, hex, oct, bin):
    lowers(_formatter, pure=True, unions=True)(partial(_checked_format, _formatter))
for _name in ("format", "__mod__"):
    lowers((str, _name), pure=True, unions=True)(partial(_checked_format, getattr(str, _name)))


def _is_like(text: Any, other: Any) -> bool:
    return isinstance(other, str if isinstance(text, str) else bytes)


def _codes_of_like(text: Any, other: Any) -> Any:
    if isinstance(text, bytes) and hasattr(other, "__index__"):
        if not 0 <= other < 256:
            raise ValueError("byte must be in range(0, 256)")
        return (other,)
    if not _is_like(text, other):
        raise TypeError(f"must be {type(text).__name__}, not {type(other).__name__}")
    return codes(other)


_method("__len__")(lambda text: len(codes(text)))


@_method("__getitem__", lowering=True)
def _get_item(c: Compiler, text: Val, key: Val) -> Val:
    def get(whole: Any) -> Val:
        whole = positioned(c, whole)
        if key.python_type is slice:
            return c.apply(part_of, whole, positions_in(c, key, whole.length(c)))
        return item_at(c, whole, key, "string")

    return c.split(positioned(c, text), get)


@implements(ord, pure=True)
def _ord(text: Any, /) -> int:
    if not isinstance(text, (str, bytes)) or len(text) != 1:
        raise TypeError("ord() expected a character")
    return codes(text)[0]  # type: ignore[no-any-return]


@implements(chr, pure=True)
def _chr(point: Any, /) -> Any:
    if not 0 <= operator.index(point) <= sys.maxunicode:
        fail_like(chr, point)
    return character(operator.index(point))


def _compare(compare: Any, a: Any, b: Any) -> Any:
    if not _is_like(a, b):
        return NotImplemented
    left, right = codes(a), codes(b)
    if (compare is operator.eq or compare is operator.ne) and len(left) != len(right):
        return compare is operator.ne
    return compare(left, right)


def _equate(compare: Any, c: Compiler, a: Val, b: Val) -> Val:
    """`mode == "fast"` is settled on the host, so only the branch that is taken gets compiled."""
    if any(isinstance(each, PooledText) for each in (a, b)) and all(known := [on_host(c, a), on_host(c, b)]):
        return boolean(c.sources.pin(c.sources.read("{}({}, {})", compare, *known)))
    return c.apply(_compare, Static(compare), a, b)


for _name in ("lt", "le", "gt", "ge"):
    _method(f"__{_name}__")(partial(_compare, getattr(operator, _name)))
for _name in ("eq", "ne"):
    _method(f"__{_name}__", lowering=True)(partial(_equate, getattr(operator, _name)))


@_method("__add__", lowering=True)
def _add(c: Compiler, a: Val, b: Val) -> Val:
    if issubclass(a.python_type, str) != issubclass(b.python_type, str) or not issubclass(b.python_type, str | bytes):
        return NOT_IMPLEMENTED
    if isinstance(a, Formatted) or isinstance(b, Formatted):
        try:
            with c.attempt():
                return c.apply(concatenate, a, b) if c.loops else formatted(operator.add, c, a, b)
        except CompileError:
            return formatted(operator.add, c, a, b)
    return c.apply(concatenate, a, b)


@_method("__mul__", "__rmul__")
def _repeat(text: Any, times: Any) -> Any:
    return spell(text, list(codes(text)) * times)


@_method("join")
def _join(separator: Any, parts: Any, /) -> Any:
    points: list[int] = []
    for position, part in enumerate(parts):
        if not _is_like(separator, part):
            fail_like(separator.join, (part,))
        if position:
            points += codes(separator)
        points += codes(part)
    return spell(separator, points)


# Searching


def _is_at(whole: Any, part: Any, start: int) -> bool:
    return all(whole[start + k] == point for k, point in enumerate(part))


def _starts(whole: Any, part: Any, start: Any, end: Any) -> range:
    """Where the part has room."""
    within = range(len(whole))[start:end]
    return range(within.start if start is None else max(start, within.start), within.stop - len(part) + 1)


def _find(order: Any, text: Any, sub: Any, start: Any = None, end: Any = None, /) -> int:
    whole, part = codes(text), _codes_of_like(text, sub)
    return next((at for at in order(_starts(whole, part, start, end)) if _is_at(whole, part, at)), -1)


def _index(order: Any, *args: Any) -> int:
    if (at := _find(order, *args)) < 0:
        raise ValueError("substring not found")
    return at


for _prefix, _order in (("", lambda positions: positions), ("r", reversed)):
    _method(f"{_prefix}find")(partial(_find, _order))
    _method(f"{_prefix}index")(partial(_index, _order))


@_method("__contains__")
def _contains(text: Any, sub: Any) -> bool:
    part = _codes_of_like(text, sub)
    return part[0] in codes(text) if len(part) == 1 else text.find(sub) >= 0


@_method("count")
def _count(text: Any, sub: Any, start: Any = None, end: Any = None, /) -> int:
    whole, part, count, free = codes(text), _codes_of_like(text, sub), 0, 0
    for at in _starts(whole, part, start, end):
        if at >= free and _is_at(whole, part, at):
            count, free = count + 1, at + len(part)
    return count


def _has_affix(end_index: int, text: Any, affix: Any, start: Any = None, end: Any = None, /) -> bool:
    if isinstance(affix, tuple):
        return any(_has_affix(end_index, text, each, start, end) for each in affix)
    if not _is_like(text, affix):
        raise TypeError(f"must be {type(text).__name__} or a tuple of them, not {type(affix).__name__}")
    whole, part = codes(text), codes(affix)
    starts = _starts(whole, part, start, end)
    return len(starts) > 0 and _is_at(whole, part, starts[end_index])


_method("startswith")(partial(_has_affix, 0))
_method("endswith")(partial(_has_affix, -1))
_method("removeprefix")(lambda text, prefix: text[len(prefix) * text.startswith(prefix) :])
_method("removesuffix")(lambda text, suffix: text[: len(text) - len(suffix) * text.endswith(suffix)])


def _strip(left: bool, right: bool, text: Any, chars: Any = None, /) -> Any:
    whole = codes(text)
    start, stop = 0, len(whole)

    def goes(point: int) -> bool:
        return has_trait(text, "isspace", point) if chars is None else point in _codes_of_like(text, chars)

    while left and start < stop and goes(whole[start]):
        start += 1
    while right and start < stop and goes(whole[stop - 1]):
        stop -= 1
    return text[start:stop]


_method("strip")(partial(_strip, True, True))
_method("lstrip")(partial(_strip, True, False))
_method("rstrip")(partial(_strip, False, True))


@implements((str, "split"), (bytes, "split"))
def _split(text: Any, sep: Any = None, maxsplit: int = -1) -> Any:
    parts: list[Any] = []
    whole, start = codes(text), 0
    if sep is not None and not sep:
        raise ValueError("empty separator")
    while start <= len(whole):
        if sep is None:
            start = _next_where(text, False, start)
            if start == len(whole):
                break
        stop = (
            -1 if len(parts) == maxsplit else _next_where(text, True, start) if sep is None else text.find(sep, start)
        )
        stop = len(whole) if stop < 0 else stop
        parts.append(text[start:stop])
        start = stop + (1 if sep is None else len(sep))
    return parts


def _next_where(text: Any, is_space: bool, at: int) -> int:
    whole = codes(text)
    while at < len(whole) and has_trait(text, "isspace", whole[at]) != is_space:
        at += 1
    return at


@_method("replace")
def _replace(text: Any, old: Any, new: Any, /) -> Any:
    whole, part, points, free = codes(text), _codes_of_like(text, old), [], 0
    for at in range(len(whole) + 1):
        if free <= at <= len(whole) - len(part) and _is_at(whole, part, at):
            points += _codes_of_like(text, new)
            free = at + len(part)
        if free <= at < len(whole):
            points.append(whole[at])
    return spell(text, points)


# Classes of characters


def _all_have(trait: str, text: Any) -> bool:
    return len(text) > 0 and all(has_trait(text, trait, point) for point in codes(text))


def _is_in_case(trait: str, text: Any) -> bool:
    found = False
    for point in codes(text):
        if has_trait(text, trait, point):
            found = True
        elif has_trait(text, "istitle", point) or has_trait(text, "islower", point):
            return False
    return found


for _name in ("isalpha", "isalnum", "isdigit", "isdecimal", "isnumeric", "isspace"):
    _method(_name)(partial(_all_have, _name))
for _name in ("islower", "isupper"):
    _method(_name)(partial(_is_in_case, _name))
_method("isascii")(lambda text: all(point < 128 for point in codes(text)))
_method("lower")(lambda text: spell(text, [in_case(text, "lower", point) for point in codes(text)]))
_method("upper")(lambda text: spell(text, [in_case(text, "upper", point) for point in codes(text)]))


@implements((str, "__int__"), (bytes, "__int__"))
def _parse_int(text: Any, base: int = 10) -> int:
    base = operator.index(base)
    value, sign, state = 0, 1, 0  # 0 before the number, 1 after a sign or an underscore, 2 after a digit, 3 past it
    if not 2 <= base <= 36:
        raise ValueError("int() in a parallel loop takes a base from 2 to 36")
    for point in codes(text):
        digit = point - 48 if 48 <= point <= 57 else (point | 32) - 87 if 97 <= point | 32 <= 122 else base
        if digit < base and state < 3:
            value, state = value * base + sign * digit, 2
        elif (state == 0 and point in (43, 45)) or (state == 2 and point == 95):
            sign, state = -1 if point == 45 else sign, 1
        elif state != 1 and (point == 32 or 9 <= point <= 13):
            state = 3 if state else 0
        else:
            state = 1
            break
    if state < 2:
        raise ValueError(f"invalid literal for int() with base {base}, in ASCII and without a prefix: {text!r}")
    return value


for _cls in (str, bytes):
    for _name in dir(_cls):
        if not _name.startswith("_") and (_cls, _name) not in RULES:
            lowers((_cls, _name), pure=True)(partial(constant_only, (_cls, _name)))
