"""Judges each store that depends on a read of its own element, in a storage where iterations may meet.

Such a store stays as it is only if its iteration is seen to own the element. Otherwise it is made indivisible, where
it can be replayed. In every other case the iterations take turns.
"""

from collections import defaultdict
from collections.abc import Collection, Hashable
from functools import cached_property

from ...ir import Atomic, Kernel, Load, Storage, Store, walk
from .dependences import Dependences, Site
from .owners import Owners
from .replays import Update, replay_of
from .words import Spellings

_MAX_RIVALS = 7  # each store's replay repeats the tests that lead to every other, so the code grows as their cube


class Updates:
    def __init__(self, kernel: Kernel, shared: Collection[Storage], among_groups: Collection[Storage]) -> None:
        """Iterations or lanes may meet in the `shared` storages, and different iterations in those `among_groups`."""
        self.found: dict[Store, Update] = {}
        self.needs_order = kernel.ordered
        self.contended = set[Load]()  # the reads of all updates, which lanes that take turns must each make anew
        self.settled = set[Storage]()  # where a read and a write of one word are no sign of a race
        self._kernel, self._among_groups = kernel, among_groups
        if shared:
            self._graph = Dependences(kernel, shared)
            self._spellings, self._rows = Spellings(kernel), Spellings(kernel, any_round=True)
            self._judge(self._graph.sites)

    def only_updates(self, load: Load) -> bool:
        """Whether a load serves updates of its own element, and no other write."""
        return load in self._serving_updates

    @cached_property
    def _serving_updates(self) -> set[Load]:
        if not self.found:
            return set()
        others = [each for each in walk(self._kernel.body) if isinstance(each, Store | Atomic)]
        reads = {load for update in self.found.values() for load in (*update.loads, *update.candidates)}
        return reads - self._graph.sources(arg for each in others if each not in self.found for arg in each.args)

    def _judge(self, sites: list[Site]) -> None:
        elements = _elements(sites)
        reads = {site: self._own_reads(site, elements[site]) for site in sites}
        owners, replayed = Owners(elements, [site for site in sites if not reads[site]]), dict[Site, set[Load]]()
        for site in sites:
            if not reads[site] or owners.sets(site):
                continue
            mixes = owners.mixes(site) and not self._graph.only_rearranges(site.store)
            if owners.moves(site) and not mixes:
                continue
            self.contended |= {load for load in reads[site] if not self._graph.is_barrier_between(load, site.store)}
            is_one_word = set(map(self._spellings.of, reads[site])) == {self._spellings.of(site.store)}
            self.settled |= {x.store.storage for x in elements[site] if x.store.storage.whole or not is_one_word}
            if is_one_word and not mixes and self._reads_once(site, reads[site] & site.guards):
                replayed[site] = reads[site]
            else:
                self._take_turns(site)
        for site in replayed:
            self._replay(site, replayed)

    def _reads_once(self, site: Site, guards: set[Load]) -> bool:
        """Tests that each read the word afresh may see values that lead past every store, as no one value would."""
        return len(guards) < 2 and not any(self._graph.is_tried_again(each, site.store) for each in guards)

    def _own_reads(self, site: Site, element: list[Site]) -> set[Load]:
        """Beyond a barrier an element may have had another owner in the group. Only other groups can then race."""
        store, spellings = site.store, {self._spellings.of(each.store) for each in element}
        reads = {load for load in site.causes if self._spellings.of(load) in spellings}
        if site.copies and not self._graph.only_rearranges(store):  # one loop may read a row, and another write it
            reads |= {load for load in site.copies if self._rows.of(load) == self._rows.of(store)}
        return {x for x in reads if x.storage in self._among_groups or not self._graph.is_barrier_between(x, store)}

    def _replay(self, site: Site, reads: dict[Site, set[Load]]) -> None:
        """Where the old value chooses between several stores, the replay of each must be able to become any other."""
        update = replay_of(site, reads[site], site)
        others = reads if update and update.is_guarded else {}
        rivals = [each for each in others if each is not site and not reads[each].isdisjoint(reads[site])]
        replays = [replay_of(each, reads[each], site) for each in rivals[:_MAX_RIVALS]]
        if update and all(replays) and len(rivals) <= _MAX_RIVALS:
            update.rivals, self.found[site.store] = list(filter(None, replays)), update
        else:
            self._take_turns(site)

    def _take_turns(self, site: Site) -> None:
        self.needs_order = True
        self.settled.add(site.store.storage)


def _elements(sites: list[Site]) -> dict[Site, list[Site]]:
    """For each store, those of the words that make up its element: the parts of a number, a record or an item."""
    members = defaultdict[Hashable, list[Site]](list)
    for site in sites:
        members[site.store.item or site.word.slot].append(site)
    return {site: element for element in members.values() for site in element}
