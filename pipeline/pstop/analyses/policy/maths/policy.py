"""A solved policy, as notebooks see it."""

from dataclasses import dataclass, field
from numbers import Integral, Real

import numpy as np
import pandas as pd

from pstop.analyses.policy.maths.observer import cue_belief, leads_at
from pstop.analyses.policy.maths.solver import Boundaries
from pstop.analyses.policy.maths.trials import Responses, simulate_trials
from pstop.analyses.policy.settings import StoppingProblem
from pstop.common.arrays import Floats
from pstop.common.vocabulary import OUTCOMES
from pstop.errors import InputError

MAX_SIMULATED_TRIALS = 50_000_000


@dataclass(frozen=True)
class Policy:
    """The optimal choice at every step and belief of one decision problem."""

    boundaries: Boundaries = field(repr=False)

    @property
    def problem(self) -> StoppingProblem:
        return self.boundaries.problem

    @property
    def expected_cost(self) -> float:
        """Of one trial, in units of a go error."""
        return self.boundaries.expected_cost

    def simulate(self, n_trials: int, ssd: int | None = None, seed: int = 0) -> pd.DataFrame:
        """Go trials or, given `ssd`, stop trials with the signal at that step.

        The columns are `outcome`, `response_time` (NaN if withheld), `stop_signal_delay` and
        `stop_time` (when Stop was chosen, else NaN), with times in steps.
        """
        delays = np.full(
            whole_number("n_trials", n_trials, 0, MAX_SIMULATED_TRIALS),
            np.nan if ssd is None else whole_number("ssd", ssd, 0, self.problem.deadline),
            dtype=float,
        )
        return trial_table(self.respond(delays, seeded(seed)), delays)

    def respond(self, signal_steps: Floats, rng: np.random.Generator) -> Responses:
        """One trial for each signal step, which is NaN on a go trial."""
        which = np.zeros(len(signal_steps), dtype=np.int64)
        return simulate_trials([self.boundaries], which, signal_steps, rng)

    def regions(self, step: int) -> pd.DataFrame:
        """The beliefs that end a trial at this step: `action p_cue p_signal_from p_signal_to`.

        `p_cue` is the belief in the likelier go cue. Where the ends are equal, and outside them,
        the action is not taken.
        """
        step = whole_number("step", step, 1, self.problem.deadline - 1)
        p_cue = cue_belief(leads_at(step), self.problem.q_d)
        actions = {"go": self.boundaries.go}
        if self.problem.attention_cost is not None:
            actions["stop"] = self.boundaries.stop
        tables = []
        for action, bounds in actions.items():
            ends = bounds[:, step, : len(p_cue)]
            lower, upper = np.where(ends[0] == np.inf, 0, ends.clip(0, 1))
            columns = {"p_cue": p_cue, "p_signal_from": lower, "p_signal_to": upper}
            tables.append(pd.DataFrame({"action": action, **columns}))
        return pd.concat(tables, ignore_index=True)


def trial_table(responses: Responses, delays: Floats) -> pd.DataFrame:
    """A row per trial; `delays` is NaN on go trials."""
    codes = responses.outcome_codes(~np.isnan(delays))
    return pd.DataFrame(
        {
            "outcome": pd.Series(OUTCOMES).array.take(codes),
            "response_time": responses.response_time,
            "stop_signal_delay": delays,
            "stop_time": responses.stop_time,
        }
    )


def seeded(seed: int) -> np.random.Generator:
    return np.random.default_rng(whole_number("seed", seed, 0, 2**128))


def whole_number(name: str, value: object, lowest: int, highest: int) -> int:
    """The value as an integer, which `1e6` is too."""
    if isinstance(value, Integral | Real) and not isinstance(value, bool):
        number = float(value)
        if number.is_integer() and lowest <= number <= highest:
            return int(value) if isinstance(value, Integral) else int(number)
    raise InputError(f"{name} must be a whole number from {lowest} to {highest:g}, not {value!r}.")
