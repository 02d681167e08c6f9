"""Lends a buffer's memory to other libraries. NumPy builds each description, of memory that it never reads."""

from typing import Any, NamedTuple

import numpy as np

from ..data import dlpack
from .blocks import Block, Home

HOST, CUDA = 1, 2  # DLPack's device types


class Loan:
    """Keeps the memory from being freed for as long as another library refers to it."""

    def __init__(self, interface: dict[str, Any], backing: object) -> None:
        self.__array_interface__, self.backing = interface, backing


class Export(NamedTuple):
    device: tuple[int, int]
    loan: Loan

    def capsule(self, **options: Any) -> Any:
        """Loops end before their calls return, so there is no work for the consumer's stream to wait for."""
        capsule = np.asarray(self.loan).__dlpack__(**options)
        dlpack.tensor_in(capsule)[0].device[:] = self.device
        return capsule


def export(block: Block, offset: int, read_only: bool, **interface: Any) -> Export:
    backing, device = block.opened(), block.engine.device
    start: int | None
    if isinstance(backing, Home):
        start, where = backing.content.ctypes.data - backing.origin, (HOST, 0)
    elif (start := getattr(backing.memory, "address", None)) is None:
        raise BufferError("this back end cannot lend its memory to other libraries: use to_array()")
    else:
        where = next(iter(getattr(device, "address_spaces", ())), (HOST, 0))
    return Export(where, Loan(interface | {"data": (start + offset, read_only), "version": 3}, backing))
