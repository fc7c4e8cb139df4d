"""The rules by which a simulation does or does not bear out a prediction."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from pstop.common.arrays import Floats

CLEAR = 4.0  # standard errors by which a difference must stand out
MIN_R_SQUARED = 0.95

REPRODUCED, REVERSED, NOT_REPRODUCED, UNDECIDED = (
    "reproduced", "reversed", "not reproduced", "undecided",
)  # fmt: skip


@dataclass(frozen=True)
class Verdict:
    figure: str
    prediction: str
    verdict: str
    observed: str


def mean_and_error(samples: Floats) -> tuple[Floats, Floats]:
    """Over the simulated participants on the last axis; NaN where fewer than two have a value."""
    counts = np.isfinite(samples).sum(axis=-1)
    n = np.where(counts > 1, counts, np.nan)
    mean = np.nansum(samples, axis=-1) / n
    squares = np.nansum((samples - mean[..., None]) ** 2, axis=-1)
    return mean, np.sqrt(squares / (n * (n - 1)))


def judge_trend(figure: str, prediction: str, samples: ArrayLike, *, rises: bool) -> Verdict:
    """On (conditions, participants): a clear change from first to last, and no clear step back."""
    mean, error = mean_and_error(np.asarray(samples, dtype=float))
    if not np.isfinite(mean).all():
        return Verdict(figure, prediction, UNDECIDED, "not measurable in every condition")
    signed = mean if rises else -mean
    changes = np.append(np.diff(signed), signed[-1] - signed[0])
    errors = np.append(np.hypot(error[1:], error[:-1]), np.hypot(error[0], error[-1]))
    # The floor keeps rounding from deciding between values that have no sampling error.
    margins = CLEAR * errors + 1e-9
    forwards, backwards = changes > margins, changes < -margins
    if forwards.any() and backwards.any():
        verdict = NOT_REPRODUCED
    else:
        verdict = REPRODUCED if forwards[-1] else REVERSED if backwards[-1] else UNDECIDED
    shown = mean if len(mean) <= 4 else mean[[0, -1]]
    values = (", " if len(mean) <= 4 else " to ").join(f"{value:.3g}" for value in shown)
    return Verdict(figure, prediction, verdict, f"{values} (SE of the change {errors[-1]:.2g})")


def judge_linearity(figure: str, prediction: str, predictors: ArrayLike, means: Floats) -> Verdict:
    """Whether a line or plane in the (conditions, predictors) accounts for the means."""
    design = np.column_stack([np.ones(len(means)), np.asarray(predictors, dtype=float)])
    if len(means) <= design.shape[1] or not np.ptp(means) > 0:
        return Verdict(figure, prediction, UNDECIDED, "too few different values")
    residuals = means - design @ np.linalg.lstsq(design, means)[0]
    r_squared = 1 - residuals.var() / means.var()
    verdict = REPRODUCED if r_squared >= MIN_R_SQUARED else NOT_REPRODUCED
    return Verdict(figure, prediction, verdict, f"R² {r_squared:.3f}")


def judge_timing(figure: str, prediction: str, time: float, ssrt: float, deadline: int) -> Verdict:
    """Whether a time after the signal lies within a tenth of the deadline of the SSRT."""
    if not np.isfinite([time, ssrt]).all():
        return Verdict(figure, prediction, UNDECIDED, "not measurable")
    verdict = REPRODUCED if abs(time - ssrt) <= deadline / 10 else NOT_REPRODUCED
    return Verdict(figure, prediction, verdict, f"{time:.3g} steps, against an SSRT of {ssrt:.3g}")
