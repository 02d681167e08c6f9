"""Works out how to compute an update again from another old value, where that can be done."""

from dataclasses import dataclass, field
from itertools import zip_longest

from ...ir import If, Load, Store, Value
from .dependences import Site
from .steps import Node, Step
from .words import word_of


@dataclass(eq=False)
class Update:
    store: Store
    loads: list[Load]  # of the word, on every path to the store
    candidates: set[Load]  # perhaps of the word, as when the array depends on the path
    steps: list[Step]  # all that must be done again to tell whether the store is reached, and with what
    neighbours: list[Value]  # offsets that were stored to in between, and might be the same word
    rivals: "list[Update]" = field(default_factory=list)  # those that another old value may lead to instead

    @property
    def is_guarded(self) -> bool:
        return any(step.decides for step in self.steps)


def replay_of(site: Site, reads: set[Load], at: Site) -> Update | None:
    """Of a store that depends on `reads` of its word, for an iteration that has come to the same or another site."""
    readers = [step for step in site.window if not reads.isdisjoint(step.parts)]
    if not reads <= {each for step in readers for each in step.parts}:
        return None
    store, word = site.store, site.word
    unseen = [step for step, passed in zip_longest(site.path, at.path) if step and step is not passed]
    first = min(map(site.path.index, readers[:1] + unseen[:1]))
    way = site.path[first:]
    loads = [x for step in way if isinstance(x := step.statement, Load) and x in reads and word_of(x) == word]
    steps = _slice([step for step in way if step.statement not in loads], reads, set(unseen), store)
    written = {each.storage for step in (*way, *at.path[first:]) for each in step.writes}
    if any(step.writes or not written.isdisjoint(step.operands) for step in steps):
        return None
    near = [(step, each) for step in way for each in step.writes if word.may_overlap(word_of(each))]
    if any(each is not step.statement or word_of(each).size != word.size for step, each in near):
        return None
    return Update(store, loads, reads.difference(loads), steps, [each.args[0] for _, each in near])


def _slice(way: list[Step], reads: set[Load], unseen: set[Step], store: Store) -> list[Step]:
    changed, affected = set[Node](reads), []
    for step in way:
        if step in unseen or not (reads.isdisjoint(step.parts) and changed.isdisjoint(step.operands)):
            affected.append(step)
            changed.update(step.results)
    needed, steps = set[Node](store.args), []
    for step in reversed(affected):
        if step.decides or isinstance(step.statement, If) or not needed.isdisjoint(step.results):
            steps.append(step)
            needed |= step.operands
    return steps[::-1]
