"""Finds what each store to a shared storage depends on, and the steps that lead to it."""

from collections import defaultdict
from collections.abc import Callable, Collection, Iterable
from dataclasses import dataclass

from ...ir import Atomic, Barrier, Block, Body, If, Jump, Kernel, Load, Loop, Op, Repeat, Storage, Store, Value, walk
from .steps import Node, Step
from .words import Word, word_of

_PICKING = ("cast", "select", "min", "max")


@dataclass(eq=False)
class Site:
    store: Store
    word: Word
    path: list[Step]
    context: list[Step]  # the decisions and barriers on the path
    window: list[Step]  # its end, since the word was last written, within one round and one stretch
    sources: set[Load]  # of shared storages, from which its value is computed
    causes: set[Load]  # those too that choose its value, or decide in the window whether it is stored


class Dependences:
    """The graph grows in program order, so a store is not taken to depend on earlier rounds of a loop round it."""

    def __init__(self, kernel: Kernel, shared: Collection[Storage]) -> None:
        self.sites: list[Site] = []
        self.barriers_before: dict[Load | Store, int] = {}
        self._shared, self._barriers = shared, 0
        self._is_read = {_family(each.storage) for each in walk(kernel.body) if isinstance(each, Load)}
        self._inputs, self._tests = defaultdict[Node, list[Node]](list), defaultdict[Node, list[Value]](list)
        self._visit(kernel.body, [], None)

    def loads_behind(self, values: Iterable[Node], through_tests: bool = False) -> set[Load]:
        """Those of shared storages."""

        def inputs(node: Node) -> Iterable[Node]:
            if isinstance(node, Op | Atomic):
                return node.args
            if isinstance(node, Load):
                return node.storage, *node.args
            return [*self._inputs[node], *(self._tests[node] if through_tests else ())]

        return {each for each in _closure(values, inputs) if isinstance(each, Load) and each.storage in self._shared}

    def is_picked(self, value: Value) -> bool:
        """Whether it is one of several loaded values, with no arithmetic done on it."""

        def choices(node: Node) -> Iterable[Node]:
            if isinstance(node, Op):
                return node.args[-2:] if node.name in _PICKING else ()
            return [node.storage] if isinstance(node, Load) else self._inputs[node]

        return all(each.name in _PICKING for each in _closure([value], choices) if isinstance(each, Op))

    def _visit(self, body: Body, path: list[Step], loop: Loop | None) -> None:
        mark = len(path)
        for statement in body:
            step = Step(statement)
            match statement:
                case Load():
                    self.barriers_before[statement] = self._barriers
                case Store() if statement.storage.space == "private":
                    self._tests[statement.storage].append(statement.args[0])
                    self._inputs[statement.storage].append(statement.args[1])
                case Store() if statement.storage in self._shared and _family(statement.storage) in self._is_read:
                    self.barriers_before[statement] = self._barriers
                    self.sites.append(self._site(statement, path))
                case Barrier():
                    self._barriers += 1
                case Jump():
                    self._pass(statement.target.params, statement.args)
                case Repeat() if loop:
                    self._pass(loop.params, statement.args)
                case If() if step.is_branch:
                    self._visit(statement.body, [*path, Step(statement, is_entered=True)], None)
                case Loop():
                    self._barriers += step.waits
                    self._pass(statement.params, statement.args)
                    self._visit(statement.body, [*path, Step(statement, is_entered=True)], statement)
                case Block():
                    self._visit(statement.body, path, None)
                    tests = step.tests
                    for result in step.results:
                        self._tests[result] += tests
            path.append(step)
        del path[mark:]

    def _pass(self, params: list[Value], args: Iterable[Value]) -> None:
        for param, arg in zip(params, args, strict=True):
            self._inputs[param].append(arg)

    def _site(self, store: Store, path: list[Step]) -> Site:
        word, start = word_of(store), len(path)
        while start and not (path[start - 1].waits or word in path[start - 1].words):
            start -= 1
        window, value = path[start:], store.args[1]
        tests = [test for step in window if step.decides for test in step.tests]
        context = [step for step in path if step.decides or step.waits]
        causes = self.loads_behind([value, *tests], through_tests=True)
        return Site(store, word, path[:], context, window, self.loads_behind([value]), causes)


def _family(storage: Storage) -> Storage:
    return storage.whole or storage


def _closure(nodes: Iterable[Node], inputs: Callable[[Node], Iterable[Node]]) -> set[Node]:
    seen, pending = set[Node](), list(nodes)
    while pending:
        if (node := pending.pop()) not in seen:
            seen.add(node)
            pending += inputs(node)
    return seen
