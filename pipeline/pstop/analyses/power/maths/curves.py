"""The power of a two-sided t test on participants' ROI means."""

from bisect import bisect_left
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from scipy.special import ncfdtr, ncfdtrinc, stdtrit

from pstop.analyses.first_level.maths.contrasts import contrast_weights
from pstop.analyses.power.maths.efficiency import Precision
from pstop.analyses.power.settings import MAX_SAMPLE_SIZE, PowerSettings
from pstop.common.arrays import Floats
from pstop.common.vocabulary import OUTCOMES
from pstop.config.settings import Settings
from pstop.errors import InputError, suggest

COLUMNS = {
    "design": "Which trial orders were assessed: random, searched or given",
    "contrast": "The first-level contrast",
    "estimable": "The share of participants who have the contrast",
    "efficiency": "1 over the contrast's mean variance under noise of variance 1",
    "first_level_se": "The standard error of one participant's ROI mean, in percent signal change",
    "effect": "The assumed group mean or group difference, in percent signal change",
    "effect_sd": "The assumed SD of true effects between participants of one group",
    "cohens_d": "The effect over the SD of measured values, which first-level noise widens",
    "n_needed": f"Participants in all for the target power; n/a if over {MAX_SAMPLE_SIZE}",
    "n": "Participants in all, including those who turn out to lack the contrast",
    "power": "The probability that the ROI test is significant",
    "detectable_effect": "The smallest effect that this sample detects with the target power",
}

# Far beyond any test's reach; the library's series fails to converge above it.
_LARGEST_NONCENTRALITY = 1e8


@dataclass(frozen=True)
class PowerTables:
    """`contrasts` has a row per contrast, and `curves` one per contrast and sample size."""

    contrasts: pd.DataFrame
    curves: pd.DataFrame
    missing: dict[str, str]  # contrasts that nobody has, and one participant's reason


@dataclass(frozen=True)
class RoiTest:
    """A one-sample test of the mean, or Welch's test of two groups with equal true variances."""

    settings: PowerSettings
    estimable: float = 1

    def power(self, cohens_d: float, n: ArrayLike) -> Floats:
        """NaN where the sample is too small to test."""
        size, df, critical = self._terms(n)
        noncentrality = np.minimum(size * cohens_d**2, _LARGEST_NONCENTRALITY)
        # The library gives NaN where the chance of a miss underflows.
        miss = np.nan_to_num(ncfdtr(1, df, noncentrality, critical**2))
        return np.where(np.isnan(df), np.nan, 1 - miss)

    def detectable_d(self, n: ArrayLike) -> Floats:
        size, df, critical = self._terms(n)
        return np.sqrt(ncfdtrinc(1, df, 1 - self.settings.target_power, critical**2) / size)

    def n_needed(self, cohens_d: float) -> float:
        def is_enough(n: int) -> bool:
            return bool(self.power(cohens_d, n) >= self.settings.target_power)

        n = bisect_left(range(MAX_SAMPLE_SIZE + 1), True, key=is_enough)
        return n if n <= MAX_SAMPLE_SIZE else np.nan

    def _terms(self, n: ArrayLike) -> tuple[Floats, Floats, Floats]:
        """The squared t that a d of 1 gives, the degrees of freedom, and the critical t."""
        share = self.settings.group_share
        shares = [share, 1 - share] if self.settings.term == "group" else [1.0]
        counts = np.multiply.outer(shares, np.asarray(n, dtype=float) * self.estimable)
        counts = np.where(counts >= 2, counts, np.nan)
        variance = (1 / counts).sum(axis=0)
        df = variance**2 / (1 / (counts**2 * (counts - 1))).sum(axis=0)
        return 1 / variance, df, stdtrit(df, self.settings.alpha / self.settings.comparisons / 2)


def power_tables(precisions: Sequence[Precision], settings: Settings) -> PowerTables:
    """Power for people whose designs are as precise as this sample's."""
    power, sizes = settings.power, _curve_sizes(settings.power.sample_sizes)
    variances = pd.DataFrame([each.variances for each in precisions])
    rows, curves, missing = [], [], {}
    for name, (effect, effect_sd) in assumed_effects(settings).items():
        if name not in variances:
            missing[name] = precisions[0].missing[name]
            continue
        variance, estimable = variances[name].mean(), variances[name].notna().mean()
        error = power.noise_sd * variance**0.5
        sd, test = float(np.hypot(error, effect_sd)), RoiTest(power, estimable)
        needed = test.n_needed(effect / sd)
        rows.append((name, estimable, 1 / variance, error, effect, effect_sd, effect / sd, needed))
        rates, smallest = test.power(effect / sd, sizes), sd * test.detectable_d(sizes)
        curves += [(name, *point) for point in zip(sizes, rates, smallest, strict=True)]
    if not rows:
        raise InputError(
            f"No contrast can be estimated from this design: {missing['go']}. "
            "Give it more trials, or longer runs."
        )
    names = ["contrast", "estimable", "efficiency", "first_level_se", "effect", "effect_sd"]
    return PowerTables(
        pd.DataFrame(rows, columns=[*names, "cohens_d", "n_needed"]),
        pd.DataFrame(curves, columns=["contrast", "n", "power", "detectable_effect"]),
        missing,
    )


def assumed_effects(settings: Settings) -> dict[str, tuple[float, float]]:
    """Each contrast's true effect and its SD: its own, else those of trial types or of slopes."""
    power, weights = settings.power, contrast_weights(settings.first_level)
    for key, stated in (("effects", power.effects), ("effect_sds", power.effect_sds)):
        if unknown := [name for name in stated if name not in weights]:
            raise InputError(
                f"power.{key}: no contrast is {unknown[0]!r}. {suggest(unknown[0], weights)}"
            )
    assumed = {}
    for name, regressors in weights.items():
        of_types = set(regressors) <= set(OUTCOMES)
        mean, sd = (power.effect, power.effect_sd) if of_types else (power.slope, power.slope_sd)
        assumed[name] = (power.effects.get(name, mean), power.effect_sds.get(name, sd))
    return assumed


def _curve_sizes(stated: tuple[int, ...]) -> list[int]:
    """The stated sample sizes, and enough smaller ones to draw a smooth curve."""
    return sorted({*stated, *np.geomspace(2, stated[-1], 60).round().astype(int).tolist()})
