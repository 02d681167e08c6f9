"""Removes what cannot affect memory or a failure. Every loop is taken to end."""

from collections import defaultdict
from collections.abc import Iterable
from itertools import compress

from ..ir import (
    NESTING,
    Atomic,
    Barrier,
    Block,
    Body,
    Fail,
    If,
    Jump,
    Kernel,
    Load,
    Loop,
    Op,
    Repeat,
    Storage,
    Store,
    Value,
    walk,
)


def remove_dead_code(kernel: Kernel) -> Kernel:
    """Changes the kernel in place, and drops the parameters and storages that it no longer uses."""
    live = _Liveness(kernel.body).live
    _sweep(kernel.body, live, None)
    kernel.params = [param for param in kernel.params if param in live]
    kernel.storages = [storage for storage in kernel.storages if storage in live]
    return kernel


class _Liveness:
    def __init__(self, body: Body) -> None:
        self.needs: defaultdict[object, list[object]] = defaultdict(list)
        self.read: set[Storage] = {each.storage for each in walk(body) if isinstance(each, Load | Atomic)}
        self._link(body, None, None)
        self.live: set[object] = set()
        pending: list[object] = [None]
        while pending:
            if (node := pending.pop()) not in self.live:
                self.live.add(node)
                pending += self.needs.get(node, ())

    def _link(self, body: Body, block: Block | None, loop: Loop | None) -> set[Block | None]:
        """A live block needs all its control flow. Gives the labels that `body` leaves to; None for an effect."""
        needs, reach = self.needs, set[Block | None]()
        for statement in body:
            match statement:
                case Op():
                    needs[statement] += statement.args
                case Load():
                    needs[statement] += (*statement.args, statement.storage)
                case Store() | Atomic():
                    if statement.storage.space == "global" or statement.storage in self.read:
                        needs[block] += (statement, statement.storage, *statement.args)
                        reach.add(None)
                case Fail() | Barrier():
                    needs[block] += statement.args
                    reach.add(None)
                case If():
                    needs[block] += statement.args
                    reach |= self._link(statement.body, block, loop)
                case Jump():
                    self._pass(statement.target.params, statement.args)
                    reach.add(statement.target)
                case Repeat() if loop:
                    self._pass(loop.params, statement.args)
                case Loop():
                    self._pass(statement.params, statement.args)
                    reach |= self._link(statement.body, block, statement)
                case Block():
                    for param in statement.params:
                        needs[param].append(statement)
                    if beyond := self._link(statement.body, statement, loop) - {statement}:
                        needs[block].append(statement)
                        reach |= beyond
        return reach

    def _pass(self, params: list[Value], args: Iterable[Value]) -> None:
        for param, arg in zip(params, args, strict=True):
            self.needs[param].append(arg)


def _sweep(body: Body, live: set[object], loop: Loop | None) -> None:
    body[:] = [each for each in body if each in live or not isinstance(each, Value | Store | Block)]
    for statement in body:
        if isinstance(statement, NESTING):
            _sweep(statement.body, live, statement if isinstance(statement, Loop) else loop)
        receiver = (
            statement.target if isinstance(statement, Jump) else loop if isinstance(statement, Repeat) else statement
        )
        if isinstance(receiver, Block | Loop):
            statement.args = tuple(compress(statement.args, [param in live for param in receiver.params]))
        if isinstance(statement, Block | Loop):
            statement.params = [param for param in statement.params if param in live]
