"""The `math` module: it computes in Python floats, and raises where a finite argument gives no finite result."""

import math
import operator
from functools import partial
from typing import Any

import numpy as np

from ... import ir
from ...frontend.compiler import Compiler
from ...frontend.numbers import Number, boolean
from ...frontend.rules import implements, intrinsic, lowers
from ...frontend.values import Static, Val
from ..primitives import are_finite, fail_like, primitive, rarely
from .arithmetic import strong, weak
from .ufuncs import gcd, signed_gcd


def real(x: Any) -> Any:
    """An argument of a `math` function, as the NumPy scalar that holds a Python float."""
    return strong(float(x))


def _check(function: Any, result: Any, *reals: Any) -> None:
    if rarely(not are_finite(result)) and _is_fault(result, *reals):
        fail_like(function, *reals)


@intrinsic
def _is_fault(c: Compiler, result: Number, *reals: Number) -> Val:
    """A result that is not finite is right for an infinite argument, but a NaN only for a NaN."""
    op, invalid = c.build.op, c.build.op("ne", result.bits, result.bits)
    for each in reals:
        invalid = op("and", invalid, op("eq", each.bits, each.bits))
    return boolean(op("or", invalid, c.truth(are_finite.function(c, *reals))))


def _by_primitive(check: Any, function: Any, name: str, c: Compiler, *args: Val) -> Val:
    if len(args) != ir.OPERATIONS[name].arity:
        c.fail_like(function, *args)
    reals = [c.apply(float, arg) for arg in args]
    result = c.apply(primitive, Static(name), *reals)
    if check:
        c.apply(check, Static(function), result, *reals)
    return result


def _define(check: Any, *names: str) -> None:
    for name in names:
        function = getattr(math, {"tgamma": "gamma"}.get(name, name))
        lowers(function, pure=True, unions=True)(partial(_by_primitive, check, function, name))


_define(None, "fabs", "copysign", "cbrt", "atan", "atan2", "tanh", "asinh", "erf", "erfc")
_define(_check, "exp", "exp2", "expm1", "log2", "log10", "log1p", "pow", "fmod", "tgamma", "lgamma")
_define(_check, "sin", "cos", "tan", "asin", "acos", "sinh", "cosh", "acosh", "atanh")


@implements(math.sqrt, pure=True)
def _sqrt(x: Any) -> Any:
    if real(x) < 0:
        fail_like(math.sqrt, x)
    return weak(np.sqrt(real(x)))


@implements(math.log, pure=True)
def _log(x: Any, base: Any = None) -> Any:
    if real(x) <= 0:
        fail_like(math.log, x)
    natural = weak(np.log(real(x)))
    return natural if base is None else natural / math.log(base)


def _whole(method: str, ufunc: np.ufunc, x: Any) -> Any:
    if not isinstance(x, (int, float, np.generic)) and hasattr(x, method):
        return getattr(x, method)()
    return int(x if isinstance(x, int) else ufunc(x if isinstance(x, np.floating) else real(x)))


implements(math.floor, pure=True)(lambda x: _whole("__floor__", np.floor, x))
implements(math.ceil, pure=True)(lambda x: _whole("__ceil__", np.ceil, x))


@implements(math.trunc, pure=True)
def _trunc(x: Any) -> int:
    if not hasattr(x, "__trunc__"):
        fail_like(math.trunc, x)
    return int(x) if isinstance(x, (int, float, np.generic)) else x.__trunc__()


implements(math.isnan, pure=True)(lambda x: bool(np.isnan(real(x))))
implements(math.isinf, pure=True)(lambda x: bool(np.isinf(real(x))))
implements(math.isfinite, pure=True)(lambda x: bool(np.isfinite(real(x))))
implements(math.radians, pure=True)(lambda x: float(x) * (math.pi / 180))
implements(math.degrees, pure=True)(lambda x: float(x) * (180 / math.pi))
implements(math.modf, pure=True)(lambda x: weak(np.modf(real(x))))


@implements(math.hypot, pure=True)
def _hypot(*coordinates: Any) -> Any:
    length = abs(real(coordinates[0])) if coordinates else real(0)
    for x in coordinates[1:]:
        length = np.hypot(length, real(x))
    return weak(length)


def is_close(cls: type, a: Any, b: Any, *, rel_tol: float = 1e-9, abs_tol: float = 0.0) -> bool:
    a, b = cls(a), cls(b)
    if rel_tol < 0 or abs_tol < 0:
        raise ValueError("tolerances must be non-negative")
    finite = bool(np.isfinite(strong(a)) & np.isfinite(strong(b)))
    return a == b or (finite and abs(a - b) <= max(float(rel_tol) * max(abs(a), abs(b)), float(abs_tol)))


implements(math.isclose)(partial(is_close, float))


@implements(math.prod)
def _product(items: Any, /, *, start: Any = 1) -> Any:
    for item in items:
        start = start * item
    return start


@implements(math.isqrt, pure=True)
def _integer_root(n: Any) -> int:
    if n < 0:
        fail_like(math.isqrt, n)
    target = np.uint64(operator.index(n))
    root = np.minimum(np.uint64(np.sqrt(real(n))), 2**32 - 1)
    while root * root > target:
        root -= 1
    while target - root * root > 2 * root:
        root += 1
    return int(np.int64(root))


@implements(math.gcd, pure=True)
def _gcd(*integers: Any) -> int:
    result = 0
    for n in integers:
        result = signed_gcd(operator.index(n), result)
    return abs(result)


@implements(math.lcm, pure=True)
def _lcm(*integers: Any) -> int:
    result = 1
    for n in map(operator.index, integers):
        result = abs(result // gcd(result, n) * n) if n else 0
    return result


@implements(math.comb, pure=True)
def _combinations(n: Any, k: Any) -> int:
    n, k = operator.index(n), operator.index(k)
    if n < 0 or k < 0:
        fail_like(math.comb, n, k)
    result = int(k <= n)
    for step in range(1, min(k, n - k) + 1):
        common = gcd(result, step)  # so that no product is larger than the answer
        result = result // common * ((n + 1 - step) // (step // common))
    return result


@implements(math.perm, pure=True)
def _permutations(n: Any, k: Any = None) -> int:
    n, count = operator.index(n), operator.index(n if k is None else k)
    if n < 0 or count < 0:
        fail_like(math.perm, n, k)
    return math.prod(range(n, n - count, -1)) if count <= n else 0


@implements(math.dist)
def _distance(p: Any, q: Any) -> float:
    if len(p) != len(q):
        raise ValueError("both points must have the same number of dimensions")
    length = real(0)
    for x, y in zip(p, q, strict=False):
        length = np.hypot(length, real(x) - real(y))
    return float(length)


@implements(math.fsum)
def _exact_sum(items: Any) -> float:
    """Keeps the sum as floats that do not overlap, as in Shewchuk's "Adaptive Precision Floating-Point Arithmetic"."""
    parts, unbounded = [0.0], 0.0
    for item in items:
        x, kept = float(item), 0
        if rarely(not math.isfinite(x)):
            if math.isinf(x) and x == -unbounded:
                fail_like(math.fsum, (x, unbounded))
            unbounded += x
            continue
        for part in parts:
            x, error = _sum_and_error(x, part)
            parts[kept], kept = error, kept + (error != 0)
        if not math.isfinite(x):
            raise OverflowError("intermediate overflow in fsum")
        del parts[kept:]
        parts.append(x)
    total, error = parts.pop(), 0.0
    while parts and not error:
        total, error = _sum_and_error(total, parts.pop())
    if parts and (error < 0) == (parts[-1] < 0) and total + 2 * error - total == 2 * error:
        total += 2 * error  # it was no tie after all
    return total if unbounded == 0 else unbounded


def _sum_and_error(a: float, b: float) -> tuple[float, float]:
    total = a + b
    from_b = total - a
    return total, (a - (total - from_b)) + (b - from_b)


@implements(math.remainder, pure=True)
def _remainder(x: Any, y: Any) -> float:
    size = abs(float(y))
    rest = abs(math.fmod(x, y))
    if rest > size - rest or (rest == size - rest and abs(math.fmod(x, 2 * size)) > size):
        rest -= size
    return math.copysign(1.0, x) * rest


@implements(math.ldexp, pure=True)
def _ldexp(x: Any, i: Any) -> float:
    if not isinstance(i, int):
        fail_like(math.ldexp, x, i)
    result = np.ldexp(real(x), min(max(i, -5000), 5000))
    if np.isinf(result) and math.isfinite(x):
        fail_like(math.ldexp, x, i)
    return float(result)


@implements(math.frexp, pure=True)
def _frexp(x: Any) -> tuple[float, int]:
    fraction, exponent = np.frexp(real(x))
    return float(fraction), int(exponent)


implements(math.nextafter, pure=True)(lambda x, y: float(np.nextafter(real(x), real(y))))


@implements(math.ulp, pure=True)
def _ulp(x: Any) -> float:
    size = abs(real(x))
    above = np.nextafter(size, math.inf)
    return float(size if np.isinf(size) else size - np.nextafter(size, 0) if np.isinf(above) else above - size)


@implements(math.factorial, pure=True)
def _factorial(n: Any) -> int:
    if n < 0:
        fail_like(math.factorial, n)
    return math.prod(range(2, operator.index(n) + 1))
