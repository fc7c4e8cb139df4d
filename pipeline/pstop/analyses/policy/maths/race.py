"""The independent race between a go and a stop process."""

from dataclasses import dataclass
from numbers import Real

import numpy as np
import pandas as pd

from pstop.analyses.policy.maths.policy import (
    MAX_SIMULATED_TRIALS,
    seeded,
    trial_table,
    whole_number,
)
from pstop.analyses.policy.maths.trials import Responses
from pstop.analyses.policy.settings import RaceSettings
from pstop.common.arrays import Floats
from pstop.errors import InputError

_FASTEST = 0.1  # seconds; no response to a cue comes sooner


@dataclass(frozen=True)
class Race:
    """The race model, as notebooks see it."""

    settings: RaceSettings

    def simulate(self, n_trials: int, ssd: float | None = None, seed: int = 0) -> pd.DataFrame:
        """The same table as a policy gives, with `ssd` and all times in seconds."""
        if ssd is not None and not (isinstance(ssd, Real) and 0 <= ssd <= self.settings.deadline):
            raise InputError(f"ssd must be from 0 to {self.settings.deadline:g} s, not {ssd!r}.")
        n_trials = whole_number("n_trials", n_trials, 0, MAX_SIMULATED_TRIALS)
        delays = np.full(n_trials, np.nan if ssd is None else ssd, dtype=float)
        responses = simulate_race(self.settings, np.zeros(n_trials), delays, seeded(seed))
        return trial_table(responses, delays)


def race(go_finish: Floats, stop_finish: Floats) -> Floats:
    """The go finishing time, or NaN where the stop process wins. A NaN never finishes."""
    return np.where(stop_finish <= go_finish, np.nan, go_finish)


def simulate_race(
    settings: RaceSettings, slowing: Floats, delays: Floats, rng: np.random.Generator
) -> Responses:
    """Trials with ex-Gaussian go times whose mean is `go_rt + slowing`; NaN delays on go trials."""
    n = len(delays)
    spread = rng.normal(0, settings.go_sd, n) + settings.go_tau * (rng.exponential(size=n) - 1)
    go_finish = np.maximum(settings.go_rt + slowing + spread, _FASTEST)
    go_finish[(go_finish > settings.deadline) | (rng.random(n) < settings.omission_rate)] = np.nan
    stop_finish = delays + np.maximum(rng.normal(settings.ssrt, settings.ssrt_sd, n), 0)
    response_time = race(go_finish, stop_finish)
    withheld = np.isnan(response_time)
    correct = ~withheld & (rng.random(n) >= settings.error_rate)
    return Responses(response_time, correct, np.where(withheld, stop_finish, np.nan))
