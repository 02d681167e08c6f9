"""A kernel as a key. Unlike the printer, this follows every field of a node, so a new field cannot be forgotten."""

import struct
from dataclasses import fields, is_dataclass
from functools import cache
from typing import Any

from .nodes import Kernel
from .types import Type

_IGNORED = ("serial", "item", "location")  # they differ from run to run, and mean nothing to a back end


def fingerprint(kernel: Kernel) -> str:
    """Code that was made for one kernel runs any other with the same fingerprint, in any process."""
    words: list[object] = []
    numbers: dict[object, int] = {}
    pending: list[Any] = [kernel]
    while pending:
        thing = pending.pop()
        kind: Any = type(thing)
        if kind in (tuple, list, dict):
            words.append(len(thing))
            pending += thing.items() if kind is dict else thing
        elif not (names := _fields_of(kind)):
            words.append(struct.pack("d", thing) if kind is float else thing)  # a NaN's repr has no sign
        elif thing in numbers:
            words.append(numbers[thing])
        else:
            numbers[thing] = len(numbers)
            words.append(kind.__name__)
            pending += [getattr(thing, name) for name in names]
    return repr(words)


@cache
def _fields_of(kind: type) -> list[str]:
    is_node = is_dataclass(kind) and kind is not Type
    return [each.name for each in fields(kind) if each.name not in _IGNORED] if is_node else []
