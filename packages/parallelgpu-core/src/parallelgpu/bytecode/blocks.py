"""The control-flow graph: undoes CPython's copying of code, and groups instructions into basic blocks."""

from collections import defaultdict
from dataclasses import dataclass, field
from typing import Any

from .instructions import Instruction, Op
from .syntax import Assign, Call, MakeFunction, Operand, Raise, Return, Unsupported, Yield


class TangledLoopError(Exception):
    """A loop has two entries, or starts in the middle of an expression."""


@dataclass(eq=False, slots=True)
class Branch:
    """Goes to the block's first successor if the condition is true, or else to the second."""

    line: int
    condition: Operand
    dying: tuple[str, ...] = ()  # as in Assign


@dataclass(eq=False, slots=True)
class NextItem:
    """Goes to the block's first successor with an item, or else to the second. It is alone in its block."""

    line: int
    target: str
    iterable: Operand
    end: int  # the offset after the loop's body


@dataclass(eq=False, slots=True)
class BasicBlock:
    instructions: list[Instruction]
    successors: list["BasicBlock"] = field(default_factory=list)
    rank: int = 0  # every edge goes to a higher rank, except those that close a loop
    starts_loop: bool = False
    statements: list[Assign | Call | MakeFunction | Yield] = field(default_factory=list)
    ending: Branch | NextItem | Return | Raise | Unsupported | None = None  # None goes on to the only successor
    assigned: frozenset[str] = frozenset()
    live: frozenset[str] = frozenset()  # on entry

    @property
    def offset(self) -> int:
        return self.instructions[0].offset

    @property
    def line(self) -> int:
        return self.instructions[0].line


def bypass_idle_instructions(instructions: list[Instruction]) -> None:
    for instruction in reversed(instructions):
        instruction.next, instruction.other = _skip_idle(instruction.next), _skip_idle(instruction.other)


def merge_copies(instructions: list[Instruction]) -> None:
    """Leaves one copy of each `while` test and of each short exit: the last."""
    if not any(instruction.other for instruction in instructions):
        return
    replacements: dict[Instruction, Instruction] = {}
    kept: dict[tuple[Any, ...], list[Instruction]] = defaultdict(list)
    for instruction in reversed(instructions):
        has_columns = instruction.position[2] is not None
        if instruction.op is Op.NOTHING or not has_columns or instruction in replacements:
            continue
        alike = kept[_origin(instruction)]
        for later in alike:
            if pairs := _matching_pairs(instruction, later, replacements):
                replacements.update(pairs)
                break
        else:
            alike.append(instruction)

    if replacements:
        for instruction in instructions:
            instruction.next = instruction.next and _replaced(instruction.next, replacements)
            instruction.other = instruction.other and _replaced(instruction.other, replacements)


def _origin(instruction: Instruction) -> tuple[Any, ...]:
    """What copies have in common. A load that CPython fused with the opcode before it has lost its columns."""
    if instruction.op is Op.LOAD:
        return instruction.arg, instruction.line
    return instruction.op, instruction.position, None if instruction.op is Op.FOR else instruction.arg


def _skip_idle(instruction: Instruction | None) -> Instruction | None:
    if instruction is None or instruction.op is not Op.NOTHING:
        return instruction
    seen = set()  # `while True: pass` is a cycle of idle instructions
    while instruction is not None and instruction.op is Op.NOTHING and instruction not in seen:
        seen.add(instruction)
        instruction = instruction.next
    return instruction


def _replaced(instruction: Instruction, replacements: dict[Instruction, Instruction]) -> Instruction:
    while instruction in replacements:
        instruction = replacements[instruction]
    return instruction


def _matching_pairs(
    first: Instruction, second: Instruction, replacements: dict[Instruction, Instruction]
) -> dict[Instruction, Instruction]:
    """If the two do the same on every path until their paths meet, maps each earlier copy to the later one."""
    pairs: dict[Instruction, Instruction] = {}
    pending: list[tuple[Instruction | None, Instruction | None]] = [(first, second)]
    while pending:
        one, two = pending.pop()
        if one is None or two is None:
            continue
        one = _replaced(_replaced(one, replacements), pairs)
        two = _replaced(_replaced(two, replacements), pairs)
        if one is two:
            continue
        if _origin(one) != _origin(two):
            return {}
        if one.offset > two.offset:
            one, two = two, one
        pairs[one] = two
        pending += (one.next, two.next), (one.other, two.other)
    return pairs


def split_into_blocks(entry: Instruction) -> list[BasicBlock]:
    """The blocks that the entry reaches, by rank."""
    blocks = {leader: BasicBlock([leader]) for leader in _find_leaders(entry)}
    for leader, block in blocks.items():
        last = leader
        while last.next is not None and last.next not in blocks:
            last = last.next
            block.instructions.append(last)
        block.successors = [blocks[successor] for successor in (last.next, last.other) if successor is not None]

    ordered = _reverse_postorder(blocks[entry])
    for rank, block in enumerate(ordered):
        block.rank = rank
    for block in ordered:
        for successor in block.successors:
            successor.starts_loop |= successor.rank <= block.rank
    return ordered


def bypass_empty_blocks(blocks: list[BasicBlock]) -> None:
    """A block that only dropped stack slots has no statements. One stays before a `for`, as the way into it."""
    for block in reversed(blocks):
        for index, successor in enumerate(block.successors):
            if not (successor.statements or successor.ending or successor.starts_loop):
                beyond = successor.successors[0]
                if beyond.rank <= block.rank or not isinstance(beyond.ending, NextItem):
                    block.successors[index] = beyond


def _find_leaders(entry: Instruction) -> set[Instruction]:
    leaders, seen, pending = {entry}, set(), [entry]
    while pending:
        instruction: Instruction | None = pending.pop()
        while instruction is not None:
            if instruction in seen:
                leaders.add(instruction)
                break
            seen.add(instruction)
            if instruction.op is Op.FOR:
                leaders.add(instruction)
            if instruction.next is not None and instruction.other is not None:
                leaders.update((instruction.next, instruction.other))
                pending.append(instruction.other)
            instruction = instruction.next
    return leaders


def _reverse_postorder(entry: BasicBlock) -> list[BasicBlock]:
    """Visits the later successor first, so that the result follows the source where it can."""

    def in_source_order(block: BasicBlock) -> list[BasicBlock]:
        return sorted(block.successors, key=lambda successor: successor.offset)

    finished, seen, path = [], {entry}, [(entry, in_source_order(entry))]
    while path:
        unvisited = path[-1][1]
        if not unvisited:
            finished.append(path.pop()[0])
        elif (successor := unvisited.pop()) not in seen:
            seen.add(successor)
            path.append((successor, in_source_order(successor)))
    return finished[::-1]
