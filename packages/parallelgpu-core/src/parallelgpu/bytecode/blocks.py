"""The control-flow graph: undoes CPython's copying of code, and groups instructions into basic blocks."""

from dataclasses import dataclass, field
from typing import Any

from .instructions import Instruction, Op
from .syntax import Assign, Call, MakeFunction, Operand, Raise, Return, Unsupported, Yield


@dataclass(eq=False, slots=True)
class Branch:
    """Goes to the block's first successor if the condition is true, or else to the second."""

    line: int
    condition: Operand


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


def merge_copies(instructions: list[Instruction]) -> Instruction:
    """Leaves one copy of each `while` test and of each short exit, the last, and returns the entry."""
    for instruction in reversed(instructions):
        instruction.next, instruction.other = _skip_idle(instruction.next), _skip_idle(instruction.other)

    replacements: dict[Instruction, Instruction] = {}
    last_at: dict[tuple[Any, ...], Instruction] = {}
    for instruction in reversed(instructions):
        has_columns = instruction.position[2] is not None
        if instruction.op is not Op.NOTHING and has_columns and instruction not in replacements:
            last = last_at.setdefault((instruction.op, instruction.position), instruction)
            if last is not instruction:
                replacements.update(_matching_pairs(instruction, last, replacements))

    if replacements:
        for instruction in instructions:
            instruction.next = instruction.next and _replaced(instruction.next, replacements)
            instruction.other = instruction.other and _replaced(instruction.other, replacements)
    return instructions[0]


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
        one, two = (_replaced(_replaced(each, replacements), pairs) for each in (one, two))
        if one is two:
            continue
        if one.op is not two.op or one.position != two.position or (one.arg != two.arg and one.op is not Op.FOR):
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
