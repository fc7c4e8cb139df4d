"""Whole analyses through the command line, against what was planted."""

import nibabel as nib
import numpy as np
import pytest
from nibabel.affines import apply_affine

from pstop.analyses.first_level.maths.courses import COURSE_TIMES, time_courses
from pstop.analyses.simulation.demo import prepare_demo
from pstop.analyses.simulation.maths.responses import varied_shape
from pstop.common.resources import Resources
from pstop.common.results import read_result
from pstop.errors import InputError
from pstop.workflows.cli import main
from tests.analyses.simulation.helpers import NO_NOISE, read_truth, tiny_study

BY_SEX = """
[simulate]
voxel_size = 10
[group]
column = "sex"
levels = ["F", "M"]
contrasts = ["pstopStopMinusGo"]
permutations = 500
[rois]
dacc = { center = [-3, 14, 40], radius = 10 }
"""


def planted_region(bids_dir, name):
    return nib.load(next(bids_dir.glob(f"derivatives/truth/*_desc-{name}_mask.nii.gz")))


def assert_found(bids_dir, out_dir):
    """The largest cluster of the group difference is the planted one, with its sign."""
    clusters = read_result(out_dir / "group" / "clusters.tsv")
    found = clusters.query("contrast == 'pstopStopMinusGo' and term == 'group'")
    largest = found.loc[found["n_voxels"].idxmax()]
    region = planted_region(bids_dir, "surprise")
    peak = apply_affine(np.linalg.inv(region.affine), largest[["x", "y", "z"]].to_numpy(float))
    assert region.get_fdata()[tuple(np.rint(peak).astype(int))]
    assert largest["peak_z"] < 0
    assert largest["p_fwe"] < 0.01


@pytest.mark.parametrize(("repetition_time", "start_time"), [(2, 1), (0.72, 0)])
def test_the_first_level_recovers_the_written_truth(tmp_path, repetition_time, start_time):
    sizes = {"go": 0.4, "stop_success": 1, "stop_error": 1.5, "p_stop": 1, "spe": -1, "upe": 3}
    bids_dir = tiny_study(
        tmp_path / "bids",
        participants=1,
        voxel_size=20,
        schedule={},
        repetition_time=repetition_time,
        start_time=start_time,
        dtype="float32",
        brain="spm",
        noise=NO_NOISE | {"motion": 1},
        effects={"all": {"center": (0, 0, 0), "radius": 200, **sizes}},
    )
    assert main([str(bids_dir), str(tmp_path / "out"), "participant", "--n-cpus", "1"]) == 0
    inside = planted_region(bids_dir, "all").get_fdata() > 0
    truth = read_truth(bids_dir)
    assert len(truth) == 13
    for contrast, value in truth[["contrast", "value"]].to_numpy():
        path = next(tmp_path.glob(f"out/sub-01/*_contrast-{contrast}_stat-effect_*"))
        estimate = nib.load(path).get_fdata()[inside].mean()
        assert estimate == pytest.approx(value, rel=0.01, abs=0.02), contrast


def test_uncorrected_slices_lag_in_order_and_fake_no_slope(tmp_path):
    everywhere = {"center": (0, 0, 0), "radius": 200, "go": 0.3, "gain_sd": 0}
    bids_dir = tiny_study(
        tmp_path / "bids",
        participants=1,
        voxel_size=20,
        schedule={"runs": 1, "trials_per_run": 144, "jitter": 1},
        slice_timing="ascending",
        brain="spm",
        dtype="float32",
        noise=NO_NOISE,
        effects={"all": everywhere | {"stop_success": 0.8, "stop_error": 0.8}},
    )
    assert main([str(bids_dir), str(tmp_path / "out"), "participant", "--n-cpus", "1"]) == 0
    assert "middle of its acquisition, 1 s in" in next(tmp_path.rglob("*fit_summary*")).read_text()
    inside = planted_region(bids_dir, "all").get_fdata() > 0
    slopes = nib.load(next(tmp_path.rglob("*contrast-pstop_stat-effect*gz"))).get_fdata()[inside]
    assert np.abs(slopes).max() < 0.1
    # The last slices are taken nearly a TR after the first, so their response seems earlier.
    courses = time_courses(np.load(next(tmp_path.rglob("*timecourses.npy")))[[0, -1]])
    lowest, highest = COURSE_TIMES[courses["stopMinusGo"].argmax(axis=1)]
    assert lowest - highest == pytest.approx(1.75, abs=0.5)


def test_by_default_responses_vary_by_region_and_person():
    seconds = np.arange(0, 20, 0.05)

    def peak_time(region, person):
        shape = varied_shape(np.random.default_rng(region), np.random.default_rng([region, person]))
        return seconds[shape(seconds).argmax()]

    peaks = np.array([[peak_time(region, n) for n in range(1, 41)] for region in range(10)])
    assert peaks.std(axis=1).mean() == pytest.approx(0.5, abs=0.1)
    assert np.ptp(peaks.mean(axis=1)) > 0.8


def test_real_events_and_confounds_with_an_effect_planted_by_sex(tmp_path, shared_data):
    bids_dir, out_dir, settings = tmp_path / "bids", tmp_path / "out", tmp_path / "sex.toml"
    settings.write_text(BY_SEX)
    source = shared_data / "events" / "ds002790"
    options = ["--config", str(settings)]
    assert main(["simulate", str(bids_dir), "--source", str(source), *options]) == 0
    assert len(list(bids_dir.glob("sub-*"))) == 24
    assert main([str(bids_dir), str(out_dir), "all", *options]) == 0
    assert_found(bids_dir, out_dir)

    exclusions = read_result(out_dir / "group" / "exclusions.tsv")
    listed = set(exclusions.query("contrast == 'pstopStopMinusGo'")["participant_id"])
    left_out = set(exclusions[exclusions[["run", "contrast"]].isna().all(axis=1)]["participant_id"])
    scarce = set()
    for events in bids_dir.glob("sub-*/func/*_events.tsv"):
        labels = read_result(events)["trial_type"]
        if min((labels == kind).sum() for kind in ("succesful_stop", "unsuccesful_stop")) < 5:
            scarce.add(events.parts[-3])
    assert len(scarce) >= 4
    assert listed == scarce - left_out
    report = (out_dir / "report.html").read_text()
    for person in scarce:
        assert person in report
        assert not list(out_dir.glob(f"{person}/*contrast-pstopStopMinusGo*"))
        assert person in left_out or list(out_dir.glob(f"{person}/*contrast-upe_stat-z*"))


@pytest.mark.slow
def test_the_demo_finds_its_cluster_and_can_run_twice(tmp_path, capfd):
    for _ in range(2):
        assert main(["demo", str(tmp_path)]) == 0
        assert_found(tmp_path / "sourcedata" / "simulated", tmp_path)
        assert "simulated" in "".join(capfd.readouterr())
    auditory = planted_region(tmp_path / "sourcedata" / "simulated", "auditory").get_fdata() > 0
    for path in tmp_path.glob("group/*contrast-*_dseg.nii.gz"):
        found = nib.load(path).get_fdata()[auditory].any()
        assert found == ("contrast-stopMinusGo_term-mean" in path.name), path.name
    assert "These data are simulated" in (tmp_path / "report.html").read_text()


def test_the_demo_leaves_other_results_alone(tmp_path):
    (tmp_path / "report.html").write_text("mine")
    with pytest.raises(InputError, match="overwrite"):
        prepare_demo(tmp_path, Resources())
    assert [path.name for path in tmp_path.iterdir()] == ["report.html"]
