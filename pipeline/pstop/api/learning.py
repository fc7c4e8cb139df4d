"""The learners, on arrays and trial tables."""

import math

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from pstop.api.trial_tables import as_numbers, as_seconds, checked_trials
from pstop.common.arrays import Floats
from pstop.config.load import validated
from pstop.errors import InputError
from pstop.learners import beliefs
from pstop.learners.dbm import dbm_belief
from pstop.learners.delay import expected_delays
from pstop.learners.settings import LearnerSettings


def dynamic_belief(
    is_stop: ArrayLike, *, alpha: float = 0.8, prior_mean: float = 0.25, prior_scale: float = 10
) -> Floats:
    """P(stop) before each trial, under the Dynamic Belief Model.

    Parameters
    ----------
    is_stop : array_like, shape (..., trials)
        1 on stop trials and 0 on go trials. Each row is a sequence of its own; many rows in one
        array are much faster than a loop.
    alpha : float
        The probability that the stop rate stays as it was.
    prior_mean, prior_scale : float
        The mean of the Beta prior, and its a + b.

    Returns
    -------
    ndarray, shape (..., trials)
        Probabilities.

    Examples
    --------
    >>> dynamic_belief([0, 0, 1, 0]).round(4)
    array([0.25  , 0.2318, 0.2196, 0.2772])
    """
    keywords = {"alpha": alpha, "prior_mean": prior_mean, "prior_scale": prior_scale}
    learner = validated(LearnerSettings, keywords)
    values = as_numbers(is_stop, "is_stop")
    stops = values == 1
    if (odd := ~stops & (values != 0)).any():
        raise InputError(f"is_stop holds {values[odd][0]:g}. Give 1 for stop and 0 for go trials.")
    p_stop = dbm_belief(_as_rows(stops), learner.alpha, learner.prior_mean, learner.prior_scale)
    return p_stop.reshape(stops.shape)


def expected_delay(
    delays: ArrayLike,
    *,
    delay_q: float = 0.03,
    delay_r: float = 0.15,
    delay_prior_mean: float = 0.35,
    delay_prior_variance: float = 1,
) -> Floats:
    """The stop-signal delay that a Kalman filter expects before each trial.

    Parameters
    ----------
    delays : array_like, shape (..., trials)
        In seconds, with NaN on go trials. Each row is a sequence of its own.
    delay_q, delay_r : float
        The variance gained between trials, and that of an observed delay, in s².
    delay_prior_mean, delay_prior_variance : float
        The first trial's expectation in seconds, and its variance in s².

    Returns
    -------
    ndarray, shape (..., trials)
        In seconds.

    Examples
    --------
    >>> expected_delay([np.nan, np.nan, 0.2, np.nan]).round(4)
    array([0.35  , 0.35  , 0.35  , 0.2186])
    """
    keywords = {
        "delay_q": delay_q,
        "delay_r": delay_r,
        "delay_prior_mean": delay_prior_mean,
        "delay_prior_variance": delay_prior_variance,
    }
    seconds = as_seconds(delays, "delays")
    expected = expected_delays(_as_rows(seconds), validated(LearnerSettings, keywords))
    return expected.reshape(seconds.shape)


def add_beliefs(trials: pd.DataFrame, **learner: object) -> pd.DataFrame:
    """Add the learner's beliefs and prediction errors to a trial table.

    Parameters
    ----------
    trials : DataFrame
        A row for each trial, with `outcome`. It may have `participant_id`, `session`, `run`, and
        `onset` and `stop_signal_delay` in seconds. Without `onset`, rows are in order of time.
    **learner
        Keys of `[learner]`.

    Returns
    -------
    DataFrame
        A copy with `p_stop`, `spe`, `upe`, and `expected_ssd` in seconds.
    """
    return beliefs.add_beliefs(checked_trials(trials), validated(LearnerSettings, learner))


def _as_rows(values: np.ndarray) -> np.ndarray:
    return values.reshape(math.prod(values.shape[:-1]), values.shape[-1])
