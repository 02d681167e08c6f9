"""Merges the storages that overlap in a call, so that those of a kernel never do."""

from collections.abc import Mapping
from dataclasses import replace

from ..ir import Access, Kernel, Param, Rewriter, Storage, Store, Value


def merge_storages(kernel: Kernel, moved: Mapping[Storage, tuple[Storage, Param]]) -> Kernel:
    """Each storage in `moved` becomes part of another, at the byte that a new parameter gives."""
    storages = list(dict.fromkeys(moved[each][0] if each in moved else each for each in kernel.storages))
    params = [*kernel.params, *dict.fromkeys(start for _, start in moved.values())]
    merger = _Merger(moved)
    merger.body(kernel.body)
    return replace(kernel, params=params, storages=storages, body=merger.build.body)


class _Merger(Rewriter):
    def __init__(self, moved: Mapping[Storage, tuple[Storage, Param]]) -> None:
        super().__init__()
        self.moved = moved

    def place(self, access: Access) -> tuple[Storage, Value]:
        storage, offset = super().place(access)
        if storage not in self.moved:
            return storage, offset
        whole, start = self.moved[storage]
        size = (access.args[1] if isinstance(access, Store) else access).type.size
        return whole, self.build.op("add", offset, self.build.op("shr", start, size.bit_length() - 1))
