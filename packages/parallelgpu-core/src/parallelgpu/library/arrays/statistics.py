"""The NumPy statistics that pass over NaNs, or that relate two series."""

import math
from typing import Any

import numpy as np

from ..primitives import refuse
from .formulas import elementwise
from .making import as_array
from .ranks import implements_by_rank
from .reductions import least, reduction, squared_size


def _variance_without_nans(a: Any, ddof: int = 0) -> Any:
    if a.dtype.kind not in "fc":
        return np.var(a, ddof=ddof)
    squares = np.where(a == a, elementwise(squared_size, a - np.nanmean(a)), 0)
    freedom = int(np.count_nonzero(a == a)) - ddof
    return squares.sum() / (freedom if freedom > 0 else math.nan)


reduction(np.nanvar)(_variance_without_nans)
reduction(np.nanstd)(lambda a, ddof=0: np.sqrt(_variance_without_nans(a, ddof)))
reduction(np.nanmedian)(lambda a: np.median(a[a == a]))


def _with_nans_as_least(a: Any, sign: int) -> Any:
    if not np.any(a == a):
        raise ValueError("All-NaN slice encountered")
    return np.where(a == a, a, least(a.dtype.type, sign))


reduction(np.nanargmin)(lambda a: _with_nans_as_least(a, -1).argmin())
reduction(np.nanargmax)(lambda a: _with_nans_as_least(a, 1).argmax())


@implements_by_rank(np.cov)
def _covariance(m: Any, y: Any, *, ddof: int = 1) -> Any:
    if np.ndim(m) > 1 or np.ndim(y) > 1:
        refuse("relate anything but two vectors")
    first, second = as_array(m), as_array(y)
    if len(first) != len(second):
        raise ValueError("the two series must have one length")
    cls = np.result_type(first.dtype, second.dtype, np.float64)
    means = first.mean(dtype=cls), second.mean(dtype=cls)

    def moment(a: Any, a_mean: Any, b: Any, b_mean: Any) -> Any:
        return ((a - a_mean) * np.conjugate(b - b_mean)).sum() / max(len(first) - ddof, 0)

    one, other = (first, means[0]), (second, means[1])
    across = moment(*one, *other)
    return np.array(((moment(*one, *one), across), (np.conjugate(across), moment(*other, *other))))


@implements_by_rank(np.corrcoef)
def _correlation(x: Any, y: Any) -> Any:
    covariance = _covariance(x, y)
    if covariance.dtype.kind == "c":
        refuse("correlate complex numbers")
    spreads = np.sqrt(np.diag(covariance))
    return np.clip(covariance / spreads[:, None] / spreads, -1, 1)
