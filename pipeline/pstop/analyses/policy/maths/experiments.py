"""The simulations of Ma's thesis (2017), chapters 2 to 4."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from pstop.analyses.policy.maths.measures import (
    Behavior,
    inhibition_delays,
    mean_where,
    measure_behavior,
    race_ssrt,
    run_trials,
)
from pstop.analyses.policy.maths.policy import Policy
from pstop.analyses.policy.maths.solver import solve
from pstop.analyses.policy.maths.traces import mean_traces
from pstop.analyses.policy.maths.verdicts import mean_and_error
from pstop.analyses.policy.settings import PolicySettings, StoppingProblem
from pstop.common.arrays import Floats

Mapper = Callable[[Callable[[Any], Any], Sequence[Any]], Iterable[Any]]

_MAP_TIMES = (0.6, 0.92, 0.96)  # of the deadline: steps 30, 46 and 48 of 50


@dataclass(frozen=True)
class Sweep:
    """Behaviour at each value of one parameter."""

    parameter: str
    values: tuple[float, ...]
    conditions: tuple[Behavior, ...]

    def samples(self, measure: str) -> Floats:
        """(values, participants)."""
        return np.array([condition.measures[measure] for condition in self.conditions])


@dataclass(frozen=True)
class Experiments:
    """Everything simulated, with participants on the last axis of each array."""

    settings: PolicySettings
    go_rts: dict[tuple[float, float], Floats]  # by P(stop) and expected delay
    regions: pd.DataFrame
    discriminability: Sweep
    race_ssrts: Floats
    motivation: Sweep
    attention: Behavior
    traces: dict[str, Floats]


def run_experiments(settings: PolicySettings, apply: Mapper = map) -> Experiments:
    """`apply` may work in parallel: each condition has random numbers of its own."""
    streams = iter(np.random.default_rng(settings.seed).spawn(5))
    three_actions = settings.attention.model_dump(exclude={"stop_error_costs"})
    q_ds, costs = settings.discriminability.q_ds, settings.attention.stop_error_costs
    go_rts = _go_rts(settings, next(streams), apply)
    discriminability = _sweep(settings, {}, "q_d", q_ds, next(streams), apply)
    motivation = _sweep(settings, three_actions, "stop_error_cost", costs, next(streams), apply)
    policy = _solve(settings, **three_actions)
    attention = measure_behavior(policy, settings, next(streams))
    slow_after = settings.ssd + mean_ssrt(attention)
    return Experiments(
        settings,
        go_rts,
        _regions(_solve(settings, q_d=q_ds[0])),
        discriminability,
        _race_ssrts(discriminability, settings),
        motivation,
        attention,
        mean_traces(policy, settings, slow_after, next(streams)),
    )


def mean_ssrt(behavior: Behavior) -> float:
    return float(mean_and_error(behavior.measures["ssrt"])[0])


def _solve(settings: PolicySettings, **changes: float) -> Policy:
    common = settings.model_dump(include=set(StoppingProblem.model_fields))
    return Policy(solve(StoppingProblem(**common | changes)))


def _go_rts(
    settings: PolicySettings, rng: np.random.Generator, apply: Mapper
) -> dict[tuple[float, float], Floats]:
    swept = settings.expectation
    pairs = sorted(
        {(p_stop, ssd) for p_stop in swept.p_stops for ssd in swept.expected_ssds}
        | {(p_stop, settings.expected_ssd) for p_stop in swept.p_stops}
        | {(swept.p_stop, ssd) for ssd in swept.expected_ssds}
    )

    def go_rt(condition: tuple[tuple[float, float], np.random.Generator]) -> Floats:
        (p_stop, ssd), stream = condition
        policy = _solve(settings, q_d=swept.q_d, p_stop=p_stop, expected_ssd=ssd)
        shape = (settings.participants, settings.curve_trials)
        return mean_where(run_trials(policy, np.nan, shape, stream).response_time)

    conditions = list(zip(pairs, rng.spawn(len(pairs)), strict=True))
    return dict(zip(pairs, apply(go_rt, conditions), strict=True))


def _sweep(
    settings: PolicySettings,
    fixed: dict[str, float],
    parameter: str,
    values: tuple[float, ...],
    rng: np.random.Generator,
    apply: Mapper,
) -> Sweep:
    def behave(condition: tuple[float, np.random.Generator]) -> Behavior:
        value, stream = condition
        return measure_behavior(_solve(settings, **fixed | {parameter: value}), settings, stream)

    conditions = list(zip(values, rng.spawn(len(values)), strict=True))
    return Sweep(parameter, values, tuple(apply(behave, conditions)))


def _regions(policy: Policy) -> pd.DataFrame:
    last = policy.problem.deadline - 1
    steps = sorted({min(round(share * (last + 1)), last) for share in _MAP_TIMES})
    tables = {step: policy.regions(step).drop(columns="action") for step in steps}
    return pd.concat(tables, names=["step"]).reset_index("step").reset_index(drop=True)


def _race_ssrts(sweep: Sweep, settings: PolicySettings) -> Floats:
    """The same go times in a race, whose stop process takes the first condition's SSRT."""
    latency, delays = mean_ssrt(sweep.conditions[0]), inhibition_delays(settings)
    return np.array([race_ssrt(each.go_times, delays, latency) for each in sweep.conditions])
