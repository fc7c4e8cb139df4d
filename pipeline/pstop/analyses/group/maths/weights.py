"""Mixed-effects weights: one over first-level plus between-participant variance."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from pstop.analyses.group.maths.design import GroupDesign, Term
from pstop.common.arrays import Floats

_MAX_ITERATIONS = 100
_TOLERANCE = 1e-4
# A person whose variance is near zero would otherwise carry a voxel alone.
_MIN_SHARE_OF_MEAN = 1e-3


def precisions(
    values: NDArray[Any], variances: NDArray[Any], design: GroupDesign, term: Term
) -> NDArray[np.float32]:
    """Weights with a maximum of one, as (voxels, people); zero where a value is missing."""
    is_present = np.isfinite(values) & np.isfinite(variances) & (variances > 0)
    within = np.where(is_present, variances, 0).astype(np.float64)
    typical = within.sum(axis=1, keepdims=True) / np.maximum(is_present.sum(axis=1), 1)[:, None]
    within = np.where(is_present, np.maximum(within, _MIN_SHARE_OF_MEAN * typical), np.inf)
    known = np.where(is_present, values, 0).astype(np.float64)
    between = between_variances(known, within, design, term)
    weights = 1 / (within + between @ _membership(design))
    return np.asarray(weights / np.maximum(weights.max(axis=1, keepdims=True), 1e-300), np.float32)


def between_variances(values: Floats, within: Floats, design: GroupDesign, term: Term) -> Floats:
    """REML estimates as (voxels, strata), by scoring. `within` is infinite for missing values.

    They are fitted without the tested term. Weights from the whole model would suit the observed
    signs better than any draw's, which doubles the false positives.
    """
    members = _membership(design)
    basis = np.linalg.qr(design.columns_for(term)[: -term.rank].T)[0]
    between = np.zeros((len(values), len(members)))
    active = np.arange(len(values))
    for iteration in range(_MAX_ITERATIONS):
        weights = 1 / (within[active] + between[active] @ members)
        step, scale = _scoring_step(values[active], weights, basis, members)
        # The few voxels that have not settled by then are swinging, and shorter steps calm them.
        updated = np.maximum(between[active] + step * (1 if iteration < 10 else 0.5), 0)
        is_moving = (np.abs(updated - between[active]) > _TOLERANCE * scale).any(axis=1)
        between[active] = updated
        active = active[is_moving]
        if not len(active):
            break
    return between


def _scoring_step(
    values: Floats, weights: Floats, basis: Floats, members: Floats
) -> tuple[Floats, Floats]:
    """The change in each stratum's variance, and that stratum's typical total variance."""
    weighted = weights[:, None, :] * basis.T
    gram = weighted @ basis
    # The ridge settles columns that missing values leave empty, and changes nothing else.
    gram += (1e-12 * weights.max(axis=1) + 1e-100)[:, None, None] * np.eye(basis.shape[1])
    solver = np.linalg.inv(gram) @ weighted
    residuals = values - np.vecdot(solver, values[:, None]) @ basis.T
    remaining = weights * (1 - np.einsum("vpn,np->vn", solver, basis))
    score = ((weights * residuals) ** 2 - remaining) @ members.T
    information = np.maximum((weights * remaining) @ members.T, 1e-100)
    return score / information, np.abs(remaining @ members.T) / information


def _membership(design: GroupDesign) -> Floats:
    return np.repeat(np.eye(len(design.strata)), [s.stop - s.start for s in design.strata], axis=1)
