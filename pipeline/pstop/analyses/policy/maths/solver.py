"""The optimal policy by backward induction, with or without a Stop action."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from pstop.analyses.policy.maths.observer import (
    Integers,
    cue_belief,
    ending_costs,
    hazards,
    leads_at,
    update_signal_belief,
)
from pstop.analyses.policy.settings import StoppingProblem
from pstop.common.arrays import Floats

# Values of `p_signal`, closest near 0 and 1, where beliefs spend most of a trial.
GRID: Floats = np.sin(np.linspace(0, np.pi / 2, 201)) ** 2

# Wait wins a tie, so that rounding never decides between equal costs.
_TIE = 1e-12


@dataclass(frozen=True)
class ActionCosts:
    """The expected future cost of each action at one step, as (leads, grid) arrays.

    The two cues are symmetric and the lead has the parity of the step, so row `abs(lead) // 2`
    holds a lead exactly. Stop costs infinity in the model that lacks it.
    """

    step: int
    go: Floats
    wait: Floats
    stop: Floats


@dataclass(frozen=True)
class Boundaries:
    """A solved policy. Go's and Stop's costs are linear in `p_signal` and Wait's is concave, so
    each of the two is best on one interval of it, and the intervals' ends are the whole policy.
    """

    problem: StoppingProblem
    go: Floats  # (2, steps, rows): the lower and upper end
    stop: Floats
    expected_cost: float  # of a whole trial


def solve(problem: StoppingProblem) -> Boundaries:
    """The policy with the lowest expected cost."""
    go, stop = np.full((2, 2, problem.deadline, problem.deadline // 2 + 1), np.inf)
    for costs in action_costs(problem):
        step, rows = costs.step, len(costs.go)
        wait = costs.wait - _TIE
        go[:, step, :rows] = _positive_interval(np.minimum(wait, costs.stop) - costs.go)
        if problem.attention_cost is not None:
            stop[:, step, :rows] = _positive_interval(np.minimum(wait, costs.go) - costs.stop)
    # The first sample always comes before the first choice.
    return Boundaries(problem, go, stop, expected_cost=float(costs.wait[0, 0]))


def action_costs(problem: StoppingProblem) -> Iterator[ActionCosts]:
    """Each step's costs, from the last one before the deadline back to step 0."""
    hazard = hazards(problem)
    step_cost = problem.time_cost + (problem.attention_cost or 0)
    go, withhold = ending_costs(
        problem, problem.deadline, leads_at(problem.deadline)[:, None], GRID
    )
    value = np.broadcast_to(withhold, go.shape)
    for step in reversed(range(problem.deadline)):
        leads = leads_at(step)
        over_cue = _average_over_cue_sample(value, leads, problem.q_d)
        wait = step_cost + _average_over_signal_sample(over_cue, hazard[step], problem.q_s)
        go, withhold = ending_costs(problem, step, leads[:, None], GRID)
        stop = np.full_like(go, np.inf if problem.attention_cost is None else withhold)
        value = np.minimum(np.minimum(go, wait), stop)
        yield ActionCosts(step, go, wait, stop)


def grid_position(p_signal: Floats) -> tuple[Integers, Floats]:
    """The grid point below each belief, and the weight of the next one in an interpolation."""
    below = np.minimum(np.searchsorted(GRID, p_signal, side="right") - 1, len(GRID) - 2)
    return below, (p_signal - GRID[below]) / (GRID[below + 1] - GRID[below])


def _average_over_cue_sample(value: Floats, leads: Integers, q_d: float) -> Floats:
    belief = cue_belief(leads, q_d)[:, None]
    p_agrees = belief * q_d + (1 - belief) * (1 - q_d)
    return np.asarray(
        p_agrees * value[(leads + 1) // 2] + (1 - p_agrees) * value[np.abs(leads - 1) // 2]
    )


def _average_over_signal_sample(value: Floats, hazard: float, q_s: float) -> Floats:
    beliefs, probabilities = update_signal_belief(GRID, hazard, np.array([[q_s], [1 - q_s]]))
    below, weight = grid_position(beliefs)
    points = np.concatenate([below, below + 1])
    weights = np.concatenate([probabilities * (1 - weight), probabilities * weight])
    average: Floats = np.einsum("lkg,kg->lg", value.take(points, axis=1), weights)
    return average


def _positive_interval(advantage: Floats) -> Floats:
    """(2, rows): where each concave row turns positive and back; infinite at the grid's ends."""
    positive = advantage > 0
    last = len(GRID) - 1
    inside = np.stack([positive.argmax(1), last - positive[:, ::-1].argmax(1)])
    outside = np.clip(inside + np.array([[-1], [1]]), 0, last)
    rows = np.arange(len(advantage))
    near, far = advantage[rows, inside], advantage[rows, outside]
    with np.errstate(divide="ignore", invalid="ignore"):
        crossing = GRID[inside] + (GRID[outside] - GRID[inside]) * near / (near - far)
    ends = np.where(inside == outside, np.array([[-np.inf], [np.inf]]), crossing)
    return np.where(positive.any(1), ends, np.inf)
