"""The rules that find bad volumes and copies, on arrays and on real noise."""

import nibabel as nib
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from pstop.analyses.first_level.maths.screening import find_spikes, without_trials
from pstop.analyses.first_level.screen import read_marks
from pstop.spaces.kinds import open_series
from pstop.study.scans import copies, poor_overlap

NONE = np.zeros(100, bool)


def series(seed=0):
    rng = np.random.default_rng(seed)
    return (rng.uniform(600, 1200, 1000) * rng.normal(1, 0.01, (100, 1000))).astype(np.float32)


def spikes_in(values, censored=NONE, has_baseline=True):
    return np.flatnonzero(find_spikes(values, censored, has_baseline=has_baseline)).tolist()


@pytest.mark.parametrize(
    ("volumes", "voxels", "factor"),
    [
        ([20], slice(None), 3),
        ([0, 99], slice(None), 0),
        ([20, 50], slice(None), 1.05),
        (range(40, 55), slice(None), 0.9),
        ([20], slice(300, 315), 1.2),
        ([20, 21], slice(300, 315), np.resize([1.3, 0.7], 15)),
        (range(40, 55), slice(300, 315), 0),
    ],
)
def test_whole_volumes_and_single_slices_are_found(volumes, voxels, factor):
    values = series()
    values[list(volumes), voxels] *= factor
    assert spikes_in(values) == list(volumes)


def test_a_breath_a_drift_and_a_new_head_position_are_no_spikes():
    values = series() * np.linspace(0.97, 1.03, 100, dtype=np.float32)[:, None]
    values[30:36] *= 0.985
    values[75:, :40] *= 1.25
    assert spikes_in(values) == []


@given(st.integers(0, 1000), st.floats(1e-3, 1e3), st.booleans())
def test_spikes_follow_neither_the_scale_nor_censored_volumes(seed, scale, has_baseline):
    values, censored = series(seed), np.arange(100) < 30
    values[censored] = 1e6
    values[60] *= 1.5
    values = values if has_baseline else values - values[-1]
    assert spikes_in(values * np.float32(scale), censored, has_baseline) == [60]


@pytest.mark.parametrize(
    ("onsets", "left_out"),
    [
        (np.r_[12:370:2], []),
        (np.r_[12:100:2, 140:370:2], []),
        (np.r_[12:370:70], []),
        (np.r_[12:101:2], np.r_[112:400:2]),
        (np.r_[200:390:2], np.r_[0:200:2]),
        (np.r_[12:101:2, 300:390:2], np.r_[112:300:2]),
    ],
)
def test_rests_stay_and_missing_events_do_not(onsets, left_out):
    times = np.arange(0.0, 400, 2)
    assert times[without_trials(1.0 * onsets, times)].tolist() == list(left_out)


def test_real_runs_lose_under_one_percent_and_only_true_copies_match(shared_data):
    paths = sorted((shared_data / "bold" / "haxby2001").glob("*_bold.nii.gz"))
    runs = [nib.load(path).get_fdata(dtype=np.float32) for path in paths]
    for least in (0, 500):  # the whole field of view, and the head alone
        found = [spikes_in(run[run.min(3) > least].T, np.zeros(121, bool)) for run in runs]
        assert sum(map(len, found)) < 0.01 * 121 * len(runs)
    marks = {index: read_marks(open_series(path)) for index, path in enumerate(paths)}
    assert not poor_overlap(marks)
    marks["copy"] = read_marks(open_series(nib.Nifti1Image(np.rint(0.7 * runs[4]), np.eye(4))))
    assert copies(marks) == {4: "copy", "copy": 4}
