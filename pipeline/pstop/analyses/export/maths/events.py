"""One visit's two GLMs, as a height for each trial and regressor."""

import re
from collections.abc import Iterator
from dataclasses import dataclass

import pandas as pd

from pstop.analyses.first_level.maths.contrasts import Weights, contrast_weights
from pstop.analyses.first_level.maths.regressors import Regressors, TrialRegressors
from pstop.analyses.first_level.settings import FirstLevelSettings


@dataclass(frozen=True)
class Model:
    """The regressors that are not zero throughout, and the contrasts that have enough trials."""

    regressors: tuple[str, ...]
    contrasts: dict[str, Weights]


@dataclass(frozen=True, eq=False)
class WeightedEvents:
    """A regressor that both models have is the same in both."""

    trials: pd.DataFrame
    heights: pd.DataFrame  # (trials, regressors), with the index of `trials`; some are all 0
    duration: float  # of every trial, in seconds
    models: dict[str, Model]

    @property
    def runs(self) -> list[str]:
        return list(self.trials["run"].unique())

    @property
    def regressors(self) -> list[str]:
        """Those of either model."""
        return list(dict.fromkeys(n for model in self.models.values() for n in model.regressors))

    def in_run(self, run: str) -> tuple[pd.DataFrame, pd.DataFrame]:
        """The trials of one run, and their heights."""
        rows = self.trials["run"] == run
        return self.trials[rows], self.heights[rows]

    def pulses(self, run: str, regressor: str) -> Iterator[tuple[float, float]]:
        """The onset and height of each of a run's trials that enters the regressor."""
        rows = (self.trials["run"].to_numpy() == run) & (self.heights[regressor].to_numpy() != 0)
        onsets, heights = self.trials["onset"].to_numpy(), self.heights[regressor].to_numpy()
        return zip(onsets[rows].tolist(), heights[rows].tolist(), strict=True)


def weigh_events(
    trials: pd.DataFrame, settings: FirstLevelSettings, duration: float
) -> WeightedEvents:
    """From a trial table with beliefs. Modulators are centred over all of its runs."""
    trials = trials.reset_index(drop=True)
    # The papers' expectation model spans the same columns as the centred one, and so gives the
    # same contrasts, but its weights would differ from person to person.
    centred = settings.model_copy(update={"design": "default"})
    built = {
        "expectation": _canonical(TrialRegressors(trials, centred).expectation()),
        "prediction_error": _canonical(TrialRegressors(trials, settings).prediction_error()),
    }
    wanted = {
        name: {_plain(regressor): weight for regressor, weight in weights.items()}
        for name, weights in contrast_weights(settings).items()
    }
    models = {}
    for name, columns in built.items():
        present = tuple(key for key, column in columns.items() if column.heights.any())
        usable = {key for key in present if columns[key].n_trials >= settings.min_trials}
        contrasts = {key: each for key, each in wanted.items() if each and set(each) <= usable}
        wanted = {key: each for key, each in wanted.items() if not set(each) <= set(columns)}
        models[name] = Model(present, contrasts)
    every = built["expectation"] | built["prediction_error"]
    heights = pd.DataFrame({name: column.heights for name, column in every.items()}, trials.index)
    return WeightedEvents(trials, heights, duration, models)


def _canonical(regressors: Regressors) -> Regressors:
    return {
        _plain(name): column for name, column in regressors.items() if column.basis == "canonical"
    }


def _plain(name: str) -> str:
    """A user's column becomes part of file names, commands and formulas."""
    return re.sub(r"[^A-Za-z0-9]", "_", name)
