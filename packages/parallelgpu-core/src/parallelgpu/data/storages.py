"""The storages of one compilation, and the objects that fill them at each call."""

from dataclasses import dataclass

from .. import ir
from ..frontend.compiler import Compiler
from ..frontend.sources import Source


@dataclass(frozen=True)
class Backing:
    source: Source  # gives a Place; the storage's byte 0 is the array's lowest byte
    temporary: bool  # made for this call, so it overlaps nothing and needs no rollback
    commit: Source | None  # gives a function to call after a loop that writes to the storage has succeeded


class Storages:
    """Get it with `Compiler.service`."""

    def __init__(self, c: Compiler) -> None:
        self.backings: dict[ir.Storage, Backing] = {}
        self.flush: Source | None = None  # gives a function that prints what the loop has logged, and may yet fail it
        self.is_entangled = False  # any two may overlap, in ways that are known only once the body is compiled

    def add(self, source: Source, temporary: bool = False, commit: Source | None = None) -> ir.Storage:
        storage = ir.Storage(source.label)
        self.backings[storage] = Backing(source, temporary, commit)
        return storage
