"""P-values from null distributions, and corrections for a family of tests."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from pstop.common.arrays import Floats

# Draws are computed in single precision, and one that ties with the data must count as a tie.
_TIE = 1 - 1e-5


def exceedance(observed: NDArray[Any], null: Floats) -> Floats:
    """The share of the null, with the observed data as one more draw, that is at least as large."""
    smaller = np.searchsorted(np.sort(null), observed * _TIE)
    return np.asarray((1 + len(null) - smaller) / (1 + len(null)))


def critical_size(null: Floats, level: float) -> int | None:
    """The smallest whole size with a p-value within `level`, if any size has one."""
    sizes = np.unique([1, *(null + 1)])
    passing = sizes[exceedance(sizes, null) <= level]
    return int(passing[0]) if len(passing) else None


def benjamini_hochberg(p: Floats) -> Floats:
    """FDR-adjusted p-values. NaN is no test, and stays NaN."""
    order = np.argsort(p)[: np.isfinite(p).sum()]
    scaled = p[order] * len(order) / np.arange(1, len(order) + 1)
    return _placed(np.minimum.accumulate(scaled[::-1])[::-1], order, len(p))


def holm(p: Floats) -> Floats:
    """FWE-adjusted p-values. NaN is no test, and stays NaN.

    >>> holm(np.array([0.01, np.nan, 0.04, 0.03])).tolist()
    [0.03, nan, 0.06, 0.06]
    """
    order = np.argsort(p)[: np.isfinite(p).sum()]
    return _placed(np.maximum.accumulate(p[order] * np.arange(len(order), 0, -1)), order, len(p))


def _placed(values: Floats, order: NDArray[np.intp], length: int) -> Floats:
    result = np.full(length, np.nan)
    result[order] = np.minimum(values, 1)
    return result
