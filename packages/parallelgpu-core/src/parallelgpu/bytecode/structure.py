"""Turns the control-flow graph into nested statements.

A block with one way in is written where that edge is. Any other block follows a `Block` statement that opens at the
end of its immediate dominator, or around the loop that it comes after.
"""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field

from .blocks import BasicBlock, Branch, NextItem, TangledLoopError
from .syntax import Block, Body, Doomed, For, If, Jump, Label, Raise, While

_LONG_ARM = 16  # blocks; an arm with more follows its If, so that nesting stays shallow


@dataclass(eq=False, slots=True)
class _Loop:
    """A loop, or the whole function."""

    parent: "_Loop | None" = None
    cycle: set[BasicBlock] = field(default_factory=set)  # the blocks that can reach the next round
    end: int = 0  # the offset at which its source ends
    label: Label = field(default_factory=Label)

    def outwards(self) -> Iterator["_Loop"]:
        loop: _Loop | None = self
        while loop is not None:
            yield loop
            loop = loop.parent


def structure(entry: BasicBlock) -> Body:
    doomed: set[BasicBlock] = set()
    for block in reversed(_reachable(entry, set())):
        goes_on = block.successors and not isinstance(block.ending, NextItem)
        if isinstance(block.ending, Raise) or (goes_on and doomed.issuperset(block.successors)):
            doomed.add(block)
    return [_doomed(entry)] if entry in doomed else _Region(entry, doomed).body()


def _doomed(entry: BasicBlock) -> Doomed:
    """Each way into a doomed region gets a copy of all that follows, so nothing jumps out of one."""
    return Doomed(entry.line, _Region(entry, set()).body(), entry.live)


def _assigned_in(body: Body) -> frozenset[str]:
    assigned: set[str] = set()
    for statement in body:
        if isinstance(statement, While | For):
            assigned |= statement.assigned
        elif isinstance(statement, If | Block | Doomed):
            assigned |= _assigned_in(statement.body)
        elif isinstance(target := getattr(statement, "target", None), str):
            assigned.add(target)
    return frozenset(assigned)


def _reachable(entry: BasicBlock, excluded: set[BasicBlock]) -> list[BasicBlock]:
    found, pending = {entry}, [entry]
    while pending:
        for successor in pending.pop().successors:
            if successor not in found and successor not in excluded:
                found.add(successor)
                pending.append(successor)
    return sorted(found, key=lambda block: block.rank)


class _Region:
    """The blocks that `entry` reaches, up to the doomed ones."""

    def __init__(self, entry: BasicBlock, doomed: set[BasicBlock]) -> None:
        self.entry, self.doomed = entry, doomed
        blocks = _reachable(entry, doomed)
        self.sources: dict[BasicBlock, list[BasicBlock]] = defaultdict(list)  # of the edges that go forward
        self.latches: dict[BasicBlock, list[BasicBlock]] = defaultdict(list)  # of the edges that close a loop
        for block in blocks:
            for successor in block.successors:
                (self.sources if successor.rank > block.rank else self.latches)[successor].append(block)

        self.dominator: dict[BasicBlock, BasicBlock] = {}
        self.home = {entry: _Loop()}  # the innermost loop that each block is written in
        self.loops: dict[BasicBlock, _Loop] = {}  # by first block
        self.followers: dict[BasicBlock | _Loop, list[BasicBlock]] = defaultdict(list)
        self.labels: dict[BasicBlock, Label] = {}
        for block in blocks[1:]:
            self._place(block)

        self.weight = dict.fromkeys(blocks, 1)  # how many blocks each one dominates
        for block in reversed(blocks[1:]):
            self.weight[self.dominator[block]] += self.weight[block]

    def _place(self, block: BasicBlock) -> None:
        sources = self.sources[block]
        dominator = self.dominator[block] = self._common_dominator(sources)
        home = self._home_of(block)

        anchor: BasicBlock | _Loop = dominator
        for loop in self.home[dominator].outwards():
            if loop.parent is home:
                anchor = loop
        follows_its_source = len(sources) == 1 and self._loop_at_edge(dominator, block) is home
        if not follows_its_source:
            self.followers[anchor].append(block)
            self.labels[block] = Label(block.live | self._read_on_entry(block))

        if block in self.latches or isinstance(block.ending, NextItem):
            home = self.loops[block] = self._new_loop(block, home)
        self.home[block] = home

    def _common_dominator(self, blocks: list[BasicBlock]) -> BasicBlock:
        common = blocks[-1]
        for block in reversed(blocks):
            other = block
            while common is not other:
                if common.rank > other.rank:
                    common = self.dominator[common]
                else:
                    other = self.dominator[other]
        return common

    def _loop_at_edge(self, source: BasicBlock, target: BasicBlock) -> _Loop:
        """The innermost loop around the place where an edge is written."""
        loop = self.home[source]
        is_exhausted = isinstance(source.ending, NextItem) and target is source.successors[1]
        return loop.parent if is_exhausted and loop.parent else loop

    def _home_of(self, block: BasicBlock) -> _Loop:
        """A path out of a loop stays in it for as long as its source does."""
        around = [list(self._loop_at_edge(source, block).outwards()) for source in self.sources[block]]
        for loop in around[0]:
            if (block in loop.cycle or block.offset < loop.end) and all(loop in loops for loops in around):
                return loop
        return around[0][-1]

    def _new_loop(self, first: BasicBlock, parent: _Loop) -> _Loop:
        cycle, pending = {first}, list(self.latches.get(first, ()))
        while pending:
            block = pending.pop()
            if block.rank < first.rank:
                raise TangledLoopError
            if block not in cycle:
                cycle.add(block)
                pending += self.sources[block] + self.latches.get(block, [])
        ending = first.ending
        end = ending.end if isinstance(ending, NextItem) else max(block.instructions[-1].offset for block in cycle)
        return _Loop(parent, cycle, end, Label(first.live))

    @staticmethod
    def _read_on_entry(block: BasicBlock) -> set[str]:
        loop = block.ending
        return {loop.iterable} if isinstance(loop, NextItem) and isinstance(loop.iterable, str) else set()

    def body(self) -> Body:
        body: Body = []
        self._write(self.entry, body)
        return body

    def _write(self, start: BasicBlock | None, body: Body) -> None:
        """Appends a block and all that it dominates. Only nested statements recurse."""
        block = start
        while block is not None:
            loop = self.loops.get(block)
            if loop is None:
                block = self._write_block(block, body)
            else:
                inner = self._open_blocks(loop, block.line, body)
                block = self._close_blocks(loop, self._write_loop(block, loop, inner[0]), inner)

    def _write_block(self, block: BasicBlock, body: Body) -> BasicBlock | None:
        """Returns the block that comes next in `body`, as the other `_write_` methods do."""
        body += block.statements
        inner = self._open_blocks(block, block.instructions[-1].line, body)
        return self._close_blocks(block, self._write_ending(block, inner[0]), inner)

    def _open_blocks(self, anchor: BasicBlock | _Loop, line: int, body: Body) -> list[Body]:
        """Nests a Block for each follower. Returns their bodies from the innermost out, and then `body`."""
        bodies = [body]
        for follower in reversed(self.followers.get(anchor, ())):
            statement = Block(line, self.labels[follower], [])
            bodies[-1].append(statement)
            bodies.append(statement.body)
        return bodies[::-1]

    def _close_blocks(
        self, anchor: BasicBlock | _Loop, pending: BasicBlock | None, bodies: list[Body]
    ) -> BasicBlock | None:
        for follower, body in zip(self.followers.get(anchor, ()), bodies, strict=False):
            self._write(pending, body)
            pending = follower
        return pending

    def _write_loop(self, first: BasicBlock, loop: _Loop, body: Body) -> BasicBlock | None:
        inner: Body = []
        if not isinstance(item := first.ending, NextItem):
            self._write(self._write_block(first, inner), inner)
            body.append(While(first.line, loop.label, inner, _assigned_in(inner)))
            return None
        self._write(self._write_edge(first, first.successors[0], inner), inner)
        body.append(For(first.line, loop.label, item.target, item.iterable, inner, _assigned_in(inner) | {item.target}))
        return self._write_edge(first, first.successors[1], body)

    def _write_ending(self, block: BasicBlock, body: Body) -> BasicBlock | None:
        ending = block.ending
        if isinstance(ending, Branch):
            held, following = sorted(block.successors, key=lambda arm: self._claim_to_follow(block, arm))
            statement = If(ending.line, ending.condition, held is block.successors[0], [], ending.dying)
            body.append(statement)
            self._write(self._write_edge(block, held, statement.body), statement.body)
            return self._write_edge(block, following, body)
        if ending is None or isinstance(ending, NextItem):
            return self._write_edge(block, block.successors[0], body)
        body.append(ending)
        return None

    def _claim_to_follow(self, block: BasicBlock, arm: BasicBlock) -> tuple[int, ...]:
        """Of two arms, the If holds the one with the lesser claim."""
        if arm in self.doomed:
            return (0,)
        is_jump = arm.rank <= block.rank or arm in self.labels
        weight = 0 if is_jump or self.weight[arm] <= _LONG_ARM else self.weight[arm]
        home = self.home[block]
        if block in home.cycle and arm not in home.cycle:
            return 1, 0
        return 2, weight, arm.rank > block.rank, arm.offset

    def _write_edge(self, source: BasicBlock, target: BasicBlock, body: Body) -> BasicBlock | None:
        line = source.instructions[-1].line
        if target in self.doomed:
            body.append(_doomed(target))
        elif target.rank <= source.rank:
            body.append(Jump(line, self.loops[target].label))
        elif target in self.labels:
            body.append(Jump(line, self.labels[target]))
        else:
            return target
        return None
