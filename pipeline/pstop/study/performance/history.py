"""What came before each trial. History never reaches back into an earlier run."""

import numpy as np
import pandas as pd

from pstop.common.vocabulary import STOP_OUTCOMES
from pstop.learners.sequences import sequence_numbers

# The last three trials, oldest first. Stops grow more recent and more frequent along the list.
PATTERNS = ("GGG", "SGG", "GSG", "SSG", "GGS", "SGS", "GSS", "SSS")
PREVIOUS_OUTCOMES = ("go", "stop_success", "stop_error")

_MAX_GO_TRIALS_BETWEEN = 3


def with_history(trials: pd.DataFrame) -> pd.DataFrame:
    """A copy with `previous_outcome`, `previous_ssd`, `pattern` and `recent_ssd`.

    `recent_ssd` is the mean delay of the last two stop trials. It is given straight after a stop
    trial, and only where at most three go trials lay between the two.
    """
    trials = trials.reset_index(drop=True)
    runs = pd.Series(sequence_numbers(trials, across_runs=False))
    is_stop = trials["outcome"].isin(STOP_OUTCOMES)
    delays = trials["stop_signal_delay"].where(is_stop)
    stops = is_stop.astype(float).groupby(runs)
    pattern = 4 * stops.shift(1) + 2 * stops.shift(2) + stops.shift(3)

    last_two = (delays + delays[is_stop].groupby(runs).shift()) / 2
    spacing = stops.cumcount()[is_stop].groupby(runs).diff().reindex(trials.index)
    return trials.assign(
        previous_outcome=trials["outcome"].groupby(runs).shift(),
        previous_ssd=delays.groupby(runs).shift(),
        pattern=pd.Categorical.from_codes(pattern.fillna(-1).astype(np.int8), pd.Index(PATTERNS)),
        recent_ssd=last_two.where(spacing <= _MAX_GO_TRIALS_BETWEEN + 1).groupby(runs).shift(),
    )


def timed_go_trials(trials: pd.DataFrame) -> pd.DataFrame:
    """The correct go trials that have a response time."""
    return trials[(trials["outcome"] == "go") & trials["response_time"].notna()]


def scored_stop_trials(trials: pd.DataFrame) -> pd.DataFrame:
    """The successful and failed stops, with `error` as 0 or 1."""
    stops = trials[trials["outcome"].isin(["stop_success", "stop_error"])]
    return stops.assign(error=(stops["outcome"] == "stop_error").astype(float))
