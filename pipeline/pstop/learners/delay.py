"""The Kalman filter that tracks the stop-signal delay."""

import numpy as np

from pstop.common.arrays import Floats
from pstop.learners.settings import LearnerSettings


class DelayFilter:
    """The delay in seconds that is expected on the coming trial, for one sequence or an array.

    >>> learner = DelayFilter(LearnerSettings())
    >>> for delay in (np.nan, np.nan, 0.2):
    ...     learner.update(delay)
    >>> round(float(learner.expected), 8)
    0.21859504
    """

    def __init__(self, settings: LearnerSettings) -> None:
        self._drift, self._noise = settings.delay_q, settings.delay_r
        self._variance = np.asarray(settings.delay_prior_variance, dtype=np.float64)
        self.expected = np.asarray(settings.delay_prior_mean, dtype=np.float64)

    def update(self, delay: float | Floats) -> None:
        """Pass one trial. NaN brings no observation, and the variance grows all the same."""
        unseen = np.isnan(delay)
        gain = ~unseen * self._variance / (self._variance + self._noise)
        self.expected = self.expected + gain * np.where(unseen, 0, delay - self.expected)
        self._variance = (1 - gain) * self._variance + self._drift

    def skip(self, n_trials: int) -> None:
        """Pass several go trials at once."""
        self._variance = self._variance + n_trials * self._drift


def expected_delays(delays: Floats, settings: LearnerSettings) -> Floats:
    """The expected delay before each trial. Both arrays are (sequences, trials)."""
    learner = DelayFilter(settings)
    expected = np.empty(delays.shape[::-1])
    done = 0
    for trial in np.flatnonzero(~np.isnan(delays).all(axis=0)).tolist():
        learner.skip(trial - done)
        expected[done : trial + 1] = learner.expected
        learner.update(delays[:, trial])
        done = trial + 1
    expected[done:] = learner.expected
    return expected.T
