"""Looks a small table up with AVX-512's permutations, which are several times faster than its gathers."""

from parallelgpu.ir import U8, Const, Load, Op, Store

from .assembly import Function, Reg, Variable, constant
from .counting import terms_of
from .memory import Span

_LARGEST = 1024  # bytes
_PAGE = 128  # that one permutation chooses from


def is_likely_small(access: Load | Store) -> bool:
    """Whether the offset is a byte, or is masked to one."""
    match list(terms_of((access.args[0], 1))):
        case [Op(name="and", args=(_, Const(value=mask)))]:
            return bool(0 <= mask < _LARGEST // access.type.size)
        case [term] if term:
            return term.type is U8 and access.type.size <= _LARGEST // 256
    return False


class Table:
    """A thread's copy of a storage that nothing writes to, if that is small."""

    def __init__(self, code: Function, span: Span) -> None:
        self._code, self._copy = code, code.reserve(f"[{_LARGEST} x i8]", aligned=True)
        with code.at_entry():
            self.is_small = code.compare("ule", span.size, _LARGEST)
            self._size = code.select(self.is_small, span.size, 0)
            code.call("ptr", "memcpy", self._copy, span.start, self._size)

    def look_up(self, offsets: list[Reg], size: int) -> list[Reg]:
        """Elements of fewer than 4 bytes are cut out of their words. Gives integers."""
        code, bits = self._code, max(8 * size, 32)
        offsets = [code.resize(part, f"i{bits}") for part in offsets]
        if size >= 4:
            return self._words(offsets, bits)
        scale = size.bit_length() - 1
        words = self._words([code.binary("lshr", part, 2 - scale) for part in offsets], bits)
        return [cut_from_words(code, *pair, size) for pair in zip(words, offsets, strict=True)]

    def _words(self, offsets: list[Reg], bits: int) -> list[Reg]:
        code, element, lanes = self._code, f"i{bits}", 512 // bits
        pieces = [piece for part in offsets for piece in code.split(part, lanes)]
        found = Variable(code, [constant(element, 0, lanes)] * len(pieces))
        with code.counting(code.binary("udiv", code.binary("add", self._size, _PAGE - 1), _PAGE)) as page:
            first = code.binary("mul", page, 2 * lanes)
            low, high = (
                code.load(element, lanes, code.address(element, self._copy, code.binary("add", first, k)))
                for k in (0, lanes)
            )
            start = code.splat(code.resize(first, element), lanes)
            pairs = zip(pieces, found.get(), strict=True)
            found.set([code.select(code.compare("uge", at, start), permute(code, low, at, high), x) for at, x in pairs])
        results, count = found.get(), len(pieces) // len(offsets)
        return [code.join(results[first : first + count]) for first in range(0, len(results), count)]


def permute(code: Function, low: Reg, places: Reg, high: Reg) -> Reg:
    """Chooses among the integers of two vectors, by the lowest bits of each place."""
    letter, bits = ("d", 32) if low.element == "i32" else ("q", 64)
    return code.intrinsic(f"x86.avx512.vpermi2var.{letter}.{bits * low.lanes}", low, places, high)


def cut_from_words(code: Function, words: Reg, offsets: Reg, size: int) -> Reg:
    """The elements of a size below 4 at some offsets, from the aligned words that hold them."""
    shifts = code.binary("and", code.binary("mul", code.resize(offsets, "i32"), 8 * size), 31)
    return code.resize(code.binary("lshr", words, shifts), f"i{8 * size}")
