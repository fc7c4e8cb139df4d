"""The built-in accounts of P(stop). Each maps (sequences, trials) of stop flags to beliefs."""

from collections.abc import Callable

import numpy as np

from pstop.common.arrays import Flags, Floats
from pstop.learners.dbm import dbm_belief
from pstop.learners.settings import LearnerName, LearnerSettings


def _dynamic_belief(is_stop: Flags, settings: LearnerSettings) -> Floats:
    return dbm_belief(is_stop, settings.alpha, settings.prior_mean, settings.prior_scale)


def _fixed_belief(is_stop: Flags, settings: LearnerSettings) -> Floats:
    return np.full(is_stop.shape, settings.prior_mean)


def _delta_rule(is_stop: Flags, settings: LearnerSettings) -> Floats:
    belief = _fixed_belief(is_stop.T, settings)
    for trial, stop in enumerate(is_stop.T[:-1]):
        belief[trial + 1] = belief[trial] + settings.learning_rate * (stop - belief[trial])
    return belief.T


def _previous_trial(is_stop: Flags, settings: LearnerSettings) -> Floats:
    """The prior, updated by the last trial alone."""
    belief = _fixed_belief(is_stop, settings)
    belief[:, 1:] += (is_stop[:, :-1] - settings.prior_mean) / (settings.prior_scale + 1)
    return belief


LEARNERS: dict[LearnerName, Callable[[Flags, LearnerSettings], Floats]] = {
    "dbm": _dynamic_belief,
    "delta": _delta_rule,
    "previous": _previous_trial,
    "fixed": _fixed_belief,
}
LEARNER_TITLES: dict[str, str] = {
    "dbm": "Dynamic Belief Model",
    "delta": "delta rule",
    "previous": "previous-trial model",
    "fixed": "fixed belief",
}
