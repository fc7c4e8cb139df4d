"""Each voxel's own least-squares problem, reduced to a few coordinates.

A voxel has its own weights: zero for a person with no data there, and otherwise one or that
person's precision. Within each variance stratum the weighted design spans a few dimensions.
A test statistic depends on the data only through their coordinates in those dimensions and
each stratum's sum of squares, and a draw changes nothing else.
"""

from dataclasses import dataclass
from itertools import pairwise

import numpy as np
from numpy.typing import NDArray

from pstop.analyses.group.maths.design import GroupDesign, Term
from pstop.common.arrays import Floats

_VANISHED = 1e-8
_MIN_STRATUM_DF = 0.25


@dataclass(frozen=True)
class Projection:
    """Voxels made ready to test one term. The first axis of every array is the voxel."""

    strata: list[slice]  # of people
    bounds: NDArray[np.int64]  # stratum s has coordinates bounds[s]:bounds[s + 1]
    bases: list[Floats]  # (voxels, coordinates, people) for each stratum
    columns: Floats  # the orthonormal design in coordinates, tested columns last
    rank: int  # the number of tested columns
    df: Floats  # (voxels, strata)
    spreads: Floats  # (voxels, strata, rank, rank): the estimate's covariance per unit variance
    residuals: Floats  # (voxels, people), under the null hypothesis, with unit sum of squares
    scale: Floats  # the length that those residuals had
    column_length: Floats  # of the last tested column, after the nuisance is taken out
    is_testable: NDArray[np.bool_]

    def coordinates(self) -> Floats:
        return _coordinates(self.bases, self.strata, self.residuals)

    def sums_of_squares(self) -> Floats:
        parts = [self.residuals[:, rows] for rows in self.strata]
        return np.column_stack([np.vecdot(part, part) for part in parts])

    def model_residuals(self) -> Floats:
        """What the whole model leaves, on the scale of `residuals`."""
        return _without(self.residuals, self.columns, self.bases, self.strata)


def project(
    values: NDArray[np.floating],
    design: GroupDesign,
    term: Term,
    precisions: NDArray[np.floating] | None = None,
    min_coverage: float = 0.0,
) -> Projection:
    """From (voxels, people), NaN where a person has no data."""
    values = np.ascontiguousarray(values)
    is_present = np.isfinite(values)
    weights = is_present if precisions is None else np.where(is_present, precisions, 0)
    # Complete, unweighted voxels share the first pattern, and its algebra.
    is_special = ~is_present.all(axis=1) | (precisions is not None)
    pattern = np.cumsum(is_special) * is_special
    roots = np.sqrt(np.vstack([np.ones(values.shape[1]), weights[is_special]]))
    bases, columns, lengths = _weighted_design(roots, design, design.columns_for(term))
    bounds = np.cumsum([0, *(basis.shape[1] for basis in bases)])
    counts = np.column_stack([np.count_nonzero(roots[:, rows], axis=1) for rows in design.strata])
    df = counts - np.add.reduceat((columns**2).sum(axis=1), bounds[:-1], axis=1)
    tested = columns[:, -term.rank :]
    spreads = np.stack([tested[..., a:b] @ tested[..., a:b].mT for a, b in pairwise(bounds)], 1)
    is_testable = (
        (lengths[:, -term.rank :] > 0).all(axis=1)
        & (df > _MIN_STRATUM_DF).all(axis=1)
        & is_covered(roots > 0, design, min_coverage)
    )[pattern]

    weighted = values.astype(np.float64)
    weighted[is_special] = np.where(is_present[is_special], values[is_special], 0) * roots[1:]
    bases, columns = [_for_each(basis, pattern) for basis in bases], columns[pattern]
    residuals = _without(weighted, columns[:, : -term.rank], bases, design.strata)
    scale = np.sqrt(np.vecdot(residuals, residuals))
    is_testable &= varies(values) & (scale > 1e-12 * np.sqrt(np.vecdot(weighted, weighted)))
    residuals *= np.divide(1, scale, out=np.zeros_like(scale), where=is_testable)[:, None]
    return Projection(
        design.strata, bounds, bases, columns, term.rank, np.maximum(df, _MIN_STRATUM_DF)[pattern],
        spreads[pattern], residuals, scale, lengths[pattern, -1], is_testable,
    )  # fmt: skip


def _weighted_design(
    roots: Floats, design: GroupDesign, columns: Floats
) -> tuple[list[Floats], Floats, Floats]:
    """For each row of root weights: the strata's bases, the orthonormal columns, their lengths."""
    bases, blocks = [], []
    sizes = np.linalg.norm(columns, axis=1)
    columns = columns / sizes[:, None]
    for rows, span in zip(design.strata, design.spans, strict=True):
        weighted_span = roots[:, None, rows] * span
        bases.append(orthonormalise(weighted_span)[0])
        blocks.append((columns[:, rows] @ span.T) @ (weighted_span @ bases[-1].mT))
    orthonormal, lengths = orthonormalise(np.concatenate(blocks, axis=2))
    return bases, orthonormal, lengths * sizes


def orthonormalise(rows: Floats) -> tuple[Floats, Floats]:
    """Gram-Schmidt on (sets, rows, length), and each row's length beyond the earlier ones.

    A row that adds nothing becomes zero, where a batched QR would invent a direction for it.
    """
    result = np.empty_like(rows)
    lengths = np.empty(rows.shape[:2])
    sizes = np.sqrt(np.vecdot(rows, rows))
    floors = np.maximum(_VANISHED * sizes, 1e-13 * sizes.max(axis=1, keepdims=True))
    for index in range(rows.shape[1]):
        row, earlier = rows[:, index], result[:, :index]
        if index:
            row = row - _combine(np.vecdot(earlier, row[:, None]), earlier)
        length = np.sqrt(np.vecdot(row, row))
        is_new = length > floors[:, index]
        lengths[:, index] = length * is_new
        result[:, index] = row * (is_new / np.where(is_new, length, 1))[:, None]
    return result, lengths


def _for_each(arrays: Floats, pattern: NDArray[np.intp]) -> Floats:
    """`arrays[pattern]`, without a copy where there is only one array."""
    shape = len(pattern), *arrays.shape[1:]
    return np.broadcast_to(arrays, shape) if len(arrays) == 1 else arrays[pattern]


def is_covered(
    is_present: NDArray[np.bool_], design: GroupDesign, min_coverage: float
) -> NDArray[np.bool_]:
    """Enough of the sample, and at least half of each group."""
    halves = [is_present[:, rows].mean(axis=1) >= 0.5 for rows in design.groups]
    return np.asarray(np.all([is_present.mean(axis=1) >= min_coverage - 1e-9, *halves], axis=0))


def varies(values: NDArray[np.floating]) -> NDArray[np.bool_]:
    """A voxel that is the same in everyone has nothing to test against."""
    return np.asarray(np.fmax.reduce(values, axis=1) > np.fmin.reduce(values, axis=1))


def _coordinates(bases: list[Floats], strata: list[slice], values: Floats) -> Floats:
    pairs = zip(bases, strata, strict=True)
    return np.hstack([np.vecdot(basis, values[:, None, rows]) for basis, rows in pairs])


def _without(values: Floats, columns: Floats, bases: list[Floats], strata: list[slice]) -> Floats:
    """The residuals of `values` after a fit of orthonormal `columns`."""
    coordinates = _coordinates(bases, strata, values)
    fitted = _combine(np.vecdot(columns, coordinates[:, None]), columns)
    parts = np.split(fitted, np.cumsum([basis.shape[1] for basis in bases[:-1]], dtype=int), axis=1)
    return values - np.hstack([_combine(*pair) for pair in zip(parts, bases, strict=True)])


def _combine(amounts: Floats, rows: Floats) -> Floats:
    return np.asarray(np.einsum("vk,vkn->vn", amounts, rows))
