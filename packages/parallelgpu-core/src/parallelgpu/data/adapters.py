"""Collections that a user or a plugin registers, each of which gives a snapshot of itself at every call."""

from collections.abc import Callable, Hashable
from dataclasses import dataclass
from typing import Any

import numpy as np

from ..frontend.compiler import Compiler
from ..frontend.sources import Source
from .arrays import Array, Place, capture_place, locate


@dataclass(frozen=True)
class Snapshot:
    """What a loop sees of a registered collection, in one call.

    `data` is an array, or anything that `np.asarray` takes. Snapshots with one `identity` share the first one's
    data. `commit(array)` is called once if the loop wrote to the data, and only after the whole loop has succeeded.
    """

    data: Any
    read_only: bool = False
    identity: Any = None
    commit: Callable[[Any], Any] | None = None


class _Shared:
    """The storage of the snapshots that have one identity."""

    def __init__(self, snapshot: Snapshot) -> None:
        self.snapshot, self.array = snapshot, np.asarray(snapshot.data)
        self.is_committed = False

    def place(self, snapshot: Snapshot) -> Place:
        place = locate(self.array)
        is_copy = self.array is not self.snapshot.data and self.array.flags.owndata
        would_be_lost = is_copy and not snapshot.commit and not isinstance(self.snapshot.data, list)
        return place._replace(read_only=place.read_only or snapshot.read_only or would_be_lost)

    def commit(self, snapshot: Snapshot) -> None:
        if self.is_committed:
            return
        if snapshot.commit:
            self.is_committed = True
            snapshot.commit(self.array)
        elif isinstance(data := self.snapshot.data, list):
            self.is_committed = True
            data[:] = self.array.tolist()


class Snapshots:
    """Those of one call."""

    def __init__(self, body: Any) -> None:
        self._taken: dict[int, tuple[Any, Snapshot]] = {}
        self._shared: dict[Hashable, _Shared] = {}

    def take(self, adapter: Callable[[Any], Snapshot], collection: Any) -> tuple[Place, Callable[[], None]]:
        if id(collection) not in self._taken:
            self._taken[id(collection)] = collection, adapter(collection)
        snapshot = self._taken[id(collection)][1]
        if not isinstance(snapshot, Snapshot):
            raise TypeError(f"the adapter for {type(collection).__name__} gave {snapshot!r:.80}, not a Snapshot")
        identity = snapshot if snapshot.identity is None else snapshot.identity
        by_value = isinstance(identity, int | str | bytes | tuple)
        key = by_value, identity if by_value else id(identity)
        shared = self._shared.get(key) or self._shared.setdefault(key, _Shared(snapshot))
        return shared.place(snapshot), lambda: shared.commit(snapshot)


def capture_collection(adapter: Callable[[Any], Snapshot], c: Compiler, source: Source) -> Array:
    sources = c.sources
    snapshots = sources.read("{}({})", Snapshots, sources.BODY)
    taken = sources.read("{}.take({}, {})", snapshots, adapter, source, label=source.label)
    return capture_place(c, sources.read("{}[0]", taken), commit=sources.read("{}[1]", taken))
