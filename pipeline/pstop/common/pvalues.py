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
    sizes = np.unique([1, *(np.floor(null) + 1)])
    passing = sizes[exceedance(sizes, null) <= level]
    return int(passing[0]) if len(passing) else None


def benjamini_hochberg(p: Floats) -> Floats:
    """FDR-adjusted p-values. NaN is no test, and stays NaN."""
    from statsmodels.stats.multitest import fdrcorrection  # slow to import

    adjusted = np.array(p, np.float64)
    is_test = np.isfinite(adjusted)
    if is_test.sum() > 1:
        adjusted[is_test] = fdrcorrection(adjusted[is_test])[1]
    return adjusted


def holm(p: Floats) -> Floats:
    """FWE-adjusted p-values. NaN is no test, and stays NaN.

    >>> holm(np.array([0.01, np.nan, 0.04, 0.03])).tolist()
    [0.03, nan, 0.06, 0.06]
    """
    # statsmodels' version collects garbage on every call, which takes a tenth of a second.
    adjusted = np.array(p, np.float64)
    order = np.argsort(adjusted)[: np.isfinite(adjusted).sum()]
    stepped = adjusted[order] * np.arange(len(order), 0, -1)
    adjusted[order] = np.minimum(np.maximum.accumulate(stepped), 1)
    return adjusted
