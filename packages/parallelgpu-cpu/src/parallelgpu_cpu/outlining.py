"""Cuts a long function into several, because LLVM's time grows with the square of a function's length.

A piece is some lines that control enters only at the top. Its function keeps their names for values and labels.
"""

import re
from collections import Counter
from collections.abc import Iterator, Mapping
from itertools import count
from typing import TypeAlias

Piece: TypeAlias = "list[str | Piece]"

_NAME, _VALUE, _LABEL = map(re.compile, (r"%\w+", r"(?m)^  (%\w+) = ", r"(?m)^(\w+):"))


def flattened(piece: Piece) -> Iterator[str]:
    for each in piece:
        yield from (each,) if isinstance(each, str) else flattened(each)


class Outliner:
    """`slots` holds the line that reserves each stack slot. `types` has the type of each value but for pointers."""

    def __init__(self, whole: Piece, slots: Mapping[str, str], types: Mapping[str, str], attributes: str) -> None:
        self._types, self._attributes, self._numbers = types, attributes, count()
        self._slots = dict(slots)  # that no piece has taken
        self._mentions = Counter(_NAME.findall("\n".join(flattened(whole))))
        self.functions: list[str] = []
        reserved, lines = self._with_calls(whole)
        self.rest = [*self._slots.values(), *reserved, *lines]

    def _with_calls(self, piece: Piece) -> tuple[list[str], list[str]]:
        """The slots for what the pieces within it give back, and its lines."""
        reserved: list[str] = []
        return reserved, [line for x in piece for line in ([x] if isinstance(x, str) else self._call(x, reserved))]

    def _call(self, piece: Piece, reserved: list[str]) -> list[str]:
        text, name = "\n".join(flattened(piece)), f"piece{next(self._numbers)}"
        mentions, values = Counter(_NAME.findall(text)), _VALUE.findall(text)
        shared = {each for each, times in mentions.items() if self._mentions[each] > times}
        labels = {"%" + each for each in _LABEL.findall(text)}
        exits = [each for each in dict.fromkeys(re.findall(r"label (%\w+)", text)) if each not in labels]
        known = {*values, *labels, *exits}
        inputs = [each for each in mentions if each not in known and (each in shared or not each.startswith("%s"))]
        outputs = {each: (self._types.get(each, "ptr"), f"{each}.{name}") for each in values if each in shared}
        operands = [f"{self._types.get(each, 'ptr')} {each}" for each in inputs]
        call = f"fastcc i32 @{name}({', '.join(operands + [f'ptr {slot}' for _, slot in outputs.values()])})"

        body, lines = self._with_calls(piece)
        body += [self._slots.pop(each) for each in mentions if each in self._slots and each not in shared]
        for line in lines:
            body.append(line)
            if (value := line[2:].partition(" = ")[0]) in outputs:
                body.append(f"  store {outputs[value][0]} {value}, ptr {outputs[value][1]}")
        body += ["  ret i32 -1", *(f"{label[1:]}:\n  ret i32 {number}" for number, label in enumerate(exits))]
        self.functions.append("\n".join([f"define internal {call} noinline {self._attributes} {{", *body, "}"]))

        reserved += [f"  {slot} = alloca {type_}" for type_, slot in outputs.values()]
        cases = " ".join(f"i32 {number}, label {label}" for number, label in enumerate(exits))
        return [
            f"  %{name}.exit = call {call}",
            *(f"  {value} = load {type_}, ptr {slot}" for value, (type_, slot) in outputs.items()),
            f"  switch i32 %{name}.exit, label %{name} [{cases}]",
            f"{name}:",
        ]
