"""The patterns of signs that mark a prediction error."""

import numpy as np

from pstop.common.arrays import Floats

# The signs of the P(stop) slope on go trials, of that on stop trials, and of stop minus go.
_SIGNATURES = {
    "UPE": (1, -1, None),
    "negative UPE": (-1, 1, None),
    "SPE": (-1, -1, 1),
    "negative SPE": (1, 1, -1),
}


def match_signatures(estimates: Floats, p: Floats) -> tuple[list[str], Floats]:
    """The pattern that each row's signs fit, and the p-value of that conjunction.

    The columns are the go slope, the stop slope, and stop minus go. The p-values are two-sided,
    which pays for choosing the pattern after seeing the signs.

    >>> match_signatures(np.array([[2, -3, -1.0]]), np.array([[0.01, 0.03, 0.5]]))
    (['UPE'], array([0.03]))
    """
    patterns = np.full(len(estimates), "none", object)
    conjunction = np.where(np.isnan(p[:, :2]).any(axis=1), np.nan, 1.0)
    for name, signs in _SIGNATURES.items():
        needed = [sign for sign in signs if sign]
        fits = (np.sign(estimates[:, : len(needed)]) == needed).all(axis=1)
        patterns[fits] = name
        conjunction[fits] = p[fits, : len(needed)].max(axis=1)
    return patterns.tolist(), conjunction
