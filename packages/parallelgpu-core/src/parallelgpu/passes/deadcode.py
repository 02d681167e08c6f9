"""Removes what cannot affect memory or a failure. Every loop is taken to end."""

from collections import defaultdict
from collections.abc import Iterable
from functools import cached_property
from itertools import compress

from ..ir import (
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

_REMOVABLE = Value, Store, Block


def remove_dead_code(kernel: Kernel) -> Kernel:
    """Changes the kernel in place, and drops the parameters and storages that it no longer uses."""
    live = _Liveness(kernel.body).live
    _sweep(kernel.body, live, None)
    kernel.params = [param for param in kernel.params if param in live]
    kernel.storages = [storage for storage in kernel.storages if storage in live]
    return kernel


class _Liveness:
    def __init__(self, body: Body) -> None:
        self.body, self.needs = body, defaultdict[object, list[object]](list)
        self._link(body, None, None)
        self.live: set[object] = set()
        pending: list[object] = [None]
        while pending:
            if (node := pending.pop()) not in self.live:
                self.live.add(node)
                pending += node.args if type(node) is Op else self.needs.get(node, ())

    @cached_property
    def read(self) -> set[Storage]:
        return {each.storage for each in walk(self.body) if isinstance(each, Load | Atomic)}

    def _link(self, body: Body, block: Block | None, loop: Loop | None) -> set[Block | None]:
        """A live block needs all its control flow. Gives the labels that `body` leaves to; None for an effect."""
        needs, reach = self.needs, set[Block | None]()
        for statement in body:
            if type(statement) is Op:
                continue
            match statement:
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
    body[:] = [each for each in body if each in live or not isinstance(each, _REMOVABLE)]
    for statement in body:
        if type(statement) is Op:
            continue
        match statement:
            case If():
                _sweep(statement.body, live, loop)
            case Jump():
                statement.args = _passed_to(statement.target.params, statement.args, live)
            case Repeat() if loop:
                statement.args = _passed_to(loop.params, statement.args, live)
            case Block() | Loop():
                _sweep(statement.body, live, statement if isinstance(statement, Loop) else loop)
                statement.args = _passed_to(statement.params, statement.args, live)
                statement.params = [param for param in statement.params if param in live]


def _passed_to(params: list[Value], args: Iterable[Value], live: set[object]) -> tuple[Value, ...]:
    return tuple(compress(args, map(live.__contains__, params)))
