"""Finds the branches that pass over slow operations.

A GPU jumps over code that no thread of a warp needs. A CPU's vectoriser runs it under an empty mask, unless it has
been told that the code is seldom reached.
"""

from collections.abc import Iterator

from ...ir import OPERATIONS, Block, Body, If, Jump, Op, walk


def quick_ways(body: Body) -> Iterator[tuple[If, bool]]:
    """Each such branch, and the value of its condition that avoids the slow operations."""
    for block in walk(body):
        if not isinstance(block, Block):
            continue
        rest_is_slow = False
        for statement in reversed(block.body):
            is_slow = _is_slow([statement])
            if isinstance(statement, If) and _ends(statement, block) and (is_slow or rest_is_slow):
                yield statement, not is_slow
            rest_is_slow |= is_slow


def _ends(branch: If, block: Block) -> bool:
    """Unlike a check, or the way out of a loop."""
    return isinstance(last := branch.body[-1], Jump) and last.target is block


def _is_slow(body: Body) -> bool:
    return any(isinstance(each, Op) and OPERATIONS[each.name].slow for each in walk(body))
