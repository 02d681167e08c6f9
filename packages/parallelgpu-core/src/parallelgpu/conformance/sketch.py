"""Kernels built by hand, and run through the Device contract without the front end."""

from contextlib import contextmanager

import numpy as np

from parallelgpu import ir
from parallelgpu.backend import Region


class Sketch(ir.Builder):
    """A Builder whose storages are NumPy arrays. `i` is its last index."""

    def __init__(self, device, *index_types, name="sketch"):
        super().__init__()
        self.device, self.name = device, name
        self.indices = [ir.Value(each) for each in index_types or [ir.I32]]
        self.i = self.indices[-1]
        self.params, self.scalars, self.arrays, self.lanes = [], [], {}, {}
        self._program = None

    def scalar(self, type_, value):
        self.params.append(ir.Param(type_, self.name))
        self.scalars.append(value)
        return self.params[-1]

    def lane(self, extent):
        """Gives the groups another axis."""
        self.lanes[lane := ir.Value(ir.I32)] = extent
        return lane

    def storage(self, array):
        known = next((storage for storage, each in self.arrays.items() if each is array), ir.Storage(self.name))
        self.arrays[known] = array
        return known

    def _place(self, array, offset):
        return self.storage(array), offset if isinstance(offset, ir.Value) else ir.const(ir.I32, offset)

    def get(self, array, offset):
        return self.load(ir.type_of(array.dtype.kind, array.itemsize), *self._place(array, offset))

    def put(self, array, offset, value):
        self.store(*self._place(array, offset), value)

    def update(self, name, array, offset, *operands):
        return self.atomic(name, *self._place(array, offset), *operands)

    def when(self, *comparison):
        return self.nest(ir.If((self.op(*comparison),)))

    @contextmanager
    def only_if(self, *comparison):
        with self.nest(end := ir.Block()):
            with self.when(*comparison):
                yield
                self.jump(end)
            self.jump(end)

    @contextmanager
    def counting(self, stop):
        counter = ir.Value(ir.I32)
        with self.nest(end := ir.Block()), self.nest(ir.Loop([counter], (ir.const(ir.I32, 0),))):
            with self.when("le", stop, counter):
                self.jump(end)
            yield counter
            self.repeat([self.op("add", counter, 1, exact=True)])

    def program(self, fast_math=False):
        if self._program is None:
            kernel = ir.Kernel(
                self.name, self.indices, self.params, list(self.arrays), self.body, fast_math, self.lanes
            )
            ir.verify(kernel)
            self._program = self.device.compile(kernel)
        return self._program

    def run(self, *extents, fast_math=False):
        return self.launch(self.program(fast_math), extents, self.scalars, self.arrays.values())

    def launch(self, program, extents, scalars, arrays):
        if self.device.shares_host_memory:
            return program.launch(extents, scalars, [Region(None, each.ctypes.data, each.nbytes) for each in arrays])
        copies = [(each.reshape(-1).view(np.uint8), self.device.allocate(each.nbytes or 1)) for each in arrays]
        for host, memory in copies:
            memory.write(0, host)
        record = program.launch(extents, scalars, [Region(memory, 0, host.size) for host, memory in copies])
        for host, memory in copies:
            memory.read(0, host)
            memory.free()
        return record
