"""Known effects come back, and absent ones stay away."""

import numpy as np
import pytest

from tests.analyses.first_level.helpers import STOPS, as_bold, fit, make_runs, make_trials, response

PAPERS = {"n_runs": 6, "n_trials": 48, "gap": 1.5, "jitter": 0}


@pytest.mark.parametrize(
    ("design", "lengths", "tr", "start", "duration"),
    [
        ({}, [184], 2.0, 0, 1.3),
        ({}, [184], 2.0, 1.0, 1.3),
        ({}, [184], 2.0, 0, 0),
        ({}, [520], 0.7, 0.3, 0),
        ({"n_runs": 2}, [184, 260], 2.0, 0, 0.5),
        (PAPERS, [45] * 6, 2.0, 0.96, 1.3),
    ],
)
def test_planted_effects_come_back(design, lengths, tr, start, duration):
    rng = np.random.default_rng(1)
    trials, runs = make_trials(rng, **design), make_runs(rng, lengths, tr, start, censor=0.02)
    levels = {"go": 0.3, "stop_success": 0.6, "stop_error": 1.0}
    slopes = {"go": 2.0, "stop_success": -1.0, "stop_error": -4.0}
    centred = trials.p_stop - trials.p_stop[trials.outcome.isin(levels)].mean()
    expectation = (trials.outcome.map(levels) + trials.outcome.map(slopes) * centred).fillna(0.2)
    surprise = 0.4 + 1.5 * trials.upe - 0.8 * trials.spe
    surprise[trials.outcome == "go_error"] = 0
    percent = np.c_[tuple(response(trials, h, runs, duration) for h in (expectation, surprise))]
    effects = fit(trials, runs, as_bold(percent, runs, rng), duration)

    expected = {
        "go": 0.3, "stopSuccess": 0.6, "stopError": 1.0, "stopMinusGo": 0.5,
        "errorMinusSuccess": 0.4, "goPstop": 2, "stopSuccessPstop": -1, "stopErrorPstop": -4,
        "pstop": -0.25, "pstopStopMinusGo": -4.5, "pstopErrorMinusSuccess": -3,
    }  # fmt: skip
    assert {name: effects[name][0] for name in expected} == pytest.approx(expected, rel=0.01)
    assert [effects["upe"][1], effects["spe"][1]] == pytest.approx([1.5, -0.8], rel=0.01)


def test_the_papers_design_gives_trial_types_at_the_mean_p_stop():
    rng = np.random.default_rng(4)
    trials, runs = make_trials(rng), make_runs(rng, [184])
    centred = trials.p_stop - trials.p_stop[trials.outcome != "go_error"].mean()
    heights = 0.5 + centred * trials.outcome.map({"go": 8, "stop_success": -8, "stop_error": -8})
    series = as_bold(response(trials, heights.fillna(0.5), runs), runs, rng)
    effects = fit(trials, runs, series, design="papers", hrf_basis=())
    levels = [effects[name][0] for name in ("go", "stopError", "stopMinusGo", "pstopStopMinusGo")]
    assert levels == pytest.approx([0.5, 0.5, 0, -16], abs=0.01, rel=0.01)


def late_voxel(seed, schedule, lengths, **settings):
    rng = np.random.default_rng(seed)
    trials, runs = make_trials(rng, **schedule), make_runs(rng, lengths)
    heights = 0.3 + 0.5 * trials.outcome.isin(STOPS)
    percent = np.c_[
        response(trials, heights, runs, delay=1), response(trials, heights, runs, peak=7)
    ]
    return fit(trials, runs, as_bold(percent, runs, rng), **settings)


@pytest.mark.parametrize(("design", "lengths"), [({}, [184]), (PAPERS, [45] * 6)])
@pytest.mark.parametrize("seed", range(3))
def test_a_late_response_is_not_taken_for_learning(seed, design, lengths):
    effects = late_voxel(seed, design, lengths)
    assert max(abs(effects[name][0]) for name in ("pstop", "spe", "upe")) < 0.05
    assert max(abs(effects[name][1]) for name in ("pstop", "spe", "upe")) < 0.3


def test_the_papers_design_takes_a_stop_response_for_a_prediction_error():
    effects = late_voxel(0, {}, [184], design="papers", hrf_basis=())
    assert effects["upe"][0] > 0.5


def test_the_undershoot_basis_absorbs_a_missing_undershoot():
    rng = np.random.default_rng(2)
    trials, runs = make_trials(rng), make_runs(rng, [184])
    percent = response(trials, 0.3 + 0.5 * trials.outcome.isin(STOPS), runs, 0, undershoot=0)
    series = as_bold(percent, runs, rng)
    plain = fit(trials, runs, series, 0, hrf_basis=("time", "dispersion"))
    wider = fit(trials, runs, series, 0, hrf_basis=("time", "dispersion", "undershoot"))
    assert abs(wider["pstop"][0]) < 0.02 < abs(plain["pstop"][0])


def test_further_modulators_and_own_contrasts():
    rng = np.random.default_rng(3)
    trials, runs = make_trials(rng), make_runs(rng, [184])
    modelled = trials.outcome != "go_error"
    heights = modelled * (0.5 + 2 * trials.expected_ssd + 0.3 * (trials.outcome == "stop_error"))
    effects = fit(
        trials, runs, as_bold(response(trials, heights, runs), runs, rng),
        modulators=("expected_ssd",),
        contrasts={"twiceTheError": {"stop_error": 2, "stop_success": -2}},
    )  # fmt: skip
    assert effects["expectedSsd"][0] == pytest.approx(2, rel=0.01)
    assert effects["twiceTheError"][0] == pytest.approx(2 * effects["errorMinusSuccess"][0], 1e-4)
