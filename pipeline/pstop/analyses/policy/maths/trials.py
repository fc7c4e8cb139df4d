"""Many trials at once under solved policies."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from pstop.analyses.policy.maths.observer import Integers, hazards, update_signal_belief
from pstop.analyses.policy.maths.solver import Boundaries
from pstop.common.arrays import Flags, Floats
from pstop.common.vocabulary import OUTCOMES

_BLOCK = 1 << 15  # trials whose state stays in the processor's cache


@dataclass(frozen=True)
class Responses:
    """What was done on each trial. Times are NaN where the action was not taken."""

    response_time: Floats
    correct: Flags  # False without a response
    stop_time: Floats

    def outcome_codes(self, is_stop: Flags | bool) -> Integers:
        """Each trial's position in `OUTCOMES`."""
        code = OUTCOMES.index
        withheld = np.isnan(self.response_time)
        on_go = np.select(
            [withheld, self.correct], [code("go_omission"), code("go")], code("go_error")
        )
        on_stop = np.where(withheld, code("stop_success"), code("stop_error"))
        return np.where(is_stop, on_stop, on_go)


@dataclass(frozen=True)
class Moment:
    """The trials that are still open at one step: their beliefs, and which of them now end."""

    step: int
    trials: Integers
    lead: Integers
    p_signal: Floats
    goes: Flags
    stops: Flags


def simulate_trials(
    policies: Sequence[Boundaries], which: Integers, signal_steps: Floats, rng: np.random.Generator
) -> Responses:
    """Trial i follows `policies[which[i]]`, with its signal at `signal_steps[i]` (NaN for none)."""
    response_time, stop_time = np.full((2, len(which)), np.nan)
    final_lead = np.zeros(len(which), dtype=np.int64)
    for start in range(0, len(which), _BLOCK):
        block = slice(start, start + _BLOCK)
        for moment in walk(policies, which[block], signal_steps[block], rng):
            going = np.flatnonzero(moment.goes)
            response_time[block][moment.trials[going]] = moment.step
            final_lead[block][moment.trials[going]] = moment.lead[going]
            stop_time[block][moment.trials[moment.stops]] = moment.step
    lucky_guess = (final_lead == 0) & (rng.random(len(which)) < 0.5) & ~np.isnan(response_time)
    return Responses(response_time, (final_lead > 0) | lucky_guess, stop_time)


def walk(
    policies: Sequence[Boundaries],
    which: Integers,
    signal_steps: Floats,
    rng: np.random.Generator,
    *,
    keep_ended: bool = False,
) -> Iterator[Moment]:
    """The trials, step by step. The policies may differ only in their expectations.

    With `keep_ended`, beliefs go on to the deadline whatever is done.
    """
    problem = policies[0].problem
    hazard = np.stack([hazards(policy.problem) for policy in policies], axis=1)
    go = np.concatenate([policy.go for policy in policies], axis=2)
    stop = np.concatenate([policy.stop for policy in policies], axis=2)
    n_rows = policies[0].go.shape[2]
    likelihoods = np.array([1 - problem.q_s, problem.q_s])
    trials = np.arange(len(which))
    lead, p_signal = np.zeros_like(trials), np.zeros(len(which))
    for step in range(1, problem.deadline):
        cue_draw, signal_draw = rng.random((2, len(trials)))
        lead = lead + 2 * (cue_draw < problem.q_d) - 1
        says_on = (signal_draw < problem.q_s) == (signal_steps <= step)
        p_signal, _ = update_signal_belief(
            p_signal, hazard[step - 1].take(which), likelihoods.take(says_on)
        )
        row = which * n_rows + (np.abs(lead) >> 1)
        goes = _within(go[:, step], row, p_signal)
        stops = np.zeros_like(goes)
        if problem.attention_cost is not None:
            stops = _within(stop[:, step], row, p_signal) & ~goes
        yield Moment(step, trials, lead, p_signal, goes, stops)
        if not keep_ended and (ended := goes | stops).any():
            if not len(kept := np.flatnonzero(~ended)):
                return
            trials, lead, which = trials[kept], lead[kept], which[kept]
            p_signal, signal_steps = p_signal[kept], signal_steps[kept]


def _within(ends: Floats, row: Integers, p_signal: Floats) -> Flags:
    inside: Flags = (ends[0].take(row) < p_signal) & (p_signal < ends[1].take(row))
    return inside
