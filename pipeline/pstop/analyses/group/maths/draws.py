"""Many draws at once for a tile of voxels: a screen, then the statistic where it may pass."""

from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray
from scipy import special
from scipy.linalg import block_diag

from pstop.analyses.group.maths.blocks import (
    BlockScores,
    df_without_nuisance,
    hotelling,
    own_leverage_factors,
)
from pstop.analyses.group.maths.design import GroupDesign
from pstop.analyses.group.maths.projection import Projection, orthonormalise
from pstop.analyses.group.maths.screen import Batch, Bound, Places, Screen, SignedSums, single
from pstop.analyses.group.maths.statistic import evaluate, height_of, heights_of
from pstop.common.arrays import Singles

_ROUNDING_MARGIN = 0.99
_NEVER = 1e30  # the limit of a voxel that cannot be tested


@dataclass(frozen=True)
class Hits:
    """The voxels of one tile that pass the threshold in one batch of draws."""

    draws: NDArray[np.uint16]
    voxels: NDArray[np.uint16]
    heights: Singles

    @classmethod
    def among(cls, places: Places, heights: Singles, p: float) -> "Hits":
        is_hit = np.abs(heights) > height_of(p)
        draws, voxels = (indices.astype(np.uint16)[is_hit] for indices in places)
        return cls(draws, voxels, heights[is_hit])


class SignDraws:
    """Freedman-Lane draws: flip the signs of the null model's residuals, then fit the whole model.

    People keep their own row, weight and missing voxels, so sums of squares never change.
    """

    def __init__(self, voxels: Projection, design: GroupDesign, p: float) -> None:
        self._voxels, self._p = voxels, p
        self._squares = single(voxels.sums_of_squares().T[:, None])
        values, firsts = [], []
        for basis, rows in zip(voxels.bases, voxels.strata, strict=True):
            values += [single(row * voxels.residuals[:, rows]) for row in basis.swapaxes(0, 1)]
            firsts += [rows.start] * basis.shape[1]
        self._sums = SignedSums(values, firsts)
        self._screen = Screen(values, firsts, _welch_bound(voxels, design, p)) if p < 1 else None

    def hits(self, batch: Batch) -> Hits:
        places, coordinates = _screened(self._sums, self._screen, batch, len(self._voxels.df))
        heights = evaluate(self._voxels, coordinates, self._squares, places)[0]
        return Hits.among(places, heights, self._p)


class LabelDraws:
    """People swap rows of the design. Every tested voxel must be complete and unweighted."""

    def __init__(self, voxels: Projection, design: GroupDesign, p: float) -> None:
        self._voxels, self._p = voxels, p
        self._basis = single(block_diag(*design.spans))
        self._members = single(block_diag(*(np.ones(span.shape[1]) for span in design.spans)))
        self._residuals = single(voxels.residuals.T)
        self._residual_squares = self._residuals**2
        self._observed_squares = single(voxels.sums_of_squares().T[:, None])
        self._bound = _welch_bound(voxels, design, p)
        self._stratum_costs = single(self._bound.costs[voxels.bounds[:-1], None])

    def hits(self, batch: Batch) -> Hits:
        def product(rows: Singles, values: Singles) -> Singles:
            moved = rows[:, batch.rows].reshape(-1, len(values))
            return (moved @ values).reshape(len(rows), len(batch), -1)

        coordinates = product(self._basis, self._residuals)
        squares = product(self._members, self._residual_squares)
        # The limit is lower where a draw leaves a stratum less than its observed sum of squares.
        shortfall = np.maximum(self._observed_squares - squares, 0)
        limits = single(self._bound.limits) - (self._stratum_costs * shortfall).sum(axis=0)
        places = replace(self._bound, limits=limits).reached_by(coordinates)
        heights = evaluate(self._voxels, single(coordinates[:, *places]), squares, places)[0]
        return Hits.among(places, heights, self._p)


class BlockDraws:
    """One sign for each block's score. A t test is screened by one sum, and F by one a column."""

    def __init__(self, voxels: BlockScores, p: float) -> None:
        self._rank, self._p, scores = voxels.rank, p, voxels.enlarged()
        if self._rank == 1:
            scores, factors = scores[..., 0], own_leverage_factors(voxels.shares)
            scores /= np.sqrt(np.maximum(np.einsum("bv,bv->v", factors * scores, scores), 1e-300))
            values = [single(scores.T), single((factors * voxels.shares * scores).T)]
            self._curvature = np.broadcast_to(
                (factors * voxels.shares**2).sum(axis=0), len(values[0])
            )
            self._df = np.broadcast_to(df_without_nuisance(voxels.shares), len(values[0]))
        else:
            values = list(single((voxels.whitener().mT @ scores.transpose(1, 2, 0)).swapaxes(0, 1)))
            self._n_blocks = voxels.n_blocks()
            self._df = np.maximum(self._n_blocks - self._rank, 1)
        self._sums = SignedSums(values, [0] * len(values))
        self._screen = self._make_screen(values) if p < 1 else None

    def hits(self, batch: Batch) -> Hits:
        places, sums = _screened(self._sums, self._screen, batch, len(self._df))
        voxels = places[1]
        if self._rank == 1:
            # The sandwich variance, expanded around that of the null model, which is one.
            estimate, correction = sums
            variance = 1 + estimate * (self._curvature[voxels] * estimate - 2 * correction)
            wald, signs = estimate * estimate / np.maximum(variance, 1e-7), np.sign(estimate)
        else:
            squares = (sums * sums).sum(axis=0)
            wald, signs = hotelling(squares, self._n_blocks[voxels], self._rank), 1
        return Hits.among(places, signs * heights_of(wald, self._df[voxels], self._rank), self._p)

    def _make_screen(self, values: list[Singles]) -> Screen:
        critical = _critical_wald(self._rank, self._df.max(), self._p)
        if self._rank == 1:
            # A hit has (1 - critical curvature) estimate² + 2 critical estimate correction above
            # the critical value. Completing the square can only add to that.
            root = single(np.sqrt(np.maximum(1 - critical * self._curvature, 0.25)))[:, None]
            values = [root * values[0] + critical / root * values[1]]
            limits = np.full(len(self._df), critical)
        else:
            limits = np.maximum(self._n_blocks, 1) * critical / (self._df + critical)
        costs = np.ones((len(values), len(limits)))
        bound = Bound(np.zeros_like(costs)[None], costs, limits[None])
        return Screen(values, [0] * len(values), bound)


def _screened(
    sums: SignedSums, screen: Screen | None, batch: Batch, n_voxels: int
) -> tuple[Places, Singles]:
    """The places that may be hits, which without a threshold are all, and their exact sums."""
    if screen is None:
        draws, voxels = np.indices((len(batch), n_voxels)).reshape(2, -1)
        return (draws, voxels), sums.everywhere(batch.rows)
    places = screen.candidates(batch)
    return places, sums.at(batch.rows, places)


def _welch_bound(voxels: Projection, design: GroupDesign, p: float) -> Bound:
    """An upper bound on the statistic, from a draw's coordinates.

    Scale the estimate so that its covariance is the identity if each stratum's residual sum of
    squares equals the observed sum. A fit can take from a stratum no more than the squares of its
    coordinates, which bounds the covariance from below, and the df are at most the pooled ones.
    """
    widths = np.diff(voxels.bounds)
    sums = np.maximum(voxels.sums_of_squares(), 1e-9)
    sds = np.repeat(np.sqrt(sums / voxels.df), widths, axis=1)[:, None]
    whitened = orthonormalise(voxels.columns[:, -voxels.rank :] * sds)[0]
    shares = np.add.reduceat((whitened**2).sum(axis=1), voxels.bounds[:-1], axis=1)
    critical = _critical_wald(voxels.rank, design.residual_df, p)
    return Bound(
        (whitened / sds).transpose(1, 2, 0),
        np.repeat(critical * np.minimum(shares, 1) / sums, widths, axis=1).T,
        np.where(voxels.is_testable, critical, _NEVER)[None],
    )


def _critical_wald(rank: int, df: float, p: float) -> float:
    return _ROUNDING_MARGIN * rank * float(special.fdtri(rank, df, 1 - max(p, 1e-12)))
