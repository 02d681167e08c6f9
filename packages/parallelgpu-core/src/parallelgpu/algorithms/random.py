"""Random numbers from Philox4x32-10 (Salmon, Moraes, Dror and Shaw, 2011), which is a function of a counter.

All of it is exact arithmetic, with no call of a maths library, so every back end and plain Python agree to the bit.
"""

import math
import operator
from typing import Any, NoReturn

import numpy as np

from ..errors import unsupported
from ..frontend.compiler import Compiler
from ..frontend.rules import implements
from ..frontend.sources import Source
from ..library.primitives import primitive

_ALL_32, _ALL_64 = 2**32 - 1, 2**64 - 1
_MULTIPLIERS, _KEY_STEPS, _ROUNDS = (0xD2511F53, 0xCD9E8D57), (0x9E3779B9, 0xBB67AE85), 10
_ATANH_SERIES = tuple(1 / (2 * k + 1) for k in range(10, -1, -1))
_SINE_SERIES = tuple((-1) ** k / math.factorial(2 * k + 1) for k in range(10, -1, -1))


class Random:
    """An independent stream for each pair of a seed and a number, such as the loop's index.

    The methods are those of NumPy's Generator, for one value at a time.
    """

    def __init__(self, seed: int, stream: int = 0) -> None:
        if not 0 <= operator.index(seed) <= _ALL_64:
            raise ValueError(f"a seed is from 0 to 2**64 - 1, not {seed}")
        self._key, self._stream = _words(operator.index(seed)), _words(operator.index(stream) & _ALL_64)
        self._drawn, self._spare = 0, _words(0)

    def _next_words(self) -> Any:
        """One block serves two draws."""
        drawn, self._drawn = self._drawn, self._drawn + 1 & _ALL_64
        if drawn & 1:
            return self._spare
        block = philox(_words(drawn >> 1) + self._stream, self._key)
        self._spare = block[2:]
        return block[:2]

    def random(self, *, dtype: Any = np.float64) -> Any:
        """Uniform from 0 up to, but not including, 1."""
        low, high = self._next_words()
        if np.dtype(dtype).type is np.float32:
            return np.float32(high >> 8) * 2.0**-24
        if np.dtype(dtype).type is not np.float64:
            raise TypeError("dtype is float32 or float64")
        fraction = float(high >> 5) * 2.0**-27 + float(low >> 6) * 2.0**-53
        return fraction if fraction < 1 else 1 - 2.0**-24  # as it may round up, if Python floats are float32

    def uniform(self, low: float = 0.0, high: float = 1.0) -> float:
        return float(low) + (float(high) - float(low)) * self.random()  # type: ignore[no-any-return]

    def standard_exponential(self) -> float:
        return 0.0 - _logarithm(1 - self.random())

    def exponential(self, scale: float = 1.0) -> float:
        if scale < 0:
            raise ValueError("scale < 0")
        return float(scale) * self.standard_exponential()

    def standard_normal(self) -> float:
        """By the method of Box and Muller. Half a turn has all the sines that a whole one has."""
        radius = math.sqrt(2 * self.standard_exponential())
        angle = math.pi * (self.random() - 0.5)
        return radius * angle * _polynomial(_SINE_SERIES, angle * angle)  # type: ignore[no-any-return]

    def normal(self, loc: float = 0.0, scale: float = 1.0) -> float:
        if scale < 0:
            raise ValueError("scale < 0")
        return float(loc) + float(scale) * self.standard_normal()

    def integers(self, low: int, high: int | None = None, *, dtype: Any = np.int64, endpoint: bool = False) -> Any:
        """From `low` up to `high`, or from 0 up to `low`. Lemire's method leaves no bias."""
        first = 0 if high is None else int(low)
        last = int(low if high is None else high) - (not endpoint)
        if first > last:
            raise ValueError("high <= 0" if high is None else "low >= high")
        span = last - first + 1 & _ALL_64
        while True:
            bits = _joined(*self._next_words())
            offset, rest = _wide_product(bits, span) if span else (bits, 0)
            if rest >= span or rest >= (-span & _ALL_64) % span:
                return np.dtype(dtype).type(first + offset)

    def choice(self, a: Any, *, p: Any = None) -> Any:
        """An item of a sequence, or a number below `a`. `p` gives each one's probability."""
        count = int(a) if isinstance(a, (int, np.integer)) else len(a)
        if count <= 0:
            raise ValueError("a must be a positive integer or a sequence that is not empty")
        position = int(self.integers(count)) if p is None else self._weighted(count, p)
        return position if isinstance(a, (int, np.integer)) else a[position]

    def _weighted(self, count: int, p: Any) -> int:
        if len(p) != count:
            raise ValueError("a and p must have same size")
        target, total, chosen = self.random(), 0.0, 0
        for position in range(count):
            weight = float(p[position])
            if weight < 0:
                raise ValueError("Probabilities are not non-negative")
            if weight > 0 and total <= target:
                chosen = position
            total += weight
        if not abs(total - 1) <= 2.0**-12:
            raise ValueError("Probabilities do not sum to 1")
        return chosen


def refuse_capture(c: Compiler, source: Source) -> NoReturn:
    unsupported(
        f"share the stream `{source.label}` between its iterations",
        "Make one in the body, with parallelgpu.Random(seed, i).",
    )


def philox(counter: Any, key: Any) -> Any:
    """Four random words, from four and two."""
    (a, b, c, d), (first, second) = counter, key
    for _ in range(_ROUNDS):
        (a_high, a_low), (c_high, c_low) = _product(a, _MULTIPLIERS[0]), _product(c, _MULTIPLIERS[1])
        a, b, c, d = c_high ^ b ^ first, c_low, a_high ^ d ^ second, a_low
        first, second = (first + _KEY_STEPS[0]) & _ALL_32, (second + _KEY_STEPS[1]) & _ALL_32
    return a, b, c, d


def _polynomial(coefficients: Any, x: float) -> float:
    total = coefficients[0]
    for coefficient in coefficients[1:]:
        total = total * x + coefficient
    return total  # type: ignore[no-any-return]


def _logarithm(x: float) -> float:
    mantissa, exponent = math.frexp(x)
    if mantissa < math.sqrt(0.5):
        mantissa, exponent = 2 * mantissa, exponent - 1
    ratio = (mantissa - 1) / (mantissa + 1)
    return exponent * 0.6931471805599453 + 2 * ratio * _polynomial(_ATANH_SERIES, ratio * ratio)


# A word is an int in plain Python, where that is fastest, and a uint32 in a loop.


def _words(n: int) -> Any:
    return n & _ALL_32, n >> 32


def _joined(low: Any, high: Any) -> int:
    return (int(high) << 32 | int(low)) & _ALL_64


def _product(word: Any, multiplier: int) -> Any:
    return divmod(word * multiplier, 2**32)


def _wide_product(a: int, b: int) -> tuple[int, int]:
    return divmod(a * b, 2**64)


@implements(_words)
def _machine_words(n: int) -> Any:
    return np.uint32(np.uint64(n)), np.uint32(np.uint64(n) >> 32)


@implements(_product)
def _machine_product(word: Any, multiplier: int) -> Any:
    return primitive("mulhi", word, np.uint32(multiplier)), word * multiplier


@implements(_wide_product)
def _machine_wide_product(a: int, b: int) -> tuple[int, int]:
    return int(primitive("mulhi", np.uint64(a), np.uint64(b))), a * b & _ALL_64
