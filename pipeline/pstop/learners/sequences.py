"""A trial table as the sequences that a learner sees."""

from collections.abc import Callable
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from pstop.common.arrays import Floats
from pstop.common.vocabulary import STOP_OUTCOMES
from pstop.learners.delay import expected_delays
from pstop.learners.learners import LEARNERS
from pstop.learners.settings import LearnerSettings


def sequence_numbers(trials: pd.DataFrame, *, across_runs: bool) -> NDArray[np.intp]:
    """For each row, a number that it shares with the rest of its run, or else of its session."""
    keys = ["participant_id", "session", *([] if across_runs else ["run"])]
    numbers = np.zeros(len(trials), np.intp)
    for key in (key for key in keys if key in trials):
        codes, labels = pd.factorize(trials[key].array, use_na_sentinel=False)
        numbers, _ = pd.factorize(numbers * len(labels) + codes)
    return numbers


class Sequences:
    """Runs a learner over all sequences of a table side by side. Rows are in order of time."""

    def __init__(self, trials: pd.DataFrame, *, carry_over: bool) -> None:
        self.is_stop = trials["outcome"].isin(STOP_OUTCOMES).to_numpy()
        self.numbers = sequence_numbers(trials, across_runs=carry_over)
        delays = trials["stop_signal_delay"].to_numpy(np.float64, na_value=np.nan)
        self._delays = np.where(self.is_stop, delays, np.nan)
        self._blocks = _rows_by_length(self.numbers)

    def p_stop(self, settings: LearnerSettings) -> Floats:
        return self._apply(LEARNERS[settings.model], self.is_stop, settings)

    def expected_ssd(self, settings: LearnerSettings) -> Floats:
        return self._apply(expected_delays, self._delays, settings)

    def _apply(
        self,
        learner: Callable[[Any, LearnerSettings], Floats],
        values: NDArray[Any],
        settings: LearnerSettings,
    ) -> Floats:
        result = np.empty(len(values) + 1)  # the spare element takes the padding
        for rows in self._blocks:
            result[rows] = learner(values[rows], settings)
        return result[:-1]


def _rows_by_length(numbers: NDArray[np.intp]) -> list[NDArray[np.intp]]:
    """Row numbers as (sequences, trials), padded with -1. Padding at most doubles a block."""
    order = np.argsort(numbers, kind="stable")
    lengths = np.bincount(numbers)
    starts = np.cumsum(lengths) - lengths
    size_classes = np.floor(np.log2(lengths.max(initial=1) / lengths))
    blocks = []
    for size_class in set(size_classes):
        chosen = size_classes == size_class
        steps = np.arange(lengths[chosen].max())
        rows = order.take(starts[chosen, None] + steps, mode="clip")
        blocks.append(np.where(steps < lengths[chosen, None], rows, -1))
    return blocks
