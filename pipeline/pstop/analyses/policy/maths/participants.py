"""Simulated participants, who learn from each trial and respond by what they expect."""

from functools import lru_cache
from typing import Literal

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from pstop.analyses.policy.maths.measures import mean_where
from pstop.analyses.policy.maths.observer import Integers
from pstop.analyses.policy.maths.policy import trial_table
from pstop.analyses.policy.maths.race import simulate_race
from pstop.analyses.policy.maths.solver import Boundaries, solve
from pstop.analyses.policy.maths.trials import Responses, simulate_trials
from pstop.analyses.policy.settings import ObserverSettings, RaceSettings, StoppingProblem
from pstop.common.arrays import Flags, Floats
from pstop.errors import InputError
from pstop.learners.delay import DelayFilter
from pstop.learners.sequences import Sequences
from pstop.learners.settings import LearnerSettings

# Seconds before the participant's mean go RT, as in the papers' task.
_FIXED_LEADS = np.arange(6) / 10
_STAIRCASE_START, _STAIRCASE_STEP = 0.25, 0.05
_PRACTICE_TRIALS = 500


class _Racer:
    """Go times move in proportion to how far the expectations are from the learner's priors."""

    def __init__(self, settings: RaceSettings, learner: LearnerSettings) -> None:
        self._settings, self._learner = settings, learner
        self.deadline = settings.deadline

    def respond(
        self, p_stop: Floats, expected_ssd: Floats, delays: Floats, rng: np.random.Generator
    ) -> Responses:
        settings, learner = self._settings, self._learner
        slowing = settings.p_stop_slope * (p_stop - learner.prior_mean)
        slowing += settings.expected_ssd_slope * (expected_ssd - learner.delay_prior_mean)
        return simulate_race(settings, slowing, delays, rng)


class _Optimiser:
    """Follows the policy for the trial's P(stop), to 0.01, and expected delay, to a step."""

    def __init__(self, settings: ObserverSettings) -> None:
        self._settings = settings
        self.deadline = settings.deadline * settings.step

    def respond(
        self, p_stop: Floats, expected_ssd: Floats, delays: Floats, rng: np.random.Generator
    ) -> Responses:
        step = self._settings.step
        beliefs = np.rint([(100 * p_stop).clip(0, 99), (expected_ssd / step).clip(1)]).astype(int)
        distinct, which = np.unique(beliefs.T, axis=0, return_inverse=True)
        policies = [_policy(self._settings, *belief) for belief in distinct.tolist()]
        done = simulate_trials(policies, which, np.rint(delays / step), rng)
        return Responses(done.response_time * step, done.correct, done.stop_time * step)


_Responder = _Racer | _Optimiser


@lru_cache(maxsize=1024)
def _policy(settings: ObserverSettings, percent_stop: int, expected_ssd: int) -> Boundaries:
    shared = settings.model_dump(exclude={"step"})
    return solve(StoppingProblem(**shared, p_stop=percent_stop / 100, expected_ssd=expected_ssd))


def simulate_participant(
    is_stop: ArrayLike,
    run: ArrayLike | None = None,
    *,
    model: Literal["policy", "race"] = "race",
    delays: Literal["fixed", "staircase"] = "fixed",
    learner: LearnerSettings | None = None,
    race: RaceSettings | None = None,
    observer: ObserverSettings | None = None,
    rng: np.random.Generator,
) -> pd.DataFrame:
    """`outcome response_time stop_signal_delay`, in seconds, for trials in order of time.

    Fixed delays are the participant's mean go RT in practice, minus 0 to 0.5 s. The staircase
    starts at 0.25 s, rises by 0.05 s after a successful stop and falls after a failed one.
    """
    learner = learner or LearnerSettings()
    responder = _responder(model, learner, race, observer)
    if delays not in ("fixed", "staircase"):
        raise InputError(f"delays must be 'fixed' or 'staircase', not {delays!r}.")
    sequences = _sequences(is_stop, run, learner)
    stops, p_stop = sequences.is_stop, sequences.p_stop(learner)
    planned = _fixed_delays(responder, stops, learner, rng) if delays == "fixed" else None
    given, expected, tracked = _present(
        responder, stops, sequences.numbers, p_stop, planned, learner, rng
    )
    responses = responder.respond(p_stop, expected, given, rng)
    if planned is None:  # these responses moved the staircase, so they must stand
        responses.response_time[stops] = tracked[stops]
    table = trial_table(responses, given).drop(columns="stop_time")
    return table.round({"response_time": 4})


def _responder(
    model: str,
    learner: LearnerSettings,
    race: RaceSettings | None,
    observer: ObserverSettings | None,
) -> _Responder:
    if model == "race":
        return _Racer(race or RaceSettings(), learner)
    if model == "policy":
        return _Optimiser(observer or ObserverSettings())
    raise InputError(f"model must be 'race' or 'policy', not {model!r}.")


def _sequences(is_stop: ArrayLike, run: ArrayLike | None, learner: LearnerSettings) -> Sequences:
    flags = np.asarray(is_stop)
    if flags.ndim != 1 or not len(flags) or not np.isin(flags, [0, 1]).all():
        raise InputError("is_stop must be a sequence with 0 or 1 (False or True) for each trial.")
    runs = np.zeros(len(flags)) if run is None else np.asarray(run)
    if runs.shape != flags.shape:
        raise InputError(f"run has {runs.size} values for {len(flags)} trials; give one for each.")
    kinds = np.where(flags, "stop_other", "go_other")
    trials = pd.DataFrame({"run": runs, "outcome": kinds, "stop_signal_delay": np.nan})
    return Sequences(trials, carry_over=learner.carry_over)


def _fixed_delays(
    responder: _Responder, is_stop: Flags, learner: LearnerSettings, rng: np.random.Generator
) -> Floats:
    priors = (learner.prior_mean, learner.delay_prior_mean, np.nan)
    p_stop, expected, no_signal = (np.full(_PRACTICE_TRIALS, value) for value in priors)
    mean_rt = mean_where(responder.respond(p_stop, expected, no_signal, rng).response_time)
    levels = (np.nan_to_num(mean_rt, nan=responder.deadline) - _FIXED_LEADS).clip(0).round(3)
    delays = np.full(len(is_stop), np.nan)
    delays[is_stop] = rng.permutation(np.resize(rng.permutation(levels), int(is_stop.sum())))
    return delays


def _present(
    responder: _Responder,
    is_stop: Flags,
    sequence: Integers,
    p_stop: Floats,
    planned: Floats | None,
    learner: LearnerSettings,
    rng: np.random.Generator,
) -> tuple[Floats, Floats, Floats]:
    """Each trial's delay and expected delay; with no `planned` delays, the staircase's RTs too."""
    delays, expected, tracked = np.full((3, len(is_stop)), np.nan)
    filters = {number: DelayFilter(learner) for number in set(sequence.tolist())}
    level = min(_STAIRCASE_START, responder.deadline)
    for trial, number in enumerate(sequence.tolist()):
        expected[trial] = filters[number].expected
        if planned is not None:
            delays[trial] = planned[trial]
        elif is_stop[trial]:
            delays[trial], now = level, slice(trial, trial + 1)
            tracked[now] = responder.respond(
                p_stop[now], expected[now], delays[now], rng
            ).response_time
            change = _STAIRCASE_STEP if np.isnan(tracked[trial]) else -_STAIRCASE_STEP
            level = round(min(max(level + change, 0), responder.deadline), 3)
        filters[number].update(delays[trial])
    return delays, expected, tracked
