"""Judges each store that depends on a read of its own element, in a storage where iterations may meet.

Such a store stays as it is only if its iteration is seen to own the element. Otherwise it is made indivisible, where
it can be replayed. In every other case the iterations take turns.
"""

from collections import defaultdict
from collections.abc import Collection, Hashable
from functools import cached_property

from ...ir import Atomic, Kernel, Load, Storage, Store, walk
from .dependences import Dependences, Site
from .replays import Update, replay_of
from .steps import Step
from .words import Spellings, word_of


class Updates:
    def __init__(self, kernel: Kernel, shared: Collection[Storage], among_groups: Collection[Storage]) -> None:
        """Iterations or lanes may meet in the `shared` storages, and different iterations in those `among_groups`."""
        self.found: dict[Store, Update] = {}
        self.needs_order = False
        self.contended = set[Load]()  # the reads of all updates, which lanes that take turns must each make anew
        self.settled = set[Storage]()  # where a read and a write of one word are no sign of a race
        self._kernel, self._among_groups = kernel, among_groups
        if shared:
            self._graph, self._spellings = Dependences(kernel, shared), Spellings(kernel)
            self._judge_all(self._graph.sites)

    def only_updates(self, load: Load) -> bool:
        """Whether a load serves updates of its own element, and no other write."""
        return load in self._serving_updates

    @cached_property
    def _serving_updates(self) -> set[Load]:
        if not self.found:
            return set()
        others = [each for each in walk(self._kernel.body) if isinstance(each, Store | Atomic)]
        reads = {load for update in self.found.values() for load in (*update.loads, *update.candidates)}
        return reads - self._graph.loads_behind(arg for each in others if each not in self.found for arg in each.args)

    def _judge_all(self, sites: list[Site]) -> None:
        elements = _elements(sites)
        reads = {site: self._own_reads(site, elements[site]) for site in sites}
        owners, replayed = _Owners(self._graph, reads, elements), dict[Site, set[Load]]()
        for site in sites:
            if not reads[site] or owners.sets(site) or (owners.moves(site) and not owners.mixes(site)):
                continue
            self.contended |= {load for load in reads[site] if not self._is_beyond_barrier(load, site)}
            own = {load for load in reads[site] if self._spellings.of(load) == self._spellings.of(site.store)}
            others, storages = reads[site] - own, {each.store.storage for each in elements[site]}
            self.settled |= {storage for storage in storages if others or storage.whole}
            if owners.mixes(site) or others:
                self._take_turns(site)
            else:
                replayed[site] = own
        for site in replayed:
            self._replay(site, replayed)

    def _replay(self, site: Site, reads: dict[Site, set[Load]]) -> None:
        """Where the old value chooses between several stores, the replay of each must be able to become any other."""
        update = replay_of(site, reads[site], site)
        others = reads if update and update.is_guarded else {}
        rivals = [each for each in others if each is not site and not reads[each].isdisjoint(reads[site])]
        replays = [replay_of(each, reads[each], site) for each in rivals]
        if update and all(replays):
            update.rivals, self.found[site.store] = list(filter(None, replays)), update
        else:
            self._take_turns(site)

    def _own_reads(self, site: Site, element: list[Site]) -> set[Load]:
        """Beyond a barrier an element may have had another owner in the group. Only other groups can then race."""
        spellings = {self._spellings.of(each.store) for each in element}
        reads = {load for load in site.causes if self._spellings.of(load) in spellings}
        return {x for x in reads if x.storage in self._among_groups or not self._is_beyond_barrier(x, site)}

    def _is_beyond_barrier(self, load: Load, site: Site) -> bool:
        return self._graph.barriers_before[load] != self._graph.barriers_before[site.store]

    def _take_turns(self, site: Site) -> None:
        self.needs_order = True
        self.settled.add(site.store.storage)


class _Owners:
    """An iteration that sets an element outright, or moves its value to another, cannot be sharing it.

    That tells only of the stores that never run without the one that does so.
    """

    def __init__(self, graph: Dependences, reads: dict[Site, set[Load]], elements: dict[Site, list[Site]]) -> None:
        self._graph = graph
        self._places = defaultdict[Hashable, list[list[Step]]](list)
        for site, element in elements.items():
            if not reads[site]:
                self._places["sets", site.word].append(site.context)
            own = {each.word.slot for each in element}
            for word in map(word_of, site.sources):
                if word.slot not in own and word.slot[0] is site.word.slot[0]:
                    self._places["moves", word.slot].append(site.context)
                    self._places["moves", word, site.word].append(site.context)

    def sets(self, site: Site) -> bool:
        return self._accompanies(site, "sets", site.word)

    def moves(self, site: Site) -> bool:
        return self._accompanies(site, "moves", site.word.slot)

    def mixes(self, site: Site) -> bool:
        """Whether it is computed along with its neighbours from them all, as in `rows[j] = matrix @ rows[j]`."""
        words = {word for word in map(word_of, site.sources) if word.is_beside(site.word)}
        is_mutual = site.word in words and any(self._accompanies(site, "moves", site.word, each) for each in words)
        return is_mutual and not self._graph.is_picked(site.store.args[1])

    def _accompanies(self, site: Site, *deed: Hashable) -> bool:
        return any(
            site.context[: len(context)] == context and not any(step.waits for step in site.context[len(context) :])
            for context in self._places.get(deed, ())
        )


def _elements(sites: list[Site]) -> dict[Site, list[Site]]:
    """For each store, those of the words that make up its element: the parts of a number, a record or an item."""
    members = defaultdict[Hashable, list[Site]](list)
    for site in sites:
        members[site.store.item or site.word.slot].append(site)
    return {site: element for element in members.values() for site in element}
