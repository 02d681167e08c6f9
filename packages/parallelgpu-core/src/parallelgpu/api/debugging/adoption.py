"""What a plain Python body sees of buffers, graphs, registered collections and other libraries' arrays."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ...algorithms.blocks import Block
from ...algorithms.buffers import Buffer
from ...algorithms.graphs import Graph, Roots
from ...data.adapters import Snapshots
from ...runtime.engine import Engine
from .watcher import Watcher


class Adopter:
    """Of one loop. It works on copies of what lies on the device."""

    def __init__(self, engine: Engine) -> None:
        self._engine, self._snapshots = engine, Snapshots(None)
        self._mirrors: dict[Block, NDArray[np.uint8]] = {}
        self._commits: list[tuple[Any, Callable[[], Any]]] = []  # each with the array whose change calls for it
        self._graphs: list[Graph] = []

    def __call__(self, watcher: Watcher, thing: Any, name: str) -> Any:
        if isinstance(thing, Buffer):
            return watcher.watch(self._mirror(thing), name)
        if isinstance(thing, Graph):
            self._graphs.append(thing)
            return _OpenGraph(watcher.watch(thing.lend(), f"{name}.roots"), thing.count_new)
        if isinstance(thing, Roots):
            return watcher.watch(thing.graph, "graph").roots
        if adapter := self._engine.registry.adapter(type(thing)):
            place, commit = self._snapshots.take(adapter, thing)
            array = np.asarray(place.holder).view()
            array.flags.writeable = not place.read_only
            self._commits.append((array, commit))
            return watcher.watch(array, name)
        if hasattr(type(thing), "__dlpack__") and not isinstance(thing, np.ndarray):
            return watcher.watch(np.from_dlpack(thing), name)
        return None

    def _mirror(self, buffer: Buffer) -> NDArray[Any]:
        """Views of one block share its copy."""
        buffer._require_usable_by(self._engine)
        block = buffer._block
        start = getattr(block.opened(), "origin", 0)
        if block not in self._mirrors:
            self._mirrors[block] = np.empty(block.size, np.uint8)
            block.opened().read(start, self._mirrors[block][start:])
        whole = self._mirrors[block]
        array = np.ndarray(buffer.shape, buffer.dtype, whole, buffer._offset * bool(buffer.size), buffer.strides)
        array.flags.writeable = not buffer.read_only
        self._commits.append((array, partial(block.opened().write, start, whole[start:])))
        return array

    def commit(self, watcher: Watcher) -> None:
        """Once the loop has succeeded."""
        for array, commit in self._commits:
            if (id(watcher.watch(array, "").source.array), None) in watcher.changes:
                commit()
        for graph in self._graphs:
            graph.note_changes({key: thing for key, (thing, _) in watcher.changes.items()})


class _OpenGraph:
    def __init__(self, roots: Any, new: Callable[[Any], Any]) -> None:
        self.roots, self.new = roots, new

    def __len__(self) -> int:
        return len(self.roots)
