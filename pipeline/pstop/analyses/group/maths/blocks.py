"""Tests in which people come in blocks, such as families, and only the blocks are independent.

Each block is reduced to its score: the sum over its members of the null model's residual times
the tested column. A t test takes the cluster-robust (sandwich) variance of those scores, with
Bell and McCaffrey's degrees of freedom. An F test is Hotelling's test that their mean is zero.

A draw flips the signs of the scores. It does not fit the nuisance columns again, so its cost does
not grow with their number; instead each score is enlarged by what their fit took from it.
"""

from dataclasses import dataclass
from functools import lru_cache
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from pstop.analyses.group.maths.design import GroupDesign, Term
from pstop.analyses.group.maths.projection import is_covered, varies
from pstop.analyses.group.maths.statistic import Observed, heights_of
from pstop.common.arrays import Floats

_VANISHED = 1e-8
_LEAST_LEFT = 1e-3  # of a block's variance, after the fit


@dataclass(frozen=True)
class BlockScores:
    """Voxels made ready to test one term. A voxel that cannot be tested has scores of zero."""

    scores: Floats  # (blocks, voxels, rank)
    shares: Floats  # (blocks, voxels or 1): each block's share of the tested columns' squares
    nuisance_leverages: Floats  # (blocks, 1)
    df_ratio: float  # of the degrees of freedom, with and without the nuisance columns
    column_length: Floats
    is_testable: NDArray[np.bool_]

    @property
    def rank(self) -> int:
        return int(self.scores.shape[2])

    def enlarged(self) -> Floats:
        """The scores, with the variance that they would have had without a nuisance fit."""
        return np.asarray(self.scores / np.sqrt(1 - self.nuisance_leverages[..., None]))

    def residual_scores(self) -> Floats:
        """(blocks, voxels) after the whole model, for a term of one column.

        Their squares add up to the variance of the estimate, without bias if people are in fact
        independent and alike. For blocks of one, that is the estimator HC2.
        """
        scores = self.scores[..., 0]
        left = np.maximum(1 - self.shares - self.nuisance_leverages, _LEAST_LEFT)
        return np.asarray((scores - self.shares * scores.sum(axis=0)) / np.sqrt(left))

    def whitener(self) -> Floats:
        """(voxels, rank, rank), which makes the enlarged scores orthonormal."""
        scores = np.ascontiguousarray(self.enlarged().swapaxes(0, 1))
        sizes, directions = np.linalg.eigh(scores.mT @ scores)
        sizes = np.where(sizes > _VANISHED * sizes[:, -1:], sizes, np.inf)
        return np.asarray(directions / np.sqrt(sizes[:, None]))

    def n_blocks(self) -> Floats:
        """At each voxel, those that have data."""
        return np.broadcast_to((self.shares > 0).sum(axis=0), self.is_testable.shape).astype(float)

    def observe(self, *, compiled: bool = True) -> Observed:
        known = np.where(self.is_testable, 1, np.nan)
        total = self.scores.sum(axis=0) * known[:, None]
        if self.rank > 1:
            squares = ((total[:, None] @ self.whitener()) ** 2).sum(axis=(1, 2))
            df = (self.n_blocks() - self.rank) * known
            wald = hotelling(squares, self.n_blocks(), self.rank)
            height = known * heights_of(wald, df, self.rank, compiled=compiled).astype(np.float64)
            return Observed(np.full_like(df, np.nan), wald / self.rank, df, height)
        estimate = total[:, 0]
        variance = (self.residual_scores() ** 2).sum(axis=0)
        t = estimate / np.sqrt(np.maximum(variance, 1e-15 * estimate**2 + 1e-300))
        df = np.maximum(self.df_ratio * df_without_nuisance(self.shares), 1) * known
        height = np.sign(t) * heights_of(t**2, df, 1, compiled=compiled)
        return Observed(estimate / self.column_length, t, df, height)


def score_blocks(
    values: NDArray[np.floating],
    design: GroupDesign,
    term: Term,
    precisions: NDArray[np.floating] | None = None,
    min_coverage: float = 0.0,
) -> BlockScores:
    """From (voxels, people), NaN where a person has no data. Without blocks, each is their own."""
    model = _model(design, term)
    nuisance, tested = model.basis[:, : -term.rank], model.basis[:, None, -term.rank :]
    is_present = np.isfinite(values)
    data = np.array(values.T, np.float64, order="C")
    if precisions is None and is_present.all():
        residuals = data - nuisance @ (nuisance.T @ data)
        weighted, shares, lengths = tested, model.shares, np.ones(len(values))
        is_testable = np.full(len(values), True)
    else:
        weights = is_present if precisions is None else np.where(is_present, precisions, 0)
        is_testable = is_covered(weights > 0, design, min_coverage)
        weights = np.array(weights.T, np.float64, order="C")
        np.copyto(data, 0, where=weights == 0)
        residuals, tested, lengths = _without_nuisance(data, weights, model.basis, term.rank)
        weighted = tested * weights[..., None]
        shares = model.summing @ np.einsum("nvr,nvr->nv", weighted, tested) / term.rank
    sizes = [np.einsum("nv,nv->v", array, array) for array in (residuals, data)]
    is_testable &= (lengths > 0) & varies(values) & (sizes[0] > 1e-18 * sizes[1])
    if term.rank == 1:  # a block that decides the estimate alone leaves no residual to judge it by
        is_testable &= model.is_replicated & (shares.max(axis=0) < 1 - _LEAST_LEFT)
    else:
        is_testable &= (shares > 0).sum(axis=0) > term.rank + 1
    products = (weighted * residuals[..., None]).reshape(len(data), -1)
    scores = (model.summing @ products).reshape(-1, len(values), term.rank)
    scores[:, ~is_testable] = 0
    column_length = model.column_length * np.where(is_testable, lengths, np.nan)
    return BlockScores(
        scores, shares, model.nuisance_leverages, model.df_ratio, column_length, is_testable
    )


def hotelling(squares: NDArray[Any], n_blocks: NDArray[Any], rank: int) -> NDArray[Any]:
    """Rank times F, from the squared length of the sum of orthonormal scores."""
    return np.asarray((n_blocks - rank) * squares / np.maximum(n_blocks - squares, 1e-6))


def own_leverage_factors(shares: Floats) -> Floats:
    """What makes up for fitting the tested column, in each block's squared score."""
    return np.asarray(1 / np.maximum(1 - shares, _LEAST_LEFT))


def df_without_nuisance(shares: Floats) -> Floats:
    """Bell and McCaffrey's degrees of freedom, were the tested column the whole model."""
    parts = own_leverage_factors(shares) * shares
    noise = (parts**2 * (1 - 2 * shares)).sum(axis=0) + (parts * shares).sum(axis=0) ** 2
    return np.asarray(1 / np.clip(noise, 1e-12, 1))


@dataclass(frozen=True)
class _Model:
    """The algebra of complete, unweighted voxels. The others borrow its nuisance leverages."""

    basis: Floats  # (people, columns), orthonormal, tested columns last
    column_length: float
    summing: sparse.csr_array  # (blocks, people)
    shares: Floats
    nuisance_leverages: Floats
    df_ratio: float
    is_replicated: bool


@lru_cache(maxsize=4)
def _model(design: GroupDesign, term: Term) -> _Model:
    basis, triangle = np.linalg.qr(design.columns_for(term).T)
    basis *= np.sign(np.diag(triangle))
    people = np.arange(len(basis))
    blocks = people if design.blocks is None else design.blocks
    summing = sparse.csr_array((np.ones(len(people)), (blocks, people)))
    tested = basis[:, -term.rank :]
    squares = summing @ (tested**2).sum(axis=1)
    taken = np.zeros(len(squares))
    for column in tested.T:
        overlaps = summing @ (basis * column[:, None])
        taken += (overlaps[:, : -term.rank] ** 2).sum(axis=1)
    leverages = np.minimum(taken / np.maximum(squares, _VANISHED**2), 1 - _LEAST_LEFT)
    shares, df_ratio, is_replicated = squares / term.rank, 1.0, True
    if term.rank == 1:
        left = 1 - shares - leverages
        is_replicated = bool(shares[left < _LEAST_LEFT / 2].sum() < 0.05)
        factors = 1 / np.maximum(left, _LEAST_LEFT)
        noise = (factors**2 * shares * (shares - 2 * (overlaps**2).sum(axis=1))).sum()
        noise += ((overlaps.T @ (factors[:, None] * overlaps)) ** 2).sum()
        df_ratio = float(1 / max(noise, 1e-12) / df_without_nuisance(shares))
    return _Model(
        basis, abs(triangle[-1, -1]), summing, shares[:, None], leverages[:, None], df_ratio,
        is_replicated,
    )  # fmt: skip


def _without_nuisance(
    data: Floats, weights: Floats, basis: Floats, rank: int
) -> tuple[Floats, Floats, Floats]:
    """Weighted least squares at each voxel, from (people, voxels).

    Returns the residuals of the data, those of the tested columns as (people, voxels, rank) with
    a mean square length of one, and the length that they had, or zero if one of them vanished.
    """
    n_columns, n_voxels = basis.shape[1], data.shape[1]
    # The basis is orthonormal, so only people who fall short of full weight change its products.
    short = np.flatnonzero((weights != 1).any(axis=1))
    rows, shortfall = basis[short], 1 - weights[short].T
    gram = np.eye(n_columns) - np.stack([shortfall @ (rows * c[:, None]) for c in rows.T], axis=1)
    first = n_columns - rank
    nuisance = basis[:, :first]
    targets = np.dstack([gram[:, :first, first:], (weights * data).T @ nuisance])
    # The ridge settles columns that missing values leave empty.
    slopes = np.linalg.solve(gram[:, :first, :first] + 1e-11 * np.eye(first), targets)
    residuals = data - nuisance @ slopes[..., -1].T
    residuals *= weights > 0
    fitted = nuisance @ slopes[..., :-1].swapaxes(0, 1).reshape(first, n_voxels * rank)
    tested = basis[:, None, first:] - fitted.reshape(len(data), n_voxels, rank)
    left = gram[:, first:, first:] - gram[:, first:, :first] @ slopes[..., :-1]
    squares = np.linalg.eigvalsh(left)
    is_whole = squares[:, 0] > _VANISHED
    lengths = np.sqrt(np.where(is_whole, squares.mean(axis=1), 0))
    tested *= (is_whole / np.where(is_whole, lengths, 1))[:, None]
    return residuals, tested, lengths
