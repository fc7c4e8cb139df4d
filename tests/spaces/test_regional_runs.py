"""Regional fits with several runs, censored volumes and one-sided filters."""

import json

import nibabel as nib
import numpy as np
import pandas as pd
import pytest
from scipy import signal

from pstop import api
from pstop.analyses.first_level.maths.leaks import check_designs, largest_leaks
from pstop.analyses.first_level.step import fit_participant
from pstop.analyses.trials.step import write_trials
from pstop.brains.signals import brain_signal
from pstop.common.results import read_result
from pstop.config.settings import Settings
from pstop.study.discovery import find_study
from pstop.study.job import Job
from pstop.study.summaries import FitSummary
from tests.spaces.test_regions import (
    FILTER,
    N_VOLUMES,
    band_passed,
    problems,
    series_path,
    stop_response,
    write_regions,
)
from tests.study.helpers import as_events, true_trials, write


def arma_noise(seed, n_volumes, n_regions):
    white = np.random.default_rng(seed).normal(size=(n_volumes + 50, n_regions))
    return signal.lfilter([1, -0.3], [1, -0.6], white, axis=0)[50:]


def assert_calibrated(fit):
    rates = [np.mean(fit.map(name, "z").abs() > 1.96) for name in fit.contrasts]
    ratios = [fit.map(name, "variance").mean() / fit.map(name).var() for name in fit.contrasts]
    assert 0.04 < np.mean(rates) < 0.06
    assert 0.8 < min(ratios) <= max(ratios) < 1.25


@pytest.mark.parametrize(("kind", "cutoff"), [("High", 0.01), ("Low", 0.1)])
def test_a_one_sided_filter_gives_nominal_tests(kind, cutoff):
    sos = signal.butter(2, cutoff, f"{kind.lower()}pass", fs=0.5, output="sos")
    series = pd.DataFrame(signal.sosfiltfilt(sos, arma_noise(0, 230, 2000), axis=0))
    first, second = true_trials(1), true_trials(2)
    trials = pd.concat([first, second.assign(onset=second.onset + 220)], ignore_index=True)
    filters = {f"{kind}-pass filter": {"cutoff (Hz)": cutoff, "Filter order": 2}}
    assert_calibrated(
        api.fit_first_level(series, trials, repetition_time=2, duration=0, software_filters=filters)
    )


def test_runs_of_unequal_length_and_noise_give_nominal_tests():
    trials = pd.concat([true_trials(run).assign(run=run) for run in (1, 2)], ignore_index=True)
    runs = [band_passed(arma_noise(1, 115, 2000)), band_passed(3 * arma_noise(2, 130, 2000))]
    series = [pd.DataFrame(run) for run in runs]
    assert_calibrated(
        api.fit_first_level(series, trials, repetition_time=2, duration=0, software_filters=FILTER)
    )


@pytest.mark.parametrize(("order", "low_pass"), [(2, 0.08), (5, 0.1)])
def test_the_leak_bound_allows_for_a_filter_that_nobody_recorded(order, low_pass):
    slopes, leaks = [], []
    for seed in range(3):
        schedule = api.trial_schedule(runs=1, trials_per_run=128, gap=0.5, jitter=0.8, seed=seed)
        trials = schedule.join(api.simulate_participant(schedule["is_stop"], schedule["run"]))
        peaks, noise = np.where(trials["is_stop"], 0.8, 0.3), arma_noise(seed, 184, 20)
        response = brain_signal("broad", trials, peaks, 0.5, 2.0 * np.arange(184))
        paired = response[:, None] + np.hstack([noise, -noise])
        series = band_passed(paired, order=order, band=(0.01, low_pass))
        fit = api.fit_first_level(pd.DataFrame(series), trials, repetition_time=2, duration=0.5)
        slopes.append([fit.map(name).mean() for name in ("pstop", "upe")])
        leaks.append([check_designs(fit.designs).leaks[name] for name in ("pstop", "upe")])
    for slope, stored in zip(np.mean(slopes, axis=0), np.swapaxes(leaks, 0, 1), strict=True):
        assert abs(slope) < largest_leaks(stored, np.array([[0.3, 0.8, 0.8]]), in_percent=False)


def test_volumes_that_were_interpolated_do_not_shrink_an_effect(tmp_path):
    """XCP-D fills in censored volumes before it filters, so they have lost their response."""
    for run, gap in ((1, slice(40, 52)), (2, slice(70, 82))):
        trials, stem = true_trials(run), f"sub-01/func/sub-01_task-stop_run-{run}"
        write(tmp_path / f"bids/{stem}_events.tsv", as_events(trials).assign(duration=0))
        values = 1e-3 * arma_noise(run, N_VOLUMES, 2) + stop_response(trials, N_VOLUMES)[:, None]
        is_outlier = np.zeros(N_VOLUMES, int)
        values[gap], is_outlier[gap] = np.nan, 1
        filled = pd.DataFrame(band_passed(pd.DataFrame(values).interpolate()), columns=["a", "b"])
        name = f"xcp_d/{stem}_space-MNI152NLin6Asym_seg-Tiny_stat-mean_timeseries.tsv"
        sidecar = {"RepetitionTime": 2, "StartTime": 0, "SoftwareFilters": FILTER}
        write(tmp_path / name, filled).with_suffix(".json").write_text(json.dumps(sidecar))
        flags = pd.DataFrame({"framewise_displacement": is_outlier})
        write(tmp_path / f"xcp_d/{stem}_outliers.tsv", flags)
    study, (visit,) = find_study(
        tmp_path / "bids", tmp_path / "out", Settings(), derivatives=tmp_path / "xcp_d"
    )
    for step in (write_trials, fit_participant):
        step(Job(study), visit)
    outputs = study.outputs_of(visit)
    assert [run.n_censored for run in FitSummary.read(outputs.fit_summary).runs] == [12, 12]
    effects = read_result(outputs.statmap("stopMinusGo", "effect")).select_dtypes("number")
    np.testing.assert_allclose(effects, 1, rtol=0.03)


def longer_raw_image(root):
    image = nib.Nifti1Image(np.ones((2, 2, 2, N_VOLUMES + 3), np.int16), np.eye(4))
    image.header.set_zooms((1, 1, 1, 2))
    nib.save(image, root / "bids/sub-02/func/sub-02_task-stop_bold.nii.gz")


def other_stated_length(root):
    sidecar = {"RepetitionTime": 2, "NumberOfVolumes": N_VOLUMES + 4}
    series_path(root, 2).with_suffix(".json").write_text(json.dumps(sidecar))


def other_raw_time(root):
    (root / "bids/sub-02/func/sub-02_task-stop_bold.json").write_text('{"RepetitionTime": 2.1}')


@pytest.mark.parametrize(
    ("spoil", "message"),
    [
        (longer_raw_image, "bold.nii.gz has 118"),
        (other_stated_length, "timeseries.json has 119"),
        (other_raw_time, "2.1 s"),
    ],
)
def test_a_series_that_its_scan_belies_is_refused(tmp_path, spoil, message):
    spoil(write_regions(tmp_path, 3))
    (problem,) = problems(tmp_path)
    assert message in problem
    assert "sub-02" in problem
