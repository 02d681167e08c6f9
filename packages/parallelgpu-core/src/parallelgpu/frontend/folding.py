"""Tells which calls on constants are too costly to make when compiling, and are left for the loop."""

from collections.abc import Callable
from numbers import Integral
from typing import Any

MAX_FOLDED = 1 << 17  # bits of an int, or items of a sequence
_SEQUENCES = str, bytes, tuple


def _size(x: Any) -> int:
    return x.bit_length() if isinstance(x, int) else len(x) if isinstance(x, _SEQUENCES) else 0


def _count(n: Any) -> int:
    return int(n) if isinstance(n, Integral) else 0


def _product(a: Any, b: Any) -> int:
    if isinstance(a, int) and isinstance(b, int):
        return _size(a) + _size(b)
    return sum(len(items) * _count(n) for items, n in ((a, b), (b, a)) if isinstance(items, _SEQUENCES))


def _power(base: Any, exp: Any, mod: Any = None) -> int:
    return (_size(base) - 1) * _count(exp) if mod is None and _size(base) else 0


# About how large the result is, by the function's name.
_SIZES: dict[str, Callable[..., int]] = {
    "add": lambda a, b: _size(a) + _size(b),
    "mul": _product,
    "pow": _power,
    "lshift": lambda a, count: _size(a) + _count(count),
}
_SIZES |= {f"i{name}": size for name, size in _SIZES.items()}
_SIZES |= dict.fromkeys(("ljust", "rjust", "center", "zfill"), lambda text, width, fill=None: _count(width))
_SIZES |= {
    "round": lambda number, ndigits=None: -_count(ndigits),
    "factorial": lambda n: _size(n) * _count(n),
    "perm": lambda n, k=None: _size(n) * _count(n if k is None else k),
    "comb": lambda n, k: _size(n) * min(_count(k), _count(n) - _count(k)),
}


def is_too_large(function: Callable[..., Any], *args: Any, **keywords: Any) -> bool:
    size = _SIZES.get(function.__name__.strip("_"))
    return size is not None and size(*args, **keywords) > MAX_FOLDED
