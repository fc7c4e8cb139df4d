"""What an ideal observer believes within a trial, and what each action would cost it.

The equations are those of Ma's thesis (2017), sections 3.2.2 and 4.2.2. The state has two parts.
The *lead* is the number of go samples for the true cue minus the number against it. `p_signal` is
the probability that the stop signal has already come.
"""

import numpy as np
from numpy.typing import NDArray

from pstop.analyses.policy.settings import StoppingProblem
from pstop.common.arrays import Floats

Integers = NDArray[np.int64]


def leads_at(step: int) -> Integers:
    """The sizes that the lead can have after this many samples."""
    return np.arange(step % 2, step + 1, 2)


def cue_belief(lead: Integers, q_d: float) -> Floats:
    """The probability given to the cue that is `lead` samples ahead."""
    return np.asarray(0.5 + 0.5 * np.tanh(lead * (0.5 * float(np.log(q_d / (1 - q_d))))))


def pending_probabilities(problem: StoppingProblem) -> Floats:
    """P(stop trial | no signal up to step t), for t from 0 to the deadline."""
    still_to_come = problem.p_stop * (1 - 1 / problem.expected_ssd) ** np.arange(
        problem.deadline + 1
    )
    return np.asarray(still_to_come / (still_to_come + 1 - problem.p_stop))


def hazards(problem: StoppingProblem) -> Floats:
    """P(signal at step t + 1 | none up to step t), for t from 0 to the deadline."""
    return pending_probabilities(problem) / problem.expected_ssd


def update_signal_belief(
    p_signal: Floats, hazard: Floats | float, likelihood: Floats | float
) -> tuple[Floats, Floats]:
    """The belief after one more sample, and how probable that sample was.

    `likelihood` is the sample's probability when the signal is on; when off, it is 1 minus that.
    """
    predicted = p_signal + (1 - p_signal) * hazard
    joint = predicted * likelihood
    evidence = joint + (1 - predicted) * (1 - likelihood)
    return joint / evidence, evidence


def ending_costs(
    problem: StoppingProblem, step: int, lead: Integers, p_signal: Floats
) -> tuple[Floats, Floats]:
    """The expected cost of Go, and of giving no response from this step on."""
    p_go_trial = (1 - p_signal) * (1 - float(pending_probabilities(problem)[step]))
    p_wrong = cue_belief(-np.abs(lead), problem.q_d)
    go = p_go_trial * p_wrong + problem.stop_error_cost * (1 - p_go_trial)
    return go, p_go_trial + problem.time_cost * (problem.deadline - step)
