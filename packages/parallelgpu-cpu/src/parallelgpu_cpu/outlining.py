"""Cuts a long function into several, because LLVM's time grows with the square of a function's length.

A piece is some lines that control enters only at the top. Its function keeps their names for values and labels.
A value that is used beyond its piece goes through one frame in memory, so the functions in between never see it.
"""

import re
from collections import Counter
from collections.abc import Container, Iterable, Iterator, Mapping
from itertools import count
from typing import TypeAlias

Piece: TypeAlias = "list[str | Piece]"

_NAME, _VALUE, _LABEL = map(re.compile, (r"%\w+", r"(?m)^  (%\w+) = ", r"(?m)^(\w+):"))


def flattened(piece: Piece) -> list[str]:
    return [line for each in piece for line in ((each,) if isinstance(each, str) else flattened(each))]


class Outliner:
    """`slots` holds the line that reserves each stack slot. `types` has the type of each value but for pointers."""

    def __init__(self, whole: Piece, slots: Mapping[str, str], types: Mapping[str, str], attributes: str) -> None:
        self._types, self._attributes, self._numbers = types, attributes, count()
        self._slots = dict(slots)  # that no piece has taken
        self._mentions = Counter(_NAME.findall("\n".join(flattened(whole))))
        self._fields: dict[str, int] = {}  # of the frame
        self.functions: list[str] = []
        lines = self._with_calls(whole, set())
        self.rest = [*self._slots.values(), "  %frame = alloca %Frame", *lines]
        self.frame_type = f"%Frame = type {{{', '.join(map(self._type, self._fields))}}}"

    def _with_calls(self, piece: Piece, outputs: set[str]) -> list[str]:
        wanted = dict.fromkeys(_NAME.findall("\n".join(each for each in piece if isinstance(each, str))))
        lines = [*self._loads(wanted)]
        for each in piece:
            if not isinstance(each, str):
                lines += self._call(each, wanted)
            elif (value := each[2:].partition(" = ")[0]) in outputs:
                self._fields[value] = len(self._fields)
                # Unless they are volatile, LLVM compares each pair of stores to find an order for them.
                lines += each, self._address(value), f"  store volatile {self._type(value)} {value}, ptr {value}.at"
            else:
                lines.append(each)
        return lines

    def _call(self, piece: Piece, wanted: Container[str]) -> list[str]:
        text, name = "\n".join(flattened(piece)), f"piece{next(self._numbers)}"
        mentions, values = Counter(_NAME.findall(text)), _VALUE.findall(text)
        shared = {each for each, times in mentions.items() if self._mentions[each] > times}
        labels = {"%" + each for each in _LABEL.findall(text)}
        exits = [each for each in dict.fromkeys(re.findall(r"label (%\w+)", text)) if each not in labels]
        known = {*values, *labels, *exits}
        inputs = [each for each in mentions if each not in known and (each in shared or not each.startswith("%s"))]
        operands = [f"{self._type(each)} {each}" for each in inputs if each not in self._fields]
        call = f"fastcc i32 @{name}({', '.join(['ptr noalias %frame', *operands])})"

        lines = self._with_calls(piece, shared)
        body = [*(self._slots.pop(each) for each in mentions if each in self._slots and each not in shared), *lines]
        body += ["  ret i32 -1", *(f"{label[1:]}:\n  ret i32 {number}" for number, label in enumerate(exits))]
        self.functions.append("\n".join([f"define internal {call} noinline {self._attributes} {{", *body, "}"]))

        cases = " ".join(f"i32 {number}, label {label}" for number, label in enumerate(exits))
        return [
            f"  %{name}.exit = call {call}",
            *self._loads(each for each in values if each in wanted),
            f"  switch i32 %{name}.exit, label %{name} [{cases}]",
            f"{name}:",
        ]

    def _loads(self, names: Iterable[str]) -> Iterator[str]:
        """Of those that are in the frame so far."""
        for name in filter(self._fields.__contains__, names):
            yield from (self._address(name), f"  {name} = load {self._type(name)}, ptr {name}.at")

    def _address(self, value: str) -> str:
        return f"  {value}.at = getelementptr %Frame, ptr %frame, i32 0, i32 {self._fields[value]}"

    def _type(self, value: str) -> str:
        return self._types.get(value, "ptr")
