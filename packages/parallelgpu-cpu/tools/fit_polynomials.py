"""Fits the polynomials of the vector math library, and rewrites maths/coefficients.py. Needs mpmath."""

import textwrap
from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple

import mpmath as mp
import numpy as np

mp.mp.dps = 90
POINTS = 80
HALF_LN2, ROOT2 = mp.log(2) / 2, mp.sqrt(2)


class Fit(NamedTuple):
    formula: str
    function: Callable[[Any], Any]
    weight: Callable[[Any], Any]  # turns an error of the polynomial into a relative error of the result
    low: Any
    high: Any
    tolerance: float = 0.15  # in halves of the type's epsilon
    types: tuple[str, ...] = ("F32", "F64")


def odd(name: str, function: Callable[[Any], Any], high: Any) -> Fit:
    """The fit of an odd function whose slope at 0 is 1."""
    ratio = lambda z: function(mp.sqrt(z)) / mp.sqrt(z)  # noqa: E731
    return Fit(f"{name}(x) = x + x**3 P(x**2)", lambda z: (ratio(z) - 1) / z, lambda z: z / ratio(z), 0, high**2)


def atanh_tail(z: Any) -> Any:
    return (2 * mp.atanh(mp.sqrt(z)) / mp.sqrt(z) - 2) / z


def scaled_erfc(u: Any) -> Any:
    return mp.erfc(x := 1 / (u + mp.mpf(3) / 8) - 1) * mp.exp(x * x)


def widened_erfc(u: Any) -> Any:
    return mp.erfc(x := 2 * (1 + u) / (1 - u)) * mp.exp(x * x) * (x + 2)


LARGEST_S = (ROOT2 - 1) / (ROOT2 + 1)
FITS = {
    "EXP": Fit("exp(x) = 1 + x + x**2 P(x)", lambda x: (mp.expm1(x) - x) / x**2, lambda x: x * x / mp.exp(x),
               -HALF_LN2, HALF_LN2),
    "EXPM1": Fit("expm1(x) = x + x**2 P(x)", lambda x: (mp.expm1(x) - x) / x**2, abs, -HALF_LN2, HALF_LN2),
    "LOG": Fit("log(1 + x) = x + x**2 P(x)", lambda x: (mp.log1p(x) - x) / x**2, abs, 1 / ROOT2 - 1, ROOT2 - 1,
               0.2, ("F32",)),
    "ATANH": Fit("2 atanh(x) = 2 x + x**3 P(x**2)", atanh_tail, lambda z: z / 2, 0, LARGEST_S**2, types=("F64",)),
    "FINE_ATANH": Fit("2 atanh(x) = 2 x + 2/3 x**3 + x**5 P(x**2)", lambda z: (atanh_tail(z) - mp.mpf(2) / 3) / z,
                      lambda z: z * z / 2, 0, LARGEST_S**2, 1e-4, ("F64",)),
    "SIN": odd("sin", mp.sin, 0.795),
    "COS": Fit("cos(x) = 1 - x**2 / 2 + x**4 P(x**2)", lambda z: (mp.cos(mp.sqrt(z)) - 1 + z / 2) / z**2,
               lambda z: z * z, 0, 0.795**2),
    "ASIN": odd("asin", mp.asin, 0.5),
    "ATAN": odd("atan", mp.atan, 1),
    "SINH": odd("sinh", mp.sinh, 1),
    "TANH": odd("tanh", mp.tanh, 0.625),
    "ERF": Fit("erf(x) = x + x P(x**2)", lambda z: mp.erf(mp.sqrt(z)) / mp.sqrt(z) - 1, lambda z: 1, 0, 1, 0.25),
    "ERFC": Fit("erfc(x) = exp(-x**2) P(1 / (1 + x) - 3/8)", scaled_erfc,
                lambda u: mp.exp(-((1 / (u + 0.375) - 1) ** 2)), mp.mpf(1) / 7 - 0.375, 0.125, 0.25),
    "FINE_ERFC": Fit("erfc(x) = exp(-x**2) (1 + P((x - 2) / (x + 2))) / (x + 2)", lambda u: widened_erfc(u) - 1,
                     lambda u: 1 / widened_erfc(u), -1, mp.mpf(25.5) / 29.5, 0.5),
}  # fmt: skip


def coefficients(fit: Fit, dtype: Any) -> list[float]:
    """The shortest polynomial within the tolerance, by weighted least squares at Chebyshev's points."""
    middle, radius = (mp.mpf(fit.high) + fit.low) / 2, (mp.mpf(fit.high) - fit.low) / 2
    points = [middle + radius * mp.cospi((k + 0.5) / POINTS) for k in range(POINTS)]
    weighted = mp.matrix([fit.function(x) * fit.weight(x) for x in points])
    columns: list[Any] = []
    while True:
        columns.append(mp.matrix([x ** len(columns) * fit.weight(x) for x in points]))
        gram = mp.matrix([[mp.fdot(a, b) for b in columns] for a in columns])
        found, residue = [], weighted
        for first, column in enumerate(columns):  # later coefficients make up for the rounding of earlier ones
            moments = mp.matrix([mp.fdot(each, residue) for each in columns[first:]])
            found.append(float(dtype(mp.lu_solve(gram[first:, first:], moments)[0])))
            residue -= column * found[-1]
        if mp.norm(residue, mp.inf) < fit.tolerance * float(np.finfo(dtype).eps) / 2:
            return found


def main() -> None:
    lines = ['"""Coefficients, lowest power first. Written by tools/fit_polynomials.py."""', ""]
    lines += ["from parallelgpu.ir import F32, F64", "", "# fmt: off"]
    for name, fit in FITS.items():
        lines += [f"{name} = {{  # {fit.formula}"]
        for type_ in fit.types:
            dtype = {"F32": np.float32, "F64": np.float64}[type_]
            numbers = ", ".join(str(dtype(each)) for each in coefficients(fit, dtype))
            lines += textwrap.wrap(f"{type_}: ({numbers}),", 120, initial_indent=" " * 4, subsequent_indent=" " * 10,
                                   break_on_hyphens=False)  # fmt: skip
        lines += ["}"]
    (Path(__file__).parents[1] / "src/parallelgpu_cpu/maths/coefficients.py").write_text("\n".join(lines) + "\n")


if __name__ == "__main__":
    main()
