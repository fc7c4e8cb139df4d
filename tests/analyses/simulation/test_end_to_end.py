"""Whole analyses through the command line, against what was planted."""

import nibabel as nib
import numpy as np
import pytest
from nibabel.affines import apply_affine

from pstop.analyses.simulation.demo import prepare_demo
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
    assert "These data are simulated" in (tmp_path / "report.html").read_text()


def test_the_demo_leaves_other_results_alone(tmp_path):
    (tmp_path / "report.html").write_text("mine")
    with pytest.raises(InputError, match="overwrite"):
        prepare_demo(tmp_path, Resources())
    assert [path.name for path in tmp_path.iterdir()] == ["report.html"]
