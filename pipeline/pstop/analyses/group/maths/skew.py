"""How skewed an estimate is, judged from all voxels or regions together.

Skew makes t too large on one side, and sign flips cannot mimic that. Twenty people are too few
to measure it at one voxel, so one value is pooled over the search.
"""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from pstop.analyses.group.maths.blocks import score_blocks
from pstop.analyses.group.maths.design import GroupDesign, Term

N_PROBES = 512  # voxels or regions that are enough to measure it
_NEGLIGIBLE = 0.03
_STANDARD_ERRORS = 2


def minds_skew(design: GroupDesign, term: Term) -> bool:
    """Other terms are symmetric, or else checked by swapping labels, which blocks rule out."""
    return term.is_mean or (design.blocks is not None and term.rank == 1)


def pooled_skew(
    values: NDArray[Any], design: GroupDesign, term: Term, precisions: NDArray[Any] | None = None
) -> float:
    """The skewness of the term's estimate, from (voxels, people); 0 unless it is clearly there."""
    scores = score_blocks(values, design, term, precisions).residual_scores()
    lengths = np.linalg.norm(scores, axis=0)
    scores = scores[:, lengths > 0] / lengths[lengths > 0]
    if not scores.size:
        return 0.0
    skew = float((scores**3).sum(axis=0).mean())
    # For Gaussian noise, sample skewnesses correlate as the cube of the data's correlation.
    correlations = scores.T @ scores
    overlap = (correlations * correlations * correlations).mean()
    shares = (scores**2).mean(axis=1)
    chance = np.sqrt(6 * (shares**3).sum() * max(overlap, 0))
    if abs(skew) <= max(_NEGLIGIBLE, _STANDARD_ERRORS * chance):
        return 0.0
    n = max(1 / (shares**2).sum(), 4)  # the people who count; few understate their skewness
    return float(skew * np.sqrt(n * (n - 1)) / (n - 2))
