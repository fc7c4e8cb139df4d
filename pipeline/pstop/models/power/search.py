"""A search for trial orders and jitter that measure the P(stop) and UPE slopes more precisely."""

from dataclasses import replace
from typing import TypeVar

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from pstop.config.planning import PowerSettings
from pstop.config.settings import Settings
from pstop.errors import InputError
from pstop.models.first_level.design import RunFrame
from pstop.models.learning.beliefs import add_beliefs
from pstop.models.power.efficiency import Scan, scan_precision
from pstop.models.power.schedule import as_schedule, random_waits

Flags = NDArray[np.bool_]
Floats = NDArray[np.float64]
Value = TypeVar("Value", bound=np.generic)

# `spe` is minus `pstop` with the two kinds of stop trial pooled, as they are before anyone is run.
_TARGETS = ("spe", "upe")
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


def longest_streak(is_stop: Flags) -> int:
    return int(np.diff(np.flatnonzero(np.r_[True, ~is_stop, True])).max()) - 1


class _Objective:
    """The product of one run's two variances; lower is better."""

    def __init__(self, settings: Settings, frame: RunFrame, duration: float) -> None:
        self._power, self._duration = settings.power, duration
        self._runs = (replace(frame, label="1"),)
        self._learner = settings.learner.model_copy(update={"plugin": None, "rivals": ()})
        self._first_level = settings.first_level.model_copy(
            update={"design": "default", "min_trials": 1, "modulators": (), "contrasts": {}}
        )

    def __call__(self, is_stop: Flags, waits: Floats) -> float:
        trials = as_schedule(is_stop[None], waits[None], self._power).assign(
            outcome=np.where(is_stop, "stop_success", "go"),
            response_time=np.nan,
            stop_signal_delay=np.nan,
        )
        scan = Scan(add_beliefs(trials, self._learner), self._runs, self._duration)
        found = scan_precision(scan, self._first_level, self._power.noise_ar, self._power.noise_ma)
        return float(np.prod([found.variances.get(name, np.inf) for name in _TARGETS]))


def _random_order(power: PowerSettings, rng: np.random.Generator) -> Flags:
    """Each gap between go trials has `max_stop_streak` places, and stop trials take some."""
    n_go = power.trials_per_run - power.stops_per_run
    places = rng.choice((n_go + 1) * power.max_stop_streak, power.stops_per_run, replace=False)
    return np.insert(np.zeros(n_go, dtype=bool), places // power.max_stop_streak, True)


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
            candidate = _move_a_stop_trial(is_stop, power.max_stop_streak, rng), waits
        if (value := objective(*candidate)) < best:
            best, (is_stop, waits) = value, candidate
    if best == np.inf:
        raise InputError(
            "The search works run by run, and one run of this design cannot estimate the P(stop) "
            "slopes. Raise power.trials_per_run, and check that the learner's P(stop) varies."
        )
    return is_stop, waits


def _move_a_stop_trial(is_stop: Flags, max_streak: int, rng: np.random.Generator) -> Flags:
    stops, gos = np.flatnonzero(is_stop), np.flatnonzero(~is_stop)
    for _ in range(_SWAP_ATTEMPTS):
        moved = _swapped(is_stop, np.array([rng.choice(stops), rng.choice(gos)]))
        if longest_streak(moved) <= max_streak:
            return moved
    return is_stop


def _swapped(values: NDArray[Value], pair: NDArray[np.int64]) -> NDArray[Value]:
    swapped = values.copy()
    swapped[pair] = values[pair[::-1]]
    return swapped
