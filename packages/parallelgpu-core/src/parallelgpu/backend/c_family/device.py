"""The `Device` and `Program` of every C-family back end."""

import math
from collections.abc import Sequence
from functools import partial
from time import perf_counter
from typing import cast

import numpy as np

from ... import ir
from ...errors import CompileError
from ...lanes import fold_lanes
from ..protocols import Region
from .driver import Driver, Function, Pointer, Window, windows_for
from .emitter import Source, emit
from .grid import LARGEST_BOX, fit_grid, fit_lanes, grid_of_groups, next_box
from .pool import Allocation, Pool
from .status import read_status, status_bytes

LAUNCH_SECONDS = 0.1  # Ctrl-C waits for a launch, and a display's watchdog resets the device after about 2 s
_FIRST_WAVES = 4  # how many times the first launch fills the device, before anything has been measured
_GROWTH = 32  # from one launch to the next, as the iterations so far may have been the cheap ones


class CDevice:
    def __init__(self, driver: Driver) -> None:
        self.driver, self.shares_host_memory = driver, driver.shares_host_memory
        self.pool, self.runs_groups = Pool(driver), bool(driver.dialect.barrier)
        self.address_spaces = {device: Allocation(self.pool, 0, 0) for device in getattr(driver, "dlpack_devices", ())}

    def compile(self, kernel: ir.Kernel) -> "CProgram":
        return CProgram(self.pool, kernel)

    def allocate(self, size: int) -> Allocation:
        return self.pool.take(size)

    def close(self) -> None:
        self.pool.close()


class CProgram:
    def __init__(self, pool: Pool, kernel: ir.Kernel) -> None:
        self._pool, self._driver, self._limits = pool, pool.driver, pool.driver.limits
        code, self._function = self._build(kernel, self._limits.widest_group)
        self._code, threads = code, math.prod(code.group or ())
        self._filling = max(self._limits.threads // threads, self._limits.units)  # iterations, for the whole device
        written = kernel.written()
        self._written = [storage in written for storage in kernel.storages]
        fitting = self._limits.scratch // code.scratch_bytes if code.scratch_bytes else LARGEST_BOX
        self._largest_box = min(max(fitting, 1), LARGEST_BOX // threads)
        self._bounds = _loop_bounds(kernel)
        self._pace: tuple[list[int | float] | None, int] = (None, 0)  # iterations for a launch, given those bounds

    def _build(self, kernel: ir.Kernel, most_threads: int) -> tuple[Source, Function]:
        """Only a build tells how many threads of a kernel fit in a group."""
        shape, limits = fit_lanes(kernel.lanes.values(), most_threads), self._limits
        folded = fold_lanes(kernel, shape) if shape else kernel
        code = emit(folded, self._driver.dialect)
        if (needed := 8 * code.pointers + code.numbers.size) > limits.argument_bytes:
            raise CompileError(
                f"the loop's arguments take {needed} bytes, and the device allows {limits.argument_bytes}",
                "Gather separate numbers into an array, or split the loop.",
            )
        if code.group_bytes > limits.group_bytes:
            raise CompileError(
                f"a group shares {code.group_bytes:,} bytes, and the device allows {limits.group_bytes:,}",
                "Use smaller shared arrays, or fewer lanes.",
            )
        function = self._pool.making_room(lambda: self._driver.build(folded, code))
        if function.largest_group < math.prod(shape):
            return self._build(kernel, function.largest_group)
        return code, function

    def source(self, extents: Sequence[int], scalars: Sequence[int | float]) -> str:
        return self._code.text

    def launch(
        self, extents: Sequence[int], scalars: Sequence[int | float], regions: Sequence[Region]
    ) -> Sequence[int] | None:
        pointers: list[Pointer] = []
        numbers: list[int | float] = [*extents[1:-1]]
        spans = [
            Window(start, size, written) if memory is None and size else None
            for (memory, start, size), written in zip(regions, self._written, strict=True)
        ]
        windows = windows_for(tuple(filter(None, spans)), self._limits.window_alignment)
        for (memory, start, _), span in zip(regions, spans, strict=True):
            pointers.append(windows[span] if span else memory and cast(Allocation, memory).pointer)
            numbers.append(start - windows[span].address if span else start)
        numbers += scalars
        bounds = [scalars[k] for k in self._bounds]

        borrowed: list[Allocation] = []
        try:
            status = None
            if size := status_bytes(self._code.record_length):
                borrowed.append(status := self._pool.take(size))
                status.write(0, np.zeros(size, np.uint8))
            if self._code.scratch_bytes:
                borrowed.append(self._pool.take(self._code.scratch_bytes * min(math.prod(extents), self._largest_box)))
            return self._run(extents, pointers + [each.pointer for each in borrowed], numbers, bounds, status)
        finally:
            for each in borrowed:
                each.free()

    def _run(
        self,
        extents: Sequence[int],
        pointers: list[Pointer],
        numbers: list[int | float],
        bounds: list[int | float],
        status: Allocation | None,
    ) -> Sequence[int] | None:
        """Launches box after box in row-major order, each sized by how long the one before took."""
        columns, rows, limits = extents[-1], math.prod(extents[:-1]), self._limits
        paced_for, pace = self._pace
        if paced_for != bounds:
            pace = self._filling * _FIRST_WAVES
        position, record = 0, None
        with self._function.bind(pointers) as run:
            while True:
                box = next_box(position, min(pace, self._largest_box), columns, rows)
                if self._code.group:
                    box, grid = grid_of_groups(box, limits, self._code.group)
                else:
                    box, grid = fit_grid(box, limits, self._function.largest_group, self._code.takes_turns)
                began = perf_counter()
                self._pool.making_room(partial(run, grid, self._code.numbers.pack(*box, *grid.turns, *numbers)))
                count = box.columns * box.rows
                position += count
                if status:
                    record = self._failure(status)
                elif position < columns * rows:
                    self._driver.wait()
                if position == columns * rows or (record and record[0] < position):
                    break
                pace = self._next_pace(pace, count, perf_counter() - began)
        self._pace = (bounds, self._next_pace(pace, count, perf_counter() - began))
        return record

    def _failure(self, status: Allocation) -> list[int] | None:
        found = np.empty(status_bytes(self._code.record_length), np.uint8)
        status.read(0, found)
        return read_status(found.view(np.uint64).tolist())

    def _next_pace(self, pace: int, count: int, seconds: float) -> int:
        """A small box is mostly overhead, so only a slow launch can lower the pace."""
        measured = int(count * LAUNCH_SECONDS / max(seconds, LAUNCH_SECONDS / _GROWTH))
        return max(measured, self._filling if seconds > LAUNCH_SECONDS else pace)


def _loop_bounds(kernel: ir.Kernel) -> list[int]:
    """The places of the scalars that may set how long an iteration takes: the integers, if it has a loop."""
    loops = any(isinstance(each, ir.Loop) for each in ir.walk(kernel.body))
    return [k for k, param in enumerate(kernel.params) if loops and param.type.kind != "f"]
