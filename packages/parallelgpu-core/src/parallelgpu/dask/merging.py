"""How what the chunks wrote to a storage is sent back and put together."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from ..errors import CompileError
from ..ir import Access, Atomic, Kernel, Load, Storage, walk
from ..passes.footprints import Footprint

Bytes = NDArray[np.uint8]
_COMBINE: dict[str, np.ufunc] = {"add": np.add, "xor": np.bitwise_xor, "min": np.minimum, "max": np.maximum}
_COMBINE |= {"and": np.bitwise_and, "or": np.bitwise_or}


class Patch(NamedTuple):
    values: NDArray[Any]
    changed: Bytes | None  # a bit for each element of the written range, unless `values` has them all


@dataclass(frozen=True)
class Merge:
    """Each chunk sends the elements that it changed. Independent iterations never change the same one."""

    dtype: np.dtype[Any]  # of an element
    operation: str | None = None  # for a storage that only accumulates, what joins the chunks' results
    is_ordered: bool = False  # an update may depend on what another iteration has done to the element

    def check(self, storage: Storage, footprints: Sequence[Footprint[int]]) -> None:
        spans = sorted((each.start, each.end) for each in footprints if each.start < each.end)
        if self.is_ordered and any(later[0] < earlier[1] for earlier, later in pairwise(spans)):
            raise CompileError(
                f"a cluster cannot tell which elements of `{storage.name}` each worker updates, nor merge the updates",
                "It can merge += and -= on arrays of 32 or 64 bits, and min, max, &=, |= and ^= on such integers, if "
                "the loop does nothing else with the array. Otherwise use a reduction or collect(), or run the loop on "
                "one Gpu.",
            )

    @property
    def starts_afresh(self) -> bool:
        """Whether a chunk accumulates from nothing, since the old values must count only once."""
        return self.operation in ("add", "xor")

    def nothing(self, size: int) -> Bytes:
        return np.full(size // self.dtype.itemsize, -0.0).astype(self.dtype).view(np.uint8)

    def patch(self, before: Bytes | None, after: Bytes) -> Patch:
        if before is None:
            return Patch(self._words(after), None)
        changed = self._words(after) != self._words(before)
        return Patch(self._words(after)[changed], np.packbits(changed))

    def apply(self, patch: Patch, target: Bytes) -> None:
        words = self._words(target)
        where = slice(None) if patch.changed is None else np.unpackbits(patch.changed, count=len(words)).view(bool)
        if self.operation is None:
            words[where] = patch.values
        else:
            numbers = words.view(self.dtype)
            with np.errstate(all="ignore"):
                numbers[where] = _COMBINE[self.operation](numbers[where], patch.values.view(self.dtype))

    def _words(self, data: Bytes) -> NDArray[Any]:
        size = self.dtype.itemsize
        return data[: len(data) // size * size].view(f"u{size}")


def merges_of(kernel: Kernel) -> list[Merge | None]:
    """For each storage; None if it is only read."""
    statements = list(walk(kernel.body))
    used = {arg for statement in statements for arg in statement.args}
    accesses = [each for each in statements if isinstance(each, Access)]

    def merge(own: list[Access]) -> Merge | None:
        if not (types := [each.type for each in own if not isinstance(each, Load)]):
            return None
        dtype = min(types, key=lambda type_: type_.size).dtype
        kinds = {(each.name, each.type) if isinstance(each, Atomic) and each not in used else None for each in own}
        if len(kinds) == 1 and (kind := kinds.pop()) and kind[0] in _COMBINE:
            return Merge(dtype, kind[0])
        return Merge(dtype, is_ordered=any(isinstance(each, Atomic) for each in own))

    return [merge([each for each in accesses if each.storage is storage]) for storage in kernel.storages]
