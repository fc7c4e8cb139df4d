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
    """The optimal Go/Wait policy or, given an `attention_cost`, the Go/Wait/Stop policy.

    `q_d` and `q_s` are the probabilities that one sample of the go cue or the stop signal is
    right. Times are in steps, and costs are relative to one go error (Ma, 2017).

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
    """The independent race, with keys of `[simulate.race]`. It simulates as a policy does."""
    return Race(validated(RaceSettings, keys))


def policy_predictions(*, n_cpus: int | None = None, **keys: Any) -> dict[str, pd.DataFrame]:
    """The tables of `pstop policy` by name, with keys of `[policy]`."""
    from pstop.analyses.policy.step import simulate_predictions

    return simulate_predictions(validated(PolicySettings, keys), available_resources(n_cpus))


def trial_schedule(*, seed: int = 0, **keys: float) -> pd.DataFrame:
    """A random design, `run onset is_stop`, with the design keys of `[power]`."""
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
    """One learner's `outcome response_time stop_signal_delay`, in seconds.

    `keys` are those of `[simulate.race]` or, for the policy, of `[simulate.observer]`.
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
    """What `pstop power` computes, with keys of `[power]` over those in `settings`.

    The result has the frames `contrasts` and `curves`, and with `search=True` the `orders`.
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
