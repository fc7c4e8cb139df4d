"""The signal of each brain, by plain convolution or by the balloon model."""

from functools import lru_cache

import numpy as np
import pandas as pd

from pstop.brains.balloon import balloon_response
from pstop.brains.shapes import SHAPE_SECONDS, SHAPES, Shape
from pstop.common.arrays import Floats
from pstop.common.vocabulary import STOP_OUTCOMES

BRAINS = (*SHAPES, "balloon", "time_on_task", "habituation", "adaptation")

# The battery's voxel: its peaks in percent, and the seconds of activity behind them.
GO_PEAK, STOP_PEAK, ACTIVITY = 0.3, 0.8, 0.5

_STEP = 0.02
_LAGS = np.arange(-2, SHAPE_SECONDS + 12, _STEP)
_STOPPING_TIME = 0.22
_HABITUATION = 0.3
_ADAPTATION, _RECOVERY_SECONDS = 0.2, 4


def battery_signal(brain: str, trials: pd.DataFrame, times: Floats) -> Floats:
    """Percent signal change at `times` in a voxel that learns nothing, for one run's trials."""
    is_stop = np.isin(trials["outcome"].to_numpy(object), STOP_OUTCOMES)
    peaks = np.where(is_stop | (brain == "time_on_task"), STOP_PEAK, GO_PEAK)
    return brain_signal(brain, trials, peaks, ACTIVITY, times)


def brain_signal(
    brain: str | Shape, trials: pd.DataFrame, peaks: Floats, duration: float, times: Floats
) -> Floats:
    """One run's signal in one of `BRAINS`, or in a brain that differs only by its shape.

    Parameters
    ----------
    trials : DataFrame
        The run's `onset`, `outcome`, `response_time` and `stop_signal_delay`, in order of time.
    peaks : (trials,) array
        The percent signal change that each trial would reach alone, in a fresh brain.
    duration : float
        Seconds of activity. Under `time_on_task`, `peaks` hold for activity of 0.5 s.
    times : (n,) array
        Seconds from the start of the run.

    Returns
    -------
    (n,) array
        Percent signal change.
    """
    onsets = trials["onset"].to_numpy(float)
    if brain == "balloon":
        return balloon_response(onsets, peaks, duration, times)
    if brain == "time_on_task":
        return convolve_trials(onsets, peaks, ACTIVITY, times, lasting=_time_on_task(trials))
    if brain == "habituation":
        elapsed = onsets - onsets[:1]
        peaks = peaks * (1 - _HABITUATION * elapsed / elapsed.max(initial=_STEP))
    if brain == "adaptation":
        peaks = peaks * _recovered(trials)
    shape = SHAPES.get(brain, SHAPES["spm"]) if isinstance(brain, str) else brain
    return convolve_trials(onsets, peaks, duration, times, shape)


def convolve_trials(
    onsets: Floats,
    peaks: Floats,
    duration: float,
    times: Floats,
    shape: Shape = SHAPES["spm"],
    lasting: Floats | None = None,
) -> Floats:
    """The summed responses at `times` to trials that, alone, would reach the heights `peaks`.

    With `lasting`, activity of that same strength lasts for each trial's own number of seconds.
    """
    integral = _step_response(shape)

    def response(lags: Floats, seconds: Floats | float) -> Floats:
        # An impulse is the shortest boxcar, centred on its onset.
        pad = np.maximum(_STEP - np.asarray(seconds), 0) / 2
        start, end = (np.interp(x, _LAGS, integral) for x in (lags + pad, lags - seconds - pad))
        return np.asarray(start - end)

    # Only pairs of a trial and a time that its response reaches, so that cost stays linear.
    order = np.argsort(times)
    first, last = np.searchsorted(times[order], onsets + _LAGS[[0, -1], None])
    trial = np.repeat(np.arange(len(onsets)), last - first)
    time = order[np.arange(len(trial)) + (last - np.cumsum(last - first))[trial]]
    values = response(times[time] - onsets[trial], duration if lasting is None else lasting[trial])
    summed = np.bincount(time, values * peaks[trial], len(times))
    return np.asarray(summed / response(_LAGS, duration).max())


@lru_cache(maxsize=32)
def _step_response(shape: Shape) -> Floats:
    return np.cumsum(shape(_LAGS - _STEP / 2))


def _time_on_task(trials: pd.DataFrame) -> Floats:
    """Until the response, else until stopping ends, else as long as a typical response takes."""
    response = trials["response_time"].to_numpy(float)
    stopped = trials["stop_signal_delay"].to_numpy(float) + _STOPPING_TIME
    seconds = np.where(np.isfinite(response), response, stopped)
    known = np.isfinite(seconds)
    return np.where(known, seconds, np.median(seconds[known]) if known.any() else ACTIVITY)


def _recovered(trials: pd.DataFrame) -> Floats:
    """The share of its full response that each trial gives, after the last stop trial."""
    stops = np.flatnonzero(np.isin(trials["outcome"].to_numpy(object), STOP_OUTCOMES))
    waits = np.diff(trials["onset"].to_numpy(float)[stops], prepend=-np.inf)
    shares = np.ones(len(trials))
    shares[stops] -= _ADAPTATION * np.exp(-waits / _RECOVERY_SECONDS)
    return shares
