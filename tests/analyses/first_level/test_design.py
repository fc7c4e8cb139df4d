"""Designs from awkward trial tables."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from pstop.analyses.first_level.maths.design import trial_duration
from pstop.analyses.first_level.settings import FirstLevelSettings
from pstop.common.vocabulary import CONTRASTS
from pstop.errors import InputError
from tests.analyses.first_level.helpers import (
    as_bold,
    designs_for,
    fit,
    make_runs,
    make_trials,
    response,
)


@pytest.fixture
def rng():
    return np.random.default_rng(0)


def test_all_contrasts_are_built_with_modest_variance_inflation(rng):
    trials, runs = make_trials(rng), make_runs(rng, [184])
    designs = designs_for(trials, runs)
    assert designs.contrasts == CONTRASTS
    inflation = designs.collinearity().set_index("contrast").vif
    uncentred = designs_for(trials, runs, design="papers", hrf_basis=()).collinearity()
    assert inflation["goPstop"] < 4 < 10 < uncentred.set_index("contrast").vif["goPstop"]


def test_variance_inflation_of_one_regressor_is_the_textbook_one(rng):
    design = designs_for(make_trials(rng), make_runs(rng, [184])).models[0]
    columns = design.to_frame().drop(columns=["run", "time", "censored", "run-1_baseline"])
    textbook = np.linalg.inv(columns.corr())[columns.columns.get_loc("go_p_stop")]
    expected = textbook[columns.columns.get_loc("go_p_stop")]
    assert design.variance_inflation()["goPstop"] == pytest.approx(expected)


def test_a_missing_response_time_adds_no_modulation(rng):
    trials, runs = make_trials(rng), make_runs(rng, [184])
    go = trials.outcome == "go"
    trials.loc[go.idxmax(), "response_time"] = np.nan
    designs = designs_for(trials, runs)
    centred = (trials.response_time - trials.response_time[go].mean()).where(go).fillna(0)
    column = designs.models[0].to_frame()["go_response_time"]
    np.testing.assert_allclose(column, response(trials, centred, runs), atol=1e-3)
    assert f"1 of {go.sum()} go trials have no response_time" in designs.notes[0]


def test_absent_and_constant_covariates_are_left_out(rng):
    trials = make_trials(rng).assign(response_time=np.nan, stop_signal_delay=0.1)
    designs = designs_for(trials, make_runs(rng, [184]))
    assert designs.contrasts == CONTRASTS
    assert not {"go_response_time", "stop_signal_delay"} & set(designs.models[0].regressors)
    assert "No go trial has a response_time" in designs.notes[0]


@pytest.mark.parametrize("n_errors", [0, 1, 2, 4])
def test_few_stop_errors_cost_only_the_contrasts_that_need_them(rng, n_errors):
    trials, runs = make_trials(rng), make_runs(rng, [184])
    trials.loc[trials.index[trials.outcome == "stop_error"][n_errors:], "outcome"] = "stop_success"
    heights = (trials.outcome != "go_error") * (0.3 + 1.2 * trials.upe)
    effects = fit(trials, runs, as_bold(response(trials, heights, runs), runs, rng))
    assert set(effects) == {"go", "stopSuccess", "goPstop", "stopSuccessPstop", "spe", "upe"}
    assert [effects["goPstop"][0], effects["upe"][0]] == pytest.approx([1.2, 1.2], rel=0.01)
    reasons = set(designs_for(trials, runs).missing.values())
    assert reasons == {f"{n_errors} stop_error trials; 5 are needed"}


def test_other_runs_supply_the_terms_that_one_run_lacks(rng):
    trials, runs = make_trials(rng, 2), make_runs(rng, [184, 200])
    trials.loc[(trials.run == "2") & (trials.outcome == "stop_error"), "outcome"] = "stop_success"
    percent = response(trials, 0.7 * (trials.outcome == "stop_error"), runs)
    effects = fit(trials, runs, as_bold(percent, runs, rng))
    assert effects["errorMinusSuccess"][0] == pytest.approx(0.7, rel=0.01)


def test_trials_after_the_scan_are_dropped_and_counted(rng):
    trials = make_trials(rng)
    designs = designs_for(trials, make_runs(rng, [140]))
    assert f"{(trials.onset >= 278).sum()} of 110 trials lie outside the scan" in designs.notes[0]


def test_onsets_in_milliseconds_are_refused(rng):
    trials = make_trials(rng)
    with pytest.raises(InputError, match=r"110 of 110 trials lie outside.*events\.onset"):
        designs_for(trials.assign(onset=trials.onset * 1000), make_runs(rng, [184]))


def test_a_modulator_that_repeats_another_leaves_both_without_a_map(rng):
    trials = make_trials(rng)
    designs = designs_for(
        trials.assign(copy=trials.p_stop), make_runs(rng, [184]), modulators=["copy"]
    )
    assert "collinear" in designs.missing["copy"]
    assert "collinear" in designs.missing["pstop"]
    assert "pstopStopMinusGo" in designs.contrasts


def test_a_run_too_short_for_its_design_has_no_contrasts(rng):
    designs = designs_for(make_trials(rng, 1, 48, 1.0, 0.1), make_runs(rng, [32]), min_trials=1)
    assert not designs.contrasts
    assert "degrees of freedom" in designs.missing["go"]


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"modulators": ["expected_sd"]}, "Did you mean 'expected_ssd'"),
        ({"modulators": ["outcome"]}, "must hold numbers"),
        ({"contrasts": {"mine": {"stop_eror": 1}}}, "Did you mean 'stop_error'"),
        ({"contrasts": {"mine": {"upe": 1, "go_p_stop": 1}}}, "of one model"),
        ({"contrasts": {"mine": {"go": 0}}}, "non-zero weights"),
    ],
)
def test_bad_modulators_and_contrasts_are_named(rng, settings, message):
    with pytest.raises(InputError, match=message):
        designs_for(make_trials(rng), make_runs(rng, [184]), **settings)


@pytest.mark.parametrize("median", [None, 200.0])
def test_an_unusable_duration_points_to_the_setting(median):
    with pytest.raises(InputError, match=r"first_level\.duration"):
        trial_duration(FirstLevelSettings(), median)
    assert trial_duration(FirstLevelSettings(duration=0), median) == 0


@given(st.integers(0, 1000), st.floats(-3, 3))
def test_moving_the_clock_or_shuffling_trials_changes_nothing(seed, shift):
    trials = make_trials(np.random.default_rng(seed), 1, 40)
    moved = trials.assign(onset=trials.onset + shift).sample(frac=1, random_state=seed)
    first, second = (
        designs_for(table, make_runs(np.random.default_rng(seed), [90], start=start)).models[0].task
        for table, start in ((trials, 0), (moved, shift))
    )
    np.testing.assert_allclose(first, second, atol=1e-9)
