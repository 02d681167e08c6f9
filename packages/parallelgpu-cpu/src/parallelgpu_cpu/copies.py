"""Each thread's copy of a storage that the kernel only accumulates into."""

from parallelgpu.ir import Atomic, Storage

from . import atomics
from .assembly import ELEMENTS, Reg, constant
from .grid import WORKER
from .memory import Memory
from .tile import Tile

_LARGEST = 1 << 23  # bytes
_ALWAYS_WORTHWHILE = 256  # elements
_STRETCH = 1024  # elements under one lock
_SCATTERING = 0x61C8864680B583EB  # 2**64 over the golden ratio, negated


class Copy:
    def __init__(self, tile: Tile, memory: Memory, update: Atomic, is_own: bool) -> None:
        """Unless the storage `is_own`, other launches may update it meanwhile."""
        self._code, self._memory, self._update, self.is_own = tile.code, memory, update, is_own
        self.storage, self._element = Storage(update.storage.name), ELEMENTS[update.type]
        self._lanes = tile.target.vector_bits // update.type.bits

    def is_worthwhile(self, affordable: Reg) -> Reg:
        """It costs a pass to fill and another to merge, and the launch can pay for so many elements."""
        code, type_ = self._code, self._update.type
        count = code.convert("sitofp", self._memory.count(self._update.storage, type_), "double")
        limit = code.intrinsic("maxnum", affordable, _ALWAYS_WORTHWHILE)
        return code.compare("ole", count, code.intrinsic("minnum", limit, _LARGEST / type_.size))

    def clear(self) -> None:
        """Its memory ends in padding, to a whole vector."""
        code, lanes = self._code, self._lanes
        with code.counting(self._pieces(self._memory.count(self.storage, self._update.type), lanes)) as number:
            identities = constant(self._element, atomics.identity(self._update), lanes)
            code.store(self._address(self.storage, code.binary("mul", number, lanes)), identities)

    def merge(self) -> None:
        """Each thread starts at a place of its own. All of them have a copy, so one lock can stand for many atomics."""
        code, count = self._code, self._memory.count(self.storage, self._update.type)
        stretches = self._pieces(count, _STRETCH)
        seed = code.binary("mul", code.convert("ptrtoint", WORKER, "i64"), _SCATTERING)
        start = code.binary("lshr", code.binary("mul", code.binary("lshr", seed, 32), stretches), 32)
        with code.counting(stretches) as turn:
            stretch = code.binary("urem", code.binary("add", start, turn), stretches)
            first = code.binary("mul", stretch, _STRETCH)
            length = code.intrinsic("umin", code.binary("sub", count, first), _STRETCH)
            if self.is_own:
                lock = code.call("ptr", "parallelgpu_lock", WORKER, stretch)
                self._merge_vectors(first, length)
                code.do(f"store atomic i8 0, {lock} release, align 1")
            else:
                self._merge_atomically(first, length)

    def _merge_vectors(self, first: Reg, length: Reg) -> None:
        code, update, lanes = self._code, self._update, self._lanes
        with code.counting(self._pieces(length, lanes)) as number:
            offset = code.binary("add", first, code.binary("mul", number, lanes))
            totals = code.load(self._element, lanes, self._address(self.storage, offset))
            touched = atomics.is_touched(code, update, totals)
            atomics.update_vector(code, update, self._address(update.storage, offset), totals, touched)

    def _merge_atomically(self, first: Reg, length: Reg) -> None:
        code, update = self._code, self._update
        with code.counting(length) as number:
            offset = code.binary("add", first, number)
            total = code.load(self._element, 0, self._address(self.storage, offset))
            with code.when(atomics.is_touched(code, update, total)):
                atomics.update(code, update, self._address(update.storage, offset), [total])

    def _pieces(self, count: Reg, size: int) -> Reg:
        return self._code.binary("udiv", self._code.binary("add", count, size - 1), size)

    def _address(self, storage: Storage, offset: Reg) -> Reg:
        return self._code.address(self._element, self._memory.spans[storage].start, offset)
