"""What is known about a kernel when its lanes lie along one axis, whatever the size of the tile."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import replace
from itertools import islice

from parallelgpu.ir import (
    NESTING,
    Access,
    Atomic,
    Body,
    Const,
    If,
    Load,
    Loop,
    Op,
    Statement,
    Storage,
    Store,
    Value,
    walk,
)

from .atomics import find_accumulations
from .counting import Count, count_of, defined_in, loops_in
from .crosswise import find_row_steps
from .lines import Steps
from .lowering import Lowered
from .parking import Parking
from .prefetching import find_sweeps
from .records import find_records
from .spacing import find_neighbours
from .streams import Stream, find_streams, strip_length
from .target import Target
from .tile import Layout
from .uniformity import LANES, ROWS, Uniformity
from .windows import Windows, find_windows

_MOST_UNROLLED = 240  # statements
_TIGHT, _SCALAR_UNROLLING = 20, 4  # statements in a pass of scalar code, and the passes of it to write out
_MOST_REVISITED, _ROOM_FOR_REVISITED = 3, 1 << 18  # streams, and the bytes of a core's cache that they share


class Plan:
    """An axis of None means no lanes."""

    def __init__(
        self, lowered: Lowered, target: Target, axis: int | None, has_rows: bool, parking: Parking | None = None
    ) -> None:
        self.parking = parking
        self.kernel, self.prologue, self.speculative = lowered.kernel, lowered.prologue, lowered.speculative
        self.forecasts, self.corners = lowered.forecasts, lowered.corners
        self.fixed: set[Value] = {*self.kernel.params, *(each for each in self.prologue if isinstance(each, Value))}
        whole = replace(self.kernel, body=self.prologue + self.kernel.body)
        self.accumulations = find_accumulations(whole.body)
        self.may_repeat = not (whole.lanes or whole.reads_own_writes())  # an iteration, where two tiles overlap
        shapes = {} if axis is None else {whole.indices[axis]: LANES}
        if axis and has_rows:
            shapes[whole.indices[axis - 1]] = ROWS
        self.uniformity = Uniformity(whole, shapes)
        self.steps = Steps(replace(whole, indices=[]) if parking else whole, self.uniformity)
        self.row_steps = find_row_steps(self.kernel, self.uniformity.shapes, self.steps)
        self.neighbours = find_neighbours(self.kernel.body, self.steps)
        tables = set(self.kernel.storages) - self.kernel.written() if target.mask_registers else set()
        self.lookups = {each for each in walk(self.kernel.body) if isinstance(each, Load) and each.storage in tables}

        loops = loops_in(self.kernel.body)
        innermost = [count for loop in loops if (count := count_of(loop)) and count.is_innermost]
        # These two give the bits of a loop's widest element.
        self.vectorisable = {x.loop: bits for x in innermost if (bits := x.widest_element(whole.fast_math))}
        self.searches = {x.loop: bits for x in innermost if (bits := x.widest_sought())}
        self.along_rows = {x.loop: (x, bits) for x in innermost if axis is not None and (bits := self._row_bits(x))}
        self.uneven = [each for each in loops if each in self.uniformity.leaky and each not in self.along_rows]
        self.is_sampled = bool(self.uneven) and not parking and not self.kernel.lanes
        self.main_loop = parking.loop if parking else max(self.uneven, key=lambda x: len([*walk(x.body)]), default=None)
        counts = [x for x in innermost if not self.uniformity.shapes[x.counter] and x.loop not in self.along_rows]
        # In these, every lane makes every pass.
        whole_runs = dict.fromkeys(x for x in counts if x.runs_to_its_end and not self.uniformity.shapes[x.end])
        self.streams = {count.loop: find_streams(count, count in whole_runs, self.steps, target) for count in counts}
        # Each run of its loop in an iteration reads the same row, so that is transposed only once, into a storage.
        self.revisited = {x: Storage(x.storage.name) for x in islice(self._revisited(loops, counts), _MOST_REVISITED)}
        self.room_for_each_revisited = _ROOM_FOR_REVISITED // max(len(self.revisited), 1)
        # These run in strips of passes, and do their housekeeping between strips.
        self.strips = {count.loop: count for count in counts if count in whole_runs or self.streams[count.loop]}

        # An accumulation at one offset throughout a loop is added up in each lane, and made when the loop ends.
        self.subtotals = {x: count.loop for count in whole_runs for x in self._at_one_offset(count)}

        self.streamed = {each for streams in self.streams.values() for stream in streams for each in stream.accesses}
        loads = (each for each in walk(self.kernel.body) if isinstance(each, Load))
        gathers = {each: self.uniformity.shapes[each] for each in loads if self._is_gather(each)}
        records = find_records(self.kernel.body, gathers, target) if gathers else ()
        self.records = {load: record for record in records for load in record.fields}
        has_windows = gathers and target.mask_registers
        self.windows = find_windows(whole, gathers, self.uniformity.shapes) if has_windows else Windows()

        self.sizes: Counter[Loop | None] = Counter()  # statements in one pass of each loop, and in the rest
        self._weigh(self.kernel.body, None)

    @property
    def can_park(self) -> bool:
        """Not if lanes share a count that starts from the tile's corner."""
        corners = set(self.corners.values())
        return bool(self.main_loop) and all(corners.isdisjoint(each.args) for each in walk(self.kernel.body))

    def is_total(self, update: Atomic) -> bool:
        """Whether an accumulation's offset is fixed for the launch."""
        return isinstance(offset := update.args[0], Const) or offset in self.fixed

    def for_each_run(self) -> Body:
        """The scalar integers that a row of tiles shares. LLVM would work many of them out again for each tile."""
        shared, found = {*self.fixed, *self.kernel.indices[:-1]}, Body()
        for each in _usual(self.kernel.body):
            if not isinstance(each, Op) or each.type.kind not in "iu" or self.uniformity.shapes[each] & LANES:
                continue
            if all(arg in shared or isinstance(arg, Const) for arg in each.args):
                shared.add(each)
                found.append(each)
        return found

    def bypassed(self, layout: Layout) -> set[Storage]:
        """The storages that are written straight to memory."""
        loads = (each for each in walk(self.kernel.body) if isinstance(each, Load))
        return set(self.kernel.storages) - {each.storage for each in loads} if layout.bypasses_caches else set()

    def sweeps(self, layout: Layout) -> set[Access]:
        """The accesses whose memory is asked for ahead of time."""
        bypassed, sweeps = self.bypassed(layout), find_sweeps(self.kernel, self.steps) if layout.prefetches else ()
        return {each for each in sweeps if each.storage not in bypassed}

    def unrolling(self, count: Count, layout: Layout, target: Target) -> int:
        """The passes to write out in a row, or 0. A loop that does little with its streams keeps them in registers."""
        loop, streams = count.loop, self.streams[count.loop]
        if not layout.lanes:
            is_tight = count.is_innermost and self.sizes[loop] <= _TIGHT
            return _SCALAR_UNROLLING if is_tight and loop not in self.vectorisable | self.searches else 0
        if (
            not streams
            or any(isinstance(x, If | Store) for x in count.rest)
            or any(x in self.revisited for x in streams)
        ):
            return 0
        length = strip_length(streams, layout.lanes, target)
        registers = length * layout.size * sum(each.type.size for each in streams) * 8 // target.vector_bits
        vectors = max(layout.size * 16 // target.vector_bits, 1)  # of a value, at the least
        fits = registers <= target.registers // 2 and length * vectors * self.sizes[loop] <= _MOST_UNROLLED
        return length if fits else 0

    def _row_bits(self, count: Count) -> int | None:
        """Of its widest element, if a loop's passes suit the lanes better than the iterations do."""
        if not count.is_bounded_by_an_array:  # so it could last for ever, and a row burns no fuel until it ends
            return None
        offsets = [each.args[0] for each in count.statements if isinstance(each, Store)]
        if count.loop in self.vectorisable and not any(map(self.steps.is_dense, offsets)) and count.maps_rows():
            return self.vectorisable[count.loop]
        return count.widest_accumulated(self.accumulations) if self.accumulations else None

    def _at_one_offset(self, count: Count) -> list[Atomic]:
        updates = [x for x in count.statements if isinstance(x, Atomic) and x.storage in self.accumulations]
        return [each for each in updates if each.args[0] not in count.changing and not self.is_total(each)]

    def _revisited(self, loops: list[Loop], counts: list[Count]) -> Iterator[Stream]:
        written = self.kernel.written()
        for count in (each for each in counts if self.streams[each.loop]):
            if (outermost := next(loop for loop in loops if count.loop in walk([loop]))) is not count.loop:
                changing = defined_in([outermost])
                for each in self.streams[count.loop]:
                    if each.storage not in written and changing.isdisjoint([count.first, *each.base]):
                        yield each

    def _is_gather(self, load: Load) -> bool:
        is_far = load.storage.space != "private" and not self.steps.is_dense(load.args[0])
        return is_far and load not in self.streamed and self.row_steps.get(load) != 1

    def _weigh(self, body: Body, loop: Loop | None) -> None:
        self.sizes[loop] += len(body)
        for statement in body:
            if isinstance(statement, NESTING) and not is_rare(statement):
                self._weigh(statement.body, statement if isinstance(statement, Loop) else loop)


def _usual(body: Body) -> Iterator[Statement]:
    for each in body:
        yield each
        if isinstance(each, NESTING) and not is_rare(each):
            yield from _usual(each.body)


def is_rare(statement: Statement) -> bool:
    """Whether this is a branch to a failure, or to a slow path."""
    return isinstance(statement, If) and (statement.rare or statement.is_check)
