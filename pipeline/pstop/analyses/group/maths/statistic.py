"""The one test statistic, for observed maps, for draws, for ROIs and for behaviour.

Estimates are least squares. Their covariance takes each stratum's own residual variance, and
Satterthwaite's (t) or Johansen's (F) approximation gives the degrees of freedom. Without
covariates that is Welch's t or Welch's ANOVA; with one stratum it is the ordinary t or F.
"""

from dataclasses import dataclass, replace
from functools import cache
from typing import Any, Self

import numba
import numpy as np
from numba.extending import register_jitable
from numpy.typing import NDArray
from scipy import special

from pstop.analyses.group.maths.projection import Projection
from pstop.common.arrays import Floats

_TABLE_STEPS = 32  # per unit of height
_TABLE_HEIGHT = 16
_TABLE_ROWS = 64  # over 1 / df from 0 to 1
_AT_ONCE = 128  # places, whose values stay in the first-level cache

Indices = NDArray[np.uintp]
_kernel = numba.njit(cache=True, nogil=True, error_model="numpy")


@dataclass(frozen=True)
class Observed:
    """One term at each voxel or ROI; NaN where it cannot be tested."""

    effect: Floats  # NaN for an F test
    statistic: Floats  # t, or F
    df: Floats  # of the error
    height: Floats  # the z of the two-sided p, exactly as the draws compute it
    skew: float = 0.0  # of the estimate; p, z and height allow for it

    @classmethod
    def join(cls, parts: list[Self]) -> Self:
        arrays = [(part.effect, part.statistic, part.df, part.height) for part in parts]
        effect, statistic, df, height = map(np.concatenate, zip(*arrays, strict=True))
        return cls(effect, statistic, df, height)

    def allowing_for(self, skew: float) -> Self:
        """A t test whose estimate has this skewness. No p-value becomes smaller."""
        if not skew:
            return self
        t = _without_skew(self.statistic, skew)
        return replace(self, height=np.sign(t) * heights_of(t**2, self.df, 1), skew=skew)

    def p(self, rank: int) -> Floats:
        """Two-sided for t."""
        f = _without_skew(self.statistic, self.skew) ** 2 if rank == 1 else self.statistic
        return np.asarray(special.fdtrc(rank, self.df, f), np.float64)

    def z(self, rank: int) -> Floats:
        """The normal quantile with the tail area of t or F."""
        tail = np.minimum(self.p(rank) / (2 if rank == 1 else 1), 1 - 1e-15)
        z = -special.ndtri(tail) * (np.sign(self.statistic) if rank == 1 else 1)
        return np.where(tail > 1e-300, z, self.height)


def _without_skew(t: Floats, skew: float) -> Floats:
    """Shrinks t on the side that skew inflates. To first order it is t + skew (2 t² + 1) / 6.

    Hall's cubic starts alike, but has a flat stretch that hides even very large effects.
    """
    if not skew:
        return t
    rate = 2 * abs(skew) / 3
    shrunk = np.log1p(rate * np.maximum(np.abs(t) - abs(skew) / 6, 0)) / rate
    return np.where(t * skew < 0, np.sign(t) * shrunk, t)


def observe(voxels: Projection, *, compiled: bool = True) -> Observed:
    """For a few rows, `compiled=False` runs the same code sooner than numba can load it."""
    coordinates = voxels.coordinates()
    everywhere = np.zeros(len(coordinates), np.intp), np.arange(len(coordinates))
    sums = np.ascontiguousarray(voxels.sums_of_squares().T[:, None])
    heights, f, df = evaluate(
        voxels, np.ascontiguousarray(coordinates.T), sums, everywhere, compiled=compiled
    )
    known = np.where(voxels.is_testable, 1, np.nan)
    f, df = f * known, df * known
    height = heights.astype(np.float64) * known
    if voxels.rank > 1:
        return Observed(np.full_like(f, np.nan), f, df, height)
    along = np.vecdot(voxels.columns[:, -1], coordinates)
    effect = along * voxels.scale / (voxels.column_length * known)
    return Observed(effect, np.sign(along) * np.sqrt(f), df, height)


def evaluate(
    voxels: Projection,
    coordinates: NDArray[Any],
    sums: NDArray[Any],
    places: tuple[NDArray[np.intp], NDArray[np.intp]],
    *,
    compiled: bool = True,
) -> tuple[NDArray[np.float32], Floats, Floats]:
    """Signed heights, F and the error df at some places, each of which is a draw and a voxel.

    `coordinates` is (coordinates, places) and `sums` of squares (strata, draws or 1, voxels).
    """
    draws, at = (indices.view(np.uintp) for indices in places)  # unsigned indices are quicker
    fit, variances = (np.zeros((n, len(at))) for n in (voxels.columns.shape[1], len(sums)))
    f, df = np.empty((2, len(at)))
    with np.errstate(all="ignore"):
        _run(_fit, compiled)(
            coordinates, sums, draws, at, voxels.columns, voxels.df, voxels.bounds, fit, variances,
            np.empty(_AT_ONCE),
        )  # fmt: skip
        estimates = fit[-voxels.rank :]
        test = _run(_welch if voxels.rank == 1 else _johansen, compiled)
        test(estimates, variances, voxels.spreads, voxels.df, at, f, df)
    heights = heights_of(voxels.rank * f, df, voxels.rank, compiled=compiled)
    if voxels.rank == 1:
        heights *= 1 - 2 * (estimates[0] < 0).astype(np.float32)
    return heights, f, df


def _run(kernel: Any, compiled: bool) -> Any:
    return kernel if compiled else kernel.py_func


def height_of(p: float) -> float:
    """The z of a two-sided p."""
    return float(-special.ndtri(p / 2))


def heights_of(
    wald: NDArray[Any], df: NDArray[Any], rank: int, *, compiled: bool = True
) -> NDArray[np.float32]:
    """The z of the two-sided p, from rank times F and the error df; 0 for NaN."""
    heights, df = np.empty(len(wald), np.float32), np.asarray(df, np.float64)
    with np.errstate(all="ignore"):
        across = np.sqrt(df * np.log(1 + wald / df)) * _TABLE_STEPS
        _run(_look_up, compiled)(_height_table(rank), across, _TABLE_ROWS / df, heights)
    return heights


@cache
def _height_table(rank: int) -> Floats:
    """Heights over 1 / df and sqrt(df log(1 + rank F / df)), in which they are almost linear."""
    df = 1 / np.linspace(1e-9, 1, _TABLE_ROWS + 1)[:, None]
    rough = np.arange(_TABLE_HEIGHT * _TABLE_STEPS + 1) / _TABLE_STEPS
    p = special.fdtrc(rank, df, df * np.expm1(rough**2 / df) / rank)
    return np.asarray(-special.ndtri(p / 2))


@_kernel
def _fit(
    coordinates: NDArray[Any], sums: NDArray[Any], draws: Indices, voxels: Indices, columns: Floats,
    df: Floats, bounds: NDArray[np.int64], fit: Floats, variances: Floats, fitted: Floats,
) -> None:  # fmt: skip
    """Each place's coefficients and its strata's variances. The long loops are innermost."""
    has_draws = np.uintp(sums.shape[1] > 1)
    for start in range(0, len(voxels), _AT_ONCE):
        first, last = np.uintp(start), np.uintp(min(start + _AT_ONCE, len(voxels)))
        for j in range(len(fit)):
            for k in range(len(coordinates)):
                for i in range(first, last):
                    fit[j, i] += columns[voxels[i], j, k] * coordinates[k, i]
        for s in range(len(variances)):
            for k in range(bounds[s], bounds[s + 1]):
                _predict(columns, k, fit, voxels, first, last, fitted)
                for i in range(first, last):
                    own = fitted[np.uintp(i) - first]
                    variances[s, i] += own * (2 * coordinates[k, i] - own)
            for i in range(first, last):
                left = sums[s, draws[i] * has_draws, voxels[i]] - variances[s, i]
                variances[s, i] = (left if left > 1e-15 else 1e-15) / df[voxels[i], s]


@register_jitable(forceinline=True)
def _predict(
    columns: Floats, k: int, fit: Floats, voxels: Indices, first: Any, last: Any, fitted: Floats
) -> None:
    """The fitted value of coordinate k, at the places from `first` to `last`."""
    for n in range(_AT_ONCE):
        fitted[n] = 0
    for j in range(len(fit)):
        for i in range(first, last):
            fitted[np.uintp(i) - first] += columns[voxels[i], j, k] * fit[j, i]


@_kernel
def _welch(
    estimates: Floats, variances: Floats, spreads: Floats, df: Floats, voxels: Indices,
    f: Floats, error_df: Floats,
) -> None:  # fmt: skip
    """The square of t, and Satterthwaite's df."""
    for i in range(len(voxels)):
        variance = noise = 0.0
        for s in range(len(variances)):
            part = variances[s, i] * spreads[voxels[i], s, 0, 0]
            variance += part
            noise += part * part / df[voxels[i], s]
        f[i], error_df[i] = estimates[0, i] ** 2 / variance, variance * variance / noise


@_kernel
def _johansen(
    estimates: Floats, variances: Floats, spreads: Floats, df: Floats, voxels: Indices,
    f: Floats, error_df: Floats,
) -> None:  # fmt: skip
    """F, and its error df."""
    n_strata, rank = spreads.shape[1:3]
    work = np.empty((2, rank, rank))
    for place, voxel in enumerate(voxels):
        for i in range(rank):
            for j in range(rank):
                total = 0.0
                for s in range(n_strata):
                    total += variances[s, place] * spreads[voxel, s, i, j]
                work[0, i, j] = total
        _invert(work)
        wald = noise = 0.0
        for i in range(rank):
            for j in range(rank):
                wald += estimates[i, place] * work[0, i, j] * estimates[j, place]
        if n_strata == 1:
            f[place], error_df[place] = wald / rank, df[voxel, 0]
            continue
        for s in range(n_strata):
            noise += _share(spreads, voxel, s, work) * variances[s, place] ** 2 / (2 * df[voxel, s])
        f[place] = wald / (rank + 2 * noise - 6 * noise / (rank + 2))
        error_df[place] = rank * (rank + 2) / (3 * noise)


@register_jitable(error_model="numpy")
def _invert(work: NDArray[Any]) -> None:
    """Invert the positive definite work[0] in place."""
    size = work.shape[1]
    for pivot in range(size):
        inverse = 1 / work[0, pivot, pivot]
        work[0, pivot, pivot] = 1
        for j in range(size):
            work[0, pivot, j] *= inverse
        for i in range(size):
            if i != pivot:
                factor = work[0, i, pivot]
                work[0, i, pivot] = 0
                for j in range(size):
                    work[0, i, j] -= factor * work[0, pivot, j]


@register_jitable(error_model="numpy")
def _share(spreads: Floats, voxel: int, stratum: int, work: NDArray[Any]) -> float:
    """tr(M)² + tr(M²), for M = work[0] @ the stratum's spread."""
    size = work.shape[1]
    for i in range(size):
        for j in range(size):
            total = 0.0
            for k in range(size):
                total += work[0, i, k] * spreads[voxel, stratum, k, j]
            work[1, i, j] = total
    share = 0.0
    for i in range(size):
        for j in range(size):
            share += work[1, i, i] * work[1, j, j] + work[1, i, j] * work[1, j, i]
    return share


@_kernel
def _look_up(table: Floats, across: Floats, down: Floats, heights: NDArray[np.float32]) -> None:
    """Bilinear interpolation, continued in a straight line beyond the table."""
    for i in range(len(heights)):
        x, y = across[i], down[i]
        if not (x > 0 and y > 0):
            heights[i] = 0
            continue
        column = int(x) if x < table.shape[1] - 2 else table.shape[1] - 2
        row = int(y) if y < _TABLE_ROWS - 1 else _TABLE_ROWS - 1
        x, y = x - column, y - row
        upper = table[row, column] + x * (table[row, column + 1] - table[row, column])
        lower = table[row + 1, column] + x * (table[row + 1, column + 1] - table[row + 1, column])
        heights[i] = upper + y * (lower - upper)
