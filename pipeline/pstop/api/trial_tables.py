"""Checking the trial tables and arrays that a notebook passes in."""

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from pstop.common.arrays import Floats
from pstop.common.vocabulary import OUTCOMES
from pstop.errors import InputError, suggest
from pstop.learners.sequences import sequence_numbers

MAX_SECONDS = 60  # a longer response time or delay is in another unit


def as_numbers(values: ArrayLike, name: str) -> Floats:
    """An array of floats with the trials on its last axis, and NaN for what is missing."""
    try:
        if isinstance(values, pd.Series | pd.DataFrame):
            return values.to_numpy(np.float64, na_value=np.nan)
        numbers = np.asarray(values, np.float64)
    except (TypeError, ValueError) as error:
        raise InputError(f"{name} must hold numbers, in rows of equal length: {error}") from None
    if numbers.ndim == 0:
        raise InputError(f"{name} is a single value. Give one value for each trial.")
    return numbers


def as_seconds(values: ArrayLike, name: str) -> Floats:
    seconds = as_numbers(values, name)
    if (too_long := np.abs(seconds) > MAX_SECONDS).any():
        raise InputError(f"{name} holds {seconds[too_long][0]:g}. Give it in seconds.")
    return seconds


def checked_trials(trials: pd.DataFrame) -> pd.DataFrame:
    """The table with both time columns, and with each run in order of `onset` if it has one."""
    if not isinstance(trials, pd.DataFrame) or "outcome" not in trials:
        raise InputError("trials must be a data frame with an `outcome` column.")
    unknown = trials["outcome"][~trials["outcome"].isin(OUTCOMES)]
    if len(unknown):
        label = unknown.iloc[0]
        raise InputError(f"trials has the outcome {label!r}. {suggest(str(label), OUTCOMES)}")
    for column in trials.columns.intersection(["participant_id", "onset"]):
        if trials[column].isna().any():
            raise InputError(f"trials has rows with no {column}. Fill it in, or drop those rows.")
    times = {
        name: as_seconds(trials[name], name) if name in trials else np.nan
        for name in ("response_time", "stop_signal_delay")
    }
    trials = trials.assign(outcome=trials["outcome"].astype("str"), **times)
    if "onset" not in trials:
        return trials
    onsets, runs = as_numbers(trials["onset"], "onset"), sequence_numbers(trials, across_runs=False)
    order = np.lexsort((onsets, runs))
    if ((np.diff(onsets[order]) == 0) & (np.diff(runs[order]) == 0)).any():
        raise InputError(
            "trials has two rows of one run with the same onset. Remove repeated rows, and tell "
            "runs apart with the columns participant_id, session and run."
        )
    return trials.iloc[order]
