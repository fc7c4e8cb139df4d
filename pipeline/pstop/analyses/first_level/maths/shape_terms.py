"""Shape terms: random effects for what a voxel that learns nothing may still do.

P(stop) is nearly a filter of past stop trials, and so is the tail of the response to them. A
response of another shape than the model's is therefore read as a slope, unless it has terms of
its own. Fitted freely, such terms would cost far more precision than they need to, so each column
is scaled by a prior SD, in units of the noise SD, and its coefficient is shrunk accordingly.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cache

import numpy as np
import pandas as pd

from pstop.common.arrays import Flags, Floats
from pstop.common.vocabulary import OUTCOMES, STOP_OUTCOMES

LAG_STEP = 0.25
LAGS = np.arange(-2, 38, LAG_STEP)  # seconds since a trial's onset

# A prior SD and a number of shape components for each kind of term. The SDs are several times a
# strong response, since a bias adds up over participants and noise does not.
_ALL_TRIALS = 4.5, 16
_STOP_TRIALS = 14.0, 24
_STOP_OUTCOME = 3.0, 10
_RARE_OUTCOME = 3.0, 6
_RARE_SLOPE = 10.0, 1  # per SD of the modulator
_TREND = 6.0, 1  # over a whole run
_LATENCY = 4.0, 1  # per second of response time or delay
_TIME_ON_TASK = 20.0, 8  # per second of activity
# A user's modulator may all but equal a change of shape, as "the last trial was a stop" does when
# trials come at a fixed pace. Hardly shrinking the terms then gives a wide error, and not a bias.
OWN_MODULATOR_SCALE = 10
_STOPPING_SECONDS = 0.2
_LONGEST_ACTIVITY = 4.0
_SAME_AS_TIME = 0.98  # a modulator that correlates more with time in the run is that trend


@dataclass(frozen=True, eq=False)
class Term:
    """Each trial adds its height times each of `shapes`, at once or over `lasting` seconds."""

    heights: Floats  # (trials,)
    shapes: Floats  # (LAGS, columns)
    # A contrast of one of these regressors asks about this very effect, so goes without the term.
    rival_of: frozenset[str] = frozenset()
    lasting: Floats | None = None
    # For a term of the mean response: its height on a go trial, a successful and a failed stop.
    by_type: tuple[float, float, float] | None = None


def shape_terms(trials: pd.DataFrame, modulators: tuple[str, ...]) -> list[Term]:
    """The terms for a table of trials. Those that no trial would enter are left out."""
    outcomes = trials["outcome"].to_numpy(object)
    kinds: dict[str, Flags] = {outcome: outcomes == outcome for outcome in OUTCOMES}
    is_stop = np.isin(outcomes, STOP_OUTCOMES)
    terms = [
        *_responses(kinds, is_stop),
        *_slopes_of_rare_outcomes(trials, kinds, modulators),
        *_trends(trials, is_stop, modulators),
        *_time_on_task(trials, kinds),
    ]
    return [term for term in terms if term.heights.any()]


def _responses(kinds: dict[str, Flags], is_stop: Flags) -> Iterator[Term]:
    difference = kinds["stop_error"].astype(float) - kinds["stop_success"]
    yield Term(np.ones(len(is_stop)), _scaled(*_ALL_TRIALS), by_type=(1, 1, 1))
    yield Term(is_stop.astype(float), _scaled(*_STOP_TRIALS), by_type=(0, 1, 1))
    yield Term(difference, _scaled(*_STOP_OUTCOME), by_type=(0, -1, 1))
    for outcome in ("go_error", "go_omission", "go_other", "stop_other"):
        yield Term(kinds[outcome].astype(float), _scaled(*_RARE_OUTCOME), by_type=(0, 0, 0))


def _slopes_of_rare_outcomes(
    trials: pd.DataFrame, kinds: dict[str, Flags], modulators: tuple[str, ...]
) -> Iterator[Term]:
    """Beliefs hold on go errors too. Taking them to be flat there would shrink the slopes."""
    of_go = kinds["go_error"] | kinds["go_omission"] | kinds["go_other"]
    for name in ("p_stop", *modulators):
        values = trials[name].to_numpy(float)
        spread = np.sqrt(np.mean(centred(values, np.isfinite(values)) ** 2)) if len(values) else 0
        for rows in (of_go, kinds["stop_other"]):
            yield Term(centred(values, rows) / (spread or 1), _scaled(*_RARE_SLOPE))


def _trends(trials: pd.DataFrame, is_stop: Flags, modulators: tuple[str, ...]) -> Iterator[Term]:
    """Habituation: go and stop responses may each rise or fall over a run."""
    onsets, runs = trials["onset"].to_numpy(float), trials["run"].to_numpy(object)
    position = np.zeros(len(trials))
    for label in dict.fromkeys(runs):
        own = onsets[runs == label]
        position[runs == label] = (own - own.mean()) / max(np.ptp(own), 1)
    rivals = frozenset(
        name for name in modulators if _follows(trials[name].to_numpy(float), position)
    )
    for rows in (is_stop, ~is_stop):
        yield Term(centred(position, rows), _scaled(*_TREND), rivals)


def _follows(values: Floats, position: Floats) -> bool:
    first, second = (centred(each, np.isfinite(values)) for each in (values, position))
    size = np.linalg.norm(first) * np.linalg.norm(second)
    return bool(abs(first @ second) > _SAME_AS_TIME * size)


def _time_on_task(trials: pd.DataFrame, kinds: dict[str, Flags]) -> Iterator[Term]:
    """Activity that lasts until the response, or until stopping ends, or that grows with either."""
    response = trials["response_time"].to_numpy(float)
    delay = trials["stop_signal_delay"].to_numpy(float)
    of_response = frozenset({"response_time", "go_response_time"})
    of_delay = frozenset({"stop_signal_delay"})
    for outcome in ("go", "stop_error"):
        yield Term(centred(response, kinds[outcome]), _scaled(*_LATENCY), of_response)
    for outcome in ("stop_success", "stop_error"):
        yield Term(centred(delay, kinds[outcome]), _scaled(*_LATENCY), of_delay)
    seconds = np.where(np.isfinite(response), response, delay + _STOPPING_SECONDS)
    if (known := np.isfinite(seconds)).any():
        seconds = np.where(known, seconds, np.median(seconds[known])).clip(0, _LONGEST_ACTIVITY)
        yield Term(np.ones(len(trials)), _scaled(*_TIME_ON_TASK), of_response | of_delay, seconds)


def centred(values: Floats, rows: Flags) -> Floats:
    """Values minus their mean over the valid ones among `rows`, and zero elsewhere."""
    valid = rows & np.isfinite(values)
    # Rounding would leave a constant column slightly off zero, and it would be fitted.
    if not valid.any() or np.ptp(values[valid]) == 0:
        return np.zeros(len(values))
    return np.where(valid, values - values[valid].mean(), 0)


def _scaled(prior_sd: float, n_components: int) -> Floats:
    return prior_sd * shape_components()[:, :n_components]


@cache
def shape_components() -> Floats:
    """(LAGS, components): principal components of responses with a peak of 1, times their RMS.

    The family is double gammas that peak from 2 to 7.5 s, rise steeply or slowly, and have an
    undershoot of -10 to 40% from 4 to 18 s later. Smooth wiggles of 5% stand for other shapes.
    """
    # An additive sequence spreads members evenly, and does not depend on a random generator.
    spread = np.arange(1, 801)[:, None] * np.sqrt([2, 3, 5, 7, 11, 13]) % 1
    low, high = np.array([(2, 7.5), (1, 6.5), (1.2, 3.2), (4, 18), (2, 6), (-0.1, 0.4)]).T
    peak, rise, width, wait, dip_width, depth = (low + spread * (high - low)).T[:, :, None]
    rise = np.minimum(rise, peak + 1.5)
    seconds = np.maximum(LAGS - (peak - rise), 1e-9)

    def gamma(mode: Floats, sd: Floats) -> Floats:
        power = np.maximum((mode / sd) ** 2, 0.3)
        exponent: Floats = power * (np.log(seconds / mode) + 1 - seconds / mode)
        return np.exp(np.maximum(exponent, -50))

    family = gamma(rise, width) - depth * gamma(rise + wait, dip_width)
    family /= family.max(axis=1, keepdims=True)
    wiggle = 0.05 * np.interp(LAGS, [-2, 2, 8, 36], [0, 1, 1, 0])
    smooth = np.outer(wiggle, wiggle) * np.exp(-np.minimum((LAGS[:, None] - LAGS) ** 2 / 8, 50))
    variances, directions = np.linalg.eigh(family.T @ family / len(family) + smooth)
    return np.asarray((directions * np.sqrt(np.abs(variances)))[:, ::-1])


class LagSampler:
    """Sums any response, given at `LAGS`, over one run's trials at the times of its volumes."""

    def __init__(self, onsets: Floats, volume_times: Floats) -> None:
        self._n_volumes = len(volume_times)
        first, last = np.searchsorted(volume_times, onsets + LAGS[[0, -1], None])
        self._trials = np.repeat(np.arange(len(onsets)), last - first)
        offsets = last - np.cumsum(last - first)
        self._volumes = np.arange(len(self._trials)) + offsets[self._trials]
        self._lags = volume_times[self._volumes] - onsets[self._trials]

    def summed(self, heights: Floats, shapes: Floats, lasting: Floats | None = None) -> Floats:
        """(volumes, columns of `shapes`). With `lasting`, each trial's activity takes that long."""
        if lasting is None:
            return self._weights(heights, self._lags) @ shapes
        start = self._weights(heights, self._lags)
        end = self._weights(heights, self._lags - lasting[self._trials])
        return (start - end) @ (LAG_STEP * (np.cumsum(shapes, axis=0) - shapes / 2))

    def _weights(self, heights: Floats, lags: Floats) -> Floats:
        """(volumes, LAGS), by linear interpolation."""
        position = np.clip((lags - LAGS[0]) / LAG_STEP, 0, len(LAGS) - 1.000001)
        below = position.astype(int)
        cells, own = self._volumes * len(LAGS) + below, heights[self._trials]
        above = own * (position - below)
        size = self._n_volumes * len(LAGS)
        weights = np.bincount(np.r_[cells, cells + 1], np.r_[own - above, above], size)
        return np.reshape(weights, (self._n_volumes, len(LAGS)))
