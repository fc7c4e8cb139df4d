"""One region at a time: its odds ratio, cut point and accuracy."""

import math

import numpy as np

from pstop.analyses.prediction.maths import splits
from pstop.analyses.prediction.maths.data import Rows
from pstop.analyses.prediction.maths.logistic import fit_logistic
from pstop.analyses.prediction.maths.scores import area_under_curve
from pstop.common.arrays import Flags, Floats

ODDS_COLUMNS = (
    "intercept", "coefficient", "se", "p", "odds_ratio", "odds_ratio_low", "odds_ratio_high",
    "cut_point_z", "cut_point_psc", "auc", "accuracy",
)  # fmt: skip
_PERCENTILES = (0.1587, 0.8413, 0.025, 0.975)  # one SD either side, then the 95% interval
_FOLDS = 10
_BATCH = 2000


def describe_region(
    values: Floats, is_case: Flags, bootstraps: int, seed: int, blocks: Rows | None = None
) -> dict[str, float]:
    """A robust logistic fit on the z-scores of `values`. Without a fit, there is only an AUC."""
    mean, sd = float(values.mean()), float(values.std(ddof=1))
    z = (values - mean) / (sd or 1)
    intercept, slope = map(float, fit_logistic(z[None, None], is_case).coef[0])
    auc = area_under_curve(is_case, z)
    if math.isnan(slope) or slope == 0:
        return {"auc": max(auc, 1 - auc)}
    rng = np.random.default_rng(seed)
    slopes = _bootstrap_slopes(z, is_case, bootstraps, rng, blocks)
    # A resample with no fit is separated or nearly so. Dropping it would narrow the interval.
    slopes[np.isnan(slopes)] = math.copysign(math.inf, slope)
    # Percentiles throughout: a few nearly separated resamples would swamp a standard deviation.
    below, above, *ends = map(float, np.quantile(slopes, _PERCENTILES, method="nearest"))
    se = (above - below) / 2 if math.isfinite(above - below) else math.nan
    p = min(2 * (1 + int((slopes * slope <= 0).sum())) / (1 + bootstraps), 1)
    with np.errstate(over="ignore"):
        odds_ratio, low, high = map(float, np.exp([slope, *ends]))
    cut_point = -intercept / slope
    row = (
        intercept, slope, se, p, odds_ratio, low, high,
        cut_point, mean + sd * cut_point, auc if slope > 0 else 1 - auc,
        _fold_accuracy(z, is_case, rng, blocks),
    )  # fmt: skip
    return dict(zip(ODDS_COLUMNS, row, strict=True))


def _bootstrap_slopes(
    z: Floats, is_case: Flags, draws: int, rng: np.random.Generator, blocks: Rows | None = None
) -> Floats:
    """Blocks are resampled among those with the same outcomes, so every resample has both."""
    slopes, alike = [], splits.alike_blocks(is_case, blocks)
    for start in range(0, draws, _BATCH):
        size = min(_BATCH, draws - start)
        resampled = np.empty((size, 1, len(z)))
        for members in alike:
            resampled[:, 0, members] = rng.choice(z[members], (size, len(members)))
        slopes.append(fit_logistic(resampled, is_case).coef[:, 1])
    return np.concatenate(slopes)


def _fold_accuracy(
    z: Floats, is_case: Flags, rng: np.random.Generator, blocks: Rows | None
) -> float:
    n_folds = min(_FOLDS, splits.fewest_blocks(is_case, blocks))
    if n_folds < 2:
        return math.nan
    n_correct = 0
    for train, test in splits.folds(is_case, blocks, n_folds, 1, int(rng.integers(2**32))):
        intercept, slope = fit_logistic(z[None, None, train], is_case[train]).coef[0]
        if math.isnan(slope):  # separated: cut halfway between the two groups' means
            cases, controls = (z[train][is_case[train] == side].mean() for side in (True, False))
            slope = cases - controls
            intercept = -slope * (cases + controls) / 2
        n_correct += int(((intercept + slope * z[test] > 0) == is_case[test]).sum())
    return n_correct / len(z)
