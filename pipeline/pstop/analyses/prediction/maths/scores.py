"""How good predictions are, with intervals in which each participant counts at most once."""

import math
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray
from scipy.optimize import brentq
from scipy.special import betainc, ndtr
from scipy.stats import rankdata
from sklearn.metrics import roc_curve

from pstop.common.arrays import Flags, Floats

Z_95 = 1.959963984540054
# In cross-validation, a chance likeness between two people helps to predict each from the other.
# It counts twice, which can double the variance that a separate test sample would have.
CROSS_VALIDATION_INFLATION = 2.0


@dataclass(frozen=True)
class Predictions:
    """Predictions of one predictor set for participants whom its forests had not seen."""

    is_case: Flags  # (participants,)
    probability: Floats  # (repeats, participants)
    fold: NDArray[np.intp]  # (repeats, participants)
    blocks: NDArray[np.intp] | None = None  # each participant's, where they are not independent

    @property
    def says_case(self) -> Flags:
        return self.probability > 0.5

    @property
    def is_correct(self) -> Flags:
        return np.asarray(self.says_case == self.is_case)

    @property
    def weight(self) -> float:
        """How much of an independent observation each participant is."""
        inflation = CROSS_VALIDATION_INFLATION if self.fold.any() else 1.0
        return 1 / (inflation * self._design_effect())

    def _design_effect(self) -> float:
        """How much likeness within blocks raises the variance of the accuracy or the AUC."""
        if self.blocks is None:
            return 1.0
        ranks = rankdata(self.probability, axis=1) * np.where(self.is_case, 1, -1)
        ratios = [1.0]
        for merit in (self.is_correct.mean(axis=0), ranks.mean(axis=0)):
            usual = np.where(self.is_case, merit[self.is_case].mean(), merit[~self.is_case].mean())
            if (squares := ((merit - usual) ** 2).sum()) > 1e-12:
                ratios.append((np.bincount(self.blocks, merit - usual) ** 2).sum() / squares)
        return max(ratios)

    def by_fold(self) -> list[tuple[Flags, Floats]]:
        """The outcomes and probabilities in each fold of each repeat."""
        return [
            (self.is_case[folds == fold], probability[folds == fold])
            for probability, folds in zip(self.probability, self.fold, strict=True)
            for fold in np.unique(folds)
        ]

    @property
    def auc(self) -> float:
        """The mean over folds. Pooling would compare the votes of different forests."""
        return float(np.mean([area_under_curve(*fold) for fold in self.by_fold()]))


def area_under_curve(is_case: Flags, score: Floats) -> float:
    """The share of case and control pairs in which the case scores higher; a tie counts half."""
    controls, cases = np.sort(score[~is_case]), score[is_case]
    beaten = controls.searchsorted(cases, "left") + controls.searchsorted(cases, "right")
    return float(beaten.mean()) / (2 * len(controls))


def mean_roc(folds: list[tuple[Flags, Floats]]) -> tuple[Floats, Floats]:
    """False and true positive rates of the folds' average curve, whose area is the mean AUC."""
    inner = (np.arange(1000) + 0.5) / 1000
    heights = [np.interp(inner, *roc_curve(*fold)[:2]) for fold in folds]
    return np.r_[0, inner, 1], np.r_[0, np.mean(heights, axis=0), 1]


def score(predictions: Predictions) -> dict[str, float]:
    """Every test characteristic. Repeats steady the estimates, and never narrow the intervals."""
    is_case, correct = predictions.is_case, predictions.is_correct
    n_cases, n_controls = (predictions.weight * int(who.sum()) for who in (is_case, ~is_case))
    n = n_cases + n_controls
    accuracy, base_rate = float(correct.mean()), max(n_cases, n_controls) / n
    sensitivity, specificity = (float(correct[:, who].mean()) for who in (is_case, ~is_case))
    auc = predictions.auc
    estimates = {
        "accuracy": wilson_interval(accuracy, n),
        "sensitivity": wilson_interval(sensitivity, n_cases),
        "specificity": wilson_interval(specificity, n_controls),
        "auc": auc_interval(auc, n_cases, n_controls),
        "lr_positive": ratio_interval(sensitivity, n_cases, 1 - specificity, n_controls),
        "lr_negative": ratio_interval(1 - sensitivity, n_cases, specificity, n_controls),
    }
    return {
        **{name: values[0] for name, values in estimates.items()},
        **{
            f"{name}_{end}": value
            for name, values in estimates.items()
            for end, value in zip(("low", "high"), values[1:], strict=True)
        },
        "base_rate": base_rate,
        "p_accuracy": binomial_tail(accuracy * n, n, base_rate),
        "p_auc": float(ndtr((0.5 - auc) / math.sqrt(_auc_variance(0.5, n_cases, n_controls)))),
    }


def mcnemar(first: Predictions, second: Predictions) -> dict[str, float]:
    """The exact test on the people whom only one set gets right, averaged over repeats."""
    repeats = len(first.probability)
    only_first = float((first.is_correct & ~second.is_correct).sum()) / repeats
    only_second = float((second.is_correct & ~first.is_correct).sum()) / repeats
    more, both = max(only_first, only_second), only_first + only_second
    weight = min(first.weight, second.weight)
    return {
        "accuracy_difference": (only_first - only_second) / len(first.is_case),
        "auc_difference": first.auc - second.auc,
        "only_first_correct": only_first,
        "only_second_correct": only_second,
        "p": min(1.0, 2 * binomial_tail(more * weight, both * weight, 0.5)),
    }


def binomial_tail(successes: float, n: float, rate: float) -> float:
    """The chance of at least this many successes; counts may be fractional."""
    return float(betainc(successes, n - successes + 1, rate)) if successes > 0 else 1.0


def wilson_interval(share: float, n: float) -> tuple[float, float, float]:
    return _score_interval(share, lambda truth: truth * (1 - truth) / n)


def auc_interval(auc: float, n_cases: float, n_controls: float) -> tuple[float, float, float]:
    return _score_interval(auc, lambda truth: _auc_variance(truth, n_cases, n_controls))


def ratio_interval(
    top: float, n_top: float, bottom: float, n_bottom: float
) -> tuple[float, float, float]:
    """A ratio of two shares, with its interval on the log scale. NaN where it has none."""
    if bottom == 0:
        return math.nan, math.nan, math.nan
    ratio = top / bottom
    if top == 0 or top == bottom == 1:
        return ratio, math.nan, math.nan
    spread = Z_95 * math.sqrt((1 - top) / (top * n_top) + (1 - bottom) / (bottom * n_bottom))
    return ratio, ratio * math.exp(-spread), ratio * math.exp(spread)


def _auc_variance(auc: float, n_cases: float, n_controls: float) -> float:
    """Hanley and McNeil's variance, made symmetric in the groups. At 0.5 it is Mann-Whitney's."""
    others = (n_cases + n_controls) / 2 - 1
    shared = (1 - auc) / (2 - auc) + auc / (1 + auc)
    return auc * (1 - auc) * (1 + others * shared) / (n_cases * n_controls)


def _score_interval(
    estimate: float, variance: Callable[[float], float]
) -> tuple[float, float, float]:
    """The estimate, and the lowest and highest true values that lie within 1.96 SD of it."""

    def limit(side: int, end: float) -> float:
        def excess(truth: float) -> float:
            return side * (truth - estimate) - Z_95 * math.sqrt(variance(truth))

        start = min(max(estimate, 1e-9), 1 - 1e-9)  # the variance vanishes at 0 and 1
        return end if estimate == end else float(brentq(excess, start, end))

    return estimate, limit(-1, 0.0), limit(1, 1.0)
