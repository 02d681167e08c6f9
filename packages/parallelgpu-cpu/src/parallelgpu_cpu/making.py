"""Makes the machine code for a call. If an earlier process has made it, neither the planner nor the emitter runs."""

import math
import os
import zlib
from collections.abc import Iterator, Sequence
from functools import partial
from typing import NamedTuple

from parallelgpu.backend.code_cache import edition, remembered
from parallelgpu.ir import Kernel, fingerprint

from . import jit
from .emitter import emit
from .groups import GroupPlanner
from .guesses import Scalars
from .occupancy import Waiting
from .planner import Choice, Planner
from .target import Target

_HEADER = 4  # bytes of an entry, for `uneven_tile`


class Call(NamedTuple):
    extents: Sequence[int]
    scalars: Scalars
    waiting: Waiting | None = None


class Code(NamedTuple):
    machine_code: bytes
    uneven_tile: int  # the size of its tile if it samples how long lanes wait, or else 0


class Maker:
    def __init__(self, kernel: Kernel, target: Target, threads: int) -> None:
        self.planner = (GroupPlanner if kernel.lanes else Planner)(kernel, target, threads)
        self._kernel, self._target, self._threads = kernel, target, threads
        self._entries: dict[Choice, bytes] = {}
        self._checksums: frozenset[int] = frozenset()  # of the entries given out, since the planner favours those
        self._unplanned: list[Call] = []

    def code(self, call: Call) -> Code:
        self._unplanned.append(call)
        make = partial(self._make, call)
        entry = make() if os.environ.get("PARALLELGPU_VERIFY") else remembered(self._key(call), make)
        self._checksums |= {zlib.crc32(entry)}
        return Code(entry[_HEADER:], int.from_bytes(entry[:_HEADER]))

    def module(self, choice: Choice) -> jit.Module:
        plan, has_lanes = self.planner.plan(choice), bool(choice.layout.lanes)
        text = emit(plan, choice.layout, self._target, self.planner.sharing)
        return jit.Module(text, bool(plan.vectorisable) and not has_lanes, has_lanes)

    def _key(self, call: Call) -> Iterator[str]:
        """Any choice for a call's kind gives right answers. The last part only sees that it is a fast one."""
        yield from (edition("parallelgpu"), edition(__package__), *jit.compiler(self._target).identity)
        yield from (fingerprint(self._kernel), repr(self.planner.kind_of(call.extents, call.scalars)))
        sizes = [*call.extents, *(each for each in call.scalars if isinstance(each, int)), *(call.waiting or ())]
        yield repr([self._threads, sorted(self._checksums), [round(4 * math.log2(1 + abs(each))) for each in sizes]])

    def _make(self, call: Call) -> bytes:
        missed, self._unplanned = self._unplanned, []
        for earlier in missed:
            if earlier is not call:
                self.planner.choose(*earlier)  # so that it knows what code there is
        if (choice := self.planner.choose(*call)) not in self._entries:
            uneven_tile = choice.layout.size if self.planner.plan(choice).is_sampled else 0
            machine_code = jit.compiler(self._target).machine_code(self.module(choice))
            self._entries[choice] = uneven_tile.to_bytes(_HEADER) + machine_code
        return self._entries[choice]
