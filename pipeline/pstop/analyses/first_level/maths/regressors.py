"""Which trials enter each regressor of the two GLMs, and with what height."""

from dataclasses import dataclass, field, replace

import numpy as np
import pandas as pd

from pstop.analyses.first_level.maths.shape_terms import centred
from pstop.analyses.first_level.settings import FirstLevelSettings
from pstop.common.arrays import Flags, Floats
from pstop.common.vocabulary import OUTCOMES
from pstop.errors import InputError, suggest

TRIAL_TYPES = ("go", "stop_success", "stop_error")


@dataclass(frozen=True)
class Regressor:
    """A height for every trial, and how many trials inform the coefficient."""

    heights: Floats
    n_trials: int
    trials_of: str  # what `n_trials` counts, for messages
    basis: str = "canonical"
    unit: float = 1.0  # the coefficient times this is in percent signal change
    outcome: str | None = None  # whose mean response this is part of; None for a modulator
    # Other coefficients to add, with these weights, so that a level holds at the mean P(stop).
    adding: dict[str, float] = field(default_factory=dict)


Regressors = dict[str, Regressor]


class TrialRegressors:
    """Builds the regressors of both models from one trial table."""

    def __init__(self, trials: pd.DataFrame, settings: FirstLevelSettings) -> None:
        self._trials = trials
        self._settings = settings
        outcomes = trials["outcome"].to_numpy(dtype=object)
        self._is: dict[str, Flags] = {outcome: outcomes == outcome for outcome in OUTCOMES}
        self._stop = self._is["stop_success"] | self._is["stop_error"]
        self._modelled = self._is["go"] | self._stop
        self._as_papers = settings.design == "papers"
        self.notes: list[str] = []
        others = [outcome for outcome in OUTCOMES if outcome not in TRIAL_TYPES]
        self._shared = self._events(others) | self._covariates()

    def expectation(self) -> Regressors:
        """The three trial types, and each of them modulated by P(stop)."""
        p_stop = self._column("p_stop")
        mean = float(p_stop[self._modelled].mean()) if self._modelled.any() else 1.0
        # One centre for all types, so that they are compared at the same P(stop).
        modulator = p_stop if self._as_papers else p_stop - mean
        slopes = {
            f"{kind}_p_stop": self._on(kind, np.where(self._is[kind], modulator, 0))
            for kind in TRIAL_TYPES
        }
        levels = self._events(TRIAL_TYPES, mean if self._as_papers else 1)
        if self._as_papers:
            for kind in TRIAL_TYPES:
                levels[kind] = replace(levels[kind], adding={f"{kind}_p_stop": mean})
        return levels | slopes | self._shared

    def prediction_error(self) -> Regressors:
        """SPE and UPE across the three trial types."""
        # Telling SPE from UPE takes go trials and stop trials, of either outcome.
        scarcest = min((int(self._is["go"].sum()), "go"), (int(self._stop.sum()), "stop"))
        if self._as_papers:
            context = {"error": self._on("stop_error", self._is["stop_error"].astype(float))}
            heights = {name: self._column(name) * self._modelled for name in ("spe", "upe")}
        else:
            context = self._events(TRIAL_TYPES)
            heights = {name: self._centred_by_type(self._column(name)) for name in ("spe", "upe")}
        errors = {name: Regressor(values, *scarcest) for name, values in heights.items()}
        return context | errors | self._shared

    def _events(self, outcomes: list[str] | tuple[str, ...], height: float = 1) -> Regressors:
        regressors = {}
        for outcome in outcomes:
            heights, count = self._is[outcome] * height, int(self._is[outcome].sum())
            level = Regressor(1.0 * heights, count, outcome, unit=height, outcome=outcome)
            regressors[outcome] = level
            for basis in self._settings.derivatives:
                regressors[f"{outcome}_{basis}"] = replace(level, basis=basis)
        return regressors

    def _covariates(self) -> Regressors:
        regressors = {}
        for name, column, rows, kind in (
            ("go_response_time", "response_time", self._is["go"], "go"),
            ("stop_signal_delay", "stop_signal_delay", self._stop, "stop"),
        ):
            if column not in self._settings.modulators:
                values = self._column(column)
                count = self._count_valid(values, rows, column, kind)
                regressors[name] = Regressor(centred(values, rows), count, kind)
        for column in self._settings.modulators:
            values = self._column(column)
            count = self._count_valid(values, self._modelled, column, "modelled")
            regressors[column] = Regressor(self._centred_by_type(values), count, f"valid {column}")
        return regressors

    def _on(self, outcome: str, heights: Floats) -> Regressor:
        return Regressor(heights, int(self._is[outcome].sum()), outcome)

    def _centred_by_type(self, values: Floats) -> Floats:
        return np.asarray(sum(centred(values, self._is[kind]) for kind in TRIAL_TYPES))

    def _count_valid(self, values: Floats, rows: Flags, column: str, kind: str) -> int:
        total, valid = int(rows.sum()), int(np.isfinite(values[rows]).sum())
        if total and not valid:
            self.notes.append(f"No {kind} trial has a {column}, so that regressor is left out.")
        elif valid < total:
            self.notes.append(
                f"{total - valid} of {total} {kind} trials have no {column} and add no modulation."
            )
        return valid

    def _column(self, name: str) -> Floats:
        if name not in self._trials:
            raise InputError(
                f"The trials have no column {name!r} to use as a modulator. "
                + suggest(name, map(str, self._trials.columns))
            )
        try:
            return self._trials[name].to_numpy(dtype=float)
        except ValueError as error:
            raise InputError(
                f"The modulator {name!r} must hold numbers ({error}). "
                "Recode that column, or remove it from first_level.modulators."
            ) from None
