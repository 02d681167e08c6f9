"""Finds the stores that update an element from its own value."""

from collections import defaultdict
from collections.abc import Collection, Iterator
from dataclasses import dataclass
from typing import Any, NamedTuple, TypeAlias

from ..ir import (
    NESTING,
    Access,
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
    Statement,
    Storage,
    Store,
    Value,
    walk,
)
from ..lanes import stretches


class Guard(NamedTuple):
    """A branch on the way to a store."""

    args: tuple[Value, ...]  # condition
    taken: bool


Step: TypeAlias = Statement | Guard


@dataclass(frozen=True)
class Update:
    load: Load | None  # of the element, on every path to the store
    candidates: set[Load]  # within branches, and perhaps of the element, as when the array depends on the path
    store: Store
    steps: list[Step]  # between the two, all that depends on those loads and matters to the store
    neighbours: list[Value]  # offsets that were stored to in between, and might be the same element


class Updates:
    """The updates of the `shared` storages, whose elements several iterations may write."""

    def __init__(self, kernel: Kernel, shared: Collection[Storage]) -> None:
        self._shared = shared
        self._users = defaultdict[object, list[Value | Store]](list)
        self.found: dict[Store, Update] = {}
        self.needs_order = False  # an update of several machine words can only be made indivisible by taking turns
        self.ordered = set[Storage]()  # those that hold such words
        if shared:
            self._search(kernel.body, [], None)
        if shared and not kernel.lanes:
            self._order_the_rest([each for each in walk(kernel.body) if isinstance(each, Load | Store)])
        if self.found and kernel.lanes:  # beyond a barrier, an element may have another owner, or none
            own = {each for update in self.found.values() for each in (update.load, update.store, *update.candidates)}
            for stretch in stretches(kernel):
                self._drop_owned([each for each in stretch if isinstance(each, Load | Store) and each in own])
        elif self.found:
            self._drop_owned([each for each in walk(kernel.body) if isinstance(each, Load | Store)])

    def only_updates(self, load: Load) -> bool:
        """Whether a load serves updates of its own element, and no other write."""
        return (
            any(load in (each.load, *each.candidates) for each in self.found.values())
            and self._readers(load) <= self.found.keys()
        )

    def _order_the_rest(self, accesses: list[Load | Store]) -> None:
        """An update that cannot be redone from another old value is indivisible only if iterations take turns."""
        loads = [each for each in accesses if isinstance(each, Load)]
        scratch = [each for each in loads if each.storage.space == "private"]
        plain = {x for x in accesses if isinstance(x, Store) and x.storage in self._shared and x not in self.found}
        chosen = {_element(store)[:2] for store, update in self.found.items() if update.candidates}
        for load in (each for each in loads if any(store.storage is each.storage for store in plain)):
            if len({_element(each) for each in self._readers(load) if each.storage is load.storage}) > 1:
                continue  # it moves to another element, which `_drop_owned` judges
            reached = [each for each in plain & self._readers(load, scratch) if each.storage is load.storage]
            if any(_element(each) == _element(load) or _element(each)[:2] in chosen for each in reached):
                self.needs_order = True
                self.ordered.add(load.storage)

    def _readers(self, load: Load, through: Collection[Load] = ()) -> set[Store | Atomic]:
        """The writes that a loaded value reaches, also by way of a store and then one of the loads in `through`."""
        seen, pending = set[object](), list[object]([load])
        while pending:
            if (node := pending.pop()) not in seen:
                seen.add(node)
                pending += self._users[node]
                if isinstance(node, Store):
                    pending += [each for each in through if each.storage is node.storage]
        return {each for each in seen if isinstance(each, Store | Atomic)}

    def _search(self, body: Body, path: list[Step], loop: Loop | None) -> None:
        mark = len(path)
        for statement in body:
            receiver = statement.target if isinstance(statement, Jump) else statement
            receiver = loop if isinstance(statement, Repeat) and loop else receiver
            for position, arg in enumerate(statement.args):
                if isinstance(receiver, Block | Loop | Value | Store):
                    self._users[arg].append(
                        receiver.params[position] if isinstance(receiver, Block | Loop) else receiver
                    )
            match statement:
                case Store() if statement.storage in self._shared and (update := _update(statement, path)):
                    self.found[statement] = update
                case If():
                    path.append(Guard(statement.args, taken=True))
                    self._search(statement.body, path, loop)
                    path.pop()
                case Block():
                    self._search(statement.body, path, loop)
                case Loop():
                    self._search(statement.body, [], statement)
            is_branch = isinstance(statement, If) and not statement.is_check
            path.append(Guard(statement.args, taken=False) if is_branch else statement)
        del path[mark:]

    def _drop_owned(self, accesses: list[Load | Store]) -> None:
        """An iteration that sets an element outright, or moves its value to another, cannot be sharing it."""
        updated = {_element(store) for store in self.found}
        owned = {_element(each) for each in accesses if isinstance(each, Store) and each not in self.found}
        feeds = defaultdict[_Element, set[_Element]](set)
        for load in accesses:
            if isinstance(load, Load) and (source := _element(load)) in updated:
                feeds[source] |= {_element(each) for each in self._readers(load) if each.storage is load.storage}
        for source, targets in feeds.items():
            parts = sorted(each.shift for each in targets if each[:2] == source[:2] and source in feeds.get(each, ()))
            if len(targets) > 1 and len(parts) == len(targets) == parts[-1] - parts[0] + 1 and source not in owned:
                self.needs_order = True
                self.ordered.add(source.storage)
        owned |= {source for source, targets in feeds.items() if targets - {source}}
        dropped = {each for each in accesses if _element(each) in owned}
        self.found = {store: update for store, update in self.found.items() if store not in dropped}


class _Element(NamedTuple):
    storage: Storage
    base: Value | None
    shift: int


def _element(access: Load | Store | Atomic) -> _Element:
    offset, shift = access.args[0], 0
    while isinstance(offset, Op) and offset.name == "add":
        base, step = offset.args
        if not isinstance(step, Const):
            break
        offset, shift = base, shift + step.value
    if isinstance(offset, Const):
        return _Element(access.storage, None, shift + offset.value)
    return _Element(access.storage, offset, shift)


def _update(store: Store, path: list[Step]) -> Update | None:
    element, type_ = _element(store), store.args[1].type
    load, candidates, neighbours = None, set[Load](), list[Value]()
    start, passed_a_write = len(path), False
    for position in reversed(range(len(path))):
        step = path[position]
        inside = [] if isinstance(step, If) else list(_within(step))
        if any(isinstance(each, Barrier) for each in inside):
            break
        accesses = [each for each in inside if isinstance(each, Access) and each.storage is store.storage]
        if writes := [each for each in accesses if not isinstance(each, Load)]:
            if writes != [step] or writes[0].args[1].type.size != type_.size or _element(writes[0]) == element:
                break
            neighbours += [writes[0].args[0]] * (_element(writes[0]).base is not element.base)
            passed_a_write = True
        elif isinstance(step, Load) and accesses and step.type is type_ and _element(step) == element:
            load, start = step, position
            break
        elif isinstance(step, Block) and accesses and not passed_a_write and _can_repeat(step):
            candidates.update(each for each in accesses if isinstance(each, Load) and each.type is type_)
            start = position
    steps = _slice({load, *candidates}, path[start:], store)
    return None if steps is None else Update(load, candidates, store, steps, neighbours if load else [])


def _slice(loads: set[Any], between: list[Step], store: Store) -> list[Step] | None:
    tainted, dependent = set(loads), []
    for step in between:
        inside = [step] if isinstance(step, If) else list(_within(step))
        if step not in loads and any(each in loads or not tainted.isdisjoint(each.args) for each in inside):
            dependent.append(step)
            tainted.update(results(step))
    needed, steps = {store.args[1]}, []
    for step in reversed(dependent):
        if isinstance(step, Guard | If) or not needed.isdisjoint(results(step)):
            steps.append(step)
            needed.update(arg for each in _within(step) for arg in each.args)
    written = {each.storage for step in between for each in _within(step) if isinstance(each, Store | Atomic)}
    is_stale = any(isinstance(each, Load) and each.storage in written for step in steps for each in _within(step))
    matters = store.args[1] in tainted or any(isinstance(each, Guard) for each in steps)
    return steps[::-1] if matters and not is_stale and all(map(_can_repeat, steps)) else None


def _within(step: Step) -> Iterator[Step]:
    yield step
    if isinstance(step, NESTING):
        yield from walk(step.body)


def results(step: Step) -> list[Value]:
    return step.params if isinstance(step, Block) else [step] if isinstance(step, Value) else []


def _can_repeat(step: Step) -> bool:
    inside = list(_within(step))
    labels = {each for each in inside if isinstance(each, Block)}
    return not any(isinstance(x, Store | Atomic) or (isinstance(x, Jump) and x.target not in labels) for x in inside)
