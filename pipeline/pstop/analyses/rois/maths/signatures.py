"""The patterns of signs that mark a prediction error."""

import numpy as np
from scipy import special

from pstop.common.arrays import Floats

# Each part of a signature is the mean of these contrasts.
PARTS = {
    "go_slope": ("goPstop",),
    "stop_slope": ("stopSuccessPstop", "stopErrorPstop"),
    "stop_minus_go": ("stopMinusGo",),
}
# The signs of the first two parts, or of all three.
SIGNATURES = {
    "UPE": (1, -1),
    "negative UPE": (-1, 1),
    "SPE": (-1, -1, 1),
    "negative SPE": (1, 1, -1),
}


def match_signatures(estimates: Floats, p: Floats) -> tuple[list[str], Floats]:
    """The pattern that each row's signs fit, and the p-value of that conjunction.

    The columns are the `PARTS`. The p-values are two-sided, which pays for choosing the pattern
    after seeing the signs.

    >>> match_signatures(np.array([[2, -3, -1.0]]), np.array([[0.01, 0.03, 0.5]]))
    (['UPE'], array([0.03]))
    """
    patterns = np.full(len(estimates), "none", object)
    conjunction = np.where(np.isnan(p[:, :2]).any(axis=1), np.nan, 1.0)
    for name, signs in SIGNATURES.items():
        fits = (np.sign(estimates[:, : len(signs)]) == signs).all(axis=1)
        patterns[fits] = name
        conjunction[fits] = p[fits, : len(signs)].max(axis=1)
    return patterns.tolist(), conjunction


def p_beyond(estimate: Floats, se: Floats, df: Floats, bound: Floats) -> Floats:
    """The two-sided p-value of an effect larger in size than `bound`. NaN is no bound."""
    with np.errstate(divide="ignore", invalid="ignore"):
        excess = np.maximum(np.abs(estimate) - np.nan_to_num(bound), 0) / np.abs(se)
    return np.asarray(2 * special.stdtr(df, -excess))
