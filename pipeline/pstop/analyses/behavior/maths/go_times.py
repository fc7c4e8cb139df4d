"""Regressions of go RT on one predictor at a time, for all participants at once."""

import numpy as np
import pandas as pd

from pstop.common.arrays import Floats

MIN_TRIALS = 10
N_FOLDS = 5

_SMALLEST_VARIANCE = 1e-20  # below it, a predictor varies by rounding alone


class GoTimes:
    """The correct go responses of everyone who has enough of them.

    Each person's responses are cut into consecutive folds. Response times drift slowly, so
    interleaved folds would not be independent, and would favour any slow predictor.
    """

    def __init__(self, trials: pd.DataFrame) -> None:
        trials = trials.reset_index(drop=True)
        times = trials["response_time"].where(trials["outcome"] == "go").dropna()
        by_person = times.groupby(trials["participant_id"])
        is_enough = by_person.transform("size") >= MIN_TRIALS
        times = times[is_enough & (by_person.transform("max") > by_person.transform("min"))]
        person, self.participants = pd.factorize(trials["participant_id"][times.index], sort=True)
        order = np.argsort(person, kind="stable")
        self.n_trials = np.bincount(person)
        self._rows, self._person = times.index.to_numpy()[order], person[order]
        self._starts = np.cumsum(self.n_trials) - self.n_trials
        places = np.arange(N_FOLDS) * self.n_trials[:, None] // N_FOLDS
        self._fold_starts = (self._starts[:, None] + places).ravel()
        self._y = self._centre(times.to_numpy(float)[order])
        self._counts, self._y_sums, self._y_squares = (self._sum(self._y**k) for k in range(3))

    def sums(self, predictor: Floats) -> Floats:
        """All that the regressions need of a column of the trial table: (3, people, folds).

        A missing value counts as the person's mean, as it does in the first-level design.
        """
        x = self._centre(predictor[self._rows])
        return np.array([self._sum(x), self._sum(x * x), self._sum(x * self._y)])

    def correlation(self, sums: Floats) -> Floats:
        """Each person's correlation of RT with the predictor; 0 where the predictor is constant."""
        _, squares, products = sums.sum(axis=-1)
        scale = np.sqrt(squares * self._y_squares.sum(axis=-1))
        return _ratio(products, scale, squares > _SMALLEST_VARIANCE * self.n_trials)

    def cross_validate(self, sums: Floats) -> tuple[Floats, Floats]:
        """For each person and fold: R² in the other folds, and the squared error in this one."""
        held = np.array([self._counts, self._y_sums, self._y_squares, *sums])
        n, y, yy, x, xx, xy = held.sum(axis=-1, keepdims=True) - held
        spread, covariance = xx - x * x / n, xy - x * y / n
        # The subtraction leaves rounding error where all of the variance is in the held fold.
        floor = _SMALLEST_VARIANCE * n + 1e-12 * sums[1].sum(axis=-1, keepdims=True)
        slope = _ratio(covariance, spread, spread > floor)
        y_spread = yy - y * y / n
        y_varies = y_spread > _SMALLEST_VARIANCE * n + 1e-12 * yy
        r_squared = _ratio(slope * covariance, y_spread, y_varies)
        noise = y_spread * np.maximum(1 - r_squared, 1e-9) / (n - 2)
        slope = _shrunk(slope, _ratio(spread, noise, y_varies & (spread > floor)))
        intercept = (y - slope * x) / n
        n, y, yy, x, xx, xy = held
        errors = yy + n * intercept**2 + slope**2 * xx
        errors += 2 * (intercept * slope * x - intercept * y - slope * xy)
        return r_squared, errors

    def _centre(self, values: Floats) -> Floats:
        known = ~np.isnan(values)
        totals = np.add.reduceat(np.where(known, values, 0), self._starts)
        means = totals / np.maximum(np.add.reduceat(known, self._starts, dtype=np.intp), 1)
        return np.where(known, values - means[self._person], 0)

    def _sum(self, values: Floats) -> Floats:
        return np.add.reduceat(values, self._fold_starts).reshape(-1, N_FOLDS)


def _shrunk(slopes: Floats, precision: Floats) -> Floats:
    """Slopes (people, folds), each drawn towards the sample's as far as it is uncertain.

    A person's own slope is so noisy that it predicts worse than none, even under the true learner.
    The variance between people is estimated by moments, from the weighted scatter of the slopes.
    """

    def mean(values: Floats, weights: Floats) -> Floats:
        total = weights.sum(axis=0)
        return _ratio((weights * values).sum(axis=0), total, total > 0)

    n_known = (precision > 0).sum(axis=0)
    excess = (precision * (slopes - mean(slopes, precision)) ** 2).sum(axis=0) - (n_known - 1)
    scale = precision.sum(axis=0) - mean(precision, precision)
    between = _ratio(np.maximum(excess, 0), scale, (n_known > 1) & (scale > 0))
    pull = 1 / (1 + between * precision)
    return pull * mean(slopes, pull * precision) + (1 - pull) * slopes


def _ratio(top: Floats, bottom: Floats, defined: np.ndarray) -> Floats:
    result: Floats = np.divide(top, bottom, out=np.zeros_like(top), where=defined)
    return result
