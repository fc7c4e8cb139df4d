"""Tests on one value per person and region or measure, with the statistic that the maps use."""

import numpy as np
from numpy.typing import NDArray
from scipy import special

from pstop.analyses.group.maths.block_wald import wald_test
from pstop.analyses.group.maths.blocks import score_blocks
from pstop.analyses.group.maths.design import GroupDesign, Term
from pstop.analyses.group.maths.projection import Projection, project
from pstop.analyses.group.maths.sample import voxel_tiles
from pstop.analyses.group.maths.statistic import Observed, observe
from pstop.common.arrays import Floats

_CONFIDENCE = 0.95


def estimate_term(
    values: Floats, design: GroupDesign, term: Term, *, skew: float = 0.0, compiled: bool = True
) -> dict[str, NDArray[np.generic]]:
    """Columns of results from (regions, people), NaN where a person has no value.

    The p-value, but not the interval, allows for `skew`, the skewness of the estimate.
    """
    parts, sizes = [], []
    for tile in voxel_tiles(len(values), design) or [slice(0)]:
        regions = project(values[tile], design, term)
        parts.append(_observe(values[tile], regions, design, term, compiled=compiled))
        size, kind = _effect_size(parts[-1].effect, regions, design, term)
        sizes.append(size)
    found = Observed.join(parts).allowing_for(skew)
    with np.errstate(divide="ignore", invalid="ignore"):
        se = found.effect / found.statistic
    margin = se * special.stdtrit(found.df, (1 + _CONFIDENCE) / 2)
    return {
        "estimate": found.effect,
        "se": se,
        "ci_low": found.effect - margin,
        "ci_high": found.effect + margin,
        "effect_size": np.concatenate(sizes),
        "effect_size_type": np.full(len(values), kind),
        "statistic": found.statistic,
        "df_term": np.full(len(values), term.rank),
        "df": found.df,
        "p": found.p(term.rank),
    }


def correlate(values: Floats, design: GroupDesign) -> dict[str, Floats]:
    """The partial correlation of each region with the design's last column."""
    regions = project(values, design, design.terms[-1])
    found = _observe(values, regions, design, design.terms[-1])
    r = _partial_correlations(regions)[:, 0]
    with np.errstate(divide="ignore", invalid="ignore"):
        centre = np.arctanh(r)
        margin = special.ndtri((1 + _CONFIDENCE) / 2) / np.sqrt(found.df.round() - 1)
        low, high = np.tanh(centre - margin), np.tanh(centre + margin)
    return {"r": r, "ci_low": low, "ci_high": high, "df": found.df, "p": found.p(1)}


def _observe(
    values: Floats, regions: Projection, design: GroupDesign, term: Term, *, compiled: bool = True
) -> Observed:
    if design.blocks is None or not len(values):
        return observe(regions, compiled=compiled)
    scored = score_blocks(values, design, term).observe(compiled=compiled)
    return scored if term.rank == 1 else wald_test(scored, values, design, term, compiled=compiled)


def _effect_size(
    effect: Floats, regions: Projection, design: GroupDesign, term: Term
) -> tuple[Floats, str]:
    """From sums of squares: converting a Welch statistic with its smaller df would inflate it."""
    if term.rank > 1:
        return (_partial_correlations(regions) ** 2).sum(axis=1), "partial eta squared"
    if term.weights[:, len(design.sizes) :].any():
        return _partial_correlations(regions)[:, 0], "partial r"
    strata = [0] if design.pools_variances else np.flatnonzero(term.weights).tolist()
    return _hedges_g(effect, regions, strata), "Hedges g"


def _hedges_g(effect: Floats, regions: Projection, strata: list[int]) -> Floats:
    """The effect over the root of these strata's mean variance, less its small-sample bias."""
    residuals = regions.model_residuals() * regions.scale[:, None]
    sums = np.column_stack([(residuals[:, regions.strata[s]] ** 2).sum(axis=1) for s in strata])
    sd = np.sqrt((sums / regions.df[:, strata]).mean(axis=1))
    df = regions.df[:, strata].sum(axis=1)
    with np.errstate(divide="ignore", invalid="ignore"):
        unbias = np.exp(special.gammaln(df / 2) - special.gammaln((df - 1) / 2)) / np.sqrt(df / 2)
        return np.where(df > 1 + 1e-9, unbias * effect / sd, np.nan)


def _partial_correlations(regions: Projection) -> Floats:
    """With each tested column. Both it and the null model's residuals have unit length."""
    r = np.vecdot(regions.columns[:, -regions.rank :], regions.coordinates()[:, None])
    return np.where(regions.is_testable[:, None], r, np.nan)
