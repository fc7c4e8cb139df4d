"""A search for trial orders and jitter that measure the P(stop) and UPE slopes more precisely."""

import math
from dataclasses import replace
from typing import NamedTuple, TypeVar

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from pstop.analyses.first_level.maths.design import RunFrame, build_designs
from pstop.analyses.first_level.maths.estimators import whitened
from pstop.analyses.first_level.maths.noise import Candidates, Whitener
from pstop.analyses.power.settings import PowerSettings
from pstop.analyses.simulation.maths.schedule import as_schedule, random_waits, trial_onsets
from pstop.common.arrays import Flags, Floats
from pstop.config.settings import Settings
from pstop.errors import InputError
from pstop.learners.learners import LEARNERS

Value = TypeVar("Value", bound=np.generic)

# `spe` is minus `pstop` with the two kinds of stop trial pooled, as they are before anyone is run.
_TARGETS = ("spe", "upe")
_SWEEPS = 2  # over the runs, since the best order of one depends on the others
_MOTION_WAVES = 3
_FREE = 1e-9  # the penalty of a column that is not shrunk; it keeps redundant ones harmless
_SWAP_ATTEMPTS = 50


def search_schedule(
    settings: Settings, frame: RunFrame, duration: float, rng: np.random.Generator
) -> pd.DataFrame:
    """`run onset is_stop`, after a hill climb in each run. Runs keep their length and counts.

    No outcomes, response times or motion are simulated, so the search cannot fit their chance.
    """
    power = settings.power
    model = _Model(settings, frame, duration)
    runs = [model.run(_random_order(power, rng), waits) for waits in random_waits(power, rng)]
    for _ in range(_SWEEPS):
        for place, run in enumerate(runs):
            others = np.sum([each.information for each in runs], axis=0) - run.information
            runs[place] = _climb(run, others, model, power, rng)
    orders, waits, _ = map(np.array, zip(*runs, strict=True))
    return as_schedule(orders, waits, power)


class _Run(NamedTuple):
    is_stop: Flags
    waits: Floats
    information: Floats  # the Gram matrix of its whitened columns, which adds up over runs


class _Model:
    """The prediction-error model, for runs that have an order but no outcomes yet."""

    def __init__(self, settings: Settings, frame: RunFrame, duration: float) -> None:
        self._power, self._duration = settings.power, duration
        self._frame = _with_slow_waves(frame) if settings.confounds.motion else frame
        self._learner = settings.learner
        self._first_level = settings.first_level.model_copy(
            update={"design": "default", "min_trials": 1, "modulators": (), "contrasts": {}}
        )
        noise = Candidates.single(settings.power.noise_ar, settings.power.noise_ma)
        self._whitener = Whitener(noise, frame.censored)
        outcomes = ("go", "stop_success")
        extra = () if self._first_level.is_guarded else self._first_level.derivatives
        derivatives = [f"{outcome}_{name}" for outcome in outcomes for name in extra]
        self._fixed = (*_TARGETS, *outcomes, *dict.fromkeys(derivatives))

    def cost(self, information: Floats) -> float:
        """The product of the two slopes' sampling variances."""
        penalties = np.where(np.arange(len(information)) < len(self._fixed), _FREE, 1)
        wanted = np.eye(len(information), len(_TARGETS))
        weights = np.linalg.solve(information + np.diag(penalties), wanted)
        return math.prod(np.diag(weights.T @ information @ weights).tolist())

    def run(self, is_stop: Flags, waits: Floats) -> _Run:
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
        design = build_designs(trials, [self._frame], self._first_level, self._duration).models[1]
        if not set(self._fixed) <= set(design.regressors):
            raise InputError(
                "The search needs P(stop) to vary within a run. Raise power.trials_per_run, and "
                "check the learner's settings."
            )
        columns = design.task[:, [design.regressors.index(name) for name in self._fixed]]
        if self._first_level.is_guarded:
            # Trends are left out: a run with one stop trial has none, and they cost little.
            columns = np.hstack([columns, design.response_columns])
        columns = whitened(columns, self._frame, self._whitener)
        return _Run(is_stop, waits, columns.T @ columns)


def _with_slow_waves(frame: RunFrame) -> RunFrame:
    """Head position drifts, so its regressors take the slowest waves that a run has left."""
    n_volumes, first = len(frame.censored), frame.confounds.shape[1] + 1
    phases = np.pi * (np.arange(n_volumes) + 0.5) / n_volumes
    waves = {f"wave{k}": np.cos(k * phases) for k in range(first, first + _MOTION_WAVES)}
    return replace(frame, confounds=frame.confounds.assign(**waves))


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
    run: _Run, others: Floats, model: _Model, power: PowerSettings, rng: np.random.Generator
) -> _Run:
    """A better run, given the information that the other runs hold."""
    best = model.cost(others + run.information)
    for _ in range(-(-power.search_steps // _SWEEPS)):
        if power.jitter and rng.random() < 0.5:
            pair = rng.choice(len(run.waits), 2, replace=False)
            candidate = model.run(run.is_stop, _swapped(run.waits, pair))
        else:
            candidate = model.run(_move_a_stop_trial(run.is_stop, power, rng), run.waits)
        if (cost := model.cost(others + candidate.information)) < best:
            best, run = cost, candidate
    return run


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
