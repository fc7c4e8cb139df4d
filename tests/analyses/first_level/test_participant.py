"""The participant step and its Python interface, on simulated files."""

import json
import shutil

import nibabel as nib
import numpy as np
import pandas as pd
import pytest

from pstop import api
from pstop.analyses.first_level.step import fit_participant
from pstop.analyses.trials.step import write_trials
from pstop.common.resources import Resources
from pstop.common.results import read_result
from pstop.common.vocabulary import CONTRASTS
from pstop.config.settings import Settings
from pstop.errors import InputError
from pstop.study.discovery import find_study
from pstop.study.job import Job
from pstop.study.summaries import FitSummary
from tests.analyses.simulation.helpers import NO_NOISE, read_truth, tiny_study

TWO_RUNS = {"runs": 2, "trials_per_run": 96}


@pytest.fixture(scope="module")
def original(tmp_path_factory):
    folder = tmp_path_factory.mktemp("first_level") / "bids"
    return tiny_study(folder, participants=1, groups=[], schedule=TWO_RUNS, dtype="float32")


@pytest.fixture
def bids(original, tmp_path):
    return shutil.copytree(original, tmp_path / "bids")


def run_step(bids, out="out", resources=None, **settings):
    study, (visit,) = find_study(bids, bids.parent / out, Settings.model_validate(settings))
    job = Job(study, resources or Resources())
    write_trials(job, visit)
    fit_participant(job, visit)
    return study.outputs_of(visit)


def find(bids, suffix):
    return sorted(bids.rglob(f"sub-*{suffix}"))


def edit_image(path, change):
    image = nib.load(path)
    values = np.asarray(image.dataobj).copy()
    changed = change(values)
    nib.Nifti1Image(values if changed is None else changed, image.affine).to_filename(path)


def edit_table(path, change):
    table = pd.read_csv(path, sep="\t")
    change(table).to_csv(path, sep="\t", index=False, na_rep="n/a")


def values(outputs, contrast="upe", stat="effect"):
    return nib.load(outputs.statmap(contrast, stat)).get_fdata()


@pytest.mark.parametrize("timing", [{}, {"start_time": 1.0, "schedule": {}}])
def test_the_simulators_effects_come_back_within_three_percent(tmp_path, timing):
    everywhere = {"center": [0, 0, 0], "radius": 500, "gain_sd": 0}
    planted = everywhere | {"go": 0.3, "stop_success": 0.7, "stop_error": 1, "upe": 1, "spe": -0.5}
    bids = tiny_study(
        tmp_path / "bids", participants=1, groups=[], dtype="float32", noise=NO_NOISE,
        effects={"all": planted}, brain="spm", **timing,
    )  # fmt: skip
    outputs = run_step(bids)
    mask = nib.load(outputs.mask).get_fdata() > 0
    truth = read_truth(bids).set_index("contrast")["value"]
    assert set(truth.index) == set(CONTRASTS)
    for contrast, expected in truth.items():
        assert values(outputs, contrast)[mask].mean() == pytest.approx(expected, 0.03, abs=0.005)
        assert not values(outputs, contrast)[~mask].any()


def test_cores_and_memory_change_no_byte(bids):
    plain = run_step(bids, "plain")
    on_disk = run_step(bids, "capped", Resources(n_cpus=3, mem_gb=0.01))
    names = sorted(path.name for path in plain.folder.iterdir())
    assert names == sorted(path.name for path in on_disk.folder.iterdir())
    assert sum(name.endswith("statmap.nii.gz") for name in names) == 39
    assert all((plain.folder / n).read_bytes() == (on_disk.folder / n).read_bytes() for n in names)


def test_start_time_shifts_the_model_once(bids):
    before = read_result(run_step(bids).design("expectation"))
    for path in find(bids, "preproc_bold.json"):
        path.write_text(json.dumps(json.loads(path.read_text()) | {"StartTime": 2.0}))
    after = read_result(run_step(bids).design("expectation"))
    assert after["time"].to_numpy() == pytest.approx(before["time"] + 2)
    assert after["go"][:20].to_numpy() == pytest.approx(before["go"][1:21], abs=1e-8)


def test_a_trial_without_a_duration_keeps_the_common_one(bids):
    before = values(run_step(bids))
    edit_table(
        find(bids, "events.tsv")[0], lambda t: t.assign(duration=t.duration.mask(t.index == 3))
    )
    np.testing.assert_array_equal(values(run_step(bids)), before)


def test_durations_in_milliseconds_name_the_file_and_the_setting(bids):
    for path in find(bids, "events.tsv"):
        edit_table(path, lambda table: table.assign(duration=200))
    with pytest.raises(InputError, match=r"events\.tsv.*first_level\.duration"):
        run_step(bids)
    assert FitSummary.read(run_step(bids, first_level={"duration": 1}).fit_summary).duration == 1


def test_restless_and_absent_runs_are_listed_and_not_fitted(bids):
    edit_table(
        find(bids, "confounds_timeseries.tsv")[0],
        lambda table: table.assign(framewise_displacement=2.0 * (table.index % 3 == 1)),
    )
    summary = FitSummary.read(run_step(bids).fit_summary)
    assert [run.run for run in summary.runs] == ["2"]
    assert [(e.run, "censored" in e.reason) for e in summary.exclusions if e.run] == [("1", True)]
    find(bids, "preproc_bold.nii.gz")[1].unlink()
    summary = FitSummary.read(run_step(bids).fit_summary)
    assert not summary.contrasts
    assert summary.exclusions[-1].is_total


def test_a_censored_volume_has_no_influence(bids):
    edit_table(
        find(bids, "confounds_timeseries.tsv")[0],
        lambda table: table.assign(framewise_displacement=2.0 * (table.index == 30)),
    )
    before = values(run_step(bids), stat="z")
    edit_image(find(bids, "preproc_bold.nii.gz")[0], lambda v: v[..., 30].fill(1e6))
    np.testing.assert_array_equal(values(run_step(bids), stat="z"), before)


def test_voxels_outside_the_field_of_view_leave_the_mask(bids):
    edit_image(find(bids, "preproc_bold.nii.gz")[0], lambda v: v[:, :, 8].fill(0))
    edit_image(find(bids, "preproc_bold.nii.gz")[1], lambda v: v[:, :, 9].fill(np.nan))
    outputs = run_step(bids)
    mask = nib.load(outputs.mask).get_fdata()
    assert mask[:, :, 7].any()
    assert not mask[:, :, 8:10].any()
    assert np.isfinite(values(outputs, stat="z")).all()


@pytest.mark.parametrize(
    ("suffix", "change", "message"),
    [
        ("preproc_bold.nii.gz", lambda v: v[..., 9].fill(np.nan), "volume 10 has NaN"),
        ("preproc_bold.nii.gz", lambda v: v - v.mean(3, keepdims=True), "demeaned"),
        ("preproc_bold.nii.gz", lambda v: v[1:], "another voxel grid"),
        ("brain_mask.nii.gz", lambda v: v.fill(0), "no signal inside the brain mask"),
    ],
)
def test_broken_images_are_named(bids, suffix, change, message):
    edit_image(find(bids, suffix)[0], change)
    with pytest.raises(InputError, match=message):
        run_step(bids, resources=Resources(n_cpus=2))


def test_python_gives_the_maps_of_the_step(bids):
    outputs = run_step(bids)
    trials = read_result(outputs.trials).drop(columns=["p_stop", "spe", "upe"])
    result = api.fit_first_level(
        [nib.load(path) for path in find(bids, "preproc_bold.nii.gz")], trials,
        mask=find(bids, "brain_mask.nii.gz")[0], confounds=find(bids, "confounds_timeseries.tsv"),
        repetition_time=2, duration=FitSummary.read(outputs.fit_summary).duration,
    )  # fmt: skip
    np.testing.assert_allclose(result.map("upe").get_fdata(), values(outputs), atol=1e-3)
    with pytest.raises(InputError, match="Did you mean 'stopMinusGo'"):
        result.map("stop_minus_go")


def test_neither_of_two_runs_with_the_same_events_is_fitted(bids):
    shutil.copy(*find(bids, "events.tsv"))
    summary = FitSummary.read(run_step(bids).fit_summary)
    assert not summary.runs
    assert "equal those of another run" in summary.exclusions[0].reason


def test_python_uses_own_beliefs_unless_a_learner_is_set(bids):
    trials = api.read_events(find(bids, "events.tsv")[0]).assign(duration=1.3)

    def upe(table, **settings):
        result = api.fit_first_level(
            find(bids, "preproc_bold.nii.gz")[0], table, mask=find(bids, "brain_mask.nii.gz")[0],
            repetition_time=2, config=settings,
        )  # fmt: skip
        return result.map("upe").get_fdata()

    expected = upe(trials, learner={"alpha": 0.5})
    stale = api.add_beliefs(trials)
    np.testing.assert_array_equal(upe(stale, learner={"alpha": 0.5}), expected)
    own = stale.assign(p_stop=api.add_beliefs(trials, alpha=0.5).p_stop)
    np.testing.assert_array_equal(upe(own), expected)
    with pytest.raises(InputError, match="several values of participant_id"):
        upe(trials.assign(participant_id=trials.index % 2))
    with pytest.raises(InputError, match="p_stop must lie between"):
        upe(trials.assign(p_stop=np.nan))
