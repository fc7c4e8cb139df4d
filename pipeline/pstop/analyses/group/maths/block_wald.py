"""Wald's F with a cluster-robust covariance, for regions and behavioural measures.

The maps' score test estimates variance under the null. A few blocks that differ from the rest then
inflate their own variance, which caps the statistic however far off they lie. Here variance comes
from the whole model's residuals. That would cost rank cubed sums in every draw, so maps do without.
"""

from dataclasses import replace

import numpy as np
from numpy.typing import NDArray
from scipy import sparse
from scipy.linalg import orth

from pstop.analyses.group.maths.design import GroupDesign, Term
from pstop.analyses.group.maths.statistic import Observed, heights_of
from pstop.common.arrays import Floats

_LEAST_LEFT = 1e-3  # of a block's variance, after the fit


def wald_test(
    scored: Observed, values: Floats, design: GroupDesign, term: Term, *, compiled: bool = True
) -> Observed:
    """In place of the score test `scored` of (regions, people), wherever the blocks allow it."""
    f, df = scored.statistic.copy(), scored.df.copy()
    is_present = np.isfinite(values)
    alike: dict[bytes, list[int]] = {}
    for region in np.flatnonzero(np.isfinite(f)).tolist():
        alike.setdefault(is_present[region].tobytes(), []).append(region)
    for regions in alike.values():
        people = is_present[regions[0]]
        blocks = np.unique(np.asarray(design.blocks)[people], return_inverse=True)[1]
        columns = design.columns_for(term).T[people]
        if found := _test(values[regions][:, people], columns, term.rank, blocks):
            f[regions], df[regions] = found
    height = heights_of(term.rank * f, df, term.rank, compiled=compiled)
    return replace(scored, statistic=f, df=df, height=np.where(np.isfinite(f), height, np.nan))


def _test(
    values: Floats, columns: Floats, rank: int, blocks: NDArray[np.intp]
) -> tuple[Floats, float] | None:
    """F and its error df; None if the blocks are too few to estimate the covariance."""
    nuisance, tested = orth(columns[:, :-rank], rcond=1e-10), columns[:, -rank:]
    tested = np.linalg.qr(tested - nuisance @ (nuisance.T @ tested))[0]
    basis = np.hstack([nuisance, tested])
    summing = sparse.csr_array((np.ones(len(blocks)), (blocks, np.arange(len(blocks)))))
    shares = summing @ (tested**2).sum(axis=1)
    taken = sum(((summing @ (basis * column[:, None])) ** 2).sum(axis=1) for column in tested.T)
    left = 1 - taken / np.maximum(shares, 1e-16)
    if left.min() < _LEAST_LEFT:
        return None
    wald = np.empty(len(values))
    for region, row in enumerate(values):
        residuals = row - basis @ (row @ basis)
        scores = summing @ (tested * residuals[:, None]) / np.sqrt(left[:, None])
        estimate = row @ tested
        wald[region] = estimate @ np.linalg.pinv(scores.T @ scores, hermitian=True) @ estimate
    # Hotelling's T², with the df that the covariance would have were people independent and alike.
    df = rank * (rank + 1) / (2 * float((shares**2 / left).sum()))
    error_df = df - rank + 1
    return (wald * error_df / (df * rank), error_df) if error_df > 1 else None
