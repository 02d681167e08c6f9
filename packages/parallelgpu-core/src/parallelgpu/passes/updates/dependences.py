"""Finds what each store to a shared storage depends on, and the steps that lead to it."""

from collections import defaultdict
from collections.abc import Callable, Collection, Iterable
from dataclasses import dataclass

from ...ir import (
    Atomic,
    Barrier,
    Block,
    Body,
    Const,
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
from .steps import Node, Step
from .words import Word, family_of, word_of

_PICKING = ("cast", "select", "min", "max")


@dataclass(eq=False)
class Site:
    """A store, with the loads of shared storages that it depends on."""

    store: Store
    word: Word
    path: list[Step]
    context: list[Step]  # the decisions and barriers on the path
    window: list[Step]  # the end of the path: since the word was last written, the round began or a barrier passed
    sources: set[Load]  # its value is computed from these
    copies: set[Load]  # the sources that come by way of scratch memory
    guards: set[Load]  # these decide in the window whether it is stored
    causes: set[Load]  # the sources, the guards, and all that choose its value


class Dependences:
    """The graph grows in program order, so a store is not taken to depend on earlier rounds of a loop round it."""

    def __init__(self, kernel: Kernel, shared: Collection[Storage]) -> None:
        self.sites: list[Site] = []
        self._shared, self._barriers, self._barriers_before = shared, 0, dict[Load | Store, int]()
        self._read = {family_of(each.storage) for each in walk(kernel.body) if isinstance(each, Load)}
        self._contents = defaultdict[Node, list[Node]](list)  # what may be put in a parameter or a private storage
        self._choosers = defaultdict[Node, list[Node]](list)  # what decides which of those
        self._loops: tuple[tuple[Loop, int], ...] = ()  # around the statement in hand, with their places on its path
        self._loops_around: dict[Load | Store, set[Loop]] = {}
        self._depths: dict[Block, int] = {}  # in loops
        self._exit_tests = defaultdict[Loop, list[Node]](list)
        self._visit(kernel.body, [], None)

    def sources(self, nodes: Iterable[Node]) -> set[Load]:
        return self._shared_loads(_closure(nodes, self._inputs))

    def is_barrier_between(self, load: Load, store: Store) -> bool:
        return self._barriers_before[load] != self._barriers_before[store]

    def is_tried_again(self, guard: Load, store: Store) -> bool:
        """Whether a store depends on what a load reads in several rounds, or on a round that it makes the last."""
        loops = self._loops_around[guard]
        tests = [test for loop in loops for test in self._exit_tests[loop]]
        return not loops <= self._loops_around[store] or guard in _closure(tests, self._influences)

    def only_rearranges(self, store: Store) -> bool:
        """Whether its value is some element of the same storage, as in a sort."""
        for origin in _closure(store.args[1:], self._choices):
            if isinstance(origin, Load):
                if origin.storage.space != "private" and origin.storage is not store.storage:
                    return False
            elif not (isinstance(origin, Const) or self._choices(origin)):
                return False
        return True

    def _inputs(self, node: Node) -> list[Node]:
        if isinstance(node, Load):
            return [node.storage, *node.args]
        return [*node.args] if isinstance(node, Op | Atomic) else self._contents[node]

    def _influences(self, node: Node) -> list[Node]:
        return self._inputs(node) + self._choosers[node]

    def _choices(self, node: Node) -> list[Node]:
        if isinstance(node, Load):
            return [node.storage] if node.storage.space == "private" else []
        return [*node.args[-2:]] if isinstance(node, Op) and node.name in _PICKING else self._contents[node]

    def _shared_loads(self, nodes: set[Node]) -> set[Load]:
        return {each for each in nodes if isinstance(each, Load) and each.storage in self._shared}

    def _visit(self, body: Body, path: list[Step], loop: Loop | None) -> None:
        mark = len(path)
        for statement in body:
            step = Step(statement)
            if isinstance(statement, Load | Store):
                self._barriers_before[statement] = self._barriers
                self._loops_around[statement] = {each for each, _ in self._loops}
            match statement:
                case Store(args=(offset, value)) if statement.storage.space == "private":
                    self._contents[statement.storage].append(value)
                    self._choosers[statement.storage].append(offset)
                case Store() if statement.storage in self._shared and family_of(statement.storage) in self._read:
                    self.sites.append(self._site(statement, path))
                case Barrier():
                    self._barriers += 1
                case Jump():
                    self._pass(statement.target.params, statement.args)
                    self._note_exit(statement, path)
                case Repeat() if loop:
                    self._pass(loop.params, statement.args)
                case If() if step.is_branch:
                    self._visit(statement.body, [*path, Step(statement, is_entered=True)], None)
                case Loop():
                    self._barriers += step.waits
                    self._pass(statement.params, statement.args)
                    self._loops += ((statement, len(path) + 1),)
                    self._visit(statement.body, [*path, Step(statement, is_entered=True)], statement)
                    self._loops = self._loops[:-1]
                case Block():
                    self._depths[statement] = len(self._loops)
                    self._visit(statement.body, path, None)
                    tests = step.tests
                    for result in step.results:
                        self._choosers[result] += tests
            path.append(step)
        del path[mark:]

    def _note_exit(self, jump: Jump, path: list[Step]) -> None:
        for loop, start in self._loops[self._depths[jump.target] :]:
            self._exit_tests[loop] += [test for step in path[start:] if step.decides for test in step.tests]

    def _pass(self, params: list[Value], args: Iterable[Value]) -> None:
        for param, arg in zip(params, args, strict=True):
            self._contents[param].append(arg)

    def _site(self, store: Store, path: list[Step]) -> Site:
        word, start = word_of(store), len(path)
        while start and not (path[start - 1].waits or word in path[start - 1].words):
            start -= 1
        window, context = path[start:], [step for step in path if step.decides or step.waits]
        tests = [test for step in window if step.decides for test in step.tests]
        inputs = _closure(store.args[1:], self._inputs)
        copies = self.sources(each for each in inputs if isinstance(each, Storage))
        guards, choosers = (self._shared_loads(_closure(each, self._influences)) for each in (tests, store.args[1:]))
        return Site(
            store, word, path[:], context, window, self._shared_loads(inputs), copies, guards, guards | choosers
        )


def _closure(nodes: Iterable[Node], inputs: Callable[[Node], Iterable[Node]]) -> set[Node]:
    seen, pending = set[Node](), list(nodes)
    while pending:
        if (node := pending.pop()) not in seen:
            seen.add(node)
            pending += inputs(node)
    return seen
