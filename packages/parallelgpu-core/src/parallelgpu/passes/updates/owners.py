"""Sees from what an iteration does to an element that no other iteration of a valid loop touches it."""

from collections import defaultdict
from collections.abc import Collection, Hashable, Mapping

from .dependences import Site
from .steps import Step
from .words import family_of, word_of


class Owners:
    """An iteration owns an element that it sets outright, or whose value it moves to another.

    That tells only of the stores that never run without the one that does so.
    """

    def __init__(self, elements: Mapping[Site, list[Site]], outright: Collection[Site]) -> None:
        self._contexts = defaultdict[Hashable, list[list[Step]]](list)  # in which each deed is done
        for site in outright:
            self._contexts["sets", site.word].append(site.context)
        for site, element in elements.items():
            own = {each.word.slot for each in element}
            for word in map(word_of, site.sources):
                if word.slot not in own and family_of(word.storage) is family_of(site.word.storage):
                    self._contexts["moves", word.slot].append(site.context)
                    self._contexts["moves", word, site.word].append(site.context)

    def sets(self, site: Site) -> bool:
        return self._accompanies(site, "sets", site.word)

    def moves(self, site: Site) -> bool:
        return self._accompanies(site, "moves", site.word.slot)

    def mixes(self, site: Site) -> bool:
        """Whether it and a neighbour are computed from them both, as in `rows[j] = matrix @ rows[j]`."""
        words = {word for word in map(word_of, site.sources) if word.is_beside(site.word)}
        return site.word in words and any(self._accompanies(site, "moves", site.word, each) for each in words)

    def _accompanies(self, site: Site, *deed: Hashable) -> bool:
        return any(
            site.context[: len(context)] == context and not any(step.waits for step in site.context[len(context) :])
            for context in self._contexts.get(deed, ())
        )
