"""Time courses and leaks, from the command line's outputs alone."""

import shutil

import nibabel as nib
import numpy as np
import pytest

from pstop import api
from pstop.analyses.first_level.maths.courses import KNOTS, time_courses
from pstop.analyses.first_level.maths.leaks import largest_leaks
from pstop.analyses.first_level.stored import mean_courses, unidentified_courses
from pstop.analyses.rois.leaks import mean_leaks
from pstop.config.settings import Settings
from pstop.spaces.volume.space import Volume
from pstop.study.discovery import find_study
from pstop.study.summaries import FitSummary
from pstop.workflows.cli import main
from tests.analyses.simulation.helpers import NO_NOISE, tiny_study

SIZES = {"go": 0.3, "stop_success": 0.8, "stop_error": 1.2}
PEAKS = {"go": 0.3, "stopSuccess": 0.8, "stopError": 1.2, "stopMinusGo": 0.7}


def test_an_rois_true_peak_outlives_the_images(tmp_path):
    effect = {"center": (30, -20, 20), "radius": 35, "brain": "fast", "gain_sd": 0, **SIZES}
    bids_dir = tiny_study(
        tmp_path / "bids",
        participants=1,
        voxel_size=20,
        schedule={"runs": 1, "trials_per_run": 144, "jitter": 1},
        dtype="float32",
        noise=NO_NOISE,
        effects={"fast": effect},
    )
    assert main([str(bids_dir), str(tmp_path / "out"), "participant", "--n-cpus", "1"]) == 0
    study, (visit,) = find_study(bids_dir, tmp_path / "out", Settings())
    roi, run = next(bids_dir.glob("derivatives/truth/*_mask.nii.gz")), visit.runs[0]
    in_memory = api.fit_first_level(
        run.bold, api.read_events(run.events), mask=run.mask, repetition_time=2, duration=1.3
    ).time_courses(roi)
    inside = nib.load(roi).get_fdata() > 0
    shutil.rmtree(bids_dir)

    outputs = study.outputs_of(visit)
    space = Volume.of_map(outputs.mask, "The mask", study.space)
    regions = [np.flatnonzero(inside), np.flatnonzero(~inside), np.array([0])]
    courses = time_courses(mean_courses(outputs, space, regions))
    for name, peak in PEAKS.items():
        assert courses[name][0].max() == pytest.approx(peak, rel=0.1)
        assert in_memory[name].max() == pytest.approx(peak, rel=0.1)
        assert np.abs(courses[name][1]).max() < 0.01
        assert np.isnan(courses[name][2]).all()
    weight = nib.load(outputs.statmap("stopMinusGo", "effect")).get_fdata()[inside].mean()
    assert weight < 0.5 * PEAKS["stopMinusGo"]

    fit = FitSummary.read(outputs.fit_summary)
    slope = nib.load(outputs.statmap("pstop", "effect")).get_fdata()[inside].mean()
    peaks = np.array([[0.3, 0.8, 1.2]])
    assert abs(slope) < largest_leaks([mean_leaks([fit], "pstop")], peaks, in_percent=True)[0] < 1.5
    assert mean_leaks([fit], "stopMinusGo") is None
    assert unidentified_courses([fit]) == {}


def test_courses_are_natural_splines_and_missing_types_spoil_only_their_own():
    from scipy.interpolate import CubicSpline

    stored = np.random.default_rng(0).normal(size=(3, len(KNOTS)))
    stored[2] = np.nan
    times = np.linspace(0, 24, 100)
    courses = time_courses(stored.ravel(), times)
    expected = CubicSpline(KNOTS, stored[1], bc_type="natural")(times)
    np.testing.assert_allclose(courses["stopSuccess"], expected, atol=1e-9)
    assert np.isnan(courses["stopMinusGo"]).all()


def test_a_course_is_flagged_where_the_typical_design_misses_its_peak():
    fits = [FitSummary(peak_errors={"go": go, "stopMinusGo": 0.05}) for go in (0.1, 0.4, 0.5)]
    assert list(unidentified_courses([*fits, FitSummary()])) == ["go"]
