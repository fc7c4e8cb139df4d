"""A search for trial orders and jitter that measure the P(stop) and UPE slopes more precisely."""

import math
from typing import TypeVar

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from pstop.analyses.first_level.maths.design import RunFrame, build_designs
from pstop.analyses.first_level.maths.glm import contrast_variances
from pstop.analyses.power.settings import PowerSettings
from pstop.analyses.simulation.maths.schedule import as_schedule, random_waits, trial_onsets
from pstop.common.arrays import Flags, Floats
from pstop.config.settings import Settings
from pstop.errors import InputError
from pstop.learners.learners import LEARNERS

Value = TypeVar("Value", bound=np.generic)

# `spe` is minus `pstop` with the two kinds of stop trial pooled, as they are before anyone is run.
_TARGETS = {"spe", "upe"}
_SWAP_ATTEMPTS = 50


def search_schedule(
    settings: Settings, frame: RunFrame, duration: float, rng: np.random.Generator
) -> pd.DataFrame:
    """`run onset is_stop`, after a hill climb in each run. Runs keep their length and counts.

    No outcomes, response times or motion are simulated, so the search cannot fit their chance.
    """
    power = settings.power
    objective = _Objective(settings, frame, duration)
    runs = [
        _climb(_random_order(power, rng), waits, objective, power, rng)
        for waits in random_waits(power, rng)
    ]
    orders, waits = map(np.array, zip(*runs, strict=True))
    return as_schedule(orders, waits, power)


class _Objective:
    """The product of one run's two variances; lower is better."""

    def __init__(self, settings: Settings, frame: RunFrame, duration: float) -> None:
        self._power, self._duration = settings.power, duration
        self._frame, self._learner = frame, settings.learner
        self._first_level = settings.first_level.model_copy(
            update={"design": "default", "min_trials": 1, "modulators": (), "contrasts": {}}
        )

    def __call__(self, is_stop: Flags, waits: Floats) -> float:
        p_stop = LEARNERS[self._learner.model](is_stop[None], self._learner)[0]
        trials = pd.DataFrame(
            {
                "run": self._frame.label,
                "onset": trial_onsets(waits, self._power),
                "outcome": np.where(is_stop, "stop_success", "go"),
                "response_time": np.nan,
                "stop_signal_delay": np.nan,
                "p_stop": p_stop,
                "spe": is_stop - p_stop,
                "upe": np.abs(is_stop - p_stop),
            }
        )
        designs = build_designs(trials, [self._frame], self._first_level, self._duration)
        for design in designs.models:
            if design.contrasts.keys() >= _TARGETS:
                variances = contrast_variances(design, self._power.noise_ar, self._power.noise_ma)
                return math.prod(variances[name] for name in _TARGETS)
        return math.inf


def _random_order(power: PowerSettings, rng: np.random.Generator) -> Flags:
    """Even spacing keeps both limits on streaks if any order does; allowed moves then mix it."""
    n_trials, n_stops = power.trials_per_run, power.stops_per_run
    n_rare = min(n_stops, n_trials - n_stops)
    is_rare = np.zeros(n_trials, dtype=bool)
    is_rare[np.arange(1, n_rare + 1) * (n_trials + 1) // (n_rare + 1) - 1] = True
    is_stop = is_rare if n_rare == n_stops else ~is_rare
    for _ in range(3 * n_rare):
        is_stop = _move_a_stop_trial(is_stop, power, rng)
    return is_stop


def _climb(
    is_stop: Flags,
    waits: Floats,
    objective: _Objective,
    power: PowerSettings,
    rng: np.random.Generator,
) -> tuple[Flags, Floats]:
    best = objective(is_stop, waits)
    for _ in range(power.search_steps):
        if power.jitter and rng.random() < 0.5:
            candidate = is_stop, _swapped(waits, rng.choice(len(waits), 2, replace=False))
        else:
            candidate = _move_a_stop_trial(is_stop, power, rng), waits
        if (value := objective(*candidate)) < best:
            best, (is_stop, waits) = value, candidate
    if best == np.inf:
        raise InputError(
            "The search works run by run, and one run of this design cannot estimate the P(stop) "
            "slopes. Raise power.trials_per_run, and check that the learner's P(stop) varies."
        )
    return is_stop, waits


def _move_a_stop_trial(is_stop: Flags, power: PowerSettings, rng: np.random.Generator) -> Flags:
    stops, gos = np.flatnonzero(is_stop), np.flatnonzero(~is_stop)
    max_go = power.max_go_streak or len(is_stop)
    for _ in range(_SWAP_ATTEMPTS):
        moved = _swapped(is_stop, np.array([rng.choice(stops), rng.choice(gos)]))
        if _longest_streak(moved) <= power.max_stop_streak and _longest_streak(~moved) <= max_go:
            return moved
    return is_stop


def _longest_streak(flags: Flags) -> int:
    return int(np.diff(np.flatnonzero(np.r_[True, ~flags, True])).max()) - 1


def _swapped(values: NDArray[Value], pair: NDArray[np.int64]) -> NDArray[Value]:
    swapped = values.copy()
    swapped[pair] = values[pair[::-1]]
    return swapped
