"""The way from the start of a kernel to one of its statements is a list of steps."""

from collections.abc import Collection, Iterator
from typing import TypeAlias

from ...ir import (
    NESTING,
    Atomic,
    Barrier,
    Block,
    Body,
    If,
    Load,
    Repeat,
    Statement,
    Storage,
    Store,
    Value,
    escapes,
    walk,
)
from .words import word_of

Node: TypeAlias = Value | Storage  # a storage stands for all that is kept in it


class Step:
    """A statement that control has passed or entered. Its `parts` are what may have run on the way through."""

    def __init__(self, statement: Statement, is_entered: bool = False) -> None:
        self.statement, self.is_entered = statement, is_entered
        self.is_branch = isinstance(statement, If) and not statement.is_check
        self.parts = [statement] if self.is_branch else list(walk([statement]))
        self.exits = set[Statement]()  # the first statements of the ways out of a block that pass its end by
        if isinstance(statement, Block) and (outside := {jump.target for jump in escapes([statement])}):
            self.parts = [statement, *self._staying(statement.body, {statement}, outside)]
        self.decides = self.is_branch or is_entered or bool(self.exits)
        self.waits = any(isinstance(each, Barrier) for each in self.parts)
        self.writes = [each for each in self.parts if isinstance(each, Store | Atomic)]
        self.words = list(map(word_of, self.writes))

    @property
    def tests(self) -> list[Value]:
        return [each.args[0] for each in self.parts if isinstance(each, If) and not each.is_check]

    @property
    def operands(self) -> set[Node]:
        storages = [each.storage for each in self.parts if isinstance(each, Load)]
        return {*storages, *(arg for each in self.parts for arg in each.args)}

    @property
    def results(self) -> list[Node]:
        statement = self.statement
        values: list[Value] = [statement] if isinstance(statement, Value) else []
        values += statement.params if isinstance(statement, Block) else []
        return [*values, *(each.storage for each in self.writes if each.storage.space == "private")]

    def _staying(self, body: Body, around: set[Statement], outside: set[Block]) -> Iterator[Statement]:
        """The statements after which control may still be in one of those `around`. Notes where the others begin."""
        end = len(body)
        while end and not isinstance(body[end - 1], Repeat) and not _may_jump(body[end - 1 : end], around):
            end -= 1
        if not _may_jump(body[end:], outside):  # the rest can only fail
            end = len(body)
        self.exits.update(body[end : end + 1])
        for statement in body[:end]:
            yield statement
            if isinstance(statement, NESTING):
                yield from self._staying(statement.body, around | {statement}, outside)


def _may_jump(body: Body, targets: Collection[Statement]) -> bool:
    return any(jump.target in targets for jump in escapes(body))
