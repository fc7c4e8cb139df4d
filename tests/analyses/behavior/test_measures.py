import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy import stats
from statsmodels.stats.multitest import multipletests
from statsmodels.stats.oneway import anova_oneway

from pstop.api.behavior import behavior_curves, compare_groups, summarize_behavior
from pstop.api.learning import add_beliefs
from pstop.errors import InputError
from pstop.study.performance.history import with_history
from tests.analyses.behavior.helpers import one_person, simulate

NAN = np.nan
GO = [("go", time, NAN) for time in (0.40, 0.45, 0.50, 0.55, 0.60, 0.65)]
STOPS = [
    ("stop_success", NAN, 0.1), ("stop_error", 0.42, 0.2), ("stop_success", NAN, 0.3),
    ("stop_error", 0.46, 0.4),
]  # fmt: skip


def measure(*rows):
    return summarize_behavior(one_person(*rows)).iloc[0]


def test_a_small_table_by_hand():
    others = [("go_error", 0.3, NAN), ("go_omission", NAN, NAN), ("go_other", 0.1, NAN)]
    found = measure(*GO, *others, *STOPS, ("stop_other", 0.2, 0.9))
    expected = {
        "n_go": 8, "n_stop": 4, "go_accuracy": 0.75, "go_error_rate": 0.125,
        "go_omission_rate": 0.125, "stop_error_rate": 0.5, "go_rt_mean": 0.525,
        "stop_error_rt": 0.44, "ssd_mean": 0.25, "hard_error_rate": 0.5, "ssd_50": 0.25,
        "ssrt": 0.5 - 0.25,  # the fourth of eight go trials, counting the wrong response
        "ssrt_median": 0.525 - 0.25,
    }  # fmt: skip
    assert found[list(expected)].to_dict() == pytest.approx(expected)


def test_omissions_count_as_the_slowest_response():
    assert measure(*GO, *[("go_omission", NAN, NAN)] * 8, *STOPS)["ssrt"] == pytest.approx(0.4)


@pytest.mark.parametrize(
    ("rows", "reason"),
    [
        ([("go_error", 0.5, NAN), *STOPS], "No correct go trial"),
        (STOPS, "No correct go trial"),
        ([("go", NAN, NAN), *STOPS], "No go response times"),
        (GO, "No stop trial"),
        ([*GO, STOPS[1]], "No successful stop"),
        ([*GO, STOPS[0]], "No failed stop"),
        ([*GO, ("stop_error", 0.4, NAN), ("stop_success", NAN, NAN)], "No stop-signal delays"),
        ([*GO, *STOPS, *[STOPS[0]] * 5], "outside .25 to .75"),
        ([*GO, STOPS[0], ("stop_error", 0.6, 0.2)], "slower than go"),
        ([*GO, *[(kind, time, delay + 0.4) for kind, time, delay in STOPS]], "under 50 ms"),
        ([*GO, *[(kind, time, delay + 0.24) for kind, time, delay in STOPS]], "under 50 ms"),
    ],
)
def test_invalid_estimates_are_missing_with_a_reason(rows, reason):
    found = measure(*rows)
    assert found[["ssrt", "ssrt_median"]].isna().all()
    assert reason in found["ssrt_reason"]
    assert reason in found["reason"]


@pytest.mark.parametrize(
    ("stops", "reason"),
    [
        (STOPS[:2], "do not overlap"),
        ([(kind, time, 0.25) for kind, time, _ in STOPS], "do not overlap"),
        ([(kind, time, 0.5 - delay) for kind, time, delay in STOPS], "do not rise"),
    ],
)
def test_without_an_inhibition_function_only_the_median_form_is_missing(stops, reason):
    found = measure(*GO, *stops)
    assert found["ssrt"] > 0
    assert np.isnan(found["ssrt_median"])
    assert reason in found["ssrt_median_reason"]


def test_everyone_at_once_equals_each_by_other_means():
    trials = add_beliefs(simulate(5))
    found = summarize_behavior(trials).set_index("participant_id")
    for person, own in trials.groupby("participant_id"):
        go, stops = own[own["outcome"] == "go"], own[own["outcome"] != "go"]
        errors, delays = stops["outcome"] == "stop_error", stops["stop_signal_delay"]
        intercept, slope = sm.Logit(errors, sm.add_constant(delays)).fit(disp=0).params
        line = stats.linregress(go["p_stop"], go["response_time"])
        after = go.groupby(own.groupby("run")["outcome"].shift())["response_time"].mean()
        nth = np.quantile(go["response_time"], errors.mean(), method="inverted_cdf")
        expected = {
            "ssrt": nth - delays.mean(),
            "ssrt_median": go["response_time"].median() + intercept / slope,
            "inhibition_slope": slope,
            "p_stop_slope": line.slope,
            "p_stop_r": line.rvalue,
            "slowing_after_error": after["stop_error"] - after["go"],
            "slowing_after_success": after["stop_success"] - after["go"],
        }
        assert found.loc[person, list(expected)].to_dict() == pytest.approx(expected)


@given(st.floats(0, 0.5))
def test_ssrt_ignores_a_shift_of_both_responses_and_delays(shift):
    found = measure(*[(kind, time + shift, delay + shift) for kind, time, delay in GO + STOPS])
    assert found[["ssrt", "ssrt_median"]].tolist() == pytest.approx([0.25, 0.275])


def test_history_stays_within_a_run():
    stop, go = "stop_error", "go"
    trials = pd.DataFrame(
        {
            "run": [1] * 10 + [2] * 2,
            "outcome": [stop, go, stop, go, go, go, go, stop, go, stop, go, go],
            "stop_signal_delay": [0.1, 0, 0.3, 0, 0, 0, 0, 0.5, 0, 0.7, 0, 0],
        }
    )
    found = with_history(trials)
    assert found["pattern"].dropna().tolist() == ["SGS", "GSG", "SGG", "GGG", "GGG", "GGS", "GSG"]
    assert found["previous_ssd"].dropna().to_dict() == {1: 0.1, 3: 0.3, 8: 0.5}
    assert found["recent_ssd"].dropna().to_dict() == {3: 0.2}


def test_curves_follow_the_planted_slope_and_not_the_differences_between_people():
    curves = behavior_curves(simulate(30, slope=1, slope_sd=0, noise=0.01), group="group")
    for _, own in curves.groupby("group", dropna=False):
        line = own[own["curve"] == "rt_by_p_stop"]
        assert np.polyfit(line["x"], line["y"], 1)[0] == pytest.approx(1, abs=0.02)
        patterns = own.pivot_table(index="level", columns="curve", values="y")
        gaps = (patterns["rt_by_pattern"] - patterns["p_stop_by_pattern"]).dropna()
        assert len(gaps) == 8
        assert np.ptp(gaps) < 0.01
        density = own[own["curve"] == "rt_distribution"]
        assert density["y"].sum() * density["x"].diff().mean() == pytest.approx(1, abs=0.005)
        assert own["y"][own["curve"] == "inhibition"].iloc[[0, -1]].round().tolist() == [0, 1]


def test_group_tests_match_scipy_and_statsmodels():
    rng = np.random.default_rng(0)
    samples = {"a": rng.normal(0, 1, 12), "b": rng.normal(1, 3, 30), "c": rng.normal(2, 1, 9)}
    table = pd.concat(pd.DataFrame({"g": name, "x": x}) for name, x in samples.items())
    tests = compare_groups(table, ["x"], group="g").tests.set_index("comparison")
    anova = anova_oneway(list(samples.values()), use_var="unequal")
    found = tests.loc["all groups", ["statistic", "df", "p"]].astype(float)
    assert_allclose(found, [anova.statistic, anova.df_denom, anova.pvalue])
    pair = stats.ttest_ind(samples["a"], samples["c"], equal_var=False)
    found = tests.loc["a - c", ["statistic", "df", "p", "lower", "upper"]].astype(float)
    assert_allclose(found, [pair.statistic, pair.df, pair.pvalue, *pair.confidence_interval()])
    assert_allclose(tests["p_holm"][1:], multipletests(tests["p"][1:], method="holm")[1])


def test_small_counts_get_an_exact_test_and_constants_get_none():
    table = pd.DataFrame({"g": [*"aaaabbbb"], "sex": [*"FFFFMMMM"], "same": 0.1})
    result = compare_groups(table, ["sex", "same"], group="g")
    assert result.tests["test"].tolist() == ["Fisher exact", "Welch t"]
    assert_allclose(result.tests["p"], [2 / 70, NAN])
    assert result.summary["percent"].dropna().tolist() == [50, 100, 0, 50, 0, 100]


def test_trials_are_not_taken_for_participants():
    with pytest.raises(InputError, match="one row for each"):
        compare_groups(simulate(3), ["response_time"], group="group")
