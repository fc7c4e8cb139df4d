"""The stopping models, simulated participants and power, for a notebook."""

from __future__ import annotations

from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal

import pandas as pd
from numpy.typing import ArrayLike

from pstop.analyses.policy.maths import participants
from pstop.analyses.policy.maths.policy import Policy, seeded
from pstop.analyses.policy.maths.race import Race
from pstop.analyses.policy.maths.solver import solve
from pstop.analyses.policy.settings import (
    ObserverSettings,
    PolicySettings,
    RaceSettings,
    StoppingProblem,
)
from pstop.analyses.power.settings import PowerSettings
from pstop.analyses.simulation.maths import schedule
from pstop.analyses.simulation.settings import ScheduleSettings
from pstop.common.allocation import available_resources
from pstop.config.load import validated
from pstop.config.settings import Settings
from pstop.learners.settings import LearnerSettings

if TYPE_CHECKING:
    from pstop.analyses.power.step import PowerAnalysis


def solve_policy(
    *,
    q_d: float,
    q_s: float = 0.72,
    p_stop: float = 0.25,
    expected_ssd: float = 10,
    deadline: int = 50,
    time_cost: float = 0.002,
    stop_error_cost: float = 0.4,
    attention_cost: float | None = None,
) -> Policy:
    """The optimal stopping policy of Ma (2017).

    Parameters
    ----------
    q_d, q_s : float
        The probabilities that one sample of the go cue, and of the stop signal, is right.
    p_stop : float
        The prior probability of a stop trial.
    expected_ssd : float
        The mean delay that the observer expects, in steps.
    deadline : int
        In steps.
    time_cost, stop_error_cost : float
        The costs of one step and of a response on a stop trial, relative to one go error.
    attention_cost : float, optional
        The cost of attending for one step. It adds the action Stop to Go and Wait.

    Returns
    -------
    Policy
        ``simulate(n_trials, ssd=None)`` gives go trials, or stop trials at that delay, with times
        in steps. ``regions(step)`` gives the beliefs that end a trial.

    Examples
    --------
    >>> round(solve_policy(q_d=0.55).simulate(50_000)["response_time"].mean())
    35
    """
    values = {
        "q_d": q_d,
        "q_s": q_s,
        "p_stop": p_stop,
        "expected_ssd": expected_ssd,
        "deadline": deadline,
        "time_cost": time_cost,
        "stop_error_cost": stop_error_cost,
        "attention_cost": attention_cost,
    }
    return Policy(solve(validated(StoppingProblem, values)))


def race_model(**keys: float) -> Race:
    """The independent race between going and stopping.

    Parameters
    ----------
    **keys
        Keys of `[simulate.race]`, such as `ssrt`, with times in seconds.

    Returns
    -------
    Race
        ``simulate(n_trials, ssd=None)`` gives go trials, or stop trials at that delay, in seconds.
    """
    return Race(validated(RaceSettings, keys))


def policy_predictions(*, n_cpus: int | None = None, **keys: Any) -> dict[str, pd.DataFrame]:
    """Simulate the predictions of Ma's thesis, as `pstop policy` does.

    Parameters
    ----------
    n_cpus : int, optional
        Cores to use. By default, all that are allocated.
    **keys
        Keys of `[policy]`, with a dict for each of its tables.

    Returns
    -------
    dict of DataFrame
        The command's tables, with times in steps. "predictions" holds the verdicts.
    """
    from pstop.analyses.policy.step import simulate_predictions

    return simulate_predictions(validated(PolicySettings, keys), available_resources(n_cpus))


def trial_schedule(*, seed: int = 0, **keys: float) -> pd.DataFrame:
    """A random order and timing of go and stop trials.

    Parameters
    ----------
    seed : int
        For the order and the jitter.
    **keys
        `runs`, `trials_per_run` and `stop_rate`; and in seconds `trial_duration`, `gap`, `jitter`,
        `lead_in` and `lead_out`, as in `[power]`.

    Returns
    -------
    DataFrame
        A row for each trial: `run`, `onset` in seconds, and `is_stop`.
    """
    return schedule.trial_schedule(validated(ScheduleSettings, keys), rng=seeded(seed))


def simulate_participant(
    is_stop: ArrayLike,
    run: ArrayLike | None = None,
    *,
    model: Literal["race", "policy"] = "race",
    delays: Literal["fixed", "staircase"] = "fixed",
    learner: dict[str, Any] | None = None,
    seed: int = 0,
    **keys: float,
) -> pd.DataFrame:
    """One learning participant's responses to a sequence of trials.

    Parameters
    ----------
    is_stop : array_like, shape (trials,)
        True on stop trials.
    run : array_like, shape (trials,), optional
        Each trial's run. By default there is one.
    model : {"race", "policy"}
        The independent race, or the optimal policy.
    delays : {"fixed", "staircase"}
        The papers' six delays, or steps of 0.05 s.
    learner : dict, optional
        Keys of `[learner]`.
    seed : int
        For the delays and responses.
    **keys
        Keys of `[simulate.race]` or, for the policy, of `[simulate.observer]`.

    Returns
    -------
    DataFrame
        A row for each trial: `outcome`, and `response_time` and `stop_signal_delay` in seconds.
    """
    responses = participants.simulate_participant(
        is_stop,
        run,
        model=model,
        delays=delays,
        learner=validated(LearnerSettings, learner or {}),
        race=validated(RaceSettings, keys) if model == "race" else None,
        observer=validated(ObserverSettings, keys) if model == "policy" else None,
        rng=seeded(seed),
    )
    return responses.set_axis(is_stop.index) if isinstance(is_stop, pd.Series) else responses


def design_power(
    *,
    events: str | PathLike[str] | None = None,
    task: str | None = None,
    noise_from: str | PathLike[str] | None = None,
    settings: Settings | None = None,
    n_cpus: int | None = None,
    **keys: Any,
) -> PowerAnalysis:
    """A design's efficiency and power, as `pstop power` computes them.

    Parameters
    ----------
    events : str or Path, optional
        A BIDS dataset or one events file, in place of a planned design.
    task : str, optional
        That dataset's task, where there are several.
    noise_from : str or Path, optional
        The output folder of a pilot, whose measured noise is used.
    settings : Settings, optional
        From `load_settings`, for the learner, the first level and `[power]`.
    n_cpus : int, optional
        Cores to use. By default, all that are allocated.
    **keys
        Keys of `[power]`, over those in `settings`. Times are in seconds, and effects and noise
        in percent signal change.

    Returns
    -------
    PowerAnalysis
        The frames `contrasts` (with `efficiency` and `n_needed`), `curves` and `jitter`, and with
        ``search=True`` the `orders`.
    """
    from pstop.analyses.power.step import analyse_power

    settings = settings or Settings()
    power = validated(PowerSettings, settings.power.model_dump(exclude_unset=True) | keys)
    return analyse_power(
        settings.model_copy(update={"power": power}),
        available_resources(n_cpus),
        events=Path(events) if events else None,
        task=task,
        noise_from=Path(noise_from) if noise_from else None,
    )
