"""Brains that learn nothing must not show learning. With -s the slow test prints its tables."""

from functools import partial

import numpy as np
import pandas as pd
import pytest

from pstop.analyses.first_level.maths.courses import COURSE_TIMES, COURSES, time_courses
from pstop.analyses.first_level.maths.design import build_designs
from pstop.analyses.first_level.maths.estimators import Estimators
from pstop.analyses.first_level.maths.leaks import BOUNDING_SHAPES, check_designs, largest_leaks
from pstop.analyses.first_level.settings import FirstLevelSettings
from pstop.brains.shapes import SHAPES, half_cosines, log_normals
from pstop.brains.signals import ACTIVITY, battery_signal, brain_signal
from tests.analyses.first_level.battery import (
    CASES,
    battery_signals,
    designs_of,
    learning_signal,
    over_runs,
    papers_scans,
    real_scans,
    run_battery,
    weights_and_errors,
)
from tests.analyses.first_level.helpers import (
    TWO_DERIVATIVES,
    as_bold,
    fit,
    make_noise,
    make_runs,
    make_trials,
    response,
)

MAIN = ["pstop", "spe", "upe"]
TRIAL_TYPES = ["go", "stopSuccess", "stopError", "stopMinusGo", "errorMinusSuccess"]
TRUE_PEAKS = pd.Series({"go": 0.3, "stopSuccess": 0.8, "stopError": 0.8, "stopMinusGo": 0.5})


@pytest.fixture(scope="module")
def scans():
    return papers_scans(10)


def without_adaptation(bias):
    return bias[bias.index.get_level_values("brain") != "adaptation"]


def assert_within_bounds(guarded, plain):
    bias = without_adaptation(guarded.bias).abs()
    assert (bias / guarded.error[bias.columns]).max(axis=None) <= 0.2
    assert bias[MAIN].max(axis=None) <= 0.25
    assert guarded.recovered.to_numpy() == pytest.approx(1, abs=0.1)
    growth = guarded.error / plain.error
    assert growth["pstop"] <= 3
    assert growth[["upe", "pstopStopMinusGo"]].max() <= 1.45
    assert growth[TRIAL_TYPES].max() <= 1.2
    # The battery has teeth: it fools two derivatives.
    assert plain.bias.loc[("glover", 0), "pstop"] < -0.5


def peak_errors(scans):
    """CASES by courses: the error of the group's peak, as a share of the true one."""
    stored = [battery_signals(s) @ Estimators(designs_of(s).models[0]).courses().T for s in scans]
    peaks = {name: each.max(axis=1) for name, each in time_courses(np.mean(stored, axis=0)).items()}
    return (pd.DataFrame(peaks, CASES) / TRUE_PEAKS - 1).loc[[*SHAPES, "balloon"]]


def test_the_battery_does_not_fool_the_default_model(scans):
    assert_within_bounds(*run_battery(scans, {}, TWO_DERIVATIVES))


def test_the_groups_time_course_has_the_true_peak(scans):
    assert peak_errors(scans[:5]).abs().max(axis=None) < 0.15


def test_a_time_course_follows_the_true_response(scans):
    glover = CASES.get_loc(("glover", 0))
    stored = (
        Estimators(designs_of(scans[0]).models[0]).courses() @ battery_signals(scans[0])[glover]
    )
    one_trial = scans[0].trials[:1].assign(onset=0.0)
    shape = brain_signal("glover", one_trial, np.ones(1), ACTIVITY, COURSE_TIMES)
    for name, course in time_courses(stored).items():
        np.testing.assert_allclose(course, TRUE_PEAKS[name] * shape, atol=0.04)


@pytest.fixture(scope="module")
def stored_leaks(scans):
    return [check_designs(designs_of(scan)).leaks for scan in scans[:2]]


@pytest.mark.parametrize(
    ("peaks", "tolerance"),
    [((0.3, 0.8, 0.8), 0.03), ((0, 0.8, 0.8), 0.03), ((0, 0, -0.6), 0.03), ((0, 1.6, 1.6), 0.2)],
)
def test_the_stored_bound_is_the_largest_leak_at_a_regions_own_response(
    scans, stored_leaks, peaks, tolerance
):
    def signal(brain, trials, times):
        heights = trials.outcome.map({"stop_success": peaks[1], "stop_error": peaks[2]})
        return brain_signal(brain, trials, heights.fillna(peaks[0]).to_numpy(), ACTIVITY, times)

    leaks = []
    for scan in scans[:2]:
        brains = [*BOUNDING_SHAPES, "habituation", "balloon"]
        signals = np.vstack([over_runs(scan, partial(signal, brain)) for brain in brains])
        leaks.append({})
        for design in designs_of(scan).models:
            leaks[-1] |= zip(design.slopes, Estimators(design).slopes() @ signals.T, strict=True)
    for slope in ("pstop", "upe"):
        worst = np.abs(np.mean([each[slope] for each in leaks], axis=0)).max()
        stored = [each[slope] for each in stored_leaks]
        (bound,) = largest_leaks(stored, np.array([peaks]), in_percent=True)
        assert bound == pytest.approx(worst, rel=tolerance)


def test_the_bound_follows_the_units_of_a_series_that_is_not_in_percent(stored_leaks):
    stored, peaks = [each["upe"] for each in stored_leaks], np.array([[0, 0.8, 0.8]])
    scales = np.array([0, 1e-4, 1, 500])
    bounds = largest_leaks(stored, scales[:, None] * peaks, in_percent=False)
    np.testing.assert_allclose(bounds, scales * largest_leaks(stored, peaks, in_percent=True))


def fitted_means(scan, heights):
    """Each contrast, by shape and slice time, from noise that is paired with its negative."""

    def signal(shape, trials, times):
        return brain_signal(shape, trials, heights[trials.index].to_numpy(), ACTIVITY, times)

    rng = np.random.default_rng(0)
    signals = np.vstack([over_runs(scan, partial(signal, shape)) for shape in SHAPES]).T
    noise = 0.3 * make_noise(rng, "ar1 and white", scan.runs, signals.shape[1])
    series = as_bold(np.hstack([signals + noise, signals - noise]), scan.runs, rng)
    effects = fit(scan.trials, scan.runs, series, scan.duration)
    means = {name: each.reshape(2, -1).mean(axis=0) for name, each in effects.items()}
    return pd.DataFrame(means, CASES[: signals.shape[1]])


@pytest.mark.slow
def test_what_another_shape_does_to_true_effects(scans):
    def mean(heights):
        return sum(fitted_means(scan, heights(scan.trials)) for scan in scans) / len(scans)

    def centred(trials):
        return trials.p_stop - trials.p_stop.mean()

    stops = mean(lambda trials: 1.0 * (trials.spe > 0))
    expecting = mean(centred)
    surprised = mean(lambda trials: centred(trials) * -np.sign(trials.spe))
    table = pd.DataFrame({
        "stopMinusGo": stops.stopMinusGo, "pstop": expecting.pstop, "upe": surprised.upe,
        "pstop into stopMinusGo": expecting.stopMinusGo, "upe into pstop": surprised.pstop,
    })  # fmt: skip
    print(table.round(2).to_string())
    assert table[["pstop", "upe"]].drop(["fast", "narrow"]).min(axis=None) > 0
    assert table["pstop into stopMinusGo"].abs().max() < 0.2
    assert table["upe into pstop"].abs().max() < 0.25


def test_a_fixed_pace_without_rests_does_not_identify_the_go_response():
    rng = np.random.default_rng(0)
    trials = make_trials(rng, 1, 400, gap=1.5, jitter=0)
    trials = trials.assign(
        onset=trials.onset - 15, outcome=trials.outcome.replace("go_error", "go")
    )
    runs = make_runs(rng, [280])
    runs[0].censored[:15] = True
    errors = check_designs(build_designs(trials, runs, FirstLevelSettings(), 1.3)).peak_errors
    assert errors["go"] > 0.15 > errors["stopMinusGo"]
    assert set(errors) == set(COURSES)


def test_a_modulator_that_equals_a_change_of_shape_is_refused():
    rng = np.random.default_rng(0)
    trials = make_trials(rng, 1, 200, gap=1.5, jitter=0)
    is_stop = trials.outcome.str.startswith("stop")
    trials = trials.assign(
        outcome=trials.outcome.replace("go_error", "go"),
        after=1.0 * is_stop.shift(fill_value=False),
    )
    settings = FirstLevelSettings(modulators=("after",))
    missing = build_designs(trials, make_runs(rng, [140]), settings, 1.3).missing
    assert list(missing) == ["after"]
    assert "another shape" in missing["after"]


@pytest.mark.parametrize("column", ["response_time", "stop_signal_delay", "onset"])
def test_a_modulator_that_is_one_of_the_guards_own_terms_keeps_its_precision(column):
    rng = np.random.default_rng(1)
    trials, runs = make_trials(rng), make_runs(rng, [184])
    values = trials[column].where(trials.outcome != "go_error")
    heights = 0.5 + 0.2 * ((values - values.mean()) / values.std()).fillna(0)
    noise = 0.3 * rng.normal(size=(184, 400))
    series = as_bold(response(trials, heights, runs)[:, None] + noise, runs, rng)
    guarded, plain = (
        list(fit(trials, runs, series, modulators=(column,), **settings).values())[-3]
        for settings in ({}, TWO_DERIVATIVES)
    )
    assert guarded.mean() == pytest.approx(0.2 / values.std(), rel=0.1)
    assert guarded.std() < 3 * plain.std()


@pytest.fixture(params=["papers", "ds000030", "ds002790"])
def many_scans(request, tmp_path):
    if request.param == "papers":
        return papers_scans(48)
    events = request.getfixturevalue("shared_data") / "events" / request.param
    return real_scans(events, 48, tmp_path)


def logistic_steps(seconds, peak, trough, undershoot):
    def step(middle, width):
        return (1 + np.tanh((seconds - middle) / width)) / 2

    fall = (1 + undershoot) * step((peak + trough) / 2, (trough - peak) / 3)
    return step(0.6 * peak, peak / 5) - fall + undershoot * step(1.4 * trough, trough / 5)


@pytest.mark.slow
def test_shapes_that_had_no_part_in_choosing_the_model(many_scans):
    rng, shapes, scans = np.random.default_rng(7), [], many_scans[24:]
    for family in [half_cosines, log_normals, logistic_steps] * 8:
        peak, undershoot = rng.uniform([2.7, 0], [6, 0.35])
        shapes.append(
            partial(family, peak=peak, trough=rng.uniform(peak + 4, 20), undershoot=undershoot)
        )
    biases = []
    for scan in scans:
        signals = [over_runs(scan, partial(battery_signal, shape)) for shape in shapes]
        biases.append(np.vstack(signals) @ weights_and_errors(scan)[0][MAIN].to_numpy())
    worst = np.abs(np.mean(biases, axis=0)).max(axis=0)
    print("The largest biases:", dict(zip(MAIN, worst.round(2).tolist(), strict=True)))
    assert worst.max() <= 0.25


@pytest.mark.slow
def test_the_whole_battery(many_scans, request):
    scans, design = many_scans, request.node.callspec.id
    guarded, plain = run_battery(scans, {}, TWO_DERIVATIVES)

    def worst(values):
        return values.groupby("brain", sort=False).agg(lambda each: max(each, key=abs))

    in_errors = (guarded.bias / guarded.error[guarded.bias.columns]).abs().max(axis=1)
    table = {
        "pstop, two derivatives, on time": plain.bias.xs(0, level="slice")["pstop"],
        **{name: worst(guarded.bias[name]) for name in MAIN},
        "any slope, in SE": worst(in_errors),
    }
    errors = {"SE": guarded.error, "growth": guarded.error / plain.error}
    weights = [weights_and_errors(scan)[0]["upe"].to_numpy() for scan in scans[:12]]
    by_shape = {
        brain: np.mean([learning_signal(s, "upe", brain) @ w for s, w in zip(scans, weights)])  # noqa: B905
        for brain in SHAPES
    }
    print(f"\n{design}, {len(scans)} participants")
    print(pd.DataFrame(table).round(2).to_string())
    print(pd.DataFrame(errors | {"recovered": guarded.recovered}).round(2).to_string())
    print("A UPE slope of 1 under each shape:", pd.Series(by_shape).round(2).to_dict())
    peaks = peak_errors(scans).abs().max()
    print("Largest error of a peak:", peaks.round(2).to_dict())
    assert_within_bounds(guarded, plain)
    assert peaks.max() < 0.15
