"""Each participant's performance."""

from collections.abc import Sequence

import pandas as pd

from pstop.common.vocabulary import OUTCOMES
from pstop.study.performance.history import (
    PREVIOUS_OUTCOMES,
    scored_stop_trials,
    timed_go_trials,
    with_history,
)
from pstop.study.performance.ssrt import estimate_ssrt

_SMALLEST_VARIANCE = 1e-20  # below it, a column varies by rounding alone


def participant_measures(
    trials: pd.DataFrame, by: Sequence[str] = ("participant_id",)
) -> pd.DataFrame:
    """One row for each value of the `by` columns, from a trial table with beliefs."""
    units = trials.groupby(list(by), dropna=False)
    trials = with_history(trials.assign(unit=units.ngroup()))
    go, stops = timed_go_trials(trials), scored_stop_trials(trials)
    parts = [_rates(trials), _go_times(go), _stopping(stops), _slowing(go), _belief_slope(go)]
    measures = pd.concat(parts, axis=1).sort_index()
    measures = measures.join(estimate_ssrt(trials, measures))
    measures["reason"] = _why_missing(measures)
    return pd.concat([units.size().index.to_frame(index=False), measures], axis=1)


def inhibition_table(trials: pd.DataFrame) -> pd.DataFrame:
    """Each participant's rate of responding at each delay, with delays rounded to 10 ms."""
    stops = scored_stop_trials(trials)
    delays = stops["stop_signal_delay"].round(2)
    rates = stops.groupby([stops["participant_id"], delays])["error"]
    return rates.agg(n_trials="size", stop_error_rate="mean").reset_index()


def _rates(trials: pd.DataFrame) -> pd.DataFrame:
    counts = trials.groupby(["unit", "outcome"]).size().unstack(fill_value=0)
    counts = counts.reindex(columns=list(OUTCOMES), fill_value=0)
    n_go = counts["go"] + counts["go_error"] + counts["go_omission"]
    n_stop = counts["stop_success"] + counts["stop_error"]
    return pd.DataFrame(
        {
            "n_go": n_go,
            "n_stop": n_stop,
            "go_accuracy": counts["go"] / n_go,
            "go_error_rate": counts["go_error"] / n_go,
            "go_omission_rate": counts["go_omission"] / n_go,
            "stop_error_rate": counts["stop_error"] / n_stop,
        }
    )


def _go_times(go: pd.DataFrame) -> pd.DataFrame:
    times = go.groupby("unit")["response_time"]
    return pd.DataFrame(
        {"go_rt_mean": times.mean(), "go_rt_median": times.median(), "go_rt_sd": times.std()}
    )


def _stopping(stops: pd.DataFrame) -> pd.DataFrame:
    delays = stops["stop_signal_delay"]
    is_hard = delays.round(6) > delays.groupby(stops["unit"]).transform("median").round(6)
    values = {
        "hard_error_rate": stops["error"].where(is_hard),
        "stop_error_rt": stops["response_time"].where(stops["error"] == 1),
        "ssd_mean": delays,
    }
    return pd.DataFrame(values).groupby(stops["unit"]).mean()


def _slowing(go: pd.DataFrame) -> pd.DataFrame:
    after = go.groupby(["unit", "previous_outcome"])["response_time"].mean().unstack()
    after = after.reindex(columns=list(PREVIOUS_OUTCOMES))
    return pd.DataFrame(
        {
            "slowing_after_success": after["stop_success"] - after["go"],
            "slowing_after_error": after["stop_error"] - after["go"],
        }
    )


def _belief_slope(go: pd.DataFrame) -> pd.DataFrame:
    pair = go[["p_stop", "response_time"]]
    centred = pair - pair.groupby(go["unit"]).transform("mean")
    variances = (centred**2).groupby(go["unit"]).mean()
    variances = variances.where(variances > _SMALLEST_VARIANCE)
    covariance = (centred["p_stop"] * centred["response_time"]).groupby(go["unit"]).mean()
    return pd.DataFrame(
        {
            "p_stop_slope": covariance / variances["p_stop"],
            "p_stop_r": covariance / (variances["p_stop"] * variances["response_time"]) ** 0.5,
        }
    )


def _why_missing(measures: pd.DataFrame) -> pd.Series:
    """Everything that leaves a measure n/a in each row, as sentences."""
    timed = measures["go_rt_mean"].notna()
    has_delays = measures["ssd_mean"].notna()
    gaps = {
        "No failed stop has a response time": timed & measures["stop_error_rt"].isna(),
        "No delay is above the median": has_delays & measures["hard_error_rate"].isna(),
        "Too few go responses after a successful stop, or after a go trial": (
            timed & measures["slowing_after_success"].isna()
        ),
        "Too few go responses after a failed stop, or after a go trial": (
            timed & measures["slowing_after_error"].isna()
        ),
        "P(stop) or go RT does not vary": timed & measures["p_stop_r"].isna(),
    }
    columns = [measures["ssrt_reason"], measures["ssrt_median_reason"]]
    columns += [applies.map({True: reason}) for reason, applies in gaps.items()]
    rows = pd.concat(columns, axis=1).to_numpy(object, na_value="")
    sentences = ["; ".join(dict.fromkeys(filter(None, row))) or None for row in rows]
    return pd.Series(sentences, index=measures.index, dtype="str")
