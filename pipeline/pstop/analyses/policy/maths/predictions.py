"""What the thesis says that each simulation shows, and whether it does."""

from collections.abc import Iterator
from dataclasses import asdict

import numpy as np
import pandas as pd

from pstop.analyses.policy.maths.experiments import Experiments, mean_ssrt
from pstop.analyses.policy.maths.traces import QUANTITIES
from pstop.analyses.policy.maths.verdicts import (
    Verdict,
    judge_linearity,
    judge_timing,
    judge_trend,
    mean_and_error,
)
from pstop.common.arrays import Floats

# Figure, measure, whether it should rise with the parameter, and the prediction in words.
_WITH_CLARITY = (
    ("3.4A", "go_rt", False, "A clearer go cue shortens go RT"),
    ("3.4B", "go_error_rate", False, "A clearer go cue brings fewer go errors"),
    ("3.4C", "omission_rate", False, "A clearer go cue brings fewer omissions"),
    ("3.4D", "stop_error_rate", True, "A clearer go cue brings more stop errors"),
    ("3.4E", "mean_stop_error_rate", True, "A clearer go cue raises the inhibition function"),
    ("3.4F", "ssrt", False, "A clearer go cue shortens SSRT"),
)
_WITH_COST = (
    ("4.3A", "mean_stop_error_rate", False, "Costlier stop errors lower the inhibition function"),
    ("4.3B", "go_rt", True, "Costlier stop errors lengthen go RT"),
    ("4.3C", "stop_error_rate", False, "Costlier stop errors are made less often"),
    ("4.3D", "stop_latency", False, "Costlier stop errors bring the Stop action sooner"),
    ("4.3D", "ssrt", False, "Costlier stop errors shorten SSRT"),
)
_DIVERGED = 0.1  # of the largest gap between two traces


def judge_predictions(results: Experiments) -> pd.DataFrame:
    """A row per prediction: `figure prediction verdict observed`."""
    judges = (_expectation, _policy_maps, _sweeps, _time_courses, _timing)
    rows = [asdict(verdict) for judge in judges for verdict in judge(results)]
    return pd.DataFrame(rows).sort_values("figure", kind="stable", ignore_index=True)


def _expectation(results: Experiments) -> Iterator[Verdict]:
    swept, usual_ssd = results.settings.expectation, results.settings.expected_ssd
    for figure, name, values, pairs in (
        ("2.5A", "P(stop)", swept.p_stops, [(p, usual_ssd) for p in swept.p_stops]),
        (
            "2.5B",
            "the expected delay",
            swept.expected_ssds,
            [(swept.p_stop, ssd) for ssd in swept.expected_ssds],
        ),
    ):
        samples = np.array([results.go_rts[pair] for pair in pairs])
        yield judge_trend(figure, f"Go RT rises with {name}", samples, rises=True)
        means = mean_and_error(samples)[0]
        yield judge_linearity(figure, f"Go RT is close to linear in {name}", values, means)
    means = mean_and_error(np.array(list(results.go_rts.values())))[0]
    yield judge_linearity("2.5C", "The two effects add up", list(results.go_rts), means)


def _policy_maps(results: Experiments) -> Iterator[Verdict]:
    areas, heights = [], []
    for _, region in results.regions.groupby("step"):
        height = (region["p_signal_to"] - region["p_signal_from"]).to_numpy()
        areas.append(np.interp(np.linspace(0.5, 1, 501), region["p_cue"], height).mean())
        heights.append(height)
    for prediction, exact in (
        ("The Go regions grow as the deadline nears", areas),
        ("Going tolerates more evidence of a signal when the cue is surer", heights[0]),
    ):
        # Solved, not sampled: two identical participants give a standard error of zero.
        yield judge_trend("3.3", prediction, np.column_stack([exact, exact]), rises=True)


def _sweeps(results: Experiments) -> Iterator[Verdict]:
    for sweep, panel, claims in (
        (results.discriminability, "3.4E", _WITH_CLARITY),
        (results.motivation, "4.3A", _WITH_COST),
    ):
        inhibition = np.mean([condition.inhibition for condition in sweep.conditions], axis=0)
        yield judge_trend(panel, "Stop errors rise with the delay", inhibition, rises=True)
        times = [sweep.samples(name).mean(axis=0) for name in ("go_rt", "stop_error_rt")]
        yield judge_trend(panel, "Failed stops are faster than go responses", times, rises=False)
        for figure, measure, rises, prediction in claims:
            yield judge_trend(figure, prediction, sweep.samples(measure), rises=rises)


def _time_courses(results: Experiments) -> Iterator[Verdict]:
    signal = results.settings.ssd - 1  # traces start at step 1
    kinds = ("stop_success", "stop_error")
    cue = [_trace(results, kind, "p_cue")[: signal + 1].mean(axis=0) for kind in kinds]
    yield judge_trend("4.2A", "The go cue is seen faster on failed stops", cue, rises=True)
    heard = [_trace(results, kind, "p_signal")[signal:].mean(axis=0) for kind in kinds]
    yield judge_trend(
        "4.2A", "The signal is noticed more slowly on failed stops", heard, rises=False
    )
    stop, wait = (_trace(results, "stop_success", name) for name in ("stop_cost", "wait_cost"))
    # At the last step the two differ by the cost of attention, whatever the beliefs.
    prediction = "After the signal, the cost of Stop falls towards that of Wait"
    yield judge_trend("4.2B", prediction, (stop - wait)[[signal, -2]], rises=False)
    typical = int(np.nan_to_num(mean_and_error(results.attention.measures["go_rt"])[0], nan=1))
    for name, rises, prediction in (
        ("go_cost", False, "On go trials the cost of Go falls until the response"),
        ("stop_cost", True, "On go trials the cost of Stop rises until the response"),
    ):
        yield judge_trend("4.2B", prediction, _trace(results, "go", name)[:typical], rises=rises)


def _timing(results: Experiments) -> Iterator[Verdict]:
    ssrt, deadline = mean_ssrt(results.attention), results.settings.deadline
    shares = stop_latency_shares(results)
    peak = float(shares.argmax()) if shares.any() else np.nan
    yield judge_timing("4.4C", "Stop actions peak near the SSRT", peak, ssrt, deadline)
    prediction = "The value of Go on stopped trials leaves that on go trials near the SSRT"
    yield judge_timing("4.4D", prediction, _divergence(results), ssrt, deadline)


def stop_latency_shares(results: Experiments) -> Floats:
    """The share of Stop actions that come 0, 1, 2... steps after the signal."""
    latencies, settings = results.attention.stop_latencies, results.settings
    taken = latencies[~np.isnan(latencies)].astype(int)
    return np.bincount(taken, minlength=settings.deadline - settings.ssd) / max(len(taken), 1)


def _divergence(results: Experiments) -> float:
    """Steps from the signal until the gap in Go's cost has made a tenth of its growth."""
    gap = _trace(results, "stop_success", "go_cost") - _trace(results, "slow_go", "go_cost")
    after = mean_and_error(gap)[0][results.settings.ssd - 1 :]
    growth = after - after[0]
    return float(np.argmax(growth >= _DIVERGED * growth.max())) if growth.max() > 0 else np.nan


def _trace(results: Experiments, kind: str, quantity: str) -> Floats:
    trace: Floats = results.traces[kind][QUANTITIES.index(quantity)]
    return trace
