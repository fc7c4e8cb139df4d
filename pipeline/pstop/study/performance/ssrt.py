"""Stop-signal reaction time (SSRT) and the inhibition function, for all participants at once.

Every table here has `unit`, which numbers the participants (or sessions) from 0.
"""

import numpy as np
import pandas as pd
from scipy.special import expit

from pstop.common.arrays import Floats
from pstop.study.performance.history import scored_stop_trials

MIN_SSRT = 0.05  # seconds; no signal reaches the muscles sooner

_VALID_RESPONSE_RATES = (0.25, 0.75)
_NEWTON_STEPS = 50

Rules = dict[str, pd.Series]  # for each reason to give no estimate, to whom it applies


def estimate_ssrt(trials: pd.DataFrame, measures: pd.DataFrame) -> pd.DataFrame:
    """SSRT both ways, with the reason wherever there is none. `measures` has a row per unit."""
    stops = scored_stop_trials(trials).dropna(subset="stop_signal_delay")
    shared = _race_rules(trials, measures)
    integration = _go_rt_at_rank(trials, measures) - measures["ssd_mean"]
    curve = _fit_inhibition(stops).reindex(measures.index)
    delays = stops.groupby("unit")["stop_signal_delay"].agg(["min", "max"]).reindex(measures.index)
    median = measures["go_rt_median"] - curve["ssd_50"]
    curve_rules = {
        "Errors and successes do not overlap in delay, so no inhibition function fits": (
            curve["inhibition_slope"].isna()
        ),
        "Stop errors do not rise with the delay": curve["inhibition_slope"] <= 0,
        "The inhibition function passes 50% outside the delays that were used": (
            ~curve["ssd_50"].between(delays["min"], delays["max"])
        ),
    }
    return pd.concat(
        [
            _where_valid("ssrt", integration, shared),
            _where_valid("ssrt_median", median, shared | curve_rules),
            curve.assign(ssd_50=curve["ssd_50"].where(_first_reason(curve_rules).isna())),
        ],
        axis=1,
    )


def _race_rules(trials: pd.DataFrame, measures: pd.DataFrame) -> Rules:
    """What leaves nothing to estimate from, or contradicts the race that SSRT assumes."""
    responses = trials[trials["outcome"].isin(["go", "go_error"])]
    any_go_rt = responses.groupby("unit")["response_time"].mean().reindex(measures.index)
    rate = measures["stop_error_rate"]
    return {
        "No correct go trial": ~(measures["go_accuracy"] > 0),
        "No go response times": measures["go_rt_mean"].isna(),
        "No stop trial with a known outcome": rate.isna(),
        "No successful stop": rate == 1,
        "No failed stop": rate == 0,
        "No stop-signal delays": measures["ssd_mean"].isna(),
        "The stop-error rate is outside .25 to .75": ~rate.between(*_VALID_RESPONSE_RATES),
        "Failed stops are slower than go responses": measures["stop_error_rt"] > any_go_rt,
    }


def _where_valid(name: str, estimate: pd.Series, rules: Rules) -> pd.DataFrame:
    is_plausible = estimate.round(9) >= MIN_SSRT
    reason = _first_reason(rules | {"The estimate is under 50 ms": ~is_plausible})
    return pd.DataFrame({name: estimate.where(reason.isna()), f"{name}_reason": reason})


def _first_reason(rules: Rules) -> pd.Series:
    broken = pd.DataFrame(rules)
    reasons = broken.columns[broken.to_numpy().argmax(axis=1)]
    return pd.Series(reasons, index=broken.index).where(broken.any(axis=1))


def _go_rt_at_rank(trials: pd.DataFrame, measures: pd.DataFrame) -> pd.Series:
    """The fastest go RT by which the stop-error rate's share of go trials had been answered."""
    go = trials[trials["outcome"].isin(["go", "go_error", "go_omission"])]
    omitted = go["outcome"] == "go_omission"
    longest = go["response_time"].mask(omitted).groupby(go["unit"]).transform("max")
    times = pd.DataFrame({"unit": go["unit"], "time": go["response_time"].mask(omitted, longest)})
    times = times.dropna().sort_values("time")
    by_unit = times.groupby("unit")["time"]
    share = times["unit"].map(measures["stop_error_rate"])
    # Rounding first keeps a rank that is a whole number from being raised by floating point.
    rank = np.ceil((share * by_unit.transform("size")).round(9))
    chosen: pd.DataFrame = times[by_unit.cumcount() + 1 == rank]
    return chosen.set_index("unit")["time"].reindex(measures.index)


def _fit_inhibition(stops: pd.DataFrame) -> pd.DataFrame:
    """The logistic regression of errors on the delay, for each unit in which it has a maximum."""
    stops = stops[stops["unit"].isin(_overlapping_units(stops))]
    codes, units = pd.factorize(stops["unit"])
    centres = stops["stop_signal_delay"].groupby(codes).mean().to_numpy()
    delay = stops["stop_signal_delay"].to_numpy() - centres[codes]
    error = stops["error"].to_numpy()

    def total(values: Floats) -> Floats:
        return np.bincount(codes, values, minlength=len(units)).astype(np.float64)

    intercept, slope = np.zeros((2, len(units)))
    for _ in range(_NEWTON_STEPS):
        fitted = expit(intercept[codes] + slope[codes] * delay)
        weight, residual = fitted * (1 - fitted), error - fitted
        pivot = total(weight * delay) / total(weight)
        offset = delay - pivot[codes]
        step = total(residual * offset) / total(weight * offset**2)
        intercept += total(residual) / total(weight) - step * pivot
        slope += step
        if (np.abs(step) < 1e-9).all():
            break
    halfway = centres - intercept / np.where(slope == 0, np.nan, slope)
    return pd.DataFrame({"ssd_50": halfway, "inhibition_slope": slope}, index=units)


def _overlapping_units(stops: pd.DataFrame) -> pd.Index:
    """Where no delay parts the errors from the successes, which would make the slope infinite."""
    failed, stopped = (
        stops["stop_signal_delay"].where(stops["error"] == error).round(6).groupby(stops["unit"])
        for error in (1, 0)
    )
    overlap = (failed.min() < stopped.max()) & (stopped.min() < failed.max())
    return overlap.index[overlap]
