"""Beliefs and action costs over the course of a trial, averaged by how the trial ended."""

import numpy as np

from pstop.analyses.policy.maths.measures import mean_where
from pstop.analyses.policy.maths.observer import cue_belief, ending_costs
from pstop.analyses.policy.maths.policy import Policy
from pstop.analyses.policy.maths.solver import action_costs, grid_position
from pstop.analyses.policy.maths.trials import walk
from pstop.analyses.policy.settings import PolicySettings
from pstop.common.arrays import Floats

QUANTITIES = ("p_cue", "p_signal", "go_cost", "wait_cost", "stop_cost")


def mean_traces(
    policy: Policy, settings: PolicySettings, slow_after: float, rng: np.random.Generator
) -> dict[str, Floats]:
    """For each kind of trial, (quantities, steps from 1, participants).

    `slow_go` holds the go trials answered after `slow_after`, which a signal would have stopped.
    Beliefs are followed to the deadline, so every step averages the same trials.
    """
    wait_costs = {costs.step: costs.wait for costs in action_costs(policy.problem)}
    means: dict[str, list[Floats]] = {}
    for _ in range(settings.participants):
        on_go, went, _ = _follow(policy, wait_costs, np.full(settings.curve_trials, np.nan), rng)
        signals = np.full(settings.curve_trials, float(settings.ssd))
        on_stop, failed, stopped = _follow(policy, wait_costs, signals, rng)
        for kind, paths, chosen in (
            ("go", on_go, went > 0),
            ("slow_go", on_go, went > slow_after),
            ("stop_success", on_stop, stopped > 0),
            ("stop_error", on_stop, failed > 0),
        ):
            means.setdefault(kind, []).append(mean_where(paths, chosen))
    return {kind: np.stack(values, axis=-1) for kind, values in means.items()}


def _follow(
    policy: Policy, wait_costs: dict[int, Floats], signal_steps: Floats, rng: np.random.Generator
) -> tuple[Floats, Floats, Floats]:
    """(quantities, steps, trials), and the step of each trial's Go and Stop, or 0."""
    problem, paths = policy.problem, []
    went, stopped = np.zeros((2, len(signal_steps)))
    which = np.zeros(len(signal_steps), dtype=np.int64)
    for now in walk([policy.boundaries], which, signal_steps, rng, keep_ended=True):
        undecided = went + stopped == 0
        went[undecided & now.goes] = stopped[undecided & now.stops] = now.step
        below, weight = grid_position(now.p_signal)
        table, row = wait_costs[now.step], np.abs(now.lead) // 2
        wait = table[row, below] * (1 - weight) + table[row, below + 1] * weight
        go, stop = ending_costs(problem, now.step, now.lead, now.p_signal)
        paths.append([cue_belief(now.lead, problem.q_d), now.p_signal, go, wait, stop])
    return np.swapaxes(paths, 0, 1), went, stopped
