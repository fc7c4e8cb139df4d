"""The numbers behind each figure of the stopping models."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd

from pstop.analyses.policy.maths.experiments import Experiments, Sweep, mean_ssrt
from pstop.analyses.policy.maths.measures import inhibition_delays
from pstop.analyses.policy.maths.predictions import judge_predictions, stop_latency_shares
from pstop.analyses.policy.maths.traces import QUANTITIES
from pstop.analyses.policy.maths.verdicts import mean_and_error
from pstop.common.arrays import Floats

COLUMNS = {
    "figure": "The figure of Ma's thesis (2017) that makes the prediction",
    "prediction": "What the model is said to do",
    "verdict": "reproduced, reversed, not reproduced or undecided, by rules fixed in advance",
    "observed": "The simulated values that the verdict rests on; times are in steps",
    "p_stop": "The prior probability of a stop trial",
    "expected_ssd": "The expected stop-signal delay, in steps",
    "q_d": "The probability that a sample of the go cue is right",
    "stop_error_cost": "The cost of a stop error, relative to a go error",
    "step": "Steps since the go cue",
    "ssd": "The step at which the stop signal comes",
    "p_cue": "The belief in the likelier go cue",
    "p_signal_from": "Go is best where the belief that the signal has come is above this",
    "p_signal_to": "Go is best where the belief that the signal has come is below this",
    "measure": "What was measured: a rate, a belief, a cost, or a time in steps",
    "trials": "How the averaged trials ended; slow_go is go trials slower than ssd plus SSRT",
    "mean": "The mean over simulated participants",
    "se": "The standard error of the mean",
    "latency": "Steps from the stop signal to the Stop action",
    "share": "The share of Stop actions with this latency",
    "ssrt": "The SSRT that the inhibition function gives for the same policy, in steps",
}


def policy_tables(results: Experiments) -> dict[str, pd.DataFrame]:
    """Long tables, by name; `COLUMNS` describes their columns."""
    delays, shares = inhibition_delays(results.settings), stop_latency_shares(results)
    races = {
        (value, "race_ssrt"): samples
        for value, samples in zip(results.discriminability.values, results.race_ssrts, strict=True)
    }
    traces = {
        (kind, quantity, step): samples
        for kind, trace in results.traces.items()
        for quantity, course in zip(QUANTITIES, trace, strict=True)
        for step, samples in enumerate(course, start=1)
    }
    return {
        "predictions": judge_predictions(results),
        "expectation": _summary(results.go_rts, "p_stop", "expected_ssd"),
        "go_regions": results.regions,
        "discriminability": _summary(_measures(results.discriminability) | races, "q_d", "measure"),
        "discriminability_inhibition": _inhibition(results.discriminability, delays),
        "time_courses": _summary(traces, "trials", "measure", "step"),
        "motivation": _summary(_measures(results.motivation), "stop_error_cost", "measure"),
        "motivation_inhibition": _inhibition(results.motivation, delays),
        "stop_latency": pd.DataFrame(
            {"latency": range(len(shares)), "share": shares, "ssrt": mean_ssrt(results.attention)}
        ),
    }


def _measures(sweep: Sweep) -> dict[tuple[float, str], Floats]:
    return {
        (value, name): samples
        for value, condition in zip(sweep.values, sweep.conditions, strict=True)
        for name, samples in condition.measures.items()
    }


def _inhibition(sweep: Sweep, delays: Floats) -> pd.DataFrame:
    rates = {
        (value, int(delay)): samples
        for value, condition in zip(sweep.values, sweep.conditions, strict=True)
        for delay, samples in zip(delays, condition.inhibition, strict=True)
    }
    return _summary(rates, sweep.parameter, "ssd")


def _summary(samples: Mapping[Any, Floats], *keys: str) -> pd.DataFrame:
    mean, error = mean_and_error(np.array(list(samples.values())))
    return pd.DataFrame(list(samples), columns=list(keys)).assign(mean=mean, se=error)
