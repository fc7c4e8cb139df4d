"""Running the learners across the range of each parameter."""

from dataclasses import dataclass
from functools import cache

import numpy as np
import pandas as pd

from pstop.analyses.behavior.maths.go_times import GoTimes
from pstop.common.arrays import Floats
from pstop.learners.sequences import Sequences, sequence_numbers
from pstop.learners.settings import LearnerSettings

# Each of a hundred learners steps through every trial in turn. No real run is nearly this long.
MAX_SEQUENCE_LENGTH = 5000

GRIDS: dict[str, Floats] = {
    "alpha": np.arange(2, 39) / 40,
    "prior_mean": np.arange(1, 20, 2) / 20,
    "prior_scale": np.array([1.0, 2, 5, 10, 20, 50, 100]),
    "learning_rate": np.concatenate([np.arange(1, 10) / 100, np.arange(2, 20) / 20]),
    "delay_ratio": np.outer(10.0 ** np.arange(-4, 2), [1, 2, 3, 5]).ravel().round(4),
}


@dataclass(frozen=True)
class Scan:
    """One parameter's grid, with the other parameters as they are set."""

    sums: Floats  # (values, 3, people with enough go trials, folds), from `GoTimes.sums`
    agreement: Floats  # (values, everyone): the correlation with the regressor in use


class Scanner:
    """Holds a trial table with beliefs, so that a scan that two analyses need runs only once."""

    def __init__(self, trials: pd.DataFrame, settings: LearnerSettings) -> None:
        numbers = sequence_numbers(trials, across_runs=settings.carry_over)
        is_early = trials.groupby(numbers).cumcount() < MAX_SEQUENCE_LENGTH
        self.is_whole = bool(is_early.all())
        trials = trials if self.is_whole else trials[is_early].reset_index(drop=True)
        self.trials, self.settings = trials, settings
        self.go = GoTimes(trials)
        self._sequences = Sequences(trials, carry_over=settings.carry_over)
        self._person, self.everyone = pd.factorize(trials["participant_id"], sort=True)
        self._order = np.argsort(self._person, kind="stable")
        self._lengths = np.bincount(self._person)
        self._starts = np.cumsum(self._lengths) - self._lengths
        self.scan = cache(self._scan)

    def regressor(self, **values: float | str) -> Floats:
        """The column that these parameters shape, with the others as they are set."""
        if "delay_ratio" in values:
            drift = float(values["delay_ratio"]) * self.settings.delay_r
            return self._sequences.expected_ssd(self.settings.model_copy(update={"delay_q": drift}))
        model = "delta" if "learning_rate" in values else "dbm"
        return self._sequences.p_stop(self.settings.model_copy(update={"model": model} | values))

    def _scan(self, parameter: str) -> Scan:
        column = "expected_ssd" if parameter == "delay_ratio" else "p_stop"
        in_use = self._centred(self.trials[column].to_numpy(float))
        length_in_use = self._length(in_use)
        sums, agreement = [], []
        for value in GRIDS[parameter].tolist():
            regressor = self.regressor(**{parameter: value})
            sums.append(self.go.sums(regressor))
            centred = self._centred(regressor)
            product = np.add.reduceat(centred * in_use, self._starts)
            agreement.append(product / (self._length(centred) * length_in_use))
        return Scan(np.array(sums), np.array(agreement))

    def _centred(self, values: Floats) -> Floats:
        values = values[self._order]
        means = np.add.reduceat(values, self._starts) / self._lengths
        return values - np.repeat(means, self._lengths)

    def _length(self, centred: Floats) -> Floats:
        """NaN for a constant regressor, which correlates with nothing."""
        length = np.sqrt(np.add.reduceat(centred * centred, self._starts))
        return np.where(length > 1e-9, length, np.nan)
