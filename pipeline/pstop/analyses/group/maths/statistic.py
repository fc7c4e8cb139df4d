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
    """Hall's monotone transformation, on the side where it brings t closer to zero."""
    symmetric = t + skew * t**2 / 3 + skew**2 * t * t**2 / 27 + skew / 6
    return np.asarray(np.clip(symmetric, np.minimum(t, 0), np.maximum(t, 0))) if skew else t


def observe(voxels: Projection, *, compiled: bool = True) -> Observed:
    """For a few rows, `compiled=False` runs the same code sooner than numba can load it."""
    coordinates = voxels.coordinates()
    results = np.empty((len(coordinates), 2))
    heights = evaluate(
        voxels,
        np.ascontiguousarray(coordinates.T),
        np.ascontiguousarray(voxels.sums_of_squares().T[:, None]),
        (np.zeros(len(coordinates), np.intp), np.arange(len(coordinates))),
        results,
        compiled=compiled,
    )
    known = np.where(voxels.is_testable, 1, np.nan)
    f, df = results.T * known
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
    details: Floats | None = None,
    *,
    compiled: bool = True,
) -> NDArray[np.float32]:
    """Signed heights at some places, each of which is a draw and a voxel.

    `coordinates` is (coordinates, places) and `sums` of squares (strata, draws or 1, voxels).
    `details`, if given, receives F and the error df.
    """
    work = np.empty((2, voxels.rank, voxels.rank)) if voxels.rank > 1 else None
    kernel = _evaluate if compiled else _evaluate.py_func
    with np.errstate(all="ignore"):
        return kernel(
            coordinates, sums, *places, voxels.columns, voxels.spreads, voxels.df, voxels.bounds,
            _height_table(voxels.rank), np.empty((0, 2)) if details is None else details, work,
        )  # fmt: skip


def height_of(p: float) -> float:
    """The z of a two-sided p."""
    return float(-special.ndtri(p / 2))


def heights_of(
    wald: NDArray[Any], df: NDArray[Any], rank: int, *, compiled: bool = True
) -> NDArray[np.float32]:
    """The z of the two-sided p, from rank times F and the error df; 0 for NaN."""
    kernel = _look_up_each if compiled else _look_up_each.py_func
    with np.errstate(all="ignore"):
        return kernel(_height_table(rank), wald.astype(np.float64), df.astype(np.float64))


@numba.njit(cache=True, nogil=True, error_model="numpy")
def _look_up_each(table: Floats, wald: Floats, df: Floats) -> NDArray[np.float32]:
    heights = np.empty(len(wald), np.float32)
    for index in range(len(wald)):
        heights[index] = _look_up(table, wald[index], df[index])
    return heights


@cache
def _height_table(rank: int) -> Floats:
    """Heights over 1 / df and sqrt(df log(1 + rank F / df)), in which they are almost linear."""
    df = 1 / np.linspace(1e-9, 1, _TABLE_ROWS + 1)[:, None]
    rough = np.arange(_TABLE_HEIGHT * _TABLE_STEPS + 1) / _TABLE_STEPS
    p = special.fdtrc(rank, df, df * np.expm1(rough**2 / df) / rank)
    return np.asarray(-special.ndtri(p / 2))


@numba.njit(cache=True, nogil=True, error_model="numpy")
def _evaluate(
    coordinates: NDArray[Any],
    sums: NDArray[Any],
    draws: NDArray[np.intp],
    voxels: NDArray[np.intp],
    columns: Floats,
    spreads: Floats,
    df: Floats,
    bounds: NDArray[np.int64],
    table: Floats,
    details: Floats,
    work: Floats | None,
) -> NDArray[np.float32]:
    n_columns, n_coordinates = columns.shape[1:]
    n_strata, rank = spreads.shape[1:3]
    heights = np.empty(len(voxels), np.float32)
    fit = np.empty(n_columns, np.float64)
    variances = np.empty(n_strata, np.float64)
    for index in range(len(voxels)):
        draw, voxel = draws[index] if sums.shape[1] > 1 else 0, voxels[index]
        for j in range(n_columns):
            total = 0.0
            for k in range(n_coordinates):
                total += columns[voxel, j, k] * coordinates[k, index]
            fit[j] = total
        for s in range(n_strata):
            squares = np.float64(sums[s, draw, voxel])
            for k in range(bounds[s], bounds[s + 1]):
                fitted = 0.0
                for j in range(n_columns):
                    fitted += columns[voxel, j, k] * fit[j]
                squares -= fitted * (2 * coordinates[k, index] - fitted)
            variances[s] = (squares if squares > 1e-15 else 1e-15) / df[voxel, s]
        # With None, numba leaves the matrix algebra uncompiled.
        if work is None:
            f, error_df = _welch(fit[n_columns - 1], variances, spreads, df, voxel)
        else:
            f, error_df = _johansen(fit, variances, spreads, df, voxel, work)
        height = _look_up(table, rank * f, error_df)
        heights[index] = -height if rank == 1 and fit[n_columns - 1] < 0 else height
        if len(details):
            details[index, 0], details[index, 1] = f, error_df
    return heights


@register_jitable(error_model="numpy", forceinline=True)
def _welch(
    estimate: float, variances: Floats, spreads: Floats, df: Floats, voxel: int
) -> tuple[float, float]:
    """The square of t, and Satterthwaite's df."""
    variance = noise = 0.0
    for s in range(len(variances)):
        part = variances[s] * spreads[voxel, s, 0, 0]
        variance += part
        noise += part * part / df[voxel, s]
    return estimate * estimate / variance, variance * variance / noise


@register_jitable(error_model="numpy")
def _johansen(
    fit: Floats, variances: Floats, spreads: Floats, df: Floats, voxel: int, work: NDArray[Any]
) -> tuple[float, float]:
    """F for the last entries of `fit`, and its error df."""
    n_strata, rank = spreads.shape[1:3]
    first = len(fit) - rank
    for i in range(rank):
        for j in range(rank):
            total = 0.0
            for s in range(n_strata):
                total += variances[s] * spreads[voxel, s, i, j]
            work[0, i, j] = total
    _invert(work)
    wald = 0.0
    for i in range(rank):
        for j in range(rank):
            wald += fit[first + i] * work[0, i, j] * fit[first + j]
    if n_strata == 1:
        return wald / rank, df[voxel, 0]
    noise = 0.0
    for s in range(n_strata):
        noise += _share(spreads, voxel, s, work) * variances[s] ** 2 / (2 * df[voxel, s])
    return wald / (rank + 2 * noise - 6 * noise / (rank + 2)), rank * (rank + 2) / (3 * noise)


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


@register_jitable(error_model="numpy", forceinline=True)
def _look_up(table: Floats, wald: float, df: float) -> float:
    """Bilinear interpolation, continued in a straight line beyond the table."""
    across = np.sqrt(df * np.log(1 + wald / df)) * _TABLE_STEPS
    down = _TABLE_ROWS / df
    if not (across > 0 and down > 0):
        return 0.0
    column = int(across) if across < table.shape[1] - 2 else table.shape[1] - 2
    row = int(down) if down < _TABLE_ROWS - 1 else _TABLE_ROWS - 1
    across, down = across - column, down - row
    upper = table[row, column] + across * (table[row, column + 1] - table[row, column])
    lower = table[row + 1, column] + across * (table[row + 1, column + 1] - table[row + 1, column])
    return float(upper + down * (lower - upper))
