"""Which registers each block writes, and which may be read from its start on."""

from .blocks import BasicBlock, Branch, NextItem
from .syntax import Assign, Call, MakeFunction, Raise, Return, Yield

_WITH_DYING = Assign, Call, Branch


def find_live_registers(blocks: list[BasicBlock]) -> None:
    """Fills in each block's `assigned` and `live`, and each statement's `dying`."""
    for block in blocks:
        _summarise(block)
    while _propagate(blocks):
        pass
    for block in blocks:
        _mark_last_uses(block)


def _mark_last_uses(block: BasicBlock) -> None:
    live = set[object]()
    for successor in block.successors:
        live |= successor.live | {getattr(successor.ending, "iterable", None)}
    for statement in (block.ending, *reversed(block.statements)):
        target, operands = getattr(statement, "target", None), _operands(statement)
        if isinstance(statement, _WITH_DYING):
            statement.dying = tuple({each for each in (target, *operands) if type(each) is str and each not in live})
        if statement is not block.ending:  # a `for` that has run out leaves its target as it was
            live.discard(target)
        live.update(operands)


def _summarise(block: BasicBlock) -> None:
    read: set[object] = set()
    written: set[str] = set()
    for statement in (*block.statements, block.ending):
        read.update(operand for operand in _operands(statement) if operand not in written)
        if isinstance(target := getattr(statement, "target", None), str):
            written.add(target)
    for successor in block.successors:
        # A `for` reads its iterable on the way in, not in each round.
        loop = successor.ending
        if isinstance(loop, NextItem) and successor.rank > block.rank and loop.iterable not in written:
            read.add(loop.iterable)
    block.live = frozenset(operand for operand in read if isinstance(operand, str))
    block.assigned = frozenset(written)


def _operands(statement: object) -> tuple[object, ...]:
    match statement:
        case Call():
            return statement.function, *statement.args
        case Assign():
            return (statement.source,)
        case Branch():
            return (statement.condition,)
        case Return() | Yield():
            return (statement.value,)
        case Raise():
            return (statement.exception,)
        case MakeFunction():
            return statement.defaults, statement.keyword_defaults
    return ()


def _propagate(blocks: list[BasicBlock]) -> bool:
    """One backward sweep. Returns whether the start of a loop changed."""
    changed = False
    for block in reversed(blocks):
        live = block.live
        for index, successor in enumerate(block.successors):
            is_exhausted = index == 1 and isinstance(block.ending, NextItem)  # the target then keeps its value
            live |= successor.live if is_exhausted else successor.live - block.assigned
        changed |= block.starts_loop and len(live) > len(block.live)
        block.live = live
    return changed
