"""Many draws at once for a tile of voxels: one matrix product, a screen, then the statistic."""

from dataclasses import dataclass
from typing import Any

import numba
import numpy as np
from numpy.typing import NDArray
from scipy import special
from scipy.linalg import block_diag

from pstop.analyses.group.maths.arrangements import Scheme
from pstop.analyses.group.maths.blocks import (
    BlockScores,
    df_without_nuisance,
    hotelling,
    own_leverage_factors,
)
from pstop.analyses.group.maths.design import GroupDesign
from pstop.analyses.group.maths.projection import Projection, orthonormalise
from pstop.analyses.group.maths.statistic import evaluate, height_of, heights_of
from pstop.common.arrays import Singles

_ROUNDING_MARGIN = 0.99


@dataclass(frozen=True)
class Hits:
    """The voxels of one tile that pass the threshold in one batch of draws."""

    positions: NDArray[np.int32]  # in a flattened (draws, voxels) array
    heights: Singles


class TileDraws:
    """Freedman-Lane draws: rearrange the null model's residuals, then fit the whole model."""

    def __init__(self, voxels: Projection, design: GroupDesign, scheme: Scheme, p: float) -> None:
        self._voxels = voxels
        self._source = _SignFlips(voxels) if scheme == "signs" else _Relabellings(voxels, design)
        self._screen = _Screen(voxels, design.residual_df, p)
        self._threshold = height_of(p)

    def hits(self, arrangements: NDArray[Any]) -> Hits:
        coordinates, sums = self._source.draw(arrangements)
        wanted = self._screen.candidates(coordinates, sums)
        heights = evaluate(self._voxels, coordinates, sums, wanted)
        is_hit = np.abs(heights) > self._threshold
        return Hits(wanted[is_hit].astype(np.int32), heights[is_hit])


class BlockDraws:
    """One sign for each block's score. A t test takes two sums a voxel, and F one a column."""

    def __init__(self, voxels: BlockScores, p: float) -> None:
        self._rank, scores = voxels.rank, voxels.enlarged()
        products: NDArray[Any]
        if self._rank == 1:
            scores, factors = scores[..., 0], own_leverage_factors(voxels.shares)
            scores /= np.sqrt(np.maximum(np.einsum("bv,bv->v", factors * scores, scores), 1e-300))
            products = np.stack([scores, factors * voxels.shares * scores], 1, dtype=np.float32)
            self._curvature = _single((factors * voxels.shares**2).sum(axis=0))
            self._df = np.broadcast_to(df_without_nuisance(voxels.shares), scores.shape[1])
        else:
            products = (scores.swapaxes(0, 1) @ voxels.whitener()).transpose(1, 2, 0)
            self._n_blocks = _single(voxels.n_blocks())
            self._df = np.maximum(voxels.n_blocks() - self._rank, 1)
        self._products = _single(products).reshape(len(products), -1)
        self._critical = _ROUNDING_MARGIN * self._rank * _critical_f(self._rank, self._df.max(), p)
        self._threshold = height_of(p)

    def hits(self, signs: Singles) -> Hits:
        sums = (signs @ self._products).reshape(len(signs), -1, len(self._df))
        if self._rank == 1:
            # The sandwich variance, expanded around that of the null model, which is one.
            estimate = sums[:, 0]
            variance = 1 + estimate * (self._curvature * estimate - 2 * sums[:, 1])
            wald = estimate * estimate / np.maximum(variance, 1e-7)
        else:
            wald = hotelling(np.einsum("dkv,dkv->dv", sums, sums), self._n_blocks, self._rank)
        wanted = np.flatnonzero(wald > self._critical)
        draws, voxels = np.divmod(wanted, len(self._df))
        heights = heights_of(wald.ravel()[wanted], self._df[voxels], self._rank)
        is_hit = heights > self._threshold
        if self._rank == 1:
            heights *= np.sign(sums[draws, 0, voxels])
        return Hits(wanted[is_hit].astype(np.int32), heights[is_hit])


class _SignFlips:
    """People keep their own row, weight and missing voxels, so sums of squares never change."""

    def __init__(self, voxels: Projection) -> None:
        self._strata = voxels.strata
        self._ends = (voxels.bounds * len(voxels.residuals)).tolist()
        self._sums = _single(voxels.sums_of_squares().T[None])
        self._products = [
            _single(_single(basis * voxels.residuals[:, None, rows]).T).reshape(basis.shape[2], -1)
            for basis, rows in zip(voxels.bases, voxels.strata, strict=True)
        ]

    def draw(self, signs: Singles) -> tuple[Singles, Singles]:
        result = np.empty((len(signs), self._ends[-1]), np.float32)
        for index, (rows, products) in enumerate(zip(self._strata, self._products, strict=True)):
            start, stop = self._ends[index : index + 2]
            np.matmul(signs[:, rows], products, out=result[:, start:stop])
        return result.reshape(len(signs), -1, self._sums.shape[2]), self._sums


class _Relabellings:
    """People swap rows of the design. Every tested voxel must be complete and unweighted."""

    def __init__(self, voxels: Projection, design: GroupDesign) -> None:
        self._basis = _single(block_diag(*design.spans))
        self._members = _single(block_diag(*(np.ones(span.shape[1]) for span in design.spans)))
        self._residuals = _single(voxels.residuals.T)
        self._squares = self._residuals**2

    def draw(self, orders: NDArray[np.intp]) -> tuple[Singles, Singles]:
        def product(rows: Singles, values: Singles) -> Singles:
            moved = rows[:, orders].swapaxes(0, 1).reshape(-1, len(values))
            return (moved @ values).reshape(len(orders), len(rows), -1)

        return product(self._basis, self._residuals), product(self._members, self._squares)


class _Screen:
    """Rules out most voxels by an upper bound on the statistic; never rules out a true hit.

    Scale the estimate so that its covariance is the identity if each stratum's residual sum of
    squares equals the observed sum. A fit can take from a stratum no more than the squares of its
    coordinates, which bounds the covariance from below, and the df are at most the pooled ones.
    """

    def __init__(self, voxels: Projection, residual_df: int, p: float) -> None:
        widths = np.diff(voxels.bounds)
        sums = np.maximum(voxels.sums_of_squares(), 1e-9)
        sds = np.repeat(np.sqrt(sums / voxels.df), widths, axis=1)[:, None]
        whitened = orthonormalise(voxels.columns[:, -voxels.rank :] * sds)[0]
        shares = np.add.reduceat((whitened**2).sum(axis=1), voxels.bounds[:-1], axis=1)
        costs = np.minimum(shares, 1) / sums
        self._critical = _ROUNDING_MARGIN * voxels.rank * _critical_f(voxels.rank, residual_df, p)
        self._directions = _single((whitened / sds).transpose(1, 2, 0))
        self._costs = _single(self._critical * costs.T)
        self._coordinate_costs = np.repeat(self._costs, widths, axis=0)
        self._sums = _single(sums.T)
        self._full_limits = _single(np.where(voxels.is_testable, self._critical, 1e30))

    def candidates(self, coordinates: Singles, sums: Singles) -> NDArray[np.intp]:
        passes = np.empty((len(coordinates), coordinates.shape[2]), np.bool_)
        _flag(coordinates, self._directions, self._coordinate_costs, self._limits(sums), passes)
        return passes.ravel().nonzero()[0]

    def _limits(self, sums: Singles) -> Singles:
        """Lower where a draw leaves a stratum a smaller sum of squares than the observed one."""
        shortfall = np.maximum(self._sums - sums, 0)
        return np.asarray(self._full_limits - (self._costs * shortfall).sum(axis=1))


def _critical_f(rank: int, df: float, p: float) -> float:
    return float(special.fdtri(rank, df, 1 - max(p, 1e-12)))


def _single(array: NDArray[Any]) -> Singles:
    return np.ascontiguousarray(array, np.float32)


@numba.njit(cache=True, nogil=True, fastmath={"contract"})
def _flag(
    coordinates: Singles,
    directions: Singles,
    costs: Singles,
    limits: Singles,
    passes: NDArray[np.bool_],
) -> None:
    n_draws, n_coordinates, n_voxels = coordinates.shape
    bound = np.empty(n_voxels, np.float32)
    estimate = np.empty(n_voxels, np.float32)
    for draw in range(n_draws):
        row = draw if len(limits) > 1 else 0
        for v in range(n_voxels):
            bound[v] = -limits[row, v]
            estimate[v] = 0
        for j in range(len(directions)):
            once = np.float32(j == 0)
            for k in range(n_coordinates):
                for v in range(n_voxels):
                    value = coordinates[draw, k, v]
                    estimate[v] += directions[j, k, v] * value
                    bound[v] += once * costs[k, v] * value * value
            for v in range(n_voxels):
                bound[v] += estimate[v] * estimate[v]
                estimate[v] = 0
        for v in range(n_voxels):
            passes[draw, v] = bound[v] >= 0
